"""Evaluate learners on held-out data."""
