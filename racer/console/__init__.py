"""The experimenter's console, the dispenser's screen and the game subprocess."""
