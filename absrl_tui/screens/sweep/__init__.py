"""Sweep results and learning curves."""
