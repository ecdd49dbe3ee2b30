"""The energy distance between complete and imputed frames, with 20% of all cells blank.

``python -m tests.validation.energy`` writes ``results/energy.csv``. Columns are standardized, and
the distance is that of Székely and Rizzo (2013), averaged over three sets for each of three seeds.
"""

import numpy as np
import pandas as pd
from scipy.spatial.distance import cdist

from supermice import MICEData
from tests.validation.real_populations import POPULATIONS, UNSEEN, frame_of
from tests.validation.runner import HERE

NAMES = "diamonds computers houses pollution colleges benefits wealth gifts"
NAMES += " districts births pensions ames budgets concrete"
METHODS = ["superlearner", "cart", "pmm"]


def distance(a, b):
    return 2 * cdist(a, b).mean() - cdist(a, a).mean() - cdist(b, b).mean()


def distances(name, seed):
    full = frame_of(POPULATIONS[name]).select_dtypes("number").astype(float)
    full = full.sample(min(len(full), 1000), random_state=seed)
    frame = full.mask(np.random.default_rng(seed).random(full.shape) < 0.2)
    for method in METHODS:
        for own in MICEData(frame, method=method, rng=seed).generate(3):
            pair = ((each - full.mean()) / full.std() for each in (full, own))
            yield name, name in UNSEEN, method, 1000 * distance(*pair)


if __name__ == "__main__":
    rows = [row for name in NAMES.split() for seed in range(3) for row in distances(name, seed)]
    table = pd.DataFrame(rows, columns=["frame", "unseen", "method", "distance"])
    table = table.pivot_table("distance", ["unseen", "frame"], "method")[METHODS].round(2)
    table.to_csv(HERE / "results" / "energy.csv")
    print(table)
