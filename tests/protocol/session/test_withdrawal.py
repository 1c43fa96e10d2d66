import shutil
from datetime import UTC, datetime
from functools import partial

import pytest

from protocol.session.audit import audit_study
from protocol.session.withdrawal import withdraw_participant
from telemetry import files
from telemetry.errors import InputError


def test_withdraw_command_refuses_dosed_participant_until_released(session, run_cli, run_cli_expecting_error):
    session.run_until("block 1")
    assert "have not been released" in run_cli_expecting_error("withdraw", session.study.path, "p01", "--yes")
    assert "g of ethanol" in run_cli("unblind", session.study.path, "P01")


def test_withdrawal_after_early_departure_waits_24_hours_from_drink(session, monkeypatch):
    session.run_until("block 1")
    session.repository.record_early_departure("P01", "collected")
    monkeypatch.setattr(session.study, "get_time", lambda: datetime.fromtimestamp(session.now_s, UTC))
    with pytest.raises(InputError, match="left without being released"):
        withdraw_participant(session.study, "P01", session.now_s)
    session.advance_clock(24 * 60)
    withdraw_participant(session.study, "P01", session.now_s)
    assert not session.study.list_subjects()


def test_withdrawal_lists_foreign_copies_and_deletes_temporary_files(
    session, run_cli, run_and_kill, tmp_path
):
    session.run_until()
    path, model_path = session.study.path, tmp_path / "models/model.net"
    shutil.copy(path / "study.sqlite", path / "study (conflicted copy).sqlite")
    shutil.copytree(path / "laps/P01", path / "laps/P01 (conflicted copy)")
    (path / "study-format-1.part").write_text("P01")
    session.study.record_model(model_path, ["P01"])
    for target in (model_path, path / "style.json"):
        assert run_and_kill(partial(files.write_atomically, target, b"P01"), files, "rename_exclusively")
    assert len(list(tmp_path.rglob("*.part"))) == 3
    output = run_cli("withdraw", path, "P01", "--yes")
    assert "study (conflicted copy).sqlite" in output and "laps/P01 (conflicted copy)" in output
    assert not list(tmp_path.rglob("*.part")) and b"P01" not in (path / "study.sqlite").read_bytes()
    assert any("study (conflicted copy).sqlite" in finding.text for finding in audit_study(session.study))
