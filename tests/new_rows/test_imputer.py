"""``MICEImputer``: train once, and impute later rows."""

import pickle
from dataclasses import dataclass

import numpy as np
import pandas as pd
import pytest
from pandas.testing import assert_frame_equal
from scipy import stats
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.linear_model import LinearRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder
from sklearn.utils.estimator_checks import parametrize_with_checks
from statsmodels.api import OLS

from supermice import MICE, Fit, Method, MICEData, MICEImputer, TwoLevelNorm, example_data
from supermice.exceptions import DataError, SettingError
from tests.engine.frames import draws, hide


def people(n, seed):
    rng = np.random.default_rng(seed)
    age = rng.integers(20, 70, n)
    wage = np.exp(2 + 0.02 * age + 0.3 * rng.normal(size=n))
    smokes = rng.random(n) < 0.4
    return pd.DataFrame(
        {
            "age": age,
            "wage": wage,
            "lwage": np.log(wage),
            "region": pd.Categorical(rng.choice(["north", "south", "west"], n)),
            "job": np.where(wage * rng.lognormal(0, 0.2, n) > 18, "office", "works"),
            "smokes": smokes,
            "cigarettes": smokes * rng.integers(1, 30, n),
        }
    )


def scattered(frame, seed=0):
    return hide(frame, dict.fromkeys(frame, 0.3), seed)


@pytest.fixture(scope="module")
def imputer():
    return MICEImputer(n_imputations=4, random_state=0).fit(hide(people(400, 0), {"job": 0.2}))


@parametrize_with_checks([MICEImputer(n_imputations=2, n_iter=1, random_state=0)])
def test_the_checks_of_scikit_learn(estimator, check):
    assert check(estimator) is None


def test_it_works_in_a_pipeline_with_mixed_types():
    train, test = people(300, 1), people(200, 2)
    labels = make_column_selector(dtype_exclude="number")
    pipeline = make_pipeline(
        MICEImputer(n_imputations=2, random_state=0).set_output(transform="pandas"),
        make_column_transformer((OneHotEncoder(), labels), remainder="passthrough"),
        LinearRegression(),
    )
    pipeline.fit(scattered(train), train["lwage"])
    assert pipeline.score(scattered(test), test["lwage"]) > 0.8


def test_new_rows_keep_the_rules_and_their_observed_cells(imputer):
    new = scattered(people(300, 3))
    for filled in (imputer.transform(new), *imputer.sample(new)):
        assert filled.notna().all(axis=None)
        assert ((filled == new) | new.isna()).all(axis=None)
        np.testing.assert_allclose(filled["lwage"], np.log(filled["wage"]), rtol=1e-6)
        assert (filled["smokes"] == (filled["cigarettes"] > 0)).all()


def test_a_logarithm_is_filled_with_its_own_mean(imputer):
    full = people(2000, 11)
    filled = imputer.transform(full.assign(wage=np.nan, lwage=np.nan))
    assert filled["lwage"].mean() == pytest.approx(full["lwage"].mean(), abs=0.03)


def test_a_row_does_not_depend_on_the_rows_beside_it(imputer):
    new = scattered(people(40, 4))
    for function in imputer.transform, lambda rows: imputer.sample(rows)[1]:
        whole = function(new)
        for rows in [7], [30, 2, 11]:
            assert_frame_equal(function(new.loc[rows]), whole.loc[rows], check_dtype=False)


def test_a_complete_frame_comes_back_as_it_is(imputer):
    new = people(5, 5)
    assert_frame_equal(imputer.transform(new), new)
    assert_frame_equal(imputer.sample(new)[0], new)


def test_an_unseen_level_is_named(imputer):
    with pytest.raises(DataError, match=r"'job'.*pilot"):
        imputer.transform(people(3, 6).assign(job="pilot"))


