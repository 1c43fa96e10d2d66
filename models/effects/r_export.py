"""Export an outcome's model as a table and an R script that fits it again."""

import json
import re
from pathlib import Path

import jinja2
import numpy as np
from pandas import DataFrame
from pandas.api.types import is_numeric_dtype

from models.effects.comparison import TreatmentComparison
from models.effects.count_model import PRIOR_EVENTS
from models.effects.design_matrix import encode_groups
from models.effects.treatment_model import INTERCEPT_KEYS, Cell, TreatmentModel

TABLE_NAME = "model-table"
OWN_COLUMNS = (
    "subject",
    "visit",
    "lap",
    "treatment",
    "level",
    "cell",
    "group",
    "minutes",
    "value",
    "response",
    "source",
    "row",
)


def build_export_table(model: TreatmentModel) -> DataFrame:
    """Return one row per drive. `cell` numbers each treatment and level, and `group` each treatment."""
    rows, numbers = model.table.rows, {cell: number for number, cell in enumerate(model.cells, 1)}
    cells = [numbers[Cell(*cell)] for cell in zip(rows.treatment, rows.level, strict=True)]
    table = rows[["subject", "visit", "lap", "treatment", "level"]].assign(
        cell=cells, group=encode_groups(rows.treatment) + 1, minutes=rows.minutes, value=rows.value
    )
    return table.assign(**{column: model.table.terms[name] for name, column in _name_columns(model).items()})


def format_r_script(comparison: TreatmentComparison) -> str:
    """A user's text enters the script only as an escaped string."""
    model, columns = comparison.model, _name_columns(comparison.model)
    reference = comparison.design.reference
    hypotheses = {f"{name} - {reference}": [weights] for name, weights in model.effects.items()}
    hypotheses |= {
        f"{cell.treatment} - {reference}, {cell.level}": [model.level_effects[cell]]
        for cell in comparison.level_differences
    }
    hypotheses |= {term.name: list(term.weights) for term in comparison.term_tests}
    template: jinja2.Template = jinja2.Template(
        Path(__file__).with_name("model.R.jinja").read_text(), trim_blocks=True, keep_trailing_newline=True
    )
    random_terms = _list_random_terms(model)
    return template.render(
        table_name=TABLE_NAME,
        numeric_columns=[
            column for name, column in columns.items() if is_numeric_dtype(model.table.terms[name])
        ],
        terms=["0", "cell", *columns.values(), *random_terms],
        is_mixed=bool(random_terms),
        table=model.table,
        prior_events=PRIOR_EVENTS,
        hypotheses={
            json.dumps(name): ", ".join(
                f"c({', '.join(f'{weight:z.10g}' for weight in row)})" for row in rows
            )
            for name, rows in hypotheses.items()
        },
    )


def _name_columns(model: TreatmentModel) -> dict[str, str]:
    """Return a unique R name for each term."""
    columns: dict[str, str] = {}
    for name in model.terms:
        column = re.sub(r"\W", "_", name, flags=re.ASCII)
        is_reserved = not column[0].isalpha() or column in (
            "if",
            "else",
            "for",
            "in",
            "while",
            "repeat",
            "next",
            "break",
            "function",
        )
        column = f"term_{column}" if is_reserved else column
        while column in (*OWN_COLUMNS, *columns.values()):
            column += "_"
        columns[name] = column
    return columns


def _list_random_terms(model: TreatmentModel) -> list[str]:
    """lmer has one residual variance, so each larger one is that plus a random intercept for each row."""
    ratios = model.fit.residual_variance_ratios
    terms = []
    for name in model.intercepts:
        grouping = ":".join(INTERCEPT_KEYS[name])
        if model.has_unequal_variances and name in model.treatment_intercepts:
            terms += [f'(0 + dummy(group, "{index + 1}") | {grouping})' for index in range(len(ratios))]
        else:
            terms.append(f"(1 | {grouping})")
    return terms + [f'(0 + dummy(group, "{index + 1}") | row)' for index in np.argsort(ratios)[1:]]
