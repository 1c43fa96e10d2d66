"""Simulated participants, run through a protocol by the same runner as real sessions."""
