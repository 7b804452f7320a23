"""Data as users hold it gives the result of clean data, or a message that names the cause."""

import datetime
import decimal

import narwhals as nw
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import fastreg as fr
from fastreg.data.reading import prepare

i = np.arange(8.0)
Y = np.array([1, 3, 2, 5, 4, 7, 6, 9.0])
z = np.array([2, 0, 1, 3, 1, 0, 2, 5.0])
g = list("aaaabbbb")


def pandas(dtype):
    return lambda values: pd.DataFrame({"v": pd.Series(values, dtype=dtype)})


def polars(dtype):
    return lambda values: pl.DataFrame({"v": pl.Series(values).cast(dtype)})


def arrow(kind, encode=False):
    def table(values):
        chunks = [pa.array(part, kind) for part in (values[:2], [], values[2:])]
        return pa.table({"v": pa.chunked_array([c.dictionary_encode() if encode else c for c in chunks])})

    return table


def masked(values):
    return {
        "v": np.ma.array([values[0] if v is None else v for v in values], mask=[v is None for v in values])
    }


ANY = {
    "list": lambda values: {"v": values},
    "tuple": lambda values: {"v": tuple(values)},
    "object array": lambda values: {"v": np.array(values, object)},
    "masked": masked,
    "pandas": pandas(None),
    "pandas object": pandas(object),
    "polars": lambda values: pl.DataFrame({"v": values}),
    "polars chunks": lambda values: pl.concat([pl.DataFrame({"v": values})[j] for j in range(len(values))]),
    "arrow slice": lambda values: pa.table({"v": values[-1:] + values})[1:],
    "record batch": lambda values: pa.record_batch({"v": values}),
    "narwhals": lambda values: nw.from_native(pl.DataFrame({"v": values})),
}
TEXT = ANY | {
    **{f"pandas {d}": pandas(d) for d in ("string[python]", "string[pyarrow]", "category")},
    "pandas arrow": pandas(pd.ArrowDtype(pa.string())),
    "pandas dictionary": pandas(pd.ArrowDtype(pa.dictionary(pa.int16(), pa.string()))),
    "polars categorical": polars(pl.Categorical),
    **{f"arrow {kind}": arrow(kind) for kind in (pa.string(), pa.large_string(), pa.string_view())},
    "arrow dictionaries": arrow(pa.string(), encode=True),
    "numpy strings": lambda values: {"v": np.array(values, np.dtypes.StringDType(na_object=None))},
}
NUMBERS = ANY | {
    **{f"pandas {d}": pandas(d) for d in ("Int8", "UInt64", "Float32", "int16[pyarrow]", "double[pyarrow]")},
    "pandas sparse": pandas(pd.SparseDtype(float)),
    **{f"polars {d}": polars(d) for d in (pl.UInt8, pl.Int128, pl.Float32, pl.Decimal(10, 2))},
    **{f"arrow {kind}": arrow(kind) for kind in (pa.uint32(), pa.float32(), pa.decimal128(10, 2))},
    "decimals": lambda values: {"v": [None if v is None else decimal.Decimal(v) for v in values]},
}
BOOLS = ANY | {
    "nullable": pandas("boolean"),
    "pandas arrow": pandas("bool[pyarrow]"),
    "arrow": arrow(pa.bool_()),
}

if not hasattr(np.dtypes, "StringDType"):  # NumPy 1
    del TEXT["numpy strings"]

gaps = pytest.mark.parametrize("gap", [[], [None]], ids=["complete", "gap"])


@gaps
@pytest.mark.parametrize("holder", TEXT)
def test_text_is_a_factor_in_sorted_order(holder, gap):
    matrix, names = fr.design_matrix("v", TEXT[holder](["é", "b", *gap, "", "b", "Z"]))
    assert names == ["Intercept", "v[Z]", "v[b]", "v[é]"]
    assert_array_equal(matrix[:, 1:] @ [1, 2, 3], [3, 2, 0, 2, 1])


