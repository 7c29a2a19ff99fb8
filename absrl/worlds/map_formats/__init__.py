"""Readers of maze files in text, image and array formats, and the writer of the native format."""
