"""Treatment effects: differences from a reference treatment, with confidence intervals."""
