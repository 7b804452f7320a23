"""Covariances for rows that have a time: Newey and West's within units, and Driscoll and Kraay's.

The periods are the distinct times of the rows in use, in order, so a weekend leaves no gap. A unit that lacks
one of those periods does have a gap there.
"""

import numpy as np

from fastreg.core.errors import DataError
from fastreg.data.training import Source, Training
from fastreg.estimators.covariance import Covariance
from fastreg.estimators.estimate import Estimate
from fastreg.frames.factors import Declared, Labels
from fastreg.frames.levels import plain
from fastreg.frames.periods import refuse_repeat
from fastreg.inference.serial import Window
from fastreg.inference.totals import score_totals
from fastreg.kernels.scores import meat
from fastreg.kernels.scores.corrections import cluster_factor, usual_lags


def driscoll_kraay(estimate: Estimate, source: Source, lags: int | None) -> Covariance:
    """Newey and West's estimator on each period's sum of scores, which allows any correlation across units."""
    if isinstance(source, Training):
        time = _ordered_time(source)
        sums = meat.scores(source.design, estimate.solution, time.codes, len(time.levels), source.threads)
    else:
        (totals,) = score_totals(estimate.solution, source, ["time"])
        _refuse_text(totals.name, list(totals.places))
        sums = totals.sums[[totals.places[time] for time in sorted(totals.places)]]  # type: ignore[type-var]
    lags = _checked_lags(lags, len(sums), int(len(sums) ** 0.25))
    window = Window(estimate.solution, lags)
    window.push(sums.T.copy())
    return window.covariance("DK", "Driscoll–Kraay", _correction(estimate, len(sums)), len(sums) - 1)


def panel_newey_west(estimate: Estimate, rows: Training, lags: int | None) -> Covariance:
    """Lags by time, within each unit if there are units."""
    time, unit = _ordered_time(rows), rows.sample.labels.get("unit")
    periods = len(time.levels)
    lags = _checked_lags(lags, periods, usual_lags(periods) if unit is None else int(periods**0.25))
    order, positions = _timeline(rows, time, unit, lags)
    in_order = rows if np.array_equal(order, rows.rows) else rows.restricted(order)
    window = Window(estimate.solution, lags)
    window.read_spaced(in_order, positions)
    title, df = ("HAC", None) if unit is None else (f"HAC within {unit.name}", periods - 1)
    return window.covariance("HAC", title, _correction(estimate, periods), df)


def _timeline(rows: Training, time: Labels, unit: Labels | None, lags: int) -> tuple[np.ndarray, np.ndarray]:
    """The observations by unit and time, and their positions on one line, where no lag joins two units."""
    order = rows.observed
    cells = time.codes[order].astype(np.int64)
    if unit is not None:
        cells += unit.codes[order] * np.int64(len(time.levels) + lags)
    if (cells[1:] < cells[:-1]).any():
        sorter = np.argsort(cells)
        order, cells = order[sorter], cells[sorter]
    steps = np.diff(cells, prepend=cells[0] - 1)
    if not steps.all():
        second = int(steps.argmin())
        refuse_repeat(time, unit, *sorted(order[second - 1 : second + 1]))
    counts = rows.sample.counts
    if counts is not None and (repeated := counts[order] > 1).any():
        raise DataError(
            f"row {order[repeated.argmax()]} has a count above 1, but HAC takes one observation for each unit "
            'and period; use vcov="DK", or cluster by unit'
        )
    return order, np.cumsum(np.minimum(steps, lags + 1)) - 1


def _ordered_time(rows: Training) -> Labels:
    time = rows.sample.labels["time"]
    if time.levels.dtype.kind in "OUS" and not isinstance(time, Declared):
        _refuse_text(time.name, time.levels.tolist())
    return time


def _refuse_text(name: str, times: list[object]) -> None:
    for time in times:
        if isinstance(time, str | bytes):
            raise DataError(
                f"the time {name!r} holds text such as {plain(time)!r}, which has no certain order; "
                "convert it to dates, or number the periods"
            )


def _checked_lags(lags: int | None, periods: int, default: int) -> int:
    if periods < 2:
        raise DataError("time= has a single value in the rows used; this covariance needs many periods")
    if lags is not None and lags >= periods:
        raise DataError(f"lags is {lags}, but there are only {periods:,} periods")
    return default if lags is None else lags


def _correction(estimate: Estimate, periods: int) -> float:
    """The periods count as clusters."""
    return cluster_factor(periods, estimate.nobs, estimate.nobs - estimate.df_resid)
