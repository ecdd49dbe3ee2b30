"""Classes as a series of yes-or-no outcomes, each with its own smoothers.

The classes stand in a line, and each split tells one run of them from the next run. A class's
probability is the product of its sides' chances in the splits that hold it.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from scipy.special import expit, logsumexp

from supermice.arrays import Floats, Ints
from supermice.ensemble.families import Probability, softplus
from supermice.ensemble.inputs import Inputs
from supermice.ensemble.penalized import FoldedTarget
from supermice.ensemble.smoothers import Smoothers
from supermice.numerics.discriminant import class_moments, separating_scores

#: Splits beyond this many, which have the rarest classes, get the linear smoother alone.
FLEXIBLE_SPLITS = 7
#: Under proportional odds, a split within a run has about this share of the first split's slopes.
SHARED_SLOPES = 0.6


class Split(NamedTuple):
    """Tells the classes at ``middle:high`` in the line from those at ``low:middle``."""

    low: int
    middle: int
    high: int


@dataclass(frozen=True)
class NestedDichotomies:
    """Each class's place in the line, and the splits.

    Attributes
    ----------
    scores : ndarray or None
        ``(places, sets, inputs)``: the classes' discriminant, on which the splits' priors center.
    """

    places: Ints
    splits: tuple[Split, ...]
    ordered: bool
    scores: Floats | None = None

    @classmethod
    def of(cls, y: Floats, n_classes: int, ordered: bool) -> "NestedDichotomies":
        """Halve ordered classes again and again. Tell any other class from the commoner ones.

        Halving lets a row beyond the data reach an end of the scale.
        """
        codes = y.astype(np.intp)
        counts = np.bincount(codes, minlength=n_classes)
        if ordered and n_classes > 2:
            return cls(np.arange(n_classes), tuple(_halves(counts)), True)
        # Ties go by order of appearance, so that the labels do not matter.
        first = np.zeros(n_classes)
        first[codes[::-1]] = np.arange(len(y))[::-1]
        splits = tuple(Split(0, k, k + 1) for k in range(1, n_classes))
        return cls(np.argsort(np.lexsort((first, -counts))), splits, False)

    def centered(self, classes: FoldedTarget, inputs: Floats, main: Ints) -> "NestedDichotomies":
        """Center the priors on the discriminant in the inputs `main`, if the classes lie apart.

        The rows then say little of the odds between two distant classes, yet a class between them
        needs those odds right. Indicators, which are far from normal, do not suit.
        """
        if len(self.splits) < 2 or not len(main):
            return self
        places, X = self.places[classes.y.astype(np.intp)], inputs[main].T
        scores = np.zeros((len(self.places), len(classes.edges), len(inputs)))
        for number, weights in enumerate(classes.training):
            own = separating_scores(*class_moments(places, X, weights))
            scores[: len(own), number, np.r_[0, main]] = own
        return replace(self, scores=scores) if scores[:, -1].any() else self

    def _center(self, split: Split, inputs: Floats, sets: int | slice) -> Floats | float:
        if self.scores is None:
            return 0.0
        if not self.ordered:
            return (self.scores[split.middle, sets] - self.scores[0, sets]) @ inputs
        lower, upper = (self.scores[a:b, sets] @ inputs for a, b in pairwise(split))
        return logsumexp(upper, axis=0) - logsumexp(lower, axis=0)

    def baselines(
        self, inputs: Floats, largest: Callable[[int], Floats], sets: int | slice = -1
    ) -> Iterator[tuple[Floats | float, Floats]]:
        """Yield each split's center and offset, to which its smoothers add.

        In a multinomial logit, a class's log odds against the commoner ones are linear but for the
        log of their summed odds. Later splits of ordered classes have fewer rows, and so are shrunk
        towards the first, unless they have centers.

        `largest` takes a split's number and gives its largest smoother at the `inputs`. It is
        called only when the next split is asked for, so each split can be fitted in between.
        """
        offset = np.zeros(inputs.shape[1])
        for number, split in enumerate(self.splits):
            yield (center := self._center(split, inputs, sets)), offset
            is_read = not self.ordered or (number == 0 and self.scores is None)
            if number + 1 < len(self.splits) and is_read:
                link = center + largest(number)
                offset = SHARED_SLOPES * link if self.ordered else offset - softplus(link + offset)

    def rows(self, y: Floats) -> Iterator[tuple[Ints, Floats]]:
        """Yield each split's rows, and whether each of them is on its upper side."""
        place = self.places[y.astype(np.intp)]
        for low, middle, high in self.splits:
            rows = np.flatnonzero((low <= place) & (place < high))
            yield rows, (place[rows] >= middle).astype(float)

    def probabilities(
        self, inputs: Floats, links: Sequence[Floats], largest: Sequence[Floats]
    ) -> Floats:
        """Give ``(smoothers, rows, classes)``, from each split's ``(smoothers, rows)``.

        `largest` has each split's smoother for the `baselines`.
        """
        probabilities = np.ones((len(self.places), *links[0].shape))
        for number, (center, offset) in enumerate(self.baselines(inputs, largest.__getitem__)):
            low, middle, high = self.splits[number]
            chance = expit(center + links[number] + offset)
            probabilities[low:middle] *= 1 - chance
            probabilities[middle:high] *= chance
        return probabilities[self.places].transpose(1, 2, 0)


def _halves(counts: Ints) -> Iterator[Split]:
    below, runs = np.r_[0, np.cumsum(counts)], [(0, len(counts))]
    for low, high in runs:
        unevenness = np.abs(2 * below[low + 1 : high] - below[low] - below[high])
        middle = low + 1 + int(unevenness.argmin())
        runs += [(a, b) for a, b in ((low, middle), (middle, high)) if b - a > 1]
        yield Split(low, middle, high)


def fit_splits(
    line: NestedDichotomies, predictors: Inputs, inputs: Floats, classes: FoldedTarget, depth: int
) -> list[tuple[Ints, Smoothers]]:
    """Give the rows and the smoothers of each split. `classes` has class codes as its `y`."""
    parts: list[tuple[Ints, Smoothers]] = []
    baselines = line.baselines(inputs, lambda k: parts[k][1].largest(inputs), slice(None))
    for (rows, y), (center, offset) in zip(line.rows(classes.y), baselines, strict=True):
        edges = np.searchsorted(rows, classes.edges)
        known = np.full(classes.training.shape, offset + center)[:, rows]
        response = FoldedTarget(y, Probability(), edges, known, classes.training[-1, rows])
        own_depth = depth if len(parts) < FLEXIBLE_SPLITS else 1
        smoothers = Smoothers.fit(predictors, inputs[:, rows], response, own_depth)
        parts.append((rows, replace(smoothers, fits=smoothers.fits * (depth // own_depth))))
    return parts
