"""Run participants through a protocol, and audit the study for deviations."""
