from collections import Counter
from pathlib import Path

import numpy as np
import pytest
from typer.testing import CliRunner

from protocol.catalog import load_protocol
from protocol.session.audit import audit_study
from racer.cli.main import app
from racer.drivers.driver_model import DriverParameters
from racer.simulated_lab.cohort import Cohort, simulate_laps, simulate_study
from racer.simulated_lab.pharmacokinetics import Metabolism, compute_bac_curve, simulate_breath_sample
from telemetry.errors import InputError
from telemetry.study import StudyStore
from telemetry.study.labels import LabelIndex

WILKINSON = Path(__file__).parents[4] / "shared/data/alcohol-curves/wilkinson1977_mean.csv"
PAPER = load_protocol("paper")


@pytest.mark.skipif(not WILKINSON.exists(), reason="needs the curves of Wilkinson et al. (1977)")
@pytest.mark.parametrize("dose_ml", [15, 30, 45, 60])
def test_bac_curve_matches_published_curves(dose_ml):
    table = np.genfromtxt(WILKINSON, delimiter=",", names=True)
    rows = table[table["dose_ml_95pct"] == dose_ml]
    minutes, measured = rows["time_min"], rows["mean_g_per_L"]
    curve = compute_bac_curve(Metabolism(), {0: rows["ethanol_g"][0]})
    simulated = np.interp(minutes, np.arange(len(curve)), curve)
    assert curve.argmax() == pytest.approx(minutes[measured.argmax()], abs=10)
    assert curve.max() == pytest.approx(measured.max(), rel=0.15)
    falling = (minutes > minutes[measured.argmax()] + 15) & (measured > 0.05)
    simulated_slope, measured_slope = (
        np.polyfit(minutes[falling], values[falling], 1)[0] for values in (simulated, measured)
    )
    assert simulated_slope == pytest.approx(measured_slope, rel=0.15)


def test_breath_sample_error_is_bounded():
    rng = np.random.default_rng(0)
    errors = [simulate_breath_sample(0.8, bias, rng) - 0.8 for bias in rng.normal(0, 0.04, 1000)]
    assert 0.08 < np.abs(errors).max() < 0.101
    assert simulate_breath_sample(0.0, 0.1, rng) == 0


def test_default_cohort_matches_paper():
    laps = list(simulate_laps(Cohort(PAPER)))
    assert Counter(lap.lap.info.role for lap in laps) == {"practice": 28, "baseline": 28, "test": 64}
    assert Counter(Counter(lap.lap.info.subject for lap in laps).values()) == {8: 10, 10: 4}
    assert all(lap.bac_g_per_l == 0 for lap in laps if lap.lap.info.role != "test")
    assert 0.85 < max(lap.bac_g_per_l for lap in laps) < 1.2
    assert 0 < max(abs(lap.bac_g_per_l - lap.truth.bac_g_per_l) for lap in laps) < 0.12


def test_simulate_study_matches_streamed_laps_and_passes_audit(tmp_path):
    cohort = Cohort(load_protocol("controlled"), subjects=4, seed=3)
    simulate_study(tmp_path, cohort)
    with StudyStore(tmp_path) as study:
        labels = LabelIndex(study)
        for lap, streamed in zip(study.iter_laps(), simulate_laps(cohort), strict=True):
            assert (lap.info, labels.get_labels(lap)["bac"]) == (streamed.lap.info, streamed.bac_g_per_l)
            assert lap.info.driver == "simulated"
            assert (streamed.bac_g_per_l > 0) == (lap.info.role == "test" and not streamed.is_placebo)
        assert (
            len({lap.info.subject for lap in study.iter_laps() if labels.get_visit_record(lap).is_placebo})
            == 1
        )
        assert audit_study(study) == []


def test_simulate_laps_without_alcohol_uses_given_driver_parameters(tmp_path):
    (tmp_path / "dry.toml").write_text(
        'name = "dry"\nsteps = [{name = "go", do = "drive", tracks = ["skyline"]}]'
    )
    cohort = Cohort(
        load_protocol(str(tmp_path / "dry.toml")),
        2,
        typical=lambda index: DriverParameters(top_speed_mps=10 + 10 * index),
    )
    slow, fast = simulate_laps(cohort)
    assert slow.bac_g_per_l is None and slow.lap.duration_s > 1.3 * fast.lap.duration_s


def test_simulate_command_reports_lap_count_and_rejects_existing_study(tmp_path):
    arguments = ["simulate", str(tmp_path), "--subjects", "1", "--no-practice", "--no-drift"]
    assert "8 simulated laps" in CliRunner().invoke(app, arguments).stdout
    assert isinstance(CliRunner().invoke(app, arguments).exception, InputError)
    assert len(list(tmp_path.glob("laps/*/*.xml"))) == 8


def test_simulate_study_interrupted_leaves_no_files(tmp_path):
    def raise_on_second_subject(index):
        if index:
            raise KeyboardInterrupt
        return DriverParameters()

    with pytest.raises(KeyboardInterrupt):
        simulate_study(tmp_path / "study", Cohort(PAPER, typical=raise_on_second_subject))
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("exists", [False, True])
def test_simulate_study_killed_leaves_no_study_and_rerun_removes_its_laps(tmp_path, run_and_kill, exists):
    path, cohort = tmp_path / "study", Cohort(PAPER, 1)
    if exists:
        path.mkdir()
    assert run_and_kill(lambda: simulate_study(path, cohort), StudyStore, "save_lap", call=3)
    with pytest.raises(InputError, match="no study"):
        StudyStore(path)
    assert simulate_study(path, cohort) == len(list(tmp_path.rglob("*.xml"))) == 8
    with StudyStore(path) as study:
        assert audit_study(study) == []
