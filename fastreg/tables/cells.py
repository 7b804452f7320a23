"""Values as the strings that fill a table's cells."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

# Fixed notation covers 1e-4 <= |x| < 1e7; outside it, scientific notation is shorter.
_FIXED_EXPONENTS = range(-4, 7)


class Number(str):
    """A formatted number. Any other string is the user's text, and is escaped."""

    __slots__ = ()


class Latex(str):
    r"""A label that `to_latex` writes as it is. Every other format shows `text`, by default the source.

    Examples
    --------
    >>> import fastreg as fr
    >>> table = fr.Table({"name": [fr.Latex(r"$\beta_1$", "beta 1"), "50%"]})
    >>> print(*table.to_latex().splitlines()[4:6])
    $\beta_1$ \\ 50\% \\
    """

    source: str

    def __new__(cls, source: str, text: str | None = None) -> "Latex":
        label = super().__new__(cls, source if text is None else text)
        label.source = source
        return label

    def __str__(self) -> str:
        return self


class Decimals(int):
    """A fixed number of decimals, in place of significant digits. Asking for one more or fewer changes nothing."""

    def __add__(self, other: int) -> "Decimals":
        return self

    __sub__ = __add__


def _exponent(value: float, digits: int) -> int:
    """The power of ten of the leading digit, after rounding."""
    return int(f"{value:.{digits - 1}e}".partition("e")[2])


def number(value: float, digits: int) -> Number:
    """One value, to `digits` significant digits."""
    if math.isnan(value):
        return Number("NaN")
    if isinstance(digits, Decimals):
        return Number(f"{value + 0.0:.{digits:d}f}")
    if math.isinf(value) or value == 0:
        return Number(f"{value + 0.0:g}")
    exponent = _exponent(value, digits)
    if exponent in _FIXED_EXPONENTS:
        return Number(f"{value:.{max(digits - 1 - exponent, 0)}f}")
    return Number(f"{value:.{digits - 1}e}")


def count(value: float) -> Number:
    """A number of rows or degrees of freedom, which weights can make fractional."""
    return Number(f"{value:.0f}" if float(value).is_integer() else f"{value:.10g}")


def p_value(value: float, digits: int) -> Number:
    """A p-value, to one digit fewer than an estimate. One that underflowed is shown as a bound."""
    if isinstance(digits, Decimals):
        bound = 10.0 ** -max(digits, 1)
        return Number(f"<{bound:.{max(digits, 1):d}f}") if value < bound else number(value, digits)
    return Number("<1e-300") if 0 <= value < 1e-300 else number(value, max(digits - 1, 1))


def numbers(values: Sequence[float], digits: int) -> list[Number]:
    """A column of values with a common number of decimals, so that the points line up.

    A value that would lose more than one of its `digits` that way is given in scientific notation.
    """
    if all(abs(v) < 1e12 and v == int(v) for v in values if math.isfinite(v)):
        return [Number(int(v)) if math.isfinite(v) else number(v, digits) for v in values]
    if isinstance(digits, Decimals):
        return [number(v, digits) for v in values]
    exponents = [_exponent(v, digits) if math.isfinite(v) and v else None for v in values]
    fixed = [e for e in exponents if e is not None and e in _FIXED_EXPONENTS] or [0]
    decimals = max(0, min(digits - 1 - min(fixed), digits + 2, digits + 3 - max(fixed)))

    def cell(value: float, exponent: int | None) -> Number:
        if exponent is None:
            return number(value, digits)
        if exponent in _FIXED_EXPONENTS and exponent + 1 + decimals >= max(digits - 1, 1):
            return Number(f"{value:.{decimals}f}")
        return Number(f"{value:.{digits - 1}e}")

    return [cell(v, e) for v, e in zip(values, exponents, strict=True)]


def cell(value: Any, digits: int) -> str:
    """One value of any type. None is an empty cell."""
    if value is None:
        return ""
    if isinstance(value, float | np.floating):
        return number(float(value), digits)
    if type(value) is int or isinstance(value, np.integer):
        return Number(value)
    return value if isinstance(value, str) else str(value)


def column_cells(name: str, column: NDArray[Any], digits: int) -> Sequence[str]:
    """The cells of one column of a table."""
    if column.dtype.kind == "M":
        return np.datetime_as_string(column, unit="auto").tolist()
    if column.dtype.kind != "f":
        return [cell(value, digits) for value in column]
    if name == "p_value":
        return [p_value(value, digits) for value in column.tolist()]
    return numbers(column.astype(float).tolist(), digits)
