"""``MICEImputer`` beside IterativeImputer and miceforest, on real frames with 20% of cells blank.

``python -m tests.benchmarks.new_rows`` prints the error of a prediction after imputation, how far
the draws are from those of ``ignore=``, and the time of ``transform``.
"""

import time
import warnings
from functools import partial

import miceforest
import numpy as np
import pandas as pd
from scipy.stats import ks_2samp
from sklearn.ensemble import HistGradientBoostingRegressor
from sklearn.experimental import enable_iterative_imputer  # noqa: F401
from sklearn.impute import IterativeImputer
from sklearn.linear_model import RidgeCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from threadpoolctl import threadpool_limits

from supermice import MICEData, MICEImputer
from tests.validation.real_populations import SEEN, frame_of

NAMES = ["diamonds", "computers", "houses", "pollution", "colleges", "benefits"]
SPLITS = 3


def split(name, seed, most=2000):
    """Give the predictors with holes and the outcome, for training and for testing."""
    rng, frame = np.random.default_rng(seed), frame_of(SEEN[name]).select_dtypes("number")
    frame = frame.sample(min(most, len(frame)), random_state=seed).astype(float)
    frame = frame.reset_index(drop=True)
    X, y, cut = frame.iloc[:, 1:], np.arcsinh(frame.iloc[:, 0]), len(frame) * 2 // 3
    X = X.mask(rng.random(X.shape) < 0.2)
    return X[:cut], y[:cut], X[cut:].reset_index(drop=True), y[cut:]


def forest(train):
    kernel = miceforest.ImputationKernel(train, random_state=0)
    kernel.mice(5, num_threads=1)
    return lambda new: kernel.impute_new_data(new).complete_data()


IMPUTERS = {
    "supermice": lambda train: MICEImputer(random_state=0).fit(train).transform,
    "IterativeImputer": lambda train: IterativeImputer(random_state=0).fit(train).transform,
    "miceforest": forest,
}


def prediction_errors(name, seed):
    train, y, test, truth = split(name, seed)
    for label, fit in IMPUTERS.items():
        transform = fit(train)
        X, new = transform(train), transform(test)
        for model in make_pipeline(StandardScaler(), RidgeCV()), HistGradientBoostingRegressor():
            error = np.sqrt(np.mean((model.fit(X, y).predict(new) - truth) ** 2))
            yield name, label, error / y.std()


def distances(name):
    """Give the mean Kolmogorov distance from the draws of ``ignore=``: ours, and a rerun's."""
    train, _, test, _ = split(name, 0)
    both = pd.concat([train, test], ignore_index=True)
    first, second = (
        MICEData(both, ignore=both.index >= len(train), rng=seed).generate() for seed in (1, 2)
    )
    own = MICEImputer(random_state=0).fit(train).sample(test)

    def cells(sets, column):
        return sets.imputed(column).to_numpy()[-test[column].isna().sum() :].ravel()

    return [
        np.mean([ks_2samp(cells(first, c), cells(other, c)).statistic for c in test])
        for other in (own, second)
    ]


def seconds(function):
    times = []
    while sum(times) < 1 or len(times) < 2:
        start = time.process_time()
        function()
        times.append(time.process_time() - start)
    return min(times)


def main():
    rows = [row for n in NAMES for seed in range(SPLITS) for row in prediction_errors(n, seed)]
    errors = pd.DataFrame(rows, columns=["frame", "imputer", "error"])
    print(errors.pivot_table("error", "frame", "imputer", margins=True).round(3))
    print(pd.DataFrame(map(distances, NAMES), NAMES, ["MICEImputer", "ignore= again"]).round(3))
    train, _, test, _ = split("houses", 0)
    transforms = {label: IMPUTERS[label](train) for label in ("supermice", "miceforest")}
    for n in 1, 100_000:
        new = test[test.isna().sum(axis=1) == 2] if n == 1 else test
        new = new.sample(n, replace=True, random_state=0).reset_index(drop=True)
        print(n, {label: seconds(partial(own, new)) for label, own in transforms.items()})


if __name__ == "__main__":
    with threadpool_limits(1), warnings.catch_warnings(action="ignore"):
        main()
