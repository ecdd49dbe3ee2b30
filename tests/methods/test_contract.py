"""What every registered method must do, called directly. See also test_contract_frames.py."""

import pickle

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from supermice.methods.registry import get_method
from tests.methods.problems import CASES, COUNTS, MAIN_CASES, Problem, names

pytestmark = pytest.mark.filterwarnings("error")

every_case = pytest.mark.parametrize(("name", "kind"), CASES)
every_method = pytest.mark.parametrize(("name", "kind"), MAIN_CASES)
IGNORE_PREDICTORS = {"mean", "sample"}
NO_NOISE = {"mean", "norm.predict"}


def assert_possible(problem, draws):
    assert np.isfinite(draws).all()
    if problem.kind != "numeric" or problem.method().draws_observed:
        assert np.isin(draws, problem.observed).all()
    else:
        assert np.abs(draws - problem.observed.mean()).max() < 30 * np.ptp(problem.observed)


@every_case
def test_a_fit_draws_possible_values_and_pickles(name, kind):
    problem = Problem.usual(name, kind)
    fit, inputs = problem.fit(np.random.default_rng(1))
    X, copy = problem.X[problem.missing], pickle.loads(pickle.dumps(fit))
    one = fit.draw(X, np.random.default_rng(2), **inputs)
    many = fit.draw_many(X, np.random.default_rng(2), 7, **inputs)
    assert (one.shape, many.shape, one.dtype, many.dtype) == ((20,), (20, 7), float, float)
    assert_possible(problem, np.column_stack([one, many]))
    np.testing.assert_array_equal(copy.draw(X, np.random.default_rng(2), **inputs), one)


@every_method
def test_a_fit_draws_for_no_rows(name, kind):
    problem = Problem.usual(name, kind)
    fit, inputs = problem.fit(np.random.default_rng(1))
    none = {key: value[:0] for key, value in inputs.items()}
    assert fit.draw(problem.X[:0], np.random.default_rng(2), **none).shape == (0,)


@every_method
def test_the_seed_alone_decides(name, kind):
    problem = Problem.usual(name, kind)
    np.testing.assert_array_equal(problem.draws(seed=1), problem.draws(seed=1))
    assert (name in NO_NOISE) == (problem.draws(seed=1) == problem.draws(seed=2)).all()


@every_method
def test_a_very_good_predictor_is_kept(name, kind):
    problem = Problem.usual(name, kind, n=500, noise=0.1)
    error = problem.draws(size=10) - problem.y[problem.missing, None]
    # Unrelated draws have a ratio of 1.
    ratio = np.mean(error**2) / (2 * problem.y.var())
    assert (ratio < 0.3) == (name not in IGNORE_PREDICTORS)


AWKWARD = {
    "no predictor": lambda X: X[:, :0],
    "only a constant": lambda X: np.full((len(X), 1), 0.3),
    "collinear and constant": lambda X: np.c_[X, 2 * X[:, 0], X.sum(axis=1), 0 * X, 0 * X + 0.3],
    "nearly collinear": lambda X: np.c_[X[:, 0], X[:, 0] + 1e-7 * X[:, 1]],
    "one binary predictor": lambda X: np.sign(X[:, :1]),
    "a level in one row": lambda X: np.c_[X, np.eye(len(X))[:, :8]],
}


@every_case
@pytest.mark.parametrize("awkward", AWKWARD)
def test_awkward_predictors_keep_centre_and_spread(name, kind, awkward):
    problem = Problem.usual(name, kind)
    problem = problem.but(X=AWKWARD[awkward](problem.X))
    draws, observed = problem.draws(size=20), problem.observed
    assert_possible(problem, draws)
    assert abs(draws.mean() - observed.mean()) < observed.std()
    # A Poisson variance is tied to the mean, and these counts vary more.
    assert name in {*NO_NOISE, "poisson"} or 0.4 < draws.std() / observed.std() < 2.5


@every_case
def test_an_exact_relation_or_perfect_separation(name, kind):
    problem = Problem.usual(name, kind, noise=0)
    draws = problem.draws(size=10)
    assert_possible(problem, draws)
    if name not in IGNORE_PREDICTORS:
        assert np.mean((draws - problem.y[problem.missing, None]) ** 2) < 0.8 * problem.y.var()


