"""Sentences for the twelve reporting guidelines of van Buuren's course on MICE (2017).

Each says only what the record shows. What only the author knows is asked for.
"""

from collections import defaultdict
from collections.abc import Callable, Hashable
from enum import Enum
from importlib.metadata import version
from typing import NamedTuple

import numpy as np
import pandas as pd

from supermice.diagnostics.chains import why_unjudged
from supermice.diagnostics.fits import compare_fits, conclusive_terms, sides
from supermice.diagnostics.reporting.facts import Facts
from supermice.diagnostics.variables import listed
from supermice.engine.record import ColumnRecord, Notice, Topic
from supermice.engine.record.record import DERIVED
from supermice.models import summarize
from supermice.models.registry import ADAPTERS, package_of
from supermice.pooling.alignment import DESIGN_NOTE
from supermice.pooling.estimates import label

_METHODS = {
    "superlearner": "a Super Learner ensemble with a Bayesian bootstrap",
    "superlearner.paper": "the SuperMICE algorithm of Laqueur, Shev and Kagawa (2022)",
    "pmm": "predictive mean matching",
    "norm": "Bayesian linear regression",
    "logreg": "logistic regression",
    "polyreg": "multinomial logistic regression",
    "polr": "a proportional odds model",
}


class Answer(NamedTuple):
    """What the record says on one guideline, and what is left for the author."""

    text: str
    ask: str = ""


def _count(n: float, total: int) -> str:
    # Rounding must not turn a few into none, or most into all.
    share = f"{100 * n / total:.1f}"
    share = {"0.0": "<0.1", "100.0": ">99.9"}.get(share, share) if 0 < n < total else share
    return f"{n:,.0f} ({share}%)"


def _largest(table: pd.DataFrame, count: int) -> str:
    """Name the columns with the largest standardised differences."""
    found: dict[object, str] = {}
    differences = table["std_difference"].dropna().round(10).iloc[::-1]
    for (name, level), d in differences.sort_values(key=lambda d: -d.abs(), kind="stable").items():
        found.setdefault(name, f"{label(name)}{f' = {level}' if level else ''} ({d:+.2f})")
    return listed(list(found.values())[:count])


def _amount(facts: Facts) -> Answer:
    n, width = facts.data.shape
    if facts.gaps.empty:
        return Answer(f"The data had {n:,} rows, and no missing values.")
    counts = listed(f"{_count(count, n)} for {label(name)}" for name, count in facts.gaps.items())
    text = (
        f"Of {n:,} rows, {_count(facts.missing.isna().any(axis=1).sum(), n)} lacked at least "
        f"one of the {width} variables"
    )
    if facts.formula and len(facts.analysed) < width:
        used = len(facts.lacking)
        among = f" of the {used:,} that were analysed" * (used != n)
        text += (
            f", and {_count(facts.lacking.sum(), used)}{among} lacked one that the analysis uses"
        )
    return Answer(f"{text}. The numbers missing were {counts}.")


def _reasons(facts: Facts) -> Answer:
    return Answer("", "give the reasons why values are missing, as far as they are known")


def _differences(facts: Facts) -> Answer:
    if facts.differences is None:
        which = "No row was" if facts.lacking.all() else "Every row was"
        return Answer(f"{which} complete for the analysis, so there are no two groups to compare.")
    largest = _largest(facts.differences, 3)
    if not largest:
        return Answer("No variable had enough complete and incomplete rows to compare them.")
    return Answer(
        "The largest standardised differences of the rows that were incomplete for the analysis "
        f"from the complete ones were in {largest}."
    )


def _method(facts: Facts) -> Answer:
    record = facts.sets.record
    if not record.columns:
        return Answer(
            "Missing values were handled by multiple imputation, with imputations made elsewhere.",
            "name the imputation algorithm and what it assumes of the missing values",
        )
    if not record.methods:
        return Answer("Nothing was imputed.")
    shifted = [name for name, own in record.columns.items() if own.has(Topic.DELTA)]
    return Answer(
        "Missing values were handled by multiple imputation by chained equations, assuming that "
        "they are missing at random given the variables in the imputation models"
        + (f", apart from a deliberate shift in {listed(shifted)}." if shifted else "."),
        "say why that assumption is plausible here",
    )


def _software(facts: Facts) -> Answer:
    ours, imputer = version("supermice"), facts.sets.record.version
    used = "statsmodels", package_of(facts.results.model_class or object)
    packages = [name for name in ADAPTERS if name in used]
    tools = listed([f"supermice {ours}", *(f"{name} {version(name)}" for name in packages)])
    if imputer == ours:
        return Answer(f"Imputation and analysis used the Python packages {tools}.")
    text = f"The analysis used the Python packages {tools}."
    if imputer:
        return Answer(f"{text} The imputations were made with supermice {imputer}.")
    return Answer(text, "name the software that made the imputations")


