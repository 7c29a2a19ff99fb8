"""Adapters from Gymnasium environments to worlds, and from worlds to Gymnasium's interface."""
