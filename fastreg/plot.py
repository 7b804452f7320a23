"""Plots, with matplotlib. Each takes `ax=`, or makes a figure, and returns its axes.

Past a few thousand rows, points become a density and lines keep only their extremes, so a million rows
draw as quickly as a thousand.
"""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from fastreg.core.errors import DataError, suggest
from fastreg.frames.columns import numeric
from fastreg.frames.factors import factorize
from fastreg.frames.levels import level_name, plain
from fastreg.output.statistics import MODEL_NAMES
from fastreg.results.binary import BinaryFit
from fastreg.results.fit import Fit

__all__ = ["break_path", "coefficients", "curve", "diagnostics", "effect", "rolling"]

MAX_POINTS = 5000
MAX_CURVES = 12
GREY = "0.45"


def diagnostics(fit: Fit, ax: Any = None) -> np.ndarray:
    """Residuals against fitted values, their quantiles, their spread, and leverage. `ax` is four axes."""
    from scipy.special import ndtri

    axes = np.asarray(_pyplot().subplots(2, 2, figsize=(9, 7), layout="constrained")[1] if ax is None else ax)
    if axes.size != 4:
        raise ValueError(f"ax must hold four axes, such as those of plt.subplots(2, 2), not {axes.size}")
    table = fit.influence()
    kept = np.isfinite(table["student_resid"])
    if fit.training.weights is not None:
        kept &= fit.training.weights > 0
    if not kept.any():
        raise DataError("the fit is exact, so its residuals have nothing to show")
    student, fitted = table["student_resid"][kept], fit.fittedvalues[kept]
    against, quantiles, spread, leverage = axes.flat
    for panel, x, y in (against, fitted, fit.resid[kept]), (spread, fitted, np.sqrt(np.abs(student))):
        _cloud(panel, x, y)
        panel.plot(*_binned_means(x, y), color="C3")
    _cloud(leverage, table["leverage"][kept], student)
    # Evenly spaced normal scores keep every point in the tails.
    n = len(student)
    ranks = np.arange(n) if n <= MAX_POINTS else _ranks_by_score(n)
    scores = ndtri((ranks + 0.5) / n)
    quantiles.plot(scores, np.sort(student)[ranks], ".", color=GREY, markersize=4)
    quantiles.axline((0, 0), slope=1, color="C3", linewidth=1)
    for panel in against, leverage:
        panel.axhline(0, color="black", linewidth=0.6)
    leverage.locator_params(axis="x", nbins=5)
    against.set(title="Residuals", xlabel="fitted value", ylabel="residual")
    quantiles.set(title="Normal quantiles", xlabel="normal score", ylabel="studentized residual")
    spread.set(title="Spread", xlabel="fitted value", ylabel="√|studentized residual|")
    leverage.set(title="Leverage", xlabel="leverage", ylabel="studentized residual")
    return axes


def coefficients(
    fits: Fit | Sequence[Fit] | Mapping[str, Fit],
    terms: Sequence[str] | None = None,
    *,
    alpha: float = 0.05,
    ax: Any = None,
) -> Any:
    """The coefficients of one fit or several, with their intervals. By default, all but the intercept."""
    labelled = _labelled(fits)
    names = list(dict.fromkeys(name for fit in labelled.values() for name in fit.names))
    terms = _chosen(terms, names)
    ax = _axes(ax, height=min(1.2 + 0.22 * len(terms) * len(labelled), 30))
    for i, (label, fit) in enumerate(labelled.items()):
        own = [term for term in terms if term in fit.names]
        estimates, (low, high) = fit.params[:], fit.conf_int(alpha).T
        at = [fit.names.index(term) for term in own]
        places = np.array([terms.index(term) for term in own]) + 0.6 * ((i + 0.5) / len(labelled) - 0.5)
        ax.errorbar(
            estimates[at], places, xerr=(high - low)[at] / 2, fmt="o", markersize=4, label=_text(label)
        )
    ax.axvline(0, color="black", linewidth=0.6)
    ax.set_yticks(range(len(terms)), map(_text, terms))
    ax.set(ylim=(len(terms) - 0.5, -0.5), xlabel=f"estimate and {100 * (1 - alpha):g}% interval")
    return _with_legend(ax, len(labelled) > 1)


