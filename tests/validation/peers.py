"""R's mice, smcfcs and jomo, on the samples of the other studies and through the same analyses.

It needs ``Rscript`` with those packages and rpart. Its seconds leave out R's own.
"""

import subprocess
import tempfile
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

from tests.validation import compatible, panels, real_populations
from tests.validation.runner import HERE, main

#: The study, the scenario, R's methods, and the analysis as R writes it.
PAIRS = [
    (real_populations, "districts", ["pmm", "cart"], ""),
    (real_populations, "pensions", ["pmm", "cart"], ""),
    (real_populations, "infants", ["pmm", "cart", "smcfcs"], "bwt ~ lwt + smoke + ui + age"),
    (
        real_populations,
        "lots",
        ["pmm", "cart", "smcfcs"],
        "price ~ lotsize + bedrooms + stories + aircon",
    ),
    (real_populations, "concrete", ["pmm", "cart"], ""),
    (compatible, "product", ["smcfcs"], "y ~ x1 + x2 + x1:x2"),
    (compatible, "curved covariate", ["smcfcs"], "y ~ x1 + x2 + x1:x2"),
    (panels, "cross_level", ["jomo"], "y ~ x + w + x:w + (1 + x | id)"),
    (panels, "cluster_covariate", ["jomo"], "y ~ x + w + x:w + (1 + x | id)"),
]


def in_r(count, formula, frame, method, rng):
    with tempfile.TemporaryDirectory() as folder:
        frame.to_csv(path := Path(folder, "frame.csv"), index=False, na_rep="NA")
        arguments = [path, method.removeprefix("R "), str(count), formula]
        subprocess.run(["Rscript", HERE / "peers.R", *arguments], check=True, capture_output=True)
        long = pd.read_csv(path)
    sets = (
        long.iloc[rows].set_axis(frame.index) for rows in np.split(long.index.to_numpy(), count)
    )
    # R's text has fewer digits, so the observed cells are taken from the frame.
    return [frame.fillna(own.astype(frame.dtypes)) for own in sets]


def cells():
    for study, name, methods, formula in PAIRS:
        cell = next(cell for cell in study.CELLS if cell.scenario.name == name)
        impute = partial(in_r, cell.scenario.n_imputations, formula)
        for method in methods:
            scenario = replace(cell.scenario, impute=impute)
            yield replace(cell, scenario=scenario, method=f"R {method}", replicates=30)


CELLS = list(cells())

if __name__ == "__main__":
    main("peers")
