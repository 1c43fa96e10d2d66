"""racer simulate"""

from typing import Annotated

import typer

from racer.cli.options import Effect, ProtocolName, Seed, StudyPath

app = typer.Typer()


@app.command("simulate")
def run_simulate(
    study: StudyPath,
    protocol: ProtocolName = "paper",
    subjects: Annotated[
        int | None,
        typer.Option(min=1, max=2000, metavar="N", help="By default, as many as the protocol plans."),
    ] = None,
    effect: Effect = 1.0,
    seed: Seed = 0,
    practice: Annotated[bool, typer.Option(help="Drivers improve from lap to lap.")] = True,
    drift: Annotated[bool, typer.Option(help="Drivers' form wanders, and they tire.")] = True,
    styles: Annotated[
        bool, typer.Option("--styles", help="Drivers are cautious, general and aggressive in turn.")
    ] = False,
) -> None:
    """Take simulated people through a protocol, into a new study."""
    from models.style.bend_loading import record_planted_styles
    from protocol.catalog import load_protocol
    from racer.drivers.population import Conditions, assign_style, get_style_parameters
    from racer.simulated_lab.cohort import Cohort, simulate_study
    from telemetry.study import StudyStore

    get_typical_parameters = get_style_parameters if styles else None
    cohort = Cohort(
        load_protocol(protocol), subjects, seed, Conditions(effect, practice, drift), get_typical_parameters
    )
    lap_count = simulate_study(study, cohort)
    if styles:
        with StudyStore(study) as store:
            record_planted_styles(
                store, {name: assign_style(index) for index, name in enumerate(cohort.names)}
            )
    print(
        f"{study}: {lap_count} simulated laps by {len(cohort.names)} simulated subjects "
        f"({cohort.protocol.plan.name} protocol, effect {effect:g}, seed {seed})"
    )
