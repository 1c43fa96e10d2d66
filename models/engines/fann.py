"""FANN, through fann2. The binding validates nothing and can crash, so only this module calls it."""

import re
import tempfile
from pathlib import Path
from typing import Any, NamedTuple, Self

import numpy as np
from fann2 import libfann

from telemetry.laps.lap import Floats


class Weights(NamedTuple):
    """The weights of a perceptron with one tanh hidden layer and one output. Each neuron's bias is last."""

    hidden: Floats  # shape (hidden neurons, inputs + 1)
    output: Floats

    @classmethod
    def from_flat(cls, values: Floats, hidden_count: int) -> Self:
        return cls(values[: -hidden_count - 1].reshape(hidden_count, -1), values[-hidden_count - 1 :])

    @classmethod
    def from_text(cls, text: bytes) -> Self:
        """Parse a .net file. FANN's loader does not validate sizes or indices, and can crash."""
        # sizes include the bias
        sizes_match = re.search(rb"^layer_sizes=(\d+) (\d+) 2\b", text, re.MULTILINE)
        input_count, hidden_count = (
            (int(size) - 1 for size in sizes_match.groups()) if sizes_match else (0, 0)
        )
        values = np.array([float(weight) for weight in re.findall(rb", (\S+)\)", text.rpartition(b"=")[2])])
        if (
            min(input_count, hidden_count) < 1
            or len(values) != hidden_count * (input_count + 2) + 1
            or not np.isfinite(values).all()
        ):
            raise ValueError(
                f"Expected finite weights for one hidden layer and one output, "
                f"got {len(values)} weights for {input_count} inputs and {hidden_count} hidden neurons."
            )
        return cls.from_flat(values, hidden_count)


def make_initial_weights(input_count: int, hidden_count: int, seed: int) -> Weights:
    return Weights.from_flat(draw_initial_weights(input_count, hidden_count, seed), hidden_count)


def draw_initial_weights(input_count: int, hidden_count: int, seed: int) -> Floats:
    """Draw seeded weights from FANN's default range. A smaller `input_count` gives a prefix of them."""
    return np.random.default_rng(seed).uniform(-0.1, 0.1, hidden_count * (input_count + 2) + 1)


def require_width(inputs: Floats, width: int) -> None:
    if inputs.ndim != 2 or inputs.shape[1] != width:
        raise ValueError(f"Expected rows of {width} inputs, got shape {inputs.shape}.")


class FannNetwork:
    def __init__(self, fann: Any) -> None:
        self._fann = fann
        self.input_count: int = fann.get_num_input()

    @classmethod
    def from_weights(cls, weights: Weights, classifies: bool) -> Self:
        """The output is a sigmoid for a classifier, and otherwise linear."""
        hidden_count, first_hidden = weights.hidden.shape
        fann = libfann.neural_net()
        fann.create_standard_array([first_hidden - 1, hidden_count, 1])
        fann.set_activation_function_hidden(libfann.SIGMOID_SYMMETRIC)
        fann.set_activation_function_output(libfann.SIGMOID if classifies else libfann.LINEAR)
        fann.set_training_algorithm(libfann.TRAIN_RPROP)
        fann.set_train_error_function(libfann.ERRORFUNC_LINEAR)
        for neuron, row in enumerate(weights.hidden.tolist(), first_hidden):
            for source, weight in enumerate(row):
                fann.set_weight(source, neuron, weight)
        for source, weight in enumerate(weights.output.tolist(), first_hidden):
            fann.set_weight(source, first_hidden + hidden_count + 1, weight)
        return cls(fann)

    @property
    def weights(self) -> Weights:
        """Parsed from the saved text, since the binding has no getter for weights."""
        return Weights.from_text(self.to_text())

    def to_text(self) -> bytes:
        with tempfile.NamedTemporaryFile() as file:
            if not self._fann.save(file.name):
                raise OSError(f"FANN could not write to {file.name}")
            return Path(file.name).read_bytes()

    def train(self, inputs: Floats, targets: Floats, epochs: int) -> None:
        """Batch RPROP on the squared error."""
        data = libfann.training_data()
        data.set_train_data(self._to_validated_rows(inputs), targets[:, None].tolist())
        for _ in range(epochs):
            self._fann.train_epoch(data)

    def run(self, inputs: Floats) -> Floats:
        return np.array([self._fann.run(row)[0] for row in self._to_validated_rows(inputs)])

    def _to_validated_rows(self, inputs: Floats) -> list[list[float]]:
        require_width(inputs, self.input_count)
        rows: list[list[float]] = inputs.tolist()
        return rows
