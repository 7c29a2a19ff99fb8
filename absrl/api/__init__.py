"""The Python API, and the computations that the app's editors request."""
