from hypothesis import given, settings
from hypothesis import strategies as st
from pytest import approx

from protocol.readings.breathalyser import UNITS, Breathalyser, parse_ratio, parse_unit

deterministic = settings(derandomize=True, deadline=None, database=None)
levels_g_per_l = st.floats(0, 5)
ratios = st.integers(1500, 3000)
devices = st.builds(Breathalyser, st.sampled_from(UNITS), ratios)


@deterministic
@given(levels_g_per_l, ratios)
def test_breathalyser_gives_same_bac_in_every_unit(g_per_l, ratio):
    breath_g_per_l = g_per_l / ratio
    displays = {
        "g/l": g_per_l,
        "mg/ml": g_per_l,
        "ug/l": g_per_l / ratio * 1e6,
        "%": g_per_l / 10,
        "g/dl": g_per_l / 10,
        "mg/100ml": g_per_l * 100,
        "promille": g_per_l / 1.055,
        "mg/l": breath_g_per_l * 1000,
        "ug/100ml": breath_g_per_l * 1e6 / 10,
        "g/210l": breath_g_per_l * 210,
    }
    parsed = [Breathalyser(unit, ratio).parse_g_per_l(repr(displays[unit])) for unit in UNITS]
    assert parsed == approx([g_per_l] * len(UNITS), abs=1e-6)


@deterministic
@given(devices, levels_g_per_l)
def test_formatted_reading_round_trips_in_every_notation(device, g_per_l):
    formatted = device.format_reading(g_per_l)
    notations = [
        formatted,
        formatted.replace(".", ","),
        f"{float(formatted):.5E}",
        f" {formatted} {device.unit.upper()} ",
    ]
    (parsed,) = {device.parse_g_per_l(notation) for notation in notations}
    assert parsed == approx(g_per_l, abs=0.0075)
    assert device.format_reading(parsed) == formatted


@deterministic
@given(st.sampled_from(UNITS), st.integers(0, 8))
def test_parse_unit_ignores_case_and_spaces(unit, split_index):
    assert parse_unit(f" {unit[:split_index].upper()} {unit[split_index:]}") == unit


@deterministic
@given(ratios)
def test_parse_ratio_gives_same_value_in_every_notation(ratio):
    notations = [f"{ratio}", f"{ratio}.0", f"{ratio:,}", f"{ratio / 1000:.3f}", f"{ratio}:1", f"1 : {ratio}"]
    assert set(map(parse_ratio, notations)) == {ratio}
