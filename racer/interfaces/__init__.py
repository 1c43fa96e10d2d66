"""Plain data types for a frame's input (controls) and output (a scene)."""
