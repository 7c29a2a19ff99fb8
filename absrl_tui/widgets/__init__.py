"""Panels and lists that screens are composed of."""
