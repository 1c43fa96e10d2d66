"""The game loop, with its lap clock, recording, replay and overlays."""
