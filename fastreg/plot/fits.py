"""Plots of single fits."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from fastreg.core.errors import DataError
from fastreg.estimators.absorbed import typical_row
from fastreg.estimators.estimate import estimate_of
from fastreg.formula.effects import columns_of
from fastreg.formula.parser import variables_of
from fastreg.frames.columns import numeric
from fastreg.frames.factors import factorize
from fastreg.frames.levels import level_name, plain
from fastreg.inference.effects import averaging_weights
from fastreg.plot.canvas import (
    GREY,
    MAX_POINTS,
    binned_means,
    chosen_terms,
    draw_cloud,
    draw_line,
    literal,
    open_axes,
    pyplot,
    ranks_by_score,
    require,
    with_legend,
)

MAX_CURVES = 12


def diagnostics(fit: Any, ax: Any = None) -> np.ndarray:
    """Residuals against fitted values, their quantiles, their spread, and leverage. `ax` is four axes."""
    from scipy.special import ndtri

    axes = np.asarray(pyplot().subplots(2, 2, figsize=(9, 7), layout="constrained")[1] if ax is None else ax)
    if axes.size != 4:
        raise ValueError(f"ax must hold four axes, such as those of plt.subplots(2, 2), not {axes.size}")
    table = fit.influence()
    kept = np.isfinite(table["student_resid"])
    if fit.estimate.training.weights is not None:
        kept &= fit.estimate.training.weights > 0
    if not kept.any():
        raise DataError("the fit is exact, so its residuals have nothing to show")
    student, fitted = table["student_resid"][kept], fit.fittedvalues[kept]
    # Where the variance grows with the mean, raw residuals would fan out even if the model were right.
    model = fit.estimate.model
    scaled = model.generalized and not (model.binomial or model.linear)
    residuals = fit.resid_pearson if scaled else fit.resid
    against, quantiles, spread, leverage = axes.flat
    for panel, x, y in (against, fitted, residuals[kept]), (spread, fitted, np.sqrt(np.abs(student))):
        draw_cloud(panel, x, y)
        panel.plot(*binned_means(x, y), color="C3")
    draw_cloud(leverage, table["leverage"][kept], student)
    # Evenly spaced normal scores keep every point in the tails.
    n = len(student)
    ranks = np.arange(n) if n <= MAX_POINTS else ranks_by_score(n)
    scores = ndtri((ranks + 0.5) / n)
    quantiles.plot(scores, np.sort(student)[ranks], ".", color=GREY, markersize=4)
    quantiles.axline((0, 0), slope=1, color="C3", linewidth=1)
    for panel in against, leverage:
        panel.axhline(0, color="black", linewidth=0.6)
    leverage.locator_params(axis="x", nbins=5)
    against.set(title="Residuals", xlabel="fitted value", ylabel="Pearson residual" if scaled else "residual")
    quantiles.set(title="Normal quantiles", xlabel="normal score", ylabel="studentized residual")
    spread.set(title="Spread", xlabel="fitted value", ylabel="√|studentized residual|")
    leverage.set(title="Leverage", xlabel="leverage", ylabel="studentized residual")
    return axes


def coefficients(
    fits: Any,
    terms: Sequence[str] | None = None,
    *,
    alpha: float = 0.05,
    ax: Any = None,
) -> Any:
    """The coefficients of one fit or several, with their intervals. By default, all but the intercept."""
    labelled = labelled_fits(fits)
    names = list(dict.fromkeys(name for fit in labelled.values() for name in fit.names))
    terms = chosen_terms(terms, names)
    ax = open_axes(ax, height=min(1.2 + 0.22 * len(terms) * len(labelled), 30))
    for i, (label, fit) in enumerate(labelled.items()):
        own = [term for term in terms if term in fit.names]
        estimates, (low, high) = fit.params[:], fit.conf_int(alpha).T
        at = [fit.names.index(term) for term in own]
        places = np.array([terms.index(term) for term in own]) + 0.6 * ((i + 0.5) / len(labelled) - 0.5)
        ax.errorbar(
            estimates[at], places, xerr=(high - low)[at] / 2, fmt="o", markersize=4, label=literal(label)
        )
    ax.axvline(0, color="black", linewidth=0.6)
    ax.set_yticks(range(len(terms)), map(literal, terms))
    ax.set(ylim=(len(terms) - 0.5, -0.5), xlabel=f"estimate and {100 * (1 - alpha):g}% interval")
    return with_legend(ax, len(labelled) > 1)


def curve(
    fits: Any,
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
    `at`; by default numbers at their means, and factors at their commonest levels. `at` may also hold
    an "offset" or an "exposure".
    """
    labelled = labelled_fits(fits)
    first, ax = next(iter(labelled.values())), open_axes(ax)
    values, y = _values(first, x), first.estimate.training.response
    grid, groups = np.linspace(values.min(), values.max(), 200), _groups(first, by)
    if len(values) > MAX_POINTS and first.model != "ols":  # A density of zeros and ones shows nothing.
        for i, rows in enumerate(groups.values()):
            ax.plot(*binned_means(values[rows], y[rows]), ".", color=GREY if by is None else f"C{i}")
    elif len(values) > MAX_POINTS or by is None:
        draw_cloud(ax, values, y)
    else:
        for i, rows in enumerate(groups.values()):
            ax.plot(values[rows], y[rows], ".", color=f"C{i}", alpha=0.35, markersize=4)
    for j, (label, fit) in enumerate(labelled.items()):
        require(x, fit.spec.variables, "variable")
        in_formula, keywords = _typical_offsets(fit)
        for name in at or ():
            effects = columns_of(fit.absorbed.effects if fit.absorbed else ())
            require(name, [*fit.spec.variables, *effects, *in_formula, *keywords], "variable")
        held = in_formula | _typical(fit) | dict(at or {}) | {x: grid}
        offsets = {key: held.pop(key, mean) for key, mean in keywords.items()}
        for i, level in enumerate(groups):
            new = held if by is None else held | {by: level}
            parts = [label] * (len(labelled) > 1) + [f"{by} = {level_name(level)}"] * (by is not None)
            style = {"color": f"C{j if by is None else i}", "linestyle": ["-", "--", ":", "-."][j % 4]}
            band = fit.predict(new, interval, alpha=alpha, **offsets) if interval else None
            draw_line(ax, grid, fit.predict(new, **offsets), band, label=literal(", ".join(parts)), **style)
    ax.set(xlabel=literal(x), ylabel=literal(first.spec.response))
    return with_legend(ax, len(labelled) * len(groups) > 1)


