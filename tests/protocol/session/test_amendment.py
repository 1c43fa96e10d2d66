import pytest

from protocol.catalog import load_protocol_versions, store_version
from protocol.session import enrolment, safety
from protocol.session.amendment import amend_protocol
from protocol.session.audit import audit_study
from protocol.session.blinding import authorize_access, unblind_participant
from protocol.session.dose_sheet import show_dose_sheet
from protocol.session.refusals import Rule
from telemetry.errors import InputError
from telemetry.study.labelled_laps import read_labelled_laps
from tests.protocol.session.test_runner import TWO_DRINKS

TARGETS = "[0.25, 0.4, 0.55, 0.7, 0.85, 1.0, 1.15]"
ONE_TARGET, LOWER_TARGET = (TARGETS, "[0.85]"), (TARGETS, "[0.4]")
STRONGER_SPIRIT = ("[dosing]", "[dosing]\nspirit_percent = 95")
NEW_ITEM = ('"They meet every', '"They have eaten",\n"They meet every')
WEEK_MIN = 7 * 24 * 60


def insert_step(before, name, settings):
    return (
        f'[[steps]]\nname = "{before}"',
        f'[[steps]]\nname = "{name}"\n{settings}\n[[steps]]\nname = "{before}"',
    )


def get_remaining_keys(session):
    return [task.key for task in session.visit.schedule_position.remaining]


def start_visit(session, number, until=None):
    session.advance_clock(WEEK_MIN)
    enrolment.start_visit(session.repository, "P01", number)
    session.run_until(until)


def test_amendment_requires_a_reason_and_a_confirmation(session, edit_protocol):
    assert session.amend(edit_protocol(("# The design", "# A design"))) == ""
    version = edit_protocol(("minutes = 20", "minutes = 25"))
    with pytest.raises(InputError, match=r"steps.absorb.minutes: from 20 to 25\n.*--amend"):
        amend_protocol(session.repository, version, " ", print)

    def cancel(_):
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        amend_protocol(session.repository, version, "the ethics board", cancel)
    assert len(load_protocol_versions(session.study)) == 1 and not session.repository.read_study_log()
    session.amend(version)
    assert [entry.text for entry in session.repository.read_study_log()] == ["the ethics board"]


def test_new_spirit_invalidates_the_sheet_and_gives_the_same_ethanol(start_session, edit_protocol):
    session = start_session(ONE_TARGET)
    session.run_until("drink")
    assert "57.3 g of ethanol: 181 ml at 40%" in show_dose_sheet(session.repository, "P01")
    preview = session.amend(edit_protocol(ONE_TARGET, STRONGER_SPIRIT))
    assert (
        "dosing.spirit_percent: from 40 to 95" in preview and "P01: " in preview and "mixed again" in preview
    )
    with pytest.raises(InputError, match="mixed again"):
        session.repository.start_drink("P01")
    assert "57.3 g of ethanol: 76 ml at 95%" in show_dose_sheet(session.repository, "P01")
    session.repository.start_drink("P01")


def test_lower_target_keeps_each_allocation_and_reaches_the_analysis(session, edit_protocol):
    for index in range(2, 8):
        enrolment.enrol_participant(session.repository, f"P0{index}")
    before = [
        session.repository.get_visit(subject).treatment.target_g_per_l
        for subject in session.repository.list_subjects()
    ]
    session.amend(edit_protocol(("1.0, 1.15]", "0.9, 0.9]")))
    after = [
        session.repository.get_visit(subject).treatment.target_g_per_l
        for subject in session.repository.list_subjects()
    ]
    assert after == [min(target, 0.9) for target in before]
    subject = session.repository.list_subjects()[before.index(1.15)]
    session.run_until(subject=subject)
    assert {lap.target_g_per_l for lap in read_labelled_laps(session.study, subject)} == {0.9}


def test_lower_target_after_the_drink_leaves_the_record_as_served(start_session, edit_protocol):
    session = start_session(ONE_TARGET)
    session.run_until("absorb")
    session.amend(edit_protocol(LOWER_TARGET))
    assert "aiming at 0.85 g/l" in unblind_participant(session.repository, "P01", "a test")
    assert {lap.target_g_per_l for lap in read_labelled_laps(session.study)} == {0.85}


def test_lower_target_between_two_drinks_limits_their_sum(start_session, edit_protocol):
    session = start_session(ONE_TARGET, *TWO_DRINKS)
    session.run_until("top up")
    session.amend(edit_protocol(LOWER_TARGET, *TWO_DRINKS))
    session.run_until("block")
    assert sum(drink.ethanol_g for drink in session.visit.drinks) == pytest.approx(31.5, abs=0.05)


