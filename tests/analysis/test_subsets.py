"""The rows that an analysis takes, and the columns from which they are chosen."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from linearmodels import IV2SLS, PanelOLS
from numpy.testing import assert_allclose
from statsmodels.api import OLS

from supermice import MICE, Imputations, MICEData, pool_means
from supermice.exceptions import DataError, PoolingError, SettingError
from tests.analysis.sets import FRAME, N
from tests.engine.frames import hide

GAPS = FRAME[["y", "x", "z", "b"]].assign(
    x=FRAME.x.mask(np.arange(N) % 7 == 0), z=FRAME.z.where(FRAME.b == 1)
)
LEVELS = pd.Categorical(np.where(FRAME.z > 0, "high", "low"), ["low", "mid", "high"], ordered=True)


def count(subset, frame=GAPS, **settings):
    data = MICEData(frame, method="norm", rng=1, **settings)
    return MICE("y ~ x", OLS, data, init_kwds={"subset": subset}).fit(n_imputations=2).nobs


@pytest.mark.parametrize("subset", ["z > 0", "not z > 0", "~(z > 0)", "b == 1 or z > 0", "z != 1"])
def test_a_subset_that_rests_on_missing_cells_is_refused(subset):
    with pytest.raises(PoolingError, match=r"subset has missing values.*z\.notna\(\)"):
        count(subset, passthrough=["z"])
    with pytest.raises(PoolingError, match="subset has missing values"):
        pool_means([GAPS] * 2, "y", subset=subset)


@pytest.mark.parametrize(
    "subset", ["z.notna()", "z.notna() & z > 0", "b == 1 and z > 0", "z.isna() or z > 0"]
)
def test_a_subset_may_decide_the_rows_with_missing_cells(subset):
    assert count(subset, passthrough=["z"]) == GAPS.eval(subset, engine="python").sum()


@pytest.mark.parametrize(
    "values", [FRAME.g, FRAME.g.astype("category"), FRAME.y > 1, FRAME.treated]
)
def test_so_it_may_for_categories(values):
    frame = GAPS.assign(z=values.where(FRAME.b == 1))
    assert count("z.notna()", frame, passthrough=["z"]) == FRAME.b.sum()


@pytest.mark.parametrize("subset", ["k >= 'mid'", "k.cat.codes == 2"])
def test_a_category_keeps_its_unused_levels(subset):
    assert count(subset, GAPS[["y", "x"]].assign(k=LEVELS)) == (FRAME.z > 0).sum()


@pytest.mark.parametrize("model_class", [OLS, IV2SLS])
def test_so_it_does_in_a_term(model_class):
    results = MICE("y ~ 1 + I(k.cat.codes)", model_class, [FRAME.assign(k=LEVELS)] * 2).fit()
    expected = smf.ols("y ~ k", FRAME.assign(k=2 * (FRAME.z > 0))).fit().params
    assert_allclose(results.params, expected)


@pytest.mark.parametrize("sizes", [(8, 30), (30, 8)])
def test_rows_that_differ_between_sets_give_the_fewest_df(sizes):
    sets = [FRAME.assign(s=np.arange(N) < size) for size in sizes]
    results = MICE("y ~ 1", OLS, sets, init_kwds={"subset": "s"}).fit()
    means, own = pool_means(sets, "y", subset="s"), [FRAME.y[:size] for size in sizes]
    total = np.mean([y.sem() ** 2 for y in own]) + 1.5 * np.var([y.mean() for y in own], ddof=1)
    assert results.dfcom == 7
    assert_allclose([results.bse.item(), means.bse.item()], np.sqrt(total))
    assert_allclose(results.df, means.df)


class TestRowsInAnotherOrder:
    panel, formula = FRAME.set_index(["school", "year"])[["y", "x"]], "y ~ x + EntityEffects"

    def test_they_are_matched_by_label(self):
        sets = [self.panel, self.panel.sort_index(), self.panel]
        long = pd.concat([frame.assign(number=i) for i, frame in enumerate(sets, 1)])
        expected = PanelOLS.from_formula(self.formula, self.panel).fit().params
        for data in sets, Imputations.from_long(long, imputation="number"):
            assert_allclose(MICE(self.formula, PanelOLS, data).fit().params, expected)

    def test_labels_that_repeat_cannot_match_them(self):
        frame = FRAME.set_index("school")
        with pytest.raises(DataError, match="index level 'school'"):
            Imputations.from_frames([frame, frame.sort_index()])


@pytest.mark.parametrize("dtype", [int, float, bool, object])
def test_a_tilde_negates_a_flag_of_any_dtype(dtype):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"flag": rng.integers(2, size=80), "y": rng.normal(size=80)})
    sets, kept = [frame.astype({"flag": dtype})] * 2, frame.query("flag == 0 and y > -1")
    assert MICE("y ~ 1", OLS, sets, init_kwds={"subset": "~flag & y > -1"}).fit().nobs == len(kept)
    for subset in "~flag & y > -1", frame.index.isin(kept.index):
        assert pool_means(sets, "y", subset=subset).params["y"] == pytest.approx(kept["y"].mean())


def test_a_missing_selector_is_told_by_the_regression_on_each_side(rng):
    x, z, errors = rng.normal(size=(3, 20000))
    inside = 1 * (rng.random(20000) < 0.25)
    full = pd.DataFrame({"y": x * (1 - 3 * inside) + z + errors, "x": x, "z": z, "k": inside})
    frame, options = hide(full, {"k": 0.4}, 1), {"init_kwds": {"subset": "k == 1"}}
    pooled = MICE("y ~ x + z", OLS, frame, rng=1, **options).fit(None, 4)
    complete = smf.ols("y ~ x + z", full[inside == 1]).fit()
    assert ((pooled.params - complete.params).abs() < 1.3 * complete.bse).all()


@pytest.mark.parametrize("name", ["scale", "center"])
def test_a_subset_cannot_read_a_function_of_the_formula_as_a_column(name):
    with pytest.raises(SettingError, match=f"Unknown column in subset '{name}'"):
        MICE("y ~ x", OLS, GAPS, init_kwds={"subset": f"b > {name}"})
