"""The saved model and its live estimates from a sliding window."""
