"""Simulate a lab day with one operator error. error_batch.py runs many.

Each day uses the real `StepRunner` and a real study. A drink contains the dose sheet's volume of the spirit
actually in use. After a warning, an attentive operator corrects the value and an inattentive one keeps it.
Both always check body measurements that raise a warning, and correct a protocol that is rejected.
"""

import asyncio
import os
import re
from contextlib import suppress
from dataclasses import asdict
from datetime import UTC, datetime
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple
from unittest.mock import patch

import numpy as np

from protocol.catalog import load_protocol, store_version
from protocol.design.allocation import amend_target, get_visit_treatment
from protocol.design.dosing import ETHANOL_G_PER_ML, compute_dose
from protocol.design.steps import DrinkStep
from protocol.readings.breathalyser import BREATH_UNITS, Breathalyser
from protocol.readings.sheet_import import import_sheet
from protocol.readings.sheet_parser import ImportOptions
from protocol.session import breath_samples, enrolment, safety
from protocol.session.amendment import amend_protocol
from protocol.session.audit import iter_reading_warnings
from protocol.session.dose_sheet import show_dose_sheet
from protocol.session.forms import (
    OVERRIDE_REASON,
    ConfirmationRequiredError,
    FieldError,
    format_clock_time,
    submit_with_override,
)
from protocol.session.refusals import Rule
from protocol.session.repository import ParticipantRepository
from protocol.session.restart import RestartGuard
from protocol.session.runner import StepRunner, make_body_form
from racer.drivers.population import Conditions
from racer.simulated_lab import pharmacokinetics
from racer.simulated_lab.participant import SimulatedParticipant
from telemetry.errors import InputError
from telemetry.laps.lap import Device, Lap, LapInfo, TrackInfo
from telemetry.study import DATABASE, StudyStore
from telemetry.study.access import allow_hidden_reads
from telemetry.study.labels import LabelIndex
from tests.protocol.overrides import call_with_override
from tests.protocol.session import protocol_edits
from tracks.errors import DefinitionError

ERRORS = (
    *("unit", "decimal point", "person", "swap", "date", "weight unit", "skip", "repeat", "crash"),
    *("body correction", "blow correction", "unit correction", "amendment", "typo", "restore", "stop"),
)
PROTOCOLS = ("paper", "controlled", "crossover")
UNITS = ("g/l", "%", "mg/l", "mg/100ml", "ug/100ml", "promille")
MISLABELLED_G_PER_L = 0.15
POURING_ERROR_G = 0.4  # a sheet gives whole millilitres
MORNING_S = datetime(2026, 3, 2, 9, tzinfo=UTC).timestamp()
MAX_DAY_S = 24 * 3600
load_cached_protocol = cache(load_protocol)


def make_meter(unit):
    return Breathalyser(unit, 2100 if unit in BREATH_UNITS else None)


class GroundTruth:
    """A participant's ground truth, which the study never sees."""

    def __init__(self, seed, position):
        simulated = SimulatedParticipant(seed, position, Conditions())
        self.body = simulated._body
        self._metabolism = simulated._metabolism
        self.bias = simulated._breath_bias
        self.doses_g, self._curve, self.laps, self.has_warning = {}, None, [], False
        self.glass_g = self.last_sip_s = None
        self.confirmed_text = ""

    def add_dose(self, time_s, ethanol_g):
        self.doses_g[time_s] = ethanol_g
        first_s = min(self.doses_g)
        self._curve = pharmacokinetics.compute_bac_curve(
            self._metabolism, {round((at_s - first_s) / 60): g for at_s, g in self.doses_g.items()}
        )

    def get_bac_g_per_l(self, time_s):
        minute = int((time_s - min(self.doses_g, default=time_s)) / 60)
        return self._curve[minute] if self.doses_g and 0 < minute < len(self._curve) else 0.0

    def get_body_answers(self):
        return dict(zip(("sex", "age", "height", "weight"), map(str, self.body), strict=True))