def curve(
    fits: Fit | Sequence[Fit] | Mapping[str, Fit],
    x: str,
    *,
    by: str | None = None,
    at: Mapping[str, Any] | None = None,
    interval: str | None = "confidence",
    alpha: float = 0.05,
    ax: Any = None,
) -> Any:
    """The fitted mean along the variable `x`, with its band, over the data.

    There is one curve for each fit and each value of the variable `by`. The other variables are held at
    `at`; by default numbers at their means, and factors at their commonest levels.
    """
    labelled = _labelled(fits)
    first, ax = next(iter(labelled.values())), _axes(ax)
    values, y = _values(first, x), first.training.response
    grid, groups = np.linspace(values.min(), values.max(), 200), _groups(first, by)
    if len(values) > MAX_POINTS and first.model != "ols":  # A density of zeros and ones shows nothing.
        for i, rows in enumerate(groups.values()):
            ax.plot(*_binned_means(values[rows], y[rows]), ".", color=GREY if by is None else f"C{i}")
    elif len(values) > MAX_POINTS or by is None:
        _cloud(ax, values, y)
    else:
        for i, rows in enumerate(groups.values()):
            ax.plot(values[rows], y[rows], ".", color=f"C{i}", alpha=0.35, markersize=4)
    for j, (label, fit) in enumerate(labelled.items()):
        _require(x, fit.spec.variables, "variable")
        for name in at or ():
            _require(name, [*fit.spec.variables, *([fit.absorbed.name] if fit.absorbed else [])], "variable")
        held = _typical(fit) | dict(at or {}) | {x: grid}
        for i, level in enumerate(groups):
            new = held if by is None else held | {by: level}
            parts = [label] * (len(labelled) > 1) + [f"{by} = {level_name(level)}"] * (by is not None)
            style = {"color": f"C{j if by is None else i}", "linestyle": ["-", "--", ":", "-."][j % 4]}
            band = fit.predict(new, interval, alpha=alpha) if interval else None
            _line(ax, grid, fit.predict(new), band, label=_text(", ".join(parts)), **style)
    ax.set(xlabel=_text(x), ylabel=_text(first.spec.response))
    return _with_legend(ax, len(labelled) * len(groups) > 1)


def effect(
    fit: Fit, variable: str, along: str | None = None, *, by: Any = None, alpha: float = 0.05, ax: Any = None
) -> Any:
    """The average marginal effect of a variable, as the number `along` (by default itself) varies."""
    _require(variable, fit.spec.variables, "variable")
    along = variable if along is None else along
    values, ax = _values(fit, along), _axes(ax)
    grid = np.linspace(values.min(), values.max(), 25)
    table = fit.marginal_effects({along: grid}, by, alpha, variables=[variable])
    contrasts = list(dict.fromkeys(table["contrast"]))
    for start in range(0, len(table), len(grid) * len(contrasts)):
        for i, contrast in enumerate(contrasts):
            part = table[start + i : start + len(grid) * len(contrasts) : len(contrasts)]
            parts = [contrast] * (len(contrasts) > 1)
            parts += [
                f"{name} = {level_name(part[name][0])}" for name in table.columns[2:3] if by is not None
            ]
            _line(ax, grid, part["estimate"], part, label=_text(", ".join(parts)))
    ax.axhline(0, color="black", linewidth=0.6)
    ax.set(xlabel=_text(along), ylabel=_text(f"effect of {variable} on {fit.spec.response}"))
    return _with_legend(ax, len(table) > len(grid))


