"""Worlds: maze files, the tasks defined on them, Water World and the Gymnasium adapter."""
