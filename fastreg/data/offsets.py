"""The known part of a linear predictor: offsets in the formula, `offset=`, and the logarithm of `exposure=`."""

from collections.abc import Mapping
from functools import reduce
from typing import Any

import numpy as np

from fastreg.core.errors import DataError
from fastreg.formula.encoding import FormulaSpec
from fastreg.formula.spec import Spec
from fastreg.frames.columns import numeric
from fastreg.frames.frame import Frame, as_frame, column_beside, is_frame
from fastreg.frames.screening import first_row

OFFSET_KEYS = ("offset", "exposure")

# The keywords that a fit was given, each with its column's name, or None if it was an array.
OffsetNames = tuple[tuple[str, str | None], ...]


def total_offset(terms: list[np.ndarray], keywords: Mapping[str, np.ndarray]) -> np.ndarray | None:
    """The sum of a formula's offsets and of the keywords' columns. A single offset is not copied."""
    if not terms and not keywords:
        return None
    with np.errstate(divide="ignore", invalid="ignore"):
        own = [np.log(v, dtype=np.float64) if key == "exposure" else v for key, v in keywords.items()]
        return reduce(lambda total, term: np.add(total, term, dtype=np.float64), terms + own)


def raise_unexposed(exposure: np.ndarray, keep: np.ndarray | None) -> None:
    """Refuse an exposure that has no logarithm."""
    row = first_row(exposure <= 0, keep)
    if row is not None:
        raise DataError(f"exposure must be positive, but row {row} has {exposure[row]}; fix or drop that row")


def formula_offsets(spec: Spec) -> list[str]:
    """The offset terms of a formula, as they were typed."""
    return [atom.label for atom in spec.parsed.offsets] if isinstance(spec, FormulaSpec) else []


def has_offset(spec: Spec, names: OffsetNames) -> bool:
    """Whether a fit has one, in its formula or from a keyword."""
    return bool(names or (isinstance(spec, FormulaSpec) and spec.parsed.offsets))


def describe_offset(spec: Spec, names: OffsetNames) -> str:
    """The whole offset as text, which is empty if there is none."""
    own = (f"log({name or key})" if key == "exposure" else name or "an array" for key, name in names)
    return " + ".join([*formula_offsets(spec), *own])


def offset_sources(names: OffsetNames, given: Mapping[str, Any]) -> dict[str, Any]:
    """Where other rows have each of a fit's keywords: in what is `given`, or else under the same name."""
    sources = dict(names)
    for key, values in given.items():
        if values is not None and key not in sources:
            raise TypeError(f"{key}= is for a fit that was given {key}=")
        if values is not None:
            sources[key] = values
    for key, source in sources.items():
        if source is None:
            raise DataError(f"the fit was given its {key} as an array, so pass {key}= for these rows too")
    return sources


def new_offset(
    spec: Spec, names: OffsetNames, new: Any, nrows: int, given: Mapping[str, Any]
) -> np.ndarray | None:
    """The offset of new rows."""
    keywords = {}
    for key, source in offset_sources(names, given).items():
        if isinstance(source, str) and not _has_column(new, source):
            raise DataError(f"the new data has no column {source!r}; add it, or pass {key}=")
        keywords[key] = numeric(column_beside(new, nrows, source, key), key)
    terms = spec.read_offsets(new) if isinstance(spec, FormulaSpec) else []
    offset = total_offset(terms, keywords)
    # Like any other input that is not finite, such an offset has no prediction.
    return None if offset is None else np.broadcast_to(np.where(np.isfinite(offset), offset, np.nan), nrows)


def _has_column(new: Any, name: str) -> bool:
    new = as_frame(new)
    return is_frame(new) and name in Frame(new).keys
