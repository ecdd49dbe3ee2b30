"""From a user's arguments to a plan, refusing what cannot work."""
