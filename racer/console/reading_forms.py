"""Forms that configure the breathalyser, and that correct readings and drinks."""

from dataclasses import asdict

from protocol.readings import breathalyser
from protocol.readings.breathalyser import Breathalyser
from protocol.session import breath_samples
from protocol.session.forms import (
    REASON_FIELD,
    Answers,
    Form,
    FormField,
    format_clock_time,
    get_override,
    parse_answer,
    parse_choice,
    parse_clock_time,
    parse_number_field,
    parse_reason,
)
from protocol.session.repository import ParticipantRepository
from telemetry.errors import InputError

MAX_LISTED_SAMPLES = 12
TRUE_TIME_FIELD = FormField("time", "True time, such as 14:05")
UNIT_CHANGE_FIELD = FormField("change", "If the unit differs, since when", ("now", "today", "always"))


def make_breathalyser_form(repository: ParticipantRepository) -> Form:
    """Build the breathalyser settings form. Each reading keeps the device that recorded it."""
    current_device = breathalyser.read_breathalyser(repository.study)
    has_samples = current_device and any(
        repository.read_breath_samples(subject) for subject in repository.study.list_subjects()
    )
    fields = [
        FormField("unit", "Unit on its display", value=current_device.unit if current_device else ""),
        FormField(
            "ratio",
            "Ratio",
            value=f"{current_device.ratio:g}" if current_device and current_device.ratio else "",
        ),
        FormField(
            "device", "Serial number, calibration date", value=current_device.device if current_device else ""
        ),
    ]

    def submit(answers: Answers) -> None:
        unit = breathalyser.parse_unit(answers["unit"])
        ratio = (
            parse_answer(answers, fields[1], breathalyser.parse_ratio)
            if unit in breathalyser.BREATH_UNITS
            else None
        )
        device = Breathalyser(unit, ratio, answers["device"].strip())
        if (
            current_device
            and has_samples
            and (unit, ratio) != (current_device.unit, current_device.ratio)
            and (since := parse_choice(answers, UNIT_CHANGE_FIELD)) != "now"
        ):
            breath_samples.correct_unit(
                repository,
                device,
                "it had been set wrongly",
                breath_samples.get_day_start_s(repository) if since == "today" else 0.0,
                get_override(answers),
            )
        else:
            repository.study.add_setting("breathalyser", asdict(device))

    text = (
        f"Blood units: {', '.join(breathalyser.BLOOD_UNITS)} (by mass).\n"
        f"Breath units: {', '.join(breathalyser.BREATH_UNITS)}. These need the ratio of blood to breath: "
        "2000 in France, 2100 in the US, Canada and Germany, 2300 in the UK."
    )
    if has_samples:
        text += "\nIf the display has shown another unit today, or always, those blows are read again in it."
    return Form(
        "device", "Breathalyser", text, [*fields, UNIT_CHANGE_FIELD] if has_samples else fields, submit
    )


def make_correction_form(repository: ParticipantRepository, subject: str, *, shows_values: bool) -> Form:
    samples = list(repository.read_breath_samples(subject).items())
    if not samples:
        raise InputError(f"{subject} has no reading to correct.")
    lines = [
        f"{number:3}  {format_clock_time(sample.time_s)}  "
        f"{(sample.typed or 'struck out') if shows_values else ''}"
        for number, (_, sample) in enumerate(samples, 1)
    ]
    number_field = FormField("blow", "Number of the blow", value=str(len(samples)))

    def submit(answers: Answers) -> None:
        sample_id, sample = samples[
            int(parse_number_field(answers, number_field, 1, len(samples), whole=True)) - 1
        ]
        value, time, owner = (answers[name].strip() for name in ("value", "time", "owner"))
        if not (value or time or owner):
            raise InputError("Give a value, a time or an owner.")
        time_s = parse_clock_time(time, sample.time_s, TRUE_TIME_FIELD) if time else None
        change = breath_samples.SampleCorrection(value, owner, time_s, is_void=value.lower() == "x")
        breath_samples.correct_breath_sample(
            repository, subject, sample_id, change, parse_reason(answers), get_override(answers)
        )

    fields = [
        number_field,
        FormField("value", "Right value, or x to strike it out"),
        TRUE_TIME_FIELD,
        FormField("owner", "Whose it really is"),
        REASON_FIELD,
    ]
    text = "\n".join([*lines[-MAX_LISTED_SAMPLES:], "Leave empty whatever was right."])
    return Form("correct", "Correct a reading", text, fields, submit, subject)


def make_void_drink_form(repository: ParticipantRepository, subject: str) -> Form:
    if not (drinks := repository.get_visit(subject).drinks):
        raise InputError(f"{subject} has no drink to strike out.")
    text = f"Only if {subject} never had the drink recorded at {format_clock_time(drinks[-1].first_sip_s)}."
    return Form(
        "strike",
        "Strike out a drink",
        text,
        [REASON_FIELD],
        lambda answers: repository.void_drink(subject, parse_reason(answers)),
        subject,
    )
