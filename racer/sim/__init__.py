"""Vehicle physics: computes the next state from the current state and the controls."""
