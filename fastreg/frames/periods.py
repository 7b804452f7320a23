"""Times as whole periods, and the row that lies some periods earlier in the same unit."""

import re
from typing import NamedTuple

import numpy as np

from fastreg.core.errors import DataError
from fastreg.frames.factors import Labels, compact
from fastreg.frames.levels import level_name, listing, plain
from fastreg.frames.times import wall_clock

# A table of every unit and period is used while it has at most this many cells for each row.
CELLS_PER_ROW = 8
# A year, and then a separator, a month or the end.
YEAR_FIRST = re.compile(r"\d{4}(\D|$)|(1[6-9]|2[01])\d\d(0[1-9]|1[0-2])")


class Step(NamedTuple):
    """The length of one period: `size` of a NumPy time unit, or of plain numbers if `unit` is empty."""

    size: int
    unit: str = ""


def checked_times(times: Labels) -> Labels:
    """Text is in time order only if its categories say so, or if it is written like an ISO date."""
    text = (
        [level for level in times.levels if isinstance(level, str)] if times.levels.dtype.kind in "OU" else []
    )
    if text and text == sorted(text):
        shapes = {re.sub(r"\d", "0", level) for level in text}
        dated = len(shapes) == 1 and all(map(YEAR_FIRST.match, text))
        if not dated and (np.diff(times.codes[times.codes >= 0]) < 0).any():
            raise DataError(
                f"the time column {times.name!r} holds text ({listing(text)}), whose sorted order may not be "
                "that of time; convert it to numbers or dates"
            )
    return times


def _whole_numbers(time: Labels) -> np.ndarray:
    levels = time.levels
    if levels.dtype.kind == "O" and all(hasattr(level, "ordinal") for level in levels):  # pandas' periods
        return np.array([level.ordinal for level in levels], np.int64)
    if levels.dtype.kind == "O" and all(type(plain(level)) is int for level in levels):
        levels = np.array(list(map(plain, levels)))
    if levels.dtype.kind in "iuf" and (np.abs(levels) < 2**62).all() and (levels == np.floor(levels)).all():
        return levels.astype(np.int64)
    raise DataError(
        f"time= must hold whole numbers or dates, but {time.name!r} holds values such as "
        f"{plain(levels[-1])!r}; convert it to dates, or number the periods"
    )


def _ticks(time: Labels, unit: str | None) -> tuple[np.ndarray, str]:
    """Each level as a count of `unit`: by default the longest of which no two levels share one."""
    clock = wall_clock(time.levels)
    if clock is None:
        return _whole_numbers(time), ""
    local, instants = clock
    for candidate in [unit] if unit else ["M", "D"] * (local.dtype.kind == "M"):
        # Months and days vary in length, so they are counted on the local calendar.
        ticks = (local if candidate in "MD" else instants).astype(f"{local.dtype.kind}8[{candidate}]")
        if unit or (len(np.unique(ticks)) == len(ticks) and (candidate == "D" or not _weekly(local))):
            return ticks.astype(np.int64), candidate
    return instants.astype(np.int64), np.datetime_data(instants.dtype)[0]


def _weekly(times: np.ndarray) -> bool:
    """Whether dates in different months go by weeks or days, as every sixth Monday does, and not by months."""
    days = times.astype("M8[D]")
    same_day = any(
        len(np.unique(day - day.astype("M8[M]"))) == 1 for day in (days, days + np.timedelta64(1, "D"))
    )
    return not same_day and np.gcd.reduce((days - days[0]).astype(np.int64)) > 7


def periods(time: Labels, step: Step | None = None) -> tuple[np.ndarray, Step]:
    """The period of each level of `time`, from 0, and the length of a period.

    Unless `step` gives that length, it is the longest one that divides every interval.
    """
    ticks, unit = _ticks(time, step.unit if step else None)
    ticks = ticks - ticks.min() if len(ticks) else ticks
    step = step or Step(int(np.gcd.reduce(ticks)) or 1, unit)
    if unit != step.unit or (ticks % step.size).any() or len(np.unique(ticks)) < len(ticks):
        raise DataError(f"the times in {time.name!r} are not whole periods apart, as those of the fit were")
    return ticks // step.size, step


class Timeline:
    """Finds rows by unit and period. A row that lacks either has no neighbours, and is no row's neighbour."""

    def __init__(self, time: Labels, unit: Labels | None, step: Step | None = None) -> None:
        time = compact(time)
        self.periods, self.step = periods(time, step)
        self.times = time.codes
        self.known = time.codes >= 0 if unit is None else (time.codes >= 0) & (unit.codes >= 0)
        self.starts = 0 if unit is None else unit.codes.astype(np.int64) * len(self.periods)
        rows = np.flatnonzero(self.known)
        cells = (self.starts + time.codes.astype(np.int64))[rows]
        count = len(self.periods) * (1 if unit is None else len(unit.levels))
        # The cells that occur, if a table of all would be too large.
        self.cells = np.unique(cells) if count > CELLS_PER_ROW * len(rows) else None
        places = cells if self.cells is None else np.searchsorted(self.cells, cells)
        self.row_at = np.full((count if self.cells is None else len(self.cells)) + 1, -1)
        self.row_at[places] = rows
        if (repeated := self.row_at[places] != rows).any():
            first = repeated.argmax()
            refuse_repeat(time, unit, rows[first], self.row_at[places[first]])

    def earlier(self, lag: int) -> np.ndarray:
        """For each row, the row of its unit `lag` periods before, or −1."""
        code_of = {period: code for code, period in enumerate(self.periods.tolist())}
        times = np.array([*(code_of.get(period - lag, -1) for period in code_of), -1])[self.times]
        places = np.where(self.known & (times >= 0), self.starts + times, -1)
        if self.cells is not None:
            found = np.searchsorted(self.cells, places)
            places = np.where(np.append(self.cells, -1)[found] == places, found, -1)
        return self.row_at[places]


def refuse_repeat(time: Labels, unit: Labels | None, first: int, second: int) -> None:
    """Name two rows that have one unit and one time."""
    keys = [way for way in (unit, time) if way is not None]
    shared = " and ".join(f"{way.name} = {level_name(plain(way.levels[way.codes[first]]))}" for way in keys)
    advice = "pass unit= for a panel" if unit is None else "a unit may have one row in each period"
    raise DataError(f"rows {first} and {second} both have {shared}; {advice}")