@pytest.mark.parametrize(("step_key", "is_asked"), [("sober", True), ("drink", True), ("block 1", False)])
def test_new_eligibility_item_is_asked_once_before_any_drink(session, edit_protocol, step_key, is_asked):
    session.run_until(step_key)
    assert ("adds 'eligibility, version 2'" in session.amend(edit_protocol(NEW_ITEM))) == is_asked
    if is_asked:
        assert safety.get_dose_refusal(session.visit).rule is Rule.STEP_NOT_PASSED
        session.run_next_step()
        assert session.forms[-1].text == "- They have eaten"
    session.amend(edit_protocol(NEW_ITEM, STRONGER_SPIRIT))
    assert session.visit.task.key.startswith(step_key)
    session.run_until()
    assert not [
        finding for finding in audit_study(session.study) if finding.subject and finding.kind != "note"
    ]


def test_failed_new_checklist_item_stops_visit(session, edit_protocol):
    session.run_until("drink")
    session.amend(edit_protocol(NEW_ITEM))
    session.run_next_step(passed="no")
    assert get_remaining_keys(session) == ["release"]


def test_new_item_of_a_finished_screening_is_asked_at_the_next_visit_only(start_session, edit_protocol):
    session = start_session(name="crossover")
    session.run_until()
    session.amend(edit_protocol(NEW_ITEM, name="crossover"))
    assert session.visit.task is None
    start_visit(session, 2)
    start_visit(session, 3)
    assert [form.text for form in session.forms].count("- They have eaten") == 1
    notes = [finding.text for finding in audit_study(session.study) if finding.kind == "note"]
    assert notes == ["screening under version 1; test 1 under version 2; test 2 under version 2"]


def test_added_steps_apply_unless_their_time_has_passed(session, edit_protocol):
    session.run_until("block 1")
    rating = 'do = "ask"\nquestionnaire = "sleepiness"'
    preview = session.amend(
        edit_protocol(insert_step("sober", "early", rating), insert_step("release", "late", rating))
    )
    assert "adds 'late'; comes too late for 'early'" in preview
    assert session.visit.task.key == "block 1, reading" and get_remaining_keys(session)[-2:] == [
        "late",
        "release",
    ]
    session.run_until()
    assert "their visit under version 1, then 2" in [finding.text for finding in audit_study(session.study)]


def test_added_safeguard_applies_before_the_drink_even_if_its_time_has_passed(session, edit_protocol):
    session.run_until("drink")
    session.amend(edit_protocol(insert_step("practice", "second zero", 'do = "breath"\nmust_be_zero = true')))
    assert get_remaining_keys(session)[:2] == ["second zero", "drink"]
    session.run_until()
    assert len(session.visit.drinks) == 1


def test_longer_wait_moves_a_running_timer(session, edit_protocol):
    session.run_until("absorb")
    session.amend(edit_protocol(("minutes = 20", "minutes = 30")))
    assert session.visit.timer_s == session.visit.drinks[0].last_sip_s + 30 * 60


def test_longer_hold_and_washout_apply_to_someone_enrolled(start_session, edit_protocol):
    session = start_session(name="crossover")
    session.run_until()
    start_visit(session, 2, "release")
    preview = session.amend(
        edit_protocol(("= 330", "= 400"), ("washout_days = 7", "washout_days = 14"), name="crossover")
    )
    assert "their hold now ends" in preview and "now due from Thu 25 Mar 2027" in preview
    session.run_until()
    assert session.now_s - session.visit.last_drank_s >= 400 * 60
    with pytest.raises(InputError, match="in washout"):
        start_visit(session, 3)


def test_longer_washout_refuses_the_drink_of_a_visit_that_has_begun(start_session, edit_protocol):
    session = start_session(name="crossover")
    session.run_until()
    start_visit(session, 2)
    start_visit(session, 3, "drink")
    assert "NO DRINK" in session.amend(
        edit_protocol(("washout_days = 7", "washout_days = 14"), name="crossover")
    )
    assert safety.get_dose_refusal(session.visit).rule is Rule.IN_WASHOUT


def test_higher_min_age_applies_to_someone_already_weighed(session, edit_protocol):
    session.run_until("drink")
    assert "NO FURTHER DRINK" in session.amend(edit_protocol(("[safety]", "[safety]\nmin_age = 31")))
    with pytest.raises(InputError, match="min_age of 31"):
        session.repository.start_drink("P01")


def test_longer_mouth_alcohol_time_applies_to_the_safety_rules(session, edit_protocol):
    session.run_until("block 1, drive")
    assert len(session.visit.console_tests) == 2
    session.amend(edit_protocol(("[safety]", "[breath]\nmouth_alcohol_min = 30\n[safety]")))
    assert len(session.visit.console_tests) == 1


