"""Compilation and caching of kernels, and the stepping interface between a kernel and its world."""
