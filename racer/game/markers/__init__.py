"""Send a drive's timestamped samples and events to EEG amplifiers and eye trackers.

They receive the lap's channels and events, and no study data: no subject, BAC, arm or dose.
"""

from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path

from racer.game.markers.publisher import MarkerPublisher
from telemetry.errors import InputError, format_install_hint

__all__ = ["MarkerPublisher", "open_markers"]


@contextmanager
def open_markers(lsl: bool, serial_port: Path | None) -> Iterator[MarkerPublisher | None]:
    """Yield the publisher for a `Game`, or None if neither `lsl` nor `serial_port` is set.

    Keep it open between drives, so that receivers stay connected.
    """
    with ExitStack() as stack:
        streams = triggers = None
        try:
            if serial_port:
                from racer.game.markers.serial_triggers import SerialTriggers

                triggers = stack.enter_context(closing(SerialTriggers(serial_port)))
            if lsl:
                from racer.game.markers.lsl_streams import LslStreams

                streams = stack.enter_context(closing(LslStreams()))
        except (ImportError, RuntimeError) as error:  # pylsl raises RuntimeError if liblsl is missing
            raise InputError(
                f"Markers need pylsl and pyserial ({error}). {format_install_hint('markers')}"
            ) from error
        yield MarkerPublisher(streams, triggers) if streams or triggers else None
