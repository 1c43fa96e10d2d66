import errno
import fcntl
import os

import numpy as np
import pytest

from telemetry.errors import InputError
from telemetry.laps import journal
from telemetry.laps.lap import Device, Lap, LapInfo, TrackInfo
from telemetry.study import StudyStore

INFO = LapInfo("P01", 1, "test", "person", Device("wheel", ""), TrackInfo("road"), rate_hz=120)
PIECE = Lap(INFO, {"steering_deg": np.random.default_rng(0).random(30)})


@pytest.fixture
def study(tmp_path, monkeypatch):
    """On a disk that has room to reserve 30 minutes, each of 1,000 bytes."""

    def reserve(descriptor, offset, size, real=os.posix_fallocate):
        if size > 30_000:
            raise OSError(errno.ENOSPC, "No space left on device")
        real(descriptor, offset, size)

    monkeypatch.setattr(journal, "BYTES_PER_MINUTE", 1000)
    monkeypatch.setattr(os, "posix_fallocate", reserve)
    with StudyStore.open_or_create(tmp_path) as opened:
        opened.reserve_lap("P01")
        yield opened


def test_journal_rejects_a_timed_drive_without_enough_space(study):
    with pytest.raises(InputError, match="no room"):
        study.start_journal(INFO, minutes=88)
    assert not list(study.path.glob("laps/P01/*"))


def test_journal_extends_its_reservation_and_warns_before_it_runs_out(study, capsys):
    kept = study.start_journal(INFO)
    for _ in range(100):
        if kept.is_out_of_space:
            break
        kept.append(PIECE)
        kept._writer.submit(int).result()
    written = len(study.get_lap_path("P01", 1).with_suffix(".journal").read_bytes().rstrip(b"\0"))
    assert 25_000 < written <= study.get_lap_path("P01", 1).with_suffix(".reserved").stat().st_size
    assert capsys.readouterr().err.count("The disk is full") == 1
    kept.cancel()


def test_journal_works_without_native_fallocate(study, monkeypatch):
    def reserve_as_glibc_does(descriptor, offset, size):
        if fcntl.fcntl(descriptor, fcntl.F_GETFL) & os.O_APPEND:
            raise OSError(errno.EBADF, "Bad file descriptor")
        if os.pread(descriptor, 1, size - 1) in (b"", b"\0"):
            os.pwrite(descriptor, b"\0", size - 1)

    monkeypatch.setattr(os, "posix_fallocate", reserve_as_glibc_does)
    assert study.start_journal(INFO).finish(PIECE).result() == study.get_lap_path("P01", 1)
