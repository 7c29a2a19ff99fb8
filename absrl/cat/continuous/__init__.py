"""CAT+RL+ for continuous variables, or many discrete ones."""
