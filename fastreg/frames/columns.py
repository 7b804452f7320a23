"""One column, from any library, as a NumPy array or as labels."""

import datetime
import decimal
import functools
import math
import numbers
import sys
from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np

from fastreg.core.errors import DataError
from fastreg.frames.arrow_text import dictionary_codes, text_labels
from fastreg.frames.factors import (
    HASHED_ROWS,
    Declared,
    Labels,
    LongNumbers,
    Ranked,
    factorize,
    hash_labels,
    is_missing,
    is_number_text,
    objects,
    reorder,
    translate,
)
from fastreg.frames.times import TIMES, plain_time, with_nanoseconds

# Numbers (NaN where missing), bools and dates are arrays. Text and categories are labels.
Column: TypeAlias = np.ndarray | Labels

NUMBER = (numbers.Real, decimal.Decimal)
LIBRARIES = ("pandas", "polars", "pyarrow", "narwhals", "scipy", "dask")

MAX_RECENT_TEXTS, MAX_RECENT_LENGTH = 16, 1000
_recent_texts: dict[int, tuple[Any, np.ndarray]] = {}

# So many rows of a text column are quick to hash, and show all but its rare levels.
SAMPLED_ROWS = 20_000


@functools.cache
def _library(cls: type) -> str:
    roots = {base.__module__.partition(".")[0] for base in cls.__mro__}
    return next((root for root in LIBRARIES if root in roots), "")


def library(value: object) -> str:
    """The library that a value's class derives from, found without importing any."""
    cls: type = type(value)
    return _library(cls)


@functools.cache
def _has_columns(cls: type) -> bool:
    return hasattr(cls, "columns")


def has_columns(value: object) -> bool:
    """Whether a value's class is one of frames. Asking polars afresh takes longer than reading a column."""
    cls: type = type(value)
    return _has_columns(cls)


def read_column(values: Any, name: str) -> Column:
    """Read one column. Numbers that lie in one piece with no gaps are not copied."""
    if type(values) is np.ndarray and values.ndim == 1 and values.dtype.kind in "biuf":
        return values
    if reader := _column_reader(type(values)):  # type: ignore[arg-type]
        return reader(values, name)
    if isinstance(values, Labels):
        return values
    origin = library(values)
    if origin == "narwhals":
        return read_column(values.to_native(), name)
    if origin in _READERS and has_columns(values):
        if values.shape[1] != 1:
            raise DataError(f"{name!r} must be one column, but there are {values.shape[1]} of them")
        values = (
            values.iloc[:, 0] if origin == "pandas" else values[:, 0] if origin == "polars" else values[0]
        )
    return _READERS.get(origin, _from_numpy)(values, name)


@functools.cache
def _column_reader(cls: type) -> Callable[[Any, str], Column] | None:
    """The reader for a class whose values are one column of a frame library."""
    return None if _has_columns(cls) else _READERS.get(_library(cls))


def as_array(values: Any, name: str) -> np.ndarray:
    """An array of any shape. Masked numbers become NaN, times NaT, and other masked values None."""
    origin = library(values)
    if origin == "scipy":
        raise DataError(
            f"{name} is a sparse matrix, which only the X of a single fit may be; use its toarray()"
        )
    if origin == "dask":
        raise DataError(
            f"{name} is a Dask collection, which only ols, logit and probit take; compute it first"
        )
    if isinstance(values, np.ma.MaskedArray) and np.ma.is_masked(values):
        return _filled(values)
    listed = isinstance(values, list | tuple)
    if listed and values and isinstance(values[0], str):
        return objects(values)
    try:
        array = np.asarray(values)
    except ValueError:
        raise DataError(f"the rows of {name!r} differ in length") from None
    if listed and array.dtype.kind in "US":
        return np.array(values, object)  # NumPy would turn the numbers and NaNs among the text into text
    if listed and array.dtype.kind == "f" and array.ndim == 1 and _may_round(array):
        return objects(values)  # and long integers beside a NaN into floats
    return array


def _filled(values: np.ma.MaskedArray) -> np.ndarray:
    kind = values.dtype.kind
    if kind in "fMm":
        return np.asarray(values.filled(np.nan if kind == "f" else np.array(["NaT"], values.dtype)[0]))
    if kind in "iu" and not _may_round(floats := np.where(values.mask, np.nan, values.data)):
        return floats
    filled = np.array(values.data, object)
    filled[values.mask] = None
    return filled


