"""Describe a stored protocol as the paragraphs of a methods section."""

from collections.abc import Iterator, Sequence

from models.effects.outcomes import format_score_name
from models.effects.text_format import format_count, format_list
from protocol.catalog import ProtocolVersion
from protocol.design.allocation import make_williams_square
from protocol.design.schema import Arm, ProtocolDefinition, Treatment
from protocol.design.steps import (
    AnyStep,
    AskStep,
    BreathStep,
    DrinkStep,
    DriveStep,
    ExternalTestStep,
    GuessStep,
    RepeatStep,
    WaitStep,
)
from protocol.readings.breathalyser import Breathalyser
from racer.sim.stimulus import MAX_INTERVAL_S, MIN_INTERVAL_S, STIMULUS_DURATION_S
from racer.sim.track_arrays import LEAD_GAP_M
from tracks.geometry import Track


def format_methods(versions: Sequence[ProtocolVersion], breathalyser: Breathalyser | None) -> list[str]:
    """Return the paragraphs for the last of `versions`. Amendments are reported with the deviations."""
    version = versions[-1]
    design = [*_describe_design(version.plan), *_describe_blinding(version.plan)]
    if len(versions) > 1:
        design.append(f"This is the protocol after {format_count(len(versions) - 1, 'amendment')}.")
    sections = (
        design,
        _describe_visits(version),
        _describe_tracks(version),
        _describe_translation(version),
        _describe_alcohol_procedure(version.plan, breathalyser),
    )
    return [paragraph for sentences in sections if (paragraph := " ".join(sentences))]


def list_score_titles(plan: ProtocolDefinition) -> dict[str, str]:
    """Return a reader's name for each questionnaire item and score, by outcome name."""
    titles = {}
    for name in {step.questionnaire for step in plan.iter_steps() if isinstance(step, AskStep)}:
        questionnaire = plan.get_questionnaire(name)
        for number, item in enumerate(questionnaire.items, 1):
            titles[format_score_name(name, str(number))] = f"“{item}”"
        for score in questionnaire.scores:
            titles[format_score_name(name, score)] = f"{questionnaire.title}, {score}"
        titles[format_score_name(name, "total")] = questionnaire.title
    return titles


def describe_scores(plan: ProtocolDefinition) -> dict[str, str]:
    descriptions = {}
    for name in {step.questionnaire for step in plan.iter_steps() if isinstance(step, AskStep)}:
        questionnaire = plan.get_questionnaire(name)
        range_text = f"answered from {questionnaire.lowest} to {questionnaire.highest}"
        for number, item in enumerate(questionnaire.items, 1):
            descriptions[format_score_name(name, str(number))] = f"“{item}”, {range_text}."
        for score in ("total", *questionnaire.scores):
            descriptions[format_score_name(name, score)] = (
                f"{questionnaire.title}: the {score} score, of items {range_text}."
            )
    return descriptions


def _describe_design(plan: ProtocolDefinition) -> Iterator[str]:
    planned_text = f"planned for {format_count(plan.subjects, 'participant')}"
    if plan.treatments:
        sequence_count = len(make_williams_square([treatment.name for treatment in plan.treatments]))
        yield (
            f"The study was a randomised crossover, {planned_text}. Each was to have "
            f"{format_list(map(_describe_treatment, plan.treatments))}, "
            f"at least {format_count(plan.washout_days, 'day')} apart. "
            f"The {sequence_count} orders of a Williams design were dealt in permuted blocks of "
            f"{sequence_count}."
        )
    elif len(plan.arms) > 1:
        slot_counts = [len(arm.targets_g_per_l or [0]) * arm.places for arm in plan.arms]
        yield (
            f"The study had parallel arms, and was {planned_text}. They were randomised "
            f"{':'.join(map(str, slot_counts))} to {format_list(map(_describe_treatment, plan.arms))}, "
            f"in permuted blocks of {sum(slot_counts)}."
        )
    elif plan.arms[0].targets_g_per_l:
        yield (
            f"The study had one group and no placebo, and was {planned_text}. "
            f"All had {_describe_treatment(plan.arms[0])}."
        )
    else:
        yield f"The study had one group and no alcohol, and was {planned_text}."


def _describe_treatment(treatment: Arm | Treatment) -> str:
    targets = treatment.targets_g_per_l if isinstance(treatment, Arm) else [treatment.target_g_per_l]
    target_text = f"{', '.join(f'{target:g}' for target in targets)} g/l"
    return (
        treatment.name
        if treatment.placebo or not targets or target_text == treatment.name
        else f"{treatment.name} (aiming at {target_text})"
    )


def _describe_blinding(plan: ProtocolDefinition) -> Iterator[str]:
    if len(plan.treatments or plan.arms) < 2:
        return
    blinding = plan.blinding
    if visible_items := blinding.participant_sees:
        yield f"Participants were shown their {format_list(visible_items)}."
    else:
        yield "Participants were shown neither their treatment nor their readings."
    if blinding.dispenser:
        yield (
            "The experimenter was blind, and a separate dispenser mixed the drinks and took the breath tests."
        )
    elif blinding.is_blind:
        readings = "and the readings" if blinding.is_hidden("readings") else "but not the breath readings"
        hidden = format_list(item for item in ("arm", "dose") if blinding.is_hidden(item))
        yield f"The experimenter's screen hid the {hidden}, {readings}."
    else:
        yield "The experimenter was not blind."


def _describe_visits(version: ProtocolVersion) -> Iterator[str]:
    plan = version.plan
    if not plan.visits:
        yield f"The visit ran as follows: {_describe_steps(plan.steps, version, '; ')}."
    for visit in plan.visits:
        visit_text = (
            f"Each of the {visit.times} {visit.name} visits" if visit.times > 1 else f"The {visit.name} visit"
        )
        yield f"{visit_text} ran as follows: {_describe_steps(visit.steps, version, '; ')}."


