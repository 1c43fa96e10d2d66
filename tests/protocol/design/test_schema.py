from collections import Counter
from itertools import pairwise

import pytest

from protocol.catalog import BUILT_IN_PROTOCOLS, load_protocol, load_protocol_versions
from protocol.design.allocation import allocate_participant, get_track_order
from protocol.design.schedule import build_schedule
from tracks.catalog import BUILT_IN_TRACKS
from tracks.errors import DefinitionError


@pytest.mark.parametrize("name", BUILT_IN_PROTOCOLS)
def test_load_protocol_finds_built_in_by_upper_case_name(name):
    assert load_protocol(name.upper()).plan.name == name


@pytest.mark.parametrize(
    ("old", "new", "expected_message"),
    [
        ("minutes = 20", "minuets = 20", "minuets: no such setting"),
        ('do = "wait"', 'do = "nap"', "'wait'.*'nap'"),
        ('"snowmountain"', '"snowmountin"', "no track called 'snowmountin'"),
        ('do = "consent"', 'do = "eligibility"', 'consent" must come before the first drink'),
        ("must_be_zero = true", "", "must_be_zero = true must come before"),
        ('do = "release"', 'do = "breath"', 'must end with do = "release"'),
        ('name = "sober"', 'name = "practice"', "'practice' is used twice"),
        ("stop_g_per_l = 1.2", "stop_g_per_l = 0.8", "exceeds safety.stop_g_per_l = 0.8"),
        ("[dosing]", "[measures]\nstepdeg = 2\n[dosing]", "no 'stepdeg'. Use .*step_deg"),
        ('do = "wait"\nminutes = 20', 'do = "ask"\nquestionnaire = "mood"', "no 'mood'"),
        ('do = "wait"', 'do = "drink"', "a breath step must follow"),
        ('"snowmountain"], say', '"snowmountain"], laps = 100, max_laps = 99, say', "from 2 to max_laps"),
    ],
)
def test_load_protocol_with_invalid_definition_names_the_error(edit_protocol, old, new, expected_message):
    with pytest.raises(DefinitionError, match=expected_message):
        edit_protocol((old, new))


def test_store_version_keeps_copy_of_track_file(start_session, tmp_path):
    (tmp_path / "own.toml").write_text(BUILT_IN_TRACKS["skyline"].read_text().replace('"skyline"', '"own"'))
    session = start_session(('"skyline"', '"own.toml"'))
    (tmp_path / "own.toml").unlink()
    assert load_protocol_versions(session.study)[0].get_track("own.toml").name == "own"


def test_store_version_sets_thresholds_from_measures(start_session):
    assert start_session(("[dosing]", "[measures]\nstep_deg = 2\n[dosing]")).study.thresholds.step_deg == 2


def test_allocation_blocks_are_balanced_and_ordered_by_seed():
    plan = load_protocol("controlled").plan
    targets = {
        seed: [allocate_participant(plan, seed, position).target_g_per_l for position in range(24)]
        for seed in (1, 2)
    }
    assert targets[1] != targets[2]
    assert all(
        sorted(targets[1][position : position + 4]) == [0, 0.5, 0.75, 1] for position in range(0, 24, 4)
    )


def test_schedule_balances_track_orders_within_each_arm():
    plan, orders = load_protocol("controlled").plan, Counter()
    for position in range(24):
        allocation = allocate_participant(plan, 5, position)
        tasks = build_schedule(plan, allocation, 5)
        orders[allocation.arm, *(task.track for task in tasks if task.key.startswith("block 1, drive"))] += 1
    assert sorted(orders.values()) == [1] * 6 + [3] * 6


@pytest.mark.parametrize("tracks", ["ab", "abc", "abcd", "abcde"])
def test_track_order_balances_predecessors(tracks):
    rows = [get_track_order(tracks, 0, order_index) for order_index in range(2 * len(tracks))]
    followers = Counter(pair for row in rows for pair in pairwise(row))
    assert set(followers.values()) == {2} and len(followers) == len(tracks) * (len(tracks) - 1)


def test_load_protocol_accepts_keywords_in_any_case(edit_protocol):
    keywords = ("consent", "repeat", "drive")
    upper_case = edit_protocol(
        *((f'do = "{keyword}"', f'do = "{keyword.upper()}"') for keyword in keywords),
        ('do = "breath"\n\n', 'do = "Breath"\n\n'),
        ('role = "practice"', 'role = "Practice"'),
        ('["arm", "dose"]', '["ARM", "Dose"]'),
        name="controlled",
    )
    assert upper_case.plan == edit_protocol(name="controlled").plan
    plan = edit_protocol(('questionnaire = "sickness"', 'questionnaire = "Sickness"'), name="controlled").plan
    assert plan.get_questionnaire("Sickness") == plan.get_questionnaire("sickness")
