"""Encoding a channel as space-separated numbers that decode exactly."""

from collections.abc import Iterator, Mapping

import numpy as np
import orjson
from numpy.typing import NDArray

from telemetry.errors import InputError
from telemetry.jit import compile_cached
from telemetry.laps.lap import Floats

AS_SPACES = bytes.maketrans(b",]", b"  ")
AS_COMMAS = bytes.maketrans(b" ", b",")
SPACE, MINUS, POINT, ZERO, NINE, EXPONENT = b" -.09e"
# Floats hold these exactly, so one division of such a number by such a power is rounded correctly.
EXACT_DIGITS, EXACT_POWERS = 15, np.array([float(10**power) for power in range(23)])


def encode_channel(values: Floats) -> bytes:
    # orjson prints the shortest exact digits, many times faster than NumPy or repr.
    json_text = orjson.dumps(np.ascontiguousarray(values, np.float64), option=orjson.OPT_SERIALIZE_NUMPY)
    text = json_text.translate(AS_SPACES)
    # A search through the text takes longer than one through the numbers.
    if (values == np.rint(values)).any():
        text = text.replace(b".0 ", b" ")
    if not np.isfinite(values).all():
        text = text.replace(b"null", b"NaN")
    return text[1:-1]


class StoredChannels(Mapping[str, Floats]):
    """Parses a channel when it is first used, since most measures need two or three of them."""

    def __init__(self, texts: Mapping[str, bytes], count: int, origin: str) -> None:
        self._channels: dict[str, bytes | Floats] = dict(texts)
        self._count = count
        self._origin = origin

    def __getitem__(self, name: str) -> Floats:
        channel = self._channels[name]
        if isinstance(channel, bytes):
            channel = self._channels[name] = self._parse(name, channel)
        return channel

    def __contains__(self, name: object) -> bool:
        return name in self._channels

    def __iter__(self) -> Iterator[str]:
        return iter(self._channels)

    def __len__(self) -> int:
        return len(self._channels)

    def _parse(self, name: str, text: bytes) -> Floats:
        if self._count <= len(text):  # a damaged count must not be allocated
            values = np.empty(self._count)
            if _read_short_decimals(np.frombuffer(text, np.uint8), values):
                return values
        error_message = f"{self._origin} is damaged: channel {name!r} does not hold {self._count:,} numbers."
        try:
            json_text = text.strip().translate(AS_COMMAS).replace(b"NaN", b"null")
            values = np.array(orjson.loads(b"[%b]" % json_text), np.float64)
        except (ValueError, TypeError) as error:
            raise InputError(error_message) from error
        if values.shape != (self._count,):
            raise InputError(error_message)
        return values


@compile_cached(nogil=True)
def _read_short_decimals(text: NDArray[np.uint8], values: Floats) -> bool:
    """Parse `text` into `values`, and return whether it held exactly that many short decimals.

    The game records such numbers. Parsing them dominates a command's time, and orjson is six times slower.
    """
    offset = 0
    for row in range(len(values)):
        is_negative = offset < len(text) and text[offset] == MINUS
        offset += is_negative
        first, point, mantissa = offset, -1, 0
        while offset < len(text):
            byte = text[np.uintp(offset)]  # an unsigned index needs no test for counting from the end
            if ZERO <= byte <= NINE:
                mantissa = 10 * mantissa + (byte - ZERO)
            elif byte == POINT and point < 0:
                point = offset
            else:
                break
            offset += 1
        digits, decimal_places = (
            (offset - first, 0) if point < 0 else (offset - first - 1, offset - point - 1)
        )
        if offset + 2 < len(text) and text[offset] == EXPONENT and text[offset + 1] == MINUS:
            if not ZERO <= text[offset + 2] <= NINE:
                return False
            offset, decimal_places = offset + 3, decimal_places + text[offset + 2] - ZERO
        is_ended = offset >= len(text) or text[offset] == SPACE
        if not (is_ended and 0 < digits <= EXACT_DIGITS and decimal_places < len(EXACT_POWERS)):
            return False
        values[row] = (-mantissa if is_negative else mantissa) / EXACT_POWERS[decimal_places]
        offset += 1
    return offset >= len(text)
