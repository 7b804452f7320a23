"""The `window` and `halflife` keywords: numbers of rows, or spans of time."""

import datetime
import math
import operator
import re
from fractions import Fraction
from typing import Any, NamedTuple

import numpy as np

from fastreg.core.errors import DataError, is_whole
from fastreg.frames.factors import Labels
from fastreg.frames.levels import plain
from fastreg.frames.times import wall_clock

_SECOND = 10**9
NANOSECONDS = {"ns": 1, "us": 10**3, "ms": 10**6, "s": _SECOND, "min": 60 * _SECOND, "h": 3600 * _SECOND}
NANOSECONDS |= {"d": 86_400 * _SECOND, "w": 604_800 * _SECOND}
_SPAN = re.compile(r"\s*(\d{1,20}(?:\.\d{1,20})?)\s*(ns|us|ms|s|min|[hHdDwW])\s*")


class Span(NamedTuple):
    """A length of time."""

    nanoseconds: Fraction


def read_window(value: Any, timed: bool) -> int | Span | None:
    """`timed` says whether there is a `time=`."""
    if (span := _read_span(value, "window", timed)) is not None or value is None:
        return span
    if not is_whole(value) or value < 1:
        raise ValueError(
            f'window must be a number of rows, 1 or more, a span such as "365D", or None; not {value!r}'
        )
    return operator.index(value)


def read_halflife(value: Any, timed: bool) -> float | Span | None:
    """Likewise."""
    if (span := _read_span(value, "halflife", timed)) is not None or value is None:
        return span
    if (
        isinstance(value, bool)
        or not isinstance(value, int | float | np.integer | np.floating)
        or not 0 < value < math.inf
    ):
        raise ValueError(
            f'halflife must be a positive number of rows, or a span such as "60D"; not {value!r}'
        )
    return float(value)


def _read_span(value: Any, keyword: str, timed: bool) -> Span | None:
    if isinstance(value, str):
        match = _SPAN.fullmatch(value)
        length = Fraction(match[1]) * NANOSECONDS[match[2].lower()] if match else 0
    elif isinstance(value, datetime.timedelta):
        whole = (value.days * 86_400 + value.seconds) * _SECOND + value.microseconds * 1000
        length = whole + getattr(value, "nanoseconds", 0)
    elif isinstance(value, np.timedelta64):
        length = int(value.astype(np.int64)) * _tick_length(value.dtype)
    else:
        return None
    if length <= 0:
        raise ValueError(
            f'{keyword}={value!r} is not a positive span of time such as "365D", "52W", "6h", "30min" or "10s"; '
            "months and years vary in length, so give them in days"
        )
    if not timed:
        raise ValueError(f"{keyword}={value!r} is a span of time, so pass time= with each row's date")
    return Span(Fraction(length))


def _tick_length(dtype: np.dtype[Any]) -> int:
    """In nanoseconds, or 0 for a unit of no fixed length."""
    unit, count = np.datetime_data(dtype)
    return count * NANOSECONDS.get({"m": "min", "D": "d", "W": "w"}.get(unit, unit), 0)


def ticks_of(time: Labels) -> tuple[np.ndarray, int]:
    """Each level of `time` as a whole number of ticks, and the nanoseconds in a tick."""
    clock = wall_clock(time.levels)
    if clock is None:
        raise DataError(
            f"a span of time needs dates or durations, but {time.name!r} holds values such as "
            f"{plain(time.levels[0])!r}; convert it to dates, or give a number of rows"
        )
    instants = clock[1]
    if (instants[1:] < instants[:-1]).any():
        raise DataError(
            f"the categories of {time.name!r} are not in the order of time; convert it to plain dates"
        )
    if not _tick_length(instants.dtype):
        monthly = np.datetime_data(instants.dtype)[0] in "MY"
        instants = instants.astype(f"{instants.dtype.kind}8[{'D' if monthly else 'ns'}]")
    return instants.astype(np.int64), _tick_length(instants.dtype)
