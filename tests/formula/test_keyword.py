"""A formula may be given by keyword."""

import operator

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import fastreg as fr

rng = np.random.default_rng(0)
DATA = {"y": rng.integers(0, 2, 60), "x": rng.normal(size=60), "g": np.arange(60) % 2}
CALLS = {
    **{name: {"data": DATA} for name in ("ols", "lpm", "logit", "probit", "poisson")},
    "lasso": {"data": DATA, "penalty": 0.01},
    "batch.ols": {"data": DATA, "by": "g"},
    "batch.rolling": {"data": DATA, "window": 20},
    "stream.ols": {"chunks": [DATA]},
}


@pytest.mark.parametrize("name", CALLS)
def test_the_keyword_gives_the_same_fit(name):
    function = operator.attrgetter(name)(fr)
    assert_array_equal(
        function(formula="y ~ x", **CALLS[name]).params, function("y ~ x", **CALLS[name]).params
    )


@pytest.mark.parametrize("function", [fr.ols, fr.lpm])
def test_a_formula_beside_arrays_is_refused(function):
    with pytest.raises(TypeError, match="in place of X and y"):
        function(DATA["x"], DATA["y"], formula="y ~ x")
