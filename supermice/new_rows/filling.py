"""Fill new rows from models that stay as they were drawn."""

from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property, partial
from itertools import product, repeat
from types import SimpleNamespace
from typing import cast

import numpy as np
import pandas as pd

from supermice.arrays import Floats, Ints, copy_numbers
from supermice.columns import Labels, Numbers
from supermice.columns.reading import stored_numbers
from supermice.engine.plan.plan import Plan
from supermice.engine.plan.ruling import read_new_rows
from supermice.engine.record.notices import warn_of_fallbacks
from supermice.engine.sampler.chain import Chain
from supermice.engine.sampler.constraints import allowed, with_implied
from supermice.engine.sampler.design import Designs
from supermice.engine.sampler.drawing import CHUNK, Sampler
from supermice.engine.sampler.fitting import Fitted
from supermice.engine.sampler.state import Checkpoint, State, starting_cells
from supermice.engine.sampler.updates import Update
from supermice.engine.spec.steps import Step
from supermice.engine.spec.table import Table
from supermice.exceptions import DataError
from supermice.multilevel.structure import Groups
from supermice.new_rows.keyed import KeyedGenerator, Keys, NotByRowError, mixed
from supermice.new_rows.training import ColumnModel
from supermice.rules.base import Rule

Models = Mapping[Hashable, ColumnModel]
#: Expected values are averaged over so many chains' models, in so many cycles.
_AVERAGED, _MEAN_CYCLES = 5, 4


@dataclass(frozen=True, eq=False)
class _Filling(Update):
    """An update that fits nothing. Each row has its own random numbers."""

    fill: Callable[[Designs, Step], None]

    def fit(self, state: State, designs: Designs, rng: np.random.Generator) -> list[Fitted]:
        return []

    def draw(
        self, state: State, designs: Designs, fits: list[Fitted], rng: np.random.Generator
    ) -> None:
        self.fill(designs, self.step)
        self.derive(state)


