"""A neural network with one hidden layer, trained for all the folds in one batch."""

from dataclasses import dataclass

import numpy as np
from numpy.random import Generator
from scipy.special import expit
from sklearn.neural_network import MLPClassifier, MLPRegressor

from supermice.arrays import Floats, Ints
from supermice.ensemble.estimator import Estimator
from supermice.ensemble.learner import Predictor, Task
from supermice.ensemble.linear import AllFoldsAtOnce
from supermice.ensemble.sharing import CELLS, Scaler, training_weights
from supermice.exceptions import SettingError

#: Beyond this many weights a Gauss-Newton step costs more than it gains, and L-BFGS takes over.
MOST_WEIGHTS = 100


def _with_ones(X: Floats) -> Floats:
    """Give a constant and the predictors as ``(inputs, rows)``."""
    return np.vstack([np.ones(len(X)), X.T])


def _forward(theta: Floats, inputs: Floats, size: int) -> tuple[Floats, Floats]:
    """Give several networks' hidden units, ``(networks, size, rows)``, and their outputs.

    A row of `theta` holds the output's bias, the output's weights and each unit's weights.
    """
    hidden = np.tanh(theta[:, 1 + size :].reshape(-1, len(inputs)) @ inputs)
    hidden = hidden.reshape(len(theta), size, -1)
    return hidden, theta[:, :1] + (theta[:, None, 1 : 1 + size] @ hidden)[:, 0]


def _respond(output: Floats, binary: bool) -> Floats:
    return expit(np.column_stack([-output, output])) if binary else output


@dataclass(frozen=True)
class _Fitted:
    scaler: Scaler
    theta: Floats
    size: int
    binary: bool

    def __call__(self, X: Floats) -> Floats:
        output = _forward(self.theta[None], _with_ones(self.scaler(X)), self.size)[1]
        return _respond(output[0], self.binary)


@dataclass(frozen=True)
class Network(AllFoldsAtOnce):
    """A layer of tanh units and a linear or logistic output, with weight decay.

    Parameters
    ----------
    size : int
        The number of hidden units.
    decay : float
        The ridge penalty on the weights, with the predictors and a numeric target standardised.
    steps : int
        Levenberg-Marquardt steps. With over two classes or 100 weights, scikit-learn's L-BFGS
        runs instead, for five times as many iterations.
    """

    name = "nnet"
    size: int = 3
    decay: float = 0.03
    steps: int = 15

    def __post_init__(self) -> None:
        if self.size < 1 or self.steps < 1 or not self.decay > 0:
            raise SettingError(f"nnet needs a positive size, decay and number of steps: {self}.")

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

        weights = training_weights(task, folds)
        centre, scale = np.zeros((len(weights), 1)), np.ones((len(weights), 1))
        if not binary:
            shares = weights / weights.sum(axis=1, keepdims=True)
            centre = shares @ task.y[:, None]
            scale = np.sqrt((shares * (task.y - centre) ** 2).sum(axis=1, keepdims=True))
        y = np.where(weights > 0, task.y - centre, 0) / np.where(scale > 0, scale, 1)
        batch = max(1, CELLS // (len(start) * len(task.y)))
        batches = [slice(first, first + batch) for first in range(0, len(weights), batch)]
        theta = np.vstack([self._train(start, inputs, y[b], weights[b], binary) for b in batches])
        theta[:, : 1 + self.size] *= scale
        theta[:, :1] += centre

        held_out = _forward(theta, inputs, self.size)[1][folds, np.arange(len(folds))]
        return _Fitted(scaler, theta[-1], self.size, binary), _respond(held_out, binary)

    def _train(
        self, start: Floats, inputs: Floats, y: Floats, weights: Floats, binary: bool
    ) -> Floats:
        """Train one network for each row of `y` and `weights`, by Levenberg-Marquardt."""
        size, (n_sets, n), width = self.size, y.shape, len(start)
        # Single precision halves the time, and a step need not be exact to be a good one.
        inputs, y, weights = (array.astype(np.float32) for array in (inputs, y, weights))
        root, identity = np.sqrt(weights), np.eye(width)
        decay = np.full(width, self.decay)
        decay[0] = decay[1 + size :: len(inputs)] = 0  # The biases are free.
        # The residual is the last row, so that one product gives both the Hessian and the score.
        jacobian = np.empty((n_sets, width + 1, n), dtype=np.float32)
        theta = trial = np.tile(start, (n_sets, 1))
        loss, damping = np.full(n_sets, np.inf), np.full(n_sets, 3e-3 * weights.sum(axis=1))
        gram = np.zeros((n_sets, width, width + 1))
        for step in range(self.steps + 1):
            single = trial.astype(np.float32)
            hidden, output = _forward(single, inputs, size)
            if binary:
                fitted = (0.5 + 0.5 * np.tanh(0.5 * output)).clip(1e-6, 1 - 1e-6)
                spread = np.sqrt(fitted * (1 - fitted))
                scale, residual = root * spread, root * (y - fitted) / spread
                deviance = -2 * np.einsum("si,si->s", weights, np.log(np.abs(1 - y - fitted)))
            else:
                scale, residual = root, root * (y - output)
                deviance = np.einsum("si,si->s", residual, residual)
            trial_loss = deviance + trial**2 @ decay
            better = trial_loss < loss
            theta, loss = np.where(better[:, None], trial, theta), np.fmin(trial_loss, loss)
            if step == self.steps:
                break
            jacobian[:, 0], jacobian[:, -1] = scale, residual
            np.multiply(hidden, scale[:, None], out=jacobian[:, 1 : 1 + size])
            slope = scale[:, None] - hidden * jacobian[:, 1 : 1 + size]
            slope *= single[:, 1 : 1 + size, None]
            for j, column in enumerate(inputs):
                np.multiply(slope, column, out=jacobian[:, 1 + size + j : -1 : len(inputs)])
            gram[better] = (jacobian[:, :-1] @ jacobian.swapaxes(1, 2))[better]
            damping = np.maximum(damping * np.where(better, 0.3, 6), 1e-6 * n)
            hessian = gram[:, :, :-1] + identity * (decay + damping[:, None])[:, None]
            score = gram[:, :, -1] - decay * theta
            trial = theta + np.linalg.solve(hessian, score[:, :, None])[:, :, 0]
        return theta

    def _quasi_newton(self, task: Task, folds: Ints, rng: Generator) -> tuple[Predictor, Floats]:
        model = (MLPClassifier if task.n_classes else MLPRegressor)(
            (self.size,), "tanh", solver="lbfgs", alpha=self.decay, max_iter=5 * self.steps
        )
        return Estimator(model, standardise=True).cross_fit(task, folds, rng)
