from dataclasses import replace

import numpy as np
import pytest

from models.data.dataset_builder import build_datasets
from models.live.estimator import UPDATE_INTERVAL_S, LiveEstimator
from models.live.evaluation import EVALUATION_INTERVAL_S
from models.live.model import load_model
from models.live.score_average import AVERAGING_SPAN_S
from racer.drivers.population import Conditions, SimulatedPerson
from racer.game.estimate_overlay import EstimateOverlay
from racer.game.scene_builder import build_lap_scene
from telemetry.laps.lap import Device
from telemetry.measures import Baseline
from telemetry.study import StudyStore
from telemetry.study.labelled_laps import read_labelled_laps
from tracks.catalog import load_track

SKYLINE = load_track("skyline")


@pytest.fixture(scope="module")
def simulate_lap_at_bac(make_simulated_lap):
    person = SimulatedPerson(seed=0, conditions=Conditions(effect=6))
    return lambda bac, number=1: make_simulated_lap(SKYLINE, number, traits=person.get_parameters(bac, 6, 0))


def estimate_laps(model_path, laps, every_s=5, **options):
    estimator, estimates = LiveEstimator(load_model(model_path), every_s=every_s, **options), []
    for lap in laps:
        estimator.begin_lap(Baseline(), follows_on=True)
        estimates += estimator.compute_due_estimates(lap)
    return estimates


def get_estimate_panel(model, lap, **options):
    return EstimateOverlay(model, **options)(
        replace(build_lap_scene(lap, SKYLINE, 0, None), running=False), lap
    ).estimate


def truncate_lap(lap, seconds):
    return replace(lap, samples={name: values[: 120 * seconds] for name, values in lap.samples.items()})


def test_estimator_interval_starts_at_10_s_and_narrows(train_model, simulate_lap_at_bac):
    estimates = estimate_laps(train_model(), [simulate_lap_at_bac(0.2, number) for number in range(1, 8)])
    assert estimates[0].time_s == estimates[0].evidence_s == 10
    assert estimates[-1].evidence_s == pytest.approx(AVERAGING_SPAN_S, rel=0.15)
    assert np.isnan([estimates[0].estimate, estimates[0].high]).all()
    assert estimates[-1].low <= 0.2 <= estimates[-1].high


def test_estimator_bac_above_training_range_gives_open_upper_bound(train_model, simulate_lap_at_bac):
    sober = [simulate_lap_at_bac(0, number) for number in range(1, 7)]
    before = estimate_laps(train_model(), sober)[-1]
    after = estimate_laps(
        train_model(), sober + [simulate_lap_at_bac(1.6, number) for number in range(7, 13)]
    )[-1]
    assert before.low == 0 < before.high and before.over_threshold != 1
    assert after.low > 0.4 and after.over_threshold == 1 and np.isnan([after.estimate, after.high]).all()


@pytest.mark.parametrize("options", [(), ("--personal-baseline",)])
def test_estimator_bare_output_equals_prediction_on_training_rows(train_model, exaggerated_study, options):
    model = load_model(train_model(*options))
    with StudyStore(exaggerated_study) as study:
        laps = list(read_labelled_laps(study, model.metadata.subjects[0]))
        (dataset,) = build_datasets(laps, [model.metadata.recipe], study.thresholds)
    for labelled_lap in laps[-2:]:
        rows = dataset.take(dataset.laps == labelled_lap.lap.info.name)
        estimator = LiveEstimator(model, every_s=20, bare_output=True)
        estimator.begin_lap(labelled_lap.context.baseline)
        estimates = list(estimator.compute_due_estimates(labelled_lap.lap))
        expected = model.fitted.predict(rows.feature_matrix).clip(0)
        assert len(rows) > 1 and np.ptp(expected) > 0
        assert [(estimate.time_s, estimate.status) for estimate in estimates] == [
            (end_s, "bare") for end_s in rows.ends_s
        ]
        assert [estimate.estimate for estimate in estimates] == pytest.approx(expected)


def test_estimator_window_option_applies_only_to_bare_output(train_model, simulate_lap_at_bac):
    laps = [simulate_lap_at_bac(0.4)]
    assert str(estimate_laps(train_model(), laps, window_s=40)) == str(estimate_laps(train_model(), laps))
    assert estimate_laps(train_model(), laps, window_s=40, bare_output=True)[0].time_s == 40


