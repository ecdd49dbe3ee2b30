"""What a plan or a summary has to say: a topic and its facts."""

from collections.abc import Hashable, Mapping
from dataclasses import dataclass
from enum import Enum, unique
from typing import Any

from supermice.exceptions import DataError, FallbackWarning, warn


@unique
class Topic(Enum):
    """The kinds of notice, each with its wording.

    Saved files hold the names and the facts' keys, so only the wording may change freely.
    """

    # Why a column is neither imputed nor a predictor.
    SET_ASIDE = "set aside: {reason}"
    PASSTHROUGH = "listed in passthrough"
    ROW_NUMBERS = "row numbers, as a file that was saved with its index has them"
    IDENTIFIER = "an identifier: its value differs in most rows"
    INTERVAL_LIMIT = "a limit of the interval of {column!r}"
    FREE_TEXT = "free text or an identifier: it has too many values for a category"
    EMPTY = "empty: it has no observed values"
    RUNNING_NUMBER = "a running number"
    DESIGN = "a replicate weight or a finite-population correction"
    GROUPS = "it names the groups"
    INDEX_LEVEL = "a level of the index"

    # Remarks on one column.
    CONSTANT = "constant, so not a predictor"
    EXCLUDED = "excluded as a predictor"
    SCALE_OF_USER = "on the {scale} scale, as asked"
    SCALE_OF_ANALYSIS = "on the {scale} scale, as in the analysis"
    SCALE_OF_COUNTS = "on the {scale} scale, as the analysis's terms multiply it"
    SCALE_OF_RATIO = "on the {scale} scale, as a part of a ratio"
    PER_UNIT = "drawn per unit of {column}, as in their ratio"
    TWO_PARTS = "drawn in two parts, up to {cut} and above"
    SCALE_OF_DATA = "on the {scale} scale, which fits its values"
    ONE_VALUE = "every observed value is the same, and fills the missing cells"
    TOO_FEW = "too few observed values ({count}) for {asked}, so {used}"
    COMPATIBLE = "drawn compatibly with the analysis model"
    ADDED_TERMS = "also predicted by {terms}"
    BLOCK = "drawn without {columns} in rows where that is missing too"
    FOLLOW_UPS = "not predicted by its follow-up {columns}"
    WHERE = "imputed where {condition}, otherwise {otherwise}"
    BOUNDS = "bounds ({low}, {high})"
    CENSORED = "censored: its missing values are known to lie within their bounds"
    BY = "imputed within groups of {columns}"
    CLUSTERED = "clustered by {column}"
    ONE_PER_GROUP = "constant within {groups}, so copied there or drawn once"
    FLAG_ONLY = "drawn given only a flag of {columns}"
    FEW_LAGS = "of its many predictors, only those of an analysis have lags and leads"
    TIME = "the time"
    LAGGED = "a lag, a lead or a difference, which has no value where a wave is absent"
    ADDED = "added after the imputation"
    CATEGORY = "imputed as one category with {columns}"
    DEDUCED = "{count} cells follow from the other columns of their rows"
    ABSENT = "has no value where {condition}"
    CARELESS = "not predicted by {columns}, which seems computed over this column's gaps"
    DELTA = "shifted by delta={delta}"
    POST = "changed by a post function"
    COMPOSITION = "the sum of {parts} is scaled to {total}"

    # Why a column is not drawn compatibly.
    NO_LIKELIHOOD = "there is no working model for {model} with this outcome"
    DERIVED_OUTCOME = "the outcome is computed from an incomplete covariate, and is not continuous"
    NOT_IMPUTED = "{column} is not imputed"
    NOT_ROWWISE = "a term of the formula is not computed from its own row's columns alone"
    NO_CANDIDATES = "method {method} cannot propose candidates"
    SMALL_STRATA = "the strata have too few events for baseline hazards of their own"
    NOT_TOLD = (
        "the sets were not made for this model's lags, rates, quantile, weights, or fixed or "
        "random effects. Give generate() the analyses"
    )
    SKIP_PATTERN = "it is part of a skip pattern"
    CHANGED_AFTERWARDS = "its draws are changed afterwards"
    BY_OTHER = "it is imputed by {column}, which is not in the formula"
    NONLINEAR_CLUSTERS = "it has one value for each group, and the outcome has no model of groups"

    # Notes for a summary.
    NOTHING_MISSING = "No value was missing, so nothing was imputed."
    NO_ORIGINAL = "The incomplete data were not given: cells that never vary count as observed."
    FILLED_WITH_ONE_VALUE = "{column} has one observed value, which filled its missing cells."
    SHIFTED = "The imputations of {column} were shifted by delta={delta}."
    LEFT_MISSING = (
        "{column} is never or hardly ever observed where {condition}, and was left missing there."
    )
    COMPUTED_OVER_GAPS = (
        "{column} seems computed over the gaps in {sources}, as x > 0 and sum(axis=1) are in "
        "pandas, and was not used to fill them. If its values are real, give rules=[{column!r}]."
    )
    COPIED = "The gaps in {column} follow from {source}, and count as observed."
    WEIGHTED = "Imputed with the weights {columns} and their products with other predictors."
    GROUPED = "Imputed with effects of the groups {groups}."
    PANEL = "Imputed as a panel, with the groups {groups} and the time {time}."
    SERIES = "Imputed as a time series, in the order of {time}."
    IMPROPER = (
        "Method {method} ({columns}) understates uncertainty, so intervals may be too narrow."
    )
    IMPUTED_COMPATIBLY = "Imputed compatibly with the model {formula}: {columns}."
    IMPUTED_COMPATIBLY_IN = "Imputed compatibly with the model {formula} in {subset}: {columns}."
    NOT_COMPATIBLE = "{column} was not imputed compatibly: {reason}."
    FAR_OUT = (
        "Some imputed values of {columns} lie far outside the observed range, by more than its "
        "span. If such values are impossible, give set_imputer the bounds."
    )
    UNMIXED = (
        "The chains had not mixed after {cycles} cycles, for {columns}. Run more cycles, or look "
        "for columns that nearly determine each other."
    )
    RAN_ON = "The chains had not mixed after {first} cycles, and ran on to {cycles}."
    OMITTED_TERMS = (
        "These terms may be biased, most likely towards zero: {terms}. Their columns were not "
        "imputed compatibly with this model."
    )
    MADE_AFTERWARDS = (
        "Computed after the imputation: {columns}. The effect of a product or a curve is then "
        "pulled towards zero. Write those in the formula instead."
    )
    OMITTED_VARIABLES = (
        "Imputing {column} without {columns}, which the analysis uses, pulls their association "
        "towards zero. Make each a column and a predictor."
    )
    OMITTED_FACTORS = (
        "{column} was imputed with {columns} as numbers, not as levels, so estimates may be biased."
    )
    OMITTED_DENOMINATOR = (
        "{column} was not imputed per unit of {columns}, and its imputed ratios vary too much."
    )
    OMITTED_CUT = "{column} was imputed without its cut, and its imputed rows follow other slopes."
    OMITTED_SEPARATION = (
        "{column} was imputed without the near separation of the outcome's classes, which pulls "
        "the slopes towards zero."
    )
    OMITTED_WEIGHTS = (
        "{column} was imputed without the weights {columns}, so weighted estimates may be biased."
    )
    OMITTED_SERIAL = (
        "{column} was imputed without the serial correlation, so estimates and errors may be off."
    )
    OMITTED_CLUSTERS = (
        "{column} was imputed without the clusters {columns}, so standard errors and variance "
        "components may be too small."
    )

    # Version 1 of the file kept only words.
    TEXT = "{text}"


