from dataclasses import replace

import racer as library
from protocol.catalog import BUILT_IN_PROTOCOLS, load_protocol
from racer.simulated_lab import cohort
from telemetry.study import StudyStore

PROTOCOL_TOML = (
    BUILT_IN_PROTOCOLS["controlled"]
    .read_text()
    .replace('"highway", "probe", "skyline"', '"probe"')
    .replace("times = 4", "times = 1")
)


def test_aborted_drives_are_counted_by_treatment_and_analysed_as_far_as_they_went(tmp_path, monkeypatch):
    (tmp_path / "short.toml").write_text(PROTOCOL_TOML)
    save_lap = StudyStore.save_lap

    def save_some_as_aborted(study, lap):
        is_aborted = lap.info.role == "test" and lap.info.subject in ("sim01", "sim02")
        return save_lap(study, replace(lap, complete=not is_aborted))

    monkeypatch.setattr(StudyStore, "save_lap", save_some_as_aborted)
    cohort.simulate_study(tmp_path / "study", cohort.Cohort(load_protocol(str(tmp_path / "short.toml")), 12))
    result = library.effects(tmp_path / "study", outcome="sdlp_m")
    counts = result.details["drives"]
    assert [sum(row[name] for row in counts) for name in ("analysed", "aborted", "missing")] == [10, 2, 2]
    assert "with aborted drives" in [row["analysis"] for row in result.details["sensitivity"]]
    assert "aborted)" in repr(result)
