"""A neural network with one hidden layer, trained for all the folds in one batch."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray
from scipy.special import expit
from sklearn.neural_network import MLPClassifier, MLPRegressor

from supermice.arrays import Floats, Ints
from supermice.ensemble.estimator import Estimator
from supermice.ensemble.learner import Predictor, Task
from supermice.ensemble.linear import AllFoldsAtOnce
from supermice.ensemble.sharing import CELLS, Scaler, training_weights
from supermice.exceptions import SettingError, check_count

#: Beyond this many weights a Gauss-Newton step costs more than it gains, and L-BFGS takes over.
MOST_WEIGHTS = 100


def _single(array: Floats) -> NDArray[Any]:
    return array.astype(np.float32)


def _with_ones(X: Floats) -> Floats:
    """Give a constant and the predictors as ``(inputs, rows)``."""
    return np.vstack([np.ones(len(X)), X.T])


def _hidden(theta: Floats, inputs: Floats, size: int) -> Floats:
    """Give several networks' hidden units, ``(networks, size, rows)``.

    A row of `theta` holds the output's bias, the output's weights and each unit's weights.
    """
    hidden = np.tanh(theta[:, 1 + size :].reshape(-1, len(inputs)) @ inputs)
    return hidden.reshape(len(theta), size, inputs.shape[1])


def _output(theta: Floats, hidden: Floats) -> Floats:
    return theta[:, :1] + (theta[:, None, 1 : 1 + hidden.shape[1]] @ hidden)[:, 0]


def _respond(output: Floats, binary: bool) -> Floats:
    return expit(np.column_stack([-output, output])) if binary else output


@dataclass(frozen=True)
class _Fitted:
    scaler: Scaler
    theta: Floats
    size: int
    binary: bool

    def __call__(self, X: Floats) -> Floats:
        hidden = _hidden(self.theta, _with_ones(self.scaler(X)), self.size)
        return _respond(_output(self.theta, hidden)[0], self.binary)


class _Batch:
    """The losses and derivatives of several networks, each with its own targets and weights.

    Single precision halves the time, and a step need not be exact to be a good one.
    """

    def __init__(
        self, inputs: Floats, y: Floats, weights: Floats, size: int, decay: Floats, binary: bool
    ) -> None:
        self.inputs, self.y, self.root = _single(inputs), _single(y), _single(np.sqrt(weights))
        self.size, self.ridge, self.binary = size, np.diag(decay[: 1 + size]), binary
        # The residual is the last row, so that one product gives both the Hessian and the score.
        self.jacobian = np.empty((len(y), len(decay) + 1, y.shape[1]), dtype=np.float32)

    def evaluate(self, theta: Floats, sets: Ints) -> Floats:
        """Give the deviances. For a numeric target, first put the best output layer in `theta`."""
        y, root, jacobian = self.y[sets], self.root[sets], self.jacobian[: len(sets)]
        outer = 1 + self.size
        self.hidden = hidden = _hidden(_single(theta), self.inputs, self.size)
        if self.binary:
            fitted = 0.5 + 0.5 * np.tanh(0.5 * _output(_single(theta), hidden))
            fitted = fitted.clip(1e-6, 1 - 1e-6)
            spread = np.sqrt(fitted * (1 - fitted))
            jacobian[:, 0], jacobian[:, -1] = root * spread, root * (y - fitted) / spread
            np.multiply(hidden, jacobian[:, :1], out=jacobian[:, 1:outer])
            return -2 * np.einsum("si,si->s", root * root, np.log(np.abs(1 - y - fitted)))
        # Solving the linear layer exactly (variable projection) saves about half the steps.
        jacobian[:, 0], jacobian[:, outer] = root, root * y
        np.multiply(hidden, root[:, None], out=jacobian[:, 1:outer])
        normal = jacobian[:, :outer] @ jacobian[:, : outer + 1].swapaxes(1, 2)
        theta[:, :outer] = np.linalg.solve(normal[..., :-1] + self.ridge, normal[..., -1:])[..., 0]
        jacobian[:, -1] = residual = root * (y - _output(_single(theta), hidden))
        return np.einsum("si,si->s", residual, residual)

    def gram(self, theta: Floats) -> Floats:
        """Give the Gauss-Newton Hessians, with the scores as a last column, after `evaluate`."""
        jacobian, outer = self.jacobian[: len(theta)], 1 + self.size
        slope = jacobian[:, :1] - self.hidden * jacobian[:, 1:outer]
        slope *= _single(theta[:, 1:outer, None])
        for j, column in enumerate(self.inputs):
            np.multiply(slope, column, out=jacobian[:, outer + j : -1 : len(self.inputs)])
        return (jacobian[:, :-1] @ jacobian.swapaxes(1, 2)).astype(float)


@dataclass(frozen=True)
class Network(AllFoldsAtOnce):
    """A layer of tanh units and a linear or logistic output, with weight decay.

    Parameters
    ----------
    size : int
        The number of hidden units.
    decay : float
        The ridge penalty on the weights, with the predictors and a numeric target standardized.
    steps : int
        The most Levenberg-Marquardt steps. With over two classes or 100 weights,
        scikit-learn's L-BFGS runs instead, for four times as many iterations.
    """

    name = "nnet"
    size: int = 4
    decay: float = 0.03
    steps: int = 20

    def __post_init__(self) -> None:
        check_count("size", self.size)
        check_count("steps", self.steps)
        if not self.decay > 0:
            raise SettingError(f"nnet needs a positive decay, not {self.decay!r}.")

    def cross_fit(self, task: Task, folds: Ints, rng: Generator) -> tuple[Predictor, Floats]:
        scaler, binary = Scaler.of(task.X), task.n_classes == 2
        inputs = _with_ones(scaler(task.X))
        if task.n_classes > 2 or 1 + self.size * (len(inputs) + 1) > MOST_WEIGHTS:
            return self._quasi_newton(task, folds, rng)
        # Every set starts from the same random units. Starting the folds from the fit to the
        # whole would be quicker, but would show them their held-out rows.
        units = rng.standard_normal((self.size, len(inputs))) * 0.7
        units[:, 1:] /= np.sqrt(max(len(inputs) - 1, 1))
        start = np.append(np.zeros(1 + self.size), units)

        weights = training_weights(task.weights, folds)
        center, scale = np.zeros((len(weights), 1)), np.ones((len(weights), 1))
        if not binary:
            shares = weights / weights.sum(axis=1, keepdims=True)
            center = shares @ task.y[:, None]
            scale = np.sqrt((shares * (task.y - center) ** 2).sum(axis=1, keepdims=True))
        y = np.where(weights > 0, task.y - center, 0) / np.where(scale > 0, scale, 1)
        batch = max(1, CELLS // (len(start) * len(task.y)))
        batches = [slice(first, first + batch) for first in range(0, len(weights), batch)]
        theta = np.vstack([self._train(start, inputs, y[b], weights[b], binary) for b in batches])
        theta[:, : 1 + self.size] *= scale
        theta[:, :1] += center

        held_out = _output(theta, _hidden(theta, inputs, self.size))[folds, np.arange(len(folds))]
        return _Fitted(scaler, theta[-1:], self.size, binary), _respond(held_out, binary)

    def _train(
        self, start: Floats, inputs: Floats, y: Floats, weights: Floats, binary: bool
    ) -> Floats:
        """Train one network for each row of `y` and `weights`, by Levenberg-Marquardt."""
        (n_sets, n), width = y.shape, len(start)
        decay = np.full(width, self.decay)
        decay[0] = decay[1 + self.size :: len(inputs)] = 0  # The biases are free.
        # An output layer that is solved exactly needs next to no damping.
        damped = np.diag(np.where(binary | (np.arange(width) > self.size), 1, 1e-3))
        batch = _Batch(inputs, y, weights, self.size, decay, binary)

        theta, live = np.tile(start, (n_sets, 1)), np.arange(n_sets)
        trial, gram = theta.copy(), np.zeros((n_sets, width, width + 1))
        loss, earlier = np.full((2, n_sets), np.inf)
        damping = 0.03 * weights.sum(axis=1)
        for step in range(self.steps + 1):
            deviance = batch.evaluate(trial, live)
            trial_loss = deviance + trial**2 @ decay
            better = trial_loss < loss[live]
            moved = live[better]
            gain = (earlier[live] - trial_loss) * (1 if binary else n / (deviance + 1e-4 * n))
            theta[moved], earlier[moved] = trial[better], loss[moved]
            loss[moved] = trial_loss[better]
            damping[live] = np.maximum(damping[live] * np.where(better, 0.3, 6), 1e-6 * n)
            # Stop when two steps have gained less deviance than a few useless weights would, or
            # less than 2% of the squared error.
            live = live[~better | (gain >= max(10, 0.02 * n))]
            if step == self.steps or not len(live):
                break
            gram[moved] = batch.gram(trial)[better]
            hessian = gram[live, :, :-1] + np.diag(decay) + damping[live, None, None] * damped
            score = gram[live, :, -1] - decay * theta[live]
            trial = theta[live] + np.linalg.solve(hessian, score[:, :, None])[:, :, 0]
        return theta

    def _quasi_newton(self, task: Task, folds: Ints, rng: Generator) -> tuple[Predictor, Floats]:
        model = (MLPClassifier if task.n_classes else MLPRegressor)(
            hidden_layer_sizes=self.size,
            activation="tanh",
            solver="lbfgs",
            alpha=self.decay,
            max_iter=4 * self.steps,
        )
        return Estimator(model).cross_fit(task, folds, rng)
