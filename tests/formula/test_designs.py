"""A compiled design against the engines' own matrices, and analyses under formulaic."""

import pickle

import numpy as np
import pandas as pd
import patsy
import pytest
import statsmodels.api as sm
import statsmodels.formula
from hypothesis import given, settings
from hypothesis import strategies as st
from linearmodels import IV2SLS
from numpy.testing import assert_allclose
from statsmodels.miscmodels.ordinal_model import OrderedModel

from supermice import MICE, MICEData, pool
from supermice.engine.spec.formula_terms import compile_terms
from supermice.exceptions import SettingError
from supermice.formula import Formula, Namespace, factor_of
from tests.pooling.helpers import make_incomplete, make_sets

formulaic = pytest.importorskip("formulaic")

SETS = [frame.assign(flag=frame.b == 1) for frame in make_sets(n=96)]
FRAME = SETS[0]
FACTORS = ["x", "np.log(w)", "g", "C(grade, Sum)", "I(x > 0)", "bs(z, df=4)", "center(w)"]
TERMS = st.lists(st.sampled_from(FACTORS), min_size=1, max_size=2, unique=True).map(":".join)


@pytest.mark.parametrize(
    ("engine", "reference"), [("patsy", patsy.dmatrix), ("linearmodels", formulaic.model_matrix)]
)
@settings(max_examples=25)
@given(st.lists(TERMS, min_size=1, max_size=3), st.sampled_from(["", "0 + "]))
def test_any_rows_get_the_engines_matrix(engine, reference, terms, intercept):
    text = intercept + " + ".join(terms)
    design = Formula(text, list(FRAME), Namespace(np=np), engine).compile(FRAME)
    design, expected = pickle.loads(pickle.dumps(design)), np.asarray(reference(text, FRAME))
    assert_allclose(design.matrix(FRAME), expected, atol=1e-12)
    assert_allclose(design.matrix(FRAME.iloc[[5]]), expected[[5]], atol=1e-12)


def test_a_summary_keeps_its_value_in_new_rows():
    results = MICE("y ~ I(x - x.mean())", sm.OLS, [FRAME] * 2).fit()
    assert_allclose(results.predict(FRAME.head(2)), results.predict().head(2))


@pytest.fixture
def use_formulaic(monkeypatch):
    return lambda: monkeypatch.setattr(statsmodels.formula.options, "formula_engine", "formulaic")


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    ("outcome", "model_class", "init_kwds"),
    [
        ("y", sm.OLS, {}),
        ("flag", sm.GLM, {"family": sm.families.Binomial()}),
        ("grade", sm.MNLogit, {}),
        ("grade", OrderedModel, {}),
        ("time", sm.PHReg, {"status": "b"}),
        ("y", sm.GEE, {"groups": "school"}),
        ("y", sm.MixedLM, {"groups": "school", "vc_formula": {"v": "0 + C(b)"}}),
    ],
)
def test_both_engines_give_one_analysis(outcome, model_class, init_kwds, use_formulaic):
    def figures():
        fit_kwds = {"method": "bfgs", "maxiter": 200} if model_class is OrderedModel else {}
        formula = f"{outcome} ~ bs(x, df=3) + g * center(w)"
        results = MICE(formula, model_class, SETS[:2], 3, init_kwds, fit_kwds).fit()
        results = pickle.loads(pickle.dumps(results))
        tests = results.wald_test_terms().table.statistic
        found = [results.params, results.bse, results.predict(FRAME.tail(1)), tests]
        if model_class is not sm.PHReg:
            found.append(results.get_margeff().bse)
        return np.concatenate([np.ravel(each) for each in found])

    expected = figures()
    use_formulaic()
    assert_allclose(figures(), expected, rtol=1e-4, atol=1e-7)


@pytest.mark.parametrize("terms", ["x * g + C(b) * z", "0 + x:g + z + g", "z + g:C(b) + g + x"])
def test_terms_come_in_statsmodels_order(terms, use_formulaic):
    use_formulaic()
    expected = sm.OLS.from_formula(f"y ~ {terms}", FRAME).fit().params
    pd.testing.assert_series_equal(MICE(f"y ~ {terms}", sm.OLS, [FRAME] * 2).fit().params, expected)


