"""What `center`, `scale`, `poly` and the splines learn from the rows.

Sums are NumPy's and never BLAS's, whose bits would depend on its number of threads.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from fastreg.core.errors import DataError
from fastreg.formula.splines import learn_knots, spline_columns
from fastreg.formula.syntax import Node


def learn(node: Node, label: str, x: np.ndarray, counts: np.ndarray | None) -> tuple[float, ...]:
    """The constants of a call whose argument has the finite values x, each `counts` times.

    They are (mean,) for center, (mean, sd) for scale, (mean, b₀, a₁, b₁, a₂, b₂, …) for poly,
    and the knots for a spline.
    """

    def total(values: np.ndarray) -> float:
        return float((values if counts is None else values * counts).sum())

    needed = {"center": 1, "scale": 2, "bs": 2, "ns": 2}.get(node.op) or node.value + 1
    if len(np.unique(x[:1000])) < needed and (found := len(np.unique(x))) < needed:
        raise DataError(f"{label} needs at least {needed} distinct finite values, but the rows have {found}")
    if node.op in ("bs", "ns"):
        return learn_knots(node.value, label, x, counts)
    n = len(x) if counts is None else float(counts.sum())
    constants = [total(x) / n]
    x = x - constants[0]
    if node.op == "scale":
        size = float(np.abs(x).max())  # keeps the squares in range
        constants.append(size * math.sqrt(total((x / size) ** 2) / (n - 1)) if n > 1 else math.nan)
    elif node.op == "poly":
        constants.append(math.sqrt(n))
        previous, current = 0.0, np.float64(1 / constants[1])
        for _ in range(node.value):
            a = total(x * current * current)
            following = (x - a) * current - constants[-1] * previous
            constants += [a, math.sqrt(total(following * following)) or math.nan]
            previous, current = current, following / constants[-1]
    if not all(map(math.isfinite, constants)):
        raise DataError(f"{label} cannot be computed in float64 from these values; rescale the column")
    return tuple(constants)


class Basis(NamedTuple):
    """The columns of poly(), bs() or ns() as functions of their argument."""

    kind: str
    option: Any
    constants: tuple[float, ...]

    @property
    def width(self) -> int:
        if self.kind == "poly":
            return self.option
        return self.option.inner + (self.option.degree if self.kind == "bs" else 1)

    def columns(self, x: Any, slopes: bool = False) -> Any:
        """Each column or its derivative, at a float or an array."""
        if self.kind == "poly":
            return _orthonormal(x, self.constants, slopes)
        return spline_columns(self.kind, self.option, self.constants, x, slopes)


def _orthonormal(x: Any, constants: tuple[float, ...], slopes: bool) -> list[Any]:
    """R's orthogonal polynomials of degree 1 and up, or their derivatives, at a float or an array.

    bⱼ·pⱼ = (x − aⱼ)·pⱼ₋₁ − bⱼ₋₁·pⱼ₋₂, with x centred and p₀ = 1/b₀.
    """
    x = x - constants[0]
    p, dp = [0.0, 1 / constants[1]], [0.0, 0.0]
    for j in range(2, len(constants), 2):
        before, a, b = constants[j - 1 : j + 2]
        if slopes:
            dp.append((p[-1] + (x - a) * dp[-1] - before * dp[-2]) / b)
        p.append(((x - a) * p[-1] - before * p[-2]) / b)
    return (dp if slopes else p)[2:]
