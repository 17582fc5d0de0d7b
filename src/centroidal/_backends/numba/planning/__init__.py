"""Chooses how to search. Nothing here changes a result."""
