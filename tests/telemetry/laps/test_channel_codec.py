import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from telemetry.errors import InputError
from telemetry.laps.channel_codec import StoredChannels, encode_channel

ROUNDED = st.builds(
    lambda digits, decimal_places: float(f"{digits}e-{decimal_places}"),
    st.integers(-(10**17), 10**17),
    st.integers(0, 25),
)


def decode_channel(text, count):
    return StoredChannels({"speed_mps": text}, count, "a lap")["speed_mps"]


@given(st.lists(ROUNDED, max_size=4))
def test_channel_of_rounded_numbers_decodes_exactly(numbers):
    assert decode_channel(encode_channel(np.array(numbers)), len(numbers)).tolist() == numbers


@given(st.text("0123456789.-e ", max_size=12), st.integers(0, 3))
def test_channel_text_is_rejected_or_parsed_as_float_does(text, count):
    try:
        values = decode_channel(text.encode(), count)
    except InputError as error:
        assert "is damaged" in str(error)
    else:
        assert values.tolist() == [float(word) for word in text.split()]


@pytest.mark.parametrize("text", [b"1 2", b"1 2 3 4", b"1 - 3", b"1 2.5.1 3", b"1 2e- 3", b"1 2x 3", b""])
def test_channel_error_names_a_damaged_channel(text):
    with pytest.raises(InputError, match="'speed_mps' does not hold 3 numbers"):
        decode_channel(text, 3)


def test_channel_with_an_impossible_count_allocates_nothing():
    with pytest.raises(InputError, match="is damaged"):
        decode_channel(b"1 2 3", 10**15)
