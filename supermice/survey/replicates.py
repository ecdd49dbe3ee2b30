"""Replicate weights: read from the frame, or made from the strata and PSUs."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from supermice.arrays import Floats, Ints
from supermice.exceptions import SettingError
from supermice.survey.description import replicate_method
from supermice.survey.design import SurveyDesign

#: The replicates of a bootstrap that is made here. Their variance has a Monte Carlo error of 6%.
N_BOOTSTRAP = 500

_JACKKNIVES = ("jackknife", "jk1", "jk2", "jkn")


@dataclass(frozen=True, eq=False)
class Replicates:
    """The replicates of a design. One that states none has those of Rao and Wu's bootstrap."""

    design: SurveyDesign

    @property
    def given(self) -> tuple:
        """The columns of replicate weights, if the survey has any."""
        return tuple(self.design.survey.replicates or ()) if self.design.survey else ()

    @property
    def _method(self) -> str:
        return replicate_method(self.design.survey)

    @property
    def is_jackknife(self) -> bool:
        return self._method in _JACKKNIVES

    @cached_property
    def _dropped_units(self) -> Ints:
        """The PSU that each replicate leaves out, in a jackknife that is made here."""
        stage = self.design.stages[0]
        return np.flatnonzero(stage.counts[stage.stratum] > 1)

    @property
    def count(self) -> int:
        return len(self.given) or (len(self._dropped_units) if self.is_jackknife else N_BOOTSTRAP)

    def __iter__(self) -> Iterator[Floats]:
        design = self.design
        design.check_replicable()
        if self.given:
            yield from map(design.numbers, self.given)
            return
        # The same replicates serve every set, so their noise is no part of that between the sets.
        stage, rng = design.stages[0], np.random.default_rng(0)
        inflation = stage.inflation[stage.stratum]
        for j in range(self.count):
            if self.is_jackknife:
                unit = self._dropped_units[j]
                factors = np.where(stage.stratum == stage.stratum[unit], inflation, 1)
                factors[unit] = 0
            else:
                change = stage.resample(rng) * inflation - 1
                factors = 1 + np.sqrt(1 - stage.sampled)[stage.stratum] * change
            yield design.weights * factors[stage.units.codes]

    @cached_property
    def scales(self) -> Floats:
        """What each replicate's squared deviation is multiplied by."""
        survey, count = self.design.survey, self.count
        if survey and survey.scale:
            return np.resize(np.array(survey.scale, dtype=float), count)
        if self._method == "jk2":
            return np.ones(count)
        if self.is_jackknife:
            strata, counts = self._jackknife_strata()
            return (1 - self.design.stages[0].sampled[strata]) * (1 - 1 / counts)
        fay = (survey and survey.fay) or 0
        divisor = {"bootstrap": count - 1, "sdr": count / 4}.get(
            self._method, count * (1 - fay) ** 2
        )
        return np.full(count, 1 / divisor)

    def _jackknife_strata(self) -> tuple[Ints, Ints]:
        """Give the stratum from which each replicate drops a PSU, and its number of PSUs."""
        design, stage = self.design, self.design.stages[0]
        if not self.given:
            own = stage.stratum[self._dropped_units]
            return own, stage.counts[own]
        used, strata, changed = design.in_sample, [], []
        for weights in self:
            ratios = weights[used] / design.weights[used]
            strata.append(design.strata.codes[used][ratios.argmin()])
            changed.append(np.packbits(np.abs(ratios - 1) > 1e-4).tobytes())
        groups = np.unique(changed, return_inverse=True)[1]
        if self._method == "jk1":
            groups = 0 * groups
        elif design.strata.count > 1:
            groups = np.array(strata)
        counts = np.bincount(groups)[groups]
        if counts.min() < 2 or (self._method == "jkn" and counts.min() == len(counts)):
            raise SettingError(
                "The replicate weights do not show their strata. Give the Survey its strata=; or "
                'method="jk1" if there are none, or "jk2" if each has one replicate; or scale=.'
            )
        return np.array(strata), counts

    def rank(self, rows: Ints) -> int:
        """Give the rank of the replicates in some rows."""
        weights = np.array([own[rows] for own in self])
        sizes = np.linalg.eigvalsh(weights @ weights.T)
        return int(np.sum(sizes > 1e-10 * sizes[-1]))

    def variance(self, statistic: Callable[[Floats], Floats], estimate: Floats) -> Floats:
        """Give the covariance of a `statistic` of the weights, which is `estimate` at the whole."""
        values, survey = np.array([statistic(weights) for weights in self]), self.design.survey
        if not self.scales.any():  # Every PSU is in the sample.
            return np.zeros((len(estimate), len(estimate)))
        # A domain may have no row in some replicates. The others make up for those, for it alone.
        usable = np.isfinite(values)
        values, counted = np.where(usable, values, 0), usable & (self.scales > 0)[:, None]
        mse = self._method == "sdr" if survey is None or survey.mse is None else survey.mse
        center = estimate if mse else (values * counted).sum(axis=0) / counted.sum(axis=0)
        deviations = (
            usable * (values - center) * np.sqrt(self.scales.sum() / (self.scales @ usable))
        )
        return (deviations.T * self.scales) @ deviations
