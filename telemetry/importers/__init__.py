"""Importers that convert other programs' recordings to laps."""
