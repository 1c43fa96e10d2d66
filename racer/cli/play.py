"""racer play and replay"""

from pathlib import Path
from typing import Annotated, Literal

import typer

from racer.cli import options
from racer.cli.options import (
    CameraName,
    Fullscreen,
    Lsl,
    Mute,
    ScreenCm,
    Screenshot,
    TriggerPort,
    WheelNode,
    WheelRange,
    validate_finite,
    validate_png_path,
)

app = typer.Typer()


@app.command("play")
def run_play(
    track: Annotated[
        str | None,
        typer.Option(
            metavar="T",
            help="A built-in track, generated-SEED, or a file.  [default: skyline, or the model's own]",
        ),
    ] = None,
    driver: Annotated[
        Literal["wheel", "keyboard", "sim"], typer.Option(help="Who holds the controls.")
    ] = "wheel",
    bac: Annotated[
        float | None,
        typer.Option(
            min=0,
            max=5,
            callback=validate_finite,
            metavar="G_PER_L",
            help="Labels the laps. A simulated driver drives at it.",
        ),
    ] = None,
    label: options.Label = None,
    bare_output: options.BareOutput = False,
    model: Annotated[
        Path | None, typer.Option(metavar="MODEL", help="Show this model's live estimate.")
    ] = None,
    window: Annotated[
        float | None,
        # A longer window would make the game drop frames.
        typer.Option(
            min=10,
            max=300,
            callback=validate_finite,
            metavar="S",
            help="The estimate's window, with --bare-output.",
        ),
    ] = None,
    study: Annotated[
        Path | None, typer.Option(metavar="STUDY", help="Where laps go.  [default: racer-laps]")
    ] = None,
    subject: Annotated[
        str | None, typer.Option(metavar="ID", help="Whose laps they are.  [default: guest]")
    ] = None,
    role: Annotated[
        Literal["practice", "baseline", "test"], typer.Option(help="What the laps are for.")
    ] = "test",
    laps: options.Laps = 1,
    minutes: Annotated[
        float | None,
        typer.Option(
            callback=validate_finite, metavar="M", help="Drive by the clock, for up to 120, and not a lap."
        ),
    ] = None,
    seconds: Annotated[
        float | None,
        typer.Option(
            min=0.1, callback=validate_finite, metavar="S", help="Cut each lap short after this long."
        ),
    ] = None,
    effect: options.Effect = 1.0,
    style: Annotated[
        Literal["cautious", "general", "aggressive"], typer.Option(help="A simulated driver's style.")
    ] = "general",
    style_model: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Show the driver's type, from racer style --save.")
    ] = None,
    seed: options.Seed = 0,
    wheel_range: WheelRange = None,
    wheel_node: WheelNode = None,
    fullscreen: Fullscreen = None,
    screen_cm: ScreenCm = None,
    camera: CameraName = "chase",
    mute: Mute = False,
    headless: Annotated[
        bool, typer.Option("--headless", help="No window. Estimates are printed as CSV.")
    ] = False,
    screenshot: Screenshot = None,
    lsl: Lsl = False,
    trigger_port: TriggerPort = None,
) -> None:
    """Drive laps, with a live estimate if a model is given."""
    from racer.cli.estimate_output import EstimateCsvWriter
    from racer.game.play_session import GUEST, PlayConfig, play_laps
    from racer.game.setup import DisplayOptions
    from telemetry.importers.labels import parse_label

    if study and not subject:
        raise typer.BadParameter("it requires --subject ID, to name the laps' driver.", param_hint="--study")
    if bare_output and not model:
        raise typer.BadParameter("--bare-output requires a model: add --model MODEL.")
    labels = dict(map(parse_label, label or []))
    config = PlayConfig(
        track=track,
        driver=driver,
        bac_g_per_l=labels.pop("bac", bac),
        labels=labels,
        model=model,
        bare_output=bare_output,
        window_s=window,
        study=study or Path("racer-laps"),
        subject=subject or (f"simulated{seed}" if driver == "sim" else GUEST),
        role=role,
        laps=laps,
        minutes=minutes,
        seconds=seconds,
        effect=effect,
        style=style,
        style_model=style_model,
        seed=seed,
        wheel_range_deg=wheel_range,
        wheel_node=wheel_node,
        lsl=lsl,
        trigger_port=trigger_port,
        view=DisplayOptions(headless, fullscreen, camera, not mute, screenshot, screen_cm),
    )
    play_laps(config, (lambda model: EstimateCsvWriter(model).write_estimate) if headless else None)


@app.command("replay")
def run_replay(
    lap: options.LapPath,
    verify: Annotated[
        bool, typer.Option("--verify", help="Drive its inputs again and check the trajectory.")
    ] = False,
    start: Annotated[
        float, typer.Option(min=0, callback=validate_finite, metavar="S", help="Begin this far in.")
    ] = 0,
    fullscreen: Fullscreen = None,
    screen_cm: ScreenCm = None,
    camera: CameraName = "chase",
    screenshot: Annotated[
        Path | None,
        typer.Option(metavar="PNG", callback=validate_png_path, help="Only save the frame at --start."),
    ] = None,
) -> None:
    """Show a recorded lap again, with its steering trace."""
    from racer.game import replay
    from racer.game.setup import require_display, save_screenshot
    from telemetry.laps.lapfile import read_lap

    recorded_lap = read_lap(lap)
    if verify:
        replay.verify_lap(recorded_lap)
        print(
            f"Lap {recorded_lap.info.name} follows from its inputs: "
            f"all {len(recorded_lap.time_s):,} ticks match."
        )
        return
    lap_replay = replay.Replay(recorded_lap)
    if screenshot:
        save_screenshot(
            lap_replay.build_scene(min(start, lap_replay.duration_s)), screenshot, camera, screen_cm
        )
        return
    require_display("Use --verify, or --screenshot PNG.")
    from racer.view.window import GameWindow

    with GameWindow(monitor=fullscreen, camera=camera, screen_cm=screen_cm) as window:
        window.prepare(lap_replay.track)
        replay.play_replay(window, lap_replay.build_scene, start, lap_replay.duration_s)
