"""What a formula asks of its source columns: their names, their gaps, and a response's outcomes."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import numpy as np

from fastreg.core.errors import DataError, FormulaError
from fastreg.formula.expressions import bind, evaluate
from fastreg.formula.habits import column_advice
from fastreg.formula.parser import Formula
from fastreg.formula.syntax import Node, walk
from fastreg.frames.columns import Column, is_temporal, length, missing_rows
from fastreg.frames.factors import Declared, Labels, compact, objects
from fastreg.frames.frame import Frame
from fastreg.frames.levels import listing, plain, recode
from fastreg.frames.spelling import check_labels


def require_columns(names: Iterable[str], frame: Frame) -> None:
    """Refuse a name that the data does not have."""
    for name in names:
        if name not in frame.keys:
            raise FormulaError(f"the data has no column {name!r}; {column_advice(name, frame.keys)}")


def refuse_learners(parsed: Formula, reason: str) -> None:
    """Refuse a formula that learns from all the rows, where they are not all at hand for this `reason`."""
    for node, label in parsed.learners.items():
        advice = "use fixed constants, as in I((x - 10) / 2), or poly(x, 2, raw=True)"
        if node.op in ("bs", "ns"):
            advice = f"fix the knots, as in {node.op}(x, knots=[10, 20], Boundary.knots=[0, 40])"
        raise FormulaError(f"{label} learns from all the rows, but {reason}; {advice}")


def check_streamable(parsed: Formula) -> None:
    """Refuse a formula that a stream cannot compute."""
    reason = "a stream sees one chunk at a time"
    refuse_learners(parsed, reason)
    for label in parsed.shifts:
        raise FormulaError(f"{label} reads other rows, but {reason}; compute it in the data first")
    for atom in parsed.atoms:
        if atom.coding == "sum":
            raise FormulaError(f"Sum coding needs every level, but {reason}; write C({atom.label})")


def needed_values(parsed: Formula, columns: Mapping[str, Column]) -> Mapping[str, Column]:
    """The columns to look for gaps in. A value that only the other branch of an ifelse() reads is not missed."""
    if not parsed.branches:
        return columns
    screened = dict(columns)
    for name, column in columns.items():
        if (gaps := missing_rows(column)) is None:
            continue
        needed = np.zeros(len(gaps), bool)
        for atom in parsed.all_atoms:
            for rows in _rows_reading(name, atom.node, columns, np.True_):
                needed |= rows
        if isinstance(column, Labels):
            screened[name] = column._replace(codes=np.where(needed, column.codes, 0))
        elif column.dtype.kind == "f":
            screened[name] = np.where(gaps & ~needed, 0, column)
    return screened


def _rows_reading(name: str, node: Node, columns: Mapping[str, Column], rows: Any) -> Iterator[Any]:
    if node.op in ("name", "is") and node.value == name:
        yield rows
    masks = [rows] * len(node.args)
    if node.op == "ifelse" and not any(part.op in ("center", "scale") for part in walk(node.args[0])):
        condition = evaluate(bind(node.args[0], {}), columns, length(columns[name]))
        masks[1:] = rows & (condition != 0), rows & (condition == 0)
    for argument, mask in zip(node.args, masks, strict=True):
        yield from _rows_reading(name, argument, columns, mask)


def code_outcomes(column: Column, name: str, known: tuple[Any, ...] = ()) -> tuple[Column, tuple[Any, ...]]:
    """A binary response as numbers, and the labels that became 0 and 1 if it held text or categories."""
    if not isinstance(column, Labels) or is_temporal(column):
        return column, ()
    labels = column._replace(name=name)
    if not known:
        present = labels if len(labels.levels) == 2 else compact(labels)
        texts = any(isinstance(level, str | bytes) for level in present.levels[:2])
        coded = isinstance(column, Declared) and len(present.levels) == 2 and set(present.levels) != {0, 1}
        if not (texts or coded):
            return column, ()
        check_labels(labels)
        if len(present.levels) != 2:
            raise DataError(
                f"the response {name!r} must be 0/1 or have two levels, but holds {listing(present.levels)}; "
                f"compare it with the success, as in I({name} == {plain(present.levels[-1])!r})"
            )
        known = tuple(map(plain, present.levels))
    codes = recode(labels, {known[0]: 0, known[1]: 1}, objects(known)).codes
    return Labels(codes, np.array([0.0, 1.0]), name), known