def _from_numpy(values: Any, name: str) -> Column:
    pairs = isinstance(values, list) and values and isinstance(values[0], tuple) and len(values[0]) > 1
    array = objects(values) if pairs else as_array(values, name)
    if array.ndim == 2 and array.shape[1] == 1:
        array = array[:, 0]
    if array.ndim != 1:
        found = f"has shape {array.shape}" if array.ndim else f"is a single {type(values).__name__}"
        raise DataError(f"{name!r} must be one column with a value for each row, but it {found}")
    if array.dtype.kind == "c":
        raise DataError(f"column {name!r} is complex; use its real part or its absolute value")
    if array.dtype.kind in "biufMm":
        return array
    return _from_objects(array if array.dtype.kind == "O" else array.tolist(), name)


def _from_objects(values: Any, name: str) -> Column:
    """Python values are numbers if all of them are, and otherwise labels."""
    first = next((value for value in values if hasattr(value, "__len__") or not is_missing(value)), 0.0)
    if isinstance(first, complex):
        raise DataError(f"column {name!r} is complex; use its real part or its absolute value")
    if isinstance(first, datetime.datetime) and first.tzinfo is not None:
        values = [plain_time(v) if isinstance(v, TIMES) and not is_missing(v) else v for v in values]
    if not isinstance(first, NUMBER) or isinstance(first, bool | np.timedelta64):
        return hash_labels(values, name)
    kinds = set(map(type, values))
    others = tuple(kind for kind in kinds if not issubclass(kind, NUMBER))
    if not all(is_missing(value) for value in values if others and isinstance(value, others)):
        return hash_labels(values, name)
    try:
        floats = np.array(
            [np.nan if isinstance(v, others) else v for v in values] if others else values, float
        )
    except OverflowError:
        raise DataError(f"column {name!r} holds a number too large for float64; rescale it") from None
    exact = any(issubclass(kind, numbers.Integral | decimal.Decimal) for kind in kinds)
    return _unrounded(floats, lambda: values, name) if exact else floats


def _may_round(floats: np.ndarray) -> bool:
    if np.vdot(floats, floats) < 2.0**106:  # the quickest way to see that all are small
        return False
    return bool(2**53 <= np.fmax.reduce(np.abs(floats), axis=None, initial=0).item() < np.inf)


def _unrounded(floats: np.ndarray, exact: Callable[[], Any], name: str) -> Column:
    """Numbers as floats, unless that could merge long identifiers."""
    return LongNumbers(*hash_labels(exact(), name)) if _may_round(floats) else floats


def _zoned(instants: np.ndarray, local: Callable[[np.ndarray], Any], name: str) -> Labels:
    """Times in a zone, told apart by their instants. `local` turns UTC's microseconds into Python's times."""
    codes, levels, _ = factorize(instants, name)
    coarse = levels.astype("M8[us]")
    pairs = zip(local(coarse), (levels - coarse).astype("m8[ns]").astype(int).tolist(), strict=True)
    return Labels(codes, objects([with_nanoseconds(plain_time(t), ns) if ns else t for t, ns in pairs]), name)


def is_arrow_text(index: Any) -> bool:
    """Whether a pandas Index holds its text in Arrow."""
    return getattr(index.dtype, "storage", None) == "pyarrow" and type(index.dtype).__name__ == "StringDtype"


def arrow_text(index: Any) -> np.ndarray:
    """The values of such an Index. A loop of small fits reads the same few, and Arrow's arrays never change."""
    array = index.array.__arrow_array__()
    if (known := _recent_texts.get(id(array))) is not None:
        return known[1]
    values = array.to_numpy()
    if len(values) <= MAX_RECENT_LENGTH:
        if len(_recent_texts) >= MAX_RECENT_TEXTS:
            _recent_texts.clear()
        values.flags.writeable = False
        _recent_texts[id(array)] = array, values  # holding the array keeps its id from being used again
    return values