def _describe_tracks(version: ProtocolVersion) -> Iterator[str]:
    for track in map(version.get_track, version.plan.track_names):
        description = (
            f" (“{track.definition.description.rstrip('.')}”)" if track.definition.description else ""
        )
        yield f"The task {track.name}{description} used {format_list(_iter_task_parameters(track))}."


def _iter_task_parameters(track: Track) -> Iterator[str]:
    task = track.definition
    lanes = format_count(task.lanes, "lane")
    yield (
        f"a {task.vehicle} on a {track.length_m / 1000:.1f} km loop "
        f"with {lanes} of {task.width_m / task.lanes:.3g} m"
    )
    if task.cruise_speed_kmh:
        yield f"cruise control at {task.cruise_speed_kmh:g} km/h"
    elif task.lead_car:
        yield (
            f"a lead car that started {LEAD_GAP_M:g} m ahead and "
            f"varied its speed about {task.speed_kmh:g} km/h"
        )
    elif task.speed_kmh:
        yield f"an instructed speed of {task.speed_kmh:g} km/h, held with the pedals"
    if task.crosswind_deg:
        yield f"a gusting crosswind equivalent to {task.crosswind_deg:g} degrees RMS at the wheel"
    if task.stimulus:
        yield (
            f"a Detection Response Task whose light came on every {MIN_INTERVAL_S:g} to {MAX_INTERVAL_S:g} s "
            f"for up to {STIMULUS_DURATION_S:g} s"
        )


def _describe_translation(version: ProtocolVersion) -> Iterator[str]:
    language = version.language
    if any(key != text for key, text in language.phrases.items()):
        translator = f", as translated by {language.translated_by}" if language.translated_by else ""
        yield f"The participants' screen was in {language.name}{translator}."
        if "model" in language.translated_by.lower():
            yield "Its questionnaires were therefore model-translated, and are not validated versions."


def _describe_steps(steps: Sequence[AnyStep], version: ProtocolVersion, separator: str) -> str:
    return separator.join(_describe_step(step, version) for step in steps)


def _describe_step(step: AnyStep, version: ProtocolVersion) -> str:
    match step:
        case RepeatStep():
            times = " or ".join(map(str, sorted(set(step.times))))
            interval_text = f", {step.every_min:g} min apart," if step.every_min else ""
            return f"{times} blocks{interval_text} of ({_describe_steps(step.steps, version, ', ')})"
        case DriveStep():
            return _describe_drive(step, version)
        case BreathStep():
            return "a breath test that had to read zero" if step.must_be_zero else "a breath test"
        case AskStep():
            questionnaire = version.plan.get_questionnaire(step.questionnaire)
            return (
                f"“{questionnaire.title}”"
                if step.questionnaire in version.plan.questionnaires
                else f"the {questionnaire.title}"
            )
        case DrinkStep():
            return f"a drink, taken within {step.minutes:g} min"
        case WaitStep():
            return f"a wait of {step.minutes:g} min"
        case GuessStep():
            return "a guess at the treatment, by participant and experimenter"
        case ExternalTestStep():
            return step.name
    return {"weigh": "height and weight", "eligibility": "a check of eligibility"}.get(step.do, step.do)


def _describe_drive(step: DriveStep, version: ProtocolVersion) -> str:
    count = f"{step.laps} to {step.max_laps}" if step.max_laps else str(step.laps)
    count, plural = ("a", "") if count == "1" else (count, "s")
    tracks = format_list(
        f"{track.name} ({minutes:g} min)"
        if (minutes := step.minutes or track.definition.minutes)
        else track.name
        for track in map(version.get_track, step.tracks)
    )
    each_text = "each of " if len(step.tracks) > 1 else ""
    order = " in a balanced order" if step.counterbalance and each_text else ""
    plateau = " until performance levelled off" if step.max_laps else ""
    return f"{count} {step.role} drive{plural} on {each_text}{tracks}{order}{plateau}"


def _describe_alcohol_procedure(plan: ProtocolDefinition, breathalyser: Breathalyser | None) -> Iterator[str]:
    if not any(isinstance(step, DrinkStep) for step in plan.iter_steps()):
        return
    dosing, safety, rules = plan.dosing, plan.safety, plan.breath
    yield (
        "Doses came from total body water by Watson's equations, allowing for "
        f"{dosing.elimination_g_per_l_h:g} g/l an hour of elimination over {dosing.peak_after_min:g} min, "
        f"and were capped at {safety.max_dose_g:g} g and {safety.max_dose_g_per_kg:g} g/kg. They were "
        f"served as {dosing.spirit_percent:g}% spirit, with mixer to {dosing.drink_ml:g} ml."
    )
    device = f" (breathalyser: {breathalyser.device})" if breathalyser and breathalyser.device else ""
    samples_text = f"two blows within {rules.agree_within_g_per_l:g} g/l" if rules.blows == 2 else "one blow"
    yield (
        f"Each breath test took {samples_text}{device}. "
        f"Readings within {rules.mouth_alcohol_min:g} min of a sip were not used, "
        "and BAC on a drive was interpolated between readings."
    )
    hold_text = (
        f", and no sooner than {plan.blinding.hold_min:g} min after any drink"
        if plan.blinding.hold_min
        else ""
    )
    yield (
        f"Participants were released after two readings of {safety.release_g_per_l:g} g/l or less, at least "
        f"{safety.release_gap_min:g} min apart{hold_text}."
    )
