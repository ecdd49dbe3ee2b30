"""The grid of Laqueur, Shev and Kagawa (2022): four scenarios, four sizes, five rates."""

from supermice import MICEData
from tests.validation import populations
from tests.validation.runner import Cell, Scenario, main

NAMES = ("quadratic", "lognormal", "zero_inflated", "binary")
METHODS = ("superlearner", "superlearner.paper", "pmm", "norm")


def impute_x2(frame, method, rng):
    """Name the column, so that pmm and norm apply to the binary x2 too, as in the paper."""
    return MICEData(frame, method={"x2": method}, rng=rng)


def is_main(n, rate):
    return rate == 0.5 and n in (100, 1000)


CELLS = [
    Cell(
        Scenario(
            name,
            getattr(populations, name),
            impute=impute_x2,
            n_imputations=10 if rate > 0.3 else 5,
        ),
        n,
        rate,
        method,
        replicates=(400 if method == "superlearner" else 100) if is_main(n, rate) else 50,
    )
    for rate in (0.5, 0.4, 0.3, 0.2, 0.1)
    for n in (100, 1000, 400, 700)
    for name in NAMES
    for method in (METHODS if is_main(n, rate) else METHODS[:1])
]

if __name__ == "__main__":
    main("paper")
