"""Track definitions and their geometry."""
