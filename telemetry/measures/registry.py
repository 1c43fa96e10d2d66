"""The registry of measures. Decorating a function with `measure` adds it to features, models and exports."""

import inspect
import math
import re
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from telemetry.errors import InputError
from telemetry.laps.channels import CHANNELS
from telemetry.measures.plugins import load_user_measures
from telemetry.measures.window import Window

RATE_TOLERANCE = 1.02  # a logger with a nominal rate of 10 Hz may run slightly slower
NAME_PATTERN = re.compile(r"[a-z][a-z0-9_]*")
# The name of the set of all measures, and the metadata columns of a feature table.
RESERVED_NAMES = {
    *("all", "subject", "lap", "role", "track", "source", "complete", "set_aside", "arm", "limb", "bac"),
    *("visit", "treatment", "target_g_per_l", "step", "started", "duration_s", "rate_hz", "device"),
    *("start_s", "end_s"),
}

Compute = Callable[[Window], float]


@dataclass(frozen=True)
class Measure:
    name: str
    compute: Compute
    description: str
    group: str  # the set that it belongs to, besides "all"
    unit: str
    needs: tuple[str, ...]
    min_rate_hz: float
    is_count: bool
    feature_group: str  # the robust learner has an expert for each, so a change here changes its results

    def __reduce__(self) -> tuple[Callable[[str], Measure], tuple[str]]:
        """Pickle by name, since a worker process has the same registry."""
        return _get_measure, (self.name,)

    @property
    def is_user_defined(self) -> bool:
        return not _is_built_in(self.compute)

    def __call__(self, window: Window) -> float:
        """Return the measure's value, or NaN if `window` lacks a required channel or its rate is too low."""
        window = window.resample()
        period_s = window.shared(_get_max_period_s, self.needs)
        if period_s is None or period_s * self.min_rate_hz > RATE_TOLERANCE:
            return math.nan
        return float(self.compute(window))

    def compute_model_input(self, window: Window) -> float:
        """Return the value as a model input. Counts become rates, so that a model suits any window length."""
        return self(window) / (window.recorded_s or math.nan) if self.is_count else self(window)


def _get_max_period_s(window: Window, channels: tuple[str, ...]) -> float | None:
    """Return the longest sample period of `channels`, or None if any of them has no values."""
    max_period_s = window.lap.sample_period_s
    for channel in channels:
        if channel not in window.lap.samples or not len(values := window[channel]):
            return None
        if math.isnan(values[0]) and np.isnan(values).all():  # testing the first value avoids most scans
            return None
        max_period_s = max(max_period_s, window.get_channel_period_s(channel))
    return max_period_s


MEASURES: dict[str, Measure] = {}


def _get_measure(name: str) -> Measure:
    return MEASURES[name]


def measure(
    group: str,
    unit: str,
    *,
    needs: tuple[str, ...] = ("steering_deg",),
    min_rate_hz: float = 0.0,
    is_count: bool = False,
    feature_group: str | None = None,
) -> Callable[[Compute], Compute]:
    """Return a decorator that registers a function of a `Window` as a measure.

    The function's name is the measure's name, and its docstring goes into the data dictionary. The measure is
    then available in features, models, the live estimate and the exports. Registering a name again replaces
    the earlier user-defined measure.

    Parameters
    ----------
    group : str
        The set that the measure belongs to, besides "all". It cannot be "paper", "standard", "road", "task",
        "all" or the name of a measure.
    unit : str
        The unit of the result, for the data dictionary.
    needs : tuple of str, default ("steering_deg",)
        The required channels. The measure is NaN in a window where any of them has no values.
    min_rate_hz : float, default 0.0
        The measure is NaN where a required channel is sampled more than 2% below this rate.
    is_count : bool, default False
        Whether the result is a count, which a model receives as a rate per second.
    feature_group : str, optional
        The robust learner fits one expert to each feature group. Defaults to `group`.

    Returns
    -------
    callable
        A decorator that takes a function from `Window` to float, and returns it unchanged.

    Raises
    ------
    InputError
        From the decorator, if the function's name or `group` is reserved or does not match `[a-z][a-z0-9_]*`,
        or if `needs` is not a tuple of channel names.

    Examples
    --------
    >>> import numpy as np
    >>> import racer
    >>> @racer.measure("mine", "m/s", needs=("speed_mps",))
    ... def top_speed_mps(window):
    ...     "The highest speed."
    ...     return np.nanmax(window["speed_mps"])
    >>> features = racer.open_study("my-study").features(features="mine")
    """

    def register(compute: Compute) -> Compute:
        name, description = compute.__name__, " ".join((inspect.getdoc(compute) or "").split())
        if not _is_built_in(compute):
            _validate_user_measure(name, group, needs)
        MEASURES[name] = Measure(
            name,
            compute,
            description,
            group,
            unit,
            tuple(needs),
            min_rate_hz,
            is_count,
            feature_group or group,
        )
        return compute

    return register


def _validate_user_measure(name: str, group: str, needs: tuple[str, ...]) -> None:
    """Raise InputError if `name`, `group` or `needs` is invalid.

    A user-defined measure can be replaced, as when a notebook cell is run again. A built-in one cannot.
    """
    if not (NAME_PATTERN.fullmatch(name) and NAME_PATTERN.fullmatch(group)):
        raise InputError(f"The measure {name!r} and its set {group!r} need names of a to z, digits and _.")
    is_built_in = name in MEASURES and _is_built_in(MEASURES[name].compute)
    if (
        is_built_in
        or name in RESERVED_NAMES
        or name in {group, *(entry.group for entry in MEASURES.values())}
    ):
        raise InputError(f"racer already uses the name {name!r}. Give your measure another.")
    if group in ("paper", "standard", "road", "task", "all") or group in MEASURES:
        raise InputError(f"{group!r} has a fixed meaning. Put {name} in a set of your own, such as 'mine'.")
    if not isinstance(needs, tuple | list) or not set(needs) <= CHANNELS.keys():
        raise InputError(
            f"The needs of {name} must be a tuple of channels, "
            f"from {', '.join(CHANNELS)}. Got {needs!r:.100}."
        )


def _is_built_in(compute: Compute) -> bool:
    return compute.__module__.startswith(f"{__package__}.")


def select_measures(names: str) -> list[Measure]:
    """Return the measures selected by `names`, a comma-separated list of sets and measure names."""
    load_user_measures()
    selected: dict[str, Measure] = {}
    for name in names.lower().replace(" ", "").split(","):
        matches = {key: entry for key, entry in MEASURES.items() if name in ("all", entry.group, key)}
        if not matches:
            set_names = ", ".join(dict.fromkeys(entry.group for entry in MEASURES.values()))
            raise InputError(
                f"There is no measure or set of measures called {name!r}. The sets are {set_names} and all."
            )
        selected |= matches
    return list(selected.values())
