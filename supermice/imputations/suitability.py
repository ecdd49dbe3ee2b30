"""Whether completed sets suit an analysis: the notices of a summary, and the refusal."""

from collections import defaultdict
from collections.abc import Iterator

from supermice.engine.record import Notice, Record, Topic
from supermice.engine.spec.regression import record_of
from supermice.engine.spec.settings import DEFAULT_METHOD
from supermice.exceptions import SettingError
from supermice.formula.outside import outside_values
from supermice.imputations.afterwards import later_columns, later_products, later_terms
from supermice.imputations.materiality import LEAST_SHARE, Materiality
from supermice.imputations.omissions import Omissions, OmittedColumn, OmittedTerm, Role
from supermice.imputations.store import Store
from supermice.models import ModelSpec


def _read(store: Store, record: Record, spec: ModelSpec) -> tuple[Omissions, Materiality]:
    per_group = (n for n, own in record.columns.items() if own.has(Topic.ONE_PER_GROUP))
    material = Materiality(store, record, spec)
    copied = frozenset(name for name in per_group if not material.share([name]))
    return Omissions(record, spec, store.base, copied), material


def notices(store: Store, record: Record, spec: ModelSpec) -> Iterator[Notice]:
    """Yield what a summary of the analysis must say that the sets lack."""
    omissions, material = _read(store, record, spec)
    # Outcomes that were imputed elsewhere may well have had the terms.
    terms = [
        each.term.name
        for each in omissions.terms()
        if each.covariates or (record.columns and material.of_term(each))
    ]
    if terms:
        yield Notice(Topic.OMITTED_TERMS, terms=list(dict.fromkeys(terms)))
    explained = {own.facts["column"] for own in record.notices if own.topic is Topic.NOT_COMPATIBLE}
    for name in omissions.drawn_ordinarily():
        if name not in explained and material.share([name]) >= LEAST_SHARE:
            yield Notice(Topic.NOT_COMPATIBLE, column=name, reason=Notice(Topic.NOT_TOLD))
    if names := later_columns(omissions):
        yield Notice(Topic.MADE_AFTERWARDS, columns=names)
    grouped = defaultdict(list)
    for each in omissions.columns():
        if each.role is Role.VARIABLE or material.of_column(each):
            grouped[each.role, each.imputed].append(each.omitted)
    for (role, name), others in grouped.items():
        yield Notice(role.topic, column=name, columns=others)


def check(store: Store, record: Record, spec: ModelSpec) -> None:
    """Refuse sets that materially lack what imputing again could give.

    What the imputer was told of and could not honour is left to the summary's notes.
    """
    if spec.compatible is False or not record.columns:
        return
    (omissions, material), asked = _read(store, record, spec), record_of(spec)
    for product, code in later_products(store, omissions):
        if material.of_term(product):
            raise SettingError(
                f"Column {product.term.name} was computed after the imputation, which pulls its "
                f"effect towards zero. Write I({code}) in the formula instead, and give MICE the "
                "incomplete data. To analyse the sets as they are, give compatible=False."
            )
    for each in later_terms(omissions):
        if material.of_term(each):
            raise SettingError(
                f"The term {each.term.name} reads a column that was computed after the imputation, "
                "which pulls its effect towards zero. Write it in the data's own columns, as in "
                "I(bmi > 30):sex, and give MICE the incomplete data. To analyse the sets as they "
                "are, give compatible=False."
            )
    declared = {term for analysis in record.analyses for term in analysis.terms}
    is_declared = bool(record.analyses) and declared.issuperset(asked.terms)
    codes = [code for formula in spec.formulas for code in formula.codes]
    outside = outside_values(codes, spec.names, store.base)
    if outside and not is_declared and material.share(spec.columns) >= LEAST_SHARE:
        raise SettingError(
            f"These sets were imputed without {outside[0]!r}, which is no column of the data. Make "
            "it one, and impute again. To analyse the sets as they are, give compatible=False."
        )
    terms = [
        each
        for each in omissions.terms()
        if (each.outcomes or each.regression.has_likelihood)
        and (
            each.regression.modeled(each.term.codes) not in declared
            or _is_of_other_rows(each, record)
        )
        and all(name in record.columns for name in (*each.covariates, *each.outcomes))
        and material.of_term(each)
    ]
    told = {*spec.columns, None} if is_declared else set()
    known = dict.fromkeys(Role, told) | {
        Role.WEIGHT: {name for analysis in record.analyses for name in analysis.weights},
        Role.CLUSTER: {name for analysis in record.analyses for name in analysis.groups},
        Role.SERIAL: set(),
    }
    columns = [
        each
        for each in omissions.columns()
        if each.omitted not in known[each.role] and material.of_column(each)
    ]
    if terms or columns:
        raise _refusal(terms, columns, record, spec)


def _is_of_other_rows(omitted: OmittedTerm, record: Record) -> bool:
    """Say whether a term was allowed for, but only in the rows of another subset."""
    factors = omitted.regression.modeled(omitted.term.codes).factors
    modeled = (term for name in omitted.covariates for term in record.columns[name].terms)
    return any(term.subset and term.factors == factors for term in modeled)


def _refusal(
    terms: list[OmittedTerm], columns: list[OmittedColumn], record: Record, spec: ModelSpec
) -> SettingError:
    lacks, calls = [], []
    for each in terms:
        names = ", ".join(map(str, dict.fromkeys([*each.covariates, *each.outcomes])))
        what = "the Cox model's hazard" if each.approximated else f"the term {each.term.name}"
        lacks.append(f"{names} without {what}")
    lacks += [f"{each.imputed} without {each.role.phrase.format(each.omitted)}" for each in columns]
    per_unit = [each.imputed for each in columns if each.role is Role.DENOMINATOR]
    columns = [each for each in columns if each.omitted in spec.variables]
    levels = list(dict.fromkeys(c.omitted for c in columns if c.omitted not in record.columns))
    predictors = list(
        dict.fromkeys(c.omitted for c in columns if c.role in (Role.VARIABLE, Role.WEIGHT))
    )
    if levels:
        calls.append(f"data = MICEData(frame.reset_index({levels}))")
    elif predictors:
        calls.append(f"data = MICEData(frame)  # with {predictors} among the predictors")
    own = (each for each in reversed(columns) if each.imputed in record.columns)
    clusters = {each.imputed: each.omitted for each in own if each.role is Role.CLUSTER}
    calls += [f"data.set_imputer({name!r}, groups={group!r})" for name, group in clusters.items()]
    calls += [
        f"data.set_imputer({name!r}, method={DEFAULT_METHOD!r})"
        for name in per_unit
        if record.methods[name] != DEFAULT_METHOD
    ]
    entry = repr(spec.written)
    if spec.model_class is not None:
        kwds = "".join(f", {key}={key}" for key in ("init_kwds", "fit_kwds") if getattr(spec, key))
        entry = f"MICE({entry}, {spec.model_class.__name__}, data{kwds})"
    calls.append(f"sets = data.generate(analyses=[{entry}])")
    return SettingError(
        f"These sets would bias the analysis. They imputed {'; '.join(dict.fromkeys(lacks))}. "
        "Impute again from the MICEData, listing every analysis that the sets are for:\n\n    "
        + "\n    ".join(calls)
        + "\n\nTo analyse the sets as they are, give MICE(..., compatible=False)."
    )