def test_fits_made_elsewhere_under_formulaic(use_formulaic):
    expected = MICE("y ~ x * g", sm.OLS, SETS).fit()
    use_formulaic()
    assert "knots" in pool(sm.OLS.from_formula("y ~ bs(x, df=4)", d).fit() for d in SETS).notes[0]
    results = pool(sm.OLS.from_formula("y ~ x * g", d).fit() for d in SETS)
    pd.testing.assert_series_equal(results.get_margeff().bse, expected.get_margeff().bse)
    assert_allclose(results.predict(FRAME.head(1)), expected.predict(FRAME.head(1)))
    ours, theirs = (r.t_test_pairwise("g").result_frame for r in (results, expected))
    pd.testing.assert_frame_equal(ours, theirs)


def test_formulaics_own_syntax_from_the_incomplete_frame(use_formulaic):
    def fit(formula):
        frame = make_incomplete().rename(columns={"x": "body mass"})
        return MICE(formula, sm.OLS, MICEData(frame, method="norm", rng=1)).fit(2, 2)

    expected = fit("y ~ Q('body mass') + I(Q('body mass') ** 2) + center(Q('body mass')):z")
    use_formulaic()
    found = fit("y ~ `body mass` + {`body mass` ** 2} + center(`body mass`):z")
    assert_allclose(found.params, expected.params, rtol=1e-6)
    assert_allclose(found.get_margeff().params, expected.get_margeff().params, rtol=1e-5)


@pytest.mark.parametrize(
    "term", ["I(C(k))", "k.astype('category')", "k.astype(str)", "pd.Categorical(k)"]
)
def test_numbers_that_a_term_converts_to_labels_are_imputed_as_labels(term):
    frame = FRAME[["y", "x"]].assign(k=(np.arange(96) % 14) ** 2.0)
    frame.loc[frame.index[::5], "k"] = np.nan
    assert len(MICE(f"y ~ x + {term}", sm.OLS, frame, rng=1).fit(1, 2).params) == 15


@pytest.mark.parametrize("code", ["k", "I(k)", "k.astype(float)", "C(k.astype(int))", "C(k > 1)"])
def test_numbers_and_their_bands_are_not_their_levels(code):
    assert factor_of(code, pd.DataFrame({"k": [0.5, 0.7, 1.5, np.nan]})) is None


def test_the_longest_unsigned_integers_are_numbers():
    frame = pd.DataFrame({"u": np.arange(6, dtype="u8") * np.uint64(2**61)})
    assert_allclose(Formula("u", ["u"]).compile(frame).matrix(frame), patsy.dmatrix("u", frame))


@pytest.mark.parametrize("term", ["c.astype('category')", "I(c.astype(dtype='category'))"])
def test_a_converted_category_has_no_column_for_an_unused_level(term):
    frame = FRAME.assign(c=pd.Categorical.from_codes(1 + np.arange(96) % 3, list("uabc")))
    expected = sm.OLS.from_formula("y ~ c", frame.astype({"c": str})).fit().params
    assert_allclose(MICE(f"y ~ 1 + {term}", IV2SLS, [frame] * 2).fit().params, expected)


@pytest.mark.parametrize("term", ["C(b * b)", "C((b * b).astype(str))"])
def test_a_product_that_gives_levels_keeps_its_integers(term):
    frame = FRAME.astype({"b": int})
    names = Formula(term, ["b"]).compile(frame).column_names
    assert names == patsy.dmatrix(term, frame).design_info.column_names


@pytest.mark.parametrize("model", [sm.OLS, IV2SLS])
def test_a_variable_hides_no_function(model):
    formula = "y ~ 1 + I(x ** 2) + center(z)"
    expected = sm.OLS.from_formula(formula, FRAME).fit().params
    given = {"eval_env": {"I": 3, "center": 4}}
    assert_allclose(MICE(formula, model, [FRAME] * 2, init_kwds=given).fit().params, expected)


def test_one_factor_reads_a_variable_by_the_name_that_another_calls():
    design = Formula("0 + I(x * center) + center(z)", list(FRAME), Namespace(center=4))
    assert_allclose(design.compile(FRAME).matrix(FRAME).T, [FRAME.x * 4, FRAME.z - FRAME.z.mean()])


