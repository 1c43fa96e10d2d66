"""The dose sheet, from which the dispenser mixes a participant's drinks."""

from protocol.design.dosing import format_drink_instructions
from protocol.session import safety
from protocol.session.repository import ParticipantRepository
from telemetry.errors import InputError


def show_dose_sheet(repository: ParticipantRepository, subject: str, *, is_command: bool = False) -> str:
    """Return `subject`'s dose sheet, and log that it was shown.

    `is_command` marks a sheet printed by `racer dose-sheet`, which `racer check` lists.
    """
    visit = repository.get_visit(subject)
    remaining_keys = {task.key for task in visit.schedule_position.remaining}
    drinks_g = {
        key: ethanol_g for key, ethanol_g in visit.compute_drink_amounts_g().items() if key in remaining_keys
    }
    refusal = safety.get_dose_sheet_refusal(visit) or (None if drinks_g else "no drink remains for them")
    if refusal or not (visit.body and visit.dose and visit.treatment):
        raise InputError(
            f"There is no dose sheet for {subject}: {refusal}. In an emergency, use racer unblind."
        )
    repository.add_log_entry(
        subject, "dose sheet shown", detail={"from": visit.dose_inputs, "is_command": is_command}
    )
    body, treatment, dosing = visit.body, visit.treatment, visit.plan.dosing
    simulated = " (simulated)" if repository.study.get_setting("simulated") else ""
    lines = [
        f"Dose sheet for {subject}{simulated}, protocol version {visit.version.number}. "
        "For the dispenser alone.",
        f"Treatment: {treatment.name}, aiming at {treatment.target_g_per_l:g} g/l",
        f"Body: {body}, so {body.water_l:.1f} l of water (Watson)",
        *(
            f"{key.capitalize()}: {format_drink_instructions(ethanol_g, dosing)}"
            for key, ethanol_g in drinks_g.items()
        ),
        f"Check that the bottle says {dosing.spirit_percent:g}%." if visit.dose.ethanol_g else "",
        "The protocol's cap has lowered this dose." if visit.dose.is_capped else "",
        "A planning aid: the level reached may differ by 20% or more. Serve only when the console says so.",
    ]
    return "\n".join(filter(None, lines))