@gaps
@pytest.mark.parametrize("holder", NUMBERS)
def test_numbers_are_numbers_unless_wrapped_in_c(holder, gap):
    data = NUMBERS[holder]([100, 9, *gap, 10, 9])
    assert_array_equal(fr.design_matrix("0 + v + I(v*v)", data)[0].T, [[100, 9, 10, 9], [1e4, 81, 100, 81]])
    assert fr.design_matrix("C(v)", data)[1] == ["Intercept", "v[10]", "v[100]"]


@gaps
@pytest.mark.parametrize("holder", BOOLS)
def test_bools_are_factors_and_count_as_numbers_in_arithmetic(holder, gap):
    matrix, names = fr.design_matrix("v + I(2 * v)", BOOLS[holder]([True, False, *gap, True]))
    assert names[1] == "v[True]"
    assert_array_equal(matrix[:, 1:].T, [[1, 0, 1], [2, 0, 2]])


@pytest.mark.parametrize("holder", TEXT)
def test_many_levels_of_any_length_keep_their_rows(holder):
    rng = np.random.default_rng(2)
    words = sorted({"".join(rng.choice(list("ab語"), rng.integers(1, 40))) for _ in range(400)})
    codes = np.append(rng.integers(0, 200, 700), np.arange(len(words)))
    sample = prepare("v", TEXT[holder]([words[code] for code in codes]), mode="design")
    assert list(sample.spec.variables["v"]) == words
    assert_array_equal(sample.blocks[0].codes, codes)


@pytest.mark.parametrize(
    "column",
    [
        pd.Categorical(["lo", "hi", "mid"], ["none", "mid", "lo", "hi"]),
        pl.Series(["lo", "hi", "mid"], dtype=pl.Enum(["none", "mid", "lo", "hi"])),
        pa.DictionaryArray.from_arrays([2, 3, 1], ["none", "mid", "lo", "hi"], ordered=True),
    ],
)
def test_declared_order_is_kept_and_unused_levels_vanish(column):
    assert fr.design_matrix("v", {"v": column})[1] == ["Intercept", "v[lo]", "v[hi]"]


def test_a_level_whose_rows_are_all_dropped_vanishes():
    fit = fr.ols("y ~ g + x", {"y": Y, "g": list("abbbbccc"), "x": np.where(i == 0, np.nan, z)})
    assert fit.names == ["Intercept", "g[c]", "x"]
    assert fit.ndropped == 1


@pytest.mark.parametrize("holder", ["list", "pandas object", "pandas UInt64", "polars", "arrow slice"])
def test_long_identifiers_stay_distinct(holder):
    data = NUMBERS[holder]([2**60, 2**60 + 1, None, 2**60 + 2])
    assert fr.design_matrix("C(v)", data)[1][1:] == [f"v[{2**60 + 1}]", f"v[{2**60 + 2}]"]
    assert fr.design_matrix("v", data)[1] == ["Intercept", "v"]


DAYS = [datetime.date(2020, 1, day) for day in (2, 1, 2)]
ZONED = [datetime.datetime(2020, 1, day, tzinfo=datetime.UTC) for day in (2, 1, 2)]
SPANS = [datetime.timedelta(day) for day in (2, 1, 2)]


@pytest.mark.parametrize("values", [DAYS, ZONED, SPANS], ids=["dates", "zoned", "durations"])
@pytest.mark.parametrize("holder", ["list", "pandas", "polars", "arrow slice"])
def test_dates_and_durations_need_c_or_a_unit(holder, values):
    data = ANY[holder](values)
    for formula in "v", "log(v)":
        with pytest.raises(fr.DataError, match="'v' holds dates or durations"):
            fr.design_matrix(formula, data)
    fit = fr.ols("y ~ C(v)", {"v": data["v"], "y": [5, 1, 7]})
    assert_allclose(fit.predict({"v": values}), [6, 1, 6])


