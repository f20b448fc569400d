"""Logistic regression with one small hidden layer."""

from typing import NamedTuple

import numba
import numpy as np
from fast_array_utils.numba import njit
from scipy.special import expit

from ..._utils.types import Floats
from ..core.threads import one_blas_thread

N_HIDDEN = 31
N_STEPS = 2500
BATCH = 256
LEARNING_RATE = 0.02
#: The precision of the normal prior on each weight.
PRECISION = 5.0
_ROWS_PER_TASK = 1024


class Network(NamedTuple):
    """Unit 0 goes to the output as it is, which is plain logistic regression; the other units are rectified."""

    weights: Floats  #: Features × units.
    bias: Floats
    output: Floats

    def begin(self, shared: Floats) -> Floats:
        """Return rows × units from the first features, which many cells share."""
        return _begin(shared, self.weights[: shared.shape[1]], self.bias)

    def finish(self, units: Floats, own: Floats, level: float) -> Floats:
        """Add the other features, of which the last is the same in all rows, and return one probability per row.

        It does not depend on the other rows, down to the last bit.
        """
        return _finish(units, own, self.weights[-1 - own.shape[1] : -1], level * self.weights[-1], self.output)


@numba.njit(cache=True, fastmath={"contract"})
def _add_features(units: Floats, features: Floats, weights: Floats) -> None:
    # Four features at a time spare three of four loads and stores of the units.
    fours = len(weights) // 4 * 4
    for feature in range(0, fours, 4):
        a, b, c, d = features[feature], features[feature + 1], features[feature + 2], features[feature + 3]
        for unit in range(len(units)):
            two = units[unit] + a * weights[feature, unit] + b * weights[feature + 1, unit]
            units[unit] = two + c * weights[feature + 2, unit] + d * weights[feature + 3, unit]
    for feature in range(fours, len(weights)):
        value = features[feature]
        for unit in range(len(units)):
            units[unit] += value * weights[feature, unit]


@numba.njit(cache=True)
def _begin(features: Floats, weights: Floats, bias: Floats) -> Floats:
    units = np.empty((len(features), len(bias)), np.float32)
    for row in range(len(features)):
        for unit in range(len(bias)):
            units[row, unit] = bias[unit]
        _add_features(units[row], features[row], weights)
    return units


@numba.njit(cache=True, fastmath={"reassoc", "nsz"})
def _logit(units: Floats, output: Floats) -> float:
    logit = min(units[0], np.float32(0)) * output[0]
    for unit in range(len(units)):
        logit += max(units[unit], np.float32(0)) * output[unit]
    return logit


@njit
def _finish(begun: Floats, features: Floats, weights: Floats, offset: Floats, output: Floats) -> Floats:
    chance = np.empty(len(features), np.float32)
    for task in numba.prange(-(-len(features) // _ROWS_PER_TASK)):
        units = np.empty(len(output), np.float32)
        for row in range(task * _ROWS_PER_TASK, min((task + 1) * _ROWS_PER_TASK, len(features))):
            for unit in range(len(units)):
                units[unit] = begun[row, unit] + offset[unit]
            _add_features(units, features[row], weights)
            chance[row] = 1 / (1 + np.exp(-min(max(_logit(units, output), -10.0), 10.0)))
    return chance


def train(features: Floats, targets: Floats, rng: np.random.Generator) -> Network:
    """Minimise the log loss and the weights' penalty by Adam, with a step size that falls to zero."""
    n_rows, n_features = features.shape
    weights = rng.standard_normal((n_features, N_HIDDEN + 1), np.float32) / n_features**0.5
    weights[:, 0] = 0
    network = Network(weights, np.zeros(N_HIDDEN + 1, np.float32), np.zeros(N_HIDDEN + 1, np.float32))
    network.output[0] = 1
    moments = [(np.zeros_like(parameter), np.zeros_like(parameter)) for parameter in network]
    with one_blas_thread():
        for step in range(N_STEPS):
            rows = rng.integers(n_rows, size=BATCH)
            batch = features[rows]
            units = batch @ network.weights + network.bias
            active = units > 0
            active[:, 0] = True
            units *= active
            error = (expit(units @ network.output) - targets[rows]) / BATCH
            back = np.outer(error, network.output) * active
            gradients = (batch.T @ back, back.sum(axis=0), error @ units)
            for parameter, (mean, square), gradient in zip(network, moments, gradients, strict=True):
                gradient += parameter * (PRECISION / n_rows)
                mean += 0.1 * (gradient - mean)
                square += 0.01 * (gradient**2 + 1e-16 - square)
                parameter -= LEARNING_RATE * (1 - step / N_STEPS) * mean / np.sqrt(square)
                parameter[np.abs(parameter) < 1e-12] = 0  # Subnormal numbers are many times slower to multiply.
            network.output[0] = 1
    return network
