"""The user's arguments as one sample: column descriptors, response, weights, labels and kept rows."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from fastreg.design.arrays import ArraySpec, array_spec, read_design
from fastreg.design.blocks import Block, Coded, Product
from fastreg.design.columns import Column, missing_rows, numeric
from fastreg.design.factors import Labels, compact, factorize
from fastreg.design.frames import Frame
from fastreg.design.screening import complete_rows, first_row, observed_rows, raise_negative, raise_nonfinite
from fastreg.design.spec import Spec
from fastreg.errors import DataError

# A row without one of these labels is missing data. Any other label must be present.
DROPPABLE = ("absorb", "by")

NO_LABELS: Mapping[str, Labels] = {}


@dataclass(slots=True, eq=False)
class Sample:
    """The data of one fit. Every array has `nrows` rows, of which `rows` are used."""

    spec: Spec
    blocks: list[Block]  # in column order, without the intercept
    nrows: int
    response: np.ndarray
    missing: str  # "drop", "raise" or "keep"
    labels: Mapping[str, Labels]  # by keyword; the code is -1 only outside `rows`
    weights: np.ndarray | None = None
    rows: np.ndarray | None = None  # int64 positions, or None for all
    ndropped: int = 0
    index: Any = None  # the pandas index of the input rows
    sources: Mapping[str, Column] | None = None  # a formula's inputs, the response's among them

    @property
    def columns(self) -> Mapping[str, Column]:
        """The source column of each of the spec's variables."""
        if isinstance(self.spec, ArraySpec):
            return self.spec.split(self.blocks)
        assert self.sources is not None
        return {name: self.sources[name] for name in self.spec.variables}

    def without_nonfinite(self) -> "Sample | None":
        """Find out why a pass met a non-finite value or a negative weight.

        Returns the sample without its missing rows under ``missing="drop"``, or None if nothing is
        wrong with the rows in use. Any other fault raises a `DataError` that names column and row.
        """
        keep = complete_rows(self._inputs(), self.missing)
        if self.rows is not None:
            used = np.zeros(self.nrows, bool)
            used[self.rows] = True
            keep = used if keep is None else keep & used
        raise_nonfinite(self._inputs(), keep)
        if self.weights is not None:
            raise_negative(self.weights, keep)
        if self.sources is not None:
            raise_nonfinite(self._derived(), keep)
        before = self.nrows if self.rows is None else len(self.rows)
        if keep is None or keep.sum() == before:
            observed_rows(keep, self.weights)
            return None
        return _restrict(self, keep, self.ndropped + before - int(keep.sum()))

    def _inputs(self) -> Iterator[tuple[str, Column]]:
        if self.sources is None:
            yield self.spec.response, self.response
        yield from (self.columns if self.sources is None else self.sources).items()
        if self.weights is not None:
            yield "weights", self.weights

    def _derived(self) -> Iterator[tuple[str, Column]]:
        yield self.spec.response, self.response
        position = int(self.spec.intercept)
        for block in self.blocks:
            factors = block.factors if isinstance(block, Product | Coded) else (block,)
            values = np.ones(1)
            with np.errstate(all="ignore"):
                for factor in factors:
                    values = values * factor
            if isinstance(block, Coded):
                yield next(term.name for term in self.spec.terms if position in term.columns), values
            else:
                yield self.spec.names[position], values
            position += block.width if isinstance(block, Coded) else 1


def prepare(
    first: Any,
    second: Any = None,
    *,
    data: Any = None,
    intercept: bool = True,
    missing: str | None = None,
    weights: Any = None,
    labels: Mapping[str, Any] | None = None,
    binary: bool = False,
    batch: bool = False,
) -> Sample:
    """Read ``(X, y)``, ``(formula, data)`` or ``(a formula's spec, data)``.

    Plain float columns are not scanned unless something is learned from the rows: a pass that meets a
    non-finite value calls `Sample.without_nonfinite`.

    `labels` maps keywords such as "cluster" to columns or names, and None stands for no column.
    `binary` admits a response with two labels, of which the second is the success. `batch` leaves
    infinities and negative weights in place, keeps labels whose rows are all dropped, settles missing
    rows at once, and admits ``missing="keep"``, which leaves them in place as NaN or the code -1.
    """
    if (
        type(first) is np.ndarray
        and type(second) is np.ndarray
        and weights is missing is data is None
        and not (labels or batch)
        and type(intercept) is bool
        and first.ndim == 2
        and second.ndim == 1
        and first.dtype.kind in "fiub"
        and second.dtype.kind in "fiub"
    ):
        nrows, width = first.shape
        if nrows == len(second) and nrows and width:
            return Sample(array_spec(width, intercept), [first], nrows, second, "raise", NO_LABELS)

    if missing not in (None, "drop", "raise") and not (batch and missing == "keep"):
        raise ValueError(f'missing must be "drop" or "raise", not {missing!r}')
    if not isinstance(intercept, bool | np.bool_):
        raise TypeError(f"intercept must be True or False, not {intercept!r}")
    return _from_arrays(
        first, second, data, bool(intercept), missing or "raise", weights, labels, binary, batch
    )


