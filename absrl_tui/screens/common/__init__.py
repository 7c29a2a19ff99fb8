"""The base app, the base screen, and the widgets and dialogs that all screens share."""
