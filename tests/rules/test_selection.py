"""A rule must not turn the way in which values went missing into a bias."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit
from statsmodels.api import OLS

from supermice import MICE, MICEData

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


@pytest.mark.parametrize("function", ["sum", "mean"])
def test_a_score_that_skips_gaps_does_not_dictate_them(rng, function):
    latent = rng.normal(size=(1500, 1)) + rng.normal(size=(1500, 5))
    items = pd.DataFrame(np.clip(np.round(1.5 + 0.7 * latent), 0, 3), columns=list("abcde"))
    frame = items.mask(rng.random(items.shape) < 0.15)
    sets = MICEData(frame.assign(score=frame.agg(function, axis=1)), rng=1).generate(3)
    drawn = np.concatenate([sets.imputed(name).to_numpy() for name in items], axis=None)
    assert drawn.mean() == pytest.approx(items.mean(axis=None), abs=0.08)
    assert drawn.std() == pytest.approx(items.stack().std(), abs=0.05)
