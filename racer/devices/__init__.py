"""Input devices: steering wheels and the keyboard, as streams of timestamped control samples."""