def break_path(test: Any, *, alpha: float = 0.05, ax: Any = None) -> Any:
    """The path of a `fastreg.break_test`, with its critical line and its peak."""
    ax, at, statistic = _axes(ax), _plottable(test.path["at"]), test.path["statistic"]
    shown = _extremes(statistic)
    ax.plot(at[shown], statistic[shown], color="C0")
    ax.axhline(
        test.critical_value(alpha), color="C3", linestyle="--", label=f"{100 * alpha:g}% critical value"
    )
    ax.plot(
        [at[statistic.argmax()]],
        [test.statistic],
        "o",
        color="C0",
        label=_text(f"sup-F at {level_name(plain(test.at))}"),
    )
    if at.dtype.kind != "M":
        ax.xaxis.set_major_locator(
            _pyplot().MaxNLocator(5, integer=at.dtype.kind != "f", steps=[1, 2, 5, 10])
        )
    ax.set(xlabel="start of the second regime", ylabel="Wald statistic", ylim=(0, None))
    return _with_legend(ax, True)


def rolling(
    result: Any, terms: Sequence[str] | None = None, *, time: Any = None, alpha: float = 0.05, ax: Any = None
) -> Any:
    """Coefficients from `fastreg.batch.rolling` with their bands, against `time` or the row's position."""
    names = result.names
    time, ax = np.arange(len(result)) if time is None else _plottable(np.asarray(time)), _axes(ax)
    if time.shape != (len(result),):
        raise DataError(f"time has shape {time.shape}, but there are {len(result)} windows")
    for term in _chosen(terms, names):
        shown = _extremes(result.params[term])
        estimate, margin = result.params[term][shown], result.margins(alpha, shown)[:, names.index(term)]
        band = {"conf_low": estimate - margin, "conf_high": estimate + margin}
        _line(ax, time[shown], estimate, band, label=_text(term), linewidth=1)
    ax.axhline(0, color="black", linewidth=0.6)
    ax.set(xlabel="end of the window", ylabel=f"estimate and {100 * (1 - alpha):g}% interval")
    return _with_legend(ax, True)


def _pyplot() -> Any:
    from matplotlib import pyplot

    return pyplot


def _axes(ax: Any, height: float = 4.2) -> Any:
    return _pyplot().subplots(figsize=(7, height), layout="constrained")[1] if ax is None else ax


def _text(name: str) -> str:
    """matplotlib reads dollars as mathematics, and hides a legend entry that starts with an underscore."""
    return " " * name.startswith("_") + name.replace("$", r"\$")


def _with_legend(ax: Any, wanted: bool) -> Any:
    if wanted:
        ax.legend(frameon=False)
    return ax


def _line(ax: Any, x: np.ndarray, y: np.ndarray, band: Any, **style: Any) -> None:
    (line,) = ax.plot(x, y, **style)
    if band is not None:
        ax.fill_between(
            x, band["conf_low"], band["conf_high"], color=line.get_color(), alpha=0.18, linewidth=0
        )


def _cloud(ax: Any, x: np.ndarray, y: np.ndarray) -> None:
    if len(x) <= MAX_POINTS:
        ax.plot(x, y, ".", color=GREY, alpha=0.5, markersize=4)
        return
    from matplotlib import colormaps, colors

    side = 120
    (columns, x_edges), (rows, y_edges) = _cells(x, side), _cells(y, side)
    counts = np.bincount(rows * side + columns, minlength=side * side).reshape(side, side)
    # Dark enough that a lone outlier shows.
    shades = colors.ListedColormap(colormaps["Greys"](np.linspace(0.35, 0.9)))
    ax.pcolormesh(x_edges, y_edges, np.ma.masked_equal(counts, 0), cmap=shades, norm="log", rasterized=True)
    ax.use_sticky_edges = False


