"""The methods for clustered data, against MixedLM and known parameters."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm

import supermice
from supermice.exceptions import SupermiceError
from supermice.multilevel.coefficients import MixedDesign
from supermice.multilevel.model import draw_mixed
from supermice.multilevel.structure import Groups, Structure
from supermice.multilevel.variances import Slope

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")


@pytest.fixture
def rng():
    return np.random.default_rng(2)


def impute(frame, name, **options):
    data = supermice.MICEData(frame, method="pmm", rng=0)
    data.set_imputer("y", method=name, **options)
    return data.next_sample()


def icc(table):
    """The analysis-of-variance estimate, from one row for each cluster."""
    within = table.var(axis=1, ddof=1).mean()
    between = table.mean(axis=1).var(ddof=1) - within / table.shape[1]
    return between / (between + within)


def test_the_posterior_agrees_with_reml(rng):
    groups, x = np.repeat(np.arange(80.0), 8), rng.normal(size=(640, 1))
    x -= x.reshape(80, 8).mean(axis=1).repeat(8)[:, None]
    effects = rng.multivariate_normal([1, 2], [[1, 0.4], [0.4, 0.5]], 80).repeat(8, axis=0)
    y, design = effects[:, 0] + effects[:, 1] * x[:, 0] + rng.normal(size=640), sm.add_constant(x)
    exact = sm.MixedLM(y, design, groups, design).fit()
    structure, seen = Structure.of([Groups.of("g", groups)], [], None), np.ones(640, dtype=bool)
    mixed, slopes, drawn = MixedDesign(design.T, np.zeros(2, bool)), [Slope(0, x[:, 0])], []
    for _ in range(150):
        last = drawn[-1].position if drawn else None
        drawn.append(draw_mixed(y[None] / 2, seen, mixed, structure, slopes, last, rng))
    lines = 2 * np.array([each.coefficients[0] for each in drawn])
    np.testing.assert_allclose(lines.mean(axis=0), exact.fe_params, atol=0.06)
    np.testing.assert_allclose(lines.std(axis=0), exact.bse_fe, rtol=0.3)
    points = [(each.parameters, each.position.walker.point) for each in drawn]
    roots = 2 * np.array(
        [[[f.get(j, 0) for j in (-1, 0)] for f in p.factors(at)] for p, at in points]
    )
    np.testing.assert_allclose((roots.swapaxes(1, 2) @ roots).mean(axis=0), exact.cov_re, atol=0.1)
    noise = 4 * np.mean([p.variances(at).noise for p, at in points])
    assert noise == pytest.approx(exact.scale, rel=0.04)


@pytest.mark.parametrize("name", ["2l.norm", "2l.pmm"])
@pytest.mark.parametrize(("share", "size"), [(0.0, 6), (0.3, 2), (0.3, 6), (0.999, 3)])
def test_the_intraclass_correlation_survives(rng, name, share, size):
    """A fifth of the clusters have no observed row."""
    y = share**0.5 * rng.normal(size=(3000, 1)) + (1 - share) ** 0.5 * rng.normal(size=(3000, size))
    hidden = (rng.random(y.shape) < 0.3) | (rng.random((3000, 1)) < 0.2)
    frame = pd.DataFrame({"y": np.where(hidden, np.nan, y).ravel(), "g": np.arange(y.size) // size})
    table = impute(frame, name, groups="g")["y"].to_numpy().reshape(y.shape)
    assert icc(table) == pytest.approx(share, abs=0.08 if size == 2 else 0.03)
    assert table.var() == pytest.approx(y.var(), rel=0.06)


def test_a_binary_column_keeps_its_intraclass_correlation(rng):
    y = (rng.normal(size=(600, 1)) + rng.normal(size=(600, 8)) > 1).astype(float)
    hidden = rng.random(y.shape) < 0.4
    frame = pd.DataFrame({"y": np.where(hidden, np.nan, y).ravel(), "g": np.arange(y.size) // 8})
    table = impute(frame, "2l.bin", groups="g")["y"].to_numpy().reshape(y.shape)
    assert (icc(table), table.mean()) == pytest.approx((icc(y), y.mean()), abs=0.05)


def test_effects_within_and_between_clusters_may_differ(rng):
    x = rng.normal(size=(1500, 1)) + rng.normal(size=(1500, 3))
    means = x.mean(axis=1, keepdims=True)
    y = (x - means) - means + rng.normal(size=(1500, 1)) + rng.normal(size=x.shape)
    hidden = np.where(rng.random(x.shape) < 0.5, np.nan, y)
    frame = pd.DataFrame({"y": hidden.ravel(), "x": x.ravel(), "g": np.arange(4500) // 3})
    design = np.c_[(x - means).ravel(), means.repeat(3)]
    slopes = sm.OLS(impute(frame, "2l.norm", groups="g")["y"], design).fit().params
    np.testing.assert_allclose(slopes, [1, -1], atol=0.1)


@pytest.mark.parametrize("name", ["2l.norm", "2l.pmm"])
def test_each_cluster_keeps_its_slope(rng, name):
    x, slopes = rng.normal(size=(30, 40)), rng.normal(size=(30, 1))
    y = slopes * x + 0.3 * rng.normal(size=x.shape)
    hidden = np.where(np.arange(40) < 20, np.nan, y)
    frame = pd.DataFrame(
        {"y": hidden.ravel(), "x": 1e6 + 1e3 * x.ravel(), "g": np.arange(1200) // 40}
    )
    drawn = impute(frame, name, groups="g", random="x")["y"].to_numpy().reshape(x.shape)
    assert np.std((drawn - slopes * x)[:, :20]) < 0.45


@pytest.mark.parametrize("name", ["2l.norm", "2l.pmm"])
@pytest.mark.parametrize("size", [1, 30, 60])
def test_clusters_of_one_row_and_one_or_two_clusters(rng, name, size):
    y = rng.normal(size=60)
    frame = pd.DataFrame({"y": np.where(np.arange(60) % 2, np.nan, y), "g": np.arange(60) // size})
    assert 0.5 < impute(frame, name, groups="g")["y"][1::2].std() < 2


@pytest.fixture
def schools(rng):
    """200 shuffled clusters. The value is unknown in 60, and missing in some rows of the others."""
    value = rng.normal(size=200)
    frame = pd.DataFrame({"truth": value.repeat(5), "g": [f"s{i // 5}" for i in range(1000)]})
    frame["x"] = frame["truth"] + rng.normal(size=1000)
    frame["y"] = frame["truth"].mask((frame.index < 300) | (frame.index % 5 > 2))
    return frame.sample(frac=1, random_state=0)


@pytest.mark.parametrize("name", ["2lonly.norm", "2lonly.pmm"])
def test_a_cluster_level_column_has_one_value_in_each_cluster(schools, name):
    drawn = impute(schools.drop(columns="truth"), name, groups="g")
    assert (drawn.groupby("g")["y"].nunique() == 1).all()
    error = drawn["y"] - schools["truth"]
    assert (error[error.index >= 300] == 0).all()
    # Given the mean of five rows, the value has variance 1/6; given one row it would have 1/2.
    assert np.mean(error[error.index < 300] ** 2) == pytest.approx(2 / 6, abs=0.2)


def test_a_cluster_level_category(schools):
    labels = pd.cut(schools["y"], [-9, -0.5, 0.5, 9], labels=list("abc"), ordered=False)
    drawn = impute(schools.assign(y=labels).drop(columns="truth"), "2lonly.polyreg", groups="g")
    assert (drawn.groupby("g")["y"].nunique() == 1).all()
    assert drawn["y"].cat.codes[drawn.index < 300].corr(schools["truth"]) > 0.5


@pytest.mark.parametrize(
    ("name", "options", "cause"),
    [
        ("2l.norm", {}, "needs groups="),
        ("2lonly.pmm", {}, "needs groups="),
        ("2l.norm", {"groups": "g", "random": "g"}, "both"),
        ("2l.norm", {"groups": "g", "random": "y"}, "'y'"),
        ("2l.norm", {"groups": "g", "random": ["z"]}, "'z'"),
        ("2l.norm", {"groups": "school"}, "'school'"),
        ("2lonly.norm", {"groups": "g"}, "conflict in 1 of the clusters of 'g'"),
    ],
)
def test_bad_settings_and_conflicting_values_are_refused(schools, name, options, cause):
    schools.loc[300, "y"] += 1
    schools["g"] = pd.factorize(schools["g"])[0]  # So many labels would be taken for groups.
    with pytest.raises(SupermiceError, match=cause):
        impute(schools, name, **options)


def test_one_value_for_each_cluster_cannot_be_drawn_within_other_groups(rng):
    cluster = np.arange(200) // 10
    trait = np.where(cluster < 4, np.nan, rng.normal(size=20)[cluster])
    data = supermice.MICEData(pd.DataFrame({"z": trait, "g": cluster, "h": cluster % 2}))
    data.set_imputer("z", method="2lonly.norm", groups="g", by="h")
    with pytest.raises(SupermiceError, match="one value for each cluster, so it takes no by="):
        data.generate(1, 1)
