"""Playback of run records, which may still be growing. This package does not use Textual."""
