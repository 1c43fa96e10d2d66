"""The report section on measured BAC."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from models.effects.analysis import EffectAnalysis
from models.effects.measurements import DriveRecord, Site
from models.effects.tables import format_mean_and_sd
from models.report.elements import (
    COLOURS,
    GREY,
    Block,
    Cell,
    Chart,
    ReportTable,
    Section,
    create_figure,
    escape_plot_text,
)
from models.report.result_charts import get_treatment_styles
from telemetry.laps.lap import Floats
from telemetry.study.clock import SAME_VISIT_S
from telemetry.study.readings import Labelling, read_breath_tests, read_drinks


class BacCurve(NamedTuple):
    """One subject's readings on one day. `minutes` counts from the first sip, or else the first reading."""

    treatment: str
    minutes: Floats
    g_per_l: Floats
    drive_spans_min: list[tuple[float, float]]  # each test drive's start and end
    has_drink: bool


def build_bac_sections(sites: Sequence[Site], analysis: EffectAnalysis) -> Iterator[Section]:
    curves = [
        curve
        for site in sites
        for subject in site.study.list_subjects()
        for curve in _read_bac_curves(site, subject, analysis)
    ]
    blocks: list[Block] = [*_build_bac_table(curves, analysis)]
    if any(curve.g_per_l.any() for curve in curves):
        blocks.append(_plot_bac_curves(curves, analysis))
    if blocks:
        yield Section("Blood alcohol", blocks)


def _read_bac_curves(site: Site, subject: str, analysis: EffectAnalysis) -> Iterator[BacCurve]:
    study = site.study
    drinks, labelling = read_drinks(study, subject), Labelling(**study.get_setting("labelling", {}))
    readings = [
        (test.time_s, test.g_per_l)
        for test in read_breath_tests(study, subject)
        if not any(drink.has_mouth_alcohol_at(test.time_s, labelling.mouth_alcohol_min) for drink in drinks)
    ]
    if not readings:
        return
    test_drives = [
        drive
        for drive in analysis.measurements.drives
        if drive.subject == site.qualify_subject(subject) and drive.info.role == "test"
    ]
    timed_drives = [(drive.info.started.timestamp(), drive) for drive in test_drives if drive.info.started]
    for day_readings in np.split(
        np.array(readings), np.flatnonzero(np.diff(np.array(readings)[:, 0]) > SAME_VISIT_S) + 1
    ):
        times_s, g_per_l = day_readings.T
        since_s, until_s = times_s[0] - SAME_VISIT_S / 2, times_s[-1] + SAME_VISIT_S / 2
        sips_s = [drink.first_sip_s for drink in drinks if since_s <= drink.first_sip_s <= times_s[-1]]
        day_drives: list[tuple[float, DriveRecord]] = [
            (start_s, drive) for start_s, drive in timed_drives if since_s <= start_s <= until_s
        ]
        if day_drives:
            origin_s = sips_s[0] if sips_s else times_s[0]
            spans_min = [
                ((start_s - origin_s) / 60, (start_s + drive.duration_s - origin_s) / 60)
                for start_s, drive in day_drives
            ]
            yield BacCurve(
                day_drives[0][1].treatment, (times_s - origin_s) / 60, g_per_l, spans_min, bool(sips_s)
            )


def _build_bac_table(curves: list[BacCurve], analysis: EffectAnalysis) -> Iterator[ReportTable]:
    table, targets = analysis.table, analysis.measurements.targets_g_per_l
    test_rows = table[(table.quantity == "bac") & ~table.is_baseline]
    if not test_rows.value.any():
        return
    visit_means = test_rows.groupby(["treatment", "subject", "visit"]).value.mean()
    rows: list[list[Cell]] = []
    for name in _sort_treatments(set(test_rows.treatment), analysis):
        peaks = [curve.g_per_l.max() for curve in curves if curve.treatment == name]
        target_text = ", ".join(f"{target:g}" for target in sorted(targets.get(name, ())))
        means = visit_means[name]
        range_text = f"{means.min():.2f} to {means.max():.2f}"
        rows.append(
            [
                name or "all",
                target_text,
                len(means),
                format_mean_and_sd(means, 2),
                range_text,
                format_mean_and_sd(peaks, 2),
            ]
        )
    header = [
        "treatment",
        "target",
        "visits",
        "on test drives: mean (SD)",
        "on test drives: range",
        "highest reading",
    ]
    yield ReportTable("bac", "BAC in g/l.", header, rows).drop_empty_columns()


def _plot_bac_curves(curves: list[BacCurve], analysis: EffectAnalysis) -> Chart:
    names = _sort_treatments({curve.treatment for curve in curves if curve.g_per_l.any()}, analysis)
    figure, panels = create_figure(len(names))
    for axes, name in zip(panels, names, strict=True):
        treatment_curves = [curve for curve in curves if curve.treatment == name]
        colour = get_treatment_styles(analysis.design).get(name, {"color": COLOURS[0]})["color"]
        for curve in treatment_curves:
            axes.plot(curve.minutes, curve.g_per_l, ".-", color=colour, alpha=0.45, linewidth=0.8, ms=3)
        median_drive_count = int(np.median([len(curve.drive_spans_min) for curve in treatment_curves]))
        spans_min = [
            curve.drive_spans_min[:median_drive_count]
            for curve in treatment_curves
            if len(curve.drive_spans_min) >= median_drive_count
        ]
        for start_min, end_min in np.median(spans_min, axis=0):
            axes.axvspan(start_min, end_min, color="#e5e7eb", zorder=0, linewidth=0)
        for target in analysis.measurements.targets_g_per_l.get(name, ()):
            axes.axhline(target, color=GREY, linestyle=":", linewidth=1)
        origin = (
            "first sip"
            if all(curve.has_drink for curve in treatment_curves)
            else "first sip, or else first reading"
        )
        axes.set(title=escape_plot_text(name), xlabel=f"Minutes from the {origin}")
    y_max = max(axes.get_ylim()[1] for axes in panels)
    for axes in panels:
        axes.set_ylim(0, y_max)
    panels[0].set_ylabel("BAC (g/l)")
    caption = "Each person's readings. Test drives usually ran in the shade; dotted lines are targets."
    return Chart("bac-curves", caption, figure)


def _sort_treatments(names: set[str], analysis: EffectAnalysis) -> list[str]:
    design_names = [name for name in get_treatment_styles(analysis.design) if name in names]
    return design_names + sorted(names - set(design_names))
