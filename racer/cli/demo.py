"""racer demo"""

from dataclasses import replace
from pathlib import Path
from typing import Annotated

import typer

from telemetry.files import find_unused_path
from telemetry.status_output import print_status

app = typer.Typer()

EFFECT_MULTIPLIER = 4.0
SUBJECT_COUNT = 16
DRINKER_G_PER_L = 0.8
DRINKER_SEED = 0
DISPLAY_DURATION_S = 45.0


@app.command("demo")
def run_demo(
    out: Annotated[
        Path | None, typer.Option(metavar="DIR", help="A new folder.  [default: racer-demo]")
    ] = None,
    headless: Annotated[bool, typer.Option("--headless", help="Only save a screenshot of the game.")] = False,
) -> None:
    """Watch the live estimate follow a simulated drinker, with a model trained on the spot."""
    from protocol.catalog import load_protocol
    from racer import api
    from racer.cli.evaluation_output import format_live_summary
    from racer.cli.output import SIMULATED_NOTICE
    from racer.drivers.population import Conditions
    from racer.game.play_session import ENROLMENT_LAPS, PlayConfig, play_laps
    from racer.game.setup import DisplayOptions
    from racer.simulated_lab.cohort import Cohort, simulate_study
    from racer.view import has_display

    out = out or find_unused_path(Path("racer-demo"))
    if (out / "study").exists():
        out = find_unused_path(out / "again")
    print(
        f"You will see racer estimate a driver's blood alcohol from their driving alone.\n{SIMULATED_NOTICE}"
    )
    print(
        f"Alcohol's effect is EXAGGERATED here, to {EFFECT_MULTIPLIER:g} times the published one.", flush=True
    )
    print_status(f"Training on {SUBJECT_COUNT} people, half of them given a placebo ...")
    simulate_study(
        out / "study",
        Cohort(load_protocol("controlled"), SUBJECT_COUNT, conditions=Conditions(EFFECT_MULTIPLIER)),
    )
    model = api.train(out / "study", personal_baseline=True)
    model.save(out / "model.net")
    print_status(f"A new driver does two sober laps, and then takes the wheel at {DRINKER_G_PER_L} g/l ...")
    baseline_config = PlayConfig(
        study=out / "drive",
        subject="simulated",
        track="highway",
        role="baseline",
        laps=ENROLMENT_LAPS,
        effect=EFFECT_MULTIPLIER,
        seed=DRINKER_SEED,
        view=DisplayOptions(headless=True),
    )
    play_laps(baseline_config)
    headless = headless or not has_display()
    play_laps(
        replace(
            baseline_config,
            role="test",
            laps=1,
            bac_g_per_l=DRINKER_G_PER_L,
            model=out / "model.net",
            seconds=None if headless else DISPLAY_DURATION_S,
            view=DisplayOptions(headless, screenshot=out / "screenshot.png"),
        )
    )
    print(format_live_summary(model))
    print_status(f"All its scores: racer evaluate {out / 'study'} --live --personal-baseline")
    print_status("To drive yourself: racer play, with a wheel, or racer play --driver keyboard")
