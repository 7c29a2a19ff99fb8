"""The state that panels render."""