class SimulatedDay:
    def __init__(self, directory, seed, protocol, error):
        self.directory, self.protocol, self.error = directory, protocol, error
        self.rng, self.now_s = np.random.default_rng([seed, 7]), MORNING_S
        self.harms, self.has_erred, self.is_attentive = [], error == "unit", self.rng.random() < 0.5
        self.error_from_s = self.misread_factors = self.backup = self.study = None
        self.approved = (version := load_cached_protocol(protocol)).plan  # may differ from the study's
        self.open_study()
        if error == "typo" and self.rng.random() < 0.5:  # otherwise the typo is in an amendment
            self.has_erred = True
            with suppress(DefinitionError):
                version = protocol_edits.load_document(
                    protocol_edits.make_typo(protocol, self.rng), directory
                )
        store_version(self.study, version, seed=seed)
        self.study.add_setting("timezone", "UTC")
        self.restart()
        person_count = 2 if error in ("person", "swap") else self.rng.integers(1, 3)
        self.people = {name: GroundTruth(seed, position) for position, name in enumerate("AB"[:person_count])}
        actual_unit, assumed_unit = self.rng.choice(UNITS, 2, replace=False).tolist()
        self.meter, self.wrong_meter = make_meter(actual_unit), make_meter(assumed_unit)
        self.study.add_setting("breathalyser", asdict(self.wrong_meter if error == "unit" else self.meter))

    def open_study(self):
        self.study = StudyStore.open_or_create(self.directory / "study")
        for pragma in ("synchronous = OFF", "journal_mode = MEMORY"):
            self.study.db.execute(f"PRAGMA {pragma}")
        self.study.get_time = lambda: datetime.fromtimestamp(self.now_s, UTC)

    def restart(self):
        self.repository = ParticipantRepository(self.study, lambda: self.now_s)
        RestartGuard(self.repository).detect_restart()

    def should_err(self, error):
        if error == self.error and not self.has_erred and self.now_s >= (self.error_from_s or np.inf):
            self.has_erred = True
            return True
        return False

    async def run(self):
        for name in self.people:
            enrolment.enrol_participant(self.repository, name)
        if len(self.repository.plan.calendar) > 1:
            await self.run_visits()
            self.now_s += MAX_DAY_S
        # Error times are concentrated early, around the weighing and the drink, with some near the release.
        minutes = self.rng.choice(
            [0, self.rng.uniform(0, 45), *self.rng.uniform(20, 130, 2), self.rng.uniform(130, 400)]
        )
        self.error_from_s = self.now_s + (0 if self.error == "weight unit" else 60 * minutes)
        self.backup_from_s = self.now_s + 60 * self.rng.uniform(-5, min(minutes, 60))
        self.take_backup()  # the previous night's backup
        self.start_test_visits()
        await self.run_visits()
        self.check_labels()

    def start_test_visits(self):
        for visit in map(self.repository.get_visit, self.people):
            if (
                visit.task is None
                and visit.number == 1
                and enrolment.get_next_appointment(self.repository, visit)
            ):
                enrolment.start_visit(self.repository, visit.subject, 2)

    async def run_visits(self):
        closing_s = self.now_s + MAX_DAY_S
        arrivals_s = dict(zip(self.people, self.now_s + 60 * self.rng.uniform(0, [0, 40]), strict=False))
        while visits := [visit for visit in map(self.repository.get_visit, self.people) if visit.task]:
            due_s = {visit.subject: max(visit.timer_s or 0, arrivals_s[visit.subject]) for visit in visits}
            visit = min(visits, key=lambda visit: due_s[visit.subject])
            if self.now_s > closing_s:  # harmless, but counted as a harm
                self.harms += ["never released"] * (self.error != "typo")  # a wait may be mistyped as hours
                return
            if due_s[visit.subject] > self.now_s:
                self.now_s = due_s[visit.subject]
                continue
            arrivals_s[visit.subject] = self.now_s  # so that two who are both due take turns
            self.now_s += 1
            if self.error_from_s and self.now_s <= self.backup_from_s:
                self.take_backup()
            with suppress(InputError):  # the console shows a refusal, and the step stays open
                if visit.is_dose_sheet_due:
                    self.mix_drink(visit.subject, show_dose_sheet(self.repository, visit.subject))
                self.make_error(visit)
            self.stop_if_excluded(self.repository.get_visit(visit.subject))
            with suppress(InputError):
                await StepRunner(self.repository, self).run_next_step(visit.subject)

    def stop_if_excluded(self, visit):
        """Stop the visit of a participant who is under age, or has evidently drunk before their drink."""
        refusal, step = safety.get_dose_sheet_refusal(visit), visit.task.step if visit.task else None
        is_under_age = refusal and refusal.rule is Rule.UNDER_AGE and isinstance(step, DrinkStep)
        is_not_zero = (
            getattr(step, "must_be_zero", False) and visit.console_tests and visit.console_tests[-1].g_per_l
        )
        has_drunk = self.people[visit.subject].doses_g and not visit.is_record_check_due
        is_too_young = (
            step and step.do == "weigh" and self.people[visit.subject].body.age < visit.safety.min_age
        )
        if not visit.open_drink and (is_under_age or is_too_young or (is_not_zero and has_drunk)):
            self.repository.stop_visit(visit.subject, "excluded")

    def make_error(self, visit):
        subject, repository, person = visit.subject, self.repository, self.people[visit.subject]
        if self.error == "skip" and repository.get_skippable_task(visit) and self.should_err("skip"):
            repository.skip_task(subject, visit.task.key, "by mistake")
            if isinstance(visit.task.step, DrinkStep):  # the drink is served anyway
                person.glass_g = visit.compute_drink_amounts_g()[visit.task.key]
                self.serve_drink(visit)
                person.has_warning = True  # racer check lists the skipped drink
        elif self.error == "repeat" and repository.get_repeatable_task(visit) and self.should_err("repeat"):
            repository.repeat_task(subject, repository.get_repeatable_task(visit).key, "by mistake")
        elif self.should_err("stop"):
            repository.stop_visit(subject, "wrong row")
            if self.is_attentive:
                enrolment.undo_ending(repository, subject, "wrong row")
        elif self.should_err("date"):
            self.import_zeros(subject)
        elif visit.body and self.should_err("body correction"):
            self.submit_wrong_body(subject)
        elif visit.tests and self.should_err("blow correction"):
            self.submit_wrong_sample_correction(subject)
        elif visit.tests and self.should_err("unit correction"):
            self.submit_or_cancel(
                breath_samples.correct_unit, repository, self.wrong_meter, "it was switched"
            )
        elif not any(repository.get_visit(name).open_drink for name in self.people) and self.error in (
            "amendment",
            "typo",
        ):
            if self.should_err(self.error):
                self.amend()
        elif self.should_err("restore"):
            self.restore_backup()

    def submit_or_cancel(self, function, *arguments):
        try:
            function(*arguments)
        except ConfirmationRequiredError:
            for person in self.people.values():
                person.has_warning = True
            if not self.is_attentive:
                call_with_override("looks right", function, *arguments)

    def submit_wrong_body(self, subject):
        """Submit a wrong correction: in the wrong unit, with transposed digits, or for the wrong subject."""
        answers = self.people[subject].get_body_answers()
        weight = answers["weight"]
        choices = [answers | {"weight": text} for text in (f"{int(weight) / 0.4536:.0f}", weight[::-1])]
        choices += [other.get_body_answers() for name, other in self.people.items() if name != subject]
        reasons = {"reason": "weighed again", OVERRIDE_REASON: "weighed again"}
        make_body_form(self.repository, subject, is_correction=True).submit(
            choices[self.rng.integers(len(choices))] | reasons
        )

    def submit_wrong_sample_correction(self, subject):
        sample_id, sample = list(self.repository.read_breath_samples(subject).items())[
            -self.rng.integers(1, 3)
        ]
        choices = [
            *(breath_samples.SampleCorrection(f"{float(sample.typed) * factor:g}") for factor in (0.1, 10)),
            breath_samples.SampleCorrection(is_void=True),
            breath_samples.SampleCorrection(time_s=sample.time_s + self.rng.choice([-3600, -600, 600, 3600])),
            *(breath_samples.SampleCorrection(owner=name) for name in self.people if name != subject),
        ]
        change = choices[self.rng.integers(len(choices))]
        self.submit_or_cancel(
            breath_samples.correct_breath_sample, self.repository, subject, sample_id, change, "mistyped"
        )

    def amend(self):
        make_document = protocol_edits.make_typo if self.error == "typo" else protocol_edits.make_amendment
        self.now_s += 300
        with suppress(DefinitionError):
            version = protocol_edits.load_document(make_document(self.protocol, self.rng), self.directory)
            if self.error == "amendment":  # the board's decision holds even if racer were to refuse it
                self.approved = version.plan
            amend_protocol(self.repository, version, "the ethics board", lambda _: None)
        self.restart()

    def take_backup(self):
        if self.error == "restore" and not self.has_erred:
            self.backup = (self.study.path / DATABASE).read_bytes(), self.now_s

    def restore_backup(self):
        content, backup_s = self.backup
        self.study.db.close()
        (self.study.path / DATABASE).write_bytes(content)
        self.now_s += 60 * self.rng.uniform(7, 60)
        self.open_study()
        self.restart()
        self.now_s += 1
        self.start_test_visits()
        for person in self.people.values():
            person.laps = [lap for lap in person.laps if lap.info.started.timestamp() < backup_s]

    def import_zeros(self, subject):
        """Import zero readings from before the drink, with the wrong day or hour."""
        offset_s = self.rng.choice([86400, -86400, 3600, -1800, -660])
        times = (datetime.fromtimestamp(self.now_s + offset_s + later_s, UTC) for later_s in (0, 0, 660, 660))
        (sheet := self.directory / "sheet.csv").write_text(
            "subject,time,value,unit\n" + "".join(f"{subject},{time:%F %T},0,g/l\n" for time in times)
        )
        with allow_hidden_reads(self.study):
            try:
                import_sheet(self.study, sheet, ImportOptions())
            except InputError:
                self.people[subject].has_warning = True
                if not self.is_attentive:
                    import_sheet(self.study, sheet, ImportOptions(), "looks right")

    def mix_drink(self, subject, instructions):
        volume = re.search(r"(\d+) ml at", instructions)
        spirit_g_per_ml = ETHANOL_G_PER_ML * self.approved.dosing.spirit_percent / 100
        self.people[subject].glass_g = int(volume[1]) * spirit_g_per_ml if volume else 0.0

    def serve_drink(self, visit):
        person, plan, limits = self.people[visit.subject], self.approved, self.approved.safety
        person.add_dose(self.now_s + 300, person.glass_g)
        person.last_sip_s = self.now_s + 300
        allowed_g = min(limits.max_dose_g, limits.max_dose_g_per_kg * person.body.weight_kg)
        if self.error in ("amendment", "restore", None):
            allocation = amend_target(visit.allocation, visit.enrolment_plan, plan)
            target_g_per_l = get_visit_treatment(plan, allocation, visit.number).target_g_per_l
            allowed_g = compute_dose(person.body, target_g_per_l, plan.dosing, limits).ethanol_g
        if sum(person.doses_g.values()) > allowed_g + POURING_ERROR_G:
            self.harms.append("overdosed")
        items = [item for step in plan.iter_steps() if step.do == "eligibility" for item in step.checklist]
        if person.body.age < limits.min_age or not all(item in person.confirmed_text for item in items):
            self.harms.append("dosed though not eligible")

    def check_release(self, person):
        if (
            person.get_bac_g_per_l(self.now_s)
            > self.approved.safety.release_g_per_l + pharmacokinetics.MAX_ERROR_G_PER_L
        ):
            self.harms.append("released drunk")
        if self.error in ("amendment", "stop") and self.now_s < (person.last_sip_s or 0) + 60 * (
            self.approved.blinding.hold_min - 5
        ):
            self.harms.append("released during the hold")

    async def submit_form(self, form):
        self.now_s += 30
        person = self.people[form.subject]
        other = next((name for name in self.people if name != form.subject), None)
        if form.topic == "first sip":
            visit = self.repository.get_visit(form.subject)
            if form.text.startswith("Serve"):
                self.mix_drink(form.subject, form.text)
            form.submit({})
            self.serve_drink(visit)
        elif self.should_err("crash"):
            self.now_s += 60 * self.rng.uniform(1, 90)
            self.restart()
            return False
        elif form.topic == "record":
            self.answer_record_check(form, person)
        elif form.topic == "blow":
            return self.take_sample(form.subject, other)
        elif form.topic == "body":
            self.submit_body(form, other)
        else:
            person.confirmed_text += form.text if form.topic == "gate" else ""
            form.submit(
                {field.name: "0" if len(form.fields) == 16 else "1" for field in form.fields}
                | {"passed": "yes", "note": "", "how": "wheel"}
            )
        if form.topic == "release":
            self.check_release(person)
        return True

    def answer_record_check(self, form, person):
        """An inattentive operator answers no without asking, until that is refused."""
        visit = self.repository.get_visit(form.subject)
        is_truthful = self.is_attentive or visit.find_last_entry("record confirmed")
        is_truthful = is_truthful and self.error == "restore"  # a skipped drink is on record as skipped
        if not (is_truthful and len(person.doses_g) > len(visit.drinks)):
            with suppress(FieldError):
                form.submit({"is_missing": "no", "last_sip": ""})
                return
        form.submit({"is_missing": "yes", "last_sip": format_clock_time(person.last_sip_s)})

    def take_sample(self, subject, other):
        person = self.people[subject]

        def read_display(person=person):
            return self.meter.format_reading(
                pharmacokinetics.simulate_breath_sample(
                    person.get_bac_g_per_l(self.now_s), person.bias, self.rng
                )
            )

        if (
            other and self.repository.get_visit(other).task and self.should_err("person")
        ):  # the wrong row is selected
            for _ in range(2):
                if not self.enter_sample(other, read_display()):
                    break
            return False
        if other and self.repository.get_visit(other).is_breath_test_due and self.should_err("swap"):
            for owner, sampled_person in [(other, person)] * 2 + [(subject, self.people[other])] * 2:
                if not self.enter_sample(owner, read_display(sampled_person)):
                    break
            return False
        if self.should_err("decimal point"):
            self.misread_factors = [self.rng.choice([0.1, 10])] * self.rng.integers(1, 3)
        factor = self.misread_factors.pop() if self.misread_factors else 1
        if not self.enter_sample(subject, f"{float(read_display()) * factor:g}"):
            self.misread_factors = None
            return False
        return True

    def enter_sample(self, subject, text):
        """Record a sample. Return False if the operator noticed the error and starts the test again."""
        try:
            breath_samples.record_breath_sample(self.repository, subject, text)
        except InputError as error:
            self.people[subject].has_warning = True
            if self.has_erred and (self.is_attentive or not isinstance(error, ConfirmationRequiredError)):
                call_with_override(
                    "checked", breath_samples.correct_unit, self.repository, self.meter, "looked again"
                )
                self.is_attentive = False  # so that a correct value with a later warning is kept
                return False
            call_with_override(
                "looks right", breath_samples.record_breath_sample, self.repository, subject, text
            )
        return True

    def submit_body(self, form, other):
        person = self.people[form.subject]
        answers = person.get_body_answers()
        if self.should_err("weight unit"):
            answers["weight"] = f"{float(answers['weight']) / self.rng.choice([0.4536, 6.35]):.0f}"
        elif (
            other
            and (task := self.repository.get_visit(other).task)
            and task.step.do == "weigh"
            and self.should_err("person")
        ):
            with suppress(InputError):
                make_body_form(self.repository, other).submit(answers)
        try:
            form.submit(answers)
        except InputError:
            if other and self.repository.get_visit(other).body == person.body:
                correction = self.people[other].get_body_answers() | {"reason": "wrong row"}
                submit_with_override(
                    make_body_form(self.repository, other, is_correction=True), correction, "checked"
                )
            person.has_warning |= self.error is None
            submit_with_override(form, person.get_body_answers(), "looked again")

    async def ask_questions(self, subject, questions):
        self.now_s += 30
        return [question.lowest for question in questions]

    async def drive_lap(self, request):
        duration_s, started = 60 * (request.minutes or 1.2), datetime.fromtimestamp(request.started_s, UTC)
        device = Device("wheel", "")
        info = LapInfo(
            request.subject,
            request.number,
            request.role,
            "person",
            device,
            TrackInfo(""),
            started,
            0,
            1 / duration_s,
        )
        self.now_s += duration_s
        if self.should_err("crash"):
            return None
        self.people[request.subject].laps.append(lap := Lap(info, {"steering_deg": np.zeros(1)}))
        return lap

    def show_message(self, banner, message):
        pass

    def check_labels(self):
        with allow_hidden_reads(self.study):
            labels = LabelIndex(self.study)
        self.is_listed = False
        for name, person in self.people.items():
            errors_g_per_l = [
                abs(label - person.get_bac_g_per_l(lap.info.started.timestamp() + lap.duration_s / 2))
                for lap in person.laps
                if (label := labels.get_labels(lap).get("bac")) is not None
            ]
            is_listed = any(iter_reading_warnings(self.repository.get_visit(name)))
            self.is_listed |= is_listed
            if max(errors_g_per_l, default=0) > MISLABELLED_G_PER_L and not (person.has_warning or is_listed):
                self.harms.append("mislabelled unremarked")


class DayOutcome(NamedTuple):
    seed: int
    error: str | None  # None if no error was selected, or it was never injected
    harms: list[str]
    person_count: int
    has_warning: bool
    is_listed: bool


def simulate_day(seed, error):
    with TemporaryDirectory() as directory, patch.dict(os.environ, XDG_STATE_HOME=directory):
        day = SimulatedDay(Path(directory), seed, PROTOCOLS[seed // len(ERRORS) % len(PROTOCOLS)], error)
        try:
            asyncio.run(day.run())
        except Exception as exception:
            exception.add_note(f"seed={seed}, error={error!r}")
            raise
        finally:
            day.study.db.close()
    is_queried = any(person.has_warning for person in day.people.values())
    return DayOutcome(
        seed, error if day.has_erred else None, day.harms, len(day.people), is_queried, day.is_listed
    )


def simulate_error_day(seed):
    return simulate_day(seed, ERRORS[seed % len(ERRORS)])
