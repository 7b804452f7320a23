"""An interaction is one row of a comparison, in whichever order its sides were typed."""

import numpy as np

import fastreg as fr

rng = np.random.default_rng(0)
DATA = {name: rng.normal(size=40) for name in ("y", "x", "z", "x:z", "z:x")} | {"g": ["9:00", "9:30"] * 20}


def test_both_orders_share_a_row():
    fits = [fr.ols("y ~ x*z + g:x", DATA), fr.ols("y ~ g:x + z*x", DATA)]
    comparison = fr.compare(fits)
    assert comparison.terms == ["Intercept", "x", "z", "x:z", "x:g[9:30]"]
    table = comparison.table()
    assert list(table["(1)"]) == list(table["(2)"])
    assert fr.compare(fits, keep=["g:x", "z:x"]).terms == ["x:g[9:30]", "x:z"]


def test_columns_that_merely_have_a_colon_stay_apart():
    assert fr.compare([fr.ols("y ~ `x:z`", DATA), fr.ols("y ~ `z:x`", DATA)]).terms[1:] == ["x:z", "z:x"]
