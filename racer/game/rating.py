"""Collect style ratings: a rater watches anonymised replays and votes on each."""

import random
from collections.abc import Callable, Sequence
from dataclasses import replace
from itertools import chain, zip_longest
from typing import NamedTuple

from models.style.agreement import STYLES
from models.style.bends import find_bends
from models.style.votes import Vote, add_votes, parse_rater_id, read_votes
from racer.game.replay import Replay, play_replay
from racer.game.setup import require_display
from racer.interfaces.scene import Camera, Scene, Screen
from telemetry.errors import InputError
from telemetry.status_output import track_progress
from telemetry.study import StudyStore
from tracks.geometry import Track

PAPER_REPLAY_COUNT = 20
APPROACH_S = 2.0
STYLE_BY_KEY = dict(enumerate(STYLES, 1))
REPEAT_KEY = len(STYLES) + 1
QUESTION = (
    "1   Cautious: slow and smooth through the bends\n"
    "2   General: moderate speed, some wobble\n"
    "3   Aggressive: fast, with jittery steering\n"
    "Press a number. 4 shows it again, and Esc stops."
)


class ReplaySegment(NamedTuple):
    subject: str
    lap: int
    start_s: float
    end_s: float


def select_replay_segments(
    study: StudyStore, count: int | None, seconds: float, seed: int
) -> list[ReplaySegment]:
    """Select segments that start at a bend, round-robin over subjects. All raters get the same ones."""
    subjects = sorted(subject for subject in study.list_subjects() if study.list_lap_paths(subject))
    random.Random(seed).shuffle(subjects)
    # Each subject has a separate seed, so that adding or removing one changes no other's replays.
    queues = [_shuffle_copy(study.list_lap_paths(subject), f"{seed} {subject}") for subject in subjects]
    target_count, segments = count or max(PAPER_REPLAY_COUNT, len(subjects)), []
    for path in track_progress(filter(None, chain(*zip_longest(*queues))), "Choosing replays", target_count):
        lap = study.read_lap(path)
        if lap.info.driver != "clone" and (bends := find_bends(lap)):
            bend_s, _ = random.Random(f"{seed} {lap.info.name}").choice(bends)
            start_s = max(0.0, min(bend_s - APPROACH_S, lap.duration_s - seconds))
            end_s = min(start_s + seconds, lap.duration_s)
            segments.append(ReplaySegment(lap.info.subject, lap.info.number, start_s, end_s))
        if len(segments) == target_count:
            break
    if not segments:
        raise InputError(f"No lap in {study.path} has a bend, so there is no style to judge.")
    return segments


class RatingSession:
    """Stores each vote immediately, so that a rater can stop and resume later."""

    def __init__(self, study: StudyStore, rater: str, segments: Sequence[ReplaySegment]) -> None:
        self._study, self.rater, self.total = study, rater, len(segments)
        rated_laps = {(vote.subject, vote.lap) for vote in read_votes(study) if vote.rater == rater}
        self.remaining = [
            segment
            for segment in _shuffle_copy(segments, rater)
            if (segment.subject, segment.lap) not in rated_laps
        ]

    def run(
        self, screen: Screen, read_number: Callable[[], int | None], prepare_track: Callable[[Track], None]
    ) -> None:
        while self.remaining:
            segment = self.remaining[0]
            replay = Replay(self._study.read_lap(self._study.get_lap_path(segment.subject, segment.lap)))
            prepare_track(replay.track)
            get_scene = _make_anonymous_scene_getter(
                replay, f"Replay {self.total - len(self.remaining) + 1} of {self.total}"
            )
            if not play_replay(screen, get_scene, segment.start_s, segment.end_s):
                return
            answer = _prompt_for_vote(screen, read_number, get_scene(segment.end_s))
            if answer is None:
                return
            if answer != REPEAT_KEY:
                add_votes(self._study, [Vote(self.rater, segment.subject, segment.lap, STYLE_BY_KEY[answer])])
                self.remaining.pop(0)


def _make_anonymous_scene_getter(replay: Replay, caption: str) -> Callable[[float], Scene]:
    def get_scene(time_s: float) -> Scene:
        scene = replay.build_scene(time_s)
        return replace(scene, lap_label=caption, tags=[tag for tag in scene.tags if tag != "KEYBOARD"])

    return get_scene


def _prompt_for_vote(screen: Screen, read_number: Callable[[], int | None], last_scene: Scene) -> int | None:
    """Show the question over `last_scene`. Return the number pressed, or None if the rater quits."""
    question = replace(last_scene, running=False, banner="What style was that?", message=QUESTION)
    read_number()  # discard any key pressed during the replay
    while not any(notice.kind == "quit" for notice in screen.poll_events()):
        if (number := read_number()) in (*STYLE_BY_KEY, REPEAT_KEY):
            return number
        screen.show(question)
    return None


def _shuffle_copy[T](items: Sequence[T], seed: str) -> list[T]:
    return random.Random(seed).sample(items, len(items))


def run_rating_session(
    study: StudyStore,
    rater: str,
    replay_count: int | None,
    seconds: float,
    seed: int,
    monitor: str | None,
    camera: Camera,
) -> RatingSession:
    session = RatingSession(
        study, parse_rater_id(rater), select_replay_segments(study, replay_count, seconds, seed)
    )
    if session.remaining:
        require_display("Collect the votes elsewhere, and read them with --import FILE.")
        from racer.view.event_queue import pop_number_key
        from racer.view.window import GameWindow

        with GameWindow(monitor=monitor, camera=camera) as window:
            session.run(window, pop_number_key, window.prepare)
    return session