@dataclass(frozen=True, init=False)
class Notice:
    """A topic and its facts, which are plain values, lists of them or another notice."""

    topic: Topic
    facts: Mapping[str, Any]

    def __init__(self, topic: Topic, **facts: Any) -> None:
        vars(self).update(topic=topic, facts=facts)

    def __str__(self) -> str:
        facts = {
            key: ", ".join(map(str, value)) if isinstance(value, list) else value
            for key, value in self.facts.items()
        }
        return self.topic.value.format(**facts)


def absence_error(column: Hashable, absent: Notice) -> DataError:
    """Build the error for an analysis of cells that can have no value."""
    condition = absent.facts["condition"]
    others = absent.facts.get("others", f"not ({condition})")
    return DataError(
        f"The analysis needs {column!r}, which is never or hardly ever observed where {condition}. "
        "Those rows seem to have no value, so they are not imputed. Analyze the others, with "
        f'init_kwds={{"subset": {others!r}}}; or give them a value, with '
        f"set_imputer({column!r}, where=..., otherwise=...); or, if they have one that was not "
        f"asked for, impute it with set_imputer({column!r}, extrapolate=True)."
    )


def describe_fallbacks(counts: Mapping[tuple[Hashable, str], int]) -> str:
    """Put counted fallbacks in one sentence."""
    clauses = [
        f"{column}: {message.rstrip('.')} ({'once' if count == 1 else f'{count} times'})"
        for (column, message), count in counts.items()
    ]
    return f"Some imputation models fell back. {'; '.join(clauses)}."


def warn_of_fallbacks(counts: Mapping[tuple[Hashable, str], int]) -> None:
    """Give one warning for all the fallbacks of a run."""
    if counts:
        warn(describe_fallbacks(counts), FallbackWarning)
