"""A whole simulated study, written to a directory or streamed lap by lap."""

import asyncio
from collections.abc import Callable, Iterator, Sequence
from dataclasses import asdict, dataclass
from datetime import UTC, datetime
from itertools import chain
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

from protocol.catalog import ProtocolVersion, parse_track, store_version
from protocol.session.dose_sheet import show_dose_sheet
from protocol.session.enrolment import enrol_participant, get_next_appointment, start_visit
from protocol.session.forms import Form, LapRequest, ParticipantQuestion, submit_with_override
from protocol.session.repository import ParticipantRepository
from protocol.session.runner import StepRunner
from racer.drivers.driver_model import SIMULATED_DEVICE, DriverParameters
from racer.drivers.population import TYPICAL_PARAMETERS, Conditions, simulate_lap
from racer.sim.kart import RATE_HZ
from racer.sim.simulation import make_track_info
from racer.simulated_lab.participant import SIMULATED_BREATHALYSER, SimulatedParticipant
from telemetry.errors import InputError
from telemetry.exporters.output_directory import create_output_directory
from telemetry.laps.lap import Lap, LapInfo
from telemetry.status_output import track_progress
from telemetry.study import DATABASE, StudyStore
from telemetry.study.clock import DAY_S
from telemetry.study.labelled_laps import LabelledLap, attach_labels, load_subject_context
from telemetry.study.labels import LabelIndex

FIRST_DAY_S = datetime(2000, 1, 3, 12, tzinfo=UTC).timestamp()
FORM_DURATION_S = 30.0
HALF_LAP_S = 35.0


@dataclass(frozen=True)
class Cohort:
    protocol: ProtocolVersion
    subjects: int | None = None  # by default, as many as the protocol plans
    seed: int = 0
    conditions: Conditions = Conditions()  # noqa: RUF009 (frozen)
    typical: Callable[[int], DriverParameters] | None = None  # from a subject's index, counted from 0

    @property
    def names(self) -> list[str]:
        subject_count = self.subjects or self.protocol.plan.subjects
        return [f"sim{index + 1:0{max(2, len(str(subject_count)))}d}" for index in range(subject_count)]


class SimulationTruth(NamedTuple):
    """The simulation's true values, which no estimator may read."""

    bac_g_per_l: float
    driver_parameters: DriverParameters


@dataclass(frozen=True, kw_only=True)
class SimulatedLap(LabelledLap):
    truth: SimulationTruth

    @property
    def bac_g_per_l(self) -> float | None:
        """The BAC label derived from the breath readings."""
        return self.labels.get("bac")


def simulate_laps(cohort: Cohort) -> Iterator[SimulatedLap]:
    """Yield the laps that `simulate_study` would write, by subject and in driving order, without files."""
    with (
        TemporaryDirectory() as directory,
        StudyStore.open_or_create(Path(directory)) as study,
        study.transaction(),
    ):
        yield from chain.from_iterable(_simulate_subjects(study, cohort))


def simulate_study(path: Path, cohort: Cohort) -> int:
    """Create the study at `path` atomically, and return the number of laps."""
    if (path / DATABASE).exists():
        raise InputError(
            f"{path} is already a study, and simulated subjects cannot be added. Choose a new directory."
        )
    with (
        create_output_directory(path) as staging_directory,
        StudyStore.open_or_create(staging_directory) as study,
        study.transaction(),
    ):
        subjects = track_progress(_simulate_subjects(study, cohort), "Simulating subjects", len(cohort.names))
        lap_count = len([study.save_lap(simulated.lap) for simulated in chain.from_iterable(subjects)])
    path.chmod(0o700)  # in case the directory already existed
    return lap_count


