import pickle
import sys
from html.parser import HTMLParser

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from statsmodels.api import OLS

from supermice import MICE, Imputations, MICEData, calibration, example_data, plots
from supermice.exceptions import SettingError
from tests.diagnostics.chains import little_overlap
from tests.diagnostics.frames import AWKWARD, linear, survey


class Page(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.sources, self.text = [], [], ""
        self.feed(html)

    def handle_starttag(self, tag, attributes):
        self.tags.append(tag)
        self.sources += [value for key, value in attributes if key in ("src", "href")]

    def handle_data(self, data):
        self.text += data


@pytest.fixture
def no_matplotlib(monkeypatch):
    monkeypatch.setitem(sys.modules, "matplotlib", None)


def fit(data, formula="y ~ x + z"):
    if not isinstance(data, MICEData | Imputations):
        data = MICEData(data, method="norm", rng=0)
    return MICE(formula, OLS, data).fit(n_imputations=3)


def test_the_page_is_whole_self_contained_and_escaped(tmp_path):
    data = MICEData(survey().drop(columns=0), method="pmm", rng=0)
    results = fit(data, f"y ~ x + Q({AWKWARD!r})")
    sensitivity = results.tipping_point(AWKWARD, [1], level="<b>", terms="x")
    check = calibration(results, "x", n_folds=2, n_imputations=2)
    report = results.report(sensitivity=sensitivity, calibration=check, title="<u>é</u>")
    report.save(tmp_path / "report.html")
    page = Page((tmp_path / "report.html").read_text(encoding="utf-8"))
    assert page.tags.count("h2") == 13 and not {"i", "b", "u", "script", "link"} & set(page.tags)
    assert len(page.sources) == 7 and all(s.startswith("data:image/png") for s in page.sources)
    assert report.text in page.text and AWKWARD in page.text and "<u>é</u>" in page.text
    assert "person" not in page.text
    assert Page(report._repr_html_()).tags == ["iframe"]
    assert not plt.get_fignums()


def test_the_paragraph_tells_what_was_run(tmp_path):
    frame = linear().assign(secret=np.nan)
    data = MICEData(frame, rng=0, passthrough=["secret"])
    data.set_imputer("x", "y + z", method="pmm", k_pmm=7, delta=0.5)
    data.set_derived("square", "x ** 2")
    report, lacking = fit(data).report(), frame["x"].isna().sum()
    for fact in [
        f"Of 300 rows, {lacking} ({lacking / 3:.1f}%)",
        "x by predictive mean matching (k_pmm=7)",
        "The predictors were y + z for x",
        "deliberate shift in x",
        "square = x ** 2",
        "3 imputed data sets, each from one pass",
        "y ~ x + z was fitted by OLS to 300 rows",
        f"Listwise deletion kept {300 - lacking} rows",
        "[AUTHOR: give the reasons",
        "[AUTHOR: add a sensitivity analysis",
    ]:
        assert fact in report.text
    assert "secret" not in report.text and "hidden" not in report.text
    pickle.loads(pickle.dumps(report)).save(tmp_path / "methods.txt")
    assert (tmp_path / "methods.txt").read_text(encoding="utf-8").strip() == str(report)


def test_chains_that_did_not_mix_are_not_passed_off():
    data = MICEData(little_overlap(np.random.default_rng(0)), method="norm", rng=0)
    text = MICE("x1 ~ x2", OLS, data).fit(10).report().text
    assert "had not mixed" in text and "no failure" not in text


def test_nothing_is_invented_for_imputations_made_elsewhere(no_matplotlib):
    report = fit(Imputations.from_long(fit(linear()).imputations.to_long(True))).report()
    assert "chained" not in report.text and "at random given" not in report.text
    assert "[AUTHOR: describe the imputation models" in report.text
    assert "Install matplotlib" in report.html and "<img" not in report.html


def test_nothing_missing_and_no_complete_row(no_matplotlib):
    assert "no missing values" in fit(linear().dropna()).report().html
    data = linear()
    data.loc[data["x"].notna(), "z"] = np.nan
    assert "listwise-deletion fit was not possible" in fit(data).report().html


def test_a_function_as_the_analysis(no_matplotlib):
    def mean(frame):
        return frame[["x"]].mean(), frame[["x"]].var() / len(frame)

    results = MICE(mean, data=MICEData(linear(), method="norm", rng=0)).fit(n_imputations=3)
    assert "[AUTHOR: describe the analysis" in results.report().html
    with pytest.raises(SettingError, match="tipping_point"):
        results.report(sensitivity="x")


def test_no_single_record_is_shown(no_matplotlib):
    frame = linear().assign(salary=lambda own: 1000.0 * np.arange(1, len(own) + 1))
    frame = frame[["y", "z", "salary"]].dropna().reset_index(drop=True)
    frame.loc[0, ["y", "salary"]] = np.nan, 98765.0
    text = Page(fit(frame, "y ~ z").report().html).text
    assert "salary" in text and not any(f in text for f in ("98765", "98,765", "9.88e", "98800"))


def test_the_report_describes_the_rows_and_the_run_of_its_own_analysis(rng):
    frame = pd.DataFrame(rng.normal(size=(300, 3)), columns=["y", "x", "z"])
    frame = frame.assign(school=np.arange(300) % 30, old=np.arange(300) < 150).set_index("school")
    frame["x"] = frame["x"].mask(np.arange(300) >= 200)
    frame["z"] = frame["z"].mask(np.arange(300) % 7 == 0)
    clustered = {"cov_type": "cluster", "cov_kwds": {"groups": "school"}}
    text = MICE("y ~ x", OLS, frame, fit_kwds=clustered, rng=1).fit(2, 2).report().text
    assert "shared burn-in" in text and "Listwise deletion kept 200 rows" in text
    data = MICEData(frame, method="norm", rng=1)
    text = MICE("y ~ x", OLS, data, init_kwds={"subset": "old"}).fit(2, 2).report().text
    assert "shared burn-in" not in text and "Listwise deletion would drop no row" in text


def test_dummies_with_gaps_have_the_traces_and_learners_of_their_category():
    frame = example_data()
    dummies = pd.get_dummies(frame["job"], dtype=float).mask(frame["job"].isna())
    results = MICE("y ~ z + mill", sm.OLS, frame[["y", "z"]].join(dummies), rng=1).fit(4, 2)
    assert "Weights of the learners" in results.report().html
    assert len(plots.traces(results, "mill").axes) == 2


def test_an_outcome_that_enters_by_the_likelihood_is_named():
    frame = example_data()[["y", "x", "z"]].dropna(subset=["y", "z"])
    text = MICE("y ~ x * z", OLS, frame, rng=1).fit(n_imputations=2).report().text
    assert "z for x (and y by the likelihood)" in text


def test_cells_that_can_have_no_value_are_not_counted_as_missing(rng):
    frame = pd.DataFrame(rng.normal(size=(600, 3)), columns=["y", "x", "wage"])
    frame["works"] = np.arange(600) % 2
    frame["wage"] = frame["wage"].where((frame["works"] == 1) & (np.arange(600) >= 60))
    results = MICE("y ~ wage", OLS, frame, init_kwds={"subset": "works == 1"}, rng=1).fit(2, 2)
    assert "30 (5.0%) for wage" in results.report().text
