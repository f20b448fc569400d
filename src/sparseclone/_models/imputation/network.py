"""Logistic regression with one small hidden layer."""

from typing import NamedTuple

import numba
import numpy as np
from fast_array_utils.numba import njit
from scipy.special import expit

from ..._types import Floats
from ..threads import one_blas_thread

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

    def predict(self, features: Floats) -> Floats:
        """Return one probability per row. It does not depend on the other rows, down to the last bit."""
        return _predict(features, *self)


@njit
def _predict(features: Floats, weights: Floats, bias: Floats, output: Floats) -> Floats:
    chance = np.empty(len(features), np.float32)
    for task in numba.prange(-(-len(features) // _ROWS_PER_TASK)):
        units = np.empty(len(bias), np.float32)
        for row in range(task * _ROWS_PER_TASK, min((task + 1) * _ROWS_PER_TASK, len(features))):
            for unit in range(len(units)):
                units[unit] = bias[unit]
            for feature in range(len(weights)):
                value = features[row, feature]
                for unit in range(len(units)):
                    units[unit] += value * weights[feature, unit]
            logit = units[0] * output[0]
            for unit in range(1, len(units)):
                logit += max(units[unit], np.float32(0)) * output[unit]
            chance[row] = 1 / (1 + np.exp(-min(max(logit, -10.0), 10.0)))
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
