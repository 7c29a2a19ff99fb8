"""`python -m absrl` is the `absrl` command."""

from absrl.cli.main import main

main()
