"""Mapping a function over a study's laps on several cores, with one job per subject."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from itertools import chain
from pathlib import Path

from telemetry.measures import select_measures
from telemetry.parallel import run_jobs
from telemetry.study import StudyStore
from telemetry.study.database import Grant
from telemetry.study.labelled_laps import LabelledLap, read_labelled_laps, read_unlabelled_laps

type LapsFunction[Result] = Callable[[Iterable[LabelledLap]], Result]


def map_laps[Result](
    function: Callable[[LabelledLap], Result],
    study: StudyStore,
    cores: int | None = None,
    *,
    with_labels: bool = True,
) -> Iterator[Result]:
    """In the order of `read_labelled_laps`. A blinded study with no grant requires `with_labels=False`."""
    return chain.from_iterable(
        map_subjects(partial(_map_to_list, function), study, cores, with_labels=with_labels)
    )


def map_subjects[Result](
    function: LapsFunction[Result], study: StudyStore, cores: int | None, *, with_labels: bool = True
) -> Iterable[Result]:
    subjects = dict.fromkeys(path.parent.name for path in study.find_lap_files())
    jobs = [(function, [subject]) for subject in subjects]
    return map_subject_groups(jobs, study, "Measuring subjects", cores, with_labels=with_labels)


def map_subject_groups[Result](
    jobs: Sequence[tuple[LapsFunction[Result], Sequence[str]]],
    study: StudyStore,
    description: str,
    cores: int | None,
    *,
    with_labels: bool = True,
) -> Iterable[Result]:
    """Each job is a function, and the subjects whose laps it receives."""
    if any(measure.is_user_defined for measure in select_measures("all")):
        cores = 1  # a measure defined in a notebook exists in this process alone
    run_job = partial(_run_job, study.path.absolute(), study.grant, with_labels)
    return run_jobs(run_job, jobs, description, cores, reads_files=True)


def _run_job[Result](
    path: Path, grant: Grant | None, with_labels: bool, job: tuple[LapsFunction[Result], Sequence[str]]
) -> Result:
    function, subjects = job
    read_laps = read_labelled_laps if with_labels else read_unlabelled_laps
    with StudyStore(path, recover=False, grant=grant) as study:
        return function(lap for subject in subjects for lap in read_laps(study, subject))


def _map_to_list[Result](
    function: Callable[[LabelledLap], Result], laps: Iterable[LabelledLap]
) -> list[Result]:
    return list(map(function, laps))
