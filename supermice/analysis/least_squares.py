"""Plain OLS from one QR factorisation, in place.

statsmodels takes two singular value decompositions and several copies of the design for each fit.
This gives the same figures from a single copy, which bounds the memory of a large analysis.
"""

import numpy as np
from scipy.linalg import lapack
from statsmodels.regression.linear_model import OLS

from supermice.analysis.design import SharedDesign
from supermice.models import FitSummary
from supermice.models.summaries import clustered_df, describe_design


def least_squares(
    outcome: SharedDesign, predictors: SharedDesign, i: int, n: int
) -> FitSummary | None:
    """Fit set `i`, of `n` rows; or give None where statsmodels' own conventions matter.

    That is without an intercept, with collinear columns, or with an exact fit.
    """
    names, outcomes = predictors.design.column_names, outcome.design.column_names
    k = len(names)
    if names[:1] != ["Intercept"] or len(outcomes) > 1 or n <= k:
        return None
    matrix = np.empty((n, k + 1), order="F")
    predictors.matrix(i, matrix[:, :k])
    outcome.matrix(i, matrix[:, k:])
    triangle = np.triu(lapack.dgeqrf(matrix, overwrite_a=True)[0][: k + 1])
    inverse, singular = lapack.dtrtri(triangle[:k, :k])
    condition = np.abs(triangle[:k, :k]).sum(axis=0).max() * np.abs(inverse).sum(axis=0).max()
    residual, total = triangle[k, k] ** 2, (triangle[1:, k] ** 2).sum()
    if singular or not condition * max(n, 1e5) < 1e15 or not residual > 1e-20 * total:
        return None
    scale = residual / (n - k)
    return FitSummary(
        [*names],
        inverse @ triangle[:k, k],
        scale * (inverse @ inverse.T),
        **clustered_df(np.inf, n - k),
        **describe_design(predictors.design),
        model_class=OLS,
        outcome=outcomes[0],
        cov_type="nonrobust",
        nobs=float(n),
        df_model=k - 1.0,
        df_resid=float(n - k),
        k_constant=1,
        scale=scale,
        rsquared=1 - residual / total,
        rsquared_adj=1 - scale / (total / (n - 1)),
    )