@dataclass(frozen=True, eq=False)
class NewRows:
    """A frame with the columns of the plan's own.

    Attributes
    ----------
    groups : Index, optional
        The labels of the plan's groups, in the order of their codes. Its name is their column's.
    """

    frame: pd.DataFrame
    plan: Plan
    groups: pd.Index | None

    @cached_property
    def table(self) -> Table:
        known, values = self.plan.table, {}
        for name in (name for name in known.in_use if name not in known.added):
            column, series = known.columns[name], self.frame[name]
            try:
                values[name] = (
                    column.encode(series) if series.notna().any() else np.full(len(series), np.nan)
                )
            except (TypeError, ValueError) as error:
                raise DataError(
                    f"Column {name!r} held {column.kind} values in training: {error}"
                ) from error
            unseen = ~(column.holds(values[name]) | np.isnan(values[name]))
            if unseen.any() and self.groups is not None and name == self.groups.name:
                values[name] = np.where(unseen, 0, values[name])
            elif unseen.any():
                raise DataError(
                    f"Column {name!r} has values that training never saw, and no model knows: "
                    f"{series[unseen].unique()[:6].tolist()}. Replace them with NaN, or fit again."
                )
        self._check_codes(values)
        table = read_new_rows(self.plan.ruling, values, self.frame.index)
        whole = (name for name in self.integers if type(table.columns[name]) is Numbers)
        columns = {name: Numbers(name, np.dtype(np.int64)) for name in whole}
        table = replace(table, columns={**table.columns, **columns})
        return replace(table, values={**self._group_values, **table.values})

    @property
    def _group_values(self) -> dict[Hashable, Floats]:
        """The groups as training stored them, if a method reads them. New ones get new numbers."""
        known, grouping = self.plan.table.values, self.plan.grouping
        if self.groups is None or grouping is None or (name := self.groups.name) not in known:
            return {}
        stored = known[name][grouping.nested[0].first_rows]
        new = stored.max() + 1 + Groups.of("", self._group_keys).codes
        return {name: np.where(self._group_codes < 0, new, stored[self._group_codes])}

    def _check_codes(self, values: Mapping[Hashable, Floats]) -> None:
        """Refuse likely codes for missing values. Only what lies beyond training is judged anew."""
        known, joined = self.plan.table, {}
        for name, own in values.items():
            seen = known.observed(name)
            beyond = own[(own < seen.min(initial=np.inf)) | (own > seen.max(initial=-np.inf))]
            if len(beyond):
                joined[name] = np.r_[seen, beyond]
        exempt = self.plan.ruling.settings.without_codes
        replace(known, values=joined).check_codes({*exempt, *known.values.keys() - joined.keys()})

    @cached_property
    def integers(self) -> list[Hashable]:
        """The incomplete columns that have an integer dtype, and had whole numbers in training."""
        known = self.plan.table
        return [
            name
            for name, series in self.frame.items()
            if series.dtype.kind in "iu" and series.hasnans and name in known.in_use
            if type(stored_numbers(column := known.columns[name])) is Numbers
            and not (column.numbers_of(known.observed(name)) % 1).any()
        ]

    @cached_property
    def _keys(self) -> Keys:
        """Each row's key: from its values, and from how many equal rows come before it."""
        values = pd.DataFrame({j: self.table.values[n] for j, n in enumerate(self.table.in_use)})
        keys = pd.util.hash_pandas_object(values.fillna(np.inf) + 0.0, index=False).to_numpy()
        if self.groups is not None:
            keys = mixed(keys, self._group_keys)
        return mixed(keys, copy_numbers(keys).astype(np.uint64))

    @cached_property
    def _group_keys(self) -> Keys:
        assert self.groups is not None
        return pd.util.hash_array(self.frame[self.groups.name].map(str).to_numpy(dtype=object))

    @cached_property
    def _group_codes(self) -> Ints:
        """Each row's group in training, or -1."""
        assert self.groups is not None
        return self.groups.get_indexer(self.frame[self.groups.name])

    @cached_property
    def _steps(self) -> list[Step]:
        return [step for step in self.plan.steps if step.name in self.table.missing]

    def _run(
        self,
        first: Callable[[Hashable, Ints], Floats],
        fill: Callable[[int, Designs, Step], None],
        cycles: int,
        rules: Sequence[Rule] = (),
    ) -> dict[Hashable, Floats]:
        """Run a chain from each column's `first` values. `fill` takes the cycle, counted from 1."""
        updates = tuple(
            tuple(_Filling(step, partial(fill, cycle)) for step in self._steps)
            for cycle in range(1, cycles + 1)
        )
        transition = replace(
            self.plan.transition, table=self.table, updates=(), opening=updates, rules=rules
        )
        start = {name: first(name, np.flatnonzero(own)) for name, own in self.table.missing.items()}
        unused = np.random.default_rng(0)
        chain = Chain(transition, Checkpoint(start), unused)
        for _ in updates:
            list(chain.cycle(repeat(unused), " in the new rows"))
        warn_of_fallbacks(chain.state.memory.fallbacks)
        return chain.state.checkpoint().cells

    def _samplers(
        self, designs: Designs, step: Step, model: ColumnModel, rows: Ints, like: Ints | int
    ) -> Iterator[Sampler]:
        """Give each row the fullest fit that leaves out all the columns which it must.

        A new group is taken to be `like` the training group of that code. With -1 it gets their
        mean effect, and the last one's label if the labels predict.
        """
        state = designs.state
        if self.groups is not None:
            self._set_groups(designs, step, model, like)
        avoided = {name for fitted in model.fits for name in fitted.predictors.without}
        fits = sorted(model.fits, key=lambda fitted: len(fitted.predictors.without))
        for fitted in fits:
            lacking = self.table.lacks_any(avoided - {*fitted.predictors.without})[rows]
            lacking &= fitted is not fits[-1]
            if not lacking.all():
                predictors = fitted.predictors.of_one_row
                yield Sampler(
                    state,
                    designs,
                    step,
                    replace(fitted, rows=rows[~lacking], predictors=predictors),
                    model.silences,
                )
            rows = rows[lacking]

    def _predicts_by_group(self, step: Step) -> bool:
        """Say whether a column's model has the groups' labels as a predictor."""
        name = None if self.groups is None else self.groups.name
        return name in step.shared.columns and isinstance(self.table.columns[name], Labels)

    def _set_groups(
        self, designs: Designs, step: Step, model: ColumnModel, like: Ints | int
    ) -> None:
        """Give the rows their groups' labels and contexts."""
        codes = np.where(is_new := self._group_codes < 0, like, self._group_codes)
        if self._predicts_by_group(step) and is_new.any():
            assert self.plan.grouping is not None
            unit = self.plan.grouping.nested[0]
            labels = self.plan.table.values[unit.name][unit.first_rows[codes[is_new]]]
            designs.state.values[unit.name] = self.table.values[unit.name].copy()
            designs.state.write(unit.name, np.flatnonzero(is_new), labels)
        if model.context is None:
            return
        offsets = np.column_stack([model.context.offsets, model.context.offsets.mean(axis=1)])
        X = designs[step.shared.of_one_row].matrix(np.arange(self.table.n_rows))
        designs.mixed_draws[step.name] = SimpleNamespace(
            predictors=model.context.slopes @ X.T + offsets[:, codes]
        )  # type: ignore[assignment]

    def _copy_known(self, state: State, step: Step, model: ColumnModel) -> None:
        """Give a known group its own value."""
        if model.values is not None and step.level is not None and step.level.nested == 0:
            rows = np.flatnonzero(self.table.missing[step.name] & (self._group_codes >= 0))
            state.write(step.name, rows, model.values[self._group_codes[rows]])

    def _cycle_rows(self, step: Step, is_last: bool) -> Ints:
        """Give a column's missing rows. One that lacks nothing else needs only the last cycle."""
        missing = self.table.missing[step.name]
        return np.flatnonzero(missing if is_last else missing & self._lacks_several)

    @cached_property
    def _lacks_several(self) -> np.ndarray:
        return np.sum([self.table.missing[step.name] for step in self._steps], axis=0) > 1

    def sample(self, models: Models, seed: int, cycles: int) -> dict[Hashable, Floats]:
        """Give the cells of one imputation, by a Gibbs sampler within each row."""
        keys, order = (
            mixed(self._keys, seed),
            {step.name: j for j, step in enumerate(self.plan.steps)},
        )

        like: Ints | int = -1
        if self.groups is not None:
            like = (mixed(self._group_keys, seed) % np.uint64(len(self.groups))).astype(np.intp)

        def first(name: Hashable, rows: Ints) -> Floats:
            rng = KeyedGenerator(mixed(keys[rows], order.get(name, 0)))
            return starting_cells(self.table, name, "sample", cast(np.random.Generator, rng))

        def fill(cycle: int, designs: Designs, step: Step) -> None:
            model, place = models[step.name], cycle * len(order) + order[step.name]
            rows = self._cycle_rows(step, cycle == cycles)
            for sampler in self._samplers(designs, step, model, rows, like) if len(rows) else ():
                own = sampler.fitted.rows
                designs.state.write(step.name, own, _draw(sampler, mixed(keys[own], place)))
            self._copy_known(designs.state, step, model)

        return self._run(first, fill, cycles, self.plan.transition.rules)

    def expected(self, chains: Sequence[Models]) -> dict[Hashable, Floats]:
        """Give each cell's mean, or its likeliest level, given those of the others."""

        def first(name: Hashable, rows: Ints) -> Floats:
            return np.full(len(rows), self.plan.table.typical(name))

        def fill(cycle: int, designs: Designs, step: Step) -> None:
            is_last = cycle == _MEAN_CYCLES
            used = chains[:_AVERAGED] if is_last else [chains[-cycle % len(chains)]]
            own, rows = [models[step.name] for models in used], self._cycle_rows(step, is_last)
            if len(rows):
                designs.state.write(step.name, rows, self._typical(designs, step, own, rows))
            self._copy_known(designs.state, step, own[0])

        return self._run(first, fill, _MEAN_CYCLES)

    def _typical(
        self, designs: Designs, step: Step, models: list[ColumnModel], rows: Ints
    ) -> Floats:
        column, state = self.table.columns[step.name], designs.state
        total = np.zeros((len(rows), len(column.levels) if isinstance(column, Labels) else 1))
        # Labels have no mean, so a new group's rows are predicted as those of each group in turn.
        stand_ins = [(rows, -1, 1.0)]
        if self.groups is not None and self._predicts_by_group(step):
            is_new, count = self._group_codes[rows] < 0, len(self.groups)
            stand_ins = [
                (rows[~is_new], 0, 1.0),
                *((rows[is_new], k, 1 / count) for k in range(count)),
            ]
        for model, (some, like, share) in product(models, stand_ins):
            for sampler in self._samplers(designs, step, model, some, like) if len(some) else ():
                own = sampler.fitted.rows
                total[np.searchsorted(rows, own)] += share * sampler.expected(own)
        if isinstance(column, Labels):
            return sampler.among_allowed(rows, total).argmax(axis=1).astype(float)
        values = with_implied(state, step, rows, column.snap(total / len(models)))
        # A mean that breaks a rule gives way to a draw that keeps it.
        refused = (
            rows[~allowed(state, step, rows, values)[:, 0]] if step.is_constrained else rows[:0]
        )
        for sampler in (
            self._samplers(designs, step, models[0], refused, -1) if len(refused) else ()
        ):
            own = sampler.fitted.rows
            values[np.searchsorted(rows, own), 0] = _draw(sampler, self._keys[own])
        return values[:, 0]


def _draw(sampler: Sampler, keys: Keys) -> Floats:
    """Draw all the rows at once where the method lets each keep its own numbers, or else singly."""
    rows = sampler.fitted.rows
    values = np.empty(len(rows))
    for start in range(0, len(rows), CHUNK):
        todo = some = np.arange(start, min(start + CHUNK, len(rows)))
        with suppress(NotByRowError):
            rng = cast(np.random.Generator, KeyedGenerator(keys[some]))
            values[some], refused = sampler.first_round(rows[some], rng, spares=7)
            todo = some[refused]
        for j in todo:
            values[j] = sampler.draw(rows[[j]], np.random.default_rng(int(keys[j])))[0]
    return values
