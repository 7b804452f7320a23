"""The printout of one fit."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import zip_longest

from fastreg.estimators.collinearity import dependent_names
from fastreg.estimators.estimate import Estimate
from fastreg.formula.encoding import FormulaSpec
from fastreg.frames.levels import level_name
from fastreg.inference import variances
from fastreg.inference.auxiliary import instruments_of
from fastreg.inference.coefficients import ratios, tidy
from fastreg.inference.distributions import check_alpha
from fastreg.inference.instruments import WEAK, weakest_first_stage
from fastreg.inference.profile import firth_notes
from fastreg.output.statistics import LABELS, statistic_cell
from fastreg.tables.cells import count
from fastreg.tables.page import Grid, Page, column_grid, elision_notes
from fastreg.tables.printable import Printable

# People ask for a summary to read its coefficients, so it is elided later than other tables.
MAX_COEFFICIENTS = 200
MAX_LISTED = 20

_LEAST_SQUARES = (
    ("nobs", "df_resid", "sigma", "llf", "aic", "bic"),
    ("rsquared", "rsquared_adj", "rsquared_within", "fvalue", "f_pvalue", "first_stage_f"),
)
_BINARY = (
    ("nobs", "df_resid", "llf", "aic", "bic"),
    ("prsquared", "llnull", "llr", "llr_pvalue", "wald", "wald_pvalue", "n_iter"),
)
_GENERALIZED = (
    ("nobs", "df_resid", "llf", "aic", "bic", "scale", "theta", "theta_se"),
    ("deviance", "null_deviance", "pearson_chi2", "prsquared", "llr", "llr_pvalue", "wald", "wald_pvalue"),
)
# Tweedie's likelihood takes longer than the fit.
_TWEEDIE = (("nobs", "df_resid", "scale"), _GENERALIZED[1])


@dataclass(frozen=True, repr=False, eq=False)
class Summary(Printable):
    """A fit's coefficients and statistics, and how they were obtained. As text it fits 80 columns."""

    estimate: Estimate
    alpha: float = 0.05

    _width = 80

    def __post_init__(self) -> None:
        check_alpha(self.alpha)

    def _page(self, digits: int, elide: bool) -> Page:
        estimate = self.estimate
        k, columns = len(estimate.names), dict(tidy(estimate, self.alpha))
        letter = "z" if math.isinf(estimate.df_inference) else "t"
        limits = [f"{percent:.10g}%" for percent in (50 * self.alpha, 100 - 50 * self.alpha)]
        header = ["", "Estimate", "Std. error", letter, "p-value", *limits]
        if "df" in columns:
            header.append("df")
        shorten = elide and k > MAX_COEFFICIENTS
        grids = [column_grid(columns, digits, shorten, header)]
        if estimate.model.family.link == "log":
            factors = dict(ratios(estimate, self.alpha, ""))
            del factors["p_value"]
            grids.append(column_grid(factors, digits, shorten, ["", "Rate ratio", *limits]))
        return Page(
            [*grids, _statistics_grid(estimate, digits)],
            f"{estimate.model.title}: {estimate.spec.formula or estimate.spec.response}",
            [*elision_notes(k, shorten), *_notes(estimate, elide)],
        )


def _shown(estimate: Estimate) -> tuple[tuple[str, ...], ...]:
    model = estimate.model
    if model.least_squares:
        return _LEAST_SQUARES
    if model.binomial or not model.generalized:
        return _BINARY
    return _TWEEDIE if model.slow_likelihood else _GENERALIZED


def _statistics_grid(estimate: Estimate, digits: int) -> Grid:
    left, right = (
        [(LABELS[key], cell) for key in keys if (cell := statistic_cell(estimate, key, digits))]
        for keys in _shown(estimate)
    )
    # The empty column sets the two lists apart.
    return Grid("lrllr", [], [[(*a, "", *b) for a, b in zip_longest(left, right, fillvalue=("", ""))]])


def _notes(estimate: Estimate, elide: bool) -> Iterator[str]:
    yield from _method_notes(estimate)
    yield from _design_notes(estimate, elide)
    yield from _omission_notes(estimate, elide)