def _number(facts: Facts) -> Answer:
    results, record = facts.results, facts.sets.record
    text = f"We analysed {results.n_imputations} imputed data sets"
    if record.traces.size and record.one_pass:
        text += ", each from one pass, which is exact for this pattern of missing values"
    elif record.traces.size:
        cycles = record.traces.shape[1]
        text += f", each from its own chain of {cycles} cycle{'s' * (cycles > 1)}"
        text += " after a shared burn-in" * record.pilot
    error = (results.mc_error / results.bse).max()
    return Answer(
        f"{text}. The largest fraction of missing information was {results.fmi.max():.2f}, and "
        f"Monte Carlo errors were at most {error:.0%} of the standard errors."
    )


def _model(facts: Facts) -> Answer:
    record = facts.sets.record
    if not record.columns:
        return Answer("", "describe the imputation models and their predictors")
    imputed = {name: own for name, own in record.columns.items() if own.is_drawn}
    if not imputed:
        return Answer("No imputation model was needed.")
    by_method = defaultdict(list)
    learners: dict[Hashable, dict[str, None]] = defaultdict(dict)
    for _, name, learner, *_ in record.learners:
        learners[name][learner] = None
    for name, own in imputed.items():
        method, detail = own.method, own.options
        if method.startswith("superlearner"):
            library = learners[record.modeled_as([name])[0]]
            detail = f"learners: {', '.join(library)}" * bool(library)
        words = _METHODS.get(method, f"the method {method}") + (f" ({detail})" if detail else "")
        by_method[words].append(name)
    text = "We imputed " + "; ".join(f"{listed(v)} by {k}" for k, v in by_method.items())
    text += f". {_predictors(imputed, list(facts.data))}"
    # The added terms follow from the analysis and the weights, and the page's table has them.
    remarks = [
        f"{label(name)} ({words})"
        for name, own in imputed.items()
        if (words := "; ".join(str(r) for r in own.remarks if r.topic is not Topic.ADDED_TERMS))
    ]
    text += f" Special rules applied to {listed(remarks)}." * bool(remarks)
    kept = f" Imputed rows kept these relations of the observed ones: {listed(record.rules)}."
    return Answer(text + kept * bool(record.rules))


def _weighed_by(own: ColumnRecord) -> list[Hashable]:
    """List the columns that enter a compatible draw through the likelihood alone."""
    others = {*own.predictors, *own.groups, *own.by}
    return [name for name in own.conditioned_on if own.compatible and name not in others]


def _exception(name: Hashable, lacking: list[Hashable], own: ColumnRecord) -> str:
    if own.compatible and {*lacking} <= {*own.conditioned_on}:
        return f"{label(name)} was tied to {listed(lacking)} by the analysis model itself"
    return f"{label(name)} without {listed(lacking)}"


def _predictors(imputed: dict[Hashable, ColumnRecord], columns: list[Hashable]) -> str:
    """Tell each column's predictors as briefly as is exact."""
    lists = {name: set(own.predictors) for name, own in imputed.items()}
    used = set().union(*lists.values(), *map(_weighed_by, imputed.values()))
    pool = [name for name in columns if name in used]
    lacking = {n: [p for p in pool if p not in {*own, n}] for n, own in lists.items()}
    plain = len(imputed) > 1 and pool and not any(own.formula for own in imputed.values())
    if plain and sum(map(len, lacking.values())) <= 6:
        but = [
            _exception(name, others, imputed[name]) for name, others in lacking.items() if others
        ]
        exceptions = f" ({'; '.join(but)})" if but else ""
        return f"Each was predicted from the others among {listed(pool, 30)}{exceptions}."
    if sum(map(len, lists.values())) > 60:
        return "The full report lists the predictors of each."

    def of_one(name: Hashable, own: ColumnRecord) -> str:
        also = f" (and {listed(others)} by the likelihood)" if (others := _weighed_by(own)) else ""
        return f"{own.predictor_text or 'none'} for {label(name)}{also}"

    each = (of_one(name, own) for name, own in imputed.items())
    return f"The predictors were {'; '.join(each)}."


def _derived(facts: Facts) -> Answer:
    record = facts.sets.record
    passive = {
        name: own.formula
        for name, own in record.columns.items()
        if own.method == DERIVED and not own.has(Topic.ADDED)
    }
    later = record.made_afterwards
    sentences = []
    if passive:
        formulas = listed(f"{label(name)} = {code}" for name, code in passive.items())
        sentences.append(f"We recomputed {formulas} in every cycle (passive imputation).")
    if later:
        sentences.append(f"We computed {listed(later)} in each data set after imputation.")
    if not all(own.is_bare for own in facts.results.results_list.spec.formulas):
        sentences.append("The terms of the analysis formula were computed in each data set.")
    return Answer(
        " ".join(sentences) or "No variable was recomputed from imputed ones.",
        "name any variable that was computed from others before imputation",
    )


