"""Public access to the analysis of treatment effects."""

from __future__ import annotations  # so that inspect.signature needs none of the slow imports

from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import cached_property
from os import PathLike as OsPathLike
from typing import TYPE_CHECKING, Any

from racer.api.study import PathLike, Study, make_dataframe, open_study
from telemetry.errors import InputError

if TYPE_CHECKING:
    from pandas import DataFrame

    from models.effects.analysis import EffectAnalysis
    from models.effects.measurements import Site


@dataclass(frozen=True)
class Effects:
    """The treatment effects of a study, returned by `effects`."""

    analysis: EffectAnalysis

    def __repr__(self) -> str:
        """Summarise the main result, for display in a notebook."""
        from models.effects.summary_text import describe_missing_contrasts, format_summary

        subject_kind = "SIMULATED subjects" if self.simulated else "subjects"
        paragraphs = format_summary(self.analysis) or [describe_missing_contrasts(self.analysis)]
        return "\n".join(
            [f"<Effects in {self.subjects} {subject_kind}. table() has the figures.>", *paragraphs]
        )

    @property
    def simulated(self) -> bool:
        """Whether the laps were simulated. If so, the effects say nothing about people."""
        return self.analysis.measurements.simulated

    @property
    def subjects(self) -> int:
        """The number of subjects in the analysis."""
        return len(self.analysis.subjects)

    @cached_property
    def details(self) -> dict[str, Any]:
        """Everything that `racer effects --json` prints."""
        from models.effects.serialization import serialize_analysis

        return serialize_analysis(self.analysis)

    @property
    def contrasts(self) -> list[dict[str, Any]]:
        """The rows of `table()` as dictionaries, without `simulated`."""
        return list(self.details["contrasts"])

    def table(self) -> DataFrame:
        """Tabulate the contrasts between each treatment and the reference.

        Returns
        -------
        pandas.DataFrame
            One row per outcome, treatment and level of `by`. Empty if the study has nothing to compare.

        Examples
        --------
        >>> differences = racer.effects("my-study", outcome="sdlp_m").table().difference
        """
        return self._make_details_dataframe("contrasts")

    def model_table(self) -> DataFrame:
        """Tabulate the rows that the first outcome's model was fitted to.

        Returns
        -------
        pandas.DataFrame
            One row per drive, with its `value` and each term of the model. Empty if nothing is compared.

        Examples
        --------
        >>> drives = racer.effects("my-study", outcome="sdlp_m").model_table()
        """
        from models.effects.r_export import build_export_table

        comparison = self.analysis.comparisons.get(self.analysis.main_outcome)
        table = build_export_table(comparison.model) if comparison else make_dataframe([], [])
        return table.assign(simulated=self.simulated)

    def values(self) -> DataFrame:
        """Tabulate each subject's mean at each visit. A count is a rate per minute.

        Returns
        -------
        pandas.DataFrame
            One row per `outcome`, `subject` and `visit`, with `treatment`, `value` and `simulated`.

        Examples
        --------
        >>> values = racer.effects("my-study", outcome="sdlp_m").values()
        >>> means = values.groupby("treatment").value.mean()
        """
        rows = (
            [outcome.name, row.subject, row.visit, row.treatment, row.value, self.simulated]
            for outcome, comparison in self.analysis.comparisons.items()
            for row in comparison.values.itertuples()
        )
        return make_dataframe(["outcome", "subject", "visit", "treatment", "value", "simulated"], rows)

    def reliability(self) -> DataFrame:
        """Tabulate the test-retest reliability of sober drives.

        Returns
        -------
        pandas.DataFrame
            One row per measure and track with repeated sober drives. Empty if there are none.

        Examples
        --------
        >>> reliability = racer.effects("my-study", outcome="sdlp_m").reliability()
        """
        return self._make_details_dataframe("reliability")

    def _make_details_dataframe(self, name: str) -> DataFrame:
        rows = [row | {"simulated": self.simulated} for row in self.details[name]]
        return make_dataframe(rows[0] if rows else [], (list(row.values()) for row in rows))


