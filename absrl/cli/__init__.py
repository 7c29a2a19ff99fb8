"""The `absrl` command."""
