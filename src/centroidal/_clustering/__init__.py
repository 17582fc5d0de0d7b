"""Geometries, index strategies, seeding, and the one fitting loop."""
