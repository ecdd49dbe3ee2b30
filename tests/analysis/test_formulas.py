"""Formulas give patsy's design, whatever the frame's dtypes and index."""

import pickle

import numpy as np
import pandas as pd
import patsy
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from hypothesis import given
from hypothesis import strategies as st
from linearmodels import IV2SLS
from numpy.testing import assert_allclose
from pyfixest import feols
from statsmodels.api import OLS

from supermice import MICE, example_data, pool
from supermice.exceptions import PoolingError, SettingError
from tests.analysis.sets import FRAME, SETS, N, table
from tests.pooling.helpers import assert_pools_fits


class TestFormulas:
    factors = st.sampled_from(["x", "z", "g", "C(grade, Sum)", "I(x > 0)", "C(b)", "bs(z, df=3)"])
    terms = st.lists(factors, min_size=1, max_size=2, unique=True).map(":".join)

    @given(st.lists(terms, min_size=1, max_size=3), st.sampled_from(["", "0 + "]))
    def test_the_design_is_patsys(self, terms, intercept):
        formula = "y ~ " + intercept + " + ".join(terms)
        fits = MICE(formula, sm.OLS, SETS[:2]).fit().results_list
        pd.testing.assert_frame_equal(
            fits[1].model.data.orig_exog,
            patsy.dmatrices(formula, SETS[1], return_type="dataframe")[1],
        )

    def test_the_callers_names_resolve_and_pickle(self):
        power, outside = 3, np.arange(N) % 5

        def curve(values):
            return values**power

        results = MICE("y ~ curve(x) + I(z * power) + outside", sm.OLS, SETS).fit()
        expected = [smf.ols("y ~ I(x**3) + I(z * 3) + o", d.assign(o=outside)).fit() for d in SETS]
        again = pickle.loads(pickle.dumps(results))
        assert_pools_fits(again, expected, N - 4)
        assert_allclose(again.results_list[1].params, expected[1].params)

    @pytest.mark.parametrize(
        ("model_class", "init_kwds"),
        [
            (sm.OLS, {}),
            (sm.GLM, {}),
            (sm.GEE, {"groups": "school"}),
            (sm.MixedLM, {"groups": "school"}),
        ],
    )
    def test_one_basis_serves_all_sets(self, model_class, init_kwds):
        formula = "y ~ bs(x, df=4) + center(w)"
        results = MICE(formula, model_class, SETS, init_kwds=init_kwds).fit()
        stacked = np.split(np.asarray(patsy.dmatrix(formula[3:], pd.concat(SETS))), len(SETS))
        for fit, expected in zip(results.results_list, stacked, strict=True):
            assert_allclose(fit.model.exog, expected, atol=1e-12)
        rows = slice(N // 2, N // 2 + 2)
        assert_allclose(results.predict(FRAME[rows]), stacked[0][rows] @ results.params[:6])

    def test_fits_made_elsewhere_are_told_of_their_bases(self):
        assert "center(x)" in pool(smf.ols("y ~ center(x)", d).fit() for d in SETS).notes[0]
        assert not pool(smf.ols("y ~ center(z) + x", d).fit() for d in SETS).notes

    @pytest.mark.parametrize(
        ("model_class", "init_kwds"),
        [(sm.OLS, {"missing": "drop"}), (sm.PHReg, {}), (sm.GEE, {"groups": "school"})],
    )
    def test_rows_are_never_dropped(self, model_class, init_kwds):
        sets = [FRAME, FRAME.assign(w=FRAME.w.where(FRAME.index != 7, -1))]
        with pytest.raises(PoolingError, match=r"np.log\(w\).* 1 rows of imputation 2.*\[7\]"):
            table("time ~ np.log(w)", sets, model_class, init_kwds=init_kwds)

    def test_nor_through_weights_or_groups(self):
        sets = [frame.assign(gap=frame.school.where(frame.index > 0)) for frame in SETS]
        with pytest.raises(PoolingError, match=r"\['gap'\] were not imputed"):
            table("y ~ C(gap)", sets)
        with pytest.raises(PoolingError, match="weights has missing values"):
            table("y ~ x", sets, sm.WLS, init_kwds={"weights": "gap", "missing": "drop"})
        with pytest.raises(PoolingError, match="groups has missing values"):
            table(
                "y ~ x", sets, fit_kwds={"cov_type": "cluster", "cov_kwds": {"groups": sets[0].gap}}
            )
        with pytest.raises(SettingError, match="another order"):
            table("y ~ x", SETS, sm.WLS, init_kwds={"weights": FRAME.w[::-1]})

    @pytest.mark.parametrize("subset", ["z > 0 and b == 1", "x > 0", FRAME.z > 0])
    def test_a_subset(self, subset):
        init_kwds = {"subset": subset, "weights": FRAME.w}
        results = MICE("y ~ x", sm.WLS, SETS, init_kwds=init_kwds).fit()
        masks = [d.eval(subset) if isinstance(subset, str) else subset for d in SETS]
        fits = [
            smf.wls("y ~ x", d[k], weights=FRAME.w[k]).fit()
            for d, k in zip(SETS, masks, strict=True)
        ]
        assert_pools_fits(results, fits, fits[0].df_resid)

    def test_an_outcome_with_two_levels(self):
        assert_allclose(table("I(b == 1) ~ x", SETS, sm.Logit), table("b ~ x", SETS, sm.Logit))
        with pytest.raises(SettingError, match=r"I\(g == 'c'\)"):
            table("g ~ x", SETS, sm.Logit)
        init_kwds = {"family": sm.families.Binomial()}
        results = MICE("I(b == 1) ~ x", sm.GLM, SETS, init_kwds=init_kwds).fit()
        assert_allclose(results.params, table("b ~ x", SETS, sm.Logit).estimate)

    def test_a_level_of_the_index_is_a_variable(self):
        indexed = [frame.set_index(["school", "year"]) for frame in SETS]
        results = MICE("y ~ x + C(year)", sm.GEE, indexed, init_kwds={"groups": "school"}).fit()
        expected = MICE("y ~ x + C(year)", sm.GEE, SETS, init_kwds={"groups": "school"}).fit()
        pd.testing.assert_frame_equal(results.summary_frame(), expected.summary_frame())
        assert_allclose(results.predict(indexed[0]), expected.predict(FRAME))

    @pytest.mark.parametrize(
        ("model_class", "options", "message"),
        [
            (sm.OLS, {"init_kwds": {"weights": "w"}}, "ignores .'weights'"),
            (sm.GLM, {"init_kwds": {"cov_type": "HC1"}}, "belongs in fit_kwds"),
            (sm.QuantReg, {"fit_kwds": {"cov_type": "HC1"}}, "ignores cov_type"),
            (sm.OLS, {"fit_kwds": {"covtype": "HC1"}}, "Did you mean 'cov_type'"),
            (sm.OLS, {"fit_kwds": {"cov_kwds": {"groups": "school"}}}, "without a cov_type"),
        ],
    )
    def test_an_option_that_statsmodels_would_ignore(self, model_class, options, message):
        with pytest.raises(SettingError, match=message):
            table("y ~ x", SETS, model_class, **options)

    def test_mistakes_are_named_at_once(self):
        with pytest.raises(SettingError, match="Did you mean 'grade'"):
            MICE("y ~ grad", sm.OLS, SETS)
        with pytest.raises(SettingError, match="column for weights 'ww'"):
            MICE("y ~ x", sm.WLS, SETS, init_kwds={"weights": "ww"})
        with pytest.raises(SettingError, match="no outcome"):
            table("x + z", SETS)


DRESSED = {
    "nullable": lambda d: d.convert_dtypes(),
    "pyarrow": lambda d: d.convert_dtypes(dtype_backend="pyarrow"),
    "objects": lambda d: d.astype(object),
    "small integers": lambda d: d.astype({"year": "int8", "school": "uint8"}),
    "unused levels": lambda d: d.assign(
        g=pd.Categorical(d.g, ["_", "a", "b", "bb", "c"]),
        school=pd.Categorical(d.school, range(-1, 14)),
    ),
    "text clusters": lambda d: d.assign(school=d.school.map("s{:02}".format)),
    "text index": lambda d: d.set_axis([f"r{j}" for j in range(N)]),
    "repeated index": lambda d: d.set_axis(np.arange(N) % 7),
    "multi-index": lambda d: d.set_axis(pd.MultiIndex.from_product([range(N // 2), ["a", "b"]])),
}


@pytest.mark.parametrize(
    ("model_class", "options"),
    [
        (
            "WLS",
            {
                "init_kwds": {"weights": "w"},
                "fit_kwds": {"cov_type": "cluster", "cov_kwds": {"groups": "school"}},
            },
        ),
        ("GEE", {"init_kwds": {"groups": "school"}}),
        (
            "IV2SLS",
            {
                "init_kwds": {"weights": "w"},
                "fit_kwds": {"cov_type": "clustered", "clusters": "school"},
            },
        ),
    ],
)
def test_dtypes_and_indexes_change_nothing(model_class, options):
    model_class = getattr(sm, model_class, None) or pytest.importorskip("linearmodels").IV2SLS
    sets = [frame.assign(flag=frame.z > 0) for frame in SETS[:2]]
    formula = "y ~ 1 + x + g + flag + C(b) + I(year * 20)"
    expected = table(formula, sets, model_class, **options)
    for name, dress in DRESSED.items():
        found = table(formula, [dress(frame) for frame in sets], model_class, **options)
        pd.testing.assert_frame_equal(found, expected, obj=name)


@pytest.mark.parametrize(
    "power",
    [
        f"I({own} / 1e18)"
        for own in ("x ** 4", "np.power(x, 4)", "np.maximum(x - 9, 0) ** 4", "x.clip(0) ** 4")
    ],
)
def test_a_power_of_large_integers_does_not_overflow(rng, power):
    x = rng.integers(20_000, 90_000, 100)
    frame = pd.DataFrame({"x": x, "y": x.astype(float) ** 4 / 1e18 + rng.normal(size=100)})
    expected = smf.ols(f"y ~ {power}", frame.astype(float)).fit().params
    assert_allclose(MICE(f"y ~ {power}", sm.OLS, [frame, frame]).fit().params, expected)


@pytest.mark.parametrize(
    "terms", ["I(flag * k)", "C(k)", "I(g)", "I(m.astype('str') == '2') + I(m * x)"]
)
def test_another_library_codes_a_subset_as_it_does_the_rows_alone(rng, terms):
    x, y = rng.normal(size=(2, 120))
    k, m = rng.integers(1, 4, size=(2, 120))
    rows = pd.DataFrame({"y": y, "x": x, "k": k, "m": m, "flag": rng.random(120) < 0.5})
    rows["g"] = pd.Categorical(rng.choice(list("abc"), 120))
    frame = rows.astype({"k": "Int64", "flag": "boolean", "g": pd.CategoricalDtype(list("uabc"))})
    frame.loc[100:, ["k", "flag"]] = None
    given = {"subset": frame.index < 100}
    results = MICE(f"y ~ {terms}", feols, [frame, frame], init_kwds=given).fit()
    assert results.params.to_dict() == pytest.approx(
        feols(f"y ~ {terms}", rows[:100]).coef().to_dict()
    )


@pytest.mark.parametrize("power", ["income ** 4", "np.square(income * income)", "income.pow(4)"])
@pytest.mark.parametrize("other", ["C(income > 70000)", "C(income // 50000)"])
def test_a_power_does_not_overflow_beside_a_label_of_the_same_integers(other, power):
    income = np.random.default_rng(0).integers(20000, 120000, 300)
    frame = pd.DataFrame({"income": income, "y": (income / 1e5) ** 4 + np.sin(income) / 100})
    results = MICE(f"y ~ 1 + {other} + I({power} / 1e20)", IV2SLS, [frame, frame]).fit()
    assert abs(results.params.filter(like="1e").item() - 1) < 0.01


def test_a_callers_function_sees_the_unused_levels_under_any_library():
    def score(grades):
        return grades.cat.codes

    grade = pd.Categorical(["none", "low", "high"] * 20, ["none", "low", "mid", "high"])
    frame = pd.DataFrame({"grade": grade, "y": grade.codes + np.sin(np.arange(60)) / 100})
    results = MICE("y ~ 1 + score(grade)", IV2SLS, [frame, frame]).fit()
    assert abs(results.params.iloc[-1] - 1) < 0.01


@pytest.mark.parametrize(
    ("term", "model"),
    [
        ("I(w ** 2 - I(w ** 2).mean())", OLS),
        ("I(log(w) - log(w).mean())", IV2SLS),
        ("I(center(`a b`) - `a b`.mean())", IV2SLS),
    ],
)
def test_a_summary_in_the_engines_own_words_is_held_for_new_rows(term, model):
    w = np.linspace(1, 3, 50)
    frame = pd.DataFrame({"w": w, "a b": w, "y": w + np.sin(9 * w)})
    results = MICE(f"y ~ 1 + {term}", model, [frame, frame]).fit()
    np.testing.assert_allclose(results.predict(frame[:2]), results.predict(frame)[:2])


def test_the_quick_least_squares_says_all_that_statsmodels_does():
    frame = example_data().dropna()
    quick, slow = (
        vars(MICE("I(y*2) ~ x + job", OLS, [frame] * 2, fit_kwds=kwds).fit()._summaries[0])
        for kwds in ({}, {"method": "qr"})
    )
    for key, value in slow.items():
        if isinstance(value, float | np.ndarray):
            np.testing.assert_allclose(quick[key], value, err_msg=key, atol=1e-12)
        else:
            assert quick[key] == value, key


@pytest.mark.parametrize("cube", ["pow(x, 3)", "round(x) ** 3", "x.replace(0, 1) ** 3"])
def test_a_power_does_not_overflow_through_a_call(rng, cube):
    x = rng.integers(10**6, 7 * 10**6, 50)
    frame = pd.DataFrame({"x": x, "y": (x / 1e6) ** 3 + rng.normal(size=50)})
    results = MICE(f"y ~ I({cube} / 1e18)", sm.OLS, [frame, frame]).fit()
    assert results.params.iloc[1] == pytest.approx(1, abs=0.01)


def test_unsigned_identifiers_beyond_63_bits_stay_apart(rng):
    ids = np.uint64(2**63) + np.arange(60, dtype=np.uint64) % np.uint64(6)
    frame = pd.DataFrame({"id": ids, "y": rng.normal(size=60)})
    assert len(MICE("y ~ C(id)", sm.OLS, [frame, frame]).fit().params) == 6
