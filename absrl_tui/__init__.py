"""The terminal app, which starts `absrl run` processes and plays back their records."""
