"""Hide observed cells, impute them, and see whether the draws bracket the truth."""

from collections.abc import Hashable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from numpy.random import Generator

from supermice.arrays import Floats, Ints, indicators
from supermice.columns import copy_frame
from supermice.columns.cells import blank_in
from supermice.diagnostics.variables import (
    Variable,
    as_table,
    imputed_names,
    modeled_rows,
    read_filled,
    repeatable,
)
from supermice.engine.plan.arguments import Names
from supermice.engine.plan.censoring import row_bounds
from supermice.engine.plan.plan import Plan
from supermice.exceptions import SettingError, check_count
from supermice.formula import get_column
from supermice.formula.lineage import relatives
from supermice.imputations import Imputations
from supermice.multilevel.structure import Groups

#: Rounds of hiding go on until each column has this many cells, or has had all of them hidden.
_ENOUGH = 200
#: The groups of a reliability curve.
_BINS = 6


@dataclass(frozen=True, eq=False)
class Hidden:
    """The hidden cells of one column.

    Attributes
    ----------
    truth : Variable
    draws : ndarray, shape (sets, cells)
    ranks : ndarray
        Each true value's place among its draws, from 0 to 1, with ties and steps spread at
        random. If the truth is like one more draw, these are uniform.
    """

    truth: Variable
    draws: Floats
    ranks: Floats

    def indicators(self) -> tuple[Floats, Floats]:
        """Give the truth as ``(cells, k)`` and the draws as ``(sets, cells, k)``.

        k is 1 for numbers. Each level of categories is a column of 0 and 1.
        """
        truth, draws, count = self.truth.values, self.draws, len(self.truth.levels or ())
        if not count:
            return truth[..., None], draws[..., None]
        return indicators(truth, count, np.float32), indicators(draws, count, np.float32)

    def reliability(self) -> pd.DataFrame:
        """Give how often a level is drawn and is true, in groups of (cell, level) by its chance.

        Half of the sets form the groups and the rest give the share drawn. Using the same for
        both would turn their noise into an apparent overconfidence.
        """
        truth, draws = self.indicators()
        if truth.shape[1] == 2:
            truth, draws = truth[:, 1:], draws[..., 1:]
        group = np.minimum(draws[::2].mean(axis=0) * _BINS, _BINS - 1).astype(int).ravel()
        cells = pd.DataFrame({"drawn": draws[1::2].mean(axis=0).ravel(), "true": truth.ravel()})
        return cells.groupby(group).mean().assign(count=cells.groupby(group).size())


@dataclass(frozen=True, eq=False)
class Calibration:
    """What came of hiding observed cells and imputing them.

    Attributes
    ----------
    hidden : dict
        Each column's true values, draws and ranks.
    """

    hidden: dict[Hashable, Hidden]

    @property
    def table(self) -> pd.DataFrame:
        """A row for each column.

        hidden
            The number of cells.
        coverage_50, coverage_90
            The share of true values in the middle 50% and 90% of their draws.
        mc_error
            The standard error of ``coverage_90`` if it is truly 0.9.
        bias
            The mean draw less the mean truth, in standard deviations of the truth (numbers only).
        r_squared
            The share of the truth's variance that the mean of endless draws would explain; for
            categories, the Brier skill. Draws that ignore all predictors cover well, and have 0.
        """
        rows = []
        for name, hidden in self.hidden.items():
            truth, draws = hidden.indicators()
            errors, variance = draws.mean(axis=0) - truth, truth.var(axis=0).sum() or np.nan
            noise = draws.var(axis=0, ddof=1).mean(axis=0).sum() / len(draws)
            bias = np.nan if hidden.truth.levels else errors.mean() / np.sqrt(variance)
            skill = 1 - max((errors**2).mean(axis=0).sum() - noise, 0) / variance
            covered = [np.mean(np.abs(hidden.ranks - 0.5) < level / 2) for level in (0.5, 0.9)]
            rows.append((name, len(truth), *covered, np.sqrt(0.09 / len(truth)), bias, skill))
        fields = ["hidden", "coverage_50", "coverage_90", "mc_error", "bias", "r_squared"]
        return as_table(rows, ["column"], fields)

    def __repr__(self) -> str:
        return str(self.table.round(3).to_string())


