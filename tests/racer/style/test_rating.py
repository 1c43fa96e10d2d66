from collections import Counter

from models.style.votes import read_votes
from racer.game.rating import RatingSession, select_replay_segments
from racer.interfaces.controls import InputEvent


class ScriptedScreen:
    """Presses the next of `numbers` at each prompt, and Esc when they are exhausted."""

    def __init__(self, *numbers):
        self.numbers, self.scenes, self.pressed = list(numbers), [], None

    def poll_events(self):
        return [InputEvent(0, "quit")] if self.pressed == "Esc" else []

    def show(self, scene):
        self.scenes.append(scene)
        if scene.message:
            self.pressed = self.numbers.pop(0) if self.numbers else "Esc"
        else:
            self.pressed = 2  # pressed during the replay, so it must be ignored

    def take_number(self):
        pressed, self.pressed = self.pressed, None
        return pressed


def run_rating_session(study, rater, *numbers):
    session = RatingSession(study, rater, select_replay_segments(study, 3, 0.01, 0))
    screen = ScriptedScreen(*numbers)
    order = [replay.subject for replay in session.remaining]
    session.run(screen, screen.take_number, lambda track: None)
    return order, screen.scenes


def test_replay_selection_is_balanced_and_excludes_clones(study, add_lap):
    add_lap(study, "C1", driver="clone")
    assert Counter(replay.subject for replay in select_replay_segments(study, 3, 20, 0)) == {
        "P1": 1,
        "P2": 1,
        "P3": 1,
    }
    replays = select_replay_segments(study, None, 20, 0)
    assert [round(replay.end_s - replay.start_s, 6) for replay in replays] == [20] * 6


def test_rating_session_shuffles_same_replays_per_rater(study):
    first, second = (
        RatingSession(study, rater, select_replay_segments(study, 6, 20, 0)).remaining
        for rater in ("R1", "R2")
    )
    assert first != second
    assert sorted(first) == sorted(second)


def test_rating_session_supports_repeat_quit_and_resume(study):
    order, scenes = run_rating_session(study, "R1", 9, 4, 3)
    assert [(vote.subject, vote.style) for vote in read_votes(study)] == [(order[0], "aggressive")]
    assert {scene.lap_label for scene in scenes} == {"Replay 1 of 3", "Replay 2 of 3"}
    assert {tuple(scene.tags) for scene in scenes} == {("REPLAY", "SIMULATED DRIVER")}

    remaining_order, _ = run_rating_session(study, "R1", 1, 1)
    assert remaining_order == order[1:]
    assert [vote.style for vote in read_votes(study)] == ["aggressive", "cautious", "cautious"]