def effects(
    study: Study | PathLike | Sequence[Study | PathLike],
    *,
    outcome: str | Sequence[str] | None = None,
    reference: str | None = None,
    margin: float | str | None = None,
    by: str | None = None,
    factors: str | Sequence[str] | None = None,
    covariates: str | Sequence[str] | None = None,
    ignore: str | Sequence[str] | None = None,
    scale: str | None = None,
    baseline: bool | None = None,
    no_baseline: bool = False,
    variances: str | None = None,
    pool: bool = False,
    unblind: str | None = None,
) -> Effects:
    """Estimate each treatment's effect relative to the reference, following the protocol's analysis plan.

    An option that is left out takes the plan's value. A string may list several names, with commas.

    Parameters
    ----------
    study : Study, str or Path, or a sequence of them
        The study, or its directory. Several studies are analysed together, each as a site.
    outcome : str or sequence of str, optional
        Each is a measure, a set of measures, "MEASURE on TRACK" or "QUESTIONNAIRE.SCORE".
    reference : str, optional
        The treatment to compare with. By default, the placebo.
    margin : float or str, optional
        The non-inferiority margin, in the outcome's unit or as in "2.4 cm": positive if higher is worse,
        negative if lower is worse.
    by : str, optional
        A column, such as "step", "block" or "dose", at each level of which the effect is also estimated.
    factors : str or sequence of str, optional
        Columns whose combinations are the treatments. Their main effects and interactions are tested.
    covariates : str or sequence of str, optional
        Columns to adjust for, such as "sex", "age" or an imported one.
    ignore : str or sequence of str, optional
        Imported columns of words to leave out of the model.
    scale : {"linear", "log"}, optional
        With "log", effects are ratios. A count's always are.
    baseline : bool, optional
        Whether to adjust for baseline drives, as is the default.
    no_baseline : bool, default False
        The same as `baseline=False`, under the command's name for it.
    variances : {"auto", "equal", "unequal"}, optional
        Whether each treatment has its own variance.
    pool : bool, default False
        Allow laps from different kinds of driver or device to be used together.
    unblind : str, optional
        The reason for reading a blinded study before it ends. The study logs it.

    Returns
    -------
    Effects

    Raises
    ------
    InputError
        If an option is invalid, the reference is not certain, the treatment is confounded, a study is missing
        or has no laps, sources are mixed without `pool`, or a study is blinded and has no `unblind` reason.

    Examples
    --------
    >>> result = racer.effects("my-study", outcome="sdlp_m")
    >>> result.subjects, result.simulated
    (6, True)
    """
    from models.effects.settings import AnalysisOptions
    from racer.analysis.analysis_plan import analyse_sites, parse_model_settings

    overrides = parse_model_settings(
        {"reference": reference, "by": by, "factors": factors, "covariates": covariates, "ignore": ignore}
        | {"scale": scale, "baseline": False if no_baseline else baseline, "variances": variances}
    )
    options = AnalysisOptions(split_outcomes(outcome), margin, overrides, pool)
    studies = [study] if isinstance(study, Study | str | OsPathLike) else study
    with open_sites([open_study(each, unblind=unblind) for each in studies], "The effects") as sites:
        return Effects(analyse_sites(sites, options))


def split_outcomes(outcome: str | Sequence[str] | None) -> list[str]:
    text = outcome if isinstance(outcome, str) else ",".join(outcome or ())
    return [name for name in text.split(",") if name.strip()]


@contextmanager
def open_sites(studies: Sequence[Study], purpose: str) -> Iterator[list[Site]]:
    """Open `studies` with a grant for `purpose`. If there are several, each is named by its directory."""
    from models.effects.measurements import Site

    paths = [study.path.resolve() for study in studies]
    if not paths or len(set(paths)) < len(paths):
        raise InputError(
            f"Expected one or more different studies, got {', '.join(map(str, paths)) or 'none'}."
        )
    depth = next(
        depth for depth in range(1, 1000) if max(Counter(path.parts[-depth:] for path in paths).values()) == 1
    )
    names = ["/".join(path.parts[-depth:]) if len(paths) > 1 else "" for path in paths]
    with ExitStack() as stack:
        yield [
            Site(name, stack.enter_context(study.authorize(purpose).open()))
            for name, study in zip(names, studies, strict=True)
        ]
