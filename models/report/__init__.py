"""The HTML report: treatment effects in the order of a scientific paper, then the estimator's validation."""
