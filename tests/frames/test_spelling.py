"""Labels that differ invisibly, and numbers that arrived as text, are named."""

import io
import unicodedata
import warnings

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import fastreg as fr
from fastreg.core.errors import LabelWarning

rng = np.random.default_rng(0)
N = 480
NUMBERS = {"y": rng.normal(size=N), "x": rng.normal(size=N)}
USES = {
    "factor": lambda data: fr.ols("y ~ g", data),
    "C": lambda data: fr.ols("y ~ C(g)", data),
    "comparison": lambda data: fr.ols("y ~ I(g == 'other')", data),
    "cluster": lambda data: fr.ols("y ~ x", data, cluster="g"),
    "values": lambda data: fr.ols(data["x"], data["y"], cluster=pd.Series(data["g"], name="g")),
    "absorb": lambda data: fr.ols("y ~ x", data, absorb="g"),
    "by": lambda data: fr.batch.ols("y ~ x", data, by="g"),
    "effects": lambda data: fr.ols("y ~ x", data).marginal_effects(by="g"),
    "stream cluster": lambda data: fr.stream.ols("y ~ x", halves(data), cluster="g"),
    "stream": lambda data: fr.stream.ols("y ~ g", halves(data)),
}


def halves(data):
    return [
        {name: values[rows] for name, values in data.items()} for rows in (slice(N // 2), slice(N // 2, N))
    ]


def labelled(first, second):
    return NUMBERS | {"g": [first, "other"] * (N // 4) + [second, "other"] * (N // 4)}


@pytest.mark.parametrize("use", USES)
def test_labels_that_differ_invisibly_are_refused_in_every_role(use):
    with pytest.raises(fr.DataError, match="'g' holds both 'F1' and 'F1 '"):
        USES[use](labelled("F1", "F1 "))


@pytest.mark.parametrize("use", USES)
def test_declared_categories_may_be_meant(use):
    data = labelled("F1", "F1 ")
    with pytest.warns(LabelWarning, match="'F1' and 'F1 '") as caught:
        USES[use](data | {"g": pd.Categorical(data["g"])})
    assert caught[0].filename == __file__


@pytest.mark.parametrize(
    "other", [" a b", "a b\r", "a  b", "a\xa0b", "a\u3000b", "\ufeffa b", "a\u200b b", "a b\0", "a b\t \n"]
)
@pytest.mark.parametrize("holder", [list, pd.Series, pl.Series, pa.array])
def test_kinds_of_invisible_difference(holder, other):
    data = labelled("a b", other)
    with pytest.raises(fr.DataError, match="differ only in spaces"):
        USES["cluster"](data | {"g": holder(data["g"])})


def test_two_unicode_forms_are_shown_apart():
    with pytest.raises(fr.DataError, match=r"'Jose\\u0301' and 'Jos\\xe9'"):
        USES["factor"](labelled("José", unicodedata.normalize("NFD", "José")))


@pytest.mark.parametrize("pair", [("Acme", "ACME"), ("F1", "Ｆ１"), ("Inc", "Inc."), ("Émile", "émile")])
def test_case_width_and_a_full_stop_warn(pair):
    with pytest.warns(LabelWarning, match="case, width"):
        assert len(USES["factor"](labelled(*pair)).names) == 3


@pytest.mark.parametrize("pair", [("a b", "ab"), ("e", "é"), ("A ", "B "), ("", "."), ("1.5", "15")])
def test_labels_that_look_different_pass(pair):
    with warnings.catch_warnings(action="error"):
        assert len(USES["C"](labelled(*pair)).names) == 3


def test_an_unused_category_is_no_twin():
    data = labelled("F1", "F2")
    with warnings.catch_warnings(action="error"):
        fit = USES["absorb"](data | {"g": pd.Categorical(data["g"], ["F1", "F1 ", "F2", "other"])})
    assert fit.nobs == N


AGES = [str(18 + row % 48) for row in range(N)]


@pytest.mark.parametrize("mark", [".", "NA", "?", "#DIV/0!", "", "nan", "−3", "41,5"])
@pytest.mark.parametrize("holder", [list, pd.Series, pl.Series])
def test_one_mark_among_numbers_is_named_with_its_row(holder, mark):
    data = NUMBERS | {"age": holder([*AGES[:77], mark, *AGES[78:]])}
    with pytest.raises(fr.DataError, match="'age' holds numbers stored as text") as error:
        fr.ols("y ~ age", data)
    assert f"{mark!r} in row 77" in str(error.value)
    assert len(fr.ols("y ~ C(age)", data).names) == 49


def test_a_csv_file_with_a_dot_for_missing():
    text = "y,age\n" + "".join(f"{row % 7},{'.' if row == 300 else age}\n" for row, age in enumerate(AGES))
    frame = pd.read_csv(io.StringIO(text))
    for fit in (
        fr.ols,
        lambda formula, data: fr.stream.ols(formula, [data[:290], data[290:295], data[295:301][-1:]]),
    ):
        with pytest.raises(fr.DataError, match=r"'age'.* '\.'"):
            fit("y ~ age", frame)
    assert len(fr.ols("y ~ age", frame.astype({"age": "category"})).names) == 49


@pytest.mark.parametrize(
    "codes",
    [
        [str(90210 + j) for j in range(20)],
        [f"{2134 + j:05}" for j in range(19)] + ["unknown"],
        [str(j) for j in range(46, 65)] + ["65+"],
        [str(j) for j in range(16)] + ["none", "refused", "other", "unsure"],
        [str(j) for j in range(9)] + ["other"],
    ],
)
def test_codes_still_make_a_factor(codes):
    assert len(fr.ols("y ~ g", NUMBERS | {"g": codes * (N // len(codes))}).names) == len(codes)
