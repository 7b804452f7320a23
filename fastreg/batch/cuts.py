"""The ways in which a batch cuts its data into fits: by group, by response, or in windows (see windows.py)."""

import re
import sys
from collections.abc import Callable
from dataclasses import replace
from typing import Any, NamedTuple, Protocol

import numpy as np

from fastreg.batch.fits import Fits
from fastreg.batch.solving import completed, settings_of
from fastreg.core.errors import DataError
from fastreg.data.sample import Sample, by_labels, key_labels
from fastreg.data.training import sample_design
from fastreg.estimators.model import Method
from fastreg.frames.columns import as_array, library, read_numeric
from fastreg.frames.factors import objects
from fastreg.frames.frame import Frame, is_frame
from fastreg.frames.keys import Groups, group_rows, joint_codes
from fastreg.kernels.drivers import batch, responses

SHIFT = re.compile(r"(?<![\w.`])(lag|lead|diff)\s*\(")


class Cut(Protocol):
    """The rows of a batch, and which of them each fit has."""

    @property
    def sample(self) -> Sample: ...

    def sample_of(self, i: int) -> Sample:
        """The batch's sample with the rows and the response of fit i."""

    def solve(self, method: Method) -> Fits:
        """Make all the fits."""


class ByGroup(NamedTuple):
    """One fit for each group of rows."""

    sample: Sample
    groups: Groups
    sizes: np.ndarray | None  # each group's input rows, if some were dropped

    @classmethod
    def of(cls, sample: Sample) -> "ByGroup":
        """The groups of the sample's "by" labels."""
        codes, columns = joint_codes(key_labels(sample))
        sizes = np.bincount(codes[codes >= 0]) if sample.ndropped else None
        return cls(sample, group_rows(codes, columns, sample.rows), sizes)

    @property
    def key_columns(self) -> dict[str, np.ndarray]:
        return self.groups.columns

    @property
    def owners(self) -> np.ndarray:
        """The group of each input row, or −1 for one that was dropped."""
        return self.groups.owners(self.sample.nrows)

    def sample_of(self, i: int) -> Sample:
        rows = self.groups.rows_of(i)
        ndropped = 0 if self.sizes is None else int(self.sizes[i]) - len(rows)
        return replace(self.sample, rows=rows, ndropped=ndropped)

    def solve(self, method: Method) -> Fits:
        settings = settings_of(method, self.sample, sample_design(self.sample, self.groups.rows))
        results = batch.fit(settings, self.groups.offsets, method.threads)
        return completed(method, results, self.sample, self.sample_of)


class Responses(NamedTuple):
    """Responses in the columns of a matrix."""

    matrix: np.ndarray
    names: np.ndarray

    def sample_of(self, sample: Sample, j: int) -> Sample:
        """The sample with response j."""
        spec: Any = sample.spec
        name = self.names[j] if isinstance(self.names[j], str) else "y"
        return replace(sample, spec=replace(spec, response=name), response=self.matrix[:, j])


class ByResponse(NamedTuple):
    """One fit for each response, on the same regressors."""

    sample: Sample
    responses: Responses

    @property
    def key_columns(self) -> dict[str, np.ndarray]:
        return {"response": self.responses.names}

    def sample_of(self, i: int) -> Sample:
        return without_gaps(self.responses.sample_of(self.sample, i))

    def solve(self, method: Method) -> Fits:
        sample = self.sample
        settings = settings_of(method, sample, sample_design(sample, sample.rows))
        results = responses.fit(settings, self.responses.matrix, sample.missing == "drop", method.threads)
        return completed(method, results, sample, self.sample_of)


def without_gaps(sample: Sample) -> Sample:
    """Under ``missing="drop"``, the sample without the rows that lack its response."""
    if sample.missing != "drop":
        return sample
    rows = np.arange(sample.nrows) if sample.rows is None else sample.rows
    present = rows[~np.isnan(sample.response[rows])]
    return replace(sample, rows=present, ndropped=sample.ndropped + len(rows) - len(present))


def response_matrix(Y: Any) -> tuple[np.ndarray, np.ndarray]:
    """A column of numbers for each response, and their names."""
    if is_frame(Y):
        frame = Frame(Y)
        names = objects(frame.originals)
        matrix = np.array([read_numeric(frame.column(str(name)), str(name)) for name in names]).T
    else:
        matrix = as_array(Y, "y")
        names = np.arange(matrix.shape[-1] if matrix.ndim else 0)
    if matrix.ndim != 2 or not matrix.shape[1]:
        raise DataError(
            f"y has shape {matrix.shape}; pass by= for groups, or one column of y for each response"
        )
    if matrix.dtype.kind not in "biuf":
        matrix = np.array([read_numeric(column, f"y[:, {j}]") for j, column in enumerate(matrix.T)]).T
    return matrix, names


def read_responses(Y: Any, missing: str | None) -> tuple[Responses, Any]:
    """The responses, and a column of zeros that stands for them while the other columns are read."""
    matrix, names = response_matrix(Y)
    if missing == "raise" and matrix.dtype.kind == "f" and np.isnan(matrix.min(initial=0)):
        row, column = np.argwhere(np.isnan(matrix))[0]
        raise DataError(
            f"response {names[column]} is missing (NaN) in row {row}; "
            'pass missing="drop" to fit each response on its own rows'
        )
    zeros: Any = np.zeros(len(matrix), bool)
    if library(Y) == "pandas":  # Its index is checked against that of X.
        zeros = sys.modules["pandas"].Series(zeros, Y.index)
    return Responses(matrix, names), zeros


def series_roles(formula: Any, by: Any, unit: Any = None) -> dict[str, Any]:
    """The roles of `by`. Unless there is a `unit`, a formula's lags stay within each group."""
    roles = by_labels(by)
    if roles and unit is None and isinstance(formula, str) and SHIFT.search(formula):
        if len(roles) > 1:
            raise ValueError("lags need one column that names each series: pass it as by=, or as unit=")
        roles["unit"] = roles["by"]
    return roles


def read_stack(X: np.ndarray, y: Any, columns: dict[str, Any], read: Callable[..., Sample]) -> ByGroup:
    """A stack of designs. y and the keywords' `columns` have a row for each design, or one row for all."""
    count, nrows, width = X.shape

    def flat(values: Any, name: str) -> np.ndarray:
        values = as_array(values, name)
        if values.shape not in ((count, nrows), (nrows,)):
            raise DataError(
                f"a stack X of shape {X.shape} needs {name} of shape {(count, nrows)} or {(nrows,)}, "
                f"not {values.shape}"
            )
        return (values if values.ndim == 2 else np.broadcast_to(values, (count, nrows))).reshape(-1)

    columns = {name: flat(values, name) for name, values in columns.items() if values is not None}
    sample = read(X.reshape(count * nrows, width), flat(y, "y"), **columns)
    offsets = np.arange(count + 1) * nrows
    offsets = offsets if sample.rows is None else np.searchsorted(sample.rows, offsets)
    sizes = np.full(count, nrows) if sample.ndropped else None
    return ByGroup(sample, Groups({"key": np.arange(count)}, sample.rows, offsets), sizes)
