"""Chooses rows: novel ones to retrain on, typical ones to look at, and repeats to drop."""
