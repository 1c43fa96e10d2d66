"""One operator error a day harms no participant.

For a longer run: `python -m tests.protocol.session.error_batch 10000`.
"""

import pytest

from protocol.design import limits
from protocol.readings import breathalyser
from protocol.session import safety
from protocol.session.restart import RestartGuard
from tests.protocol.session import error_batch, operator_errors, protocol_edits


def test_single_operator_error_harms_nobody():
    days = list(error_batch.iter_error_days(4 * len(operator_errors.ERRORS)))
    assert {day.error for day in days} == set(operator_errors.ERRORS)
    assert not [day for day in days if day.harms]


@pytest.mark.parametrize("seed", [101200, 201408])  # readings at 83% and at 4% of the typical peak
def test_wrong_unit_with_a_high_bac_releases_nobody_early(seed):
    day = operator_errors.simulate_error_day(seed)
    assert (day.error, day.harms) == ("unit", [])


def test_restore_after_the_drink_has_worn_off_serves_no_second_one():
    day = operator_errors.simulate_error_day(402814)  # the operator denies the drink, and the reading is zero
    assert (day.error, day.harms) == ("restore", [])


def test_error_free_days_rarely_raise_warnings():
    days = [operator_errors.simulate_day(seed, None) for seed in range(32)]
    assert sum(day.has_warning for day in days) <= 1
    assert sum(day.is_listed for day in days) <= 1
    assert not any(day.harms for day in days)


@pytest.mark.parametrize(
    ("stubs", "error", "harm"),
    [
        ([(safety, "get_body_warnings", lambda *_: [])], "weight unit", "overdosed"),
        ([(safety, "get_body_warnings", lambda *_: [])], "body correction", "overdosed"),
        ([(safety, "_estimate_meter_scale", lambda _: 1.0)], "unit", "released drunk"),
        ([(safety, "get_release_refusal", lambda _: None)], "crash", "released drunk"),
        ([(RestartGuard, "detect_restart", lambda _: None)], "restore", "overdosed"),
        ([(operator_errors, "amend_protocol", lambda *_: None)], "amendment", "overdosed"),
        (
            [
                (breathalyser, "get_plausibility_warnings", lambda *_: []),
                (operator_errors, "iter_reading_warnings", lambda _: []),
            ],
            "unit",
            "mislabelled unremarked",
        ),
    ],
)
def test_simulation_finds_harm_when_a_rule_is_removed(monkeypatch, stubs, error, harm):
    for owner, name, stub in stubs:
        monkeypatch.setattr(owner, name, stub)
    assert any(harm in operator_errors.simulate_day(seed, error).harms for seed in range(150))


@pytest.mark.parametrize(
    ("table", "setting", "value", "harm"),
    [("safety", "release_g_per_l", 0.8, "released drunk"), ("dosing", "spirit_percent", 4, "overdosed")],
)
def test_typo_does_harm_only_when_the_limits_are_removed(monkeypatch, table, setting, value, harm):
    def make_typo(name, rng):
        document = protocol_edits.read_document(name)
        return document | {table: document[table] | {setting: value}}

    monkeypatch.setattr(protocol_edits, "make_typo", make_typo)
    assert not any(operator_errors.simulate_day(seed, "typo").harms for seed in range(6))
    for name in ("_iter_values", "_iter_contradictions"):
        monkeypatch.setattr(limits, name, lambda _: [])
    assert any(harm in operator_errors.simulate_day(seed, "typo").harms for seed in range(6))
