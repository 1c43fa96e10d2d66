"""The style model: three k-means clusters of bends, each labelled with a style."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from itertools import permutations
from pathlib import Path
from typing import Literal, Self

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel, ConfigDict, PositiveFloat, ValidationError, model_validator

from models.data.dataset import Indices
from models.style.agreement import STYLES, UNCLASSIFIED, StyleCounts
from models.style.bend_features import BendFeatures
from telemetry.errors import InputError
from telemetry.files import read_limited, write_atomically
from telemetry.laps.lap import SOFTWARE, Floats
from telemetry.measures import Thresholds

MIN_BEND_COUNT = 12
K_MEANS_STARTS = 10
OUTLIER_SD = 4.0
MIN_SD = 1e-9
MAX_BYTES = 1_000_000
LOG_FLOOR = 0.05  # avoids log(0), since a motionless wheel has zero jitter

FEATURES: dict[str, Callable[[BendFeatures], Floats]] = {
    "F1": lambda bends: bends.motion.F1,
    "Ep": lambda bends: bends.motion.Ep,
    "acceleration": lambda bends: bends.acceleration_mps2,
    "log_sideways": lambda bends: np.log(bends.sideways_mps2.clip(LOG_FLOOR)),
    "log_speed": lambda bends: np.log(bends.speed_mps),
    "log_jitter": lambda bends: np.log(bends.jitter_deg.clip(LOG_FLOOR)),
}
# The paper's features follow the shape of the bend more than the driver, so handling comes first.
FEATURE_SETS = {"handling": ("log_sideways", "log_jitter"), "paper": ("F1", "Ep", "acceleration")}
HANDLING_WITH_NO_TRACK = ("log_speed", "log_jitter")
# Each style's expected centre in standard deviations, from the paper's centres and descriptions.
REFERENCE_CENTRES = {
    "paper": np.array([[-0.47, 0.49, -0.25], [-0.35, 0.01, 1.37], [0.91, -0.72, -0.55]]),
    "handling": np.array([[-1.0, -1.0], [0.0, 0.0], [1.0, 1.0]]),
}


class StyleModel(BaseModel):
    """Serialised as JSON. Prediction needs only NumPy."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    format: Literal["racer style 1"]
    software: str
    simulated: bool
    sources: list[str]
    thresholds: Thresholds
    feature_set: str
    features: list[str]
    means: dict[str, list[float]]  # by track, or a gentle road would make everyone cautious
    spreads: list[PositiveFloat]
    centres: dict[str, list[float]]  # by style, in standard deviations

    @model_validator(mode="after")
    def _check_shape(self) -> Self:
        if self.feature_set not in FEATURE_SETS or not set(self.features) <= set(FEATURES):
            raise ValueError(
                f"unsupported feature_set={self.feature_set!r} or features={self.features}; "
                f"expected one of {list(FEATURE_SETS)}, with features from {list(FEATURES)}"
            )
        rows = (self.spreads, *self.means.values(), *self.centres.values())
        widths = {len(self.features), *map(len, rows)}
        if set(self.centres) != set(STYLES) or widths != {len(FEATURE_SETS[self.feature_set])}:
            raise ValueError(
                f"expected centres for {list(STYLES)} and vectors of length "
                f"{len(FEATURE_SETS[self.feature_set])}, got {list(self.centres)} "
                f"and lengths {sorted(widths)}"
            )
        return self

    def require_any_track(self, tracks: Iterable[str]) -> None:
        if self.means.keys().isdisjoint(tracks):
            raise InputError(
                f"The style model was fitted on {', '.join(self.means)}, and cannot classify bends of "
                "another track. Use a fitted track, or fit a model on this one with "
                "racer style STUDY --save FILE."
            )

    def standardise_features(self, bends: BendFeatures) -> Floats:
        """Return each bend's features as z-scores, or NaN on a track that the model was not fitted on."""
        return np.asarray(
            _centre_by_track(_compute_features(bends, self.features), bends.tracks, self.means) / self.spreads
        )

    def predict_styles(self, bends: BendFeatures) -> Indices:
        """Return each bend's nearest centre as an index into STYLES, or UNCLASSIFIED for a NaN feature."""
        centres = np.array([self.centres[style] for style in STYLES])
        distances = ((self.standardise_features(bends)[:, None] - centres) ** 2).sum(axis=2)
        return np.where(np.isnan(distances[:, 0]), UNCLASSIFIED, distances.argmin(axis=1))

    def count_styles(self, bends: BendFeatures) -> StyleCounts:
        return StyleCounts.from_styles(self.predict_styles(bends))


