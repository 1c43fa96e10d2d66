"""The report section on participants, as CONSORT's crossover extension (Dwan et al. 2019) asks."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from itertools import pairwise
from statistics import median

from models.effects.analysis import EffectAnalysis
from models.effects.design import UNKNOWN_TREATMENT
from models.effects.tables import format_mean_and_sd, format_sample
from models.effects.text_format import format_count, format_list
from models.report.blinding import build_blinding_blocks
from models.report.deviations import iter_event_rows
from models.report.elements import Block, Cell, Gap, ReportedSite, ReportTable, Section
from models.report.flow_diagram import FlowGroup, draw_flow_diagram
from telemetry.study import event_log
from telemetry.study.visits import read_visit_records

ATTRITION_KINDS = ("visit missed", "dropped out", "stopped", "left early")
DAY_S = 86400

type EntriesBySubject = dict[str, list[event_log.LogEntry]]


def build_participants_section(sites: Sequence[ReportedSite], analysis: EffectAnalysis) -> Section:
    entries = {
        site.qualify_subject(subject): event_log.read_entries(site.study, subject)
        for site, _ in sites
        for subject in site.study.list_subjects()
    }
    erased_count = sum(
        entry.kind == "withdrawn" for site, _ in sites for entry in event_log.read_entries(site.study, None)
    )
    groups = group_subjects(list(entries), analysis)
    flow = [_count_flow(name, subjects, entries, analysis) for name, subjects in groups.items()]
    total = _count_flow("all", list(entries), entries, analysis)
    blocks: list[Block] = [
        _describe_enrolment(entries, erased_count, total.analysed),
        Gap(
            "how many people were assessed for eligibility, "
            "why any were excluded, and the dates of recruitment."
        ),
    ]
    if analysis.contrasts and analysis.design.kind != "before and after":
        blocks.append(draw_flow_diagram(flow, total, erased_count))
    blocks.append(_build_flow_table(flow, total, analysis))
    if losses := list(iter_event_rows(sites, analysis, ATTRITION_KINDS)):
        header = ["subject", "period", "last treatment", "what", "reason"]
        blocks.append(ReportTable("losses", "Visits missed or cut short, and dropouts.", header, losses))
    blocks += _build_baseline_blocks(entries, groups, analysis)
    if analysis.design.kind == "crossover":
        blocks.append(_describe_washout(sites))
    return Section("Who took part", [*blocks, *build_blinding_blocks(sites, analysis)])


def group_subjects(subjects: Sequence[str], analysis: EffectAnalysis) -> dict[str, list[str]]:
    """Group `subjects` by sequence, or by arm."""
    design, groups = analysis.design, defaultdict(list)
    treated_rows = analysis.table[analysis.table.treatment != ""]
    arms = treated_rows.sort_values("period", kind="stable").groupby("subject").treatment.first()
    for subject in subjects:
        sequence = design.sequences.get(subject, ()) if design.kind != "before and after" else ()
        if design.kind == "parallel":
            sequence = (arms.get(subject, ""),)
        groups[" > ".join(sequence) or "none"].append(subject)
    return dict(sorted(groups.items()))


def _count_flow(
    name: str, subjects: list[str], entries: EntriesBySubject, analysis: EffectAnalysis
) -> FlowGroup:
    table, comparison = analysis.table, analysis.comparisons.get(analysis.main_outcome)
    test_rows = table[(table.lap > 0) & ~table.is_baseline & (table.treatment != "")]
    periods = [rows.subject for _, rows in test_rows.groupby("period") if analysis.design.kind == "crossover"]
    analysed = set(comparison.values.subject) if comparison else analysis.subjects
    dropout_count = sum(
        any(entry.kind == "dropped out" for entry in entries[subject]) for subject in subjects
    )
    return FlowGroup(
        name,
        len(subjects),
        [len(set(drivers).intersection(subjects)) for drivers in periods],
        dropout_count if any(entries.values()) else None,
        len(analysed.intersection(subjects)),
    )


def _describe_enrolment(entries: EntriesBySubject, erased_count: int, analysed_count: int) -> str:
    all_entries = [entry for subject_entries in entries.values() for entry in subject_entries]
    kind_counts = Counter(entry.kind for entry in all_entries)
    verb = "enrolled" if kind_counts["enrolled"] else "drove"
    sentences = [
        f"{format_count(len(entries) + erased_count, 'subject')} {verb}, and {analysed_count} are analysed."
    ]
    if not kind_counts["enrolled"]:
        return f"{sentences[0]} The study holds no record of enrolment, so a dropout shows only as a gap."
    counts = {
        "withdrew and had their data erased": erased_count,
        "dropped out": kind_counts["dropped out"],
        "took over the place of someone who had left": sum(
            bool(entry.detail.get("is_replacement")) for entry in all_entries
        ),
    }
    clauses = [f"{count} {description}" for description, count in counts.items() if count]
    sentences.append(
        f"Of those enrolled, {format_list(clauses)}." if clauses else "Nobody dropped out or withdrew."
    )
    if kind_counts["visit missed"]:
        sentences.append(
            f"Visits missed: {kind_counts['visit missed']}. Those people's other visits are kept."
        )
    return " ".join(sentences)


def _get_group_heading(analysis: EffectAnalysis) -> str:
    return "sequence" if analysis.design.kind == "crossover" else "arm"


def _build_flow_table(groups: list[FlowGroup], total: FlowGroup, analysis: EffectAnalysis) -> ReportTable:
    kind, shown_groups = _get_group_heading(analysis), [*(groups if len(groups) > 1 else []), total]
    periods = (f"drove in period: {index + 1}" for index in range(len(total.period_counts)))
    rows: list[list[Cell]] = [
        [group.name, group.allocated, *group.period_counts, group.dropped_out, group.analysed]
        for group in shown_groups
    ]
    has_unknown = any(UNKNOWN_TREATMENT in group.name for group in groups)
    return ReportTable(
        "flow",
        f"Subjects by {kind}." if len(groups) > 1 else "Subjects.",
        [kind, "subjects", *periods, "dropped out", "analysed"],
        rows,
        note=f"{UNKNOWN_TREATMENT} is a period whose treatment is not known." if has_unknown else "",
    ).drop_empty_columns()


def _build_baseline_blocks(
    entries: EntriesBySubject, groups: dict[str, list[str]], analysis: EffectAnalysis
) -> Iterator[Block]:
    traits = defaultdict(
        dict, {subject: dict(event_log.find_last_body(entries[subject])) for subject in entries}
    )
    first_drives = analysis.table[analysis.table.lap > 0].drop_duplicates("subject")
    for subject, attributes in zip(first_drives.subject, first_drives.attributes, strict=True):
        traits[subject] |= attributes
    comparison, style = analysis.comparisons.get(analysis.main_outcome), analysis.main_format
    baselines = comparison.values.groupby("subject").baseline.first().dropna().to_dict() if comparison else {}

    def build_row(name: str, subjects: list[str]) -> list[Cell]:
        sexes, ages, weights = (
            [traits[subject][trait] for subject in subjects if trait in traits[subject]]
            for trait in ("sex", "age", "weight_kg")
        )
        sex_counts = Counter(str(sex) for sex in sexes)
        return [
            name,
            len(subjects),
            ", ".join(f"{count} {sex}" for sex, count in sorted(sex_counts.items())),
            *(
                format_mean_and_sd([value for value in values if not isinstance(value, str)], 1)
                for values in (ages, weights)
            ),
            format_sample(
                [baselines[subject] for subject in subjects if subject in baselines],
                style,
                comparison.pooled_sd if comparison else 1,
            ).partition(",")[0],
        ]

    everyone = [subject for subjects in groups.values() for subject in subjects]
    rows = [build_row(*group) for group in (*(groups.items() if len(groups) > 1 else ()), ("all", everyone))]
    header = [_get_group_heading(analysis), "subjects", "sex", "age (years)", "weight (kg)", style.label]
    table = ReportTable(
        "baseline", "Baseline values, before the first treatment: mean (SD).", header, rows
    ).drop_empty_columns()
    if len(table.header) > 2:
        yield table
    if not {"sex", "age (years)"} <= set(table.header):
        yield Gap("the participants' sex and age. A run list can give them, in columns with those names.")


def _describe_washout(sites: Sequence[ReportedSite]) -> str:
    intervals_days = []
    for site, _ in sites:
        for subject in site.study.list_subjects():
            visits = read_visit_records(site.study, subject)
            starts_s = sorted({visit.started_s for visit in visits if visit.treatment and visit.started_s})
            intervals_days += [(later - earlier) / DAY_S for earlier, later in pairwise(starts_s)]
    if not intervals_days:
        return Gap("the washout between periods. The study has no dates for it.")
    planned = {protocol.washout_days for _, protocol in sites}
    plan_text = (
        f", where the protocol asked for at least {days}"
        if len(planned) == 1 and (days := planned.pop())
        else ""
    )
    return (
        f"The washout between periods had a median of {median(intervals_days):.1f} days "
        f"(range {min(intervals_days):.1f} to {max(intervals_days):.1f}){plan_text}."
    )
