"""Resample the clusters of a formula that has a term for each, as ``y ~ x + C(firm)`` has."""

from collections.abc import Hashable, Iterable
from dataclasses import replace
from itertools import compress

import numpy as np
import pandas as pd

from supermice.analysis.fits import Analysis
from supermice.analysis.resamples import Resamples
from supermice.analysis.sets import Sets
from supermice.analysis.weighted import estimates_like
from supermice.arrays import Bools
from supermice.exceptions import PoolingError, SettingError, SupermiceError, quietly
from supermice.formula import factor_of, get_column
from supermice.formula.parsing import columns_in
from supermice.formula.within import computed_keys, reads_values
from supermice.models import FitSummary, ModelSpec
from supermice.multilevel.structure import Groups

NOTE = (
    "Each resample has other groups of {}, so their coefficients are left out, with the intercept "
    "and any others that rest on the reference group."
)
#: Two fits of one model may differ by these shares of a standard error and of an estimate, as
#: optimizers leave them.
_OF_AN_ERROR, _OF_AN_ESTIMATE = 0.02, 1e-3


def unmoved(whole: FitSummary, own: FitSummary) -> Bools:
    """Flag the estimates that a fit with other labels of the groups has too."""
    slack = _OF_AN_ERROR * np.sqrt(np.fmax(whole.cov.diagonal(), 0)) + 1e-12
    return np.isclose(
        estimates_like(whole, own), whole.params, rtol=_OF_AN_ESTIMATE, atol=slack, equal_nan=True
    )


def with_identifiers(
    resamples: Resamples, clusters: set[Hashable], spec: ModelSpec, frame: pd.DataFrame
) -> Resamples:
    """Choose the columns that a resample numbers anew.

    They are the `clusters` that the analysis does not read, and its labels whose
    every group lies in a resampled cluster. A column whose values it reads keeps them.
    """
    terms = [code for own in spec.formulas if own is not spec.outcome for code in own.codes]
    codes = spec.codes

    def held(names: Iterable[Hashable]) -> set[Hashable]:
        known = {*names} & {*spec.variables}
        return {name for name in known if resamples.holds(Groups.of(name, get_column(frame, name)))}

    def reading(name: Hashable) -> list[str]:
        return [c for c in codes if factor_of(c, frame) != name and reads_values(c, name)]

    leveled = held(factor_of(code, frame) for code in terms)
    for name in filter(reading, leveled):
        raise SettingError(
            f"{reading(name)[0]} reads the labels in {name!r}, which a resample numbers anew to "
            "give each copy of a group its own level. Put its values in a column of their own."
        )
    for key in (key for code in codes for key in computed_keys(code)):
        if held(columns_in([key], clusters)):
            raise SettingError(
                f"The groups of {key} rest on the labels of clusters, whose copies a resample must "
                "tell apart. Put those groups in a column of their own."
            )
    keys = {name for name in held(spec.labels(frame)) if not reading(name)}
    unread = clusters.difference(columns_in(codes, spec.variables))
    return replace(
        resamples, identifiers=frozenset(unread | leveled | keys), leveled=frozenset(leveled)
    )


def without_groups(spec: ModelSpec, sample: Sets, basis: Sets, whole: FitSummary) -> FitSummary:
    """Keep those estimates of the `whole` sample that stay when its groups are labeled anew."""
    assert sample.resamples is not None
    names = sorted(sample.resamples.leveled, key=str)
    kept = ~np.isin(whole.columns, [*whole.intercepts])
    for turned in sample.resamples.turns():
        try:
            with quietly():
                own = Analysis(spec, replace(sample, resamples=turned), basis).summary(0)
        except SupermiceError as error:
            raise SettingError(
                f"A resample has its own levels of {names}, so the formula may name none of them "
                f"as a reference or in a list. With other labels: {error}"
            ) from error
        kept &= unmoved(whole, own)
    if not kept.any():
        raise SettingError(
            f"Every coefficient belongs to some groups of {names}, and each resample has other "
            "groups. Fit with no bootstrap=."
        )
    return whole.only(list(compress(whole.names, kept)))


def like_sample(resample: FitSummary, whole: FitSummary) -> FitSummary:
    """Keep those of a resample's estimates that `without_groups` kept of the sample's."""
    if lacking := list(compress(whole.names, resample.positions(whole.names) < 0)):
        raise PoolingError(f"It has no row for the terms {lacking}, or for their reference level.")
    return resample.only(whole.names)
