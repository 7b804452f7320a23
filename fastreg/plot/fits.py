"""Plots of single fits."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from fastreg.core.errors import DataError
from fastreg.data.effects import fields_of
from fastreg.estimators.estimate import Estimate, estimate_of
from fastreg.formula.effects import columns_of
from fastreg.frames.columns import numeric
from fastreg.frames.factors import factorize
from fastreg.frames.levels import level_name, plain
from fastreg.inference.absorption import effects_by_row
from fastreg.inference.coefficients import std_errors
from fastreg.inference.effects import averaging_weights
from fastreg.inference.freedom import t_df
from fastreg.inference.means import typical_offsets
from fastreg.inference.prediction import interval_table
from fastreg.kernels.data.designs import Design
from fastreg.output.columns import listed
from fastreg.plot.canvas import (
    GREY,
    MAX_POINTS,
    binned_means,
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
    for fit in labelled.values():
        fit.estimate.refuse_classes("one fitted curve")
    first, ax = next(iter(labelled.values())), open_axes(ax)
    values, y = values_of(first, x), first.estimate.training.response
    grid, groups = np.linspace(values.min(), values.max(), 200), _groups(first, by)
    continuous = first.estimate.model.linear and not first.estimate.model.probability
    if len(values) > MAX_POINTS and not continuous:  # A density of zeros and ones shows nothing.
        for i, rows in enumerate(groups.values()):
            ax.plot(*binned_means(values[rows], y[rows]), ".", color=GREY if by is None else f"C{i}")
    elif len(values) > MAX_POINTS or by is None:
        draw_cloud(ax, values, y)
    else:
        for i, rows in enumerate(groups.values()):
            ax.plot(values[rows], y[rows], ".", color=f"C{i}", alpha=0.35, markersize=4)
    for j, (label, fit) in enumerate(labelled.items()):
        require(x, fit.spec.variables, "variable")
        in_formula, keywords = typical_offsets(fit.estimate)
        for name in at or ():
            effects = columns_of(fit.absorbed.effects if fit.absorbed else ())
            require(name, [*fit.spec.variables, *effects, *in_formula, *keywords], "variable")
        held = in_formula | _typical(fit) | dict(at or {}) | {x: grid}
        offsets = {key: held.pop(key, mean) for key, mean in keywords.items()}
        for i, level in enumerate(groups):
            new = held if by is None else held | {by: level}
            parts = [label] * (len(labelled) > 1) + [f"{by} = {level_name(level)}"] * (by is not None)
            style = {"color": f"C{j if by is None else i}", "linestyle": ["-", "--", ":", "-."][j % 4]}
            band = _band(fit, new, x, values.mean(), interval, alpha, offsets) if interval else None
            draw_line(ax, grid, fit.predict(new, **offsets), band, label=literal(", ".join(parts)), **style)
    ax.set(xlabel=literal(x), ylabel=literal(first.spec.response))
    if interval and any(map(_level_is_fixed, labelled.values())):
        ax.set_title(
            literal(f"The band is for the change from the mean of {x}"), loc="left", fontsize="small"
        )
    return with_legend(ax, len(labelled) * len(groups) > 1)


def _band(
    fit: Any, new: dict[str, Any], x: str, middle: float, interval: str, alpha: float, offsets: Any
) -> Any:
    """Fixed effects have no robust errors, so with those the band is for the change from `middle`."""
    estimate = fit.estimate
    if not _level_is_fixed(fit) or interval != "confidence":
        return fit.predict(new, interval, alpha=alpha, **offsets)
    blocks, count = estimate.spec.encode(new | {x: np.append(new[x], middle)})
    rows = Design(blocks, count, intercept=True).dense()
    whitened = estimate.solution.root @ (rows[:-1] - rows[-1]).T
    eta, variances = fit.predict(new, linear=True, **offsets), std_errors(estimate, whitened) ** 2
    return interval_table(estimate, eta, variances, interval, alpha, False, None, t_df(estimate, whitened))


def _level_is_fixed(fit: Any) -> bool:
    return fit.absorbed is not None and fit.covariance.meat is not None


def labelled_fits(fits: Any) -> dict[str, Any]:
    """One fit, a list of them or a dict, by their labels in a legend."""
    items, keys = listed(fits)
    estimates = [estimate_of(fit) for fit in items]
    return dict(zip(keys or default_labels(estimates), items, strict=True))


def default_labels(estimates: Sequence[Estimate]) -> list[str]:
    """The models' titles if they differ, and otherwise numbers."""
    titles = [estimate.model.title for estimate in estimates]
    return titles if len(set(titles)) == len(titles) else [f"({i + 1})" for i in range(len(titles))]


def values_of(fit: Any, name: str) -> np.ndarray:
    """A numeric variable in the rows that were fitted."""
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
    return held if fit.absorbed is None else held | _typical_row(fit.estimate)


def _typical_row(estimate: Estimate) -> dict[str, Any]:
    """The values that the fixed effects tie together, from one row, so that its prediction is determined.

    Among the rows of the first factor's commonest levels, it is the one whose effects are nearest their mean.
    """
    sample, rows, spec = estimate.training.sample, estimate.training.observed, estimate.spec
    codes, effects = sample.effect_labels[0].codes[rows], effects_by_row(estimate)[rows]
    sizes = np.bincount(codes)[codes]
    row = rows[np.where(sizes == sizes.max(), np.abs(effects - effects.mean()), np.inf).argmin()]
    values = {name: column[row] for name, column in sample.slopes.items()}
    for effect, (codes, levels, _) in zip(sample.effects, sample.effect_labels, strict=True):
        values.update(
            zip(effect.variables, (plain(field[codes[row]]) for field in fields_of(levels)), strict=True)
        )
    for name in spec.variables:
        if estimate.null_space is not None and estimate.null_space.involved[1:][spec.columns_of(name)].any():
            codes, levels, _ = factorize(sample.columns[name], name)
            values[name] = plain(levels[codes[row]])
    return values