@pytest.mark.parametrize(
    ("engine", "values"),
    [
        ("patsy", "center(x)"),
        ("patsy", "((x > 0) + (z > 0))"),
        ("patsy", "(x - x.mean())"),
        ("linearmodels", "log(w)"),
        ("linearmodels", "(`a b` - center(`a b`) * z)"),
    ],
)
def test_the_imputer_computes_a_groups_summary_as_the_engine_does(engine, values):
    frame = FRAME[["x", "z", "w", "school"]].assign(**{"a b": FRAME.y})
    text = f"0 + I(z * {values}.groupby(school).transform('mean'))"
    table = MICEData(frame, method="norm").plan.table
    terms = compile_terms(Formula(text, list(frame), engine=engine), table, table.values.get)
    (term,) = pickle.loads(pickle.dumps(terms))
    expected = (patsy.dmatrix if engine == "patsy" else formulaic.model_matrix)(text, frame)
    assert term.rowwise
    assert_allclose(term(table.values.get).T, expected, atol=1e-12)


def nanoseconds():
    t0 = 17 * 10**17 + np.arange(96) * (10**12 + 1)
    return FRAME[["y", "x"]].assign(t0=t0, t1=t0 + 1 + np.arange(96) % 7)


@pytest.mark.parametrize(
    ("terms", "model"),
    [
        ("I(x * (t1 - t0))", sm.OLS),
        ("np.log(t1.sub(t0) ** 2)", sm.OLS),
        ("I(x * t1 / 1e18) + I(t1 - t0)", IV2SLS),
    ],
)
def test_a_term_that_needs_the_digits_of_multiplied_integers_is_refused(terms, model):
    with pytest.raises(SettingError, match="digits that floats lose"):
        MICE(f"y ~ {terms}", model, [nanoseconds()] * 2).fit()


def test_a_derived_column_that_needs_those_digits_is_refused():
    data = MICEData(nanoseconds().assign(x=FRAME.x.shift()), method="norm")
    with pytest.raises(SettingError, match="t1 - t0 needs the digits"):
        data.set_derived("w", "x * (t1 - t0)")
        data.generate(1, 1)


def test_a_term_whose_digits_the_imputation_model_would_lose_is_refused():
    data = MICEData(nanoseconds().assign(x=FRAME.x.shift()), method="norm")
    with pytest.raises(SettingError, match=r"t1 - t0\) needs the digits"):
        MICE("y ~ x * I(t1 - t0)", sm.OLS, data).fit(1, 2)


def test_long_integers_are_multiplied_where_rounding_is_harmless():
    frame = nanoseconds()
    design = Formula("0 + I((t0 - t0.min()) ** 2) + I(10 * t0 * x)", list(frame)).compile(frame)
    expected = [(np.arange(96) * 1e12) ** 2, 10 * frame.x * frame.t0]
    assert_allclose(design.matrix(frame).T, expected, rtol=1e-6)


@pytest.mark.parametrize(
    "term",
    ["C(k ** 4 > 1e19)", "C(k ** 4 > [0, 1e19][-1])", "I((k ** 4 > 1e19).astype('category'))"],
)
def test_a_power_does_not_overflow_in_a_condition_that_gives_levels(term):
    frame = pd.DataFrame({"k": [10, 90_000]})
    assert_allclose(Formula(term, ["k"]).compile(frame).matrix(frame)[:, 1], [0, 1])


@pytest.mark.parametrize("term", ["C(a * b % 2 == 0)", "C(k * b > a.to_numpy()[k])"])
def test_a_condition_that_gives_levels_keeps_the_integers_that_it_needs(term):
    frame = pd.DataFrame({"a": [10**9 + 1] * 2, "b": [10**9 + 1, 10**9 + 2], "k": [0, 1]})
    assert_allclose(Formula(term, list(frame)).compile(frame).matrix(frame)[:, 1], [0, 1])


def test_rounding_is_judged_on_the_fitted_rows_and_not_on_those_of_a_prediction():
    frame = nanoseconds()
    frame["t1"] += np.arange(96) * 10**10
    results = MICE("y ~ I(x * (t1 - t0) / 1e12)", sm.OLS, [frame] * 2).fit()
    assert_allclose(results.predict(frame[:1]), results.params.iloc[0], atol=1e-6)


def test_an_outcome_that_needs_the_digits_of_a_multiplied_predictor_is_refused():
    with pytest.raises(SettingError, match="digits that floats lose"):
        MICE("I(t1 - t0) ~ 1 + I(x * t1 / 1e18)", IV2SLS, [nanoseconds()] * 2).fit()
