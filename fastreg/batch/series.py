"""Rolling windows as a cut of the rows. Each group is a series, and each of its rows ends a window."""

import math
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from fastreg.batch.cuts import Responses, without_gaps
from fastreg.batch.fits import Fits
from fastreg.batch.solving import with_redundant
from fastreg.batch.spans import Span, ticks_of
from fastreg.core.errors import DataError
from fastreg.core.status import Status
from fastreg.data.roles import key_labels
from fastreg.data.sample import Sample
from fastreg.data.training import sample_design
from fastreg.estimators.model import Method
from fastreg.formula.spec import Spec
from fastreg.frames.keys import joint_codes
from fastreg.frames.periods import checked_times
from fastreg.kernels.data import grouping
from fastreg.kernels.data.designs import finite_rows
from fastreg.kernels.drivers import rolling, windows

# Each thread holds a few hundred k × k states.
MAX_WINDOW_COLUMNS = 250
# A row is forgotten after this many half-lives, when its weight is 3e-39. That keeps all the weights of a window,
# and their squares, well within the range of float64.
HORIZON = 128
LONGEST_SPAN = 2**63 - 1
NO_TICKS = np.empty(0, np.int64)


class Series(NamedTuple):
    """The input rows in the order of the windows: by series, and within each by time."""

    rows: np.ndarray | None  # None if that is the input's order
    offsets: np.ndarray  # where each series starts in that order, and where the last ends
    times: np.ndarray | None  # the code of each row's time, in that order
    strays: int = 0  # the last rows lack a key or a time, and end no window

    @classmethod
    def of(cls, sample: Sample) -> "Series":
        """Sort the rows by the sample's "by" and "time" labels."""
        ways, time = key_labels(sample), sample.labels.get("time")
        if not ways and time is None:
            return cls(None, np.array([0, sample.nrows]), None)
        codes, count = np.broadcast_to(np.int8(0), sample.nrows), 1
        if ways:
            codes, columns = joint_codes(ways)
            count = len(next(iter(columns.values())))
        times = None if time is None else checked_times(time).codes
        strays = sample.ndropped and (codes < 0 if times is None else (codes < 0) | (times < 0))
        if np.any(strays):
            codes, count = np.where(strays, np.int64(count), codes), count + 1
        rows, offsets = (
            grouping.order(codes, count) if ways or count > 1 else (None, np.array([0, sample.nrows]))
        )
        if time is None:
            return cls(rows, offsets, None, int(np.sum(strays)))
        times = time.codes if rows is None else time.codes[rows]
        if not np.isin(np.flatnonzero(times[1:] < times[:-1]) + 1, offsets).all():
            by_time = grouping.order(np.maximum(time.codes, 0), max(len(time.levels), 1))[0]
            by_time = np.arange(sample.nrows) if by_time is None else by_time
            rows = (
                by_time if (within := grouping.order(codes[by_time], count)[0]) is None else by_time[within]
            )
            times = time.codes[rows]
        return cls(rows, offsets, times, int(np.sum(strays)))

    @property
    def origins(self) -> np.ndarray:
        """Where the series of each row starts."""
        return np.repeat(self.offsets[:-1], np.diff(self.offsets))

    def ties(self) -> np.ndarray | None:
        """The offsets of the runs of rows with one series and one time, or None if each is a single row."""
        if self.times is None:
            return None
        starts = np.ones(len(self.times) + 1, bool)
        np.not_equal(self.times[1:], self.times[:-1], out=starts[1:-1])
        starts[self.offsets] = True
        return None if starts.all() else np.flatnonzero(starts)

    def ends(self) -> np.ndarray:
        """The last row of each row's window."""
        ties = self.ties()
        return np.arange(self.offsets[-1]) if ties is None else np.repeat(ties[1:] - 1, np.diff(ties))

    def in_input(self, positions: np.ndarray) -> np.ndarray:
        """Turn a position for each row, both in this order, into the input's order. −1 stays −1."""
        if self.rows is None:
            return positions
        result = np.empty_like(positions)
        result[self.rows] = np.where(positions < 0, -1, self.rows[positions])
        return result

    def earlier(self) -> np.ndarray:
        """For each input row, the last one of its series at an earlier time, or −1."""
        ties = self.ties()
        first_tied = np.arange(self.offsets[-1]) if ties is None else np.repeat(ties[:-1], np.diff(ties))
        return self.in_input(np.where(first_tied > self.origins, first_tied - 1, -1))