def _method_notes(estimate: Estimate) -> Iterator[str]:
    source = (
        f", from the {estimate.method.information} information"
        if not estimate.model.family.is_canonical
        else ""
    )
    yield f"Standard errors: {estimate.covariance.description}{source}."
    if estimate.covariance.loadings is not None:
        yield "Each test and interval has its own degrees of freedom (Satterthwaite)."
    elif not math.isinf(estimate.df_inference) and estimate.df_inference != estimate.df_resid:
        yield f"Tests and intervals use t with {count(estimate.df_inference)} degrees of freedom."
    weighting = estimate.provenance.weighting
    if weighting.counts:
        yield "Each row stands for as many observations as its count."
    if weighting.weights:
        precisions = estimate.model.linear or not estimate.method.robust
        yield f"Weighted by {'precision' if precisions else 'sampling'} weights."
    if weighting.fractional and estimate.model.binomial:
        yield "The response is fractional, so the likelihood is a quasi-likelihood."
    if offset := estimate.method.offset_of(estimate.spec):
        yield f"Offset: {offset}."
    if estimate.solution.family.parameter == math.inf:
        yield "The counts are not overdispersed, so theta is infinite and this is the Poisson fit."
    if estimate.method.firth:
        yield "Estimates maximise Firth's penalised likelihood."
        yield from firth_notes(estimate)


def _design_notes(estimate: Estimate, elide: bool) -> Iterator[str]:
    if estimate.instruments is not None:
        yield from _instrument_notes(estimate, elide)
    if absorbed := estimate.absorbed:
        sets = [
            f"{name} ({_plural(n, 'level')})"
            for name, n in zip(absorbed.labels, absorbed.nlevels, strict=True)
        ]
        yield f"Absorbed fixed effects: {', '.join(sets)}."
    if estimate.model.classes:
        classes = list(map(level_name, estimate.choices.classes))
        if estimate.choices.ordered:
            yield f"Classes, from lowest to highest: {_listing(classes, elide)}."
        else:
            yield f"Each class is compared with {estimate.spec.response} = {classes[0]}."
    if estimate.spec.outcomes:
        failure, success = map(level_name, estimate.spec.outcomes)
        yield f"The response is 1 where {estimate.spec.response} = {success}, and 0 where it is {failure}."
    if (
        isinstance(spec := estimate.choices.design if estimate.model.classes else estimate.spec, FormulaSpec)
        and spec.base_levels
    ):
        levels = [
            f"{name} = {' and '.join(map(level_name, spec.references(name)))}" for name in spec.base_levels
        ]
        yield f"Base levels: {_listing(levels, elide)}."


def _omission_notes(estimate: Estimate, elide: bool) -> Iterator[str]:
    if missing := estimate.provenance.dropped.get("missing"):
        yield f"Dropped {_plural(missing, 'row')} with missing values."
    if separated := estimate.provenance.dropped.get("separated"):
        yield f"Dropped {_plural(separated, 'separated row')}, whose fitted mean would equal the response."
    if singletons := estimate.provenance.dropped.get("singleton"):
        yield f"Dropped {_plural(singletons, 'singleton')}: alone in a level of the fixed effects."
    if estimate.collinear:
        yield f"Not estimated, because collinear: {_listing(estimate.collinear, elide)}."
    if dependent := dependent_names(estimate):
        yield f"Coefficients that depend on which were left out: {_listing(dependent, elide)}."
    for reason, lost in variances.notes(estimate, estimate.root).items():
        names = [name for name, gone in zip(estimate.names, lost, strict=True) if gone]
        yield f"No standard error, because {reason}: {_listing(names, elide)}."
    if outside := estimate.n_outside:
        yield f"{_plural(outside, 'fitted value')} outside [0, 1]."


def _instrument_notes(estimate: Estimate, elide: bool) -> Iterator[str]:
    stages = instruments_of(estimate).stages
    endogenous, kept = (_listing(stages.names(own), elide) for own in (stages.endogenous, stages.kept))
    yield f"Instruments for {endogenous}: {kept}."
    if lost := stages.names([j for j in stages.excluded if j not in stages.kept]):
        yield f"Not used as instruments, because collinear: {_listing(lost, elide)}."
    several = stages.estimated.sum() > 1
    if several:
        yield "The first-stage F is the smallest conditional one."
    if (strength := weakest_first_stage(estimate)) is not None and strength < WEAK:
        advice = "" if several else "; see anderson_rubin()"
        yield f"The instruments are weak (F < {WEAK}), so these tests and intervals can mislead{advice}."


def _plural(n: float, noun: str) -> str:
    return f"{count(n)} {noun}{'' if n == 1 else 's'}"


def _listing(items: Sequence[str], elide: bool) -> str:
    if elide and len(items) > MAX_LISTED:
        return f"{', '.join(items[:MAX_LISTED])} and {len(items) - MAX_LISTED} more"
    return ", ".join(items)
