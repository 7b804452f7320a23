"""A factor's levels as a fit remembers them: plain values that print, match new data and go into JSON."""

import datetime
import decimal
import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from fastreg.core.errors import DataError, abridged
from fastreg.frames.factors import Labels, occurring, translate
from fastreg.frames.times import TIMES, FineTime, plain_time

MICROSECOND = datetime.timedelta(microseconds=1)

# The types beyond JSON's own: how each is written and read.
CODECS: dict[type, tuple[Callable[[Any], Any], Callable[[Any], Any]]] = {
    float: (float.hex, float.fromhex),
    bytes: (bytes.hex, bytes.fromhex),
    datetime.datetime: (datetime.datetime.isoformat, datetime.datetime.fromisoformat),
    datetime.timedelta: (lambda level: level // MICROSECOND, lambda count: count * MICROSECOND),
    FineTime: (
        lambda level: [dump_level(level.coarse), level.nanoseconds],
        lambda saved: FineTime(load_level(saved[0]), int(saved[1])),
    ),
}


def plain(value: Any) -> Any:
    """A label as a str, bool, int or one of `CODECS`, the same whichever library held it."""
    if type(value) is str:
        return value
    if isinstance(value, TIMES):
        return plain_time(value)
    if isinstance(value, decimal.Decimal) and value == value.to_integral_value() and value.is_finite():
        return int(value)
    if isinstance(value, np.floating | decimal.Decimal):
        value = float(str(value))  # float32's 0.1 is the level 0.1
    elif isinstance(value, np.generic):
        value = value.item()
    if type(value) is float and value.is_integer() and abs(value) < 2**53:
        return int(value)  # a gap turns a column of integers into floats
    return value if type(value) in (bool, int, *CODECS) else str(value)


def level_name(level: Any) -> str:
    """A plain level as it stands in a column's name."""
    if isinstance(level, bytes):
        return level.decode(errors="backslashreplace")
    return str(level).removesuffix(" 00:00:00") if isinstance(level, datetime.datetime) else str(level)


def find_level(levels: Sequence[Any], wanted: Any) -> int | None:
    """The position of the plain level that a formula names, by its value or as it is printed."""
    if wanted in levels:
        return levels.index(wanted)
    return next((j for j, level in enumerate(levels) if level_name(level) == str(wanted)), None)


def listing(levels: Sequence[Any] | np.ndarray) -> str:
    """The first few levels, for a message."""
    return abridged(levels, 8, lambda level: repr(plain(level)))


def _code(known: dict[Any, int], level: Any) -> int:
    code = known.get(level, -2)
    if code != -2:
        return code
    return next((known[other] for other in _aliases(level) if other in known), -2)


def _aliases(level: Any) -> tuple[Any, ...]:
    """What a level became in a fit that was saved in format 1, or in a column that was widened from float32."""
    if type(level) is float and not level.is_integer() and abs(level) < 2**24:
        return float(np.float32(level)), math.nextafter(level, math.inf), math.nextafter(level, -math.inf)
    return level.spellings() if isinstance(level, FineTime) else ()


def recode(
    labels: Labels, known: dict[Any, int], levels: np.ndarray, keep: np.ndarray | None = None
) -> Labels:
    """Labels in terms of a fit's `levels`, whose codes are `known`. Another in a kept row is an error."""
    if labels.levels is levels:
        return labels
    table = np.full(len(labels.levels), -1)
    present = occurring(labels)
    table[present] = [_code(known, plain(level)) for level in labels.levels[present]]
    if table.min(initial=0) == -2:
        unseen = np.append(table == -2, False)[labels.codes] & (True if keep is None else keep)
        if unseen.any():
            row = int(unseen.argmax())
            raise DataError(
                f"{labels.name!r} has the level {plain(labels.levels[labels.codes[row]])!r} in row {row}, "
                f"which the fit has not seen; its levels are {listing(levels)}"
            )
        table[table == -2] = -1
    unchanged = (table == np.arange(len(table))).all()
    return Labels(labels.codes if unchanged else translate(labels.codes, table), levels, labels.name)


def dump_level(level: Any) -> Any:
    """A plain level as JSON data."""
    return {type(level).__name__: CODECS[type(level)][0](level)} if type(level) in CODECS else level


def load_level(saved: Any) -> Any:
    """The inverse of `dump_level`."""
    if not isinstance(saved, dict):
        return saved
    ((tag, value),) = saved.items()
    return {kind.__name__: read for kind, (_, read) in CODECS.items()}[tag](value)
