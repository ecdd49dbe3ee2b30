"""Random numbers that follow from a row's own key, whatever rows are beside it."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.special import ndtri

from supermice.arrays import Floats

Keys = NDArray[np.uint64]


class NotByRowError(Exception):
    """A method asked for random numbers that cannot be shared out among the rows."""


def mixed(keys: Keys, number: int | Keys) -> Keys:
    """Give new keys, by the steps of SplitMix64 (Steele, Lea and Flood 2014)."""
    z = keys + np.array(number, dtype=np.uint64, ndmin=1) * np.uint64(0x9E3779B97F4A7C15)
    for shift, factor in (30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB):
        z = (z ^ (z >> np.uint64(shift))) * np.uint64(factor)
    return z ^ (z >> np.uint64(31))


class KeyedGenerator:
    """The part of NumPy's ``Generator`` that draws an array whose first axis is the rows."""

    def __init__(self, keys: Keys) -> None:
        self._keys = keys

    def __getattr__(self, name: str) -> Any:
        raise NotByRowError(name)

    def random(self, size: Any = None) -> Floats:
        shape = () if size is None else tuple(np.atleast_1d(size))
        if shape[:1] != self._keys.shape:
            raise NotByRowError(size)
        self._keys = mixed(self._keys, 1)
        places = np.arange(2, 2 + np.prod(shape[1:], dtype=int), dtype=np.uint64)
        bits = mixed(self._keys[:, None], places) >> np.uint64(12)
        return ((bits + 0.5) / 2.0**52).reshape(shape)

    def standard_normal(self, size: Any = None) -> Floats:
        return ndtri(self.random(size))

    def integers(self, low: Any, high: Any = None, size: Any = None) -> Any:
        low, high = (0, low) if high is None else (low, high)
        return low + (self.random(np.shape(high) if size is None else size) * (high - low)).astype(
            np.intp
        )
