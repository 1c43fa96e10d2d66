"""Resample an imported lap to a uniform rate, split into segments at gaps and discontinuities."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise
from weakref import WeakKeyDictionary

import numpy as np

from telemetry.jit import compile_cached
from telemetry.laps.discontinuities import find_jumps
from telemetry.laps.lap import Floats, Lap
from telemetry.laps.sampling import estimate_period_s, find_frame_rows, mask_repeats

SAMPLE_TIME_TOLERANCE_S = 1e-6


@compile_cached()
def interpolate_cubic(query_s: Floats, time_s: Floats, values: Floats, max_gap_s: float) -> Floats:
    """Interpolate `values` at `query_s`, giving NaN inside a gap longer than `max_gap_s`.

    The interpolation is cubic, since a linear one would add spikes to the steering acceleration. `query_s`
    and `time_s` must both be increasing.
    """
    result, row, last = np.full(len(query_s), np.nan), 0, len(time_s) - 1
    for index, query_time_s in enumerate(query_s):
        while row < last and time_s[row + 1] <= query_time_s + SAMPLE_TIME_TOLERANCE_S:
            row += 1
        if last >= 0 and abs(query_time_s - time_s[row]) <= SAMPLE_TIME_TOLERANCE_S:
            result[index] = values[row]
        elif row < last and query_time_s > time_s[row] and time_s[row + 1] - time_s[row] <= max_gap_s:
            span_s, delta = time_s[row + 1] - time_s[row], values[row + 1] - values[row]
            slope = delta / span_s
            start_slope = _estimate_slope(row, row - 1, slope, span_s, time_s, values, max_gap_s)
            end_slope = _estimate_slope(row + 1, row + 2, slope, span_s, time_s, values, max_gap_s)
            fraction = (query_time_s - time_s[row]) / span_s
            cubic_term = (1 - fraction) * (start_slope - slope) - fraction * (end_slope - slope)
            result[index] = values[row] + fraction * delta + span_s * fraction * (1 - fraction) * cubic_term
    return result


@compile_cached(inline="always")
def _estimate_slope(
    row: int, outer_row: int, slope: float, span_s: float, time_s: Floats, values: Floats, max_gap_s: float
) -> float:
    """Return the slope of the parabola through three samples, limited so that a flat signal stays flat."""
    if not 0 <= outer_row < len(time_s) or abs(time_s[outer_row] - time_s[row]) > max_gap_s:
        return slope
    outer_s = abs(time_s[outer_row] - time_s[row])
    outer_slope = (values[outer_row] - values[row]) / (time_s[outer_row] - time_s[row])
    limit = 3 * min(abs(slope), abs(outer_slope))
    return float(max(-limit, min(limit, (slope * outer_s + outer_slope * span_s) / (span_s + outer_s))))


MAX_BRIDGED_GAP_S = 0.5
MAX_BRIDGED_GAP_PERIODS = 2.5
BREAK_S, BREAK_ROWS = 1.0, 3  # of NaN between segments: longer than any measure's difference lag
LANE_CHANGE_S = 4.0  # excluded on each side of the crossing
SPARSE_CHANNEL_RATIO = 1.5  # a channel with this many rows per value has its own sample rate
LATERAL_POSITION = "lateral_position_m"  # the lane offset, made continuous across lane changes
CLIP = "clip"  # the clip index, which increments at each join


def get_max_bridged_gap_s(period_s: float) -> float:
    return max(MAX_BRIDGED_GAP_S, MAX_BRIDGED_GAP_PERIODS * period_s)


def _is_external_log(lap: Lap) -> bool:
    """Return whether `lap` was imported from an arbitrary simulator's time series."""
    return lap.info.driver == "import" and lap.info.device.name == "csv"


