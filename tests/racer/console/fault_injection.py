"""Fault injection for sessions. It runs as a separate program, so that it can fork a warm process safely.

    fault_injection.py kills STUDY COUNT    kill the console or the game at COUNT seeded points
    fault_injection.py disk STUDY           fill the study's disk, which must be a small one, at every step

It uses the real SessionController without a screen, and the real game. Each result that the experimenter is
shown goes to a separate event log, and the study is verified against that log.
"""

import asyncio
import json
import os
import random
import signal
import sys
import tempfile
import threading
import traceback
from collections import Counter
from contextlib import suppress
from pathlib import Path

from protocol.catalog import load_protocol
from protocol.session.audit import audit_study
from protocol.session.enrolment import enrol_participant
from protocol.session.forms import submit_with_override
from protocol.session.study_setup import acquire_console_lock, acquire_game_lock, prepare_study
from racer.console import game_main
from racer.console.controllers import RECOVERABLE_ERRORS, SessionController
from racer.console.ipc_messages import GameConfig
from racer.simulated_lab.cohort import Cohort, simulate_laps
from telemetry.laps.journal import Journal
from telemetry.laps.lapfile import read_lap
from telemetry.study import StudyStore
from telemetry.study.readings import read_breath_samples

PAPER = load_protocol("paper")
SIDE_EFFECT_CALLS = {"execute", "executemany", "__exit__", "write", "fsync", "fdatasync", "replace"}
SIDE_EFFECT_CALLS |= {"unlink", "flock", "posix_fallocate", "truncate", "mkdir"}
EVENT_LOG = tempfile.TemporaryFile("a+b", buffering=0)  # noqa: SIM115


def record_event(*event):
    EVENT_LOG.write(json.dumps(event).encode() + b"\n")


def record_position(visit):
    record_event(
        "position",
        visit.subject,
        list(visit.outcomes),
        len(visit.tests),
        len(visit.drinks),
        visit.schedule_position.due_s,
    )


def read_events(kind):
    EVENT_LOG.seek(0)
    return [event[1:] for event in map(json.loads, EVENT_LOG.read().splitlines()) if event[0] == kind]


def fork(run):
    if pid := os.fork():
        return pid
    try:
        run()
    except BaseException:
        traceback.print_exc()
        record_event("crash")
    os._exit(0)


def kill_at_call(call_count, name):
    """Kill this process at the `call_count`th entry to or return from a call in `SIDE_EFFECT_CALLS`."""
    remaining_calls = [call_count]

    def count_call(_frame, event, function):
        if event.startswith("c_") and function.__name__ in SIDE_EFFECT_CALLS:
            remaining_calls[0] -= 1
            if remaining_calls[0] == 0:
                sys.setprofile(None)
                record_event("killed", name)
                os.kill(os.getpid(), signal.SIGKILL)

    threading.setprofile(count_call)
    sys.setprofile(count_call)


class HeadlessExperimenter:
    def __init__(self, study, game_kill_call_count=None):
        self.game_kill_call_count = game_kill_call_count
        config = GameConfig(
            study.path, "simulated", PAPER.track_sources["skyline"], window=False, real_time=False
        )
        self.session = SessionController(
            study, config, self.submit_form, lambda message: record_event("warned", message), self.launch
        )

    def launch(self, game_connection):
        def run_game():
            sys.setprofile(None)
            threading.setprofile(None)
            for descriptor in set(range(3, 64)) - {game_connection.fileno(), EVENT_LOG.fileno()}:
                # Emulates exec, which would close the console's lock and its end of the pipe.
                with suppress(OSError):
                    if Path(f"/proc/self/fd/{descriptor}").readlink().suffix != ".sqlite":
                        os.dup2(0, descriptor)
            if self.game_kill_call_count:
                kill_at_call(self.game_kill_call_count, "game")
            game_main.serve_console(game_connection)

        return fork(run_game)

    async def submit_form(self, form):
        answers = {field.name: field.value for field in form.fields}
        submit_with_override(form, answers | {"unit": "g/l", "ratio": "", "device": ""}, "simulated")
        if form.topic == "blow":
            record_event("sample", form.subject, answers["value"])
        return True

    async def start(self):
        self.session.game.start()
        while self.session.game.is_running and not self.session.game.is_ready:
            await asyncio.sleep(0.002)

    async def run_step(self, can_enrol):
        """Run one step, with two subjects sharing the wheel. Return False once all have finished."""
        repository = self.session.repository
        visits = [visit for visit in map(repository.get_visit, repository.list_subjects()[-3:]) if visit.task]
        if (
            can_enrol
            and len(visits) < 2
            and all(
                repository.get_visit(subject).task is None for subject in repository.list_subjects()[-3:-2]
            )
        ):
            enrol_participant(repository, f"P{len(repository.list_subjects()) + 1:02d}")
        elif ready_subjects := [visit.subject for visit in visits if (visit.timer_s or 0) <= visit.now_s]:
            await self.session.advance(ready_subjects[0])
            record_position(repository.get_visit(ready_subjects[0]))
        elif visits:
            self.session.fast_forward()
        return can_enrol or bool(visits)

    def check_resumed(self):
        repository = self.session.repository
        positions = {position[0]: position[1:] for position in read_events("position")}
        for subject, (done_steps, test_count, drink_count, due_s) in list(positions.items())[-3:]:
            visit = repository.get_visit(subject)
            assert (
                list(visit.outcomes)[: len(done_steps)] == done_steps
                and len(visit.outcomes) <= len(done_steps) + 1
            )
            assert (
                not visit.active_lap and len(visit.tests) >= test_count and len(visit.drinks) >= drink_count
            )
            if due_s:
                assert due_s == visit.schedule_position.due_s or visit.now_s >= due_s
            record_position(visit)  # or two kills in a row would each leave a step unrecorded


