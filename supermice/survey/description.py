"""The names of a survey's design columns."""

from collections.abc import Collection, Hashable, Sequence
from dataclasses import dataclass, replace
from numbers import Real
from typing import Any, Literal

import pandas as pd

from supermice.exceptions import SettingError, in_words, unknown
from supermice.formula.rows import one_or_several

#: Each method of replication by its names.
METHODS = {
    "brr": "balanced repeated replication",
    "fay": "Fay's balanced repeated replication",
    "jackknife": "the jackknife",
    "jk1": "the jackknife",
    "jk2": "the paired jackknife",
    "jkn": "the stratified jackknife",
    "bootstrap": "the bootstrap",
    "sdr": "successive differences",
}
_ALIASES = {
    "successive-difference": "sdr",
    "successive-differences": "sdr",
    "acs": "sdr",
    "jk": "jackknife",
}
_LONELY = ("fail", "certainty", "adjust", "average")


def _listed(names: Any) -> tuple[Hashable, ...]:
    if isinstance(names, pd.Series | pd.DataFrame):
        raise SettingError("A Survey takes the names of columns, not their values.")
    return () if names is None else tuple(one_or_several(names))


@dataclass(frozen=True, kw_only=True, repr=False)
class Survey:
    """A sampling design, by the names of its columns.

    `MICEData`, `MICE` and `pool_means` and its kin take it as ``survey=``, and each later stage
    inherits it.

    Parameters
    ----------
    weights : column name, optional
        The sampling weights. By default they follow from `fpc`, or are equal.
    strata : column name, optional
    psu : column name or list, optional
        The primary sampling units, which may be numbered anew in each stratum. A list adds the
        later stages, which matter only with their `fpc`.
    fpc : column name or list, optional
        For each stage, the units in the population of the row's stratum, or the share sampled.
    replicates : list of column names, optional
        Whole replicate weights, not factors. They then give the variances.
    method : {"brr", "fay", "jackknife", "jk1", "jk2", "jkn", "bootstrap", "sdr"}, optional
        How the `replicates` were made. Without any, "jackknife" and "bootstrap" make them from the
        strata and PSUs. By default errors are linearized.
    fay : float, optional
        Fay's coefficient: the factor of the half that is left out.
    scale : float or list, optional
        What each replicate's squared deviation is multiplied by, if not the method's own factor.
    mse : bool, optional
        Whether replicates deviate from the full sample's estimate, and not from their own mean. By
        default only successive differences do.
    lonely_psu : {"fail", "certainty", "adjust", "average"}
        What a stratum with one PSU adds to a variance: an error; nothing; its squared deviation
        from the mean of all PSUs; or the mean of what the other strata add.

    References
    ----------
    Binder (1983), International Statistical Review 51(3). Wolter (2007), *Introduction to Variance
    Estimation*.

    Examples
    --------
    >>> from supermice import Survey
    >>> print(Survey(weights="w", strata="stratum", psu="psu").describe())
    weights w, strata stratum and PSUs psu, with linearized errors
    """

    weights: Hashable | None = None
    strata: Hashable | None = None
    psu: Hashable | Sequence[Hashable] | None = None
    fpc: Hashable | Sequence[Hashable] | None = None
    replicates: Sequence[Hashable] | None = None
    method: str | None = None
    fay: float | None = None
    scale: float | Sequence[float] | None = None
    mse: bool | None = None
    lonely_psu: Literal["fail", "certainty", "adjust", "average"] = "fail"

    def __post_init__(self) -> None:
        for field in ("psu", "fpc", "replicates", "scale"):
            object.__setattr__(self, field, _listed(getattr(self, field)) or None)
        for field in ("weights", "strata"):
            if not isinstance(name := getattr(self, field), tuple):
                if len(names := _listed(name)) > 1:
                    raise SettingError("weights= and strata= each take the name of one column.")
                object.__setattr__(self, field, names[0] if names else None)
        method = self.method and str(self.method).lower().replace("_", "-").replace(" ", "-")
        method = (
            "fay" if self.fay and method in (None, "brr") else _ALIASES.get(method or "", method)
        )
        object.__setattr__(self, "method", method)
        self._check()

    def _check(self) -> None:
        if self.method not in (None, *METHODS):
            raise unknown("method of replication", self.method, METHODS)
        if self.lonely_psu not in _LONELY:
            raise unknown("lonely_psu", self.lonely_psu, _LONELY)
        if not self.columns:
            raise SettingError("A Survey needs weights, strata, psu or fpc.")
        if self.replicates and not (
            self.method and self.weights is not None and len(self.replicates) > 1
        ):
            raise SettingError(
                f"replicates= takes a list of columns, and needs weights= and method=: one of "
                f"{list(METHODS)}. The survey's own documentation says which."
            )
        if not self.replicates and self.method in ("brr", "fay", "jk2", "sdr"):
            raise SettingError(f"method={self.method!r} needs replicates=, the replicate weights.")
        is_share = isinstance(self.fay, Real) and 0 <= float(self.fay) < 1
        if (self.method == "fay" and not is_share) or (self.fay and self.method != "fay"):
            raise SettingError('method="fay" goes with fay=, a number from 0 to below 1.')
        if len(self.corrections) > max(len(self.stages), 1):
            raise SettingError("fpc= has more columns than psu= has stages.")
        if self.scale and len(_listed(self.scale)) not in (1, len(self.replicates or ())):
            raise SettingError("scale= takes one number, or one for each of the replicates.")

    @property
    def stages(self) -> tuple[Hashable, ...]:
        """The columns of the PSUs and of the later stages."""
        return _listed(self.psu)

    @property
    def first_stage(self) -> tuple[Hashable, ...]:
        """The column of the PSUs, if it names one."""
        return self.stages[:1]

    @property
    def weighs_by_fpc(self) -> bool:
        """Whether the weights follow from the shares that were sampled."""
        return self.weights is None and bool(self.fpc)

    @property
    def weight_columns(self) -> tuple[Hashable, ...]:
        """The columns from which the weights follow."""
        names = (self.strata, *self.corrections) if self.weighs_by_fpc else (self.weights,)
        return tuple(name for name in names if name is not None)

    @property
    def corrections(self) -> tuple[Hashable, ...]:
        """The columns of the finite-population corrections."""
        return _listed(self.fpc)

    @property
    def bookkeeping(self) -> tuple[Hashable, ...]:
        """The columns that only serve the variances, and predict nothing."""
        return (*self.corrections, *(self.replicates or ()))

    @property
    def columns(self) -> tuple[Hashable, ...]:
        """Every column that it names."""
        own = (self.weights, self.strata, *self.stages, *self.bookkeeping)
        return tuple(dict.fromkeys(name for name in own if name is not None))

    def _among(self, known: Collection[Hashable]) -> "Survey":
        """Read its names among those of the data, which tell a tuple that is one name."""
        psu, fpc = (one_or_several(own, known) for own in (self.stages, self.corrections))
        survey = replace(self, psu=psu, fpc=fpc)
        for name in survey.columns:
            if name not in known:
                raise unknown("column of the survey", name, known)
        return survey

    def describe(self) -> str:
        """Name the design in words.

        Returns
        -------
        str

        Examples
        --------
        >>> from supermice import Survey
        >>> Survey(weights="w").describe()
        'weights w, with linearized errors'
        """
        parts = {
            "weights": () if self.weights is None else (self.weights,),
            "strata": () if self.strata is None else (self.strata,),
            "PSUs": self.stages,
            "the finite-population correction": self.corrections,
        }
        roles = (f"{role} {', '.join(map(str, own))}" for role, own in parts.items() if own)
        errors = f"errors by {METHODS[self.method]}" if self.method else "linearized errors"
        errors += f" ({len(self.replicates)} replicate weights)" if self.replicates else ""
        return f"{in_words(roles, len(parts))}, with {errors}"

    def __repr__(self) -> str:
        return f"<Survey: {self.describe()}>"


def inherited_survey(
    given: Survey | Literal[False] | None, earlier: Survey | None
) -> Survey | None:
    """Read ``survey=``: None takes that of the earlier stage, and False has none."""
    if not (given is None or given is False or isinstance(given, Survey)):
        raise SettingError(f"survey= takes a supermice.Survey, not {given!r}.")
    return earlier if given is None else given or None


def replicate_method(survey: Survey | None) -> str:
    """Name the method of a design's replicates, which is the bootstrap unless it states one."""
    return (survey and survey.method) or "bootstrap"
