"""The columns that describe a drive, and their use as factors, covariates and conditions."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import Any

from pandas import DataFrame, Series, crosstab
from scipy.special import chdtrc

from models.effects.inference import ALPHA
from models.effects.settings import ModelSettings
from telemetry.errors import InputError

EMPTY_LEVEL = "(empty)"
MAX_LEVELS = 24
MIN_LEVEL_SUBJECTS, MAX_RARE_FRACTION = 3, 0.2  # a column with more rows in rarer levels is free text
MAX_IMBALANCE = 0.2  # the difference between two treatments in the fraction of drives at one level


def get_column(rows: DataFrame, name: str) -> Series[Any]:
    """Return the attribute `name` of each row, which is null where the row has none."""
    if name == "treatment":
        return rows.treatment
    return Series([attributes.get(name) for attributes in rows.attributes], rows.index)


def get_levels(rows: DataFrame, name: str) -> Series[str]:
    """Return the attribute `name` of each row as text."""
    return get_column(rows, name).map(_format_level, na_action="ignore").fillna(EMPTY_LEVEL).astype(str)


def _format_level(value: str | float) -> str:
    return value if isinstance(value, str) else f"{value:g}"


def validate_columns(test_rows: DataFrame, settings: ModelSettings) -> None:
    """Raise InputError if `settings` names a column that no test drive has, or one with too many levels."""
    names = sorted({name for attributes in test_rows.attributes for name in attributes} - {"treatment"})
    grouping = {"by": [settings.by] if settings.by else [], "factors": settings.factors}
    for option, columns in (
        grouping | {"covariates": settings.covariates, "ignore": settings.ignore}
    ).items():
        for column in columns:
            if column not in names and (option, column) != ("factors", "treatment"):
                raise InputError(
                    f"Unknown column {column!r:.60} in --{option}: expected one of {', '.join(names):.300}."
                )
            values = get_column(test_rows, column).dropna()
            is_categorical = option in grouping or any(isinstance(value, str) for value in values)
            if option != "ignore" and is_categorical and values.nunique() > MAX_LEVELS:
                raise InputError(
                    f"Column {column!r} in --{option} has {values.nunique()} different values: "
                    f"expected at most {MAX_LEVELS}."
                )
    if settings.by in settings.factors:
        raise InputError(f"Column {settings.by!r} is in both --by and --factors. Keep it in one.")


def apply_factors(table: DataFrame, factors: Sequence[str]) -> tuple[DataFrame, dict[str, tuple[str, ...]]]:
    """Make each combination of `factors` a treatment. Return the table, and the levels by treatment.

    The study's own treatment names are kept if each is exactly one combination.
    """
    levels = Series(
        list(zip(*(_name_factor_levels(table, name) for name in factors), strict=True)), table.index
    )
    is_known = levels.map(lambda combination: EMPTY_LEVEL not in combination and "" not in combination)
    is_test_drive = ~table.is_baseline & (table.lap > 0)
    if len(unknown := table[is_test_drive & ~is_known & (table.treatment != "")]):
        raise InputError(
            f"Lap {unknown.lap.iloc[0]} of {unknown.subject.iloc[0]} has no value for one of --factors "
            f"{','.join(factors)}. Give every test drive a level, such as none."
        )
    pairs = set(zip(table.treatment[is_test_drive & is_known], levels[is_test_drive & is_known], strict=True))
    levels_by_treatment = dict(pairs)
    if "" not in levels_by_treatment and len(set(levels_by_treatment.values())) == len(pairs):
        return table, levels_by_treatment
    names = levels.map(" + ".join).where(is_known, "")
    return table.assign(treatment=names), {" + ".join(combination): combination for _, combination in pairs}


def _name_factor_levels(table: DataFrame, name: str) -> Series[str]:
    """A number, which is also how yes and no are stored, follows the factor's name: "pill 0"."""
    levels = get_levels(table, name)
    return levels.mask(levels.str.fullmatch(r"[-\d.]+"), f"{name} " + levels)


def select_conditions(
    test_rows: DataFrame, names: Collection[str], settings: ModelSettings
) -> tuple[str, ...]:
    """Return the imported columns of words that vary within a visit, which the model includes.

    Raise InputError for any other that is unevenly spread over treatments: it may be a confounder, which
    the model needs, or a consequence of the treatment, which would bias it.
    """
    conditions, declared = [], {settings.by, *settings.factors, *settings.covariates, *settings.ignore}
    drives = test_rows[test_rows.lap > 0].drop_duplicates(["subject", "lap"])
    for name in sorted(set(names) - declared):
        rows = drives.assign(level=get_levels(drives, name))
        if not _is_categorical(rows) or rows.groupby("treatment")["level"].nunique().max() == 1:
            continue  # free text, or a description of the treatment
        visits = rows.groupby(["subject", "visit", "treatment"])["level"].nunique()
        is_in_every_treatment = crosstab(rows.treatment, rows.level).all().sum() > 1
        if (visits > 1).mean() > MAX_RARE_FRACTION and is_in_every_treatment:
            conditions.append(name)
        elif _is_uneven(rows):
            raise InputError(
                f"The column {name!r} is unevenly spread over the treatments. If it was fixed before the "
                f"treatment was given, add --covariates {name}. Otherwise add --ignore {name}."
            )
    return tuple(conditions)


def _is_categorical(rows: DataFrame) -> bool:
    is_common = rows.groupby("level").subject.transform("nunique") >= MIN_LEVEL_SUBJECTS
    has_levels = rows.level[is_common].nunique() > 1 and rows.level.nunique() <= MAX_LEVELS
    return has_levels and (~is_common).mean() < MAX_RARE_FRACTION


def _is_uneven(rows: DataFrame) -> bool:
    """A subject's own trait, such as sex, is uneven only by more than randomisation would explain."""
    if rows.groupby("subject")["level"].nunique().max() > 1:
        fractions = crosstab(rows.treatment, rows.level, normalize="index")
        return bool((fractions.max() - fractions.min()).max() > MAX_IMBALANCE)
    subjects = rows.drop_duplicates(["subject", "treatment"])
    counts = crosstab(subjects.treatment, subjects.level).to_numpy()
    expected = counts.sum(1, keepdims=True) * counts.sum(0) / counts.sum()
    df = (counts.shape[0] - 1) * (counts.shape[1] - 1)
    return bool(chdtrc(df, ((counts - expected) ** 2 / expected).sum()) < ALPHA)


def get_treatment_doses(
    test_rows: DataFrame, targets_g_per_l: Mapping[str, Iterable[float]]
) -> tuple[str, dict[str, float]]:
    """Return the name of a dose that every treatment has, and its mean by treatment. Both may be empty."""
    candidates = {
        "target BAC in g/l": test_rows.treatment.map(
            lambda name: max(targets_g_per_l.get(name, ()), default=None)
        ),
        "dose": get_column(test_rows, "dose"),
        "measured BAC in g/l": test_rows.bac,
    }
    for name, values in candidates.items():
        if not any(isinstance(value, str) for value in values):
            doses = values.astype(float).groupby(test_rows.treatment).mean()
            if len(doses) and doses.notna().all():
                return name, {str(treatment): dose for treatment, dose in doses.items()}
    return "", {}
