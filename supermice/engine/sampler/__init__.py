"""How it is done: the updates of one column, and one chain of them."""