def _from_arrays(
    X: Any,
    y: Any,
    data: Any,
    intercept: bool,
    missing: str,
    weights: Any,
    labels: Mapping[str, Any] | None,
    binary: bool,
    batch: bool,
) -> Sample:
    if y is None:
        raise TypeError("the response is missing: pass (X, y) or (formula, data)")
    if isinstance(y, str) and data is None:
        raise TypeError(f"y is the text {y!r}: pass (X, y) with y a column of values, or (formula, data)")
    name = y if isinstance(y, str) else getattr(y, "name", None)
    name = name if isinstance(name, str) and name else "y"
    frame = Frame({})
    spec, blocks = read_design(X, intercept, name, frame)
    if data is not None:
        nrows, frame = frame.nrows, Frame(data)
        frame.align(X, nrows or 0, "X")
    response = _response(frame.argument(y, "y")[0], name, binary)
    weights, found = _keywords(frame, weights, labels)
    sample = Sample(spec, blocks, len(response), response, missing, found, weights, index=frame.index)
    keep = None
    if batch or any(missing_rows(column) is not None for column in found.values()):
        keep = complete_rows([*sample._inputs(), *_droppable(found)], missing)
    return _finish(sample, keep, batch)


def _response(column: Column, name: str, binary: bool) -> np.ndarray:
    if binary and isinstance(column, Labels) and any(isinstance(level, str) for level in column.levels[:1]):
        codes, levels, _ = column if len(column.levels) == 2 else compact(column)
        if len(levels) != 2:
            raise DataError(
                f"the response {name!r} must have two values, but has {len(levels)}; code it as 0/1"
            )
        return np.array([0.0, 1.0, np.nan])[codes]
    return numeric(column, name)


def _keywords(
    frame: Frame, weights: Any, labels: Mapping[str, Any] | None
) -> tuple[np.ndarray | None, dict[str, Labels]]:
    if weights is not None:
        weights = numeric(*frame.argument(weights, "weights"))
    found = {}
    for keyword, values in (labels or {}).items():
        if values is not None:
            column, name = frame.argument(values, keyword)
            found[keyword] = factorize(column, name)._replace(name=name)
    if not frame.nrows:
        raise DataError("the data has no rows")
    return weights, found


def _droppable(labels: Mapping[str, Labels]) -> list[tuple[str, Column]]:
    return [(column.name, column) for keyword, column in labels.items() if keyword in DROPPABLE]


def _finish(sample: Sample, keep: np.ndarray | None, batch: bool) -> Sample:
    """Check the labels of the kept rows, and apply the mask."""
    for keyword, column in sample.labels.items():
        gaps = missing_rows(column)
        row = None if gaps is None else first_row(gaps, keep)
        if row is not None:
            raise DataError(
                f"the {keyword} label {column.name!r} is missing in row {row}; fix or drop that row"
            )
    ndropped = 0 if keep is None else sample.nrows - int(keep.sum())
    if batch:
        sample.labels = {keyword: compact(column) for keyword, column in sample.labels.items()}
        if keep is not None and sample.missing != "keep":
            sample.rows, sample.ndropped = np.flatnonzero(keep), ndropped
        return sample
    if keep is None and not sample.labels and (sample.weights is None or sample.sources is None):
        return sample
    return _restrict(sample, keep, ndropped)


def _restrict(sample: Sample, keep: np.ndarray | None, ndropped: int) -> Sample:
    """The sample on the rows of a mask, with only the labels that those rows have."""
    observed = observed_rows(keep, sample.weights)
    labels = {keyword: compact(column, observed) for keyword, column in sample.labels.items()}
    if observed is not keep:
        # A row of weight 0 stays and gets a fitted value, unless its level has vanished.
        for column in (*labels.values(), *sample.blocks):
            if isinstance(column, Labels | Coded) and column.codes.min() < 0:
                keep = column.codes >= 0 if keep is None else keep & (column.codes >= 0)
    return replace(
        sample, labels=labels, rows=None if keep is None else np.flatnonzero(keep), ndropped=ndropped
    )
