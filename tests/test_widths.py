"""The leaves treat each remainder of the width apart, and tiles change shape with width and layout."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.special import expit
from support import simulated

import fastreg as fr

WIDTHS = [*range(1, 26), 33, 63, 70, 71, 72, 73, 101]


def layouts(X):
    padded = np.full((2 * len(X), X.shape[1] + 3), np.nan)
    padded[::-2, 1:-2] = X
    return X, np.asfortranarray(X), X.astype(np.float32), padded[::-2, 1:-2]


def data(n, p):
    X, y = simulated(n, p, "logit")
    return (X + 2).astype(np.float32).astype(float), y


def design(X):
    return np.column_stack([np.ones(len(X)), X])


@pytest.mark.parametrize("p", WIDTHS)
def test_least_squares_agrees_with_lapack(p, isa):
    X, y = data(1000 + p, p)
    Z = design(X)
    params, (rss,), *_ = np.linalg.lstsq(Z, y, rcond=None)
    bse = np.sqrt(rss / (len(y) - p - 1) * (np.linalg.pinv(Z) ** 2).sum(axis=1))
    for given in layouts(X):
        fit = fr.ols(given, y)
        assert_allclose([fit.params, fit.bse], [params, bse], 1e-9, 1e-11)
        assert_allclose([fit.predict(given), fit.fittedvalues], [Z @ params] * 2, 0, 1e-11)


@pytest.mark.parametrize("p", [13, 14, 15, 17, 22, 31, 40, 75])
@pytest.mark.parametrize("gaps", [False, True])
def test_a_large_logit_has_no_score_and_the_exact_hessian(p, gaps, isa):
    X, y = data(20_001 + p, p)
    weights, kept = np.ones(len(y)), np.ones(len(y), bool)
    if gaps:
        weights, kept = np.arange(len(y)) % 3, np.arange(len(y)) % 11 > 0
        X[~kept, -1] = np.nan
    Z = design(X)[kept]
    for given in layouts(X):
        fit = fr.logit(given, y, counts=weights if gaps else None, missing="drop")
        mean, counts = expit(Z @ fit.params), weights[kept]
        cov = np.linalg.inv(Z.T * (counts * mean * (1 - mean)) @ Z)
        assert np.abs(cov @ Z.T @ (counts * (y[kept] - mean)) / fit.bse).max() < 1e-9
        assert_allclose(fit.bse, np.sqrt(np.diag(cov)), 1e-9)
        assert_allclose(fit.predict(given)[kept], mean, 1e-11)
        assert_allclose(fit.fittedvalues, mean, 1e-11)


@pytest.mark.parametrize("model", [fr.ols, fr.logit])
@pytest.mark.parametrize("p", [1, 2, 7, 20, 80])
def test_a_change_in_any_column_is_noticed(model, p, isa):
    X, y = data(15_000, p)
    for column in {0, p // 2, p - 1}:
        fit = model(X, y)
        X[[7, 15], column] = X[[15, 7], column]
        with pytest.raises(fr.DataError, match="changed"):
            _ = fit.resid