@pytest.mark.parametrize(
    ("formula", "values", "message"),
    [
        ("v", ["1.5", "2.25", "3", "4.75"], "'v' holds numbers stored as text"),
        ("v", [1.5, 2.25, "n/a", 4.75, 6.0], "'v' must be numeric, but holds text .'n/a'. in row 2"),
        ("log(v)", ["1", "1", "2"], "'v' holds numbers stored as text"),
        ("log(v)", [1, "two", 3], r"holds text \('two'\) in row 1"),
        ("v", ["a", "a"], "'v' has a single level"),
        ("v", [1j, 2], "'v' is complex"),
        ("v", [[1], [2, 3]], "'v'"),
        ("v", pl.Series([[1], [2, 3]]), "'v' holds nested values"),
        ("v", [None, None], "'v' is missing in every row"),
        ("v", [], "no rows"),
        ("v", [1, np.inf], "'v' is infinite in row 1"),
        ("I(1 / v)", [1, np.inf], "'v' is infinite in row 1"),
        ("log(v)", [None, 1, -1], r"'log\(v\)' is undefined \(NaN\) in row 2"),
        ("log(v)", [1, 0], r"'log\(v\)' is infinite in row 1"),
        ("scale(v)", [3, 3], "2 distinct"),
        ("poly(v, 2)", [1, 2, 1], "3 distinct"),
        ("C(v, ref='c')", ["a", "b"], "ref='c' is not a level of 'v'"),
        ("I(v == 'A')", ["a", "b"], "'v' is never 'A'"),
    ],
)
def test_columns_that_cannot_be_used_are_named(formula, values, message):
    with pytest.raises(fr.DataError, match=message):
        fr.design_matrix(formula, {"v": values})


@pytest.mark.parametrize(
    ("data", "message"),
    [
        ({"y": Y, "x": z[:7]}, "'x' has 7 rows"),
        (pd.DataFrame(np.c_[Y, z, i], columns=["y", "x", "x"]), "several columns named 'x'"),
        (pa.table([Y, z, i], names=["y", "x", "x"]), "several columns named 'x'"),
        (np.ones((8, 2)), "data frame or a dict"),
        ({"y": pd.Series(Y), "x": pd.Series(z)[::-1]}, "index of 'x' differs"),
    ],
)
def test_frames_that_cannot_be_used_are_explained(data, message):
    with pytest.raises(fr.DataError, match=message):
        fr.ols("y ~ x", data)


def test_pandas_objects_are_never_matched_by_position():
    frame = pd.DataFrame({"y": Y, "x": z, "w": i + 1})
    with pytest.raises(fr.DataError, match="index"):
        fr.ols(frame[["x"]], frame.y[::-1])
    with pytest.raises(fr.DataError, match="index"):
        fr.ols("y ~ x", frame, weights=frame.w[::-1])


@pytest.mark.parametrize("library", [dict, pd.DataFrame, pl.DataFrame, pa.table])
def test_numeric_columns_are_not_copied(library):
    frame = library({"y": Y, "x": z, "g": g})
    x, square, _, slopes = prepare("y ~ x + I(x**2) + g + g:x", frame).blocks
    for array in x, *square.factors, *slopes.factors:
        assert np.shares_memory(array, np.asarray(frame["x"]))


def test_a_large_chunked_table_gives_the_fit_of_plain_arrays():
    rng = np.random.default_rng(3)
    codes = np.sort(rng.integers(0, 40, 60_000))[::-1]  # so that each chunk has its own levels
    data = {"x": rng.normal(size=len(codes)), "y": rng.normal(size=len(codes))}
    data["x"][::997] = np.nan
    data["g"] = np.array([f"L{code:02}" for code in range(40)])[codes]
    batches = pa.table(data).to_batches(max_chunksize=7001)
    table = pa.Table.from_batches(batches)
    encoded = table.set_column(2, "g", pa.chunked_array([b["g"].dictionary_encode() for b in batches]))
    expected = fr.ols("y ~ g*x", data)
    for frame in (
        table,
        encoded,
        pl.from_arrow(table, rechunk=False),
        table.to_pandas(types_mapper=pd.ArrowDtype),
    ):
        fit = fr.ols("y ~ g*x", frame)
        assert fit.names == expected.names
        assert_array_equal(fit.params, expected.params)


