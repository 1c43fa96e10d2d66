"""The racer command. Slow imports stay inside the command functions, so that --help starts quickly."""
