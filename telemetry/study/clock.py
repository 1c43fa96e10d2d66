"""A study's clock: the wall clock is read once a boot, and from then on only uptime counts."""

import json
import math
import os
import time
from contextlib import suppress
from itertools import pairwise
from pathlib import Path

from telemetry.study.database import Database

DAY_S = 86_400
SAME_VISIT_S = 6 * 3600
MIN_RECORDED_SKEW_S = 5.0


def read_boot_id() -> str:
    return Path("/proc/sys/kernel/random/boot_id").read_text().strip()


def get_uptime_s() -> float:
    return time.clock_gettime(time.CLOCK_BOOTTIME)


def get_local_zone_name() -> str:
    zone = os.environ.get("TZ") or str(Path("/etc/localtime").resolve())
    return zone.removeprefix(":").rpartition("zoneinfo/")[2]


class StudyClock:
    """Records changes to the wall clock, so that a reboot during a visit shifts no timestamp."""

    def __init__(self, db: Database) -> None:
        self._db = db
        skew = db.fetch_value("SELECT json FROM settings WHERE name = 'clock_skew_s' ORDER BY rowid DESC")
        self._skew_s = float(skew or 0)
        logged_s = db.fetch_value("SELECT coalesce(max(time_s), 0) FROM log")
        is_mid_visit = time.time() + self._skew_s - logged_s < SAME_VISIT_S
        now_s = max(time.time() + (self._skew_s if is_mid_visit else 0), logged_s)  # never back past an entry
        booted_s = now_s - get_uptime_s()
        with suppress(OSError):  # a full disk must not stop the clock
            db.execute("INSERT OR IGNORE INTO clock_anchors VALUES (?, ?)", [read_boot_id(), booted_s])
        anchor_s = db.fetch_value("SELECT booted_s FROM clock_anchors WHERE boot_id = ?", [read_boot_id()])
        self._booted_s: float = booted_s if anchor_s is None else anchor_s
        self._boots_skew_s = self._read_skews_by_boot().get(self._booted_s, 0.0)

    def get_time_s(self) -> float:
        now_s = self._booted_s + get_uptime_s()
        skew_s = now_s - time.time()
        if max(abs(skew_s - self._skew_s), abs(skew_s - self._boots_skew_s)) > MIN_RECORDED_SKEW_S:
            settings = {"clock_skew_s": skew_s, "boot_skew": {"booted_s": self._booted_s, "skew_s": skew_s}}
            with suppress(OSError):
                self._db.insert("settings", [(name, json.dumps(value)) for name, value in settings.items()])
                self._skew_s = self._boots_skew_s = skew_s
        return now_s

    def get_skew_s(self, wall_s: float) -> float:
        """Study clock minus wall clock, as the latter was last set in the boot that includes `wall_s`."""
        boots_s = sorted(booted_s for (booted_s,) in self._db.execute("SELECT booted_s FROM clock_anchors"))
        next_boot_s = dict(pairwise([*boots_s, math.inf]))
        skews = self._read_skews_by_boot().items()
        return next((skew for boot, skew in skews if boot <= wall_s + skew < next_boot_s.get(boot, 0)), 0.0)

    def _read_skews_by_boot(self) -> dict[float, float]:
        rows = self._db.execute("SELECT json FROM settings WHERE name = 'boot_skew' ORDER BY rowid")
        return {value["booted_s"]: value["skew_s"] for value in (json.loads(text) for (text,) in rows)}
