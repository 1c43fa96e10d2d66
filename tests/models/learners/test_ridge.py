import numpy as np
import pytest

from models.data.dataset import FeatureMatrix
from models.data.target import BAC
from models.data.training_config import TrainingConfig
from models.learners.ridge import RidgeLearner


def test_ridge_predict_input_beyond_training_range_is_clipped():
    rng = np.random.default_rng(0)
    bac, subjects = rng.uniform(0, 1, 200), np.arange(200) // 10
    inputs = np.c_[bac + rng.normal(0, 0.1, 200), 1e-6 * (bac + rng.normal(0, 0.1, 200))]
    training = FeatureMatrix(("sdlp_m", "road_curvature_per_m"), inputs, subjects, subjects)
    fitted = RidgeLearner(TrainingConfig(), BAC).fit(training, bac)

    beyond_range, at_maximum = fitted.predict(
        training._replace(inputs=np.array([[0.5, 0.01], [0.5, inputs[:, 1].max()]]))
    )
    assert beyond_range == pytest.approx(at_maximum) and 0.5 < beyond_range < 1
