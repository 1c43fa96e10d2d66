"""Arguments and options that several commands share, so that each name and help text is defined once."""

import inspect
import math
from pathlib import Path
from typing import Annotated, Any, Literal

import typer


def validate_finite(value: float | None) -> float | None:
    """Reject NaN and infinity. Typer's range check accepts NaN."""
    if value is not None and not math.isfinite(value):
        raise typer.BadParameter(f"expected a finite number, got {value}.")
    return value


def parse_number_list[Number: (int, float)](
    text: str, option: str, number_type: type[Number], minimum: float, maximum: float
) -> list[Number]:
    """Parse the comma-separated `text` of `option` into sorted, distinct numbers within the bounds."""
    expected = "integers" if number_type is int else "numbers"
    message = f"expected comma-separated {expected} from {minimum} to {maximum}, got {text!r}."
    try:
        numbers = {number_type(token) for token in text.replace(",", " ").split()}
    except ValueError:
        numbers = set()
    if not numbers or not all(minimum <= number <= maximum for number in numbers):
        raise typer.BadParameter(message, param_hint=option)
    return sorted(numbers)


def get_training_options(context: typer.Context) -> dict[str, Any]:
    """Return the command's parameters that are keywords of `build_training_config`."""
    from racer.api.training import build_training_config

    keywords = inspect.getfullargspec(build_training_config).kwonlyargs
    return {name: value for name, value in context.params.items() if name in keywords}


StudyPath = Annotated[Path, typer.Argument(metavar="STUDY", help="The study's folder.", show_default=False)]
SubjectName = Annotated[str, typer.Argument(metavar="ID", help="The participant's pseudonym.")]
LapPath = Annotated[Path, typer.Argument(metavar="LAP", help="A lap's file, from a study's folder laps.")]
ProtocolName = Annotated[
    str,
    typer.Option("--protocol", metavar="P", help="A shipped protocol, such as crossover, or a TOML file."),
]
Seed = Annotated[
    int, typer.Option(min=0, max=2**32, metavar="N", help="The same seed gives the same result.")
]
WindowSeconds = Annotated[
    float | None,
    typer.Option(
        "--window",
        min=1,
        metavar="S",
        callback=validate_finite,
        help="Cut laps into windows of this many seconds.",
    ),
]
AsJson = Annotated[bool, typer.Option("--json", help="Print one JSON object.")]

Unblind = Annotated[
    str | None,
    typer.Option(metavar="REASON", help="Look at a blinded study before it is over. The study logs it."),
]
StudyPaths = Annotated[
    list[Path],
    typer.Argument(
        metavar="STUDY...", help="A study's folder. Several are analysed as sites.", show_default=False
    ),
]
Outcomes = Annotated[
    list[str] | None,
    typer.Option(
        metavar="MEASURE",
        help='A measure, a set of them, "MEASURE on TRACK" or QUESTIONNAIRE.SCORE. Repeatable. '
        "By default, the protocol's outcomes.",
    ),
]
Margin = Annotated[
    str | None,
    typer.Option(
        metavar="X", help="Of non-inferiority, in the outcome's unit or as 2.4cm. Negative if lower is worse."
    ),
]
ByColumn = Annotated[
    str | None,
    typer.Option(metavar="COLUMN", help="Also give the effect at each step, block, dose or condition."),
]
Factors = Annotated[
    list[str] | None,
    typer.Option(metavar="A,B", help="Columns that make up the treatment: test each, and both."),
]
Covariates = Annotated[
    list[str] | None, typer.Option(metavar="A,B", help="Adjust for sex, age or imported columns.")
]
IgnoredColumns = Annotated[
    list[str] | None, typer.Option(metavar="A,B", help="Leave imported columns out of the model.")
]
Scale = Annotated[Literal["linear", "log"] | None, typer.Option(help="With log, effects are ratios.")]
UsesBaseline = Annotated[
    bool | None,
    typer.Option("--baseline/--no-baseline", help="Adjust for baseline drives, as is the default."),
]
Variances = Annotated[
    Literal["auto", "equal", "unequal"] | None,
    typer.Option(help="Whether each treatment has its own variance."),
]
Reference = Annotated[
    str | None, typer.Option(metavar="TREATMENT", help="What to compare with. By default, the placebo.")
]

