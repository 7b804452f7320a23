"""Plots along time."""

import itertools
from collections.abc import Sequence
from typing import Any

import numpy as np

from fastreg.core.errors import DataError
from fastreg.frames.levels import level_name, plain
from fastreg.plot.canvas import (
    chosen_terms,
    draw_line,
    extremes,
    literal,
    open_axes,
    plottable,
    pyplot,
    with_legend,
)

# matplotlib has this many colours before it repeats them.
MAX_SERIES = 10


def break_path(test: Any, *, alpha: float = 0.05, ax: Any = None) -> Any:
    """The path of a `fastreg.break_test`, or of its score form if robust, with its critical line and its peak."""
    kind, test = ("Wald", test) if test.score is None else ("score", test.score)
    ax, at, statistic = open_axes(ax), plottable(test.path["at"]), test.path["statistic"]
    shown = extremes(statistic)
    ax.plot(at[shown], statistic[shown], color="C0")
    ax.axhline(
        test.critical_value(alpha), color="C3", linestyle="--", label=f"{100 * alpha:g}% critical value"
    )
    ax.plot(
        [at[statistic.argmax()]],
        [test.statistic],
        "o",
        color="C0",
        label=literal(f"sup-F at {level_name(plain(test.at))}"),
    )
    if at.dtype.kind != "M":
        ax.xaxis.set_major_locator(pyplot().MaxNLocator(5, integer=at.dtype.kind != "f", steps=[1, 2, 5, 10]))
    ax.set(xlabel="start of the second regime", ylabel=f"{kind} statistic", ylim=(0, None))
    return with_legend(ax, True)


def regimes(found: Any, *, alpha: float = 0.05, ax: Any = None) -> Any:
    """The response and the fitted values from `fastreg.breaks`, with each date and its interval."""
    ax, history = open_axes(ax), found.history
    time = plottable(history.dates(slice(None)))
    response = history.pooled.training.sample.response[history.order].astype(np.float64)
    shown = extremes(response)
    ax.plot(time[shown], response[shown], color="0.6", linewidth=0.8, label="observed")
    for start, fit in zip([0, *found.positions], found.fits, strict=True):
        shown = extremes(fit.fittedvalues)
        ax.plot(
            time[start:][: fit.nobs][shown],
            fit.fittedvalues[shown],
            color="C0",
            label=None if start else "fitted",
        )
    for position, ends in zip(found.positions, found.conf_positions(alpha), strict=True):
        ax.axvline(time[position], color="C3", linestyle="--", linewidth=1)
        if not np.isnan(ends).any():
            ax.axvspan(*time[ends.astype(np.intp)], color="C3", alpha=0.12, linewidth=0)
    along = "row" if history.times is None else history.times.name
    ax.set(xlabel=literal(along), ylabel=literal(history.pooled.spec.response))
    return with_legend(ax, True)


def rolling(
    result: Any, terms: Sequence[str] | None = None, *, time: Any = None, alpha: float = 0.05, ax: Any = None
) -> Any:
    """Coefficients from `fastreg.batch.rolling` with their bands, in one line for each series.

    They are drawn against `time`, which is by default that of the windows, or else the row's position.
    """
    names, series = result.names, result.series
    if result.params.ndim != 2:
        raise DataError("these windows have several responses; fit the one to be drawn alone")
    if len(series) > MAX_SERIES:
        raise DataError(f"these windows have {len(series):,} series; fit at most {MAX_SERIES} to be drawn")
    time = result.times if time is None else np.asarray(time)
    time = np.arange(len(result)) if time is None else time
    if time.shape != (len(result),):
        raise DataError(f"time has shape {time.shape}, but there are {len(result)} windows")
    ax = open_axes(ax)
    for term, (key, rows) in itertools.product(chosen_terms(terms, names), series.items()):
        shown = rows[extremes(result.params[term][rows])]
        estimate, margin = result.params[term][shown], result.margins(alpha, shown)[:, names.index(term)]
        band = {"conf_low": estimate - margin, "conf_high": estimate + margin}
        label = ", ".join([term, *map(level_name, key)])
        draw_line(ax, plottable(time[shown]), estimate, band, label=literal(label), linewidth=1)
    ax.axhline(0, color="black", linewidth=0.6)
    ax.set(xlabel="end of the window", ylabel=f"estimate and {100 * (1 - alpha):g}% interval")
    return with_legend(ax, True)
