"""Properties that Rubin's rules and the pooled tests must have for any input."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from supermice import pool, pool_scalar
from supermice.exceptions import PoolingError, SettingError
from supermice.pooling.hypotheses import d1
from supermice.pooling.rules import Repeats
from tests.pooling.helpers import assert_pooled

seeds = st.integers(0, 2**32 - 1)
counts = st.integers(2, 12)
dfcoms = st.sampled_from([1, 3, 8, 50, 1e6, np.inf])


def draw(seed, m, k):
    rng = np.random.default_rng(seed)
    roots = rng.normal(size=(m, k, k + 3))
    return rng.normal(size=(m, k)) * rng.uniform(0.1, 3), roots @ roots.swapaxes(1, 2)


@given(seeds, counts, dfcoms)
def test_the_textbook_formulas(seed, m, dfcom):
    q, u = draw(seed, m, 3)
    results = pool(zip(q, u, strict=True), dfcom)
    assert_pooled(results, q, u, dfcom)
    assert (results.df <= dfcom).all()
    assert ((results.lambda_ <= results.fmi) & (results.fmi <= 1)).all()
    assert_allclose(results.mc_error, q.std(axis=0, ddof=1) / np.sqrt(m))
    assert_allclose(pool_scalar(q[:, 0], u[:, 0, 0], dfcom), results.summary_frame().iloc[0])


@given(seeds, counts, dfcoms)
def test_one_constraint_agrees_with_its_row(seed, m, dfcom):
    results = pool(zip(*draw(seed, m, 3), strict=True), dfcom)
    for test in results.t_test([0, 1, 0]), results.wald_test([0, 2, 0]):
        assert_allclose([test.pvalue, test.df_denom], [results.pvalues[1], results.df[1]])
    assert_allclose(results.t_test(np.eye(3)).conf_int(), results.conf_int())


@given(seeds, counts, st.integers(1, 4), dfcoms)
def test_a_joint_test_is_defined_and_ignores_units(seed, m, k, dfcom):
    q, u = draw(seed, m, k)
    stack = Repeats(q, u, np.full(k, float(dfcom)))
    test = d1(stack)
    assert 0 < test.df_denom <= dfcom
    assert 0 <= test.pvalue <= 1
    mixing = np.diag(10.0 ** np.arange(0, 4 * k, 4)) @ (np.eye(k) + np.tri(k))
    assert_allclose(d1(stack.linear(mixing)), test, rtol=1e-6)


@pytest.mark.parametrize(("m", "dfcom"), [(3, 30), (10, 30), (10, 6), (10, np.inf)])
def test_a_joint_test_keeps_its_level(m, dfcom):
    """Proper imputations of a null effect with 30% missing information; the MC error is 0.008."""
    rng, k, rejected = np.random.default_rng(m), 2, []
    for _ in range(800):
        between = 0.3 / 0.7
        center = rng.normal(size=k) * np.sqrt(1 + between)
        scale = 1 if np.isinf(dfcom) else rng.chisquare(0.7 * dfcom) / (0.7 * dfcom)
        q = center + rng.normal(size=(m, k)) * np.sqrt(between * scale)
        test = d1(Repeats(q, np.tile(scale * np.eye(k), (m, 1, 1)), np.full(k, float(dfcom))))
        rejected.append(test.pvalue < 0.05)
    assert 0.02 < np.mean(rejected) < 0.07


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (([1.0], [1.0]), "2 or more"),
        (([1, 2], [1]), "one variance for each"),
        (([1, np.nan], [1, 1]), "finite"),
        (([1, 2], [1, -1]), "negative"),
        (([1, 2], [1, 1], 0), "dfcom must be positive"),
    ],
)
def test_bad_numbers_are_refused(arguments, message):
    with pytest.raises((PoolingError, SettingError), match=message):
        pool_scalar(*arguments)


def test_a_t_test_with_no_df_has_the_table_s_p_value():
    pooled = pool([({"a": 1.0}, [0.0]), ({"a": 2.0}, [0.0])], dfcom=10)
    assert pooled.t_test("a").pvalue == pooled.pvalues["a"] == 1
