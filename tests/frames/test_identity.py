"""A label keeps its identity: no two are merged, and one is never split, whichever library holds it."""

import datetime
import decimal
import json
import pickle
import zoneinfo

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import fastreg as fr
from fastreg.formula.encoding import spec_from_dict

rng = np.random.default_rng(0)
CODES = np.arange(24) % 4
X = rng.normal(size=24)
Y = X + CODES**2 + rng.normal(size=24)
PLAIN = {"y": Y, "x": X, "t": CODES}

NEW_YORK = "America/New_York"
TIMES = {
    "clocks go back": pd.date_range("2023-11-05 04:00", periods=4, freq="h", tz="UTC").tz_convert(NEW_YORK),
    "zoned nanoseconds": pd.date_range("2023-11-05 06:00", periods=4, freq="ns", tz="UTC").tz_convert(
        NEW_YORK
    ),
    "before 1970": pd.date_range("1969-12-31 23:59:59.999999998", periods=4, freq="ns", tz="UTC"),
    "nanoseconds": pd.date_range("2023-11-05", periods=4, freq="ns"),
    "durations": pd.to_timedelta([-1, 0, 1, 1000], unit="ns"),
}
HOLDERS = {
    "pandas": pd.Series,
    "objects": lambda times: np.asarray(times.astype(object)),
    "categories": lambda times: pd.Series(times).astype("category"),
    "arrow": pa.array,
    "polars": lambda times: pl.from_arrow(pa.array(times)),
}


@pytest.mark.parametrize("holder", HOLDERS)
@pytest.mark.parametrize("kind", TIMES)
def test_a_time_is_its_instant(kind, holder, tmp_path):
    times = TIMES[kind][CODES]
    data = PLAIN | {"t": HOLDERS[holder](times)}
    for formula, options in ("y ~ x + C(t)", {}), ("y ~ x", {"absorb": "t"}), ("y ~ x", {"cluster": "t"}):
        fit, expected = fr.ols(formula, data, **options), fr.ols(formula, PLAIN, **options)
        assert_allclose([fit.params, fit.bse], [expected.params, expected.bse])
        assert fit.names == fr.ols(formula, PLAIN | {"t": pd.Series(times)}, **options).names
        fit.save(tmp_path / "fit.json")
        for other in HOLDERS.values():
            new = {"x": X, "t": other(times)}
            assert_allclose(fr.load(tmp_path / "fit.json").predict(new), expected.fittedvalues)
        if "absorb" not in options:
            chunks = [
                {"y": Y[s], "x": X[s], "t": HOLDERS[holder](times[s])} for s in np.split(np.arange(24), [2])
            ]
            assert_allclose(fr.stream.ols(formula, chunks, **options).bse, expected.bse)
    assert_allclose(fr.batch.ols("y ~ x", data, by="t").params, fr.batch.ols("y ~ x", PLAIN, by="t").params)


def test_python_s_own_times_and_other_zones_match():
    instants = [datetime.datetime(2023, 11, 5, 4 + code, tzinfo=datetime.UTC) for code in CODES.tolist()]
    local = [time.astimezone(zoneinfo.ZoneInfo(NEW_YORK)) for time in instants]
    fit = pickle.loads(pickle.dumps(fr.ols("y ~ C(t)", {"y": Y, "t": local})))
    assert fit.names[1:3] == ["t[2023-11-05 01:00:00-04:00]", "t[2023-11-05 01:00:00-05:00]"]
    assert_allclose(fit.predict({"t": instants}), fr.ols("y ~ C(t)", PLAIN).fittedvalues)


@pytest.mark.parametrize("spelling", [lambda time: str(time.to_numpy()), str], ids=["numpy", "pandas"])
@pytest.mark.parametrize("kind", ["nanoseconds", "durations"])
def test_nanoseconds_that_format_1_saved_as_text_still_match(kind, spelling):
    times = TIMES[kind][TIMES[kind].asi8 % 1000 > 0]
    saved = json.loads(json.dumps(fr.ols("y ~ C(t)", {"y": Y[: len(times)], "t": times}).spec.to_dict()))
    saved["levels"]["t"] = list(map(spelling, times))
    blocks, _ = spec_from_dict(saved).encode({"t": times})
    assert_array_equal(blocks[0].codes, range(len(times)))