class ResampledChannels(Mapping[str, Floats]):
    """Resamples each channel on first access. It keeps no reference to the lap, so the lap can be freed."""

    def __init__(self, lap: Lap) -> None:
        self._is_external_log = _is_external_log(lap)
        jumps = find_jumps(lap.time_s, lap.samples if self._is_external_log else {})
        self._source, self._time_s, self._jumps = lap.samples, lap.time_s, jumps
        self._has_constant_rate, self.period_s = lap.info.rate_hz is not None, lap.sample_period_s
        gaps = np.flatnonzero(np.diff(self._time_s) > get_max_bridged_gap_s(self.period_s)) + 1
        edges = sorted({0, *gaps.tolist(), *jumps.joins.tolist(), len(self._time_s)})
        self._segments = [(slice(*edge), self._build_grid_s(*edge)) for edge in pairwise(edges)]
        self._break_rows = max(BREAK_ROWS, math.ceil(BREAK_S / self.period_s))
        derived_channels = {LATERAL_POSITION: jumps.lane_changes, CLIP: jumps.joins}
        self._names = dict.fromkeys(
            ["time_s", *lap.samples, *(name for name in derived_channels if len(derived_channels[name]))]
        )
        self._channels: dict[str, Floats] = {}
        self._periods_s: dict[str, float] = {}

    def __getitem__(self, name: str) -> Floats:
        if name not in self._channels:
            self._channels[name] = (
                self._build_time_channel() if name == "time_s" else self._resample_channel(name)
            )
        return self._channels[name]

    def __contains__(self, name: object) -> bool:
        return name in self._names

    def __iter__(self) -> Iterator[str]:
        return iter(self._names)

    def __len__(self) -> int:
        return len(self._names)

    def get_channel_period_s(self, name: str) -> float:
        """Return the sample period of channel `name`, which a logger may write on only some rows."""
        if name not in self._periods_s:
            is_valid = ~np.isnan(self._get_logged_values(name)) if name in self._source else np.ones(1, bool)
            is_sparse = SPARSE_CHANNEL_RATIO * np.count_nonzero(is_valid) <= len(is_valid)
            channel_period_s = estimate_period_s(self._time_s[is_valid]) if is_sparse else 0.0
            self._periods_s[name] = (
                channel_period_s if channel_period_s > SPARSE_CHANNEL_RATIO * self.period_s else self.period_s
            )
        return self._periods_s[name]

    def compute_recorded_s(self, start_s: float, end_s: float) -> float:
        """Return the time from `start_s` to `end_s`, excluding gaps."""
        gap_starts_s, gap_ends_s = self._gaps_s.clip(start_s, end_s)
        return end_s - start_s - float(np.maximum(gap_ends_s - gap_starts_s, 0).sum())

    @cached_property
    def _gaps_s(self) -> Floats:
        grids_s = [grid_s for _, grid_s in self._segments]
        return np.array(
            [[grid_s[-1] + self.period_s for grid_s in grids_s[:-1]], [grid_s[0] for grid_s in grids_s[1:]]]
        )

    @cached_property
    def _steering_deg(self) -> Floats:
        values = self._source["steering_deg"]
        # resampling drops a burst's repeats anyway
        has_bursts = len(values) > SPARSE_CHANNEL_RATIO * len(self["time_s"])
        return values if has_bursts else mask_repeats(values, self.period_s)

    def _get_logged_values(self, name: str) -> Floats:
        return self._steering_deg if name == "steering_deg" and self._is_external_log else self._source[name]

    def _build_grid_s(self, start: int, stop: int) -> Floats:
        if self._has_constant_rate:
            return self._time_s[start:stop]
        first_s, last_s = float(self._time_s[start]), float(self._time_s[stop - 1])
        return (
            first_s
            + np.arange(int((last_s - first_s + SAMPLE_TIME_TOLERANCE_S) / self.period_s) + 1) * self.period_s
        )

    def _build_time_channel(self) -> Floats:
        """Return the resampled times. The NaN rows of a break repeat the preceding time."""
        return _join_with_breaks(
            [(grid_s, np.full(self._break_rows, grid_s[-1])) for _, grid_s in self._segments]
        )

    def _resample_channel(self, name: str) -> Floats:
        values, gap = self._derive_source_values(name), np.full(self._break_rows, np.nan)
        segments = (
            self._resample_segment(name, values[rows], self._time_s[rows], grid_s)
            for rows, grid_s in self._segments
        )
        return _join_with_breaks([(segment, gap) for segment in segments])

    def _resample_segment(self, name: str, values: Floats, time_s: Floats, grid_s: Floats) -> Floats:
        period_s = self.get_channel_period_s(name)
        if self._has_constant_rate and period_s == self.period_s:
            return values
        if name in ("contact", CLIP):  # discrete states: do not interpolate, and keep brief ones
            states = values[np.searchsorted(time_s, grid_s + SAMPLE_TIME_TOLERANCE_S) - 1]
            np.fmax.at(states, np.searchsorted(grid_s, time_s + SAMPLE_TIME_TOLERANCE_S) - 1, values)
            return states
        valid_indices = np.flatnonzero(~np.isnan(values))
        valid_indices = valid_indices[find_frame_rows(time_s[valid_indices])]
        return interpolate_cubic(
            grid_s, time_s[valid_indices], values[valid_indices], get_max_bridged_gap_s(period_s)
        )

    def _derive_source_values(self, name: str) -> Floats:
        time_s, (lane_changes, joins) = self._time_s, self._jumps
        if name not in self._names:
            raise KeyError(name)
        if name == CLIP:
            return np.searchsorted(joins, np.arange(len(time_s)), "right").astype(float)
        if name == LATERAL_POSITION:
            return _unwrap_lane_changes(self._source["lane_offset_m"], lane_changes)
        if name != "lane_offset_m" or not len(lane_changes):
            return self._get_logged_values(name)
        offset_m = self._source[name].copy()
        for crossed_s in time_s[lane_changes]:
            first, last = np.searchsorted(time_s, [crossed_s - LANE_CHANGE_S, crossed_s + LANE_CHANGE_S])
            offset_m[first:last] = np.nan
        return offset_m


