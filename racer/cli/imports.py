"""racer import and undo-import"""

import signal
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from racer.cli.options import Label, StudyPath, Unblind, validate_finite
from telemetry.status_output import print_status, track_progress

if TYPE_CHECKING:
    from telemetry.importers.recording import ImportDiagnostics, ImportedRecording, RecordingSpec
    from telemetry.laps.lap import Role

app = typer.Typer(name="import", help="Add recordings or breath readings to a study.", no_args_is_help=True)

TargetStudy = Annotated[
    Path, typer.Option(metavar="STUDY", help="The study's folder, made if it is not there.")
]

Subject = Annotated[str, typer.Option(metavar="ID", help="The driver's pseudonym.")]
LapRole = Annotated[
    Literal["practice", "baseline", "test"], typer.Option("--role", help="The role of these laps.")
]
Track = Annotated[str | None, typer.Option(metavar="NAME", help="The name of the track that was driven.")]


@app.command("udacity")
def run_import_udacity(
    files: Annotated[list[Path], typer.Argument(metavar="FILE...", help="driving_log.csv, or its folder.")],
    into: TargetStudy,
    subject: Subject,
    role: LapRole = "test",
    track: Track = None,
    label: Label = None,
) -> None:
    """Import logs of Udacity's simulator, one lap for each unbroken recording."""
    from telemetry.importers.udacity import LOG_NAME, read_udacity

    log_paths = [path / LOG_NAME if path.is_dir() else path for path in files]
    _store_recordings(into, _read_files(read_udacity, log_paths, subject, role, track, label))


@app.command("stk")
def run_import_stk(
    files: Annotated[list[Path], typer.Argument(metavar="FILE...", help="Replay files, in driving order.")],
    into: TargetStudy,
    subject: Subject,
    role: LapRole = "test",
    track: Track = None,
    label: Label = None,
) -> None:
    """Import SuperTuxKart replays, lap by lap. A second kart's driver is called ID-kart2."""
    from telemetry.importers.stk import read_stk

    _store_recordings(into, _read_files(read_stk, files, subject, role, track, label))


@app.command("csv")
def run_import_csv(
    runs: Annotated[
        Path, typer.Argument(metavar="RUNS.csv", help="Lists file, subject, track, role and labels.")
    ],
    columns: Annotated[Path, typer.Option(metavar="COLUMNS.toml", help="Each signal's column and unit.")],
    into: TargetStudy,
) -> None:
    """Import any simulator's time series, one file a lap."""
    from racer.api.log_features import read_columns
    from telemetry.importers.run_list import read_run_list
    from telemetry.importers.time_series import read_runs

    _store_recordings(into, read_runs(read_run_list(runs), read_columns(columns), print_status))


