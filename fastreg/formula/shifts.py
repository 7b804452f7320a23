"""Lags, leads and differences. Each is a variable of its own, computed from the data when that is read."""

from collections.abc import Callable, Iterable, Mapping
from typing import Any, NamedTuple

import numpy as np

from fastreg.core.errors import DataError, FormulaError
from fastreg.formula.expressions import bind, evaluate
from fastreg.formula.parser import Formula, columns_behind
from fastreg.formula.syntax import Node, names_in
from fastreg.frames.columns import Column, is_temporal, missing_rows
from fastreg.frames.factors import Labels, factorize
from fastreg.frames.frame import Frame
from fastreg.frames.periods import Step, Timeline
from fastreg.frames.screening import raise_nonfinite


class Panel(NamedTuple):
    """What a fit remembers so as to take the same lags in new data."""

    time: str
    unit: str | None
    step: Step

    def to_list(self) -> list[Any]:
        return [
            self.time,
            self.unit,
            str(self.step.size),
            self.step.unit,
        ]  # nanoseconds outgrow JSON's numbers

    @classmethod
    def from_list(cls, saved: list[Any]) -> "Panel":
        time, unit, size, tick = saved
        return cls(time, unit, Step(int(size), tick))

    def timeline(self, read: Callable[[str], Column]) -> Timeline:
        unit = None if self.unit is None else factorize(read(self.unit), self.unit)
        return Timeline(factorize(read(self.time), self.time), unit, self.step)


def read_shifted(
    parsed: Formula, frame: Frame, time: Labels | None, unit: Labels | None, known: Panel | None
) -> tuple[dict[str, Column], Panel]:
    """The inputs of a formula with lags, for fitting. `known` is the panel of a spec that is used again."""
    if time is not None:
        timeline = Timeline(time, unit, known.step if known else None)
        known = Panel(time.name, None if unit is None else unit.name, timeline.step)
    elif known:
        timeline = known.timeline(frame.column)
    else:
        raise FormulaError(
            f"{next(iter(parsed.shifts))} needs to know the periods; pass time=, and unit= for a panel"
        )
    stored = _stored(parsed.inputs, parsed.shifts, ())
    columns = _with_shifts(
        parsed.shifts, {name: frame.column(name) for name in stored}, timeline, strict=True
    )
    return {name: columns[name] for name in parsed.inputs}, known


def select_shifted(
    shifts: Mapping[str, Node], variables: Iterable[str], frame: Frame, panel: Panel
) -> tuple[dict[str, Column], int]:
    """New data. A lag is the column that is named like it, or else is taken within the new rows."""
    absent = [name for name in variables if name in shifts and name not in frame.keys]
    if not absent:
        return frame.select(variables)
    keys = [panel.time] if panel.unit is None else [panel.unit, panel.time]
    stored = [*_stored(variables, shifts, frame.keys), *keys]
    if lacking := [name for name in stored if name not in frame.keys]:
        raise DataError(
            f"the new data has no column {lacking[0]!r}; give {', '.join(map(repr, dict.fromkeys(stored)))} "
            f"with the earlier rows too, or give a column named {absent[0]!r}"
        )
    columns, nrows = frame.select(stored)
    columns = _with_shifts(shifts, columns, panel.timeline(columns.__getitem__), strict=False)
    return {name: columns[name] for name in variables}, nrows


def _stored(variables: Iterable[str], shifts: Mapping[str, Node], given: Iterable[str]) -> tuple[str, ...]:
    return columns_behind(variables, {name: node for name, node in shifts.items() if name not in given})


def _with_shifts(
    shifts: Mapping[str, Node], columns: dict[str, Column], timeline: Timeline, strict: bool
) -> dict[str, Column]:
    """Add each shift whose inputs are there. If `strict`, a value that a transform leaves undefined is refused."""
    for name, shift in shifts.items():
        node, inputs = bind(shift.args[0], {}), names_in(shift)
        if name in columns or not columns.keys() >= set(inputs):
            continue
        rows = timeline.earlier(shift.value)
        column = columns[node.value] if node.op == "name" else None
        if shift.op == "lag" and column is not None and (labels := _as_labels(column, name)):
            columns[name] = labels._replace(codes=np.append(labels.codes, -1)[rows], name=name)
            continue
        values = np.append(evaluate(node, columns, len(rows)), np.float32(np.nan))  # the row −1 finds the NaN
        if strict and not np.isfinite(values[:-1]).all():
            _refuse_undefined(name, values[:-1], rows, [columns[own] for own in inputs], shift.op == "diff")
        with np.errstate(invalid="ignore"):
            columns[name] = (
                values[rows] if shift.op == "lag" else values[:-1].astype(np.float64) - values[rows]
            )
    return columns


def _as_labels(column: Column, name: str) -> Labels | None:
    """A column whose lag must stay a factor, or stay exact."""
    if isinstance(column, Labels):
        return column
    return factorize(column, name) if column.dtype.kind == "b" or is_temporal(column) else None


def _refuse_undefined(
    name: str, values: np.ndarray, rows: np.ndarray, inputs: list[Column], own: bool
) -> None:
    """As log(−1) would pass for a missing value once it is lagged. A difference reads its `own` row too."""
    read = rows >= 0 if own else np.zeros(len(rows), bool)
    read[rows[rows >= 0]] = True
    for gaps in map(missing_rows, inputs):
        read &= True if gaps is None else ~gaps
    raise_nonfinite([(name, values)], read)
