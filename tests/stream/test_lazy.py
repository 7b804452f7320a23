"""LazyFrames, Datasets and relations are fitted as streams."""

import duckdb
import numpy as np
import polars as pl
import pyarrow.dataset as ds
import pytest
from support import assert_same_fit, wages

import fastreg as fr
from fastreg.frames import lazy

WAGES = wages().sort_values("kids").rename(columns={"exper": 'years.of "work"', "tenure": "^t.*$"})
WAGES.loc[::40, "educ"] = np.nan
ENGINES = {
    "polars": lambda folder: pl.scan_parquet(folder / "*.parquet"),
    "pyarrow": ds.dataset,
    "duckdb": lambda folder: duckdb.connect().read_parquet(str(folder / "*.parquet")),
}


@pytest.fixture(params=ENGINES)
def table(request, tmp_path, monkeypatch):
    """Two files, read 100 rows at a time, so that later chunks bring new levels."""
    monkeypatch.setattr(lazy, "CHUNK_VALUES", 1)
    monkeypatch.setattr(lazy, "FEWEST_ROWS", 100)
    WAGES[:300].to_parquet(tmp_path / "a.parquet", index=False)
    WAGES[300:].to_parquet(tmp_path / "b.parquet", index=False)
    return ENGINES[request.param](tmp_path)


@pytest.mark.parametrize(
    ("function", "formula", "options"),
    [
        (fr.ols, 'lwage ~ educ + kids + `years.of "work"` + `^t.*$`', {}),
        (fr.ols, "lwage ~ educ", {"weights": "wage", "cluster": "numdep"}),
        (fr.ols, "lwage ~ educ", {"vcov": "HAC"}),
        (fr.ols, "lwage ~ . - kids - wage", {}),
        (fr.poisson, "numdep ~ educ + offset(log(wage))", {}),
        (fr.lpm, "married ~ educ", {}),
        (fr.logit, "married ~ educ + kids", {"vcov": "HC1"}),
    ],
)
def test_the_fit_is_that_of_the_collected_rows(table, function, formula, options):
    found, expected = function(formula, table, **options), function(formula, WAGES, **options)
    assert (found.names, found.nobs, found.ndropped) == (expected.names, expected.nobs, expected.ndropped)
    assert_same_fit(found, expected)


def test_the_keyword_and_the_stream_functions_take_them_too(table):
    expected = fr.probit("married ~ educ", WAGES)
    assert_same_fit(fr.probit("married ~ educ", data=table), expected)
    assert_same_fit(fr.stream.probit("married ~ educ", table), expected)


def test_only_the_model_s_columns_are_read_and_never_all_the_rows_at_once(table, monkeypatch):
    chunks, iterate = [], lazy.LazyChunks.__iter__
    monkeypatch.setattr(
        lazy.LazyChunks, "__iter__", lambda self: (chunks.append(c) or c for c in iterate(self))
    )
    fr.ols("lwage ~ log(educ + 1)", table, weights="wage")
    assert {tuple(pl.DataFrame(chunk).columns) for chunk in chunks} == {("wage", "educ", "lwage")}
    assert (max(map(len, chunks)), sum(map(len, chunks))) == (100, len(WAGES))


def test_a_column_that_cannot_be_computed_is_left_alone():
    frame = pl.from_pandas(WAGES).lazy().with_columns(bad=(pl.col("kids") + "x").cast(int))
    relation = duckdb.from_df(WAGES[["lwage", "educ", "kids"]]).project("*, (kids || 'x')::int as bad")
    for table in frame, relation:
        assert_same_fit(fr.ols("lwage ~ educ", table), fr.ols("lwage ~ educ", WAGES))


def test_what_a_stream_cannot_do_is_refused(table):
    with pytest.raises(fr.FormulaError, match=r"no column 'edu'.*'educ'"):
        fr.ols("lwage ~ edu", table)
    with pytest.raises(fr.FormulaError, match="learns from all the rows"):
        fr.ols("lwage ~ scale(educ)", table)
    with pytest.raises(TypeError, match="are names"):
        fr.ols("lwage ~ educ", table, weights=WAGES["wage"])
    with pytest.raises(TypeError, match="goes with a formula"):
        fr.ols(WAGES[["educ"]], table)
    with pytest.raises(fr.DataError, match="collect it first"):
        fr.batch.ols("lwage ~ educ", table, by="kids")


def test_an_error_in_a_chunk_leaves_the_table_usable(table):
    with pytest.raises(fr.DataError, match="in chunk 0") as caught:
        fr.ols("kids ~ educ", table)
    assert fr.ols("lwage ~ smsa", table).nobs == len(WAGES), caught
