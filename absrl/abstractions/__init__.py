"""Policies, partitions and their 2-D slices as plain data. Nothing here imports numba."""
