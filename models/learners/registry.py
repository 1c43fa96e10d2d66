"""The learners that `--method` selects."""

from models.data.dataset import Dataset
from models.data.training_config import TrainingConfig
from models.learners.base import NetworkLearner
from models.learners.plain import PlainLearner
from models.learners.robust import RobustLearner

METHODS: dict[str, type[NetworkLearner]] = {"plain": PlainLearner, "robust": RobustLearner}


def create_learner(dataset: Dataset, config: TrainingConfig) -> NetworkLearner:
    return METHODS[config.learner](config, dataset.get_target(config))
