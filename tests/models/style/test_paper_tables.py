"""The expected values are published in "Application of Game Refinement Theory to Automated Driving"."""

import numpy as np
import pytest

from models.style.agreement import StyleCounts, compute_agreement
from models.style.motion import compute_motion_in_mind, compute_velocity

TABLE_4 = {
    "v": [0.1644, 0.1857, 0.1785, 0.1736, 0.1683, 0.1700, 0.1809, 0.1979, 0.1853, 0.1582],
    "m": [0.8356, 0.8143, 0.8215, 0.8264, 0.8317, 0.8300, 0.8191, 0.8021, 0.8147, 0.8418],
    "Ep": [0.0452, 0.0562, 0.0523, 0.0498, 0.0471, 0.0479, 0.0536, 0.0628, 0.0559, 0.0422],
    "Eq": [0.2296, 0.2463, 0.2409, 0.2371, 0.2328, 0.2342, 0.2428, 0.2546, 0.2460, 0.2242],
    "F2": [0.2981, 0.2137, 0.2406, 0.2589, 0.2805, 0.2773, 0.2343, 0.1732, 0.2214, 0.3195],
    "p1": [0.1374, 0.1512, 0.1466, 0.1435, 0.1400, 0.1411, 0.1482, 0.1587, 0.1509, 0.1332],
    "p2": [-0.0922, -0.0951, -0.0943, -0.0937, -0.0929, -0.0931, -0.0946, -0.0959, -0.0950, -0.0910],
}
TABLE_5 = {  # counts, the clusters' type, the voters' type
    "1": (StyleCounts(16, 17, 27), "aggressive", "aggressive"),
    "2": (StyleCounts(56, 1, 3), "cautious", "cautious"),
    "3": (StyleCounts(25, 20, 15), "cautious", "cautious"),
    "4": (StyleCounts(49, 3, 8), "cautious", "cautious"),
    "5": (StyleCounts(27, 12, 21), "cautious", "aggressive"),
    "6": (StyleCounts(9, 19, 32), "aggressive", "aggressive"),
    "7": (StyleCounts(20, 18, 22), "aggressive", "general"),
    "8": (StyleCounts(22, 10, 28), "aggressive", "aggressive"),
    "9": (StyleCounts(43, 10, 7), "cautious", "cautious"),
    "10": (StyleCounts(11, 19, 30), "aggressive", "aggressive"),
}
COMPUTED_MOTION = compute_motion_in_mind(np.array(TABLE_4["v"]), np.zeros(10))


@pytest.mark.parametrize("column", ["m", "Ep", "Eq", "p1", "p2"])
def test_motion_in_mind_reproduces_table_4_from_v(column):
    assert getattr(COMPUTED_MOTION, column) == pytest.approx(TABLE_4[column], abs=0.0001)


def test_table_4_f2_exceeds_its_equation():
    excess = (TABLE_4["F2"] - COMPUTED_MOTION.F2).round(3)
    assert (excess.min(), excess.max()) == (0.004, 0.012)


def test_f1_has_sign_of_velocity_change():
    assert (
        pytest.approx([-0.04, 0.08])
        == compute_motion_in_mind(np.array([0.2, 0.2]), np.array([-0.05, 0.1])).F1
    )


def test_velocity_below_one_operation_is_nan():
    assert compute_velocity([0, 0.5, 1, 4]) == pytest.approx([np.nan, np.nan, 1, 0.25], nan_ok=True)


def test_table_5_types_are_most_frequent_styles():
    assert [counts.style for counts, _, _ in TABLE_5.values()] == [
        expected for _, expected, _ in TABLE_5.values()
    ]
    assert np.sum([counts for counts, _, _ in TABLE_5.values()], axis=0).tolist() == [278, 129, 193]
    assert TABLE_5["2"][0].shares["cautious"] == pytest.approx(0.9333, abs=0.0001)


def test_table_5_agrees_with_voters_on_eight_drivers():
    result = compute_agreement(
        *({driver: row[column] for driver, row in TABLE_5.items()} for column in (1, 2))
    )
    assert (result.same, result.drivers, round(result.kappa, 2)) == (8, 10, 0.64)


def test_near_tie_is_true_for_driver_7_and_false_for_driver_2():
    assert TABLE_5["7"][0].is_near_tie
    assert not TABLE_5["2"][0].is_near_tie
