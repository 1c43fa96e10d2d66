"""The public Python API, exposed as `racer.NAME`. The commands also call it.

The examples assume `import racer`, and the study that `racer simulate my-study --subjects 6` creates.
"""

from racer.api.effect_analysis import Effects, effects
from racer.api.evaluation_results import Evaluation, Scores
from racer.api.log_features import measure_logs
from racer.api.model import Model
from racer.api.study import Study, open_study
from racer.api.training import evaluate, load_model, train
from telemetry.errors import InputError
from telemetry.measures import Window
from telemetry.measures.registry import measure

__all__ = [
    "Effects",
    "Evaluation",
    "InputError",
    "Model",
    "Scores",
    "Study",
    "Window",
    "effects",
    "evaluate",
    "load_model",
    "measure",
    "measure_logs",
    "open_study",
    "train",
]
