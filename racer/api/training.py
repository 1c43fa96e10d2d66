"""Model evaluation, training and hyperparameter search, and the training configuration that they share."""

from __future__ import annotations  # so that inspect.signature needs none of the slow imports

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, get_args

from models.data.dataset import Dataset
from models.data.dataset_builder import load_dataset
from models.data.folds import Fold, HoldoutScheme
from models.data.training_config import LIVE_WINDOW_S, Engine, Method, TrainingConfig
from models.evaluation.cross_validation import require_variation
from models.evaluation.evaluator import Evaluator
from racer.api.evaluation_results import Evaluation
from racer.api.model import Model
from racer.api.study import PathLike, Study, open_study, validate_window
from telemetry.errors import InputError
from telemetry.status_output import print_status
from telemetry.study.labels import read_label_names

if TYPE_CHECKING:
    from models.live.evaluation import LiveScores


def build_training_config(
    study: Study,
    window_s: float | None,
    *,
    target: str | None = None,
    unit: str = "",
    threshold: float | None = None,
    features: str = "all",
    method: Method = "auto",
    personal_baseline: bool = False,
    engine: Engine = "fann",
    seed: int = 0,
) -> TrainingConfig:
    require_choice("method", method, Method)
    require_choice("engine", engine, Engine)
    validate_window(window_s)
    if not math.isfinite(threshold or 0):
        raise InputError(f"threshold must be a finite number, got {threshold}.")
    target = target or _get_default_target(study)
    if unit and target == "bac":
        raise InputError(f"unit={unit!r} requires a target other than bac, which is always in g/l.")
    return TrainingConfig(
        target, threshold, window_s, features, personal_baseline, engine, seed, method=method, unit=unit
    )


def require_choice(name: str, value: object, choices: object) -> None:
    if value not in get_args(choices):
        raise InputError(f"{name} must be one of {', '.join(get_args(choices))}, got {value!r}.")


def _get_default_target(study: Study) -> str:
    """Return the study's label if it has exactly one, and otherwise `bac`."""
    with study.open() as store:
        label_names = read_label_names(store)
    return label_names[0] if len(label_names) == 1 else "bac"


def evaluate(
    study: Study | PathLike,
    *,
    cv: HoldoutScheme = "rolling",
    live: bool = False,
    window_s: float | None = None,
    jobs: int | None = None,
    pool: bool = False,
    unblind: str | None = None,
    target: str | None = None,
    unit: str = "",
    threshold: float | None = None,
    features: str = "all",
    method: Method = "auto",
    personal_baseline: bool = False,
    engine: Engine = "fann",
    seed: int = 0,
) -> Evaluation:
    """Cross-validate a network on a study, and compare it with the baselines.

    Parameters
    ----------
    study : Study, str or Path
        The study, or its directory.
    cv : {"rolling", "subject", "track", "visit"}, default "rolling"
        What each fold holds out. Held-out subjects are also scored, if the study has more than one.
    live : bool, default False
        Also score the live estimate that the game would show for held-out subjects.
    window_s : float, optional
        The window length in seconds, at least 1. By default, whole laps, or 20 s with `live`.
    jobs : int, optional
        The number of cores to use. All, by default.
    pool : bool, default False
        Allow laps from different kinds of driver or device to be used together.
    unblind : str, optional
        The reason for reading a blinded study before it ends. The study logs it.
    target : str, optional
        The label to estimate. By default, the study's only label, or "bac" if it has several.
    unit : str, default ""
        The unit of a `target` other than "bac".
    threshold : float, optional
        Classify whether `target` is over this value, instead of estimating it.
    features : str, default "all"
        Comma-separated names of measures, or of sets such as "paper", "standard" and "all".
    method : {"auto", "plain", "robust"}, default "auto"
        "plain" is the paper's network. "auto" selects it only if `features` is "paper".
    personal_baseline : bool, default False
        Express each measure relative to the subject's baseline laps.
    engine : {"fann", "fast"}, default "fann"
        The implementation that fits plain networks during cross-validation.
    seed : int, default 0
        The random seed. The same seed gives the same result.

    Returns
    -------
    Evaluation
        The scores of the network and of each baseline.

    Raises
    ------
    InputError
        If an argument is invalid, the study is missing or has too few usable laps, a lap is damaged, or
        the study is blinded and has no `unblind` reason.

    Examples
    --------
    >>> result = racer.evaluate("my-study", cv="subject", features="paper")
    >>> improvement = result.scores.baselines["constant"].mae - result.scores.mae
    """
    require_choice("cv", cv, HoldoutScheme)
    if live and window_s is None:
        window_s = LIVE_WINDOW_S
    study = open_study(study, unblind=unblind)
    config = build_training_config(
        study,
        window_s,
        target=target,
        unit=unit,
        threshold=threshold,
        features=features,
        method=method,
        personal_baseline=personal_baseline,
        engine=engine,
        seed=seed,
    )
    evaluator = _create_evaluator(study := study.authorize("An evaluation"), config, pool, jobs)
    result = evaluator.evaluate(cv)
    if live:
        result = result | _score_live_estimates(study, evaluator.dataset, config, jobs).to_scores()
    return Evaluation.from_details(result)


