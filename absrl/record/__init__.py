"""The run directory: its format, events and checkpoints, and its writer and reader."""
