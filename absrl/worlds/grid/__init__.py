"""Grid tasks: their rules, the construction of their MDPs, and the maze generator."""
