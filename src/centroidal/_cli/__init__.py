"""The command line: its arguments and commands."""
