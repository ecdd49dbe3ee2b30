"""Find the groups and the time of a frame, from the settings, the analyses and the data."""

import re
from collections.abc import Collection, Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np
import pandas as pd
from scipy.special import comb

from supermice.arrays import Floats, as_category, has_labels, is_category
from supermice.columns import Labels, Numbers, read_column, read_numbers
from supermice.columns.numbers import Periods, are_years, is_date
from supermice.engine.record import Notice, Record, Topic
from supermice.engine.spec.settings import Settings
from supermice.engine.spec.table import Table, are_too_many
from supermice.formula import Expression, factor_of, get_column, name_in, syntax, variables
from supermice.formula.rows import complete
from supermice.models import ModelSpec
from supermice.multilevel.structure import Groups, Structure
from supermice.survey import Survey
from supermice.survey.design import SurveyDesign

#: ``C(column)`` names groups if it has at least so many levels, of at most so many rows on average.
MANY_LEVELS, SMALL_LEVEL = 20, 25
#: A column is taken for the time if this share of the gaps within units are the usual gap.
_REGULAR = 0.7
#: Where more than this share of two factors' combinations occur, one may count within the other.
_DENSE = 0.5
#: Names that tell the units from the time.
_UNITS = re.compile(r"id|unit|subject")
_TIMES = re.compile(r"t|time|year|quarter|month|week|day|date|wave|period|visit")
#: Units share their times if each time has so many rows on average.
_ROWS_OF_A_WAVE = 3
#: A column and a time are a panel's key if chance would give at least so many pairs of rows the
#: same two values, and at most this share of that number have them.
_CHANCE_PAIRS, _REPEATED = 10, 0.05


@dataclass(frozen=True, eq=False)
class Grouping:
    """The groups and the time, with every array in the order of the table.

    Attributes
    ----------
    names : tuple
        The columns, or the arguments of an analysis, that name the groups.
    nested : tuple of Groups
        Innermost first. Its groups are the units.
    crossed : tuple of Groups
        The waves come first, if there are any.
    times : ndarray, optional
        In steps of the usual gap, if the time orders each unit's rows.
    levels : mapping
        The nested level of each of the `names` that has one.
    is_guessed : bool
        Whether nothing but the frame's key names the units.
    """

    names: tuple[Hashable, ...]
    nested: tuple[Groups, ...]
    crossed: tuple[Groups, ...]
    time: Hashable | None
    times: Floats | None
    levels: Mapping[Hashable, int]
    is_guessed: bool

    @cached_property
    def structure(self) -> Structure:
        return Structure.of(self.nested, self.crossed, self.times, self.waves)

    @property
    def waves(self) -> Groups | None:
        """The times that units share."""
        return next((factor for factor in self.crossed if factor.name == self.time), None)

    @property
    def ways(self) -> tuple[Groups, ...]:
        """The units, and the factors that cross them."""
        return self.nested[0], *self.crossed

    def level_of(self, name: Hashable) -> int:
        """Give the nested level of a factor; the outermost if it has none."""
        return self.levels.get(name, len(self.nested) - 1)

    def notice(self) -> Notice:
        """Say what was taken."""
        groups = [
            factor.name
            for factor in (*self.nested[::-1], *self.crossed)
            if factor is not self.waves
        ]
        if self.time is not None and self.nested[0].count == 1:
            return Notice(Topic.SERIES, time=self.time)
        if self.time is None:
            return Notice(Topic.GROUPED, groups=groups)
        return Notice(Topic.PANEL, groups=groups, time=self.time)


