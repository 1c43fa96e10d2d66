"""Learners, including the baselines, with a common fit and predict interface."""
