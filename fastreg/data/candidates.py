"""The candidate columns of a scan, a block at a time, so that they are never all copied or all in memory."""

import math
import numbers
from collections.abc import Iterator
from typing import Any

import numpy as np

from fastreg.core.errors import DataError
from fastreg.data.sample import Sample
from fastreg.frames.columns import as_array, library, read_numeric
from fastreg.frames.factors import objects
from fastreg.frames.frame import Frame, is_frame, shared_index
from fastreg.kernels.data.candidates import Candidates

# A block that must be copied has about this many values, but no fewer columns than the kernel reads at once.
COPIED_VALUES = 1 << 22
FEWEST_COLUMNS = 16


class CandidateColumns:
    """A matrix, a frame, or anything with a `shape` that can be sliced by columns, such as an HDF5 array."""

    def __init__(self, given: Any, na: Any, sample: Sample) -> None:
        if na is not None and (isinstance(na, bool) or not isinstance(na, numbers.Real)):
            raise TypeError(f"na must be the one number that stands for a missing candidate, not {na!r}")
        self.na, self.nrows = na, sample.nrows
        self.source: Any
        self.names: np.ndarray | None = None
        if is_frame(given):
            self.source = Frame(given)
            self.source.index = shared_index(sample.index, given, "candidates")
            self.names = objects(self.source.originals)
            shape = len(self.source.raw(str(self.names[0]))) if len(self.names) else 0, len(self.names)
        else:
            self.source = _sliceable(given)
            shape = self.source.shape
            _check_code(na, self.source.dtype)
        if len(shape) != 2 or shape[0] != self.nrows or not shape[1]:
            hint = "; pass its transpose, which is not copied" * (len(shape) == 2 and shape[1] == self.nrows)
            raise DataError(
                f"candidates has shape {shape}, but needs {self.nrows} rows, like the other inputs, "
                f"and a column for each candidate{hint}"
            )
        self.count: int = shape[1]

    def blocks(self, width: int) -> Iterator[tuple[slice, Candidates]]:
        """Runs of at most `width` columns, each with its place among them all."""
        if not _read_in_place(self.source):
            width = min(width, max(COPIED_VALUES // self.nrows, FEWEST_COLUMNS))
        for start in range(0, self.count, width):
            place = slice(start, min(start + width, self.count))
            matrix = self._matrix(place)
            mask = np.ma.getmask(matrix)
            hidden = None if mask is np.ma.nomask else np.asarray(mask)
            yield place, Candidates(np.ma.getdata(matrix, subok=False), hidden, self._code(matrix.dtype))

    def _matrix(self, place: slice) -> np.ndarray:
        if self.names is not None:
            names = map(str, self.names[place])
            return np.array([read_numeric(self.source.column(name), name) for name in names]).T
        block = self.source[:, place]
        block = block.toarray() if library(block) == "scipy" else np.asanyarray(block)
        if block.dtype.kind in "biuf":
            return block
        columns = enumerate(block.T, place.start)
        return np.array([read_numeric(column, f"candidates[:, {j}]") for j, column in columns]).T

    def _code(self, dtype: np.dtype[Any]) -> float:
        """The code as these values hold it: float32's −99.9 is not float64's."""
        if self.na is None:
            return math.nan
        return float(dtype.type(self.na) if dtype.kind == "f" else self.na)


def _sliceable(given: Any) -> Any:
    if library(given) == "scipy":
        return given.tocsc()
    sliceable = isinstance(getattr(given, "dtype", None), np.dtype) and hasattr(given, "__getitem__")
    return given if sliceable else as_array(given, "candidates")


def _read_in_place(source: Any) -> bool:
    if not isinstance(source, np.ndarray):
        return False
    return (
        (source.dtype.kind in "biu" or source.dtype.char in "fd")
        and source.dtype.isnative
        and source.flags.aligned
    )


def _check_code(na: Any, dtype: np.dtype[Any]) -> None:
    """A code that no value can have is a mistake, such as −1 for bytes that were read as unsigned."""
    if na is None or na != na or dtype.kind not in "iu":
        return
    if not (np.iinfo(dtype).min <= na <= np.iinfo(dtype).max and na == int(na)):
        raise DataError(
            f"na={na!r} cannot occur in candidates of type {dtype}; pass the code as they hold it"
        )
