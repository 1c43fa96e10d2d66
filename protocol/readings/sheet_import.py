"""Import a spreadsheet's readings into a study, in one transaction."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import Literal

from protocol.catalog import load_protocol_versions
from protocol.design.dosing import Body
from protocol.design.schema import BreathRules
from protocol.readings import breathalyser
from protocol.readings.sheet_parser import ImportOptions, ReadingRow, parse_sheet
from telemetry.errors import InputError
from telemetry.study import StudyStore, event_log, readings
from telemetry.study.clock import DAY_S
from telemetry.study.readings import BreathSample, BreathTest, Drink

TEST_WINDOW_S = 120  # samples within this interval form one breath test
MAX_ROWS_PER_SUBJECT = 2_000
MAX_WARNINGS_SHOWN = 10
FUTURE_TOLERANCE_S = 120  # a watch may be this far ahead
SKEW_TOLERANCE_S = 60

ClockSetting = Literal["earlier", "later"]


def import_sheet(
    study: StudyStore,
    path: Path,
    options: ImportOptions,
    reason: str = "",
    *,
    replace: bool = False,
    clock: ClockSetting | None = None,
) -> Counter[str]:
    """Import the sheet at `path`, and return the number of rows for each kind of outcome.

    With a `reason`, implausible values are accepted and changed values are corrected. With `replace`, records
    from earlier imports that this file omits for its subjects are voided.
    """
    versions, now_s = load_protocol_versions(study), study.get_time().timestamp()
    with study.transaction():
        importer = _SheetImporter(
            study, versions[-1].plan.breath if versions else BreathRules(), reason.strip(), replace
        )
        reading_rows, importer.counts["rows left out"] = parse_sheet(path, study, options)
        reading_rows = _convert_to_study_time(reading_rows, study, clock)
        if future_row := next(
            (reading for reading in reading_rows if reading.time_s > now_s + FUTURE_TOLERANCE_S), None
        ):
            raise future_row.row.make_error("it is in the future. Check its date, and the time zone.", "time")
        by_subject = defaultdict(list)
        for reading in sorted(reading_rows, key=lambda reading: reading.time_s):
            by_subject[reading.subject].append(reading)
        for subject, subject_rows in by_subject.items():
            if len(subject_rows) > MAX_ROWS_PER_SUBJECT:
                raise InputError(
                    f"{path} has more than the limit of {MAX_ROWS_PER_SUBJECT:,} rows for {subject}."
                )
            importer.add_subject_rows(subject, subject_rows)
        if importer.warnings and not importer.reason:
            raise InputError(
                "\n".join(importer.warnings[:MAX_WARNINGS_SHOWN])
                + f"\nNothing was imported. Correct the rows with warnings ({len(importer.warnings)}), "
                'or keep them as the file has them with --accept "the reason".'
            )
    return importer.counts


def _convert_to_study_time(
    reading_rows: list[ReadingRow], study: StudyStore, setting: ClockSetting | None
) -> list[ReadingRow]:
    """Convert the rows' times to study time.

    A study ignores a change to the system clock, but a sheet may use the earlier or the later `setting`.
    """
    skews_s = {
        time_s: study.clock.get_skew_s(time_s) for time_s in {reading.time_s for reading in reading_rows}
    }
    if (
        (max_skew_s := max(skews_s.values(), key=abs, default=0))
        and abs(max_skew_s) > SKEW_TOLERANCE_S
        and not setting
    ):
        raise InputError(
            f"The computer's clock was put {'back' if max_skew_s > 0 else 'forward'} by "
            f"{abs(max_skew_s) / 60:.0f} min "
            "after these laps were timed. Pass --clock later if that corrected it, or --clock "
            "earlier if it was "
            "right before."
        )
    return (
        reading_rows
        if setting == "earlier"
        else [
            reading._replace(time_s=reading.time_s + round(skews_s[reading.time_s]))
            for reading in reading_rows
        ]
    )


class _SheetImporter:
    def __init__(self, study: StudyStore, rules: BreathRules, reason: str, replace: bool) -> None:
        self._study, self._rules, self.reason, self._replace = study, rules, reason, replace
        self._import_number = readings.get_last_import_number(study) + 1
        self.counts = Counter({"readings added": 0})
        self.warnings: list[str] = []

    def add_subject_rows(self, subject: str, reading_rows: list[ReadingRow]) -> None:
        drinks = self._parse_drinks([reading for reading in reading_rows if not reading.breathalyser])
        tests = list(_group_into_tests([reading for reading in reading_rows if reading.breathalyser]))
        self._void_superseded(subject, reading_rows[0], drinks, tests)
        existing_drinks = {drink.first_sip_s: drink for drink in readings.read_drinks(self._study, subject)}
        for drink in drinks:
            matching_drink = next(
                (
                    existing
                    for existing in existing_drinks.values()
                    if abs(existing.first_sip_s - drink.first_sip_s) <= 1
                ),
                None,
            )
            if not matching_drink or (
                matching_drink.import_number and matching_drink.last_sip_s != drink.last_sip_s
            ):
                readings.add_drink(
                    self._study, subject, drink._replace(first_sip_s=(matching_drink or drink).first_sip_s)
                )
                self.counts["corrected" if matching_drink else "drinks added"] += 1
        self._add_readings(subject, tests)

    def _void_superseded(
        self, subject: str, first_row: ReadingRow, drinks: list[Drink], tests: list[list[ReadingRow]]
    ) -> None:
        """Void the imported records that this sheet supersedes.

        A sheet that repeats most of an earlier import, possibly at other times, is a corrected copy of it.
        """
        study, times_s = self._study, [test[0].time_s for test in tests]
        imported_tests = [test for test in readings.read_breath_tests(study, subject) if test.is_imported]
        dropped_tests = [
            test
            for test in imported_tests
            if not any(abs(test.time_s - time_s) <= TEST_WINDOW_S for time_s in times_s)
        ]
        values = [_parse_samples(test) for test in tests]
        repeated_count = len(imported_tests) - sum(
            test.samples_g_per_l not in values or not test.g_per_l for test in dropped_tests
        )
        dropped_drinks = [
            drink
            for drink in readings.read_drinks(study, subject)
            if drink.import_number
            and not any(abs(drink.first_sip_s - new.first_sip_s) <= 1 for new in drinks)
        ]
        is_corrected_copy = 2 * repeated_count >= max(len(imported_tests), 1) and (
            dropped_tests or (dropped_drinks and drinks)
        )
        if not (self._replace or is_corrected_copy):
            return
        if not self._replace:
            error = first_row.row.make_error(
                f"this repeats an earlier import for {subject}, but has moved or dropped "
                f"{len(dropped_tests)} of its "
                f"tests and {len(dropped_drinks)} of its drinks. "
                "If it is the same sheet, corrected, pass --replace."
            )
            self.warnings.append(str(error))
        test_numbers = {test.number for test in dropped_tests}
        stored_reason = self.reason or "replaced by a later import"
        for sample_id, sample in readings.read_breath_samples(study, subject).items():
            if sample.test in test_numbers and sample.import_number and sample.g_per_l is not None:
                voided = sample._replace(g_per_l=None, typed="", corrects=sample_id, reason=stored_reason)
                readings.add_breath_sample(study, voided._replace(import_number=self._import_number))
                self.counts["struck out"] += 1
        for drink in dropped_drinks if self._replace or drinks else []:
            readings.add_drink(
                study, subject, drink._replace(import_number=self._import_number), is_struck_out=True
            )
            self.counts["struck out"] += 1

    def _parse_drinks(self, reading_rows: list[ReadingRow]) -> list[Drink]:
        drinks: list[Drink] = []
        previous = ""
        for reading in reading_rows:
            sip = reading.row["value"].lower()
            first_sip_s = (
                drinks.pop().first_sip_s if (previous, sip) == ("first sip", "last sip") else reading.time_s
            )
            drinks.append(Drink(first_sip_s, reading.time_s, reading.ethanol_g, self._import_number))
            previous = sip
        return drinks

    def _add_readings(self, subject: str, tests: list[list[ReadingRow]]) -> None:
        study = self._study
        stored = readings.read_breath_samples(study, subject)
        drinks = readings.read_drinks(study, subject)
        test_number = readings.get_next_test_number(study, subject)
        body_entries = [
            entry for entry in reversed(event_log.read_entries(study, subject)) if "body" in entry.detail
        ]
        earlier_tests: list[BreathTest] = []
        for test_rows in tests:
            values = _parse_samples(test_rows)
            breath_test = BreathTest(
                test_number, test_rows[0].time_s, readings.average_closest_samples(values), values
            )
            recent_drinks = [drink for drink in drinks if breath_test.time_s - drink.first_sip_s < DAY_S]
            body = next(
                (
                    Body(**entry.detail["body"])
                    for entry in body_entries
                    if entry.time_s <= breath_test.time_s
                ),
                None,
            )
            warnings = breathalyser.get_plausibility_warnings(
                breath_test.g_per_l,
                breath_test.time_s,
                earlier_tests,
                recent_drinks,
                self._rules,
                body if recent_drinks else None,
            )
            warning_texts = [warning.text for warning in warnings]
            if len(values) == 2 and not breathalyser.is_complete(breath_test, self._rules):
                warning_texts.append(
                    f"Its two blows differ by more than {self._rules.agree_within_g_per_l:g} g/l."
                )
            earlier_tests.append(breath_test)
            matching_samples = {
                key: sample
                for key, sample in stored.items()
                if abs(sample.time_s - breath_test.time_s) <= TEST_WINDOW_S
            }
            for key in matching_samples:
                del stored[key]
            self._add_test(test_rows, breath_test, matching_samples, warning_texts)
            test_number += 1

    def _add_test(
        self,
        reading_rows: list[ReadingRow],
        test: BreathTest,
        stored: dict[int, BreathSample],
        warning_texts: list[str],
    ) -> None:
        """Add or correct the samples of `test`. `stored` holds the study's existing samples at that time."""
        test_number = next((sample.test for sample in stored.values()), test.number)
        new_samples = []
        for reading, g_per_l in zip(reading_rows, test.samples_g_per_l, strict=True):
            if duplicate_id := next(
                (key for key, sample in stored.items() if sample.g_per_l == g_per_l), None
            ):
                del stored[duplicate_id]
                self.counts["already there"] += 1
            else:
                new_samples.append((reading, g_per_l))
        for reading, g_per_l in new_samples:
            assert reading.breathalyser
            unit = reading.breathalyser.unit
            ratio = reading.breathalyser.ratio
            device = reading.breathalyser.device
            corrected_id, warnings = next(iter(stored), None), list(warning_texts)
            was_imported = corrected_id and stored[corrected_id].import_number
            if corrected_id:
                warnings.append(
                    f"The study has {stored.pop(corrected_id).typed or 'a struck-out blow'} for that time."
                )
            stored_reason = (self.reason or "replaced by a later import") if warnings else ""
            if warning_texts or (warnings and not (self._replace and was_imported)):
                self.warnings.append(str(reading.row.make_error(" ".join(warnings))))
            sample = BreathSample(
                reading.subject,
                test_number,
                reading.time_s,
                g_per_l,
                reading.row["value"],
                unit,
                ratio,
                device,
                corrected_id,
            )
            readings.add_breath_sample(
                self._study, sample._replace(reason=stored_reason, import_number=self._import_number)
            )
            self.counts["corrected" if corrected_id else "readings added"] += 1


def _parse_samples(test_rows: list[ReadingRow]) -> tuple[float, ...]:
    return tuple(
        reading.breathalyser.parse_g_per_l(reading.row["value"])
        for reading in test_rows
        if reading.breathalyser
    )


def _group_into_tests(reading_rows: list[ReadingRow]) -> Iterator[list[ReadingRow]]:
    test_rows: list[ReadingRow] = []
    for reading in reading_rows:
        if test_rows and reading.time_s - test_rows[0].time_s > TEST_WINDOW_S:
            yield test_rows
            test_rows = []
        test_rows.append(reading)
    if test_rows:
        yield test_rows
