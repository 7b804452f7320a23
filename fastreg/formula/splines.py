"""B-splines and natural cubic splines, with the knots and the columns of R's `bs` and `ns`."""

import functools
from typing import Any

import numpy as np

from fastreg.core.errors import DataError
from fastreg.formula.atoms import Spline


def learn_knots(spline: Spline, label: str, x: np.ndarray, counts: np.ndarray | None) -> tuple[float, ...]:
    """The knots in order, the two boundary knots among them. By default they are quantiles of x."""
    low, high = spline.boundary or (float(x.min()), float(x.max()))
    inner = list(spline.knots or ())
    if spline.knots is None and spline.inner:
        inside = (low <= x) & (x <= high) if spline.boundary else slice(None)
        if not len(x[inside]):
            raise DataError(f"{label} has no rows between its boundary knots")
        shares = np.linspace(0, 1, spline.inner + 2)[1:-1]
        inner = _quantiles(x[inside], None if counts is None else counts[inside], shares).tolist()
        # Where many rows tie at a boundary, R moves the knots there an eighth of the way to the next knot.
        if others := [knot for knot in inner if low < knot < high]:
            moved = {low: low + (others[0] - low) / 8, high: high - (high - others[-1]) / 8}
            inner = [moved.get(knot, knot) for knot in inner]
    if not all(low < knot < high for knot in inner):
        raise DataError(
            f"the knots of {label} are {inner}, but must lie strictly between {low:g} and {high:g}; "
            "lower df, or give other knots"
        )
    return (low, *inner, high)


def _quantiles(x: np.ndarray, counts: np.ndarray | None, shares: np.ndarray) -> np.ndarray:
    if counts is None:
        return np.quantile(x, shares)
    order = np.argsort(x)
    ends = counts[order].cumsum()
    place, fraction = np.divmod(shares * (ends[-1] - 1), 1)
    below, above = (x[order[np.searchsorted(ends[:-1], at, "right")]] for at in (place, place + 1))
    return below + fraction * (above - below)


@functools.lru_cache(maxsize=64)
def _curves(natural: bool, degree: int, knots: tuple[float, ...]) -> Any:
    """One vector-valued spline, whose components are the columns."""
    from scipy.interpolate import BSpline

    padded = np.pad(knots, degree, "edge")
    coefficients = np.eye(len(padded) - degree - 1)[:, 1:]  # the intercept stands in for the first
    if natural:
        # The combinations whose second derivative is zero at both boundaries.
        curvature = BSpline(padded, coefficients, degree)([knots[0], knots[-1]], 2)
        coefficients = coefficients @ np.linalg.qr(curvature.T, "complete")[0][:, 2:]
    return BSpline(padded, coefficients, degree)


def spline_columns(kind: str, spline: Spline, knots: tuple[float, ...], x: Any, slopes: bool) -> np.ndarray:
    """The columns or their derivatives, one in each row of the result, at a float or an array.

    Beyond the boundary knots, bs continues its last polynomial and ns is a straight line.
    """
    curves = _curves(kind == "ns", spline.degree, knots)
    if slopes and spline.degree == 1:  # On a knot, the mean of the slopes on its two sides, as for pmax.
        return (curves(x, 1) + curves(np.nextafter(x, -np.inf), 1)).T / 2
    if kind == "bs":
        return curves(x, int(slopes)).T
    nearest = np.clip(x, knots[0], knots[-1])
    values = curves(nearest, int(slopes))
    if not slopes and (outside := x != nearest).any():
        values[outside] += (x - nearest)[outside][:, None] * curves(nearest[outside], 1)
    return values.T