def test_a_pickle_gives_the_same_values(imputer):
    new, copy = scattered(people(30, 7)), pickle.loads(pickle.dumps(imputer))
    assert_frame_equal(copy.transform(new), imputer.transform(new))
    assert_frame_equal(copy.sample(new)[3], imputer.sample(new)[3])


def test_draws_are_distributed_as_those_of_ignored_rows():
    train, new = people(500, 8), people(400, 9).assign(wage=np.nan, lwage=np.nan, job=None)
    own = MICEImputer(random_state=0).fit(train).sample(new)
    both = pd.concat([train, new], ignore_index=True)
    ignored = MICEData(both, ignore=both.index >= 500, rng=1).generate()
    errors = [draws(sets, "lwage") - 0.02 * new[["age"]].to_numpy() for sets in (own, ignored)]
    assert stats.ks_2samp(*map(np.ravel, errors)).statistic < 0.04


def test_a_known_cluster_gets_its_effect_and_a_new_one_an_effect_at_random():
    rng = np.random.default_rng(0)
    school, effects = np.repeat(np.arange(60), 10), 3 * rng.normal(size=60)
    x = rng.normal(size=600)
    frame = pd.DataFrame(
        {"school": school, "x": x, "y": x + effects[school] + rng.normal(size=600)}
    )
    imputer = MICEImputer(n_imputations=10, groups="school", random_state=0).fit(frame)
    new = pd.DataFrame({"school": np.arange(120), "x": 0.0, "y": np.nan})
    assert np.corrcoef(imputer.transform(new)["y"][:60], effects)[0, 1] > 0.97
    spreads = draws(imputer.sample(new), "y").std(axis=1, ddof=1)
    assert spreads[:60].mean() == pytest.approx(1, rel=0.25)
    assert spreads[60:].mean() == pytest.approx(np.hypot(effects.std(), 1), rel=0.25)


@pytest.mark.parametrize("method", ["pmm", "norm", "cart"])
def test_other_methods(method):
    frame = people(200, 10)[["age", "lwage"]]
    imputer = MICEImputer(method=method, n_imputations=3, random_state=0).fit(frame)
    new = frame.assign(lwage=np.nan)
    for filled in imputer.transform(new), imputer.sample(new)[0]:
        assert np.polyfit(filled["age"], filled["lwage"], 1)[0] == pytest.approx(0.02, abs=0.006)


def test_nan_in_a_nullable_column_is_filled(rng):
    x = np.where(rng.random(80) < 0.2, np.nan, rng.normal(size=80))
    frame = pd.DataFrame({"x": pd.arrays.FloatingArray(x, np.zeros(80, bool)), "z": rng.random(80)})
    filled = MICEImputer(method="norm", n_imputations=2, random_state=0).fit_transform(frame)
    assert np.isfinite(filled["x"].to_numpy(dtype=float)).all()


def test_a_method_for_one_column_may_name_the_groups():
    frame = example_data()[["school", "x", "z"]]
    imputer = MICEImputer(method={"x": TwoLevelNorm(groups="school")}, n_imputations=1, n_iter=1)
    assert imputer.fit(frame).plan_.groups == ("school",)


@pytest.mark.parametrize("method", ["pmm", "sample"])
def test_matching_gives_the_likeliest_level_and_not_the_middle_one(method):
    rng = np.random.default_rng(0)
    levels = pd.Categorical.from_codes(rng.choice(3, 600, p=[0.6, 0.05, 0.35]), list("abc"), True)
    frame = pd.DataFrame({"x": rng.normal(size=600), "grade": levels})
    imputer = MICEImputer(method={"grade": method}, n_imputations=10, random_state=0).fit(frame)
    filled = imputer.transform(frame[:40].assign(grade=frame["grade"][:40].where(lambda s: s != s)))
    assert (np.asarray(filled)[:, 1] == "a").mean() > 0.7


