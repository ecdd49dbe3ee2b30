"""Each proper method but the Super Learner, in a scenario that suits it.

``python -m tests.validation.toolbox`` runs the study; see `tests.validation.runner`.
"""

from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd
from scipy.special import expit, ndtr, ndtri

from supermice import MICEData
from tests.validation import populations
from tests.validation.populations import blank
from tests.validation.runner import Cell, Scenario, main

N, RATE, REPLICATES = 300, 0.4, 200
CLUSTER_SIZE = 6


def impute(frame, method, rng, column="x2", dtype=None, **options):
    """Set the method of the one incomplete column. Single-level methods do not see the clusters."""
    if dtype is not None:
        frame = frame.astype({column: dtype})
    aside = [] if method.startswith(("2l", "superlearner")) or "g" not in frame else ["g"]
    data = MICEData(frame, method={column: method}, passthrough=aside, rng=rng)
    data.set_imputer(column, **({} if aside else options))
    return data


def with_x2(x1, x2, rate, rng, effects=None):
    y = x1 + (x2 if effects is None else np.array(effects)[x2]) + rng.normal(size=len(x1))
    return {"y": y, "x1": x1, "x2": 1.0 * x2}, {"x2": blank(ndtr(x1), rate, rng)}


def three_normal(n, rate, rng):
    """x2 goes missing where x1 is high and y, at half the rate, where it is low."""
    x1 = rng.normal(size=n)
    columns, gaps = with_x2(x1, 0.5 * x1 + rng.normal(size=n), rate, rng)
    gaps["y"] = blank(ndtr(-x1), rate / 2, rng)
    return columns, gaps


def binary(n, rate, rng):
    x1 = rng.normal(size=n)
    return with_x2(x1, rng.random(n) < expit(x1 - 0.5), rate, rng)


def nominal(n, rate, rng):
    """x1 is normal within each class."""
    x2 = rng.choice(3, n, p=[0.4, 0.35, 0.25])
    return with_x2(0.5 * (x2 - 1) + rng.normal(size=n), x2, rate, rng, [0, 1, -1])


def ordered(n, rate, rng):
    x1 = rng.normal(size=n)
    x2 = np.digitize(x1 + rng.logistic(size=n), [-1, 0, 1.2])
    return with_x2(x1, x2, rate, rng, [0, 0.5, 1, 1.5])


def steps(n, rate, rng):
    """x2 jumps where both x1 and z are positive."""
    x1, z = rng.normal(size=(2, n))
    columns, gaps = with_x2(x1, 2 * ((x1 > 0) & (z > 0)) + rng.normal(size=n), rate, rng)
    return {**columns, "z": z}, gaps


def outcome(draw, n, rate, rng):
    """y depends on x1 and on an auxiliary z, and goes missing with z."""
    x1, z = rng.normal(size=(2, n))
    return {"y": draw(0.4 * (x1 + z), rng), "x1": x1, "z": z}, {"y": blank(ndtr(z), rate, rng)}


def poisson(index, rng):
    return 1.0 * rng.poisson(np.exp(0.5 + index))


def overdispersed(index, rng):
    return 1.0 * rng.negative_binomial(2, 2 / (2 + np.exp(0.5 + index)))


def semicontinuous(index, rng):
    amount = np.exp(0.5 * index + 0.5 * rng.normal(size=len(index)))
    return (rng.random(len(index)) < expit(0.5 + 2 * index)) * amount


def truncated(index, rng):
    """A normal around twice the index, given that it is above zero."""
    return 2 * index - ndtri(rng.random(len(index)) * ndtr(2 * index))


def top_coded(n, rate, rng):
    """y is known only to exceed a limit, in a share `rate` of the rows."""
    x1 = rng.normal(size=n)
    y, limit = x1 + rng.normal(size=n), -(2**0.5) * ndtri(rate)
    low = np.where(y > limit, limit, np.nan)
    return {"y": y, "x1": x1, "low": low}, {"y": y > limit}


def banded(n, rate, rng):
    """No x2 is exact: each is in one of four bands, two of them open."""
    x1 = rng.normal(size=n)
    columns, _ = with_x2(x1, 0.5 * x1 + rng.normal(size=n), rate, rng)
    edges = np.array([np.nan, -1, 0, 1, np.nan])
    band = np.digitize(columns["x2"], edges[1:-1])
    return {**columns, "low": edges[band], "high": edges[band + 1]}, {"x2": np.ones(n, bool)}


