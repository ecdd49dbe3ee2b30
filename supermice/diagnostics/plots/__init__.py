"""The drawing of the diagnostics. ``supermice.plots`` lists the public functions."""
