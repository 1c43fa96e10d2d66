import json

import pytest

from models.effects.measurements import Site
from protocol.catalog import BUILT_IN_PROTOCOLS, load_protocol_versions
from protocol.design.limits import LIMITS, find_unusual_values, find_violations
from protocol.session.audit import audit_study
from racer.api.report import summarise_protocol
from telemetry.errors import InputError
from tracks.errors import DefinitionError

TARGETS = "[0.25, 0.4, 0.55, 0.7, 0.85, 1.0, 1.15]"


def add_setting(table, line):
    return (
        (f"[{table}]", f"[{table}]\n{line}")
        if table != "breath"
        else ("[safety]", f"[breath]\n{line}\n[safety]")
    )


def add_reason(setting):
    return "[[steps]]", f'[reasons]\n{setting} = "approved by the board"\n[[steps]]'


@pytest.mark.parametrize(
    ("change", "setting", "expected_message"),
    [
        (
            add_setting("safety", "release_g_per_l = 0.8"),
            "release_g_per_l",
            "0.8 is outside the permitted range",
        ),
        (
            add_setting("dosing", "spirit_percent = 4"),
            "spirit_percent",
            "2,532 ml, which exceeds drink_ml = 400",
        ),
        (("peak_after_min = 60", "peak_after_min = 600"), "peak_after_min", "10 to 180"),
        (add_setting("safety", "release_gap_min = 0.1"), "release_gap_min", "5 to 120"),
        (add_setting("breath", "mouth_alcohol_min = 0"), "mouth_alcohol_min", "5 to 60"),
        (add_setting("safety", "min_age = 17"), "min_age", "18 to 99"),
        ((TARGETS, "[0.08]"), "target_g_per_l", r"0\.08% is 0\.8"),
    ],
)
def test_forbidden_value_is_refused_even_with_a_reason(edit_protocol, change, setting, expected_message):
    with pytest.raises(DefinitionError, match=expected_message):
        edit_protocol(change, add_reason(setting))


def test_release_level_must_be_below_the_stop_level(edit_protocol):
    with pytest.raises(DefinitionError, match="must be below stop_g_per_l"):
        edit_protocol((TARGETS, "[0.2]"), ("stop_g_per_l = 1.2", "stop_g_per_l = 0.2"))


@pytest.mark.parametrize(
    ("change", "setting"),
    [
        (add_setting("safety", "release_g_per_l = 0.4"), "release_g_per_l"),
        (add_setting("dosing", "spirit_percent = 12.5\ndrink_ml = 900"), "spirit_percent"),
        (("minutes = 10", "minutes = 1"), "drink_minutes"),
        (("[safety]", "[blinding]\nhold_min = 33\n[safety]"), "hold_min"),
    ],
)
def test_unusual_value_requires_reason_that_audit_and_report_list(
    start_session, edit_protocol, change, setting
):
    with pytest.raises(DefinitionError, match=f'add {setting} = "the reason" to a .reasons. table'):
        edit_protocol(change)
    session = start_session(change, add_reason(setting))
    (note,) = (finding for finding in audit_study(session.study) if finding.kind == "note")
    assert f"{setting} = " in note.text and note.text.endswith("Reason: approved by the board")
    assert ("", "note", note.text) in summarise_protocol(Site("", session.study)).deviations


def test_reason_for_an_unknown_setting_is_refused(edit_protocol):
    with pytest.raises(DefinitionError, match="no setting 'release'"):
        edit_protocol(add_reason("release"))


def test_limits_apply_only_to_a_protocol_with_a_drink(edit_protocol):
    assert (
        edit_protocol(("[[steps]]", "[safety]\nmin_age = 16\n[[steps]]"), name="style").plan.safety.min_age
        == 16
    )


@pytest.mark.parametrize("name", BUILT_IN_PROTOCOLS)
def test_built_in_protocol_needs_no_reason(edit_protocol, name):
    plan = edit_protocol(name=name).plan
    assert not find_violations(plan) and not find_unusual_values(plan)


def test_manual_lists_every_range():
    manual = (BUILT_IN_PROTOCOLS["paper"].parents[1] / "docs/protocols.md").read_text()
    for setting, (permitted, typical, _) in LIMITS.items():
        assert "| `{}` | {:g} to {:g} | {:g} to {:g} |".format(setting, *typical, *permitted) in manual


def test_stored_forbidden_value_loads_but_blocks_drink_until_amended(session, edit_protocol):
    session.run_until("drink")
    stored = session.study.get_setting("protocol")
    stored["source"] = stored["source"].replace("[safety]", "[safety]\nrelease_g_per_l = 0.8")
    session.study.db.execute("UPDATE settings SET json = ? WHERE name = 'protocol'", [json.dumps(stored)])
    session.repository = type(session.repository)(session.study, session.repository.clock)
    assert load_protocol_versions(session.study)[0].plan.safety.release_g_per_l == 0.8
    assert any("release_g_per_l = 0.8 is outside" in finding.text for finding in audit_study(session.study))
    with pytest.raises(InputError, match="release_g_per_l is not permitted"):
        session.repository.start_drink("P01")
    session.amend(edit_protocol())
    session.repository.start_drink("P01")
