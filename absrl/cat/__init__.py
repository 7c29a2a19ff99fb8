"""CAT+RL: reinforcement learning on the leaves of a conditional abstraction tree (CAT)."""
