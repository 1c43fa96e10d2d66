"""racer check"""

import typer

from racer.cli.options import AsJson, StudyPath
from racer.cli.output import format_table, print_json

app = typer.Typer()


@app.command("check")
def run_check(study: StudyPath, as_json: AsJson = False) -> None:
    """Report missing steps, unlabelled, damaged or altered laps, and deviations from the protocol.

    Exits with 1 when data is missing or damaged. Deviations and notes do not fail it.
    """
    from protocol.session.audit import audit_study
    from telemetry.study import StudyStore

    with StudyStore(study) as store:
        findings, simulated = audit_study(store), bool(store.get_setting("simulated"))
        subject_count, lap_count = len(store.list_subjects()), len(store.list_lap_paths())
    counts = {
        kind: sum(finding.kind == kind for finding in findings)
        for kind in ("damaged", "missing", "deviation")
    }
    if as_json:
        finding_dicts = [finding._asdict() for finding in findings]
        print_json(
            {"subjects": subject_count, "laps": lap_count, "simulated": simulated, "findings": finding_dicts}
        )
    else:
        if findings:
            print(format_table(findings, text_columns=3))
        print(
            f"{study}{' (simulated)' if simulated else ''}: subjects {subject_count}, laps {lap_count}, "
            f"damaged {counts['damaged']}, missing {counts['missing']}, deviations {counts['deviation']}"
        )
    if counts["damaged"] or counts["missing"]:
        raise typer.Exit(1)
