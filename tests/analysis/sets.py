"""Completed sets that several tests share."""

import statsmodels.api as sm

from supermice import MICE
from tests.pooling.helpers import make_sets

SETS = make_sets(n=96)


FRAME = SETS[0]


N = len(FRAME)


def table(formula, sets, model_class=sm.OLS, **options):
    return MICE(formula, model_class, sets, **options).fit().summary_frame()