class ByWindow(NamedTuple):
    """The windows of one response, or those of each response in turn."""

    sample: Sample
    series: Series
    responses: Responses | None
    window: int | Span | None
    halflife: float | Span | None
    min_rows: int | None

    def sample_of(self, i: int) -> Sample:
        response, row = divmod(i, self.sample.nrows)
        order = np.arange(self.sample.nrows) if self.series.rows is None else self.series.rows
        last = self.series.ends()[np.flatnonzero(order == row)[0]]
        rows = order[self._first_rows()[last] : last + 1]
        used = rows if self.sample.rows is None else rows[np.isin(rows, self.sample.rows)]
        sample = replace(self.sample, rows=used, ndropped=len(rows) - len(used))
        return sample if self.responses is None else without_gaps(self.responses.sample_of(sample, response))

    def solve(self, method: Method) -> Fits:
        sample, series = self.sample, self.series
        ticks, tick = self._ticks()
        length, span = self._reach(tick, forgets=True)
        forgets = self.halflife is not None and self._forgets(ticks, tick)
        halflife = self.halflife.nanoseconds / tick if isinstance(self.halflife, Span) else self.halflife
        results = rolling.fit(
            sample_design(sample, series.rows),
            series.offsets,
            length,
            0 if forgets else self._min_rows,
            heaviest(sample),
            method.threads,
            min_length=self._min_length,
            first=None if span is None else windows.first_rows(ticks, series.offsets, span, length),
            skips_gaps=sample.missing == "drop",
            halflife=float(halflife or 0),
            clock=ticks if isinstance(self.halflife, Span) else None,
            responses=None if self.responses is None else self.responses.matrix,
        )
        fits = Fits.of(results)
        if forgets:
            self._count_forgotten(fits, method.threads)
        if series.strays:
            strays = self._of_each(np.arange(sample.nrows - series.strays, sample.nrows), ordered=True)
            fits.reject(strays, Status.TOO_FEW_ROWS)
            fits.nobs[strays] = 0
        if series.times is not None and series.ties() is not None:
            fits = fits.take(self._of_each(series.in_input(series.ends())))
        return with_redundant(fits, sample, method.threads)

    @property
    def nresponses(self) -> int:
        return 1 if self.responses is None else len(self.responses.names)

    def _of_each(self, rows: np.ndarray, ordered: bool = False) -> np.ndarray:
        """The fits that end at these input rows, or positions if `ordered`, for each response in turn."""
        rows = self.series.rows[rows] if ordered and self.series.rows is not None else rows
        return (self.sample.nrows * np.arange(self.nresponses)[:, None] + rows).ravel()

    @property
    def _min_length(self) -> int:
        if isinstance(self.window, int) and self.min_rows is None:
            return min(self.window, self.sample.nrows + 1)
        return 0

    @property
    def _min_rows(self) -> int:
        if isinstance(self.window, Span):
            default = len(self.sample.spec.names) + 1
        else:
            default = 1 if self.window is None else (self.window + 1) // 2
        return min(self.min_rows or default, self.sample.nrows + 1)

    def _ticks(self) -> tuple[np.ndarray, int]:
        """Each row's time as a count of ticks, and the nanoseconds in a tick; if any span needs them."""
        if not (isinstance(self.window, Span) or isinstance(self.halflife, Span)):
            return NO_TICKS, 1
        assert self.series.times is not None
        levels, tick = ticks_of(self.sample.labels["time"])
        return levels.take(self.series.times, mode="clip"), tick

    def _reach(self, tick: int, forgets: bool) -> tuple[int, int | None]:
        """The most rows in a window, and the ticks that it must span less than."""
        length, span = self.sample.nrows, None
        for limit, multiple in (self.window, 1), (self.halflife if forgets else None, HORIZON):
            if isinstance(limit, Span):
                span = min(math.ceil(multiple * limit.nanoseconds / tick), span or LONGEST_SPAN)
            elif limit is not None:
                length = math.ceil(min(multiple * limit, length))
        return length, span

    def _forgets(self, ticks: np.ndarray, tick: int) -> bool:
        """Whether some window may hold rows beyond the horizon."""
        (length, span), whole = self._reach(tick, forgets=True), self._reach(tick, forgets=False)
        if span != whole[1] and span is not None and int(ticks.max()) - int(ticks.min()) >= span:
            return True
        return length < min(whole[0], np.diff(self.series.offsets).max())

    def _first_rows(self) -> np.ndarray:
        """The first row of the window that ends at each row, in the order of the series."""
        ticks, tick = self._ticks()
        length, span = self._reach(tick, forgets=False)
        if span is not None:
            return windows.first_rows(ticks, self.series.offsets, span, length)
        return np.maximum(self.series.origins, np.arange(1 - length, self.sample.nrows + 1 - length))

    def _count_forgotten(self, fits: Fits, threads: int | None) -> None:
        """Rows that the kernel forgets still count in `nobs`, and towards `min_rows`."""
        first, order = self._first_rows(), slice(None) if self.series.rows is None else self.series.rows

        def in_windows(values: np.ndarray) -> np.ndarray:
            totals, result = np.append(0, values.cumsum()), np.empty(len(values))
            result[order] = totals[1:] - totals[first]
            return result

        for j in range(self.nresponses):
            sample = self.sample if self.responses is None else self.responses.sample_of(self.sample, j)
            in_use = nobs = finite_rows(sample_design(sample, self.series.rows), threads)
            if (weights := sample.total_weights) is not None:
                nobs = np.where(
                    in_use & (weights[order] > 0), 1 if sample.counts is None else sample.counts[order], 0
                )
            rows = in_windows(in_use)
            fits.nobs[j * sample.nrows :][: sample.nrows] = rows if nobs is in_use else in_windows(nobs)
            fits.reject(j * sample.nrows + np.flatnonzero(rows < self._min_rows), Status.TOO_FEW_ROWS)


def heaviest(sample: Sample) -> float:
    """The largest weight, missing ones aside."""
    return 1.0 if (weights := sample.total_weights) is None else float(np.fmax.reduce(weights))


def check_window_width(spec: Spec) -> None:
    """Refuse a design too wide to solve once for each row."""
    if len(spec.names) > MAX_WINDOW_COLUMNS:
        raise DataError(
            f"the model has {len(spec.names):,} coefficients, and windows allow {MAX_WINDOW_COLUMNS}"
        )
