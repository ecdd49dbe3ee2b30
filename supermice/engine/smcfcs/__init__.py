"""Substantive-model-compatible draws: the compatible update and its outcome models."""