def calibration(
    imputations: Any,
    columns: Names | None = None,
    *,
    n_folds: int = 5,
    n_imputations: int = 20,
    n_jobs: int | None = None,
    rng: Any = 0,
) -> Calibration:
    """Hide observed cells, impute them with the same settings, and compare with the truth.

    This checks the models where there are data. It cannot show that the missing values are like
    the observed ones. Any ``delta`` is left out.

    Parameters
    ----------
    imputations : Imputations or MICEResults
    columns : list, optional
        By default, all that have an imputation model of their own.
    n_folds : int
        One run hides one in `n_folds` of each column's observed cells. Small data get up to that
        many runs, until every column has had 200 cells hidden.
    n_imputations : int
    n_jobs : int, optional
    rng : int or Generator
        It picks the cells.

    Returns
    -------
    Calibration
        Its ``table`` has each column's coverage, bias and explained share.

    Examples
    --------
    >>> from supermice import MICEData, calibration, example_data
    >>> sets = MICEData(example_data(), method="pmm", rng=1).generate(4)
    >>> bool(calibration(sets, "x", n_imputations=10).table.loc["x", "coverage_90"] > 0.75)
    True
    """
    (sets, plan), rng = repeatable(imputations), np.random.default_rng(rng)
    for what, count in {"n_folds": n_folds, "n_imputations": n_imputations}.items():
        check_count(what, count, least=2)
    settings, original = plan.settings, sets.original
    names = imputed_names(sets, columns)
    names = [name for name in names if columns is not None or sets.record.columns[name].is_drawn]
    truth = {filled.original.name: filled.original for filled in read_filled(sets, names)}
    folds = _folds(sets, plan, truth, n_folds, rng)
    if not folds:
        raise SettingError("No imputed column has observed values that could be hidden.")
    shifted = dict.fromkeys(n for n, own in settings.imputers.items() if own.delta is not None)
    rows: dict[Hashable, list[Ints]] = {name: [] for name in folds}
    draws: dict[Hashable, list[Floats]] = {name: [] for name in folds}
    for fold in range(n_folds):
        hide = {
            name: np.flatnonzero(own == fold)
            for name, own in folds.items()
            if sum(map(len, rows[name])) < _ENOUGH and (own == fold).any()
        }
        # Where the answer that it follows up is unknown, a hidden cell could come out absent.
        for absence in (own for own in plan.table.absences if own.column in hide):
            unknown = np.flatnonzero(plan.table.lacks_any([absence.source]))
            unknown = np.append(unknown, hide.get(absence.source, unknown))
            hide[absence.column] = np.setdiff1d(hide[absence.column], unknown)
        hide = {name: own for name, own in hide.items() if len(own)}
        if not hide:
            continue
        frame = _without(original, hide, sets)
        again = sets._rerun(frame, deltas=shifted, n_imputations=n_imputations, n_jobs=n_jobs)
        for filled in read_filled(again, hide):
            name = filled.original.name
            values = np.array([filled.completed(i)[hide[name]] for i in range(len(again))])
            rows[name].append(hide[name])
            draws[name].append(_as_in(truth[name], filled.imputed, values))
    hidden = {}
    for name in (name for name in folds if rows[name]):
        true, drawn = truth[name].take(np.concatenate(rows[name])), np.hstack(draws[name])
        below, tied = (drawn < true.values).sum(axis=0), (drawn == true.values).sum(axis=0)
        ranks = (below + rng.random(len(below)) * (tied + 1)) / (n_imputations + 1)
        hidden[name] = Hidden(true, drawn, ranks)
    return Calibration(hidden)


def _folds(
    sets: Imputations,
    plan: Plan,
    truth: dict[Hashable, Variable],
    n_folds: int,
    rng: Generator,
) -> dict[Hashable, Ints]:
    """Deal each column's observed cells into folds; -1 marks those that are never hidden."""
    dealt: dict[tuple[bytes, Hashable], Ints] = {}
    first, folds = sets[0], {}
    levels = {step.name: step.level.factor for step in plan.steps if step.level}
    for name, variable in truth.items():
        seen, fold = np.flatnonzero(np.isfinite(variable.values)), np.full(len(first), -1)
        # A value that belongs to its cluster would be read off the cluster's other rows.
        clusters = levels.get(name)
        units = Groups.of("", clusters.codes[seen] if clusters else seen)
        # Columns that go missing together are hidden together, or one would give the other away.
        key = seen.tobytes(), clusters and clusters.name
        places = dealt.setdefault(key, rng.permutation(units.count).argsort())
        fold[seen] = places[units.codes] % n_folds
        learned, imputer = modeled_rows(sets, name)[0], plan.settings.imputer(name)
        if clusters:
            learned = np.isin(clusters.codes, clusters.codes[learned])
        fold[~learned], seen = -1, seen[learned[seen]]
        if imputer.bounds is not None:  # No draw could come near a value beyond them.
            low, high = row_bounds(plan.table, name, imputer)
            fold[(plan.table.values[name] < low) | (plan.table.values[name] > high)] = -1
        # A level or a group that lies wholly in one fold could not be learned without it.
        groups = [get_column(first, by).to_numpy() for by in imputer.by]
        for keys in groups, [variable.values] if variable.levels else [np.zeros(len(fold))]:
            if keys:
                some = pd.Series(fold[seen]).groupby([key[seen] for key in keys])
                fold[seen[some.transform("nunique").to_numpy() == 1]] = -1
        if (fold >= 0).any():
            folds[name] = fold
    return folds


def _without(original: pd.DataFrame, hide: dict[Hashable, Ints], sets: Imputations) -> pd.DataFrame:
    """Blank the cells, with their fellow dummies, their sources and what is derived from those."""
    frame, record = copy_frame(original), sets.record
    for name, rows in hide.items():
        together = (n for n in frame if record.modeled_as([n]) == record.modeled_as([name]))
        for each in relatives(together, record.sources) & {*frame.columns}:
            blank_in(frame, each, rows)
    return frame


def _as_in(target: Variable, source: Variable, values: Floats) -> Floats:
    """Put values that were read as `source` on the scale of `target`."""
    if not source.levels:
        return values
    levels = source.levels
    meanings = [target.levels.index(v) for v in levels] if target.levels else map(float, levels)
    return np.array(list(meanings), dtype=float)[values.astype(np.intp)]
