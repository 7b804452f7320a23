"""Times as labels. A time is its instant, whatever its zone, its unit or its library."""

import datetime
import functools
from dataclasses import dataclass
from typing import Any

import numpy as np


@functools.total_ordering
@dataclass(frozen=True, repr=False)
class FineTime:
    """A time or a duration that is no whole microsecond, which Python's own types cannot hold."""

    coarse: Any  # a datetime or a timedelta, rounded down
    nanoseconds: int  # from 1 to 999

    def __lt__(self, other: Any) -> bool:
        rest = other.nanoseconds if isinstance(other, FineTime) else 0
        return (self.coarse, self.nanoseconds) < (other.coarse if rest else other, rest)

    def __repr__(self) -> str:
        """As pandas prints it."""
        if isinstance(self.coarse, datetime.timedelta):
            days, clock = self.coarse.days, datetime.datetime.min + self.coarse % datetime.timedelta(1)
            return f"{days} days {'+' * (days < 0)}{clock:%H:%M:%S.%f}{self.nanoseconds:03}"
        text = self.coarse.isoformat(" ", "microseconds")
        return f"{text[:26]}{self.nanoseconds:03}{text[26:]}"

    def spellings(self) -> tuple[str, ...]:
        """The texts that stand for this time in a fit that was saved in format 1."""
        zoned = getattr(self.coarse, "tzinfo", None)
        return (repr(self),) if zoned else (repr(self), str(_to_numpy(self)))


TIMES = (datetime.date, datetime.timedelta, np.datetime64, np.timedelta64, FineTime)


def with_nanoseconds(coarse: Any, nanoseconds: int) -> Any:
    """A plain time, or a `FineTime` a little after it."""
    return FineTime(coarse, nanoseconds) if nanoseconds else coarse


def plain_time(value: Any) -> Any:
    """One of `TIMES` as a datetime, a timedelta or a `FineTime`, equal to another only at the same instant."""
    if isinstance(value, np.datetime64 | np.timedelta64):
        coarse = value.astype(f"{value.dtype.kind}8[us]")
        nanoseconds, rest = divmod(value - coarse, np.timedelta64(1, "ns")) if coarse != value else (0, 0)
        held = isinstance(coarse.item(), TIMES) and not rest  # a datetime ends with the year 9999
        return with_nanoseconds(coarse.item(), int(nanoseconds)) if held else str(value)
    if isinstance(value, datetime.datetime):
        # Python takes the two 01:30s of the night when clocks go back as equal, unless the offsets are fixed.
        zone = None if (offset := value.utcoffset()) is None else datetime.timezone(offset)
        day = value.year, value.month, value.day
        coarse = datetime.datetime(*day, value.hour, value.minute, value.second, value.microsecond, zone)
        return with_nanoseconds(coarse, getattr(value, "nanosecond", 0))
    if isinstance(value, datetime.timedelta):
        coarse = datetime.timedelta(value.days, value.seconds, value.microseconds)
        return with_nanoseconds(coarse, getattr(value, "nanoseconds", 0))
    return value if isinstance(value, FineTime) else datetime.datetime(value.year, value.month, value.day)


def _to_numpy(time: Any, utc: bool = False) -> Any:
    """A plain time on its local clock, or on that of Greenwich."""
    if isinstance(time, FineTime):
        return _to_numpy(time.coarse, utc) + np.timedelta64(time.nanoseconds, "ns")
    if isinstance(time, datetime.timedelta):
        return np.timedelta64(time)
    return np.datetime64(
        (time.astimezone(datetime.UTC) if utc and time.tzinfo else time).replace(tzinfo=None)
    )


def wall_clock(levels: np.ndarray) -> tuple[np.ndarray, np.ndarray] | None:
    """Levels as NumPy's times, as the local clock reads and as instants; or None if they are not times."""
    if levels.dtype.kind in "Mm":
        return levels, levels
    if not len(levels) or not all(isinstance(level, TIMES) for level in levels):
        return None
    times = list(map(plain_time, levels))
    return np.array([_to_numpy(time) for time in times]), np.array([_to_numpy(time, True) for time in times])
