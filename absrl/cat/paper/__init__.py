"""CAT+RL as published: Algorithm 2 of the slides, with the choices of its authors' code."""
