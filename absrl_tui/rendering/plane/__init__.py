"""Rendering of worlds without a grid, with two state variables as the axes."""
