"""Quick imputations, and their comparison."""

from pandas.testing import assert_frame_equal

from supermice import MICEData


def generate(frame, rng=1, **settings):
    return MICEData(frame, rng=rng, **{"method": "pmm", **settings}).generate(3, 2)


def assert_same_sets(first, second):
    assert_frame_equal(first.original, second.original, check_exact=True)
    for a, b in zip(first, second, strict=True):
        assert_frame_equal(a, b, check_exact=True)
