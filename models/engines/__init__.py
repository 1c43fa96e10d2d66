"""Network training engines: FANN, and a faster kernel that reproduces it."""