Target = Annotated[
    str | None,
    typer.Option(metavar="LABEL", help="What to estimate. By default bac, or the study's only label."),
]
Unit = Annotated[str, typer.Option(metavar="TEXT", help="The unit of a label other than bac, such as KSS.")]
Threshold = Annotated[
    float | None,
    typer.Option(
        metavar="G_PER_L",
        callback=validate_finite,
        help="Learn whether the target is over this. The paper used 0.4.",
    ),
]
Features = Annotated[
    str, typer.Option(metavar="SET", help="paper, standard, all, or measures' names with commas.")
]
PersonalBaseline = Annotated[
    bool,
    typer.Option("--personal-baseline", help="Express each measure against the subject's own sober laps."),
]
EngineName = Annotated[
    Literal["fann", "fast"], typer.Option("--engine", help="What fits throw-away plain networks.")
]
Jobs = Annotated[int | None, typer.Option(min=1, metavar="N", help="How many cores to use. All, by default.")]
Pool = Annotated[
    bool, typer.Option("--pool", help="Use laps from different kinds of driver or device together.")
]
SourceKind = Annotated[
    str | None,
    typer.Option("--source", metavar="KIND", help="Use only the laps of this kind of driver or device."),
]
MethodName = Annotated[
    Literal["auto", "plain", "robust"],
    typer.Option(
        "--method", help="plain is the paper's network. auto uses it with the paper's measures only."
    ),
]
Scheduler = Annotated[
    str | None, typer.Option(metavar="ADDRESS", help="Fit the networks on this Dask cluster.")
]
OverwriteModel = Annotated[bool, typer.Option("--overwrite", help="Replace MODEL if it exists.")]

Laps = Annotated[int, typer.Option(min=1, metavar="N", help="How many to drive.")]
Effect = Annotated[
    float,
    typer.Option(
        min=0,
        max=20,
        metavar="X",
        callback=validate_finite,
        help="Alcohol's effect on a simulated driver: 0 none, 1 as published.",
    ),
]
Label = Annotated[
    list[str] | None,
    typer.Option(metavar="NAME=NUMBER", help="A label for these laps, such as sleepiness=7. Repeatable."),
]
BareOutput = Annotated[
    bool, typer.Option("--bare-output", help="Show the network's output as it is, with or without skill.")
]


MIN_SCREEN_CM, MAX_SCREEN_CM = 15, 1000  # the minimum rejects a value given in metres


def validate_png_path(path: Path | None) -> Path | None:
    if path and path.suffix.lower() != ".png":
        raise typer.BadParameter(f"expected a .png file, got {path}.")
    return path


def _validate_screen_cm(lengths_cm: tuple[float, float] | None) -> tuple[float, float] | None:
    if lengths_cm and not all(MIN_SCREEN_CM <= length_cm <= MAX_SCREEN_CM for length_cm in lengths_cm):
        raise typer.BadParameter(
            f"expected two lengths in centimetres, from {MIN_SCREEN_CM} to {MAX_SCREEN_CM}, such as 60 70, "
            f"got {lengths_cm[0]:g} {lengths_cm[1]:g}."
        )
    return lengths_cm


WheelNode = Annotated[
    Path | None,
    typer.Option("--wheel-node", metavar="PATH", help="The wheel's event node, if there are several."),
]
WheelRange = Annotated[
    float | None,
    typer.Option(
        "--wheel-range",
        metavar="DEG",
        callback=validate_finite,
        help="Travel from lock to lock: set on an adjustable wheel, taken on trust for a fixed one.",
    ),
]
Fullscreen = Annotated[
    str | None,
    typer.Option(metavar="MONITOR", help="Fill a monitor: left, right, or one from `racer wheel monitors`."),
]
ScreenCm = Annotated[
    tuple[float, float] | None,
    typer.Option(
        "--screen-cm",
        metavar="WIDTH DISTANCE",
        callback=_validate_screen_cm,
        help="The monitor's width and the eyes' distance from it, so that the car's view is life size.",
    ),
]
CameraName = Annotated[
    Literal["chase", "bonnet"], typer.Option("--camera", help="C changes it while driving.")
]
Mute = Annotated[bool, typer.Option("--mute", help="No sound.")]
Screenshot = Annotated[
    Path | None,
    typer.Option(metavar="PNG", callback=validate_png_path, help="Save the last frame of driving."),
]


Lsl = Annotated[
    bool,
    typer.Option(
        "--lsl", help="Stream channels and markers over Lab Streaming Layer, to anyone on the network."
    ),
]
TriggerPort = Annotated[
    Path | None,
    typer.Option("--trigger-port", metavar="PATH", help="Send trigger codes to this serial port."),
]
