"""The report section on deviations and adverse events, and the logged events that other sections list."""

from collections import Counter
from collections.abc import Iterator, Sequence

from models.effects.analysis import EffectAnalysis
from models.effects.text_format import format_count, format_list
from models.report.elements import Block, Cell, Gap, ReportedSite, ReportTable, Section
from telemetry.study import event_log
from telemetry.study.visits import find_visit_record, read_visit_records

MAX_EXPANDED_ROWS = 20
EXCLUSION_PHRASES = {"aborted": "aborted", "repeated": "driven again"}


def iter_event_rows(
    sites: Sequence[ReportedSite], analysis: EffectAnalysis, kinds: tuple[str, ...]
) -> Iterator[list[Cell]]:
    """Yield subject, period, last treatment, kind and text. A visit that is no period has its name."""
    periods = analysis.table[analysis.table.period > 0].groupby(["site", "visit"]).period.min().to_dict()
    for site, _ in sites:
        for subject in site.study.list_subjects():
            visits = read_visit_records(site.study, subject)
            for entry in event_log.read_entries(site.study, subject):
                if entry.kind in kinds:
                    visit = find_visit_record(visits, entry.time_s)
                    period = periods.get((site.name, entry.detail.get("visit", visit.visit)), visit.name)
                    yield [
                        site.qualify_subject(subject),
                        str(period),
                        visit.treatment or "none",
                        entry.kind,
                        entry.text,
                    ]


def build_deviations_section(sites: Sequence[ReportedSite], analysis: EffectAnalysis) -> Section:
    blocks: list[Block] = []
    if any(protocol.deviations is not None for _, protocol in sites):
        deviations = [row for _, protocol in sites for row in protocol.deviations or ()]
        blocks += [*_build_adverse_event_blocks(sites, analysis), *_build_deviation_blocks(deviations)]
    for site, protocol in sites:
        if protocol.deviations is None:
            blocks.append(
                Gap(
                    f"adverse events and deviations. {site.name or 'The study'} was not "
                    "run from a protocol, so it holds no record of these."
                )
            )
    if counts := Counter(analysis.measurements.excluded_statuses):
        reasons = format_list(f"{count} {EXCLUSION_PHRASES[status]}" for status, count in counts.items())
        blocks.append(f"Drives left out of these results, besides practice: {reasons}.")
    return Section("Deviations and adverse events", blocks)


def _build_adverse_event_blocks(sites: Sequence[ReportedSite], analysis: EffectAnalysis) -> Iterator[Block]:
    events = list(iter_event_rows(sites, analysis, ("adverse event",)))
    if not events:
        yield "No adverse event was recorded."
        return
    by_treatment = Counter(treatment for _, _, treatment, _, _ in events)
    counts = format_list(
        f"{count} with {'no treatment' if name == 'none' else name}" for name, count in by_treatment.items()
    )
    subjects_text = format_count(len({row[0] for row in events}), "subject")
    yield f"{format_count(len(events), 'adverse event')} in {subjects_text}: {counts}."
    rows = [[*row[:3], row[4]] for row in events]
    yield ReportTable(
        "adverse-events", "Adverse events.", ["subject", "period", "treatment", "what happened"], rows
    )


def _build_deviation_blocks(deviations: list[tuple[str, str, str]]) -> Iterator[Block]:
    if all(kind == "note" for _, kind, _ in deviations):
        yield "racer check finds nothing missing, damaged or done otherwise than the protocol says."
    if not deviations:
        return
    caption = (
        "Deviations from the protocol, anything missing or damaged, and notes, as racer check lists them."
    )
    is_long = len(deviations) > MAX_EXPANDED_ROWS
    yield ReportTable("deviations", caption, ["subject", "kind", "finding"], deviations, folded=is_long)
