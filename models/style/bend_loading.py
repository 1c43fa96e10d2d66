"""Loading a study's bends and, for a simulated study, its planted (ground-truth) styles."""

import math
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import Self

import numpy as np

from models.style.bend_features import BendFeatures, concatenate_bends, extract_bends
from models.style.clusters import StyleModel
from telemetry.errors import InputError
from telemetry.measures import Thresholds
from telemetry.study import StudyStore
from telemetry.study.labelled_laps import LabelledLap
from telemetry.study.parallel import map_laps

PLANTED_STYLES_SETTING = "planted_styles"


@dataclass(frozen=True, eq=False)
class StudyBends:
    bends: BendFeatures
    bac_g_per_l: Mapping[tuple[str, int], float]  # by subject and lap number; NaN where unknown

    @property
    def laps_by_source(self) -> Counter[str]:
        bends = self.bends
        laps = set(zip(bends.sources.tolist(), bends.subjects.tolist(), bends.laps.tolist(), strict=True))
        return Counter(sorted(source for source, _, _ in laps))

    def select_source(self, source: str) -> Self:
        sources_by_key = {name.casefold(): name for name in self.laps_by_source}
        if source.casefold() not in sources_by_key:
            raise InputError(f"No bend has source {source!r}. Expected one of {self._format_sources()}.")
        return replace(
            self, bends=self.bends.take(np.equal(self.bends.sources, sources_by_key[source.casefold()]))
        )

    def require_single_source(self) -> None:
        if len(self.laps_by_source) > 1:
            raise InputError(
                f"The study mixes laps of different kinds: {self._format_sources()}. "
                "Choose one with --source, or add --pool to use them together."
            )

    def _format_sources(self) -> str:
        return ", ".join(
            f"{source!r} ({lap_count} laps)" for source, lap_count in self.laps_by_source.items()
        )


def read_bends(
    study: StudyStore, thresholds: Thresholds | None = None, jobs: int | None = None
) -> StudyBends:
    """Include practice laps, which the novice analysis needs, and the bends of unfinished laps.

    BAC is NaN in a blinded study.
    """
    thresholds = thresholds or study.thresholds
    laps = list(
        map_laps(partial(_extract_lap_bends, thresholds), study, jobs, with_labels=not study.is_blinded)
    )
    bac_g_per_l = {key: bac for lap in laps for key, bac in lap.bac_g_per_l.items()}
    return StudyBends(concatenate_bends([lap.bends for lap in laps], thresholds), bac_g_per_l)


def _extract_lap_bends(thresholds: Thresholds, labelled_lap: LabelledLap) -> StudyBends:
    info, bac_g_per_l = labelled_lap.lap.info, labelled_lap.labels.get("bac", math.nan)
    return StudyBends(extract_bends(labelled_lap.lap, thresholds), {(info.subject, info.number): bac_g_per_l})


def select_bends(
    study: StudyStore, saved_model: StyleModel | None, source: str | None, pool: bool
) -> StudyBends:
    study.require_laps()
    study_bends = read_bends(study, saved_model.thresholds if saved_model else None)
    if not len(study_bends.bends):
        raise InputError(
            f"No lap in {study.path} has a bend. Style needs a winding road, such as mountain-road, "
            "with the steering recorded at 8 Hz or more."
        )
    study_bends = study_bends.select_source(source) if source else study_bends
    if saved_model:
        _require_compatible_model(saved_model, study_bends, pool)
    elif not pool:
        study_bends.require_single_source()
    return study_bends


def _require_compatible_model(saved_model: StyleModel, study_bends: StudyBends, pool: bool) -> None:
    saved_model.require_any_track(study_bends.bends.tracks.tolist())
    if not saved_model.count_styles(study_bends.bends).total:
        raise InputError(
            f"The style model needs {', '.join(saved_model.features)}, and no bend here has them all. "
            "Use a model that was fitted to the same kind of recording."
        )
    if not pool and (
        other_sources := [
            source for source in study_bends.laps_by_source if source not in saved_model.sources
        ]
    ):
        raise InputError(
            f"The style model was fitted to laps of another kind ({'; '.join(saved_model.sources)}) "
            f"than these ({'; '.join(other_sources)}). Add --pool to use it on them."
        )


def read_planted_styles(study: StudyStore) -> dict[str, str]:
    return dict(study.get_setting(PLANTED_STYLES_SETTING, {}))


def record_planted_styles(study: StudyStore, styles: Mapping[str, str]) -> None:
    """`styles` is used only to score the classification, never to fit it."""
    study.add_setting(PLANTED_STYLES_SETTING, read_planted_styles(study) | dict(styles))
