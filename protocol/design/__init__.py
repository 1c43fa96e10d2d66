"""The protocol definition: steps, allocation, schedule and dosing."""
