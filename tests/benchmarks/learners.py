"""Our own learners beside scikit-learn's: ``python -m tests.benchmarks.learners``.

Each is cross-fitted in ten folds, as the Super Learner does. The risk is the held-out squared error
or log loss.
"""

import time
import warnings

import numpy as np
import pandas as pd
from sklearn.linear_model import LassoCV, LinearRegression, LogisticRegression, LogisticRegressionCV
from sklearn.neural_network import MLPClassifier, MLPRegressor
from threadpoolctl import threadpool_limits

from supermice import Task
from supermice.ensemble.estimator import Estimator
from supermice.ensemble.linear import GLM
from supermice.ensemble.network import Network
from supermice.ensemble.shrinkage import Lasso

REPEATS = 3
MLP = {"hidden_layer_sizes": 4, "activation": "tanh", "solver": "lbfgs", "alpha": 0.03}
L1 = {"Cs": 20, "l1_ratios": [1], "solver": "liblinear", "scoring": "neg_log_loss"}
#: Ours, and scikit-learn's for numbers and for two classes, with the same size and grid.
PAIRS = {
    "nnet": (Network(), MLPRegressor(**MLP, max_iter=80), MLPClassifier(**MLP, max_iter=80)),
    "lasso": (Lasso(), LassoCV(alphas=20), LogisticRegressionCV(**L1)),
    "glm": (GLM(), LinearRegression(), LogisticRegression(C=100)),
}


def task(binary, rng, n=1000, p=8):
    X = rng.normal(size=(n, p))
    y = X[:, 0] + np.sin(2 * X[:, 1]) + X[:, 2] * X[:, 3] + rng.normal(size=n)
    return Task(1.0 * (y > 0) if binary else y, X, np.ones(n), 2 * binary)


def measure(learner, binary, seed):
    rng = np.random.default_rng(seed)
    own = task(binary, rng)
    start = time.process_time()
    held_out = learner.cross_fit(own, np.arange(len(own.y)) % 10, rng)[1]
    seconds = time.process_time() - start
    if binary:
        return 1000 * seconds, -np.log(np.where(own.y, *held_out.T[::-1]).clip(1e-9)).mean()
    return 1000 * seconds, np.mean((own.y - held_out) ** 2)


def main():
    warnings.simplefilter("ignore")
    rows = {}
    for name, (ours, *theirs) in PAIRS.items():
        for binary, other in enumerate(theirs):
            runs = [
                [*measure(ours, binary, seed), *measure(Estimator(other), binary, seed)]
                for seed in range(REPEATS)
            ]
            rows[name, ["numeric", "binary"][binary]] = np.median(runs, axis=0)
    table = pd.DataFrame(rows, ["ms", "risk", "their ms", "their risk"]).T
    print(table.assign(speed=table["their ms"] / table["ms"]).round(3))


if __name__ == "__main__":
    with threadpool_limits(1):
        main()
