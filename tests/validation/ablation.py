"""The default method with one mechanism at a time switched off."""

from contextlib import ExitStack
from dataclasses import replace
from functools import partial
from unittest.mock import patch

import numpy as np

from supermice import MICEData
from supermice.ensemble.families import Family
from tests.validation import paper, real_populations, scenarios
from tests.validation.runner import main

#: What is changed, by its name within the package.
SWITCHES = {
    "nothing": {},
    "scales": {"engine.plan.column_scales.ColumnScales.chosen": {}},
    "all but linear terms": {"ensemble.smoothers.FEWEST_ROWS": (0, np.inf, np.inf, np.inf)},
    "thresholds": {"ensemble.smoothers.FEWEST_ROWS": (0, 20, 20, np.inf)},
    "limited link": {"ensemble.default._family": lambda *_: Family()},
    "deviance margin": {"ensemble.drawn.DEVIANCE_MARGIN": -np.inf},
    "bootstrap noise": {"ensemble.refitting.BOOTSTRAP_SHARE": 0.0},
    "model noise": {"ensemble.refitting.BOOTSTRAP_SHARE": 1.0},
    "doubt beyond the rows": {
        "methods.extrapolation.EXTRAPOLATION_SD": 0,
        "methods.extrapolation.LEVELING": 0,
        "methods.extrapolation.FARTHEST": 1e9,
    },
    "model of the spread": {"ensemble.spread.REACH": 0},
    "near donors": {"methods.donors.DONORS": 1e6},
    "quantile map": {
        "methods.quantile_map.QuantileMap._on_scale": lambda self, draws: draws,
        "methods.quantile_map.LEAST_NOISE": 1,
    },
    "shrunken noise": {"methods.quantile_map.LEAST_NOISE": 1},
}
LABELS = {
    "quadratic-100",
    "ordered-100",
    "exponential-1000",
    "zero_inflated-1000",
    "missing_outcome-1000",
    "unequal_variance-1000",
    "threshold-1000",
    "semicontinuous-1000",
    "bounded_score-1000",
    "executives-177",
}


def without(mechanism, analyze, scenario, data):
    with ExitStack() as stack:
        for name, value in SWITCHES[mechanism].items():
            stack.enter_context(patch(f"supermice.{name}", value))
        return analyze(scenario, data)


def switched(cell, mechanism):
    scenario = replace(
        cell.scenario,
        impute=lambda frame, _, rng: MICEData(frame, rng=rng),
        analyze=partial(without, mechanism, cell.scenario.analyze),
    )
    return replace(cell, scenario=scenario, method=mechanism, replicates=50)


CELLS = [
    switched(cell, mechanism)
    for mechanism in SWITCHES
    for cell in (*paper.CELLS, *scenarios.CELLS, *real_populations.CELLS)
    if f"{cell.scenario.name}-{cell.n}" in LABELS
    and cell.method == "superlearner"
    and (cell.rate == 0.5 or cell.scenario.name == "executives")
]

if __name__ == "__main__":
    main("ablation")
