"""Summaries of labels, and their figures."""