@app.command("readings")
def run_import_readings(
    file: Annotated[Path, typer.Argument(metavar="FILE", help="CSV or xlsx, with subject, time and value.")],
    into: Annotated[Path, typer.Option(metavar="STUDY", help="The study's folder.")],
    unit: Annotated[
        str | None,
        typer.Option(
            metavar="U",
            help="g/l, %, g/dl, mg/100ml, mg/ml, promille, or of breath mg/l, ug/100ml, ug/l, g/210l.",
        ),
    ] = None,
    ratio: Annotated[
        float | None,
        typer.Option(metavar="N", callback=validate_finite, help="Of blood to breath, such as 2100."),
    ] = None,
    timezone: Annotated[
        str | None, typer.Option(metavar="ZONE", help="Of the file's times.  [default: the study's]")
    ] = None,
    dates: Annotated[Literal["dmy", "mdy"] | None, typer.Option(help="How to read 03/04/2027.")] = None,
    unknown_subjects: Annotated[
        Literal["refuse", "add", "skip"], typer.Option(help="For rows about someone who is not in the study.")
    ] = "refuse",
    minute_zero: Annotated[
        str | None, typer.Option(metavar="TIME", help="When minute 0 was, for a sheet that counts minutes.")
    ] = None,
    accept: Annotated[
        str, typer.Option(metavar="REASON", help="Keep queried values, and correct those that have changed.")
    ] = "",
    replace: Annotated[
        bool,
        typer.Option(
            "--replace",
            help="Take back what earlier imports said about these subjects, and use this file instead.",
        ),
    ] = False,
    clock: Annotated[
        Literal["earlier", "later"] | None,
        typer.Option(help="Which setting the file goes by, if the computer's clock was changed."),
    ] = None,
    unblind: Unblind = None,
) -> None:
    """Add breath readings from a spreadsheet. Importing it again adds only what is new."""
    from protocol.readings.sheet_import import import_sheet
    from protocol.readings.sheet_parser import ImportOptions
    from protocol.session.blinding import authorize_access
    from telemetry.importers.study_writer import roll_back_on_failure
    from telemetry.study import StudyStore
    from telemetry.study.labels import LabelIndex

    import_options = ImportOptions(unit, ratio, timezone, dates, unknown_subjects, minute_zero)
    with roll_back_on_failure(into), StudyStore.open_or_create(into) as store:
        authorize_access(store, "An import of readings", unblind)
        counts = import_sheet(store, file, import_options, accept, replace=replace, clock=clock)
    with StudyStore(into, grant=store.grant) as store:
        print(
            ", ".join(
                f"{name}: {count}" for name, count in counts.items() if count or name == "readings added"
            ).capitalize()
        )
        label_index = LabelIndex(store)
        laps = [
            ("bac" in label_index.get_labels(lap), lap.info.started)
            for lap in store.iter_laps()
            if label_index.has_readings(lap.info.subject)
        ]
    unlabelled_start_times = [started for has_bac, started in laps if not has_bac]
    if laps:
        print(f"Laps with a BAC: {len(laps) - len(unlabelled_start_times)} of {len(laps)}")
    if untimed_count := unlabelled_start_times.count(None):
        print_status(
            f"Imported with no start time, so that no reading can label them: {untimed_count}. "
            "Give RUNS.csv a started column, and import them into a new study."
        )
    if any(unlabelled_start_times):
        print_status(
            "racer check lists those without. If that is more than you expect, look at the file's time zone."
        )


def _read_files(
    read_recordings: Callable[[RecordingSpec, ImportDiagnostics], Iterable[ImportedRecording]],
    files: list[Path],
    subject: str,
    role: Role,
    track: str | None,
    label_arguments: list[str] | None,
) -> Iterator[ImportedRecording]:
    from telemetry.importers.labels import parse_label
    from telemetry.importers.recording import ImportDiagnostics, RecordingSpec

    labels = dict(map(parse_label, label_arguments or []))
    for path in track_progress(files, "Reading recordings"):
        yield from read_recordings(
            RecordingSpec(path, subject, role, track, labels), ImportDiagnostics(path, print_status)
        )


def _store_recordings(study_directory: Path, recordings: Iterable[ImportedRecording]) -> None:
    from telemetry.importers.study_writer import import_recordings

    # Handle SIGTERM like Ctrl-C, so that the import is rolled back.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    added_laps, duplicate_count, relabelled_count = import_recordings(study_directory, recordings)
    print(
        f"Added {len(added_laps):,} {'lap' if len(added_laps) == 1 else 'laps'} to {study_directory}: "
        f"{sum(lap.samples for lap in added_laps):,} samples, "
        f"{sum(lap.duration_s for lap in added_laps):,.1f} s."
    )
    if keyboard_count := sum(lap.device == "keyboard" for lap in added_laps):
        print_status(f"Marked as steered with a keyboard: {keyboard_count:,}.")
    if duplicate_count:
        print_status(f"Already in the study: {duplicate_count:,}.")
    if relabelled_count:
        print_status(f"Labels updated on {relabelled_count:,}.")


undo_app = typer.Typer()


@undo_app.command("undo-import")
def run_undo_import(
    study: StudyPath,
    reason: Annotated[str, typer.Option(metavar="REASON", help="For the record.")] = "the import was undone",
) -> None:
    """Take back the last import of breath readings and drinks. The rows stay on record."""
    from telemetry.study import StudyStore
    from telemetry.study.readings import undo_last_import

    with StudyStore(study) as store:
        print(f"Blows and drinks taken back: {undo_last_import(store, reason)}")