def shared(n, rng):
    """One standard normal for each cluster."""
    return rng.normal(size=n // CLUSTER_SIZE).repeat(CLUSTER_SIZE)


def in_clusters(x1, x2, rng, slope=1):
    n = len(x1)
    y = slope * x1 + x2 + 0.7 * shared(n, rng) + rng.normal(size=n)
    return {"y": y, "x1": x1, "x2": 1.0 * x2, "g": np.arange(n) // CLUSTER_SIZE}


def clustered_predictor(n, rate, rng):
    x1 = rng.normal(size=n)
    x2 = 0.5 * x1 + shared(n, rng) + rng.normal(size=n)
    return in_clusters(x1, x2, rng), {"x2": blank(ndtr(x1), rate, rng)}


def clustered_binary(n, rate, rng):
    x1 = rng.normal(size=n)
    x2 = 0.5 * x1 + shared(n, rng) + rng.normal(size=n) > 0.5
    return in_clusters(x1, x2, rng), {"x2": blank(ndtr(x1), rate, rng)}


def random_slopes(n, rate, rng):
    """x2 belongs to the cluster. y is missing, in a tenth of the clusters wholly so."""
    x1 = rng.normal(size=n)
    columns = in_clusters(x1, shared(n, rng), rng, 1 + 0.5 * shared(n, rng))
    return columns, {"y": blank(ndtr(x1), rate - 0.1, rng) | (ndtr(shared(n, rng)) < 0.1)}


def cluster_level(n, rate, rng, cut=False):
    between, own = shared(n, rng), shared(n, rng)
    x2 = 0.5 * between + own
    columns = in_clusters(between + rng.normal(size=n), x2 > 0 if cut else x2, rng)
    return columns, {"x2": ndtr(shared(n, rng)) < rate}


def least_squares_truth(make):
    """The regression of y on x1 in a million complete rows, good to about 0.002."""
    columns, _ = make(10**6, 0, np.random.default_rng(0))
    return dict(zip(["x1", "Intercept"], np.polyfit(columns["x1"], columns["y"], 1), strict=True))


def of_outcome(draw, **options):
    make, robust = partial(outcome, draw), {"fit_kwds": {"cov_type": "HC3"}}
    imputer = partial(impute, column="y", **options)
    truth = least_squares_truth(make)
    return Scenario(draw.__name__, make, truth, "y ~ x1", impute=imputer, options=robust)


def of_clusters(name, make, **options):
    groups = {"groups": np.arange(N) // CLUSTER_SIZE}
    robust = {"fit_kwds": {"cov_type": "cluster", "cov_kwds": groups}}
    return Scenario(name, make, impute=partial(impute, groups="g", **options), options=robust)


def of_classes(make, effects, is_ordered):
    dtype = pd.CategoricalDtype(np.arange(1.0 + len(effects)), is_ordered)
    truth = {"x1": 1} | {f"C(x2)[T.{k + 1.0}]": effect for k, effect in enumerate(effects)}
    return Scenario(
        make.__name__, make, truth, "y ~ x1 + C(x2)", impute=partial(impute, dtype=dtype)
    )


SINGLE_LEVEL = [
    (Scenario("linear", populations.linear), ["norm", "norm.boot", "pmm", "norm.nob"]),
    (Scenario("three_normal", three_normal), ["joint"]),
    (Scenario("binary", binary), ["logreg", "logreg.boot"]),
    (of_classes(nominal, [1, -1], False), ["polyreg", "lda"]),
    (of_classes(ordered, [0.5, 1, 1.5], True), ["polr"]),
    (Scenario("steps", steps), ["cart", "rf"]),
    (of_outcome(poisson), ["poisson"]),
    (of_outcome(overdispersed), ["negbin"]),
    (of_outcome(semicontinuous), ["twopart"]),
    (
        replace(of_outcome(semicontinuous, amount="lognormal"), name="lognormal_amounts"),
        ["twopart"],
    ),
    (of_outcome(truncated, bounds=(0, None)), ["truncreg"]),
    (
        Scenario(
            "top_coded",
            top_coded,
            {"Intercept": 0, "x1": 1},
            "y ~ x1",
            impute=partial(impute, column="y", bounds=("low", None)),
        ),
        ["intreg"],
    ),
    (Scenario("banded", banded, impute=partial(impute, bounds=("low", "high"))), ["intreg"]),
]
TWO_LEVEL = [
    (
        of_clusters("clustered_predictor", clustered_predictor),
        ["2l.norm", "2l.pmm", "superlearner", "norm"],
    ),
    (of_clusters("random_slopes", random_slopes, column="y", random="x1"), ["2l.norm", "2l.pmm"]),
    (of_clusters("clustered_binary", clustered_binary), ["2l.bin", "superlearner"]),
    (of_clusters("cluster_level", cluster_level), ["2lonly.norm", "2lonly.pmm"]),
    (of_clusters("cluster_class", partial(cluster_level, cut=True)), ["2lonly.polyreg"]),
]
CELLS = [
    Cell(scenario, N, RATE, method, replicates)
    for group, replicates in ((SINGLE_LEVEL, REPLICATES), (TWO_LEVEL, 100))
    for scenario, methods in group
    for method in methods
]

if __name__ == "__main__":
    main("toolbox")
