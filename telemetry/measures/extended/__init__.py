"""racer's own measures for estimation: robust to a single swerve, and adjusted for the road."""

# Importing a module registers its measures, so this order is the order of the columns.
from telemetry.measures.extended import (
    adjustments,
    driving_demand,
    filter_bank,
    probe,
    steering_feedback,
    variability,
)

__all__ = ["adjustments", "driving_demand", "filter_bank", "probe", "steering_feedback", "variability"]