@pytest.mark.parametrize("as_labels", [False, True])
def test_a_trait_that_training_never_lacked_is_imputed_for_a_new_group(as_labels):
    rng, school = np.random.default_rng(0), np.arange(400) // 5
    size = rng.normal(50, 5, 80)[school]
    frame = pd.DataFrame({"school": school, "size": size, "x": size + rng.normal(size=400)})
    frame["size"] = np.where(size > 50, "large", "small") if as_labels else size
    imputer = MICEImputer(groups="school", n_imputations=3, random_state=0).fit(frame)
    new = frame[:1].assign(school=99, x=58.0, size=frame["size"][:1].mask([True]))
    filled = imputer.transform(new)["size"].item()
    assert filled == "large" if as_labels else abs(filled - 58) < 2


def test_no_wage_counts_against_work_in_new_rows_as_in_training():
    rng = np.random.default_rng(0)
    works = 1.0 * (rng.random(800) < 0.6)
    wage = np.where(works, rng.uniform(5, 15, 800), np.nan)
    frame = pd.DataFrame({"works": works, "wage": wage, "x": rng.normal(size=800)})
    frame.loc[::4, "works"] = np.nan
    imputer = MICEImputer(n_imputations=5, random_state=0).fit(frame)
    new = frame[frame[["works", "wage"]].isna().all(axis=1)]
    assert imputer.transform(new)["works"].mean() < 0.2
    assert imputer.sample(new).imputed("works").mean(axis=None) < 0.3


@pytest.mark.parametrize("code", [-99, 999, 9999])
@pytest.mark.parametrize("count", [1, 8])
def test_new_rows_are_refused_for_the_codes_that_one_frame_of_all_the_rows_is(code, count):
    train, new = (people(n, n)[["age", "lwage"]] for n in (200, count))
    new = new.assign(lwage=float(code))
    with pytest.raises(DataError, match=f"'lwage' has {code}"):
        MICEData(pd.concat([train, new], ignore_index=True))
    options = {"method": "norm", "n_imputations": 1, "n_iter": 1}
    imputer = MICEImputer(**options).fit(train)
    for function in imputer.transform, imputer.sample:
        with pytest.raises(DataError, match=f"'lwage' has {code}"):
            function(new)
    assert_frame_equal(MICEImputer(literal="lwage", **options).fit(train).transform(new), new)
    np.testing.assert_array_equal(
        MICEImputer(**options).fit(train.to_numpy()).transform(new.to_numpy()), new
    )


