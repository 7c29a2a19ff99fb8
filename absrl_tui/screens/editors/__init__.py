"""Editors that do not depend on a method."""
