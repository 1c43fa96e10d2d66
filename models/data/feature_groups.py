"""Feature groups: inputs that measure the same signal in the same way."""

from collections.abc import Sequence

import numpy as np

from models.data.dataset import Indices
from models.data.feature_vector import CHANGE_SUFFIX
from telemetry.measures import MEASURES
from telemetry.measures.extended import driving_demand, filter_bank

ROAD_GROUP = driving_demand.FEATURE_GROUP  # carries no information about the driver
FILTER_BANK_GROUP = filter_bank.FEATURE_GROUP


def get_feature_group(name: str) -> str:
    measure = MEASURES.get(name.removesuffix(CHANGE_SUFFIX))
    return measure.feature_group if measure else "other"


def group_columns(names: Sequence[str]) -> dict[str, Indices]:
    """Column indices by feature group. Changes from a personal baseline form separate groups."""
    groups = np.array(
        [get_feature_group(name) + (CHANGE_SUFFIX if name.endswith(CHANGE_SUFFIX) else "") for name in names]
    )
    return {group: np.flatnonzero(groups == group) for group in dict.fromkeys(groups.tolist())}