def effect(
    fit: Any, variable: str, along: str | None = None, *, by: Any = None, alpha: float = 0.05, ax: Any = None
) -> Any:
    """The average marginal effect of a variable, as the number `along` (by default itself) varies."""
    require(variable, fit.spec.variables, "variable")
    along = variable if along is None else along
    values, ax = _values(fit, along), open_axes(ax)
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
            draw_line(ax, grid, part["estimate"], part, label=literal(", ".join(parts)))
    ax.axhline(0, color="black", linewidth=0.6)
    ax.set(xlabel=literal(along), ylabel=literal(f"effect of {variable} on {fit.spec.response}"))
    return with_legend(ax, len(table) > len(grid))


def labelled_fits(fits: Any) -> dict[str, Any]:
    if not hasattr(fits, "estimate") and not len(fits):
        raise ValueError("fits is empty; pass a fit, or a list of fits")
    if isinstance(fits, Mapping):
        return {str(label): fit for label, fit in fits.items()}
    fits = [fits] if hasattr(fits, "estimate") else list(fits)
    distinct = len({fit.model for fit in fits}) == len(fits)
    return {estimate_of(fit).model.title if distinct else f"({i + 1})": fit for i, fit in enumerate(fits)}


def _values(fit: Any, name: str) -> np.ndarray:
    require(name, fit.spec.variables, "variable")
    if fit.spec.variables[name] is not None:
        raise DataError(
            f"{name!r} is a factor, so it cannot be an axis; plot along a number, with by={name!r}"
        )
    rows = fit.estimate.checked_training()
    return rows.used(numeric(rows.sample.unchanged_columns()[name], name)).astype(np.float64, copy=False)


def _groups(fit: Any, by: str | None) -> dict[Any, Any]:
    """Each value of a variable, and a mask of its rows."""
    if by is None:
        return {None: slice(None)}
    require(by, fit.spec.variables, "variable")
    codes, levels, _ = factorize(fit.estimate.training.sample.columns[by], by)
    codes = fit.estimate.training.used(codes)
    present = np.flatnonzero(np.bincount(codes))
    if len(present) > MAX_CURVES:
        raise DataError(f"by={by!r} has {len(present):,} values, and at most {MAX_CURVES} curves are legible")
    return {plain(levels[code]): codes == code for code in present}


def _typical_offsets(fit: Any) -> tuple[dict[str, float], dict[str, float]]:
    """The mean of each variable in the formula's offsets, and of `offset=` and `exposure=`."""
    rows = fit.estimate.training
    sample = rows.sample
    names = variables_of(fit.spec.parsed.offsets) if sample.sources is not None else ()
    in_formula = {name: float(rows.used(numeric(sample.sources[name], name)).mean()) for name in names}
    keywords = {key: float(rows.used(column).mean()) for key, column in (sample.offset_inputs or {}).items()}
    return in_formula, keywords


def _typical(fit: Any) -> dict[str, Any]:
    rows, held = fit.estimate.training, {}
    columns = dict(rows.sample.columns)
    for name, column in columns.items():
        if name in fit.spec.variables and fit.spec.variables[name] is None:
            weights = averaging_weights(fit.estimate)
            weights = None if weights is None else rows.used(weights)
            held[name] = float(np.average(rows.used(numeric(column, name)), weights=weights))
        else:
            codes, levels, _ = factorize(column, name)
            held[name] = plain(levels[np.bincount(rows.used(codes)).argmax()])
    return held | typical_row(rows.sample)
