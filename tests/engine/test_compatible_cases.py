"""Compatible draws beside a subset, clusters, and terms of every sort."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from statsmodels.api import GEE, OLS, PHReg

from supermice import MICE, MICEData
from tests.engine.frames import fit, holes, norm


@pytest.mark.parametrize(("by", "as_mask"), [(None, False), ("g", False), (None, True)])
def test_compatible_draws_keep_to_the_subset(rng, by, as_mask):
    g, (x, noise) = rng.integers(2, size=3000), rng.normal(size=(2, 3000))
    y = (2 * g - 1) * x + 0.3 * x * x + noise / 2
    data = norm(pd.DataFrame({"y": y, "x": holes(x, rng), "g": g}))
    data.set_imputer("x", by=by)
    results = fit("y ~ x + I(x ** 2)", data, init_kwds={"subset": g == 1 if as_mask else "g == 1"})
    assert_allclose(results.params[1:], [1, 0.3], atol=0.06)


@pytest.mark.parametrize(("model", "init"), [(OLS, {}), (GEE, {"groups": "g"})])
def test_compatible_draws_allow_for_clusters(rng, model, init):
    g, (a, b, noise) = np.repeat(np.arange(100), 20), rng.normal(size=(3, 2000))
    b += rng.normal(size=100)[g]
    y = a + b + 0.5 * a * b + 3 * rng.normal(size=100)[g] + noise / 2
    data = MICEData(pd.DataFrame({"y": y, "a": a, "b": holes(b, rng), "g": g}), rng=1)
    data.set_imputer("b", method="2l.norm", groups="g")
    completed = MICE("y ~ a * b", model, data, init_kwds=init).generate(1)[0].eval("ab = a * b")
    within = completed - completed.groupby("g").transform("mean")
    assert_allclose(OLS(within.y, within[["a", "b", "ab"]]).fit().params, [1, 1, 0.5], atol=0.06)


def test_centring_by_hand_is_the_same_as_center(frame):
    by_hand, by_patsy = (fit(f"y ~ z * {x}", norm(frame)) for x in ("I(x - x.mean())", "center(x)"))
    assert_allclose(by_hand.params, by_patsy.params, atol=0.01)


@pytest.mark.parametrize(
    ("term", "told"),
    [
        ("date.dt.year", "Imputed compatibly"),
        ("z.clip(upper=1)", "Imputed compatibly"),
        ("x.rank()", "its own row's columns"),
        ("age", "Imputed compatibly"),
    ],
)
def test_any_term_is_imputed_compatibly_or_said_not_to_be(frame, term, told):
    dated = frame.assign(date=pd.date_range("2000", periods=400, freq="W")).set_index("age")
    assert told in " ".join(fit(f"y ~ x * z + {term}", norm(dated)).notes)


def test_the_summary_says_what_the_imputations_were_not_made_for(frame):
    assert "x without y" in fit("y ~ x + z", norm(frame, exclude="y")).notes[0]
    assert "nothing was imputed" in fit("y ~ x", norm(frame.dropna())).notes[0]
    cox = fit("np.exp(y) ~ x", norm(frame).generate(5), PHReg, compatible=False)
    assert "may be biased" in cox.notes[0]
    dropping = MICE(lambda d: OLS.from_formula("y ~ x", d[d.x > 0]).fit(), data=norm(frame))
    assert "The fits used from" in dropping.fit().notes[0]