def run_console(path, kill_target=None, call_count=None):
    async def run(study):
        experimenter = HeadlessExperimenter(study, call_count if kill_target == "game" else None)
        await experimenter.start()
        if experimenter.session.game.is_ready:
            experimenter.check_resumed()
        if kill_target == "console":
            kill_at_call(call_count, "console")
        while experimenter.session.game.is_running and await experimenter.run_step(
            can_enrol=kill_target is not None
        ):
            pass
        experimenter.session.game.close()

    with StudyStore(path) as study, acquire_console_lock(path):
        asyncio.run(run(study))


def run_kill_scenario(path, kill_count):
    rng = random.Random(0)
    for attempt in range(kill_count):
        kill_target, call_count = (
            ("console", rng.randint(1, 700)) if attempt % 2 else ("game", rng.randint(1, 200))
        )
        os.waitpid(fork(lambda: run_console(path, kill_target, call_count)), 0)  # noqa: B023
    os.waitpid(fork(lambda: run_console(path)), 0)


def run_disk_scenario(path):
    filler = path.parent / "filler"

    def fill_disk():
        with suppress(OSError), filler.open("ab", buffering=0) as file:
            while True:
                file.write(bytes(1 << 20))

    def begin_then_fill(journal, *arguments, begin=Journal.__init__):
        begin(journal, *arguments)
        if arguments[1].number % 2:
            fill_disk()

    async def run(study):
        Journal.__init__ = begin_then_fill
        experimenter = HeadlessExperimenter(study)
        await experimenter.start()
        enrol_participant(experimenter.session.repository, "P01")
        is_running = True
        while is_running:
            for prepare_disk in (fill_disk, lambda: filler.unlink(missing_ok=True)):
                prepare_disk()
                try:
                    is_running = await experimenter.run_step(can_enrol=False)
                except RECOVERABLE_ERRORS as error:
                    record_event("refused", str(error))
            filler.unlink(missing_ok=True)
            experimenter.session.recover_if_idle()
        experimenter.session.game.close()

    with StudyStore(path) as study:
        asyncio.run(run(study))


def verify_study(path):
    with acquire_game_lock(path), StudyStore(path) as study:
        for subject in study.list_subjects():
            stored_values = iter(sample.typed for sample in read_breath_samples(study, subject).values())
            assert all(
                value in stored_values
                for event_subject, value in read_events("sample")
                if event_subject == subject
            )
        complete = {lap.info.name for lap in map(read_lap, study.list_lap_paths()) if lap.complete}
        assert {name for (name,) in read_events("finished")} <= complete
        logged = study.db.execute("SELECT count(*) FROM log WHERE kind = 'done' AND json LIKE '%lap%'")
        assert logged == [(len(complete),)]
        assert study.db.execute("SELECT count(*) FROM drinks") == [(2 * len(study.list_subjects()),)]
        assert not (
            findings := [finding for finding in audit_study(study) if finding.kind in ("damaged", "missing")]
        ), findings
        assert not read_events("crash") and not list(path.glob("laps/*/*.journal"))
        counts = {
            "subjects": len(study.list_subjects()),
            "laps": len(complete),
            "blows": len(read_events("sample")),
        }
        return (
            counts
            | Counter(name for (name,) in read_events("killed"))
            | {"refused": len(read_events("refused"))}
        )


def main(mode, directory, kill_count=0):
    def write_and_record(journal, piece, write=Journal._write_piece):
        write(journal, piece)
        if piece.complete:
            record_event("finished", piece.info.name)

    Journal._write_piece = write_and_record
    path = Path(directory)
    with StudyStore.open_or_create(path) as study:
        prepare_study(study, PAPER, dry_run=True)
        study.add_setting("allocation_seed", 0)
    import racer.console.game_process  # noqa: F401 (loaded once, before the forks)

    with tempfile.TemporaryDirectory() as warmup_path, StudyStore.open_or_create(Path(warmup_path)) as study:
        lap = next(simulate_laps(Cohort(PAPER, 1))).lap  # loads the compiled code, once
        study.reserve_lap(lap.info.subject)
        read_lap(study.save_lap(lap))
    run_kill_scenario(path, int(kill_count)) if mode == "kills" else run_disk_scenario(path)
    print(json.dumps(verify_study(path)))


if __name__ == "__main__":
    main(*sys.argv[1:])