@pytest.mark.parametrize(("level", "then"), [(19.99, 19.990000000000002), (0.1, float(np.float32(0.1)))])
def test_a_fraction_that_format_1_saved_inexactly_still_matches(level, then):
    fit = fr.ols("y ~ C(v)", {"y": [1, 2, 6], "v": [0, 0, then]})
    assert_allclose(fit.predict({"v": [level]}), 6)


@pytest.mark.parametrize("holder", [*HOLDERS, "masked"])
@pytest.mark.parametrize("kind", TIMES)
def test_a_missing_time_is_dropped_and_counted(kind, holder):
    times, gap = TIMES[kind][CODES], np.arange(24) == 5
    column = (
        np.ma.array(times.asi8.view(f"{times.dtype.kind}8[{times.unit}]"), mask=gap)
        if holder == "masked"
        else HOLDERS[holder](times.where(~gap))
    )
    fit = fr.ols("y ~ C(t)", {"y": Y, "t": column})
    assert fit.ndropped == 1
    assert_allclose(fit.params, fr.ols("y ~ C(t)", {"y": Y[~gap], "t": CODES[~gap]}).params)


LONG = [None, *(2**60 + code for code in CODES[1:].tolist())]


@pytest.mark.parametrize(
    "column",
    [
        np.ma.array([0, *LONG[1:]], mask=np.arange(24) == 0),
        np.ma.array([0, *LONG[1:]], np.uint64, mask=np.arange(24) == 0),
        [np.nan, *LONG[1:]],
        [None, *map(np.int64, LONG[1:])],
        pa.array(LONG, pa.decimal128(30, 0)),
        pl.Series(LONG, dtype=pl.UInt128),
    ],
)
def test_long_integers_beside_a_gap_stay_distinct(column):
    data, rest = PLAIN | {"t": column}, {name: values[1:] for name, values in PLAIN.items()}
    assert_allclose(fr.ols("y ~ x", data, absorb="t").params, fr.ols("y ~ x", rest, absorb="t").params)
    assert_array_equal(fr.design_matrix(f"0 + I(t == {2**60 + 1})", data)[0][:, 0], CODES[1:] == 1)


def test_long_integers_compare_exactly():
    data = {"y": Y, "a": 2**60 + CODES, "b": np.full(24, 2**60 + 1)}
    assert_array_equal(fr.design_matrix("0 + I(a > b)", data)[0][:, 0], CODES > 1)
    fit = fr.ols(f"y ~ I(a > {2**60 + 1})", data)
    assert_allclose([fit.predict({"a": 2**60 + code})[0] for code in range(4)], fit.fittedvalues[:4])


PRICES = [decimal.Decimal(text) for text in ("19.98", "19.99", "20.01")]
TENTHS = np.array([0.05, 0.1, 0.3], np.float32)


@pytest.mark.parametrize(
    ("column", "middle"),
    [
        (PRICES, 19.99),
        *((pa.array(PRICES, pa.decimal128(38, scale)), 19.99) for scale in (2, 30)),
        *((pl.Series(PRICES, dtype=pl.Decimal(38, scale)), 19.99) for scale in (2, 30)),
        (TENTHS, 0.1),
        (TENTHS.astype(np.float16), 0.1),
        (np.ma.array([*TENTHS, TENTHS[0]], mask=[0, 0, 0, 1]), 0.1),
        (pd.Series([*TENTHS, None], dtype="Float32"), 0.1),
        (pl.Series([*TENTHS, None], dtype=pl.Float32), 0.1),
        (pa.array([*TENTHS, None], pa.float32()), 0.1),
    ],
)
def test_a_number_equals_the_constant_that_it_prints_as(column, middle):
    terms = f"I(v > {middle}) + I(v == {middle}) + I(-v <= -{middle}) + I(v - {middle} > 0) + C(v)"
    matrix, names = fr.design_matrix(terms, {"v": column})
    assert_array_equal(matrix[:, 1:5].T, [[0, 0, 1], [0, 1, 0], [0, 1, 1], [0, 0, 1]])
    assert names[5] == f"v[{middle}]"


def test_one_row_of_float32_is_compared_as_its_column_was():
    fit = fr.ols("y ~ I(v > 0.1)", {"y": [1, 2, 9], "v": TENTHS})
    assert_allclose(fit.predict({"v": TENTHS[1]}), 1.5)


