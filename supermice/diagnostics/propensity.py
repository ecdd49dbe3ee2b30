"""How far the rows that have a column resemble those that lack it."""

from typing import Any

import numpy as np
import pandas as pd
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import StratifiedKFold, cross_val_predict

from supermice.analysis.stacked import imputations_of
from supermice.arrays import Bools, Floats, commonest
from supermice.diagnostics.variables import (
    Variable,
    as_table,
    imputed_names,
    modeled_rows,
    read_variables,
)
from supermice.engine.plan.arguments import Names
from supermice.formula import get_column, variables
from supermice.multilevel.structure import Groups
from supermice.numerics.summaries import normal_scores, spread_rows

_FOLDS, _MOST_ROWS, _MOST_LEVELS = 5, 20_000, 200


def overlap(imputations: Any, columns: Names | None = None) -> pd.DataFrame:
    """Measure how far each column's imputations are an extrapolation.

    A cross-validated logistic model gives each row's chance of lacking the column, from the
    column's predictors in the first completed set.

    Parameters
    ----------
    imputations : Imputations or MICEResults
    columns : list, optional

    Returns
    -------
    DataFrame
        A row for each imputed column. With fewer than five rows of either sort, its figures are
        NaN.

        observed, missing
            The numbers of rows. Observed ones that ``ignore`` or ``where`` leave out do not count.
        overlap
            The share of their distribution of that chance which the two sorts of row have in
            common. It is 1 where values are missing completely at random.
        outside
            The share of the missing rows whose chance is above that of 99% of the observed rows.
            It is about 0.01 where values are missing completely at random.

    Examples
    --------
    >>> import numpy as np, pandas as pd
    >>> from supermice import MICEData, overlap
    >>> x, y = np.random.default_rng(0).normal(size=(2, 500))
    >>> frame = pd.DataFrame({"x": x, "y": np.where(x > 0.5, np.nan, y)})
    >>> bool(overlap(MICEData(frame, rng=1).generate(2)).loc["y", "outside"] > 0.9)
    True
    """
    sets = imputations_of(imputations)
    completed, rows = sets[0], []
    named = {n for own in sets.record.columns.values() for n in own.conditioned_on}
    read = read_variables(completed, named, sets.record.coded)
    for name in {n for own in sets.record.columns.values() for n in own.groups} & {
        *variables(completed)
    }:
        groups = Groups.of(name, get_column(completed, name))
        read[name] = Variable(name, groups.codes.astype(float), [*map(str, range(groups.count))])
    for name in imputed_names(sets, columns):
        record = sets.record.columns.get(name)
        names = record.conditioned_on if record else read.keys() - {name}
        if not names or (record and not record.is_drawn):  # It is as its sources are.
            continue
        seen, filled = modeled_rows(sets, name)
        used = np.flatnonzero(seen | filled)
        counts = int(seen.sum()), int((~seen[used]).sum())
        used = used[spread_rows(len(used), _MOST_ROWS)]
        terms = [t for n, own in read.items() if n in names for t in _terms(own.take(used))]
        rows.append((name, *counts, *_figures(np.array(terms).T, ~seen[used])))
    return as_table(rows, ["column"], ["observed", "missing", "overlap", "outside"])


def _terms(variable: Variable) -> list[Floats]:
    """Give the levels' indicators, or a number's normal scores and their squares."""
    if variable.levels:
        return [*commonest(variable.values, _MOST_LEVELS).T]
    scores = np.nan_to_num(normal_scores(variable.values))
    return [scores, scores**2 / 2]


def _figures(X: Floats, missing: Bools) -> tuple[float, float]:
    if min(missing.sum(), (~missing).sum()) < _FOLDS or not X.size:
        return np.nan, np.nan
    model = LogisticRegression(class_weight="balanced", max_iter=1000)
    folds = StratifiedKFold(_FOLDS, shuffle=True, random_state=0)
    odds = cross_val_predict(model, X, missing, cv=folds, method="decision_function")
    # The shared area is the sum of the two error rates where the densities cross.
    shared = np.mean(odds[missing] < 0) + np.mean(odds[~missing] >= 0)
    return min(float(shared), 1), float(np.mean(odds[missing] > np.quantile(odds[~missing], 0.99)))