def _from_pandas(series: Any, name: str) -> Column:
    pd = sys.modules["pandas"]
    dtype = series.dtype
    if isinstance(dtype, np.dtype) and dtype.kind != "O":
        # np.asarray takes 5 µs over a series.
        return read_column(series.to_numpy() if isinstance(series, pd.Series) else np.asarray(series), name)
    array = getattr(series, "array", series) if not isinstance(series, pd.MultiIndex) else series.to_numpy()
    if isinstance(dtype, pd.CategoricalDtype):
        levels = array.categories
        kind = Ranked if dtype.ordered else Declared
        return kind(array.codes, arrow_text(levels) if is_arrow_text(levels) else levels.to_numpy(), name)
    if isinstance(dtype, pd.DatetimeTZDtype):
        codes, levels = pd.factorize(array, sort=True)
        return Labels(codes, np.asarray(levels, object), name)
    if isinstance(array, pd.arrays.ArrowExtensionArray):
        return _from_arrow(array.__arrow_array__(), name)
    if isinstance(dtype, pd.SparseDtype):
        return read_column(np.asarray(array), name)
    if dtype.kind in "biuf" and not array.isna().any():
        return array.to_numpy(dtype.numpy_dtype)
    if dtype.kind in "iuf":
        floats = array.to_numpy(dtype.numpy_dtype if dtype.kind == "f" else np.float64, na_value=np.nan)
        return floats if dtype.kind == "f" else _unrounded(floats, array.tolist, name)
    return _from_objects(np.asarray(array, object), name)


def _from_polars(series: Any, name: str) -> Column:
    pl = sys.modules["polars"]
    if not isinstance(series, pl.Series):
        raise DataError(
            f"{name!r} must be a column of values or a name, not a polars {type(series).__name__}"
        )
    dtype = series.dtype
    if dtype.is_float():
        return series.to_numpy()
    if dtype.is_integer() and not series.null_count() and not str(dtype).endswith("128"):
        return series.to_numpy()
    if dtype.is_numeric() or dtype == pl.Null:
        # Only the cast from text gives the float nearest to a decimal.
        source = series.cast(pl.String) if dtype == pl.Decimal else series
        return _unrounded(source.cast(pl.Float64).to_numpy(), series.to_list, name)
    if dtype == pl.String:
        return _polars_text(series, name)
    if dtype in (pl.Enum, pl.Categorical):
        return (Ranked if dtype == pl.Enum else Declared)(*_polars_categories(series, name))
    if zone := getattr(dtype, "time_zone", None):
        return _zoned(
            series.to_physical().cast(pl.Datetime(dtype.time_unit)).to_numpy(),
            lambda times: pl.Series(times).dt.replace_time_zone("UTC").dt.convert_time_zone(zone).to_list(),
            name,
        )
    if dtype.is_nested():
        return hash_labels(series.to_list(), name)
    return _from_numpy(series.to_numpy(), name)


def _polars_categories(series: Any, name: str) -> Labels:
    pl = sys.modules["polars"]
    codes = series.to_physical().cast(pl.Int32).fill_null(-1).to_numpy()
    if series.dtype == pl.Enum:
        return Labels(codes, objects(series.dtype.categories.to_list()), name)
    # A Categorical declares no order, and shares its codes with other columns: read one row of each.
    row_of = np.full(codes.max(initial=0) + 2, -1)
    row_of[codes] = np.arange(len(codes))
    used = np.flatnonzero(row_of[:-1] >= 0)
    levels = np.empty(len(row_of) - 1, object)
    text = series.gather(row_of[used]).cast(pl.String)
    levels[used] = text.to_numpy()
    return reorder(codes, levels, used[text.arg_sort().to_numpy()], name)