def test_parquet_files_with_their_own_categories(tmp_path):
    labels = np.tile([f"c{j:03}" for j in range(200)], (2, 1)).T.ravel()
    data = pd.DataFrame({"y": rng.normal(size=400), "g": labels})
    for number, part in enumerate([data[:200], data[200:]]):
        part.astype({"g": "category"}).to_parquet(tmp_path / f"{number}.parquet", index=False)
    fit, expected = fr.ols("y ~ g", pq.read_table(tmp_path)), fr.ols("y ~ g", data)
    assert fit.names == expected.names
    assert_array_equal(fit.params, expected.params)


def test_arrow_s_encodings_give_the_plain_column():
    values = ["b", "b", None, "a", "c", "c", None, "a"]
    plain = pa.chunked_array([values[:4], values[4:]])
    nulls = pa.chunked_array([chunk.dictionary_encode(null_encoding="encode") for chunk in plain.chunks])
    numbers = pc.run_end_encode(pa.chunked_array([[1, 1, None, 2], [3, 3, 4, 5]]))
    expected = fr.design_matrix("g + x", {"g": values, "x": [1, 1, None, 2, 3, 3, 4, 5]})
    for column in nulls, pc.run_end_encode(plain):
        matrix, names = fr.design_matrix("g + x", pa.table({"g": column, "x": numbers}))
        assert names == expected[1]
        assert_array_equal(matrix, expected[0])


def libraries(frame):
    table = pa.Table.from_pandas(frame, preserve_index=False)
    chunked = pa.Table.from_batches(table.to_batches(max_chunksize=17))
    coded = pa.chunked_array([chunk.dictionary_encode() for chunk in chunked["g"].chunks])
    return [
        frame.convert_dtypes(),
        frame.astype({"g": "category"}),
        table.to_pandas(types_mapper=pd.ArrowDtype),
        table.to_pydict(),
        chunked,
        chunked.set_column(chunked.column_names.index("g"), "g", coded),
        pl.from_arrow(chunked, rechunk=False),
        pl.from_arrow(table).cast({"g": pl.Categorical}),
    ]


TERMS = [
    "x",
    "g",
    "b",
    "C(t)",
    "C(k)",
    "x:g",
    "I(k > 1)",
    "ns(x, 3)",
    "C(g, Sum):k",
    "i(k, x, ref=1)",
    "log(x)",
]


@pytest.mark.filterwarnings("ignore::fastreg.CollinearityWarning")
@pytest.mark.parametrize("seed", range(8))
def test_no_prediction_or_effect_depends_on_the_frame_library(seed):
    draw, n = np.random.default_rng(seed), 400
    frame = pd.DataFrame(
        {
            "x": draw.uniform(1, 3, n),
            "g": draw.choice(["é", "b", "Z"], n),
            "b": pd.array(draw.random(n) < 0.5, "boolean"),
            "k": pd.array(draw.integers(0, 4, n), "Int64"),
            "t": TIMES["clocks go back"][draw.integers(0, 4, n)],
        }
    ).mask(draw.random((n, 5)) < 0.03)
    frame["y"] = draw.integers(0, 2, n)
    formula, model = "y ~ " + " + ".join(draw.choice(TERMS, 4, replace=False)), [fr.ols, fr.logit][seed % 2]
    expected = model(formula, frame)
    effects, predictions = expected.marginal_effects(), expected.predict(frame)
    for data in libraries(frame):
        fit = model(formula, data)
        assert fit.names == expected.names
        assert_allclose([fit.predict(frame), expected.predict(data)], [predictions] * 2, 1e-12)
        found = fit.marginal_effects()
        assert_array_equal(found["contrast"], effects["contrast"])
        for column in "estimate", "std_error":
            assert_allclose(found[column], effects[column], 1e-10)


@pytest.mark.parametrize(
    "labels", [np.where(np.arange(24) == 3, np.nan, CODES), ["a", "b", "c", None, *"abcd" * 5]]
)
def test_a_missing_cluster_label_is_dropped_and_counted(labels):
    data, kept = PLAIN | {"t": labels}, np.arange(24) != 3
    expected = fr.ols(X[kept], Y[kept], cluster=CODES[kept])
    for fit in (
        fr.ols("y ~ x", data, cluster="t"),
        fr.ols(X, Y, cluster=labels, missing="drop"),
        fr.stream.ols("y ~ x", [data], cluster="t"),
    ):
        assert fit.ndropped == 1
        assert_allclose(fit.bse, expected.bse)
    with pytest.raises(fr.DataError, match=r"missing .* in row 3"):
        fr.ols(X, Y, cluster=labels)
