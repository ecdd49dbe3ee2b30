"""The coefficients of several fits, side by side."""

from collections.abc import Hashable, Iterable, Mapping
from itertools import compress
from typing import Any

import numpy as np
import pandas as pd

from supermice.diagnostics.variables import as_table
from supermice.engine.plan.arguments import Names, read_names
from supermice.exceptions import SettingError
from supermice.models import summarize
from supermice.pooling.estimates import Estimates
from supermice.pooling.rules import t_interval
from supermice.results import MICEResults

FIELDS = ["estimate", "std_error", "conf_low", "conf_high"]


def compare_fits(fits: MICEResults | Mapping[Hashable, Any], alpha: float = 0.05) -> pd.DataFrame:
    """Set the coefficients of several fits side by side.

    Parameters
    ----------
    fits : MICEResults or mapping
        Pooled or ordinary fits by name. One pooled fit is compared with listwise deletion.
    alpha : float
        The intervals have level ``1 - alpha``.

    Returns
    -------
    DataFrame
        ``estimate``, ``std_error``, ``conf_low`` and ``conf_high``, by term and fit.

    Examples
    --------
    >>> from statsmodels.api import OLS
    >>> from supermice import MICE, compare_fits, example_data
    >>> results = MICE("y ~ x + z", OLS, example_data(), rng=1).fit(n_imputations=5)
    >>> compare_fits(results).shape
    (6, 4)
    """
    found = {name: _figures(fit, alpha) for name, fit in named_fits(fits).items()}
    terms = dict.fromkeys(term for figures in found.values() for term in figures)
    rows = [
        (t, name, *figures[t]) for t in terms for name, figures in found.items() if t in figures
    ]
    return as_table(rows, ["term", "fit"], FIELDS)


def beside_listwise(results: MICEResults, listwise: Any) -> dict[Hashable, Any]:
    """Name pooled results and the fit to their complete rows."""
    return {"Multiple imputation": results, "Listwise deletion": listwise}


def named_fits(fits: MICEResults | Mapping[Hashable, Any]) -> Mapping[Hashable, Any]:
    """Read the fits that are to be compared."""
    if isinstance(fits, MICEResults):
        return beside_listwise(fits, fits.listwise())
    if not isinstance(fits, Mapping) or not fits:
        raise SettingError('Give pooled results, or fits by name, as in {"pmm": results}.')
    return fits


def _figures(fit: Any, alpha: float) -> dict[Hashable, Any]:
    if isinstance(fit, Estimates):
        table = fit.summary_frame(alpha)[FIELDS]
        return dict(zip(table.index, table.to_numpy(), strict=True))
    summary = summarize(fit)  # It names the terms of every family as pooled results do.
    # statsmodels and linearmodels say if they take the normal. Other fits have their own df.
    uses_t = getattr(fit, "use_t", getattr(fit, "debiased", True))
    error = np.sqrt(np.diag(summary.cov))
    limits = t_interval(summary.params, error, summary.dfcom if uses_t else np.inf, alpha)
    figures = np.column_stack([summary.params, error, *limits])
    return dict(zip(summary.names, figures, strict=True))


def conclusive_terms(fit: Any) -> list[Hashable]:
    """Give the terms that a conclusion is about: the slopes, or else all but the variances."""
    if isinstance(fit, Estimates) and not isinstance(fit, MICEResults):
        return list(fit.params.index)
    own = fit._summaries[0] if isinstance(fit, MICEResults) else summarize(fit)
    return list(compress(own.names, own.is_slope if own.is_slope.any() else ~own.is_variance))


def chosen_terms(
    terms: Names | None, known: Iterable[Hashable], default: Iterable[Hashable]
) -> list[Hashable]:
    """Give the chosen terms, if there are any."""
    return list(dict.fromkeys(default) if terms is None else read_names(terms, [*known], "term"))


def sides(limits: Any) -> Any:
    """Give 1 for an interval above zero, -1 for one below it and 0 for one that holds it."""
    return np.asarray(limits.conf_low > 0, dtype=int) - np.asarray(limits.conf_high < 0)