def _simulate_subjects(study: StudyStore, cohort: Cohort) -> Iterator[Iterator[SimulatedLap]]:
    """Yield an iterator of laps for each subject. It frees each lap, since a crossover's take 300 MB."""
    store_version(study, cohort.protocol, seed=cohort.seed)
    study.add_setting("simulated", {"seed": cohort.seed, **asdict(cohort.conditions)})
    study.add_setting("breathalyser", asdict(SIMULATED_BREATHALYSER))
    lab = SimulatedLab(study, cohort)
    for position, subject in enumerate(cohort.names):
        yield _label_laps(study, subject, asyncio.run(lab.run_subject(position, subject)))


def _label_laps(
    study: StudyStore, subject: str, laps: list[tuple[Lap, SimulationTruth]]
) -> Iterator[SimulatedLap]:
    labels = LabelIndex(study, [subject])
    baseline_laps = [lap for lap, _ in laps if lap.info.role == "baseline"]  # the context retains these
    context = load_subject_context(study, subject, labels, baseline_laps)
    while laps:
        lap, truth = laps.pop(0)
        yield SimulatedLap(**vars(attach_labels(lap, context, labels)), truth=truth)


class SimulatedLab:
    """A `SessionFrontend` that enrols one participant a day, on a simulated clock."""

    def __init__(self, study: StudyStore, cohort: Cohort) -> None:
        self._cohort, self._now_s = cohort, FIRST_DAY_S
        self._repository = ParticipantRepository(study, lambda: self._now_s)

    async def run_subject(self, position: int, subject: str) -> list[tuple[Lap, SimulationTruth]]:
        cohort, runner = self._cohort, StepRunner(self._repository, self)
        typical = cohort.typical(position) if cohort.typical else TYPICAL_PARAMETERS
        self._participant = SimulatedParticipant(cohort.seed, position, cohort.conditions, typical)
        self._laps: list[tuple[Lap, SimulationTruth]] = []
        self._now_s = FIRST_DAY_S + position * DAY_S
        enrol_participant(self._repository, subject)
        while True:
            visit = self._repository.get_visit(subject)
            if visit.task and (due_s := visit.timer_s) and due_s > self._now_s:
                self._now_s = due_s
            elif visit.plan.blinding.dispenser and visit.is_dose_sheet_due:
                show_dose_sheet(self._repository, subject)
            elif visit.task:
                await runner.run_next_step(subject)
            elif appointment := get_next_appointment(self._repository, visit):
                visit_start_s = visit.entries[0].time_s
                self._now_s = visit_start_s + DAY_S * max(
                    1, (appointment.earliest - self._repository.study.to_local_date(visit_start_s)).days
                )
                start_visit(self._repository, subject, appointment.visit)
            else:
                return self._laps

    async def submit_form(self, form: Form) -> bool:
        self._now_s += FORM_DURATION_S
        answers = self._participant.fill_form(form, self._repository.get_visit(form.subject))
        submit_with_override(form, answers, "simulated")
        return True

    async def drive_lap(self, order: LapRequest) -> Lap:
        visit, track = self._repository.get_visit(order.subject), parse_track(order.track_source)
        minutes = order.minutes or track.definition.minutes
        bac_g_per_l = self._participant.get_bac_g_per_l(visit, 60 * minutes / 2 if minutes else HALF_LAP_S)
        parameters = self._participant.get_driver_parameters(visit, bac_g_per_l, order.number)
        started = datetime.fromtimestamp(order.started_s, UTC)
        info = LapInfo(
            order.subject,
            order.number,
            order.role,
            "simulated",
            SIMULATED_DEVICE,
            make_track_info(track),
            started,
            order.seed,
            RATE_HZ,
        )
        lap = simulate_lap(info, parameters, track, order.minutes)
        self._now_s += lap.duration_s
        self._laps.append((lap, SimulationTruth(bac_g_per_l, parameters)))
        return lap

    async def ask_questions(self, subject: str, questions: Sequence[ParticipantQuestion]) -> list[int]:
        self._now_s += FORM_DURATION_S
        return self._participant.get_responses(self._repository.get_visit(subject))

    def show_message(self, banner: str, message: str) -> None:
        """Do nothing: simulated participants have no screen."""
