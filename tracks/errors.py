class DefinitionError(ValueError):
    """An invalid track or other user-written file. The message gives the location and the reason."""
