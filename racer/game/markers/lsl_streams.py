"""Lab Streaming Layer outlets. LSL uses the monotonic clock on Linux, so timestamps pass unchanged."""

import socket
import time

import numpy as np
import pylsl

from racer.game.lap_clock import Timestamps
from racer.sim.kart import RATE_HZ
from telemetry.laps.channels import CHANNELS
from telemetry.laps.lap import SOFTWARE, Channels

LINGER_S = 1.0  # closing an outlet drops unsent samples, and its queue cannot be inspected


class LslStreams:
    """liblsl sends from its own threads, and buffers six minutes for a receiver that falls behind."""

    def __init__(self) -> None:
        samples = _build_stream_info("racer", "Driving", len(CHANNELS), RATE_HZ, pylsl.cf_double64)
        samples.set_channel_labels(list(CHANNELS))
        samples.set_channel_units([column.unit or "none" for column in CHANNELS.values()])
        markers = _build_stream_info("racer-markers", "Markers", 1, pylsl.IRREGULAR_RATE, pylsl.cf_string)
        self._sample_outlet, self._marker_outlet = pylsl.StreamOutlet(samples), pylsl.StreamOutlet(markers)

    @property
    def has_receiver(self) -> bool:
        return bool(self._sample_outlet.have_consumers() or self._marker_outlet.have_consumers())

    def push_samples(self, stamps_us: Timestamps, samples: Channels) -> None:
        """Push `samples`. A channel that the track lacks is NaN, so that one stream serves every drive."""
        rows = np.empty((len(stamps_us), len(CHANNELS)))
        for column, name in enumerate(CHANNELS):
            rows[:, column] = samples.get(name, np.nan)
        self._sample_outlet.push_chunk(rows, (stamps_us / 1e6).tolist())

    def push_marker(self, stamp_us: int, text: str) -> None:
        self._marker_outlet.push_sample([text], stamp_us / 1e6)

    def close(self) -> None:
        if self.has_receiver:
            time.sleep(LINGER_S)
        del self._sample_outlet, self._marker_outlet


def _build_stream_info(
    name: str, content_type: str, channel_count: int, rate_hz: float, channel_format: int
) -> pylsl.StreamInfo:
    # A stable source ID lets a recorder reconnect to the stream after racer restarts.
    info = pylsl.StreamInfo(
        name, content_type, channel_count, rate_hz, channel_format, f"{name}@{socket.gethostname()}"
    )
    info.desc().append_child("acquisition").append_child_value("model", SOFTWARE)
    return info
