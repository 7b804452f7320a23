"""Plots of a scan's p-values."""

from typing import Any

import numpy as np

from fastreg.core.errors import DataError
from fastreg.frames.columns import numeric
from fastreg.frames.factors import factorize
from fastreg.frames.frame import column_beside
from fastreg.frames.levels import level_name, listing, plain
from fastreg.inference.distributions import check_alpha
from fastreg.plot.canvas import GREY, MAX_POINTS, cells_of, literal, open_axes, with_legend


def qq(scan: Any, *, response: Any = None, alpha: float = 0.05, ax: Any = None) -> Any:
    """A scan's p-values against those that chance would give, with a pointwise band and the inflation λ.

    λ is the median χ² over its expected value. With several responses, `response` chooses one.
    """
    from scipy.special import betaincinv, chdtri

    check_alpha(alpha)
    observed = _strengths(scan, response)
    observed, ax = np.sort(observed[~np.isnan(observed)])[::-1], open_axes(ax)
    n = len(observed)
    spaced = np.arange(1, n + 1) if n <= MAX_POINTS else np.geomspace(1, n, MAX_POINTS)
    ranks = np.unique(spaced.round().astype(np.intp))
    expected = -np.log10(ranks / (n + 1))
    # The i-th smallest of n uniform numbers is Beta(i, n + 1 − i).
    limits = [-np.log10(betaincinv(ranks, n + 1 - ranks, level)) for level in (alpha / 2, 1 - alpha / 2)]
    ax.fill_between(expected, *limits, color="C3", alpha=0.18, linewidth=0)
    ax.axline((0, 0), slope=1, color="C3", linewidth=1)
    inflation = chdtri(1, 10 ** -np.median(observed)) / chdtri(1, 0.5)
    ax.plot(expected, observed[ranks - 1], ".", color=GREY, markersize=4, label=f"λ = {inflation:.3f}")
    ax.set(xlabel="expected −log₁₀ p", ylabel="observed −log₁₀ p")
    return with_legend(ax, True)


def manhattan(
    scan: Any,
    chromosome: Any = None,
    position: Any = None,
    *,
    response: Any = None,
    threshold: float | None = None,
    ax: Any = None,
) -> Any:
    """A scan's −log₁₀ p along its candidates, with a line at the p-value `threshold`.

    `chromosome` and `position` have a value for each candidate. Chromosomes come in the order that they first
    appear. By default the threshold is Bonferroni's, 0.05 over the number of tests.
    """
    heights = _strengths(scan, response)
    threshold = 0.05 / np.count_nonzero(~np.isnan(heights)) if threshold is None else threshold
    if not 0 < threshold < 1:
        raise ValueError(f"threshold must be a p-value between 0 and 1, such as 5e-8, not {threshold!r}")
    x, runs = _laid_end_to_end(len(scan), chromosome, position)
    shown, ax = _distinguishable(x, heights), open_axes(ax)
    for i, rows in enumerate(runs.values()):
        own = rows[shown[rows]]
        ax.plot(x[own], heights[own], ".", color=("C0", GREY)[i % 2], markersize=4)
    if chromosome is not None:
        ax.set_xticks(
            [(x[rows].min() + x[rows].max()) / 2 for rows in runs.values()], map(literal, runs), size=8
        )
    ax.axhline(-np.log10(threshold), color="C3", linestyle="--", linewidth=1)
    along = "chromosome" if chromosome is not None else "candidate" if position is None else "position"
    ax.set(xlabel=along, ylabel="−log₁₀ p", ylim=(0, None))
    return ax


def _strengths(scan: Any, response: Any) -> np.ndarray:
    """−log₁₀ p for one response."""
    known = [None] if scan.responses is None else scan.responses.tolist()
    if response not in known:
        choice = "leave it out" if scan.responses is None else f"choose one of {listing(known)}"
        raise DataError(f"the scan has no response={response!r}; {choice}")
    strengths = scan.neg_log10_p.reshape(len(scan), -1)[:, known.index(response)]
    if np.isnan(strengths).all():
        raise DataError("no candidate has a p-value; see the scan's status")
    return strengths


def _laid_end_to_end(count: int, chromosome: Any, position: Any) -> tuple[np.ndarray, dict[str, np.ndarray]]:
    """Each candidate's place along the axis, and the candidates of each chromosome."""
    places = column_beside(None, count, np.arange(count) if position is None else position, "position")
    labels = column_beside(None, count, 0 if chromosome is None else chromosome, "chromosome")
    x, (codes, levels, _) = numeric(places, "position"), factorize(labels, "chromosome")
    if (unplaced := (codes < 0) | ~np.isfinite(x)).any():
        raise DataError(f"candidate {unplaced.argmax()} has no chromosome or no position")
    x, end = x.astype(np.float64), 0.0
    order = np.argsort(codes, kind="stable")
    runs = sorted(np.split(order, np.flatnonzero(np.diff(codes[order])) + 1), key=lambda rows: rows[0])
    gap = sum(np.ptp(x[rows]) for rows in runs) / 200 or 1
    for rows in runs if chromosome is not None else ():
        x[rows] += end - x[rows].min()
        end = x[rows].max() + gap
    return x, {level_name(plain(levels[codes[rows[0]]])): rows for rows in runs}


def _distinguishable(x: np.ndarray, y: np.ndarray) -> np.ndarray:
    """A mask of the points to draw: where there are many, one for each cell that is smaller than a marker."""
    shown = np.isfinite(y)
    if len(rows := np.flatnonzero(shown)) > MAX_POINTS:
        across, up = 800, 400
        cells = cells_of(x[rows], across)[0] * up + cells_of(y[rows], up)[0]
        # The highest point of each cell stands for it.
        order = np.argsort(-y[rows], kind="stable")
        shown[:] = False
        shown[rows[order[np.unique(cells[order], return_index=True)[1]]]] = True
    return shown
