"""Predictor matrices from the current values, with as little formula evaluation as possible."""

from collections.abc import Hashable, Iterator, Mapping

import numpy as np
from numpy.random import Generator

from supermice.arrays import Bools, Floats, Ints
from supermice.columns import Labels
from supermice.engine.sampler.context import MixedModelDraw
from supermice.engine.sampler.state import State
from supermice.engine.spec.steps import Predictors, Step
from supermice.engine.spec.table import Table
from supermice.engine.spec.terms import DesignTerm, code_main_effect
from supermice.exceptions import SettingError
from supermice.methods.scales import IDENTITY, Scale
from supermice.numerics.summaries import INDICATOR_STEP, center_and_factor

Scaling = Mapping[tuple[Hashable, Scale], tuple[Floats, Floats]]


def scaling_of(table: Table, name: Hashable, scale: Scale) -> tuple[Floats, Floats]:
    """Give the center and the factor of each column of ``X`` that a predictor takes.

    Indicators are not standardized, for the reason in `predictor_units`. One whose level is never
    observed keeps its step too, since an imputed or a new row may have that level.
    """
    observed, column = scale(table.observed(name)), table.columns[name]
    if isinstance(column, Labels):
        counts = np.bincount(observed.astype(np.intp), minlength=len(column.levels))
        shares = counts[column.indicated] / max(len(observed), 1)
        return shares, np.full(len(shares), INDICATOR_STEP)
    if not len(observed):
        return np.zeros(1), np.ones(1)
    return center_and_factor(observed, INDICATOR_STEP)


class PredictorDesign:
    """The matrix of some `Predictors`. A term is evaluated again only when its columns change.

    Attributes
    ----------
    sources, analyzed : tuple
        As in `Target`.
    """

    def __init__(
        self,
        predictors: Predictors,
        state: State,
        scaling: Scaling,
        mixed_draws: Mapping[Hashable, MixedModelDraw],
    ) -> None:
        self._mixed_draws = mixed_draws
        table, names = state.table, predictors.main_effects
        self._predictors, self._state = predictors, state
        self._columns = [table.columns[name] for name in names]
        self._scales = [predictors.scales.get(name, IDENTITY) for name in names]
        pairs = [scaling[key] for key in zip(names, self._scales, strict=True)]
        self._center, self._factor = (
            np.concatenate([np.empty(0), *(pair[side] for pair in pairs)])[:, None]
            for side in (0, 1)
        )
        self._evaluated: dict[DesignTerm, tuple[list[int], Floats]] = {}
        widths = [*map(table.width, names), *(len(term.labels) for term in predictors.terms)]
        # Terms are the user's own choice, or the analysis's.
        analyzed = [name in predictors.analyzed for name in names] + [True] * len(predictors.terms)
        if predictors.context:
            widths, analyzed = [*widths, *predictors.context.widths], [*analyzed, True, False]
        self.sources = tuple(i for i, width in enumerate(widths) for _ in range(width))
        self.analyzed = tuple(analyzed[i] for i in self.sources)
        reads = [*({name} for name in names), *({*term.columns} for term in predictors.terms)]
        own = [i for i, columns in enumerate(reads) if columns & {*predictors.plain}]
        self.plain = [j for j, i in enumerate(self.sources) if i in own]

    def matrix(self, rows: Ints) -> Floats:
        """Give the matrix for some rows."""
        level, context = self._predictors.level, self._predictors.context
        if level is None:
            out = self._own(rows)
        else:
            everyone = self._own(np.arange(self._state.table.n_rows))
            out = np.reshape([level.factor.means(x)[rows] for x in everyone], (-1, len(rows)))
        if context is not None:
            out[-context.width :] = self._mixed_draws[context.name].predictors[:, rows]
        return out.T

    def _own(self, rows: Ints) -> Floats:
        # Built transposed, so that every copy and every pass runs along memory.
        raw, terms = self._predictors.raw, self._predictors.terms
        intercept = int(raw and (self._predictors.lenient or not terms))
        out = np.empty((intercept + len(self.sources), len(rows)))
        out[:intercept], at = 1, intercept
        for column, scale in zip(self._columns, self._scales, strict=True):
            values = self._state.as_predictor(column.name)
            at += code_main_effect(column, scale, values.take(rows), out[at:])
        if not raw:
            out[:at] -= self._center
            out[:at] *= self._factor
        for term in terms:
            self._term(term).take(rows, axis=1, out=out[at : at + len(term.labels)], mode="clip")
            at += len(term.labels)
        out[at:] = 0
        return out

    def _term(self, term: DesignTerm) -> Floats:
        state = self._state
        versions = [state.version(name) for name in term.columns]
        if term in self._evaluated and self._evaluated[term][0] == versions:
            return self._evaluated[term][1]
        values = term(state.as_predictor)
        if self._predictors.lenient:
            values = np.where(np.isfinite(values), values, 0)
        elif not np.isfinite(values).all():
            raise SettingError(
                f"The term {term.name} of the imputation formula is NaN or infinite in some rows. "
                'Keep its columns in range with bounds=, or impute them with method="pmm".'
            )
        if not self._predictors.raw:
            center, factor = center_and_factor(values[:, state.table.learn], INDICATOR_STEP)
            values = (values - center) * factor
        self._evaluated[term] = versions, values
        return values


class Designs(dict[Predictors, PredictorDesign]):
    """The designs of one chain, each made when it is first needed."""

    def __init__(self, state: State, scaling: Scaling) -> None:
        self.state, self._scaling = state, scaling
        #: The drawn context of the column that is being updated.
        self.mixed_draws: dict[Hashable, MixedModelDraw] = {}

    def __missing__(self, predictors: Predictors) -> PredictorDesign:
        self[predictors] = PredictorDesign(predictors, self.state, self._scaling, self.mixed_draws)
        return self[predictors]

    def draw_context(self, step: Step, rng: Generator) -> None:
        """Draw the mixed model of a column that has one, from the rows that train its method."""
        self.mixed_draws.clear()
        if step.context is not None:
            known, design = self.state.table.seen(step.name), self[step.shared]
            known[step.main.training] = True
            self.mixed_draws[step.name] = MixedModelDraw(
                step.context, self.state, design.matrix, design.analyzed, design.plain, known, rng
            )

    def need_context(self, step: Step, rng: Generator) -> None:
        """Draw a column's mixed model, unless it is the one that was last drawn."""
        if step.name not in self.mixed_draws:
            self.draw_context(step, rng)

    def turns(self, step: Step, rng: Generator) -> Iterator[Bools | None]:
        """Yield the rows that may be drawn at once, as masks of the table. None means all."""
        if step.context is None:
            yield None
            return
        self.need_context(step, rng)
        yield from self.mixed_draws[step.name].turns(step.rows)
