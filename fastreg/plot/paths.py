"""Plots along a path of penalties."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from fastreg.core.errors import DataError
from fastreg.plot.canvas import GREY, chosen_terms, literal, open_axes, with_legend

# By default, so many coefficients get a colour and a name, and so many more a grey line.
NAMED, DRAWN = 10, 300


def path(fit: Any, terms: Sequence[str] | None = None, *, ax: Any = None) -> Any:
    """The coefficients of a `fastreg.lasso`, `ridge` or `elastic_net` against the penalty.

    By default it names those that leave zero first, or for a ridge the largest.
    """
    own_figure = ax is None
    estimate, names, ax = fit.estimate, fit.estimate.spec.names, open_axes(ax)
    absent = not estimate.spec.intercept
    columns, coef = estimate.path.columns[1:], estimate.path.coef[:, 1:]
    if terms is None:
        order = np.lexsort((-np.abs(coef[-1]), (coef == 0).sum(axis=0)))
        order = order[coef.any(axis=0)[order]]
        if len(order) > NAMED:
            ax.plot(estimate.penalties, coef[:, order[NAMED:DRAWN]], color="0.8", linewidth=0.6)
        lines = {names[columns[j] - absent]: coef[:, j] for j in order[:NAMED]}
    else:
        lines = {term: fit.path[term] for term in chosen_terms(terms, list(names))}
    for name, values in lines.items():
        ax.plot(estimate.penalties, values, label=literal(name), marker="o" if len(values) == 1 else None)
    ax.axhline(0, color="black", linewidth=0.6)
    _along_penalties(ax, fit, "coefficient")
    if own_figure:  # The paths leave no corner free.
        ax.legend(frameon=False, loc="upper left", bbox_to_anchor=(1, 1))
    return with_legend(ax, bool(lines) and not own_figure)


def cv_error(fit: Any, *, ax: Any = None) -> Any:
    """The cross-validated error of a penalised fit, with a band of one standard error."""
    if fit.cv_error is None:
        raise DataError("this fit has no cross-validation; fit it with several penalties and cv=10")
    ax = open_axes(ax)
    ax.plot(fit.penalties, fit.cv_error, color="C0")
    band = fit.cv_error - fit.cv_se, fit.cv_error + fit.cv_se
    ax.fill_between(fit.penalties, *band, color="C0", alpha=0.18, linewidth=0)
    ax.axvline(fit.penalty_1se, color=GREY, linestyle=":", label="within one standard error")
    return with_legend(_along_penalties(ax, fit, "mean deviance of held-out rows"), True)


def _along_penalties(ax: Any, fit: Any, label: str) -> Any:
    ax.axvline(fit.penalty, color=GREY, linestyle="--", label=f"penalty {fit.penalty:.3g}")
    ax.set(xscale="log" if fit.penalties[0] > 0 else "linear", xlabel="penalty", ylabel=label)
    return ax
