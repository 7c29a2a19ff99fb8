"""The view of CAT+RL: its leaves, its tree and the evidence for each split."""