def train(
    study: Study | PathLike,
    *,
    window_s: float | None = LIVE_WINDOW_S,
    jobs: int | None = None,
    pool: bool = False,
    unblind: str | None = None,
    target: str | None = None,
    unit: str = "",
    threshold: float | None = None,
    features: str = "all",
    method: Method = "auto",
    personal_baseline: bool = False,
    engine: Engine = "fann",
    seed: int = 0,
) -> Model:
    """Train a FANN network on a whole study, and score its live estimate on held-out subjects.

    Parameters
    ----------
    study : Study, str or Path
        The study, or its directory.
    window_s : float or None, default 20.0
        The window length in seconds, at least 1. None trains on whole laps.
    jobs, pool, unblind, target, unit, threshold, features, method, personal_baseline, engine, seed
        As for `evaluate`, with the same defaults.

    Returns
    -------
    Model
        The model, which is returned even if `has_skill` is False. It is not saved.

    Raises
    ------
    InputError
        If an argument is invalid, the study is missing or has too few usable laps, a lap is damaged, or
        the study is blinded and has no `unblind` reason.

    Examples
    --------
    >>> model = racer.train("my-study", features="paper")
    >>> model.save("model.net", overwrite=True)
    """
    study = open_study(study, unblind=unblind)
    config = build_training_config(
        study,
        window_s,
        target=target,
        unit=unit,
        threshold=threshold,
        features=features,
        method=method,
        personal_baseline=personal_baseline,
        engine=engine,
        seed=seed,
    )
    evaluator = _create_evaluator(study := study.authorize("Training"), config, pool, jobs)
    require_variation(evaluator.dataset, config)
    live_scores = _score_live_estimates(study, evaluator.dataset, config, jobs)
    return _fit_final_model(study, evaluator.dataset, config, live_scores, evaluator.evaluate(None))


def load_model(path: PathLike) -> Model:
    """Load a saved model. No code is run from the file, so register its user-defined measures first.

    Parameters
    ----------
    path : str or Path
        A file from `Model.save` or `racer train`.

    Returns
    -------
    Model

    Raises
    ------
    InputError
        If the file is missing, damaged or not a model, or the model needs a measure that is not registered.

    Examples
    --------
    >>> model = racer.load_model("model.net")
    >>> model.evaluation.simulated
    True
    """
    from models.live import model

    return Model(model.load_model(Path(path).expanduser()))


def search_hyperparameters(
    study: Study,
    config: TrainingConfig,
    hidden_sizes: Sequence[int],
    epoch_counts: Sequence[int],
    *,
    pool: bool,
    jobs: int | None,
    should_train_model: bool,
) -> tuple[dict[str, Any], Model | None]:
    """Return the nested cross-validation result and, if `should_train_model`, the best candidate.

    That model is trained on the whole study.
    """
    from platformdirs import user_cache_path

    from models.evaluation import search

    if should_train_model and config.window_s is None:
        config = replace(config, window_s=LIVE_WINDOW_S)
    study = study.authorize("A search")
    with study.open() as store:
        dataset = load_dataset(store, config, pool, jobs)
        grid = search.SearchGrid(
            search.list_measure_selections(dataset),
            search.list_hyperparameters(config.method, hidden_sizes, epoch_counts),
        )
        search_result = search.run_search(dataset, config, grid, user_cache_path("racer") / "searches", jobs)
        if search_result.tasks_resumed:
            print_status(
                f"Resumed an interrupted search, of which {search_result.tasks_resumed} parts were done."
            )
        result = search.summarise_search(search_result, dataset, config)
    if not should_train_model:
        return result, None
    # The model stores the nested scores, and the skill test of all candidate measures. The best candidate's
    # own scores are biased upwards, because the same folds selected it.
    live_scores = _score_live_estimates(study, dataset, config, jobs, search_result.fold_configs)
    result |= live_scores.to_scores()
    evaluation = {key: value for key, value in result.items() if key != "candidates"}
    selected_dataset = dataset.filter_measures(search_result.best.features.split(","))
    return result, _fit_final_model(study, selected_dataset, search_result.best, live_scores, evaluation)


def _fit_final_model(
    study: Study,
    dataset: Dataset,
    config: TrainingConfig,
    live_scores: LiveScores,
    evaluation: dict[str, Any],
) -> Model:
    from models.live.model import train_model

    tracks = [name for name, _ in Counter(dataset.tracks.tolist()).most_common()]
    evaluation = evaluation | live_scores.to_scores() | {"tracks": tracks}
    return Model(train_model(dataset, config, live_scores.skill, evaluation), replace(study, grant=None))


def _score_live_estimates(
    study: Study,
    dataset: Dataset,
    config: TrainingConfig,
    jobs: int | None,
    fold_configs: Sequence[tuple[Fold, TrainingConfig]] = (),
) -> LiveScores:
    from models.live.evaluation import score_live

    with study.open() as store:
        return score_live(store, dataset, config, jobs, fold_configs)


def _create_evaluator(study: Study, config: TrainingConfig, pool: bool, jobs: int | None) -> Evaluator:
    with study.open() as store:
        return Evaluator(store, config, pool, jobs)
