"""Manual control of the agent in a paused run's world."""
