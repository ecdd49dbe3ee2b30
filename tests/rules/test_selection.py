"""A rule must not turn the way in which values went missing into a bias."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit
from statsmodels.api import OLS

from supermice import MICE, Imputations, MICEData, MICEImputer, pool_means
from supermice.exceptions import DataError

N = 3000


def completed(columns):
    return pd.concat(list(MICEData(pd.DataFrame(columns), rng=1).generate(3)))


def blanked(values, rows):
    return np.where(rows, np.nan, values)


def test_only_smokers_fail_to_say_how_much_they_smoke(rng):
    smokes = rng.random(N) < 0.3
    cigarettes = smokes * (1 + rng.poisson(8, N))
    gaps = smokes & (rng.random(N) < 0.4)
    own = completed({"smokes": smokes, "cigarettes": blanked(cigarettes, gaps)})
    assert own["cigarettes"].mean() == pytest.approx(cigarettes.mean(), abs=0.08)


def test_an_amount_that_is_drawn_before_its_gate_can_be_zero(rng):
    drinker, gaps = rng.integers(2, size=N), rng.random(N) < 0.25
    drinks = blanked(drinker * rng.poisson(3, N), gaps)
    own = completed({"drinks": drinks, "drinker": blanked(drinker, gaps | (rng.random(N) < 0.03))})
    assert own["drinker"].mean() == pytest.approx(drinker.mean(), abs=0.02)


@pytest.mark.parametrize("also_missing", [0, 0.5, 1])
def test_a_missing_wage_counts_against_work_as_far_as_it_should(rng, also_missing):
    z, gaps = rng.normal(size=N), rng.random(N) < 0.3
    works = rng.random(N) < expit(0.5 + z)
    wage = blanked(rng.lognormal(size=N), ~works | gaps & (rng.random(N) < also_missing))
    own = completed({"works": blanked(works, gaps), "wage": wage, "z": z})
    assert own["works"].mean() == pytest.approx(works.mean(), abs=0.017)


def test_those_who_give_only_a_bracket_count_for_those_who_give_nothing(rng):
    income, gaps = rng.lognormal(0, 0.6, N), rng.random(N) < 0.3
    bracket = np.digitize(income, [0.6, 1, 1.6])
    withheld = rng.random(N) < np.where(bracket == 3, 0.8, 0.1)
    own = completed({"income": blanked(income, gaps | withheld), "bracket": blanked(bracket, gaps)})
    assert (own["bracket"] == 3).mean() == pytest.approx((bracket == 3).mean(), abs=0.018)


def test_a_flag_that_is_false_over_gaps_is_named_and_not_used(rng):
    bmi = blanked(rng.normal(30, 4, 600), np.arange(600) % 3 == 0)
    frame = pd.DataFrame({"y": rng.normal(size=600), "bmi": bmi, "obese": bmi >= 30})
    results = MICE("y ~ bmi", OLS, frame, rng=1).fit(n_imputations=3)
    assert results.imputations.imputed("bmi").mean(axis=None) == pytest.approx(30, abs=0.8)
    assert any(note.startswith("obese seems computed over the gaps") for note in results.notes)


def test_an_analysis_of_a_flag_that_is_false_over_gaps_is_refused(rng):
    bmi = blanked(rng.normal(30, 4, 600), np.arange(600) % 3 == 0)
    frame = pd.DataFrame({"y": rng.normal(size=600), "bmi": bmi, "obese": bmi >= 30})
    sets = MICEData(frame, rng=1).generate(3)
    with pytest.raises(DataError, match=r"'obese'.*wrong in 200 rows"):
        MICE("y ~ obese", OLS, sets).fit()
    with pytest.raises(DataError, match="'obese'"):
        pool_means(sets, "obese")
    mended = sets.transform(lambda own: own.eval("obese = bmi >= 30\nbmi = bmi - bmi.mean()"))
    assert pool_means(mended, "obese").params.iloc[0] == pytest.approx(0.5, abs=0.08)
    assert MICE("y ~ obese", OLS, MICEData(frame, rules=["obese"], rng=1)).fit(2, 2).nobs == 600


def test_a_score_that_is_computed_again_may_change_in_other_rows_too(rng):
    bmi = blanked(rng.normal(30, 4, 600), np.arange(600) % 3 == 0)
    frame = pd.DataFrame({"y": rng.normal(size=600), "bmi": bmi, "obese": bmi >= 30})
    sets = MICEData(frame, rng=1).generate(3)
    mended = sets.transform(lambda own: own.assign(obese=own.bmi - own.bmi.mean()))
    assert pool_means(mended, "obese").params.iloc[0] == pytest.approx(0, abs=1e-9)


@pytest.fixture
def stale_sets(rng):
    bmi = blanked(rng.normal(29, 4, 400), np.arange(400) % 4 == 0)
    frame = pd.DataFrame({"bmi": bmi, "age": rng.normal(50, 9, 400), "obese": bmi >= 30})
    return MICEData(frame, method="norm", rng=1).generate(3, 2)


def test_a_flag_over_gaps_that_is_mended_in_place_is_analyzed(stale_sets):
    mended = stale_sets.transform(lambda own: own.assign(obese=own.obese | (own.bmi >= 30)))
    share = np.mean([(own.bmi >= 30).mean() for own in stale_sets])
    assert pool_means(mended, "obese").params.iloc[0] == pytest.approx(share)


def test_so_is_one_that_is_mended_in_some_rows_that_are_kept(stale_sets):
    mended = stale_sets.transform(
        lambda own: own.assign(obese=own.obese | (own.bmi >= 30)).query("age > 45")
    )
    share = np.mean([(own.bmi >= 30).mean() for own in mended])
    assert pool_means(mended, "obese").params.iloc[0] == pytest.approx(share)


@pytest.mark.parametrize(
    "step",
    [
        lambda own: own.assign(obese=own.obese | (own.bmi >= 35)),
        lambda own: own.assign(obese=own.obese * own.bmi).query("age > 45"),
        lambda own: own.sort_values("bmi", ignore_index=True),
    ],
)
def test_a_flag_over_gaps_is_not_mended_by_differing_between_sets(stale_sets, step):
    with pytest.raises(DataError, match="over the gaps"):
        pool_means(stale_sets.transform(step), "obese")


@pytest.mark.parametrize(
    "steps",
    [
        (lambda own: own.set_index("obese"), lambda own: own.reset_index()),
        (lambda own: own[::4], lambda own: own.assign(one=1)),
        (lambda own: own.assign(pairs=own[["obese", "age"]].values.tolist()), lambda own: own),
    ],
)
def test_a_flag_over_gaps_that_cannot_be_probed_stays_refused(stale_sets, steps):
    with pytest.raises(DataError, match="over the gaps"):
        pool_means(stale_sets.transform(steps[0]).transform(steps[1]), "obese")


def test_a_total_over_gaps_is_followed_through_transforms_and_a_file(rng, tmp_path):
    frame = pd.DataFrame(rng.gamma(6, 5, (600, 3)), columns=["a", "b", "size"])
    frame = frame.assign(a=blanked(frame.a, np.arange(600) % 3 == 0), size=frame["size"].shift(9))
    sets = MICEData(frame.assign(income=frame[["a", "b"]].sum(axis=1)), rng=1).generate(3)
    sets.transform(lambda own: own.assign(each=own.income / own["size"])).save(tmp_path / "s.smi")
    later = Imputations.load(tmp_path / "s.smi").transform(lambda own: own.drop(columns="a")[::2])
    for name in "each", "income":
        with pytest.raises(DataError, match=r"'income', which.*wrong in 100 rows"):
            pool_means(later, name)
    with pytest.raises(DataError, match="'b', and so 'income'"):
        pool_means(sets.transform(lambda own: own[own.income > 50]), "b")
    ordered = sets.transform(lambda own: own.sort_values("income", ignore_index=True))
    assert pool_means(ordered, "b").params.iloc[0] == pytest.approx(frame.b.mean())
    mended = sets.transform(lambda own: own.assign(income=own.a + own.b).drop(columns="a"))
    assert not any("over the gaps" in note for note in mended.notes())


def test_new_rows_with_a_flag_that_is_false_over_gaps_are_refused_too(rng):
    bmi = blanked(rng.normal(30, 4, 600), np.arange(600) % 3 == 0)
    frame = pd.DataFrame({"y": rng.normal(size=600), "bmi": bmi, "obese": bmi >= 30})
    sets = MICEImputer(n_imputations=3, random_state=0).fit(frame).sample(frame)
    with pytest.raises(DataError, match=r"'obese'.*wrong in 200 rows"):
        MICE("y ~ obese", OLS, sets).fit()


@pytest.mark.parametrize("function", ["sum", "mean"])
def test_a_score_that_skips_gaps_does_not_dictate_them(rng, function):
    latent = rng.normal(size=(1500, 1)) + rng.normal(size=(1500, 5))
    items = pd.DataFrame(np.clip(np.round(1.5 + 0.7 * latent), 0, 3), columns=list("abcde"))
    frame = items.mask(rng.random(items.shape) < 0.15)
    sets = MICEData(frame.assign(score=frame.agg(function, axis=1)), rng=1).generate(3)
    drawn = np.concatenate([sets.imputed(name).to_numpy() for name in items], axis=None)
    assert drawn.mean() == pytest.approx(items.mean(axis=None), abs=0.08)
    assert drawn.std() == pytest.approx(items.stack().std(), abs=0.05)


@pytest.mark.parametrize("share", [0.15, 0.4])
@pytest.mark.parametrize("is_first", [False, True])
def test_a_copy_that_is_filled_with_the_mean_is_no_imputation(rng, share, is_first):
    x = blanked(rng.normal(5, 1, N), rng.random(N) < share)
    columns = {"x": x, "filled": np.nan_to_num(x, nan=np.nanmean(x)), "z": rng.normal(size=N)}
    own = completed(dict(reversed(columns.items())) if is_first else columns)
    assert own["x"].std() == pytest.approx(np.nanstd(x), abs=0.03)


@pytest.mark.parametrize("levels", ["MF", "ABC"])
def test_dummies_that_are_zero_over_gaps_do_not_choose_the_level(rng, levels):
    chances = {2: [0.6, 0.4], 3: [0.5, 0.3, 0.2]}[len(levels)]
    labels = pd.Series(rng.choice(list(levels), N, p=chances)).mask(rng.random(N) < 0.3)
    dummies = pd.get_dummies(labels)[list(levels[len(levels) == 2 :])]
    own = completed({"label": labels, **dummies, "z": rng.normal(size=N)})
    shares = own["label"].value_counts(normalize=True)
    np.testing.assert_allclose(shares, labels.value_counts(normalize=True), atol=0.02)


@pytest.mark.parametrize("function", ["any", "max", "sum"])
def test_a_summary_of_items_that_are_skipped_together_or_alone(rng, function):
    items = pd.DataFrame(1.0 * (rng.random((N, 3)) < 0.2), columns=list("abc"))
    items *= 1 if function == "any" else rng.integers(1, 20, items.shape)
    frame = items.mask((rng.random((N, 1)) < 0.15) | (rng.random((N, 3)) < 0.15))
    own = completed(frame.assign(summary=frame.agg(function, axis=1)))
    assert (own[list("abc")] > 0).mean(axis=None) == pytest.approx(0.2, abs=0.015)


def test_a_careless_flag_does_not_reach_a_source_through_a_ratio(rng):
    height, bmi = rng.normal(1.7, 0.1, N), blanked(rng.normal(29, 4, N), rng.random(N) < 0.4)
    own = completed({"height": height, "weight": bmi * height**2, "bmi": bmi, "obese": bmi >= 30})
    assert own["bmi"].mean() == pytest.approx(np.nanmean(bmi), abs=0.2)


def test_a_mean_of_the_observed_values_does_not_narrow_a_group(rng):
    group = np.arange(N) // 3
    x = pd.Series(blanked(rng.normal(size=N)[group] + rng.normal(size=N), rng.random(N) < 0.3))
    frame = pd.DataFrame({"group": group, "x": x, "mean": x.groupby(group).transform("mean")})
    own = MICEData(frame, groups="group", rng=1).generate(1)[0]
    assert own.groupby("group")["x"].var().mean() == pytest.approx(1, abs=0.1)


def test_an_indicator_of_missing_values_changes_nothing(rng):
    x, z, noise = rng.normal(size=(3, N))
    gaps = rng.random(N) < 0.3
    frame = pd.DataFrame({"y": x * z + noise, "x": blanked(x, gaps), "z": z, "x_missing": gaps})
    results = MICE("y ~ x * z", OLS, frame, rng=1).fit(n_imputations=3)
    np.testing.assert_allclose(results.params, [0, 0, 0, 1], atol=0.08)


def test_a_winsorized_covariate_is_not_held_by_its_raw_copy(rng):
    x, z, noise = rng.normal(size=(3, N))
    gaps, capped = rng.random(N) < 0.4, x.clip(-2.3, 2.3)
    columns = {"x": blanked(x, gaps), "capped": blanked(capped, gaps), "z": z}
    frame = pd.DataFrame({"y": capped * (1 + z) + noise / 2, **columns})
    results = MICE("y ~ capped * z", OLS, MICEData(frame, method="norm", rng=1)).fit(
        n_imputations=3
    )
    np.testing.assert_allclose(results.params, [0, 1, 0, 1], atol=0.06)


def test_a_part_of_a_careless_total_still_predicts_the_other(rng):
    salary = rng.normal(50, 15, N)
    bonus = salary / 10 + rng.normal(3, 1, N)
    parts = pd.DataFrame({"salary": salary, "bonus": blanked(bonus, rng.random(N) < salary / 120)})
    own = completed(parts.assign(total=parts.sum(axis=1)))
    assert np.polyfit(own["salary"], own["bonus"], 1)[0] == pytest.approx(0.1, abs=0.005)


def test_only_smokers_fail_to_choose_a_label_for_how_much(rng):
    amount = pd.Series(rng.choice(["none", "light", "heavy"], N, p=[0.6, 0.25, 0.15]))
    smokes = amount != "none"
    own = completed({"smokes": smokes, "amount": amount.mask(smokes & (rng.random(N) < 0.4))})
    assert ((own["amount"] != "none") == own["smokes"]).all()


def test_a_few_zeros_leave_their_logarithm_with_no_value(rng):
    wage = rng.lognormal(size=1000) * (np.arange(1000) >= 8)
    frame = pd.DataFrame({"wage": wage, "lwage": np.log(blanked(wage, wage == 0))})
    assert completed(frame)["lwage"].isna().sum() == 3 * 8


def test_a_flag_that_is_computed_again_in_other_rows_only_is_still_refused(rng):
    bmi = blanked(rng.normal(30, 4, 600), np.arange(600) % 3 == 0)
    y = blanked(rng.normal(size=600), np.arange(600) % 10 == 0)
    sets = MICEData(pd.DataFrame({"y": y, "bmi": bmi, "obese": bmi >= 30}), rng=1).generate(2, 2)
    partly = sets.transform(lambda own: own.assign(obese=own.obese & (own.y > -1)))
    decided = np.sum(np.isnan(bmi) & (sets[0].y > -1))
    with pytest.raises(DataError, match=f"wrong in {decided} rows"):
        pool_means(partly, "obese")