def _diagnostics(facts: Facts) -> Answer:
    sentences = [why_unjudged(facts.sets)]
    if facts.mixing is not None:
        failed = dict.fromkeys(name for name, _ in facts.mixing.index[~facts.mixing["mixed"]])
        found = f"showed that they had not mixed for {listed(failed)}"
        found = found if failed else "found no failure to mix"
        sentences.append(f"Tests of the chains' autocorrelation and drift {found}.")
    if largest := _largest(facts.imputed, 3):
        sentences.append(
            "The largest standardised differences of imputed from observed values were in "
            f"{largest}."
        )
    if facts.calibration is not None:
        table = facts.calibration.table
        covered = dict.fromkeys(f"{v:.0%}" for v in table["coverage_90"].agg(["min", "max"]))
        sentences.append(
            f"When {table['hidden'].sum():,} observed values were hidden and imputed, the middle "
            f"90% of the draws held the truth for {' to '.join(covered)} of a variable's values."
        )
    # The section on pooling gives the design and the formula.
    shorter = {
        str(own): str(Notice(own.topic, **{**own.facts, "formula": "of the analysis"}))
        for own in facts.sets.record.notices
        if own.facts.get("formula") == facts.formula
    }
    sentences += [
        shorter.get(note, note)
        for note in facts.results.notes
        if note != DESIGN_NOTE.format(facts.summary.design)
    ]
    return Answer(
        " ".join(filter(None, sentences)),
        "say whether the imputed values are plausible for your subject" * bool(facts.sets.methods),
    )


def _pooling(facts: Facts) -> Answer:
    results = facts.results
    model, design = facts.summary.model_text, facts.summary.design
    analysis = f"The model {facts.formula}" if facts.formula else "The analysis"
    rows = "" if np.isnan(results.nobs) else f" to {results.nobs:,.0f} rows"
    dfcom = "infinite" if np.isinf(results.dfcom) else f"{results.dfcom:,.10g}"
    design = design and f" The survey's design had {design}."
    return Answer(
        f"{analysis} was fitted{f' by {model}' * bool(model)}{rows} in each data set (covariance "
        f"type: {results.cov_type}).{design} Estimates were pooled by Rubin's rules, with Barnard "
        f"and Rubin's degrees of freedom ({dfcom} for complete data).",
        "" if facts.formula else "describe the analysis, which was given as a function",
    )


def _listwise(facts: Facts) -> Answer:
    if isinstance(facts.listwise, str):
        return Answer(f"A listwise-deletion fit was not possible: {facts.listwise}")
    if not facts.lacking.any():
        return Answer("Listwise deletion would drop no row.")
    table = compare_fits(facts.fits, facts.alpha)
    figures = dict(zip(table.index, table.itertuples(index=False), strict=True))
    moves, changed = {}, []
    for term in conclusive_terms(facts.results):
        ours, theirs = (figures.get((term, name)) for name in facts.fits)
        if ours and theirs and ours.std_error > 0:
            moves[term] = abs(theirs.estimate - ours.estimate) / ours.std_error
            if sides(ours) != sides(theirs):
                changed.append(term)
    rows = summarize(facts.listwise).nobs
    text = "Listwise deletion" + ("" if np.isnan(rows) else f" kept {rows:,.0f} rows, and")
    if not moves:
        return Answer(f"{text} gave no estimate that can be compared.")
    most = max(moves, key=moves.__getitem__)
    verdict = f"differed for {listed(changed)}" if changed else "were the same"
    return Answer(
        f"{text} moved estimates by up to {moves[most]:.1f} pooled standard errors "
        f"({label(most)}). At the {100 * facts.alpha:g}% level its conclusions {verdict}."
    )


def _sensitivity(facts: Facts) -> Answer:
    if not facts.sensitivity:
        return Answer(
            "This report holds no analysis of departures from missing at random.",
            "add a sensitivity analysis, or say why none is needed",
        )
    return Answer(
        " ".join(analysis.describe() for analysis in facts.sensitivity),
        "say which of these shifts are plausible",
    )


class Guideline(Enum):
    """What a report must cover, by its heading."""

    AMOUNT = "Amount of missing data"
    REASONS = "Reasons for missingness"
    DIFFERENCES = "Differences between complete and incomplete rows"
    METHOD = "Method used to account for missing data"
    SOFTWARE = "Software"
    NUMBER = "Number of imputed data sets"
    MODEL = "Imputation model"
    DERIVED = "Derived variables"
    DIAGNOSTICS = "Diagnostics"
    POOLING = "Pooling"
    LISTWISE = "Listwise deletion"
    SENSITIVITY = "Sensitivity analysis"


GUIDELINES: dict[Guideline, Callable[[Facts], Answer]] = {
    Guideline.AMOUNT: _amount,
    Guideline.REASONS: _reasons,
    Guideline.DIFFERENCES: _differences,
    Guideline.METHOD: _method,
    Guideline.SOFTWARE: _software,
    Guideline.NUMBER: _number,
    Guideline.MODEL: _model,
    Guideline.DERIVED: _derived,
    Guideline.DIAGNOSTICS: _diagnostics,
    Guideline.POOLING: _pooling,
    Guideline.LISTWISE: _listwise,
    Guideline.SENSITIVITY: _sensitivity,
}