def _join_with_breaks(segments: list[tuple[Floats, Floats]]) -> Floats:
    """Concatenate (segment, following break) pairs, omitting the last break."""
    parts = [part for pair in segments for part in pair][:-1]
    return np.concatenate(parts) if len(parts) > 1 else parts[0]


def _unwrap_lane_changes(offset_m: Floats, lane_changes: np.typing.NDArray[np.intp]) -> Floats:
    """Return a continuous lateral position, replacing the step at each lane change with the previous one."""
    valid_indices = np.flatnonzero(~np.isnan(offset_m))
    steps_m = np.diff(offset_m[valid_indices], prepend=offset_m[valid_indices[0]])
    change_indices = np.searchsorted(valid_indices, lane_changes)
    steps_m[change_indices] = 0
    steps_m[change_indices] = steps_m[change_indices - 1]
    position_m = offset_m.copy()
    position_m[valid_indices] = steps_m.cumsum()
    return position_m


@dataclass(frozen=True, eq=False)
class ResampledLap(Lap):
    """A lap whose rows are one period apart, with rows of NaN between segments."""

    samples: ResampledChannels

    @cached_property
    def sample_period_s(self) -> float:
        return self.samples.period_s


_RESAMPLED_LAPS: WeakKeyDictionary[Lap, ResampledLap] = WeakKeyDictionary()


def resample_lap(lap: Lap) -> Lap:
    """Return `lap` resampled to a uniform rate. A lap that racer recorded is returned unchanged."""
    if (
        isinstance(lap, ResampledLap)
        or (lap.info.rate_hz and not _is_external_log(lap))
        or len(lap.time_s) < 2
    ):
        return lap
    if lap not in _RESAMPLED_LAPS:
        info, samples = replace(lap.info, rate_hz=None), ResampledChannels(lap)
        _RESAMPLED_LAPS[lap] = ResampledLap(info, samples, lap.complete, lap.events, lap.raw, lap.quality)
    return _RESAMPLED_LAPS[lap]
