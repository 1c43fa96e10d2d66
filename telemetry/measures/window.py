"""A time window of one lap, which is the only input of a measure."""

import math
from collections.abc import Callable, Hashable, Iterator
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from telemetry.laps.lap import Floats, Lap
from telemetry.measures.baseline import Baseline
from telemetry.measures.resampling import ResampledLap, resample_lap

TIME_TOLERANCE_S = 1e-6
_NOT_CACHED = object()


@dataclass(frozen=True)
class Thresholds:
    """The thresholds of the paper's four measures. They are study settings, recorded with its results."""

    step_deg: float = 1.0
    action_gap_s: float = 0.25
    centre_deg: float = 2.0
    accident_gap_s: float = 1.0

    def __post_init__(self) -> None:
        if min(self.step_deg, self.action_gap_s) < 0.001 or min(self.centre_deg, self.accident_gap_s) < 0:
            raise ValueError(
                f"step_deg and action_gap_s must be 0.001 or more, and no threshold is negative. Got {self}"
            )


@dataclass(frozen=True, eq=False)
class Window:
    """The samples of one lap with `start_s` <= time < `end_s`.

    racer passes a `Window` to each measure. `window[channel]` returns that channel's samples as an array, in
    which a missing value is NaN, and `window.time_s` returns their times. A measure may read samples before
    `start_s`, but never from `end_s` onward, which the live estimate does not have.

    Parameters
    ----------
    lap : Lap
        The whole lap. `lap.info` holds its subject, number and track.
    start_s, end_s : float
        The window's bounds, in seconds from the start of the lap.
    thresholds : Thresholds, optional
        The study's thresholds for the paper's four measures.
    baseline : Baseline, optional
        The subject's baseline laps. Empty by default.

    Raises
    ------
    KeyError
        From `window[channel]`, if the lap has no such channel. List the channel in the measure's `needs`.

    Examples
    --------
    >>> import numpy as np
    >>> import racer
    >>> @racer.measure("mine", "m", needs=("speed_mps",))
    ... def distance_driven_m(window: racer.Window) -> float:
    ...     "The mean speed times the duration."
    ...     return np.nanmean(window["speed_mps"]) * window.duration_s
    """

    lap: Lap
    start_s: float
    end_s: float
    thresholds: Thresholds = Thresholds()
    baseline: Baseline = field(default_factory=Baseline)
    _cache: dict[Hashable, Any] = field(default_factory=dict, init=False, repr=False)

    @cached_property
    def rows(self) -> slice:
        edges_s = (self.start_s - TIME_TOLERANCE_S, self.end_s - TIME_TOLERANCE_S)
        return slice(*self.lap.time_s.searchsorted(edges_s).tolist())

    @property
    def time_s(self) -> Floats:
        return self.lap.time_s[self.rows]

    @property
    def duration_s(self) -> float:
        return self.end_s - self.start_s

    @property
    def recorded_s(self) -> float:
        """The duration, excluding any gaps in the recording."""
        lap = resample_lap(self.lap)
        return (
            lap.samples.compute_recorded_s(self.start_s, self.end_s)
            if isinstance(lap, ResampledLap)
            else self.duration_s
        )

    def resample(self) -> Window:
        """Return the same time window over uniformly spaced samples."""
        return self._resampled_window or self

    @cached_property
    def _resampled_window(self) -> Window | None:
        """None if no resampling is needed, since caching `self` would create a reference cycle."""
        lap = resample_lap(self.lap)
        return (
            None if lap is self.lap else Window(lap, self.start_s, self.end_s, self.thresholds, self.baseline)
        )

    def get_channel_period_s(self, channel: str) -> float:
        lap = resample_lap(self.lap)
        return (
            lap.samples.get_channel_period_s(channel)
            if isinstance(lap, ResampledLap)
            else lap.sample_period_s
        )

    def __getitem__(self, channel: str) -> Floats:
        return self.lap.samples[channel][self.rows]

    def shared[T](self, compute: Callable[..., T], *arguments: Hashable) -> T:
        """Return `compute(window, *arguments)`, cached on this window so that several measures can share it.

        Parameters
        ----------
        compute : callable
            Takes the window and `arguments`. It is part of the cache key, so pass the same function object
            each time, not a new lambda.
        *arguments : hashable
            Further arguments of `compute`, which are also part of the cache key.

        Returns
        -------
        object
            The result of `compute`. Every caller gets the same object, so do not modify it.

        Raises
        ------
        TypeError
            If one of `arguments` is not hashable.

        Examples
        --------
        >>> import numpy as np
        >>> import racer
        >>> def compute_quartiles(window, channel):
        ...     return np.nanpercentile(window[channel], [25, 75])
        >>> @racer.measure("mine", "m/s", needs=("speed_mps",))
        ... def speed_iqr_mps(window):
        ...     "The interquartile range of the speed."
        ...     lower, upper = window.shared(compute_quartiles, "speed_mps")
        ...     return upper - lower
        """
        key = (compute, arguments)
        result: T = self._cache.get(key, _NOT_CACHED)
        if result is _NOT_CACHED:
            result = self._cache[key] = compute(self, *arguments)
        return result


@dataclass(frozen=True)
class MeasureContext:
    """The thresholds and baseline that a measure needs besides the lap."""

    thresholds: Thresholds = Thresholds()
    baseline: Baseline = field(default_factory=Baseline)

    def make_window(self, lap: Lap, start_s: float, end_s: float) -> Window:
        return Window(lap, start_s, end_s, self.thresholds, self.baseline)

    def iter_windows(self, lap: Lap, length_s: float | None) -> Iterator[Window]:
        """Iterate over consecutive windows of `length_s`, dropping a shorter remainder.

        If `length_s` is None, the only window is the whole lap.
        """
        if length_s is None:
            return iter([self.make_window(lap, 0.0, lap.duration_s)])
        count = math.floor((lap.duration_s + TIME_TOLERANCE_S) / length_s)
        return (self.make_window(lap, index * length_s, (index + 1) * length_s) for index in range(count))
