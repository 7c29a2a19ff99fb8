"""Rendering into a buffer of character cells, with NumPy and without Textual."""