@every_method
def test_wide_data_give_honest_spread(name, kind):
    rng = np.random.default_rng(3)
    X = rng.normal(size=(20, 15))
    problem = Problem.of(name, kind, X[:, 0] + rng.normal(size=20), X, np.arange(20) >= 8)
    draws = problem.draws(fits=8, size=10)
    assert_possible(problem, draws)
    if get_method(name).proper:
        assert 0.5 < np.sqrt(draws.var(axis=(0, 2)).mean()) / problem.observed.std() < 4


@every_method
@pytest.mark.parametrize("n_observed", [2, 3, 6])
def test_very_few_observed_values(name, kind, n_observed):
    problem = Problem.usual(name, kind, n=10)
    problem = Problem.of(
        name, kind, np.sin(np.arange(10.0)), problem.X, np.arange(10) >= n_observed
    )
    assert np.isfinite(problem.draws(fits=2)).all()


@pytest.mark.parametrize(("name", "kind"), [c for c in CASES if c[1] in ("nominal", "ordered")])
def test_forty_levels_and_a_level_with_one_member(name, kind):
    problem = Problem.usual(name, kind, n=300)
    y = np.zeros(300)
    y[~problem.missing] = np.append(np.arange(239) % 39, 39)
    problem = problem.but(y=y)
    draws = problem.draws(fits=2, size=30)
    assert_possible(problem, draws)
    assert len(np.unique(draws)) >= 35
    assert np.mean(draws == 39) < 0.03


@pytest.mark.parametrize("name", names("binary"))
def test_a_rare_class_stays_rare_among_many_predictors(name):
    X = np.random.default_rng(4).normal(size=(300, 10))
    problem = Problem.of(name, "binary", X[:, 0], X, np.arange(300) >= 100)
    assert problem.but(y=(np.arange(300) < 3) * 1.0).draws(fits=6, size=5).mean() < 0.08


@pytest.mark.parametrize("name", sorted(set(names("numeric")) - {"poisson", "negbin"}))
def test_units_only_rescale(name):
    problem = Problem.usual(name, "numeric")
    # Whole numbers would stay whole in one unit only.
    problem = problem.but(y=problem.y * np.pi if name in COUNTS else problem.y)
    for factor in (1e-9, 1e9 * np.e):
        scaled = problem.but(y=problem.y * factor).draws() / factor
        np.testing.assert_allclose(scaled, problem.draws(), atol=1e-3)


@pytest.mark.parametrize(("name", "kind"), [c for c in MAIN_CASES if c[0] in names(proper=True)])
def test_a_proper_method_varies_its_parameters(name, kind):
    """The mean of many draws varies between fits about as much as a sample mean does."""
    problem = Problem.usual(name, kind, n=200)
    problem = problem.but(missing=np.arange(200) >= 40, X=0 * problem.X[:, :1])
    means = problem.draws(fits=20, size=30).mean(axis=(1, 2))
    assert 0.5 < means.std(ddof=1) / (problem.observed.std() / 40**0.5) < 2.5


@pytest.mark.parametrize("name", [name for name in names() if get_method(name).uses_bounds])
def test_a_method_that_uses_bounds_keeps_to_them(name):
    problem = Problem.usual(name, "numeric")
    rng = np.random.default_rng(5)
    fit, inputs = problem.fit(rng)
    low = np.linspace(-60, 60, 20)
    high = low + np.resize([0, 1e-9, 1, np.inf], 20)
    draws = fit.draw_many(problem.X[problem.missing], rng, 9, **inputs | {"low": low, "high": high})
    assert np.isfinite(draws).all()
    assert ((low[:, None] <= draws) & (draws <= high[:, None])).all()


@settings(max_examples=100)
@given(st.sampled_from(CASES), st.integers(8, 40), st.integers(0, 12), st.integers(0, 2**16))
def test_any_small_skewed_or_sparse_design_gives_finite_values(case, n, width, seed):
    rng = np.random.default_rng(seed)
    X = rng.lognormal(size=(n, width)) * (rng.random((n, width)) < rng.random(width))
    X = (X - X.mean(axis=0)) / (X.std(axis=0) + 1e-9)
    latent = X.sum(axis=1).clip(-3, 3) + rng.normal(size=n)
    problem = Problem.of(*case, latent, X, np.arange(n) % 3 == 0)
    assert np.isfinite(problem.draws(seed=seed)).all()
