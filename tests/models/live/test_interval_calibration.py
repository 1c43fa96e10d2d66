from dataclasses import replace

import numpy as np
import pytest

from models.data.target import BAC, Target
from models.live.interval_calibration import IntervalCalibration

WINDOW_COUNT = 10


def simulate_scores(rng, labels, slope):
    """Return a row of window scores per subject, each with a random intercept and a random slope."""
    subject_means = slope * labels * rng.normal(1, 0.25, len(labels)) + rng.normal(0, 0.1, len(labels))
    return subject_means[:, None] + rng.normal(0, 0.3, (len(labels), WINDOW_COUNT))


@pytest.fixture
def fit_calibration(make_dataset):
    def fit(seed, slope=1.0, sober_fraction=0.5, target=BAC, relabel=np.asarray):
        rng = np.random.default_rng(seed)
        dataset = make_dataset(subjects=24, laps=1, windows=WINDOW_COUNT)
        labels = rng.uniform(0.2, 1, 24) * (np.arange(24) >= 24 * sober_fraction)
        dataset = replace(dataset, labels=relabel(np.repeat(labels, WINDOW_COUNT)))
        return IntervalCalibration.fit(simulate_scores(rng, labels, slope).ravel(), dataset, target)

    return fit


@pytest.mark.parametrize("sober_fraction", [0, 0.7])
@pytest.mark.parametrize("slope", [0.2, 1])
def test_interval_any_label_distribution_covers_true_level_and_excludes_wrong_one(
    fit_calibration, slope, sober_fraction
):
    rng = np.random.default_rng(0)
    calibrations = [fit_calibration(seed, slope, sober_fraction) for seed in range(150)]
    # With each level, the minimum fraction of intervals that must exclude 0 g/l (1 g/l for a sober driver).
    min_powers = {0.2: (0.15, 0.2, 0.4, 0.65), 1: (0.95, 0.85, 0.95, 0.99)}[slope]
    for level, min_power in zip((0, 0.5, 1, 1.6), min_powers, strict=True):
        intervals = [
            calibration.estimate_interval(score, WINDOW_COUNT, BAC)
            for calibration in calibrations
            for score in simulate_scores(rng, np.full(5, level), slope).mean(1)
        ]
        coverage = np.mean([not (level < interval.low or level > interval.high) for interval in intervals])
        assert coverage > 0.73  # a little under 80% with seven drinkers, too few to estimate subject variance
        is_wrong_decision = [interval.over_threshold == (level < BAC.limit) for interval in intervals]
        assert np.mean(is_wrong_decision) < 0.06  # 5% plus the sampling error of 750 drivers
        # NaN is an open end and covers every level, so the intervals must also exclude a wrong one.
        assert (
            np.mean([interval.low > 0 if level else interval.high < 1 for interval in intervals]) > min_power
        )
        if slope == 1 and level != 0.5:  # far from the limit
            assert np.mean([interval.over_threshold == (level > BAC.limit) for interval in intervals]) > 0.75


def test_interval_extreme_scores_has_nonzero_width_and_open_upper_bound(fit_calibration):
    calibration = fit_calibration(0)
    lowest, highest = (calibration.estimate_interval(score, 1e6, BAC) for score in (-100, 100))
    assert (lowest.low, lowest.estimate, lowest.over_threshold) == (0, 0, 0) and lowest.high > 0.1
    assert highest.low == calibration.highest and np.isnan([highest.high, highest.estimate]).all()


def test_interval_negative_slope_excludes_nothing(fit_calibration):
    interval = fit_calibration(0, slope=-1).estimate_interval(5, 100, BAC)
    assert interval.low == 0 and np.isnan([interval.estimate, interval.high, interval.over_threshold]).all()


def test_interval_unbounded_target_has_open_lower_bound(fit_calibration):
    target = Target("sleepiness")
    calibration = fit_calibration(0, target=target, relabel=lambda labels: 3 + 5 * labels)
    low = calibration.estimate_interval(-1, 100, target)
    middle = calibration.estimate_interval(0.3, 100, target)
    assert np.isnan(low.low) and low.high == 3
    assert 3 < middle.low < 4.5 < middle.high and np.isnan(middle.over_threshold)


def test_classifier_weak_evidence_gives_half_probability_and_no_decision(fit_calibration):
    target = Target("texting", kind="yes_or_no", limit=0.5)
    calibration = fit_calibration(0, sober_fraction=0.8, target=target, relabel=np.ceil)
    midpoint = calibration.estimate_interval(calibration.intercept + calibration.slope / 2, 0.1, target)
    assert midpoint.estimate == pytest.approx(0.5) and np.isnan(midpoint.over_threshold)
    assert [calibration.estimate_interval(score, 10, target).over_threshold for score in (-1, 1)] == [0, 1]


def test_interval_wide_and_truncated_at_zero_gives_no_estimate(fit_calibration):
    interval = fit_calibration(0).estimate_interval(-1, 2, BAC)
    assert interval.low == 0 and 0.3 < interval.high < 0.6 and np.isnan(interval.estimate)
