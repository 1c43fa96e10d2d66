"""Export a study in formats that other programs read."""