def find_grouping(
    frame: pd.DataFrame,
    table: Table,
    settings: Settings,
    specs: Sequence[ModelSpec],
    own: Sequence[Hashable] = (),
) -> Grouping | None:
    """Give the grouping of every column, or of one that names its `own` groups."""
    stated = [_complete(frame, name, "groups") for name in own or settings.groups]
    may_be_panel = True
    if not own:
        stated += _of_analyses(frame, table, specs)
        named = [series.name for series in stated]
        stated += [cells for spec in specs for cells in _cells(frame, table, spec, named)]
        may_be_panel = bool(stated)
        design = [own for survey in settings.surveys(specs) for own in _of_survey(frame, survey)]
        stated += design
        stated += [frame[name] for name in table.in_use if has_too_many_levels(table, name)]
        may_be_panel |= not design
    time = None if settings.time is None else _complete(frame, settings.time, "time")
    if time is None:
        roles = (_evaluate(frame, spec.time) for spec in specs if spec.time)
        time = next((series for series in roles if series.notna().all()), None)
    is_series = any(spec.is_series and spec.compatible for spec in specs)
    key = None if stated or is_series else next(_keys(frame, table, time, settings.exclude), None)
    stated += [key[0]] if key else []
    factors = given = [Groups.of(series.name, series) for series in _unit_first(stated)]
    factors = distinct(factors) or factors[: len(own[:1])]
    if not factors and settings.time is None:
        if time is None and is_series:
            time = pd.Series(np.arange(len(frame)), frame.index, name="the rows")
        if time is None or not time.is_unique:
            return None
    waves = None if time is None else Groups.of(time.name, time)
    factors = [factor for factor in factors if not (waves and factor.equals(waves))]
    factors = factors or [Groups("all rows", np.zeros(len(frame), dtype=np.int32))]
    nested, crossed = _hierarchy(frame, factors, waves)
    if time is None and may_be_panel:
        time = _found_time(frame, table, nested[0])
        time = key[1] if key and time is None else time
        waves = None if time is None else Groups.of(time.name, time)
    crossed = [factor for factor in crossed if not (waves and factor.equals(waves))]
    if waves is not None and 1 < waves.count <= len(frame) / _ROWS_OF_A_WAVE:
        crossed.insert(0, waves)
    names = tuple(dict.fromkeys(series.name for series in stated))
    times = None if time is None else _steps(time, nested[0])
    levels = {g.name: k for g in given for k, level in enumerate(nested) if g.equals(level)}
    return Grouping(
        names, tuple(nested), tuple(crossed), waves and waves.name, times, levels, bool(key)
    )


def recorded_grouping(
    frame: pd.DataFrame, record: Record, specs: Sequence[ModelSpec] = ()
) -> Grouping | None:
    """Give the groups and the time of finished imputations, or else those that `specs` name."""
    known, is_kept = variables(frame), record.time_stated or not any(spec.time for spec in specs)
    settings = Settings(
        groups=tuple(name for name in record.groups if name in known),
        time=record.time if record.time in known and is_kept else None,
    )
    table = Table({}, {}, {}, np.ones(len(frame), dtype=bool), frame.index)
    unstated = (spec for spec in specs if not (settings.groups or spec.groups))
    for name in (name for spec in unstated for name in spec.predictors.columns if name in known):
        if has_labels(series := get_column(frame, name).rename(name)):
            table = table.with_column(*read_column(series))
    return find_grouping(frame, table, settings, specs)


def _stored(series: pd.Series) -> tuple[Numbers | None, pd.Series]:
    """Describe a column's values, or a category's levels, as numbers, and give those."""
    own = pd.Series(as_category(series).cat.categories) if is_category(series) else series
    return read_numbers(own), own


def _is_timed(series: pd.Series) -> bool:
    """Say whether a column has dates, periods or durations, in any dtype."""
    return isinstance(_stored(series)[0], Periods)


def is_calendar(series: pd.Series) -> bool:
    """Say whether a column has dates or years."""
    numbers, own = _stored(series)
    if isinstance(numbers, Periods):
        return is_date(numbers)
    return numbers is not None and are_years(numbers.encode(own))


def _seems_time(series: pd.Series) -> bool:
    """Say whether a column has times or years, or the name of a time."""
    is_named = bool(_TIMES.fullmatch(str(series.name).lower()))
    return is_named or _is_timed(series) or is_calendar(series)


def _unit_first(stated: list[pd.Series]) -> list[pd.Series]:
    """Keep the order of some groups, but for an identifier or a time, as in ``year + id``."""

    def rank(own: pd.Series) -> int:
        return -1 if _UNITS.fullmatch(str(own.name).lower()) else int(_seems_time(own))

    return sorted(stated, key=rank)


def has_too_many_levels(table: Table, name: Hashable) -> bool:
    """Say whether a complete column has so many levels that it is taken for groups."""
    return name not in table.missing and table.has_many_levels(name)


def _complete(frame: pd.DataFrame, name: Hashable, role: str) -> pd.Series:
    advice = "Fill them in or drop those rows: an identifier cannot be imputed."
    return complete(get_column(frame, name).rename(name), f"{name!r}, the {role},", advice)


def _evaluate(frame: pd.DataFrame, role: Expression) -> pd.Series:
    return role(partial(get_column, frame)).rename(role.name)


