"""The result of rolling windows."""

from __future__ import annotations

from functools import cached_property
from typing import Any

import numpy as np

from fastreg.batch.fits import predictor
from fastreg.batch.result import BatchResult
from fastreg.batch.series import ByWindow
from fastreg.core.errors import DataError
from fastreg.core.named import frozen
from fastreg.core.status import Status
from fastreg.data.training import sample_design
from fastreg.estimators.model import Method
from fastreg.frames.factors import Labels
from fastreg.frames.levels import listing, plain


class WindowResult(BatchResult):
    """A batch in which row i of every array belongs to the window that ends at input row i.

    With r responses each array has one more axis, after the rows: ``params["x"]`` is (n, r), as the responses are.
    """

    @classmethod
    def of(cls, method: Method, cut: ByWindow) -> WindowResult:
        """Fit the windows. Their keys are the labels of the rows' series and times, and the responses' names."""
        labels = cut.sample.labels
        keys: dict[str, Any] = {role: labels[role] for role in sorted(labels) if role != "unit"}
        if cut.responses is not None:
            keys["response"] = cut.responses.names
        return cls(method, cut.sample.spec, cut.solve(method), keys, "windows", cut)

    @property
    def responses(self) -> np.ndarray | None:
        """The names or positions of the responses, if there are several."""
        return self._keys.get("response")

    def _shaped(self, values: np.ndarray) -> np.ndarray:
        if self.responses is None:
            return frozen(values)
        return frozen(values).reshape(len(self.responses), -1, *values.shape[1:]).swapaxes(0, 1)

    def _flat(self, values: np.ndarray) -> np.ndarray:
        values = np.asarray(values)
        return values if self.responses is None else values.swapaxes(0, 1).reshape(-1, *values.shape[2:])

    @cached_property
    def keys(self) -> np.ndarray:
        """The positions of the input rows."""
        return np.arange(len(self))

    @property
    def _key_columns(self) -> dict[str, np.ndarray]:
        if self.responses is None:
            return {"row": self.keys}
        return {
            "row": np.tile(self.keys, len(self.responses)),
            "response": np.repeat(self.responses, len(self)),
        }

    @property
    def _label_columns(self) -> dict[str, np.ndarray]:
        columns = self._key_columns
        for labels in self._keys.values():
            if isinstance(labels, Labels):
                name = labels.name if labels.name not in columns else f"{labels.name}{len(columns) + 1}"
                columns[name] = np.tile(_values(labels), len(self._fits.status) // len(self))
        return columns

    @property
    def times(self) -> np.ndarray | None:
        """Each input row's time, if there is a `time=`."""
        return _values(self._keys["time"]) if "time" in self._keys else None

    @property
    def series(self) -> dict[tuple[Any, ...], np.ndarray]:
        """For each series, the values of `by=` and the positions of its input rows, in the order of time."""
        ways = [labels for role, labels in self._keys.items() if role.startswith("by")]
        sorters = [
            self._keys["time"].codes if "time" in self._keys else self.keys,
            *(w.codes for w in ways[::-1]),
        ]
        rows = np.lexsort(sorters)
        rows = rows[np.min(sorters, axis=0)[rows] >= 0]
        starts = np.flatnonzero(sum(np.diff(way.codes[rows]) != 0 for way in ways)) + 1
        parts = np.split(rows, starts) if len(rows) else []
        return {tuple(plain(way.levels[way.codes[part[0]]]) for way in ways): part for part in parts}

    def to_pandas(self) -> Any:
        """A DataFrame with a row for each window, as for any batch. With one response it has the input's index."""
        frame = super().to_pandas()
        index = None if self._cut is None or self.responses is not None else self._cut.sample.index
        return frame if index is None else frame.set_axis(index)

    def _predicted(self, cut: ByWindow, ends: np.ndarray) -> np.ndarray:
        """Each input row's mean under the window that ends at the row in `ends`, or NaN if that is −1."""
        design, nrows = sample_design(cut.sample, None), len(self)
        parts = [
            predictor(self._fits, design, np.where(ends < 0, -1, ends + j * nrows))
            for j in range(cut.nresponses)
        ]
        return parts[0] if self.responses is None else np.array(parts).T

    @cached_property
    def _rowwise(self) -> tuple[np.ndarray, np.ndarray]:
        cut = self._unchanged_rows()
        sample, ends = cut.sample, np.full(len(self), -1)
        used = slice(None) if sample.rows is None else sample.rows
        ends[used] = self.keys[used]
        fitted, y = (
            self._predicted(cut, ends),
            sample.response if cut.responses is None else cut.responses.matrix,
        )
        fitted[np.isnan(y)] = np.nan
        return frozen(fitted), frozen(y - fitted)

    @cached_property
    def forecast(self) -> np.ndarray:
        """The mean of each input row under the last window of its series that ends at an earlier time.

        It needs the row's regressors, but not its response.
        """
        cut = self._unchanged_rows()
        return frozen(self._predicted(cut, cut.series.earlier()))

    def fit(self, key: Any) -> Any:
        """The full fit of the window that ends at a row. With several responses the key is (row, response)."""
        if self._rows.halflife is not None:
            raise DataError(
                "no single fit has the errors of a half-life, whose weights are not precision weights"
            )
        row = i = range(len(self))[key if self.responses is None else key[0]]
        if self.responses is not None:
            if plain(key[1]) not in (names := list(map(plain, self.responses))):
                raise KeyError(f"no response is named {key[1]!r}; they are {listing(self.responses)}")
            i += len(self) * names.index(plain(key[1]))
        fit = self._single_fit(i)
        if self._fits.status[i] == Status.TOO_FEW_ROWS:
            raise DataError(f"the window that ends at row {row} has fewer rows than min_rows")
        return fit


def _values(labels: Labels) -> np.ndarray:
    """Each row's label, with NaT or None for a missing one."""
    if labels.codes.min() >= 0:
        return labels.levels[labels.codes]
    if labels.levels.dtype.kind in "Mm":
        return np.append(labels.levels, np.array("NaT", labels.levels.dtype))[labels.codes]
    return np.append(labels.levels.astype(object), np.array([None]))[labels.codes]
