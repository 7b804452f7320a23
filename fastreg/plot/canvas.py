"""What every plot draws with."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from fastreg.core.errors import DataError, suggest

MAX_POINTS = 5000
GREY = "0.45"
# The edges of the bins come from about this many rows.
QUANTILE_ROWS = 20_000


def pyplot() -> Any:
    import matplotlib.pyplot

    return matplotlib.pyplot


def open_axes(ax: Any, height: float = 4.2) -> Any:
    return pyplot().subplots(figsize=(7, height), layout="constrained")[1] if ax is None else ax


def literal(name: str) -> str:
    """matplotlib reads dollars as mathematics, and hides a legend entry that starts with an underscore."""
    return " " * name.startswith("_") + name.replace("$", r"\$")


def with_legend(ax: Any, wanted: bool) -> Any:
    if wanted:
        ax.legend(frameon=False)
    return ax


def draw_line(ax: Any, x: np.ndarray, y: np.ndarray, band: Any, **style: Any) -> None:
    (line,) = ax.plot(x, y, **style)
    if band is not None:
        ax.fill_between(
            x, band["conf_low"], band["conf_high"], color=line.get_color(), alpha=0.18, linewidth=0
        )


def draw_cloud(ax: Any, x: np.ndarray, y: np.ndarray) -> None:
    if len(x) <= MAX_POINTS:
        ax.plot(x, y, ".", color=GREY, alpha=0.5, markersize=4)
        return
    from matplotlib import colormaps, colors

    side = 120
    (columns, x_edges), (rows, y_edges) = cells_of(x, side), cells_of(y, side)
    counts = np.bincount(rows * side + columns, minlength=side * side).reshape(side, side)
    # Dark enough that a lone outlier shows.
    shades = colors.ListedColormap(colormaps["Greys"](np.linspace(0.35, 0.9)))
    ax.pcolormesh(x_edges, y_edges, np.ma.masked_equal(counts, 0), cmap=shades, norm="log", rasterized=True)
    ax.use_sticky_edges = False


def cells_of(values: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    low, span = values.min(), np.ptp(values) or 1.0
    cells = np.minimum(((values - low) * (count / span)).astype(np.intp), count - 1)
    return cells, np.linspace(low, low + span, count + 1)


def binned_means(x: np.ndarray, y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    bins = int(np.clip(np.sqrt(len(x)) / 2, 2, 40))
    cells = np.searchsorted(np.quantile(x[:: len(x) // QUANTILE_ROWS + 1], np.arange(1, bins) / bins), x)
    counts = np.bincount(cells)
    filled = counts > 0
    return np.bincount(cells, x)[filled] / counts[filled], np.bincount(cells, y)[filled] / counts[filled]


def ranks_by_score(n: int) -> np.ndarray:
    from scipy.special import ndtr

    return np.unique((ndtr(np.linspace(-7, 7, 1500)) * n).astype(np.intp).clip(0, n - 1))


def extremes(values: np.ndarray) -> np.ndarray:
    """The positions of each stretch's lowest and highest value: all that a line can show at screen size."""
    if len(values) <= MAX_POINTS:
        return np.arange(len(values))
    size = -(-len(values) // 1000)
    stretches = np.pad(values, (0, -len(values) % size), "edge").reshape(-1, size)
    picks = [np.nan_to_num(sign * stretches, nan=np.inf).argmin(axis=1) for sign in (1, -1)]
    return np.unique(np.minimum(np.arange(len(stretches)) * size + picks, len(values) - 1))


def chosen_terms(terms: Sequence[str] | None, names: list[str]) -> list[str]:
    if terms is None:
        return [name for name in names if name != "Intercept"] or names
    terms = [terms] if isinstance(terms, str) else list(terms)
    for term in terms:
        require(term, names, "coefficient")
    return terms


def plottable(times: np.ndarray) -> np.ndarray:
    """matplotlib knows dates, but not pandas' periods."""
    periods = len(times) and hasattr(times[0], "to_timestamp")
    return np.array([time.to_timestamp().to_datetime64() for time in times]) if periods else times


def require(name: str, known: Any, what: str) -> None:
    if name not in known:
        raise DataError(f"the model has no {what} {name!r}; {suggest(str(name), known)}")
