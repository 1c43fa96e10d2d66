"""Select the samples of a driver's laps that are suitable for training a clone."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy.ndimage import maximum_filter1d

from models.pilotnet.clone import CloneProvenance
from models.pilotnet.data_split import CYCLE_S, HELD_OUT_S, split_segments
from models.pilotnet.speed_profile import SpeedProfile, SpeedSamples, fit_speed_profile
from racer.clones.autonomy import detect_accidents
from racer.clones.steering_conversion import LAG_TICKS, TICKS_PER_FRAME, compute_deg_per_turn
from racer.game.replay import load_recorded_track
from racer.sim.kart import RATE_HZ
from telemetry.errors import InputError
from telemetry.laps.lap import Lap
from tracks.geometry import Track

MIN_SPEED_MPS = 2.0  # below this speed, the wheel angle is weakly related to the path
ACCIDENT_MARGIN_S = 2.0  # excludes the driving that caused an accident, and the recovery after it
STANDING_START_M = 40.0
MAX_SPEED_PROFILE_SAMPLES = 20_000

SAMPLE_DTYPE = np.dtype(
    [
        *((name, np.float64) for name in ("distance_m", "offset_m", "heading_rad", "speed_mps", "turn")),
        ("track", np.int32),
        ("training", np.bool_),
        ("validation", np.bool_),
        ("held_out", np.bool_),
    ]
)
FrameSamples = NDArray[np.void]


@dataclass(frozen=True, eq=False)
class FrameSelection:
    origin: CloneProvenance
    tracks: list[Track]
    samples: FrameSamples  # the field `track` is an index into `tracks`

    def fit_speed_profile(self) -> SpeedProfile:
        samples = self.samples[:: 1 + len(self.samples) // MAX_SPEED_PROFILE_SAMPLES]
        is_past_start = samples["distance_m"] > STANDING_START_M
        samples = samples[is_past_start] if is_past_start.any() else samples
        parts = (samples[samples["track"] == index] for index in range(len(self.tracks)))
        return fit_speed_profile(
            [
                SpeedSamples(track, part["distance_m"], part["speed_mps"])
                for track, part in zip(self.tracks, parts, strict=True)
            ]
        )


def select_frames(laps: Iterable[Lap]) -> FrameSelection:
    tracks: dict[str, Track] = {}
    infos, parts = [], [np.empty(0, SAMPLE_DTYPE)]
    for lap in laps:
        source = lap.info.road.source
        if source not in tracks:
            tracks[source] = load_recorded_track(lap)
        parts.append(_select_samples(lap, tracks[source], list(tracks).index(source)))
        infos.append(lap.info)
    samples = np.concatenate(parts)
    subjects = list(dict.fromkeys(info.subject for info in infos))
    require_training_and_test_samples(samples["training"], samples["held_out"], ", ".join(subjects))
    origin = CloneProvenance(
        subjects,
        [info.name for info in infos],
        [track.name for track in tracks.values()],
        simulated=any(info.driver in ("simulated", "clone") for info in infos),
        track_source=next(iter(tracks)),
    )
    return FrameSelection(origin, list(tracks.values()), samples)


def require_training_and_test_samples(
    training: NDArray[np.bool_], held_out: NDArray[np.bool_], subject_names: str
) -> None:
    if not (training.any() and held_out.any()):
        raise InputError(
            f"There is too little driving by {subject_names} to train and test a clone. "
            f"Record at least {CYCLE_S + HELD_OUT_S:.0f} s of driving, with no accident."
        )


def _select_samples(lap: Lap, track: Track, track_index: int) -> FrameSamples:
    channels = lap.samples
    is_near_accident = maximum_filter1d(
        detect_accidents(channels), 2 * round(ACCIDENT_MARGIN_S * RATE_HZ) + 1
    )
    ticks = np.arange(0, len(lap.time_s) - LAG_TICKS, TICKS_PER_FRAME)
    ticks = ticks[~is_near_accident[ticks] & (channels["speed_mps"][ticks] >= MIN_SPEED_MPS)]
    samples = np.empty(len(ticks), SAMPLE_DTYPE)
    for channel in ("distance_m", "heading_rad", "speed_mps"):
        samples[channel] = channels[channel][ticks]
    samples["offset_m"] = channels["lane_offset_m"][ticks] + track.lane_centre_m
    samples["turn"] = channels["steering_deg"][ticks + LAG_TICKS] / compute_deg_per_turn(samples["speed_mps"])
    samples["track"] = track_index
    masks = split_segments(lap.time_s[ticks], lap.info.number)
    samples["training"], samples["validation"], samples["held_out"] = masks
    return samples
