"""A plan's decisions in words."""

from collections import defaultdict
from collections.abc import Hashable, Iterator

from supermice.engine.plan.predictors import Links
from supermice.engine.spec.plan import Step
from supermice.methods.constant import Constant
from supermice.methods.registry import name_of
from supermice.methods.scales import IDENTITY

_SOURCES = {"user": "as asked", "analysis": "as in the analysis", "data": "which fits its values"}


def remarks_on(steps: tuple[Step, ...], links: Links) -> dict[Hashable, list[str]]:
    """Give, by column, what the printed plan says of it."""
    remarks = defaultdict(list)
    for name in links.constant:
        remarks[name].append("constant, so not a predictor")
    for name in links.settings.exclude:
        remarks[name].append("excluded as a predictor")
    for name, chosen in links.scales.items():
        if chosen.scale != IDENTITY:
            remarks[name].append(f"on the {chosen.scale.name} scale, {_SOURCES[chosen.source]}")
    for step in steps:
        remarks[step.name].extend(_step_remarks(step, links))
    return dict(remarks)


def _step_remarks(step: Step, links: Links) -> Iterator[str]:
    imputer, own = step.imputer, step.main.method
    if isinstance(own, Constant):
        yield "every observed value is the same, and fills the missing cells"
    elif type(own) is not type(step.method):
        count = len(step.main.donors)
        yield f"too few observed values ({count}) for {name_of(step.method)}, so {name_of(own)}"
    barred = links.demands.outcome_echoes if links.demands and step.auxiliaries else []
    if step.auxiliaries:
        yield "drawn compatibly with the analysis model"
    if step.main.predictors.added:
        cox = links.demands and step.name not in links.demands.outcomes
        terms = "the cumulative hazard" if cox else step.main.predictors.added.formula
        yield f"also predicted by {terms}"
    without = {str(n): 0 for part in step.parts for n in part.predictors.without if n not in barred}
    if without:
        yield f"drawn without {', '.join(without)} in rows where that is missing too"
    if links.follow_ups[step.name]:
        yield f"not predicted by its follow-up {', '.join(map(str, links.follow_ups[step.name]))}"
    if imputer.where is not None:
        yield f"imputed where {imputer.where.code}, otherwise {imputer.otherwise!r}"
    if imputer.bounds is not None:
        low, high = (getattr(limit, "code", limit) for limit in imputer.bounds)
        yield f"bounds ({low}, {high})"
    if step.method.needs_bounds and step.method.learns_from_missing:
        yield "censored: its missing values are known to lie within their bounds"
    if imputer.by:
        yield f"imputed within groups of {', '.join(map(str, imputer.by))}"
    if "groups" in step.inputs:
        yield f"clustered by {step.inputs['groups']}"
    if imputer.delta is not None:
        yield f"shifted by delta={imputer.delta}"
    if imputer.post is not None:
        yield "changed by a post function"
    for composition in step.compositions:
        total = getattr(composition.total, "code", composition.total)
        yield f"{' + '.join(map(str, composition.parts))} is scaled to {total}"


def notes_on(steps: tuple[Step, ...], links: Links) -> Iterator[str]:
    """Yield what every summary of the imputations must say."""
    improper = defaultdict(list)
    for step in steps:
        if not step.main.method.proper:
            improper[name_of(step.main.method)].append(str(step.name))
        if isinstance(step.main.method, Constant):
            yield f"{step.name} has one observed value, which filled its missing cells."
        if step.imputer.delta:
            yield f"The imputations of {step.name} were shifted by delta={step.imputer.delta}."
    for method, names in improper.items():
        yield (
            f"Method {method} ({', '.join(names)}) understates uncertainty, "
            "so intervals may be too narrow."
        )
    if links.demands:
        yield from links.demands.notes()
