"""Subprocesses for runs and computations, so that the app never loads numba."""
