"""What was recorded, and what can be measured from it."""
