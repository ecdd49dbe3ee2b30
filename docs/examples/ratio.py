"""Four ways to impute a ratio: weight over height, in the Fourth Dutch Growth Study.

The comparison is that of van Buuren's course *Handling Missing Data in R with MICE* (2017). The
data are not shipped. In R, ``write.csv(mice::boys, "boys.csv", row.names = FALSE)``; then::

    python docs/examples/ratio.py boys.csv
"""

import sys

import pandas as pd

from supermice import MICEData, pool_means

WHR, BMI = "wgt / (hgt / 100)", "wgt / (hgt / 100) ** 2"


def post(boys):
    """Impute weight and height, and compute the ratio afterwards."""
    sets = MICEData(boys, method="pmm", rng=1).generate(5, 10)
    return sets.transform(lambda frame: frame.assign(whr=frame.eval(WHR)))


def jav(boys):
    """Impute the ratio as just another variable."""
    frame = boys.assign(whr=boys.eval(WHR))
    return MICEData(frame, method="pmm", rules=["whr"], rng=1).generate(5, 10)


def passive(boys, predictors=None):
    """Compute the ratio in every cycle. It never predicts the weight or height that it needs."""
    data = MICEData(boys.assign(whr=boys.eval(WHR)), method="pmm", predictors=predictors, rng=1)
    data.set_derived("whr", WHR)
    data.set_derived("bmi", BMI)
    return data.generate(5, 10)


def passive2(boys):
    """The same, with the course's sparser predictor matrix."""
    names = [*boys.columns, "whr"]
    matrix = pd.DataFrame(1, names, names)
    matrix.loc[["wgt", "hgt", "hc", "reg"], "bmi"] = 0
    matrix.loc[["gen", "phb", "tv"], ["hgt", "wgt", "hc"]] = 0
    matrix["whr"] = 0
    return passive(boys, matrix)


def compare(boys):
    """Give the mean ratio, and how far an imputed ratio is from its own row's weight and height."""
    rows = {}
    for way in post, jav, passive, passive2:
        sets = way(boys)
        mean, long = pool_means(sets, "whr"), sets.to_long()
        rows[way.__name__.upper()] = {
            "mean": mean.params.iloc[0],
            "std_error": mean.bse.iloc[0],
            "largest_mismatch": (long["whr"] - long.eval(WHR)).abs().max(),
        }
    return pd.DataFrame(rows).T


if __name__ == "__main__":
    stages = {
        name: pd.CategoricalDtype([f"{letter}{i}" for i in range(1, 7)], ordered=True)
        for name, letter in (("gen", "G"), ("phb", "P"))
    }
    print(compare(pd.read_csv(sys.argv[1], dtype=stages)).round(3))
