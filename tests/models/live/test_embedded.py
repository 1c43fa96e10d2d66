"""docs/embedded/estimate.c, built against the real libfann."""

import subprocess
from pathlib import Path

import numpy as np
import pytest

from models.data.training_config import TrainingConfig
from models.live.model import save_model, train_model


@pytest.fixture(scope="module")
def c_executable(tmp_path_factory):
    source = Path(__file__).parents[3] / "docs/embedded/estimate.c"
    executable = tmp_path_factory.mktemp("c") / "estimate"
    subprocess.run(
        ["cc", "-Wall", "-Wextra", "-Werror", source, "-o", executable, "-ldoublefann", "-lm"], check=True
    )
    return executable


@pytest.mark.parametrize("method", ["plain", "robust"])
@pytest.mark.parametrize("threshold", [None, 0.4])
def test_c_estimator_saved_model_matches_python_prediction(
    c_executable, make_dataset, tmp_path, method, threshold
):
    dataset, config = make_dataset(), TrainingConfig(threshold=threshold, method=method)
    dataset.inputs[:, 0] += 5  # non-negative, so the robust scaler applies the contrast
    dataset.inputs[:, 1] = 7  # constant, so excluded from the network
    model = train_model(dataset, config, None, {})
    save_model(model, tmp_path / "model.net")
    inputs = np.vstack([dataset.inputs[:10], [np.nan, 7, 0.1, 0.2], [-50, 0, 0, 90]])
    outputs = [
        subprocess.check_output([c_executable, tmp_path / "model.net", *map(str, row)]) for row in inputs
    ]
    expected = model.fitted.predict(dataset.feature_matrix._replace(inputs=inputs)).clip(0)
    np.testing.assert_allclose([float(line) for line in outputs], expected, atol=1e-8)


def test_c_estimator_truncated_file_or_too_few_values_exits_with_error(c_executable, make_dataset, tmp_path):
    save_model(
        train_model(make_dataset(), TrainingConfig(), None, {}), complete_path := tmp_path / "whole.net"
    )
    (truncated_path := tmp_path / "cut.net").write_bytes(complete_path.read_bytes()[:2000])
    for arguments, message in (
        ([truncated_path, *"1234"], "not a whole"),
        ([complete_path, "1"], "more measures"),
    ):
        process = subprocess.run([c_executable, *arguments], capture_output=True, text=True)
        assert (process.returncode, process.stdout) == (1, "")
        assert message in process.stderr