@pytest.mark.parametrize("holder", TEXT)
def test_a_factor_has_the_same_coefficient_however_it_is_held(holder):
    assert fr.ols("y ~ g", {"y": Y, "g": TEXT[holder](g)["v"]}).params["g[b]"] == pytest.approx(3.75)


def test_hand_made_dummies_that_fall_into_the_trap_are_named():
    with pytest.warns(fr.CollinearityWarning, match="is_b"):
        fit = fr.ols("y ~ is_a + is_b", {"y": Y, "is_a": 1 * (i < 4), "is_b": 1 * (i >= 4)})
    assert_allclose(fit.params, [6.5, -3.75, np.nan])


def test_prediction_refuses_an_unseen_level():
    fit = fr.ols("y ~ g", {"y": Y, "g": g})
    for new in {"g": ["a", "c"]}, {"g": "c"}:
        with pytest.raises(fr.DataError, match="'g' has the level 'c'"):
            fit.predict(new)


def test_prediction_reuses_centres_and_bases():
    data = {"y": Y, "x": i + 100}
    assert_allclose(fr.ols("y ~ center(x)", data).predict({"x": [100, 101]}), [1.083333333, 2.095238095])
    new = {"x": [90, 103.5]}
    expected = np.polyval(np.polyfit(i, Y, 3), [-10, 3.5])
    assert_allclose(fr.ols("y ~ poly(x, 3)", data).predict(new), expected, rtol=1e-10)


def test_prediction_matches_names_and_levels_and_keeps_every_row():
    fit = fr.ols("y ~ x + z + g", {"y": Y, "x": i, "z": z, "g": g})
    new = pd.DataFrame({"g": pd.Categorical(g, ["c", "b", "a"]), "z": z, "other": "text", "x": i})
    new.loc[1, "g"] = new.loc[6, "z"] = None
    assert_allclose(fit.predict(new), np.where(np.isin(i, [1, 6]), np.nan, fit.fittedvalues))


@pytest.mark.parametrize("pattern", ["{:.0f}", "{:,.2f}", "${:,.0f}", "{:.1f}%"])
def test_measurements_stored_as_text_are_refused_however_they_come(pattern):
    data = {"x": [pattern.format(1000 + 7 * j) for j in range(240)], "y": np.sin(np.arange(240))}
    half = data | {"y": np.where(np.arange(240) < 100, data["y"], np.nan)}
    for fit, given in (fr.ols, data), (fr.ols, half), (fr.stream.ols, [data]):
        with pytest.raises(fr.DataError, match="numbers stored as text"):
            fit("y ~ x", given)


def test_a_prediction_s_keywords_take_names_and_respect_the_index():
    frame = pd.DataFrame({"x": np.arange(12.0), "y": np.sin(np.arange(12)), "w": np.arange(1, 13)})
    frame["firm"] = frame["same"] = list("abc") * 4
    fit = fr.ols("y ~ x", frame, weights="w")
    named, given = (fit.predict(frame, "prediction", weights=w) for w in ("w", np.arange(1, 13)))
    assert_allclose(named["conf_low"], given["conf_low"])
    with pytest.raises(fr.DataError, match="index"):
        fit.predict(frame, "prediction", weights=frame["w"][::-1])
    fit = fr.ols("y ~ x", frame, absorb="firm")
    assert_allclose(fit.predict(frame[["x", "same"]], absorb="same"), fit.fittedvalues)