class TooFewBendsError(InputError):
    """There are too few distinct bends to cluster."""


def fit_styles(
    bends: BendFeatures, feature_set: str = "handling", seed: int = 0, start_count: int = K_MEANS_STARTS
) -> StyleModel:
    names = FEATURE_SETS[feature_set]
    if feature_set == "handling" and (np.isnan(bends.sideways_mps2) & ~np.isnan(bends.speed_mps)).any():
        names = HANDLING_WITH_NO_TRACK
    values = _compute_features(bends, names)
    is_complete = ~np.isnan(values).any(axis=1)
    values, tracks = values[is_complete], bends.tracks[is_complete]
    if len(values) < MIN_BEND_COUNT or len(np.unique(values, axis=0)) < len(STYLES):
        raise TooFewBendsError(
            f"Styles need at least {MIN_BEND_COUNT} distinct bends with steering and speed recorded, "
            f"and these laps have {len(np.unique(values, axis=0))}. "
            "Add laps of a winding track, such as mountain-road."
        )
    if feature_set == "handling":  # the paper's method has no outlier removal
        values, tracks = _drop_outliers(values, tracks)
    means = _compute_track_means(values, tracks)
    centred = _centre_by_track(values, tracks, means)
    standard_deviations = centred.std(axis=0)
    standard_deviations[standard_deviations < MIN_SD] = 1.0  # cruise control holds acceleration at zero
    centres = match_centres(
        _fit_k_means(centred / standard_deviations, seed, start_count), REFERENCE_CENTRES[feature_set]
    )
    return StyleModel(
        format="racer style 1",
        software=SOFTWARE,
        simulated=bends.simulated,
        sources=sorted(set(bends.sources.tolist())),
        thresholds=bends.thresholds,
        feature_set=feature_set,
        features=list(names),
        means=means,
        spreads=standard_deviations.tolist(),
        centres=dict(zip(STYLES, centres.tolist(), strict=True)),
    )


def match_centres(centres: Floats, reference_centres: Floats) -> Floats:
    """Reorder `centres` as STYLES by the best one-to-one match, since cluster indices are arbitrary."""
    orders = (centres[list(order)] for order in permutations(range(len(STYLES))))
    return min(orders, key=lambda ordered: float(((ordered - reference_centres) ** 2).sum()))


def save_style_model(model: StyleModel, path: Path) -> None:
    write_atomically(path, model.model_dump_json(indent=2).encode() + b"\n")


def load_style_model(path: Path) -> StyleModel:
    try:
        return StyleModel.model_validate_json(read_limited(path, MAX_BYTES, "style model"))
    except ValidationError as error:
        first_error = error.errors()[0]
        reason = ": ".join(
            [*map(str, first_error["loc"][:1]), first_error["msg"].removeprefix("Value error, ")]
        )
        raise InputError(
            f"{path} is not a style model ({reason}). Create one with racer style STUDY --save FILE."
        ) from error


def _compute_features(bends: BendFeatures, names: Sequence[str]) -> Floats:
    return np.column_stack([FEATURES[name](bends) for name in names])


def _drop_outliers(values: Floats, tracks: NDArray[np.str_]) -> tuple[Floats, NDArray[np.str_]]:
    """K-means would otherwise assign a whole cluster to a single outlier."""
    centred = _centre_by_track(values, tracks, _compute_track_means(values, tracks))
    is_inlier = (np.abs(centred) <= OUTLIER_SD * centred.std(axis=0) + MIN_SD).all(axis=1)
    return values[is_inlier], tracks[is_inlier]


def _compute_track_means(values: Floats, tracks: NDArray[np.str_]) -> dict[str, list[float]]:
    return {track: values[tracks == track].mean(axis=0).tolist() for track in np.unique(tracks).tolist()}


def _centre_by_track(values: Floats, tracks: NDArray[np.str_], means: Mapping[str, list[float]]) -> Floats:
    centred = np.full_like(values, np.nan)
    for track, mean in means.items():
        centred[tracks == track] = values[tracks == track] - mean
    return centred


def _fit_k_means(points: Floats, seed: int, start_count: int) -> Floats:
    from sklearn.cluster import KMeans  # slow to import, and only fitting needs it

    fitted = KMeans(len(STYLES), n_init=start_count, random_state=seed % 2**32).fit(points)
    return np.asarray(fitted.cluster_centers_)