def test_neither_a_groups_number_nor_a_value_that_training_took_is_a_code():
    frame = people(200, 0)[["age", "lwage"]].assign(school=np.arange(200) // 10)
    frame.loc[7, "age"] = 99
    imputer = MICEImputer(method="norm", n_imputations=1, n_iter=1, groups="school").fit(frame)
    new = frame[:10].assign(school=9999, age=99)
    assert_frame_equal(imputer.transform(new), new)


@pytest.mark.parametrize("trained", ["Int64", "int64", "float64"])
@pytest.mark.parametrize("dtype", ["Int64", "UInt8", "int64[pyarrow]"])
def test_whole_numbers_keep_their_nullable_dtype(trained, dtype):
    full = people(200, 0)[["age", "smokes", "lwage"]].assign(squared=lambda own: own["age"] ** 2)
    whole = ["age", "smokes", "squared"]
    imputer = MICEImputer(n_imputations=2, random_state=0)
    imputer.fit(full.astype(dict.fromkeys(whole, trained)))
    new = full[:40].astype(dict.fromkeys(whole, int)).astype({"squared": "Int64"})
    new = new.astype({"age": dtype, "smokes": dtype})
    new.loc[::2, whole] = pd.NA
    for filled in imputer.transform(new), *imputer.sample(new):
        assert filled.dtypes.equals(new.dtypes) and filled.notna().all(axis=None)
        assert_frame_equal(filled[1::2], new[1::2])
        assert (filled["squared"] == filled["age"].astype(int) ** 2).all()
    means = imputer.transform(new.astype(float))["age"]
    np.testing.assert_allclose(imputer.transform(new)["age"].astype(float), means, atol=1)


def test_an_integer_dtype_that_cannot_hold_the_values_gives_way():
    frame = people(200, 0)[["age", "lwage"]].assign(age=lambda own: own["age"] + 1000)
    imputer = MICEImputer(method="norm", n_imputations=1, random_state=0).fit(frame)
    new = pd.DataFrame({"age": [None], "lwage": [None]}, dtype="Int8")
    np.testing.assert_allclose(imputer.transform(new).iloc[0], frame.mean(), rtol=0.02)


def test_the_groups_may_be_a_list_of_one_column(rng):
    frame = pd.DataFrame({"g": np.arange(200) // 10, "x": rng.normal(size=200)})
    frame["y"] = (frame["x"] + frame["g"] % 3).mask(rng.random(200) < 0.2)
    first, second = (
        MICEImputer(n_imputations=2, random_state=0, groups=groups).fit_transform(frame)
        for groups in ("g", ["g"])
    )
    np.testing.assert_array_equal(first, second)


def test_a_cell_that_comes_out_with_no_value_gets_the_median(rng):
    z, x, noise = rng.normal(size=(3, 600))
    work = 1.0 * (z + noise / 3 > 0)
    frame = pd.DataFrame({"z": z, "x": x, "work": work, "wage": np.where(work, 10 + 3 * x, np.nan)})
    frame["wage"] += rng.normal(size=600)
    imputer = MICEImputer(n_imputations=2, random_state=0).fit(frame)
    filled = imputer.transform(
        pd.DataFrame({"z": -2.0, "x": 2.0, "work": [0, np.nan], "wage": np.nan})
    )
    assert filled["wage"].to_numpy() == pytest.approx(frame["wage"].median())


def test_new_rows_name_an_improper_method_for_the_columns_that_it_filled():
    frame = example_data()[["y", "x", "z"]].dropna()
    imputer = MICEImputer(method="norm.predict", n_imputations=2, random_state=0).fit(frame)
    assert any("understates" in note for note in imputer.sample(hide(frame, {"x": 0.2})).notes())
    assert not any("understates" in note for note in imputer.sample(frame).notes())


def test_a_new_group_is_like_the_mean_group_whatever_its_labels(rng):
    group = np.repeat(range(6), [150, 100, 100, 100, 100, 100])
    y = np.array([10, -4, -3, -2, -1, 0])[group] + rng.normal(size=650)
    frame = pd.DataFrame({"g": [f"s{k}" for k in group], "x": rng.normal(size=650), "y": y})
    imputer = MICEImputer(groups="g", method="norm", n_imputations=3, random_state=0).fit(frame)
    new = imputer.transform(pd.DataFrame({"g": ["new"], "x": 0.0, "y": np.nan}))
    assert new["y"].item() == pytest.approx(0, abs=0.4)


def test_known_groups_keep_their_own_slopes(rng):
    group, x = rng.integers(4, size=1500), rng.normal(size=1500)
    y = np.array([2, -1, 0, 1])[group] * x + rng.normal(0, 0.5, 1500)
    frame = pd.DataFrame({"g": np.array(list("ABCD"))[group], "x": x, "y": y})
    imputer = MICEImputer(groups="g", n_imputations=2, n_iter=2, random_state=0).fit(frame[:1000])
    errors = imputer.transform(frame[1000:].assign(y=np.nan))["y"] - y[1000:]
    assert errors.std() < 0.65


def test_sampled_rows_that_lack_a_term_of_the_analysis_are_refused(rng):
    frame = pd.DataFrame(rng.normal(size=(800, 3)), columns=["x", "z", "y"])
    frame = hide(frame.assign(y=frame.eval("x * z + y")), {"y": 0.4})
    sets = MICEImputer(method="norm", n_imputations=3, random_state=0).fit(frame).sample(frame)
    assert sets.plan["missing"].to_dict() == frame.isna().sum().to_dict()
    with pytest.raises(SettingError, match="without the term x:z"):
        MICE("y ~ x * z", OLS, sets).fit()


@pytest.mark.parametrize("method", ["twopart", "poisson", "negbin"])
def test_a_method_for_amounts_fills_new_rows_with_their_mean(rng, method):
    x = rng.normal(size=3000)
    y = rng.poisson(50 * np.exp(0.3 * x)) * (rng.random(3000) < 0.7)
    imputer = MICEImputer(method={"y": method}, n_imputations=2, n_iter=1, random_state=0)
    new = pd.DataFrame({"x": [-1.0, 0, 1], "y": np.nan})
    filled = imputer.fit(pd.DataFrame({"x": x, "y": y})).transform(new)
    np.testing.assert_allclose(filled["y"], 35 * np.exp(0.3 * new["x"]), rtol=0.15)


def test_a_column_that_is_constant_but_for_rounding_predicts_nothing(rng):
    frame = pd.DataFrame(rng.normal(size=(60, 2)), columns=["x", "y"])
    frame["total"] = rng.dirichlet(np.ones(7), 60).sum(axis=1)
    new = pd.DataFrame({"x": 0.0, "y": np.nan, "total": [1, 0.99]})
    filled = MICEImputer(method="norm", n_imputations=2, random_state=0).fit(frame).transform(new)
    assert filled["y"][1] == pytest.approx(filled["y"][0])


def test_a_new_cluster_gets_the_effect_of_its_own_trait(rng):
    cluster, errors = np.arange(800) // 10, rng.normal(size=800)
    trait, effect = rng.normal(size=(2, 80))[:, cluster]
    y = np.where(rng.random(800) < 0.2, np.nan, 2 * trait + effect + errors)
    imputer = MICEImputer(groups="g", n_imputations=3, random_state=0).set_output(
        transform="pandas"
    )
    imputer.fit(pd.DataFrame({"y": y, "t": trait, "g": cluster}))
    new = pd.DataFrame({"y": np.nan, "t": [-1.5, 0, 1.5], "g": [100, 101, 102]})
    assert imputer.transform(new)["y"].to_numpy() == pytest.approx([-3, 0, 3], abs=0.6)


def test_a_rows_draw_does_not_depend_on_the_size_of_a_long_batch(rng):
    low = rng.lognormal(size=2400)
    frame = pd.DataFrame({"low": low, "high": low + rng.lognormal(size=2400)})
    imputer = MICEImputer(n_imputations=2, random_state=0).fit(frame.head(300))
    new = frame.assign(low=np.nan)
    assert_frame_equal(imputer.sample(new)[0].head(5), imputer.sample(new.head(5))[0])


@dataclass(frozen=True)
class GroupMeans(Method, Fit):
    means: object = None

    def inputs(self):
        return {"groups": "g"}

    def fit(self, y, X, rng, groups):
        return GroupMeans(pd.Series(y).groupby(groups).mean())

    def draw(self, X, rng, groups):
        return self.means.reindex(groups, fill_value=-1).to_numpy()


def test_a_users_method_gets_the_codes_that_new_rows_groups_had_in_training(rng):
    g = np.repeat(np.arange(30), 4)
    frame = pd.DataFrame(
        {"g": g + 100, "x": rng.normal(size=120), "y": g + np.tile([-1.5, 1.5], 60)}
    )
    imputer = MICEImputer(method={"y": GroupMeans()}, n_imputations=2, random_state=0).fit(frame)
    new = pd.DataFrame({"g": [107, 102, 500], "x": 0.0, "y": np.nan})
    assert imputer.sample(new)[0]["y"].tolist() == pytest.approx([7, 2, -1])
