import pytest

from telemetry.tabular.number_parsing import detect_decimal_marks, parse_number


@pytest.mark.parametrize(
    ("text", "number"),
    [
        ("0,250", 0.25),
        ("1.250", 1.25),
        ("1,234.5", 1234.5),
        ("1.234,5", 1234.5),
        ("1\xa0234,5", 1234.5),
        ("\N{MINUS SIGN}7,5E-02", -0.075),
        (".5", 0.5),
        ("\uff11\uff12", 12),
        (" N/A", None),
    ],
)
def test_parse_number_accepts_locale_formats(text, number):
    assert parse_number(text) == number


@pytest.mark.parametrize("text", ["inf", "1e999", "#DIV/0!", "1_0", "1.2.3", "3 4"])
def test_parse_number_rejects_non_numbers(text):
    with pytest.raises(ValueError, match="number"):
        parse_number(text)


def test_parse_number_resolves_ambiguous_mark_from_context():
    commas = detect_decimal_marks(["0,25", "7", "1.250", "P01"])
    assert parse_number("1,250", commas) == 1.25
    for text, context_marks in (("1,250", frozenset()), ("1.250", commas)):
        with pytest.raises(ValueError, match="could mean 1250 or"):
            parse_number(text, context_marks)