def _of_analyses(
    frame: pd.DataFrame, table: Table, specs: Sequence[ModelSpec]
) -> Iterator[pd.Series]:
    """Yield the analyses' groups. If they have none, a term with many small levels names some."""
    for spec in (spec for spec in specs if spec.compatible is not False or spec.groups):
        for series in (_evaluate(frame, role) for role in spec.groups):
            if series.notna().all():
                yield series
            elif series.name in table.columns and not isinstance(
                table.columns[series.name], Labels
            ):
                _complete(frame, series.name, "clusters of the analysis")
        strata = _evaluate(frame, spec.strata) if spec.strata else pd.Series()
        if are_too_many(strata.nunique()) and not strata.hasnans:
            yield strata
        for name in spec.group_keys:
            series = get_column(frame, name) if name in variables(frame) else pd.Series()
            if series.nunique() >= MANY_LEVELS and not series.hasnans:
                yield series.rename(name)
        wanted = not spec.groups
        for name in dict.fromkeys(_factors_in(frame, table, spec)):
            series = get_column(frame, name).rename(name)
            count = series.nunique() * bool(series.notna().all())
            small = count >= max(MANY_LEVELS, len(frame) / SMALL_LEVEL)
            if are_too_many(count) or (wanted and small):
                wanted = False
                yield series


def _cells(
    frame: pd.DataFrame, table: Table, spec: ModelSpec, groups: Collection[Hashable]
) -> Iterator[pd.Series]:
    """Yield the cells of a term such as ``C(state):C(year)``, where one factor names `groups`."""
    for term in spec.terms:
        names = [_factor_of(frame, table, code) for code in term.codes]
        if len(names) == 2 and None not in names and {*names} & {*groups}:
            columns = [get_column(frame, name) for name in names]
            if not any(column.hasnans for column in columns):
                yield pd.Series(Groups.combining(columns, len(frame)).codes, name=term.name)


def _of_survey(frame: pd.DataFrame, survey: Survey) -> Iterator[pd.Series]:
    """Yield the strata, and the units of each stage within them."""
    design = SurveyDesign.of(survey, frame)
    strata = [design.strata] if survey.strata is not None else []
    for own in (*strata, *design.units):
        yield pd.Series(own.codes, name=own.name)


def _keys(
    frame: pd.DataFrame, table: Table, time: pd.Series | None, excluded: Collection[Hashable]
) -> Iterator[tuple[pd.Series, pd.Series | None]]:
    """Yield each column that tells the rows apart together with a time, as a panel's units do.

    The time comes with it, unless that takes several columns. An age or a day of the month would
    tell them apart too, so a name with such a word names no units.
    """
    columns = [*_complete_columns(frame, table)]
    times = [own for own in columns if _seems_time(own)] if time is None else [time]
    if not times or any(own.is_unique for own in times):
        return
    waves: list[tuple[pd.Series | None, Groups]] = [(own, Groups.of("", own)) for own in times]
    waves += [(None, Groups.combining(times, len(frame)))] * (len(times) > 1)

    def pairs(groups: Groups) -> float:
        return float(comb(groups.sizes, 2).sum())

    for series in (own for own in _unit_first(columns) if own.name not in excluded):
        units, words = Groups.of("", series), re.split(r"[\W_]", str(series.name).lower())
        is_time = "age" in words or any(map(_TIMES.fullmatch, words)) or _seems_time(series)
        if MANY_LEVELS <= units.count <= len(frame) / 2 and not is_time:
            for column, own in waves:
                by_chance = pairs(units) * pairs(own) / comb(len(frame), 2)
                if by_chance >= _CHANCE_PAIRS and pairs(units.by(own)) <= _REPEATED * by_chance:
                    yield series, column


def _complete_columns(frame: pd.DataFrame, table: Table) -> Iterator[pd.Series]:
    """Yield those of the columns and the index's levels that are complete and not set aside."""
    names = (n for n in variables(frame) if n not in table.missing and n not in table.set_aside)
    return (own for n in names if not (own := get_column(frame, n).rename(n)).hasnans)


def _factors_in(frame: pd.DataFrame, table: Table, spec: ModelSpec) -> Iterator[Hashable]:
    """Yield the columns that are terms of an analysis by their levels."""
    own = (_factor_of(frame, table, t.codes[0]) for t in spec.terms if len(t.codes) == 1)
    return (name for name in own if name is not None)


def _factor_of(frame: pd.DataFrame, table: Table, code: str) -> Hashable | None:
    """Give the column that an expression takes by its levels. Two values count as levels."""
    name = name_in(syntax(code))
    return name if isinstance(table.columns.get(name), Labels) else factor_of(code, frame)


def distinct(factors: list[Groups]) -> list[Groups]:
    """Drop the factors that put all rows, or no two rows, together, and those that repeat."""
    kept: list[Groups] = []
    for factor in factors:
        if 1 < factor.count < len(factor.codes) and not any(factor.equals(k) for k in kept):
            kept.append(factor)
    return kept


