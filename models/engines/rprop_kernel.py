"""The fast engine: FANN's network and RPROP in float32, vectorised over examples.

It reproduces FANN exactly: steepness 0.5, gradients from clipped activations, and a positive step for a
weight whose gradient changes sign. Weights are flat and in FANN's order: each hidden neuron's, then the
output's, with each bias last.
"""

from typing import Any, Self

import numpy as np
from numba import njit
from numpy.typing import NDArray

from models.engines.fann import FannNetwork, Weights, require_width
from models.engines.simd import ACCUMULATOR_WIDTH, LANES, add_products, clip, load, pop_sum, store
from telemetry.jit import compile_cached
from telemetry.laps.lap import Floats

Float32Array = NDArray[np.float32]

STEEPNESS = 0.5
INITIAL_STEP, MIN_STEP, MAX_STEP = np.float32(0.1), np.float32(0.0001), np.float32(50)
INCREASE_FACTOR, DECREASE_FACTOR = np.float32(1.2), np.float32(0.5)
MAX_WEIGHT = np.float32(1500)


class FastNetwork:
    """A replacement for `FannNetwork` in fits that are not saved, such as cross-validation folds."""

    def __init__(self, weights: Weights, classifies: bool) -> None:
        self._weights = np.append(weights.hidden, weights.output).astype(np.float32)
        self._hidden_count, self.input_count = len(weights.hidden), weights.hidden.shape[1] - 1
        self._classifies = classifies

    @classmethod
    def from_weights(cls, weights: Weights, classifies: bool) -> Self:
        return cls(weights, classifies)

    @property
    def weights(self) -> Weights:
        return Weights.from_flat(self._weights.astype(float), self._hidden_count)

    def to_text(self) -> bytes:
        return FannNetwork.from_weights(self.weights, self._classifies).to_text()

    def train(self, inputs: Floats, targets: Floats, epochs: int) -> None:
        require_width(inputs, self.input_count)
        inputs, targets = np.ascontiguousarray(inputs, float), np.ascontiguousarray(targets, float)
        train_network(
            self._weights, self._hidden_count, self._classifies, inputs, targets.reshape(len(inputs)), epochs
        )

    def run(self, inputs: Floats) -> Floats:
        require_width(inputs, self.input_count)
        return run_network(
            self._weights, self._hidden_count, self._classifies, np.ascontiguousarray(inputs, float)
        )


@compile_cached()
def train_network(
    weights: Float32Array, hidden_count: int, classifies: bool, inputs: Floats, targets: Floats, epochs: int
) -> None:
    """Changes `weights` in place."""
    blocks, target_blocks = _to_blocks(inputs), _to_blocks(targets.reshape(-1, 1))
    activations = np.ones((hidden_count + 1, LANES), np.float32)
    sums = np.zeros((len(weights), ACCUMULATOR_WIDTH), np.float32)
    gradients, previous_gradients = np.zeros_like(weights), np.zeros_like(weights)
    steps = np.full_like(weights, INITIAL_STEP)
    width = inputs.shape[1] + 1
    first_output = hidden_count * width
    for _ in range(epochs):
        for block in range(len(blocks) // width):
            block_start = block * width
            output = _run_forward_pass(weights, blocks, block_start, width, activations, classifies)
            # The bias input is 1 for an example and 0 for padding. Constant factors are left out of the
            # gradients, since RPROP uses only their signs.
            error = (load(target_blocks, 2 * block) - output) * load(blocks, block_start + width - 1)
            if classifies:
                output = clip(output, 0.01, 0.99)
                error = error * output * (1 - output)
            for neuron in range(hidden_count + 1):
                add_products(sums, first_output + neuron, error, load(activations, neuron))
            for neuron in range(hidden_count):
                activation = clip(load(activations, neuron), -0.98, 0.98)
                delta = error * weights[np.uintp(first_output + neuron)] * (1 - activation * activation)
                for column in range(width):
                    add_products(sums, neuron * width + column, delta, load(blocks, block_start + column))
        for index in range(len(weights)):
            gradients[index] = pop_sum(sums, index)
        _update_weights(weights, gradients, previous_gradients, steps)


@compile_cached()
def run_network(weights: Float32Array, hidden_count: int, classifies: bool, inputs: Floats) -> Floats:
    blocks, width = _to_blocks(inputs), inputs.shape[1] + 1
    activations = np.ones((hidden_count + 1, LANES), np.float32)
    outputs = np.empty((len(blocks) // width, LANES), np.float32)
    for block in range(len(outputs)):
        store(
            outputs, block, _run_forward_pass(weights, blocks, block * width, width, activations, classifies)
        )
    return outputs.ravel()[: len(inputs)].astype(np.float64)


@njit(inline="always")
def _run_forward_pass(
    weights: Float32Array,
    blocks: Float32Array,
    block_start: int,
    width: int,
    activations: Float32Array,
    classifies: bool,
) -> Any:
    hidden_count = len(activations) - 1
    for neuron in range(hidden_count):
        store(
            activations,
            neuron,
            _compute_tanh(_compute_weighted_sum(weights, neuron * width, blocks, block_start, width)),
        )
    output = _compute_weighted_sum(weights, hidden_count * width, activations, 0, hidden_count + 1)
    return 0.5 + 0.5 * _compute_tanh(output) if classifies else output


@njit(inline="always")
def _compute_weighted_sum(
    weights: Float32Array, first_weight: int, matrix: Float32Array, first_row: int, count: int
) -> Any:
    result = weights[np.uintp(first_weight)] * load(matrix, first_row)
    for index in range(1, count):
        result = result + weights[np.uintp(first_weight + index)] * load(matrix, first_row + index)
    return STEEPNESS * result


@njit(inline="always")
def _compute_tanh(x: Any) -> Any:
    """Lambert's continued fraction to nine terms, clipped where it reaches 1. The error is below 1e-5."""
    x = clip(x, -6.297, 6.297)
    square = x * x
    numerator = (((square + 990) * square + 135135) * square + 4729725) * square + 34459425
    denominator = (((45 * square + 13860) * square + 945945) * square + 16216200) * square + 34459425
    return x * numerator / denominator


@njit()
def _update_weights(
    weights: Float32Array, gradients: Float32Array, previous_gradients: Float32Array, steps: Float32Array
) -> None:
    for index in range(len(weights)):
        sign_changed = gradients[index] * previous_gradients[index] < 0
        step = min(
            max(steps[index], MIN_STEP) * (DECREASE_FACTOR if sign_changed else INCREASE_FACTOR), MAX_STEP
        )
        gradient = np.float32(0) if sign_changed else gradients[index]
        new_weight = weights[index] + (-step if gradient < 0 else step)
        weights[index] = min(max(new_weight, -MAX_WEIGHT), MAX_WEIGHT)
        steps[index], previous_gradients[index] = step, gradient


@njit()
def _to_blocks(rows: Floats) -> Float32Array:
    """Transpose `rows` into blocks of LANES rows: a vector per column, then the bias. Pad with zeros."""
    row_count, width = rows.shape
    blocks = np.zeros((-(-row_count // LANES) * (width + 1), LANES), np.float32)
    for row in range(row_count):
        block_start, lane = row // LANES * (width + 1), row % LANES
        for column in range(width):
            blocks[block_start + column, lane] = rows[row, column]
        blocks[block_start + width, lane] = 1
    return blocks
