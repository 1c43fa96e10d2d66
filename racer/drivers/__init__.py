"""The `Driver` interface, and the simulated driver model."""