@pytest.mark.parametrize(
    ("name", "step_key", "change", "expected_message"),
    [
        ("paper", "block", ('name = "drink"', 'name = "vodka"'), "P01, it removes or renames 'drink'"),
        ("paper", "consent", (", 1.15]", "]"), "number of targets"),
        ("paper", "consent", ("0.25, 0.4", "0.4, 0.25"), "in their order"),
        ("paper", "consent", ('name = "alcohol"', 'name = "active"'), "must keep its name"),
        ("paper", "consent", ("subjects = 14", "seed = 5"), "seed cannot change"),
        ("paper", "practice: snow", ('["skyline", "snowmountain"]', '["snowmountain", "skyline"]'), "moves"),
        ("crossover", "consent", ('name = "0.8 g/l"', 'name = "high"'), "treatments must keep"),
        ("crossover", "consent", ("hold_min = 330", "hold_min = 0"), "break the blind"),
        ("crossover", "consent", ("dispenser = true", "dispenser = false"), "break the blind"),
        (
            "controlled",
            "consent",
            ("[blinding]", '[blinding]\nparticipant_sees = ["arm"]'),
            "break the blind",
        ),
    ],
)
def test_amendment_that_cannot_apply_is_refused(
    start_session, edit_protocol, name, step_key, change, expected_message
):
    session = start_session(name=name)
    session.run_until(step_key)
    with pytest.raises(InputError, match=expected_message):
        session.amend(edit_protocol(change, name=name))
    assert len(load_protocol_versions(session.study)) == 1


def test_amendment_is_refused_during_a_drink(session, edit_protocol):
    session.run_until("drink")
    session.run_next_step()
    with pytest.raises(InputError, match="last sip first"):
        session.amend(edit_protocol(STRONGER_SPIRIT))


def test_finished_visit_is_not_reopened_by_an_amendment(session, edit_protocol):
    session.run_until()
    session.amend(edit_protocol(('name = "drink"', 'name = "vodka"'), (", 1.15]", "]")))
    assert session.visit.task is None and session.visit.version.number == 1


def test_stored_amendment_that_conflicts_still_imposes_its_limits(session, edit_protocol):
    session.run_until("drink")
    store_version(session.study, edit_protocol(('name = "sober"', 'name = "dry"'), STRONGER_SPIRIT))
    assert session.visit.task.key == "drink" and "at 95%" in show_dose_sheet(session.repository, "P01")


def test_preview_is_the_same_for_every_allocation(start_session, edit_protocol):
    session = start_session(name="controlled")
    for subject in ("P02", "P03", "P04"):
        enrolment.enrol_participant(session.repository, subject)
    preview = session.amend(edit_protocol(("0.75, 1.0]", "0.75, 0.8]"), name="controlled"))
    assert len({line.partition(":")[2] for line in preview.splitlines() if line.startswith("  P0")}) == 1
    with pytest.raises(InputError, match="not over"):
        authorize_access(session.study, "A test", None)


@pytest.mark.parametrize("revocation", ["strike out", "repeat"])
def test_new_checklist_item_is_asked_after_drink_is_revoked(session, edit_protocol, revocation):
    session.run_until("drink")
    if revocation == "repeat":
        session.repository.skip_task("P01", "drink", "by mistake")
        session.amend(edit_protocol(NEW_ITEM))
        session.repository.repeat_task("P01", "drink", "to correct that")
    else:
        session.run_until("block 1")
        session.amend(edit_protocol(NEW_ITEM))
        session.record_samples(0, 0, reason="never served")
        session.repository.void_drink("P01", "wrong row")
    assert get_remaining_keys(session)[:2] == ["eligibility, version 2", "drink"]


def test_amendment_does_not_cancel_stop_level(start_session, edit_protocol):
    session = start_session(*TWO_DRINKS)
    session.run_until("check")
    session.record_samples(1.25, 1.25, reason="checked")
    session.amend(edit_protocol(*TWO_DRINKS, ("[safety]", "[breath]\nmouth_alcohol_min = 25\n[safety]")))
    assert safety.has_alarm(session.visit) and "top up" not in get_remaining_keys(session)


def test_participant_on_an_older_version_blocks_no_amendment_and_gets_its_highest_target(
    start_session, edit_protocol
):
    session = start_session(name="crossover")
    session.run_until()
    renamed = ('name = "0.8 g/l"\ntarget_g_per_l = 0.8', 'name = "0.6 g/l"\ntarget_g_per_l = 0.6')
    store_version(session.study, edit_protocol(renamed, name="crossover"))
    assert "they keep the steps of version 1" in session.amend(
        edit_protocol(renamed, ("= 330", "= 400"), name="crossover")
    )
    targets = []
    for number in (2, 3, 4):
        start_visit(session, number, "release")
        targets.append(session.visit.treatment.target_g_per_l)
        assert session.visit.plan.blinding.hold_min == 400
        session.run_until()
    assert sorted(targets) == [0, 0.5, 0.6]


def test_finished_visit_is_not_repeated_under_a_version_that_cannot_govern_it(session, edit_protocol):
    session.run_until()
    session.amend(edit_protocol((TARGETS, "[0.25]")))
    session.advance_clock(WEEK_MIN)
    with pytest.raises(InputError, match="cannot repeat a visit under the amended protocol"):
        enrolment.start_visit(session.repository, "P01", 1, "the wheel failed")
