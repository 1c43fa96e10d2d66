"""A subject's baseline laps, for measures that are relative to the subject's baseline."""

from collections.abc import Callable, Iterable, Sequence
from functools import cached_property
from typing import Any

from telemetry.laps.lap import Lap, LapInfo, describe_source


class Baseline:
    """A subject's baseline laps. `laps` is iterated lazily, so a generator reads no file until needed."""

    def __init__(self, laps: Iterable[Lap] = ()) -> None:
        self._lazy_laps = laps
        self._cache: dict[tuple[Callable[..., Any], tuple[Lap, ...]], Any] = {}

    @cached_property
    def laps(self) -> list[Lap]:
        return list(self._lazy_laps)

    def select_laps(self, info: LapInfo) -> tuple[Lap, ...]:
        """Return the baseline laps from the same source that best match the lap `info`.

        A lap is its own baseline only if there is no other. Laps on the same track are preferred, and then
        earlier laps, because a live estimate has only those.
        """

        def rank_lap(lap: Lap) -> tuple[bool, bool, bool]:
            other = lap.info
            return other.number != info.number, other.road.name == info.road.name, other.number < info.number

        same_source_laps = [lap for lap in self.laps if describe_source(lap.info) == describe_source(info)]
        best_rank = max(map(rank_lap, same_source_laps), default=None)
        return tuple(lap for lap in same_source_laps if rank_lap(lap) == best_rank)

    def summary[T](self, compute: Callable[[Sequence[Lap]], T], info: LapInfo) -> T | None:
        """Return `compute(laps)` for the baseline laps that match `info`, cached across windows.

        Parameters
        ----------
        compute : callable
            Takes a non-empty sequence of laps. It is part of the cache key, so pass the same function object
            each time, not a new lambda.
        info : LapInfo
            The lap being measured, as `window.lap.info`. It selects baseline laps from the same source,
            preferring other laps than itself, on the same track, driven earlier.

        Returns
        -------
        object or None
            The result of `compute`, or None if the subject has no baseline lap from that source.

        Raises
        ------
        InputError
            If a baseline lap's file cannot be read. The files are read on the first call.

        Examples
        --------
        >>> import numpy as np
        >>> import racer
        >>> def compute_steering_sd(laps):
        ...     return np.nanstd(np.concatenate([lap.samples["steering_deg"] for lap in laps]))
        >>> @racer.measure("mine", "ratio")
        ... def relative_steering_sd(window):
        ...     "The SD of the steering angle, divided by that of the baseline laps."
        ...     baseline_sd = window.baseline.summary(compute_steering_sd, window.lap.info)
        ...     return np.nanstd(window["steering_deg"]) / baseline_sd if baseline_sd else np.nan
        """
        laps = self.select_laps(info)
        if laps and (compute, laps) not in self._cache:
            self._cache[compute, laps] = compute(laps)
        return self._cache.get((compute, laps))
