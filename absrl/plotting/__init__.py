"""Matplotlib figures of runs and sweeps."""