def _polars_text(series: Any, name: str) -> Column:
    pl = sys.modules["polars"]
    # Rows spread over the column usually show every level, which saves hashing it twice.
    for rows in series.gather_every(len(series) // SAMPLED_ROWS + 1), series:
        coded = series.cast(pl.Enum(rows.unique().drop_nulls().sort()), strict=False)
        if coded.null_count() == series.null_count():
            break
    return _polars_categories(coded, name)


def _from_arrow(array: Any, name: str) -> Column:
    import pyarrow as pa
    import pyarrow.compute as pc

    if not isinstance(array, pa.Array | pa.ChunkedArray):
        return _from_numpy(array.as_py(), name)
    kind, types = array.type, pa.types
    if types.is_run_end_encoded(kind):
        return _from_arrow(pc.run_end_decode(array), name)
    if types.is_floating(kind):
        return array.to_numpy(zero_copy_only=False)
    if types.is_decimal(kind) or types.is_null(kind) or (types.is_integer(kind) and array.null_count):
        # Only the cast from text gives the float nearest to a decimal.
        source = array.cast(pa.large_string()) if types.is_decimal(kind) else array
        floats = source.cast(pa.float64(), safe=False).to_numpy(zero_copy_only=False)
        return _unrounded(floats, array.to_pylist, name)
    if types.is_dictionary(kind):
        return _arrow_dictionary(array, name)
    if str(kind) == "string_view" and int(pa.__version__.partition(".")[0]) < 18:
        raise DataError(
            f"column {name!r} is an Arrow string_view, which needs pyarrow 18 or later; upgrade it"
        )
    if str(kind) in ("string", "large_string", "string_view"):
        return text_labels(array.cast(pa.large_string()) if str(kind) == "string_view" else array, name)
    if getattr(kind, "tz", None):
        instants, coarse = array.to_numpy(zero_copy_only=False), pa.timestamp("us", kind.tz)
        return _zoned(instants, lambda times: pa.array(times, coarse).to_pylist(), name)
    if types.is_nested(kind):
        return hash_labels(array.to_pylist(), name)
    return _from_numpy(array.to_numpy(zero_copy_only=False), name)


def _arrow_dictionary(array: Any, name: str) -> Declared:
    """Each chunk may have its own dictionary, whose entries may repeat or be null."""
    import pyarrow as pa

    chunks = getattr(array, "chunks", [array]) or [pa.array([], array.type)]
    dictionaries: list[Any] = []
    spans, size = [], 0
    for chunk in chunks:
        if not dictionaries or not chunk.dictionary.equals(dictionaries[-1]):
            dictionaries.append(chunk.dictionary)
            size += len(chunk.dictionary)
        spans.append(slice(size - len(chunk.dictionary), size))
    entries = factorize(_from_arrow(pa.chunked_array(dictionaries), name), name)
    if array.type.ordered:  # otherwise the order of a dictionary means nothing
        declared = dict.fromkeys(entries.codes[entries.codes >= 0].tolist())
        entries = reorder(entries.codes, entries.levels, np.array(list(declared), np.intp), name)
    codes = [
        translate(dictionary_codes(c), entries.codes[span]) for c, span in zip(chunks, spans, strict=True)
    ]
    kind = Ranked if array.type.ordered else Declared
    return kind(codes[0] if len(codes) == 1 else np.concatenate(codes), entries.levels, name)


_READERS = {"pandas": _from_pandas, "polars": _from_polars, "pyarrow": _from_arrow}


def length(column: Column) -> int:
    """The number of rows."""
    return len(column.codes if isinstance(column, Labels) else column)


def missing_rows(column: Column) -> np.ndarray | None:
    """A mask of the missing values, or None if there are none."""
    if isinstance(column, Labels):
        return column.codes < 0 if _least(column.codes) < 0 else None
    if column.dtype.kind not in "fMm":
        return None
    if column.dtype.kind != "f":
        return gaps if (gaps := np.isnat(column)).any() else None
    return np.isnan(column) if math.isnan(_least(column)) else None


def _least(column: np.ndarray) -> Any:
    """NaN if any value is. A reduction takes longer to start than a short search."""
    return column.item(column.argmin()) if 0 < len(column) < HASHED_ROWS else column.min(initial=0)


def is_temporal(column: Column) -> bool:
    """Whether a column holds dates or durations."""
    if isinstance(column, Labels):
        first = column.levels[0] if len(column.levels) else None
        return isinstance(first, TIMES)
    return column.dtype.kind in "Mm"


def numeric(column: Column, name: str) -> np.ndarray:
    """A column as numbers, or an error that says what it holds instead."""
    if isinstance(column, np.ndarray) and column.dtype.kind in "biuf":
        return column
    if is_temporal(column):
        raise DataError(
            f"column {name!r} holds dates or durations; convert it to a number in the unit you mean, "
            f"such as days, or write C({name}) in a formula to use it as a factor"
        )
    codes, levels, _ = factorize(column, name)
    if all(isinstance(level, (*NUMBER, np.bool_)) for level in levels):
        return np.append(levels.astype(np.float64), np.nan)[codes]
    wrong = np.array([not (isinstance(level, NUMBER) or is_number_text(level)) for level in levels] + [False])
    if not wrong[codes].any():
        raise DataError(f"column {name!r} holds numbers stored as text; convert it to a numeric type")
    row = int(wrong[codes].argmax())
    value = levels[codes[row]]
    what = "text" if isinstance(value, str | bytes) else f"a {type(value).__name__}"
    raise DataError(
        f"column {name!r} must be numeric, but holds {what} ({value!r}) in row {row}; "
        "convert it to numbers, or use it as a factor in a formula"
    )


def read_numeric(values: Any, name: str) -> np.ndarray:
    """Read one column that must hold numbers."""
    return numeric(read_column(values, name), name)
