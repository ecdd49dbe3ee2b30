"""Inputs that suit any registered method."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from supermice import MICEData
from supermice.methods.base import Target
from supermice.methods.registry import get_method, method_names, options_of

NAMES = [n for n in method_names() if type(get_method(n)).__module__.startswith("supermice.")]
#: Methods for never-negative whole numbers.
COUNTS = {"poisson", "negbin", "twopart"}


def names(kind=None, *, proper=None):
    """List the built-in methods that take a kind of column."""
    return [
        name
        for name in NAMES
        if (kind is None or kind in get_method(name).kinds)
        and proper in (None, get_method(name).proper)
    ]


#: Each method with each kind of column that it takes.
CASES = [(name, kind) for name in NAMES for kind in get_method(name).kinds]
#: Each method with one kind of column.
MAIN_CASES = [(name, get_method(name).kinds[0]) for name in NAMES]


@dataclass(frozen=True)
class Problem:
    """A complete column, its predictors and clusters, and the rows to hide from a method."""

    name: str
    kind: str
    y: np.ndarray
    X: np.ndarray
    missing: np.ndarray
    groups: np.ndarray

    @classmethod
    def of(cls, name, kind, latent, X, missing):
        """Turn a continuous `latent` into a column that the method accepts."""
        rows = np.arange(len(X), dtype=float)
        groups = rows if name.startswith("2lonly") else rows % max(len(X) // 5, 1)
        if kind != "numeric":
            cuts = np.quantile(latent[~missing], [0.5] if kind == "binary" else [0.35, 0.7])
            latent = np.digitize(latent, cuts).astype(float)
        elif name in COUNTS:
            latent = np.round(np.exp(2 + latent / 2) - 2).clip(0)
        return cls(name, kind, latent, X, missing, groups)

    @classmethod
    def usual(cls, name, kind, n=100, noise=1.0, seed=0):
        """Two normal predictors, the first plus noise as the column, and every fifth missing."""
        rng = np.random.default_rng(seed)
        X = rng.normal(size=(n, 2))
        return cls.of(
            name, kind, X[:, 0] + noise * rng.normal(size=n), X, rng.permutation(n) < n / 5
        )

    def but(self, **changes):
        return replace(self, **changes)

    @property
    def observed(self):
        return self.y[~self.missing]

    @property
    def options(self):
        """What the method cannot do without. Short chains keep the suite quick."""
        clustered = self.name.startswith("2l")
        short = "n_gibbs" in options_of(get_method(self.name))
        return ({"groups": "g"} if clustered else {}) | ({"n_gibbs": 8} if short else {})

    def method(self):
        levels = 0 if self.kind == "numeric" else int(self.observed.max()) + 1
        target = Target(self.kind, len(self.observed), levels, tuple(range(self.X.shape[1])))
        return get_method(self.name, **self.options).adapt(target, self.observed)

    def inputs(self, method, rows):
        inputs = {"groups": self.groups[rows]} if "groups" in method.inputs() else {}
        if method.needs_bounds:
            inputs |= {"low": np.full(rows.sum(), -np.inf), "high": np.full(rows.sum(), np.inf)}
        return inputs

    def fit(self, rng):
        """Fit on read-only arrays. Give the fit and the keywords of its draws."""
        method = self.method()
        rows = ~self.missing | method.learns_from_missing
        y, X = np.where(self.missing, np.nan, self.y)[rows], self.X[rows]
        inputs = self.inputs(method, rows)
        for array in (y, X, *inputs.values()):
            array.flags.writeable = False
        return method.fit(y, X, rng, **inputs), self.inputs(method, self.missing)

    def draws(self, fits=1, size=1, seed=0):
        """Give the imputed values, as ``(fits, missing rows, size)``."""
        rng, X = np.random.default_rng(seed), self.X[self.missing]
        X.flags.writeable = False
        fitted = (self.fit(rng) for _ in range(fits))
        return np.array([fit.draw_many(X, rng, size, **inputs) for fit, inputs in fitted])

    def frame(self):
        """Give the incomplete frame: y, then x0, x1, ..., and g if the method needs clusters."""
        y = np.where(self.missing, np.nan, self.y)
        if self.kind != "numeric":
            levels = [f"level {code:02}" for code in range(int(self.y.max()) + 1)]
            codes = np.nan_to_num(y, nan=-1).astype(int)
            y = pd.Categorical.from_codes(codes, levels, ordered=self.kind == "ordered")
        frame = pd.DataFrame({"y": y, **{f"x{j}": x for j, x in enumerate(self.X.T)}})
        return frame.assign(g=self.groups) if "groups" in self.options else frame

    def data(self, frame=None, column="y", **options):
        """Give a MICEData that imputes `column` by the method, and any other by a classic one."""
        data = MICEData(self.frame() if frame is None else frame, method="pmm", rng=0)
        if get_method(self.name).needs_bounds:
            options.setdefault("bounds", (-1e9, 1e9))
        data.set_imputer(column, method=self.name, **self.options, **options)
        return data
