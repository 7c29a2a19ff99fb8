"""The form for editing a run request."""
