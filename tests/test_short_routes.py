"""Plain arrays and formulas of bare names skip stages of the pipeline, and must get the same fit."""

import inspect

import numpy as np
import pytest

import fastreg as fr
from fastreg.estimators.options import Options

rng = np.random.default_rng(0)
X = rng.normal(size=(90, 3))
WEIGHTS = np.append(0, rng.uniform(0.5, 2, 89))
RESPONSES = {
    "ols": X[:, 0] + rng.normal(size=90),
    "logit": (X[:, 0] + rng.logistic(size=90) > 0) * 1.0,
    "probit": (X[:, 0] + rng.normal(size=90) > 0) * 1.0,
    "poisson": rng.poisson(np.exp(0.3 * X[:, 0])),
    "negbin": rng.poisson(rng.gamma(2, 2, 90)),
    "glm": X[:, 1] + rng.normal(size=90),
}


@pytest.mark.parametrize("name", RESPONSES)
def test_a_function_has_the_defaults_of_the_options(name):
    parameters = inspect.signature(getattr(fr, name)).parameters
    shared = {key: own.default for key, own in parameters.items() if key in Options._field_defaults}
    assert len(shared) > 8
    assert shared == {key: Options._field_defaults[key] for key in shared}


@pytest.mark.parametrize("name", RESPONSES)
@pytest.mark.parametrize("vcov", [None, "classical", "HC1", "hc3", "HAC"])
@pytest.mark.parametrize("weights", [None, WEIGHTS], ids=["unweighted", "weighted"])
def test_every_route_gives_the_same_fit(name, vcov, weights):
    function, y = getattr(fr, name), RESPONSES[name]
    data = {"y": y, "a": X[:, 0], "b": X[:, 1], "c": X[:, 2]}
    long, *short = (
        function(*arguments, vcov=vcov, weights=weights)
        for arguments in [("y ~ I(a) + b + c", data), ("y ~ a + b + c", data), (X, y), (X.tolist(), y)]
    )
    for fit in short:
        assert (fit.covariance.description, fit.nobs, fit.weighted) == (
            long.covariance.description,
            long.nobs,
            long.weighted,
        )
        np.testing.assert_allclose(fit.params, long.params, 1e-9)
        np.testing.assert_allclose(fit.bse, long.bse, 1e-9)
        np.testing.assert_allclose(fit.fittedvalues, long.fittedvalues, 1e-9)


@pytest.mark.parametrize("name", ["logit", "probit"])
@pytest.mark.parametrize("separated", [False, True])
def test_a_penalised_fit_is_the_same_by_every_route(name, separated):
    function, y = getattr(fr, name), (X[:, 0] > 0) * 1.0 if separated else RESPONSES[name]
    short, long = function(X, y, firth=True), function(X.tolist(), y, firth=True)
    np.testing.assert_array_equal(short.params, long.params)
    np.testing.assert_array_equal(short.bse, long.bse)
    assert str(short.summary()) == str(long.summary())
    assert "Firth" in str(short.summary())