def _hierarchy(
    frame: pd.DataFrame, factors: list[Groups], waves: Groups | None
) -> tuple[list[Groups], list[Groups]]:
    """Split factors into the nested ones, innermost first, and those that cross them.

    Classes that are numbered anew in each school look crossed with the schools. So two factors
    whose combinations hold several rows get an effect for those too. If most combinations occur,
    the outer factor is the one whose rows are more alike.
    """
    unit, factors = factors[0], [*factors, *filter(None, [waves])]
    numberings = []
    for factor in factors[1:]:
        if factor.refines(unit) and factor.count < len(factor.codes):
            unit = factor
        elif not unit.refines(factor) and (both := unit.by(factor)).count <= len(unit.codes) / 2:
            if both.count > _DENSE * unit.count * factor.count:
                inner = factor if factor is waves else _numbering(frame, unit, factor)
                both = factor.by(unit) if inner is unit else both
                numberings.append(inner)
            unit = both
            factors.append(both)
    nested, crossed = [unit], list[Groups]()
    for factor in sorted(factors, key=lambda factor: -factor.count):
        if factor is not unit and factor.count > 1:
            is_outer = nested[-1].refines(factor) and factor not in numberings
            (nested if is_outer else crossed).append(factor)
    return nested, crossed


def _numbering(frame: pd.DataFrame, first: Groups, second: Groups) -> Groups:
    """Say which of two factors only counts within the other: a time, or else the one that
    explains less of the other columns. As clusters, it would give their means less variance.
    """
    known = variables(frame)
    for factor in (second, first):
        if factor.name in known and _seems_time(get_column(frame, factor.name).rename(factor.name)):
            return factor
    others = (n for n, own in frame.items() if own.dtype.kind in "fiub")
    ranks = frame[[n for n in others if n not in (first.name, second.name)]].rank(pct=True)
    centered = (ranks - ranks.mean()).astype(float)

    def variance(factor: Groups) -> float:
        sums = centered.groupby(factor.codes).sum().to_numpy()
        return float(np.square(sums).sum() * factor.count / (factor.count - 1))

    return min(second, first, key=variance)


def _as_numbers(series: pd.Series) -> Floats | None:
    """Give a column of numbers, dates or ordered categories as numbers."""
    if is_category(series):
        series = as_category(series)
        if series.cat.ordered or _stored(series)[0] is None:
            return series.cat.codes.to_numpy(dtype=float) if series.cat.ordered else None
        series = series.astype(series.cat.categories.dtype)
    numbers = read_numbers(series)
    return None if numbers is None else numbers.encode(series)


def _gaps(values: Floats, unit: Groups) -> Floats | None:
    """Give the gaps between each unit's rows, if the `values` order them."""
    gaps = unit.changes(values, np.lexsort((values, unit.codes)))
    return gaps if len(gaps) and gaps.min() > 0 else None


def _usual(gaps: Floats, quantile: float) -> Floats:
    """Give the gaps that are about as long as a quantile of them. Months differ a little."""
    return gaps[np.abs(gaps / np.quantile(gaps, quantile, method="lower") - 1) < 0.15]


def _steps(time: pd.Series, unit: Groups) -> Floats | None:
    """Count the time in the usual gap, if it orders each unit's rows. Many gaps may skip a wave."""
    values = _as_numbers(time)
    if values is None or (gaps := _gaps(values, unit)) is None:
        return None
    return (values - values.min()) / _usual(gaps, 0.25).mean()


def _found_time(frame: pd.DataFrame, table: Table, unit: Groups) -> pd.Series | None:
    """Find a complete column that orders each unit's rows, as waves or at regular gaps.

    Any measurement tells a unit's rows apart, and so do the doses of a crossover trial. So it must
    seem a time, or else rise with each unit's rows. Of two such, that with fewer values is taken.
    """
    longest, found = unit.sizes.max(), []
    for series in _complete_columns(frame, table):
        values = _as_numbers(series)
        if values is None or not np.isfinite(values).all():
            continue
        count = len(pd.unique(values))
        is_dated = _is_timed(series) or (is_category(series) and as_category(series).cat.ordered)
        if count < longest or (gaps := _gaps(values, unit)) is None:
            continue
        regular = len(_usual(gaps, 0.5)) >= _REGULAR * len(gaps) and count < len(values)
        if is_dated or regular or count <= min(2 * longest, len(values) / _ROWS_OF_A_WAVE):
            is_time = is_dated or _seems_time(series)
            if is_time or not (pd.Series(values).groupby(unit.codes).diff() < 0).any():
                found.append(((not is_time, count), series))
    return min(found, key=lambda pair: pair[0])[1] if found else None
