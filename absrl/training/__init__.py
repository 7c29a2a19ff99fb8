"""Configuration and execution of a run, from its request to its result."""
