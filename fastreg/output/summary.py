"""The printout of one fit, and of one test."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import zip_longest
from typing import Any

import numpy as np

from fastreg.frames.levels import level_name
from fastreg.output.statistics import LABELS, MODEL_NAMES, is_binary, statistic_cell
from fastreg.tables.cells import count, number, p_value
from fastreg.tables.page import Grid, Page, column_grid, elision_notes
from fastreg.tables.printable import Printable

# People ask for a summary to read its coefficients, so it is elided later than other tables.
MAX_COEFFICIENTS = 200
MAX_LISTED = 20

_LEAST_SQUARES = (
    ("nobs", "df_resid", "sigma", "llf", "aic", "bic"),
    ("rsquared", "rsquared_adj", "rsquared_within", "fvalue", "f_pvalue"),
)
_BINARY = (("nobs", "df_resid", "llf", "aic", "bic"), ("prsquared", "llnull", "llr", "llr_pvalue", "n_iter"))


@dataclass(frozen=True, repr=False, eq=False)
class Summary(Printable):
    """A fit's coefficients and statistics, and how they were obtained. As text it fits 80 columns."""

    fit: Any
    alpha: float = 0.05

    _width = 80

    def _page(self, digits: int, elide: bool) -> Page:
        fit = self.fit
        k = len(fit.names)
        low, high = np.asarray(fit.conf_int(self.alpha)).T
        columns = {
            "term": np.array(fit.names, dtype=object),
            "estimate": np.asarray(fit.params),
            "std_error": np.asarray(fit.bse),
            "statistic": np.asarray(fit.tvalues),
            "p_value": np.asarray(fit.pvalues),
            "conf_low": low,
            "conf_high": high,
        }
        letter = "z" if math.isinf(fit.df_inference) else "t"
        limits = [f"{percent:.10g}%" for percent in (50 * self.alpha, 100 - 50 * self.alpha)]
        header = ["", "Estimate", "Std. error", letter, "p-value", *limits]
        shorten = elide and k > MAX_COEFFICIENTS
        return Page(
            [column_grid(columns, digits, shorten, header), _statistics_grid(fit, digits)],
            f"{MODEL_NAMES[fit.model]}: {fit.spec.formula or fit.spec.response}",
            [*elision_notes(k, shorten), *_notes(fit, elide)],
        )


def summarize(fit: Any, alpha: float = 0.05) -> Summary:
    """Summarize a fit, with intervals of level 1 − `alpha`."""
    fit.conf_int(alpha)  # A bad level is refused here, not when the summary is printed.
    return Summary(fit, alpha)


def _statistics_grid(fit: Any, digits: int) -> Grid:
    left, right = (
        [(LABELS[key], cell) for key in keys if (cell := statistic_cell(fit, key, digits))]
        for keys in (_BINARY if is_binary(fit) else _LEAST_SQUARES)
    )
    # The empty column sets the two lists apart.
    return Grid("lrllr", [], [[(*a, "", *b) for a, b in zip_longest(left, right, fillvalue=("", ""))]])


def _notes(fit: Any, elide: bool) -> Iterator[str]:
    source = f", from the {fit.information} information" if fit.model == "probit" else ""
    yield f"Standard errors: {fit.covariance.description}{source}."
    if not math.isinf(fit.df_inference) and fit.df_inference != fit.df_resid:
        yield f"Tests and intervals use t with {count(fit.df_inference)} degrees of freedom."
    if fit.weighted:
        yield "Weights are counts of observations." if is_binary(fit) else "Weighted by precision weights."
    if is_binary(fit) and fit.firth:
        yield "Estimates maximise Firth's penalised likelihood."
    if absorbed := fit.absorbed:
        yield f"Absorbed fixed effects: {absorbed.name} ({_plural(absorbed.nlevels, 'level')})."
    if fit.spec.base_levels:
        levels = [f"{name} = {level_name(level)}" for name, level in fit.spec.base_levels.items()]
        yield f"Base levels: {_listing(levels, elide)}."
    if fit.ndropped:
        yield f"Dropped {_plural(fit.ndropped, 'row')} with missing values."
    if fit.collinear:
        yield f"Not estimated, because collinear: {_listing(fit.collinear, elide)}."
    lost = np.isnan(fit.bse) & ~np.isnan(fit.params)
    if fit.covariance.kind == "cluster" and fit.df_resid > 0 and lost.any():
        names = [name for name, gone in zip(fit.names, lost, strict=True) if gone]
        yield f"No standard error, because one cluster determines each: {_listing(names, elide)}."
    if fit.model == "lpm" and (outside := fit.n_outside):
        yield f"{_plural(outside, 'fitted value')} outside [0, 1]."


def _plural(n: float, noun: str) -> str:
    return f"{count(n)} {noun}{'' if n == 1 else 's'}"


def _listing(items: Sequence[str], elide: bool) -> str:
    if elide and len(items) > MAX_LISTED:
        return f"{', '.join(items[:MAX_LISTED])} and {len(items) - MAX_LISTED} more"
    return ", ".join(items)


def hypothesis_page(result: Any, digits: int, grids: Sequence[Grid] = (), notes: Sequence[str] = ()) -> Page:
    """The printout of a test result. A test with more to show adds its own `grids` and `notes`."""
    df = () if result.df is None else np.atleast_1d(result.df)
    degrees = ", ".join(count(value) for value in df if math.isfinite(value))
    label = f"{result.distribution}({degrees})" if degrees else result.distribution
    rows = [(label, number(result.statistic, digits + 1)), ("p-value", p_value(result.pvalue, digits))]
    null = [f"Null hypothesis: {result.null}"] if result.null else []
    return Page([Grid("lr", [], [rows]), *grids], result.name, [*null, *notes])
