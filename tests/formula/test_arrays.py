"""Arrays of any type and layout, and the errors for those that cannot be fitted."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import scipy.sparse
from numpy.testing import assert_allclose

import fastreg as fr

X = np.array([[0, 1, 2, 3, 4, 5, 6, 7], [2, 0, 1, 3, 1, 0, 2, 5.0]]).T.copy()
Y = np.array([1, 3, 2, 5, 4, 7, 6, 9.0])


def reference(X, y):
    return np.linalg.lstsq(np.c_[np.ones(len(y)), X], y, rcond=None)[0]


def changed(array, where, value, dtype=float):
    array = array.astype(dtype)
    array[where] = value
    return array


def unaligned(array):
    return np.frombuffer(b"\0" + array.tobytes(), offset=1).reshape(array.shape)


FORMS = {
    **{d: lambda a, d=d: a.astype(d) for d in ("i1", "u2", "i8", "u8", "f2", "f4", "g", ">f8", ">i4", "O")},
    "fortran": np.asfortranarray,
    "strided": lambda a: np.repeat(a, 3, axis=-1)[..., ::3],
    "reversed": lambda a: np.flip(np.flip(a).copy()),
    "read-only and unaligned": unaligned,
    "list": np.ndarray.tolist,
    "masked": np.ma.array,
    "columns": lambda a: a.reshape(8, -1),
    "pandas": pd.DataFrame,
    "nullable": lambda a: pd.DataFrame(a).astype("Int64"),
    "polars": pl.DataFrame,
    "arrow": lambda a: pa.table(pd.DataFrame(a)),
}


@pytest.mark.parametrize("form", FORMS)
def test_any_dtype_or_layout_gives_the_same_fit(form):
    assert_allclose(fr.ols(FORMS[form](X), FORMS[form](Y)).params, reference(X, Y), rtol=1e-12)


@pytest.mark.parametrize("form", [np.array, list, pd.Series, pl.Series, pa.array, lambda x: range(8)])
def test_one_column_needs_no_second_dimension(form):
    fit = fr.ols(form(X[:, 0]), Y)
    assert fit.names == ["Intercept", "x1"]
    assert_allclose(fit.params, reference(X[:, 0], Y))


def test_named_columns_keep_their_names():
    records = np.rec.fromarrays(X.T, names="a,b")
    for named in records, pd.DataFrame(records), {"a": X[:, 0], "b": X[:, 1]}:
        assert fr.ols(named, Y).names == ["Intercept", "a", "b"]


def test_masked_means_missing():
    hidden = np.ma.masked_equal(X, 7)
    with pytest.raises(fr.DataError, match=r"'x1' is missing .* row 7"):
        fr.ols(hidden, Y)
    fit = fr.ols(hidden, np.ma.masked_equal(Y, 1), missing="drop")
    assert fit.ndropped == 2
    assert_allclose(fit.params, reference(X[1:7], Y[1:7]))
    assert hidden.data[7, 0] == 7


@pytest.mark.parametrize(
    ("X", "y", "options", "message"),
    [
        (changed(X, (3, 1), np.nan), Y, {}, r"'x2' is missing \(NaN\) in row 3"),
        (changed(X, (3, 1), None, object), Y, {}, r"'x2' is missing \(NaN\) in row 3"),
        (changed(X, (5, 0), -np.inf), Y, {"missing": "drop"}, "'x1' is infinite in row 5"),
        (X, changed(Y, 2, np.inf), {}, "'y' is infinite in row 2"),
        (X, pd.Series(changed(Y, 2, np.nan), name="wage"), {}, "'wage' is missing .* row 2"),
        (changed(X, (4, 1), "four", object), Y, {}, r"'x2' must be numeric, .*'four'\) in row 4"),
        (changed(X, (4, 1), 2j, object), Y, {}, r"'x2' must be numeric, .* complex .* row 4"),
        (X.astype(str), Y, {}, "'x1' holds numbers stored as text"),
        (X + 0j, Y, {}, "'x1' is complex"),
        (X.astype("i8").view("M8[s]"), Y, {}, "'x1' holds dates"),
        (pd.DataFrame({"g": pd.Categorical(X[:, 1])}), Y, {}, "'g' is categorical"),
        (X, Y[:7], {}, "'y' has 7 rows"),
        (X.T, Y, {}, "'y' has 8 rows"),
        (X, X, {}, "'y' must be one column"),
        (X[None], Y, {}, "two dimensions"),
        (3.0, Y, {}, "two dimensions"),
        ([[1, 2], [3]], [1, 2], {}, "differ in length"),
        (X, scipy.sparse.csr_array(Y[:, None]), {}, "sparse"),
        (X[:0], Y[:0], {}, "no rows"),
        (X[:2], Y[:2], {}, "2 rows"),
        (np.broadcast_to(1.0, (8, 10**9)), Y, {}, "limit is 5,000"),
        (X, Y, {"weights": changed(Y, 6, -1)}, "negative, but row 6"),
        (X, Y, {"weights": changed(Y, 6, np.nan)}, "'weights' is missing .* row 6"),
        (X, Y, {"weights": 0 * Y}, "weights are zero"),
        (X, Y, {"weights": Y[1:]}, "'weights' has 7 rows"),
        (X, Y, {"weights": "w"}, "there is no data"),
    ],
)
def test_bad_input_gets_an_error_that_names_the_place(X, y, options, message):
    with pytest.raises(fr.DataError, match=message):
        fr.ols(X, y, **options)
