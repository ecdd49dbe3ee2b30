"""Users' names and labels stay text."""

import pandas as pd
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose

from supermice import MICE
from tests.analysis.sets import SETS, table


class TestNames:
    @pytest.mark.parametrize("name", ["body mass", "a.b", "class", "x-z", 0, "C", "1 / 0"])
    def test_any_name_works(self, name):
        sets = [frame.rename(columns={"w": name}) for frame in SETS]
        ours = table(f"y ~ Q({name!r}) + C(g)", sets, sm.WLS, init_kwds={"weights": name})
        assert_allclose(ours, table("y ~ w + C(g)", SETS, sm.WLS, init_kwds={"weights": "w"}))

    def test_labels_stay_text(self):
        levels = {"a": "a", "b": "<b>R&D</b>", "c": r"50%_{\x}^~$#"}
        sets = [
            frame.assign(g=pd.Categorical(frame.g.map(levels), levels.values())) for frame in SETS
        ]
        summary = MICE("y ~ g", sm.OLS, sets).fit().summary(title="<i> & 5%")
        assert "g[T.<b>R&D</b>]" in summary.as_text()
        assert "g[T.&lt;b&gt;R&amp;D&lt;/b&gt;]" in summary.as_html()
        assert "<i>" not in summary.as_html()
        latex = summary.as_latex()
        assert r"50\%\_\{\textbackslash{}x\}\textasciicircum{}\textasciitilde{}\$\#" in latex
        assert r"\caption{$<$i$>$ \& 5\%}" in latex

    def test_small_units_keep_their_digits(self):
        results = MICE("y ~ I(x * 1e8)", sm.OLS, SETS).fit()
        assert f"{results.params.iloc[1]:.3e}" in results.summary().as_text()
        assert_allclose(results.tvalues, table("y ~ x", SETS).statistic)
