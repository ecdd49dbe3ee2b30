"""How it is done: the updates of one column, one chain and many chains."""
