import time

import pytest

from telemetry.study import StudyStore, clock


@pytest.mark.parametrize(
    ("moved_s", "off_s", "expected_s"),
    [(3600, 120, 120), (-3600, 120, 120), (3600, 86400, 86400 + 3600)],  # a new day takes the new time
)
def test_clock_after_change_and_reboot_keeps_the_visits_time(
    tmp_path, monkeypatch, moved_s, off_s, expected_s
):
    def set_machine(wall_s, uptime_s, boot):
        monkeypatch.setattr(time, "time", lambda: 1e9 + wall_s)
        monkeypatch.setattr(clock, "get_uptime_s", lambda: uptime_s)
        monkeypatch.setattr(clock, "read_boot_id", lambda: boot)

    set_machine(0, 500, "first")
    with StudyStore.open_or_create(tmp_path) as study:
        study.db.execute(
            "INSERT INTO log VALUES (NULL, ?, 'note', '', '', '{}')", [study.get_time().timestamp()]
        )
        set_machine(moved_s, 500, "first")
        assert study.get_time().timestamp() == 1e9
    set_machine(moved_s + off_s, 30, "second")
    with StudyStore(tmp_path) as study:
        assert study.get_time().timestamp() == 1e9 + expected_s
