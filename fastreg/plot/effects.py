"""Plots of estimates with their intervals: coefficients, marginal effects and marginal means."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from fastreg.core.errors import DataError
from fastreg.frames.levels import level_name
from fastreg.inference.cases import heading
from fastreg.output.columns import chosen_rows, listed, series_of
from fastreg.plot.canvas import draw_line, literal, open_axes, require, with_legend
from fastreg.plot.fits import MAX_CURVES, default_labels, values_of
from fastreg.tables.table import Table

# More levels than this do not fit along an axis.
MAX_LEVELS = 100


def coefficients(
    fits: Any,
    terms: Sequence[str] | None = None,
    *,
    keep: Sequence[str] | None = None,
    drop: Sequence[str] = (),
    rename: Mapping[str, str] | None = None,
    alpha: float | None = None,
    ax: Any = None,
) -> Any:
    """The coefficients of one fit or several, with their intervals. By default, all but the intercept.

    A table of marginal effects, means, comparisons or odds ratios may stand in for a fit, and keeps its own
    intervals. `keep` (or `terms`), `drop` and `rename` are as in `compare`. `alpha` is 0.05 by default.
    """
    if terms is not None and keep is not None:
        raise TypeError("terms and keep= both choose the rows; give one of them")
    items, keys = listed(fits)
    series, keep = series_of(items), terms if keep is None else keep
    rows = chosen_rows(series, keep, drop)
    rows = rows if keep is not None else [name for name in rows if name != "Intercept"] or rows
    alphas = {own.derived.origin.alpha for own in series if own.derived is not None} | ({alpha} - {None})
    if len(alphas) > 1:
        raise ValueError("the intervals have different levels; make each table with the same alpha=")
    if len({own.are_ratios for own in series}) > 1:
        raise ValueError("ratios and differences cannot share an axis; plot them apart")
    level = alphas.pop() if alphas else 0.05
    assert level is not None
    ax = open_axes(ax, height=min(1.2 + 0.22 * len(rows) * len(series), 30))
    labels = keys or default_labels([own.estimate for own in series])
    for i, (label, own) in enumerate(zip(labels, series, strict=True)):
        position = {name: j for j, name in enumerate(own.names)}
        places = np.flatnonzero([name in position for name in rows])
        table = own.table(level)[np.array([position[rows[j]] for j in places], np.intp)]
        style = {"xerr": _reach(table), "fmt": "o", "markersize": 4, "label": literal(label)}
        ax.errorbar(table["estimate"], places + _dodge(i, len(series), 0.6), **style)
    if series[0].are_ratios:
        _ratio_axis(ax)
    ax.axvline(int(series[0].are_ratios), color="black", linewidth=0.6)
    ax.set_yticks(range(len(rows)), [literal(str((rename or {}).get(name, name))) for name in rows])
    interval, first = f"{100 * (1 - level):g}% interval", series[0]
    alike = first.derived is not None and all(own.kind == first.kind for own in series)
    xlabel = f"{literal(first.kind)}, with {interval}s" if alike else f"estimate and {interval}"
    ax.set(ylim=(len(rows) - 0.5, -0.5), xlabel=xlabel)
    return with_legend(ax, len(series) > 1)


def _ratio_axis(ax: Any) -> None:
    """Logarithmic, so that a ratio and its inverse are equally far from 1, with plain numbers as labels."""
    from matplotlib import ticker

    ax.set_xscale("log")
    low, high = ax.get_xlim()
    span = max(high, 1) / min(low, 1)
    subs = (1,) if span > 1000 else (1, 2, 5)
    ax.xaxis.set_major_locator(ticker.MaxNLocator(6) if span < 5 else ticker.LogLocator(subs=subs))
    ax.xaxis.set_major_formatter("{x:g}")
    ax.xaxis.set_minor_formatter(ticker.NullFormatter())


def _reach(table: Table) -> np.ndarray:
    """How far each interval reaches below and above its estimate."""
    return np.abs([table["estimate"] - table["conf_low"], table["conf_high"] - table["estimate"]])


def _dodge(i: int, count: int, width: float) -> float:
    return width * ((i + 0.5) / count - 0.5)


def _draw_points(ax: Any, parts: Sequence[tuple[str, Table]], ticks: Sequence[str], joined: bool) -> None:
    """Each part has one row for each tick."""
    if len(ticks) > MAX_LEVELS or len(parts) > MAX_CURVES:
        raise DataError(
            f"that makes {len(parts):,} series of {len(ticks):,} points, and at most {MAX_CURVES} of "
            f"{MAX_LEVELS} are legible"
        )
    for i, (label, part) in enumerate(parts):
        places = np.arange(len(ticks)) + _dodge(i, len(parts), 0.2 if joined else 0.4)
        style = {"fmt": "o-" if joined else "o", "markersize": 4, "label": literal(label)}
        ax.errorbar(places, part["estimate"], yerr=_reach(part), **style)
    crowded = sum(map(len, ticks)) > 60
    ax.set_xticks(range(len(ticks)), map(literal, ticks), rotation=90 * crowded)
    ax.set_xlim(-0.5, len(ticks) - 0.5)
    if len(parts) > 1:  # Inside the axes it would cover some interval.
        ax.legend(frameon=False, loc="upper left", bbox_to_anchor=(1, 1))


def _split(table: Table, keys: Sequence[str]) -> list[tuple[str, Table]]:
    """The rows of each combination of some columns, with its label."""
    groups: dict[str, list[int]] = {}
    for i in range(len(table)):
        parts = (
            table[key][i] if key == "contrast" else f"{key} = {level_name(table[key][i])}" for key in keys
        )
        groups.setdefault(", ".join(parts), []).append(i)
    return [(label, table[np.array(rows)]) for label, rows in groups.items()]


def effect(
    fit: Any, variable: str, along: str | None = None, *, by: Any = None, alpha: float = 0.05, ax: Any = None
) -> Any:
    """The average marginal effect of a variable, as `along` (by default itself) varies.

    Along a number it is a line with a band. Along a factor it is a point with an interval at each level, and a
    factor's own effects are its contrasts with its base.
    """
    fit.estimate.refuse_classes("one curve of effects")
    variables, along = fit.spec.variables, variable if along is None else along
    for name in variable, along:
        require(name, variables, "variable")
    grid = variables[along]
    if grid is None:
        values = values_of(fit, along)
        grid = np.linspace(values.min(), values.max(), 25)
    contrasts = along == variable and variables[along] is not None
    table = fit.marginal_effects(None if contrasts else {along: grid}, by, alpha, variables=[variable])
    axis = "contrast" if contrasts else table.columns[table.columns.index("estimate") - 1]
    keys = [key for key in table.columns[1 : table.columns.index("estimate")] if key != axis]
    parts = _split(table, [key for key in keys if key != "contrast" or len(set(table[key])) > 1])
    ax = open_axes(ax)
    if variables[along] is None:
        for label, part in parts:
            draw_line(ax, grid, part["estimate"], part, label=literal(label))
    else:
        _draw_points(ax, parts, [level_name(level) for level in parts[0][1][axis]], joined=False)
    ax.axhline(0, color="black", linewidth=0.6)
    ax.set(xlabel=literal(along), ylabel=literal(f"effect of {variable} on {fit.spec.response}"))
    return with_legend(ax, len(parts) > 1 and variables[along] is None)


def interaction(
    fit: Any,
    x: str,
    by: str | None = None,
    *,
    at: Mapping[str, Any] | None = None,
    response: bool = False,
    alpha: float = 0.05,
    ax: Any = None,
) -> Any:
    """The marginal means at each level of `x`, with a line for each level of `by`.

    The lines are parallel if the two do not interact. The keywords are those of `Fit.marginal_means`.
    """
    factors = [x] if by is None else [by, x]
    table = fit.marginal_means(factors, at=at, response=response, alpha=alpha)
    parts, ax = _split(table, [heading(name, "at") for name in factors[:-1]]), open_axes(ax)
    _draw_points(ax, parts, [level_name(level) for level in parts[0][1][heading(x, "at")]], joined=True)
    link = fit.estimate.model.family.link
    scale = "" if response or link == "identity" else f", on the {link} scale"
    ax.set(xlabel=literal(x), ylabel=literal(f"marginal mean of {fit.spec.response}{scale}"))
    return ax