def test_estimator_evaluation_interval_approximates_game_interval(train_model, simulate_lap_at_bac):
    laps = [truncate_lap(simulate_lap_at_bac(0.9, number), 50) for number in (1, 2)]
    game_estimate, evaluation_estimate = (
        estimate_laps(train_model(), laps, every_s)[-1]
        for every_s in (UPDATE_INTERVAL_S, EVALUATION_INTERVAL_S)
    )
    assert evaluation_estimate.low == pytest.approx(game_estimate.low, abs=0.05) and game_estimate.low > 0


def set_speed_to_zero(lap):
    return replace(lap, samples={**lap.samples, "speed_mps": 0 * lap.time_s})


def add_oscillation(lap):
    oscillating = {
        name: lap.samples[name] * (2 + np.sin(25 * lap.time_s)) for name in ("steering_deg", "lane_offset_m")
    }
    return replace(lap, samples={**lap.samples, **oscillating})


def set_keyboard_device(lap):
    return replace(lap, info=replace(lap.info, driver="person", device=Device("keyboard", "")))


@pytest.mark.parametrize(
    ("transform", "status"),
    [
        (set_speed_to_zero, "parked"),
        (add_oscillation, "unfamiliar"),
        (set_keyboard_device, "other_device"),
    ],
)
def test_estimator_unsupported_driving_gives_status_without_values(
    train_model, simulate_lap_at_bac, transform, status
):
    lap = transform(simulate_lap_at_bac(0.4))
    estimates = [estimate for estimate in estimate_laps(train_model(), [lap]) if estimate.time_s >= 20]
    assert {estimate.status for estimate in estimates} == {status}
    assert np.isnan([estimate[1:-1] for estimate in estimates]).all()
    scene = replace(build_lap_scene(lap, SKYLINE, 30, None), running=False)
    assert EstimateOverlay(load_model(train_model()))(scene, lap).estimate.value == "No estimate"


def test_overlay_without_baseline_requires_no_baseline_calibration(train_model, simulate_lap_at_bac):
    model, lap = load_model(train_model("--personal-baseline")), truncate_lap(simulate_lap_at_bac(0.4), 11)
    wider = replace(model.metadata.meter, window_variance=1e6)
    for calibration, value in ((None, "No estimate"), (wider, "Cannot tell yet")):
        metadata = replace(model.metadata, stranger_meter=calibration)
        assert get_estimate_panel(replace(model, metadata=metadata), lap).value == value


def test_overlay_after_waiting_shows_interval_and_warnings(train_model, simulate_lap_at_bac):
    model, lap = load_model(train_model()), simulate_lap_at_bac(1.4)
    early, late = get_estimate_panel(model, truncate_lap(lap, 5)), get_estimate_panel(model, lap, truth=1.4)
    assert (early.value, early.warmup_fraction, early.scale.band) == ("Waiting", 0.5, None)
    assert late.value.startswith("At least") and (late.state, late.alert) == ("Over 0.40 g/l", True)
    assert late.scale.limit.position < late.scale.band[0] < late.scale.band[1] == np.inf
    assert late.notes[-2:] == ["Model trained on simulated drivers", "Research only, no guide to driving"]


def test_estimator_without_skill_gives_only_bare_output(train_model, simulate_lap_at_bac):
    model, lap = load_model(train_model()), truncate_lap(simulate_lap_at_bac(1.4), 21)
    model = replace(model, metadata=replace(model.metadata, has_skill=False))
    assert {estimate.status for estimate in LiveEstimator(model).compute_due_estimates(lap)} == {"no_skill"}
    default_panel = get_estimate_panel(model, lap)
    bare_panel = get_estimate_panel(model, lap, bare_output=True)
    assert (default_panel.value, default_panel.scale) == ("No skill shown", None)
    assert (
        bare_panel.title.startswith("Bare output")
        and bare_panel.value.endswith("g/l")
        and not bare_panel.alert
    )
    assert "This model has shown no skill on new people" in bare_panel.notes


def test_estimator_personal_baseline_sober_lap_has_lower_bound_zero(train_model, simulate_lap_at_bac):
    estimator = LiveEstimator(load_model(train_model("--personal-baseline")), every_s=10)
    estimator.begin_lap(Baseline([simulate_lap_at_bac(0, 1), simulate_lap_at_bac(0, 2)]))
    assert list(estimator.compute_due_estimates(simulate_lap_at_bac(0, 3)))[-1].low == 0


def test_estimator_first_full_window_replaces_partial_windows(train_model, simulate_lap_at_bac):
    model, lap = load_model(train_model()), simulate_lap_at_bac(0.6)
    frequent, infrequent = (
        next(
            estimate
            for estimate in LiveEstimator(model, every_s=every_s).compute_due_estimates(lap)
            if estimate.time_s == 20
        )
        for every_s in (0.25, 10)
    )
    assert str(frequent) == str(infrequent)
