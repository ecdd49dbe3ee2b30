"""A report of what was run: its facts, the sentences that tell them, and the page."""