def _cells(values: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    low, span = values.min(), np.ptp(values) or 1.0
    cells = np.minimum(((values - low) * (count / span)).astype(np.intp), count - 1)
    return cells, np.linspace(low, low + span, count + 1)


def _binned_means(x: np.ndarray, y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    bins = int(np.clip(np.sqrt(len(x)) / 2, 2, 40))
    cells = np.searchsorted(np.quantile(x[:: len(x) // 20_000 + 1], np.arange(1, bins) / bins), x)
    counts = np.bincount(cells)
    filled = counts > 0
    return np.bincount(cells, x)[filled] / counts[filled], np.bincount(cells, y)[filled] / counts[filled]


def _ranks_by_score(n: int) -> np.ndarray:
    from scipy.special import ndtr

    return np.unique((ndtr(np.linspace(-7, 7, 1500)) * n).astype(np.intp).clip(0, n - 1))


def _extremes(values: np.ndarray) -> np.ndarray:
    """The positions of each stretch's lowest and highest value: all that a line can show at screen size."""
    if len(values) <= MAX_POINTS:
        return np.arange(len(values))
    size = -(-len(values) // 1000)
    stretches = np.pad(values, (0, -len(values) % size), "edge").reshape(-1, size)
    picks = [np.nan_to_num(sign * stretches, nan=np.inf).argmin(axis=1) for sign in (1, -1)]
    return np.unique(np.minimum(np.arange(len(stretches)) * size + picks, len(values) - 1))


def _labelled(fits: Fit | Sequence[Fit] | Mapping[str, Fit]) -> dict[str, Fit]:
    if not isinstance(fits, Fit) and not len(fits):
        raise ValueError("fits is empty; pass a fit, or a list of fits")
    if isinstance(fits, Mapping):
        return {str(label): fit for label, fit in fits.items()}
    fits = [fits] if isinstance(fits, Fit) else list(fits)
    distinct = len({fit.model for fit in fits}) == len(fits)
    return {MODEL_NAMES[fit.model] if distinct else f"({i + 1})": fit for i, fit in enumerate(fits)}


def _chosen(terms: Sequence[str] | None, names: list[str]) -> list[str]:
    if terms is None:
        return [name for name in names if name != "Intercept"] or names
    terms = [terms] if isinstance(terms, str) else list(terms)
    for term in terms:
        _require(term, names, "coefficient")
    return terms


def _plottable(times: np.ndarray) -> np.ndarray:
    """matplotlib knows dates, but not pandas' periods."""
    periods = len(times) and hasattr(times[0], "to_timestamp")
    return np.array([time.to_timestamp().to_datetime64() for time in times]) if periods else times


def _require(name: str, known: Any, what: str) -> None:
    if name not in known:
        raise DataError(f"the model has no {what} {name!r}; {suggest(str(name), known)}")


def _values(fit: Fit, name: str) -> np.ndarray:
    _require(name, fit.spec.variables, "variable")
    if fit.spec.variables[name] is not None:
        raise DataError(
            f"{name!r} is a factor, so it cannot be an axis; plot along a number, with by={name!r}"
        )
    rows = fit.checked_training()
    return rows.used(numeric(rows.sample.unchanged_columns()[name], name)).astype(np.float64, copy=False)


def _groups(fit: Fit, by: str | None) -> dict[Any, Any]:
    """Each value of a variable, and a mask of its rows."""
    if by is None:
        return {None: slice(None)}
    _require(by, fit.spec.variables, "variable")
    codes, levels, _ = factorize(fit.training.sample.columns[by], by)
    codes = fit.training.used(codes)
    present = np.flatnonzero(np.bincount(codes))
    if len(present) > MAX_CURVES:
        raise DataError(f"by={by!r} has {len(present):,} values, and at most {MAX_CURVES} curves are legible")
    return {plain(levels[code]): codes == code for code in present}


def _typical(fit: Fit) -> dict[str, Any]:
    rows, held = fit.training, {}
    columns = dict(rows.sample.columns)
    if fit.absorbed is not None:
        columns[fit.absorbed.name] = rows.sample.labels["absorb"]
    for name, column in columns.items():
        if name in fit.spec.variables and fit.spec.variables[name] is None:
            counts = rows.weights if isinstance(fit, BinaryFit) else None
            held[name] = float(np.average(rows.used(numeric(column, name)), weights=counts))
        else:
            codes, levels, _ = factorize(column, name)
            held[name] = plain(levels[np.bincount(rows.used(codes)).argmax()])
    return held
