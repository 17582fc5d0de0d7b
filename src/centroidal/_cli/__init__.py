"""The command line: commands, file readers and writers, and the report."""
