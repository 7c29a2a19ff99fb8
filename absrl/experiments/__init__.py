"""Sweeps over worlds, methods, settings and seeds, and their statistics."""
