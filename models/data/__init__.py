"""Build datasets from a study and split them into cross-validation folds."""
