"""Finding the rows that cannot be used, and saying why."""

from collections.abc import Iterable, Iterator

import numpy as np

from fastreg.core.errors import DataError
from fastreg.frames.columns import Column, missing_rows
from fastreg.frames.factors import Labels

Named = Iterable[tuple[str, Column]]

# Above this, float64 no longer holds every whole number.
MAX_COUNT = 2**53


class NoRowsError(DataError):
    """Nothing is left to fit. A stream skips such a chunk."""

    def __init__(self, message: str, ndropped: int = 0) -> None:
        super().__init__(message)
        self.ndropped = ndropped


def complete_rows(columns: Named, missing: str, keep: np.ndarray | None = None) -> np.ndarray | None:
    """A mask of the kept rows with no missing value, or None if that is every row."""
    gaps = None if keep is None else ~keep
    for name, column in columns:
        mask = missing_rows(column)
        if mask is None:
            continue
        if missing == "raise" and (row := first_row(mask, keep)) is not None:
            raise DataError(
                f"column {name!r} is missing (NaN) in row {row}; "
                'fix that row, or pass missing="drop" to leave such rows out'
            )
        if mask.all() and missing != "keep":
            raise NoRowsError(f"no rows are left: column {name!r} is missing in every row", len(mask))
        gaps = mask if gaps is None else np.logical_or(gaps, mask, out=gaps)
    if gaps is not None and gaps.all() and missing != "keep":
        message = "no rows are left: every row has a missing value in one of the model's columns"
        raise NoRowsError(message, len(gaps))
    return None if gaps is None else ~gaps


def first_row(mask: np.ndarray, keep: np.ndarray | None) -> int | None:
    """The first kept row that the mask marks."""
    if keep is not None:
        mask = mask & keep
    return int(mask.argmax()) if mask.any() else None


def all_finite(columns: Named) -> bool:
    """Whether no float column holds a NaN or an infinity."""
    return all(np.isfinite(column).all() for column in _floats(columns))


def none_infinite(columns: Named) -> bool:
    """Whether no float column holds an infinity."""
    return not any(np.isinf(column).any() for column in _floats(columns))


def _floats(columns: Named) -> Iterator[np.ndarray]:
    return (column for _, column in columns if isinstance(column, np.ndarray) and column.dtype.kind == "f")


def raise_nonfinite(columns: Named, keep: np.ndarray | None) -> None:
    """Refuse an infinity or a NaN in a kept row. Missing inputs are gone, so a transform made the NaN."""
    for name, column in columns:
        if isinstance(column, Labels) or column.dtype.kind != "f":
            continue
        row = first_row(~np.isfinite(column), keep)
        if row is not None:
            what = "infinite" if np.isinf(column[row]) else "undefined (NaN)"
            raise DataError(f"column {name!r} is {what} in row {row}; fix or drop that row")


def raise_negative(weights: np.ndarray, keep: np.ndarray | None) -> None:
    """Refuse a negative weight in a kept row."""
    row = first_row(weights < 0, keep)
    if row is not None:
        raise DataError(
            f"weights must not be negative, but row {row} has {weights[row]}; fix or drop that row"
        )


def raise_uncountable(counts: np.ndarray) -> None:
    """Refuse a count that is not a whole number, 0 or more. A missing one is not judged here."""
    wrong = counts < 0
    if counts.dtype.kind == "f":
        wrong |= counts > np.floor(counts)
    if counts.dtype.itemsize >= 4:
        wrong |= counts > np.float64(MAX_COUNT)
    row = first_row(wrong, None)
    if row is not None:
        raise DataError(
            f"counts must be whole numbers from 0 to 2**53, but row {row} has {counts[row]}; "
            "fix that row, or pass weights= for sampling or precision weights"
        )


def observed_rows(keep: np.ndarray | None, weights: np.ndarray | None) -> np.ndarray | None:
    """A mask of the kept rows that count as observations, or None if all rows do."""
    if weights is None or weights.all():
        return keep
    observed = weights != 0 if keep is None else keep & (weights != 0)
    if not observed.any():
        dropped = 0 if keep is None else int((~keep).sum())
        raise NoRowsError("no rows are left: all the weights are zero, or all the counts", dropped)
    return observed
