"""What is to be done: the frame as numbers, the settings and the frozen plan."""
