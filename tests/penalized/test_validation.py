"""Cross-validation: its folds, and that each is fitted as if the held-out rows did not exist."""

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal
from penalized.optimality import simulate

import fastreg as fr
from fastreg.estimators.penalized.folds import deal


@pytest.mark.parametrize(("family", "p"), [("gaussian", 6), ("gaussian", 400), ("poisson", 6)])
def test_each_fold_is_standardised_and_fitted_alone(family, p):
    X, y = simulate(90, p, family)
    rng = np.random.default_rng(0)
    folds, w = rng.integers(0, 3, 90), rng.random(90) + 0.2
    X[:, 0] = np.where(folds == 0, 1e9 * X[:, 0], 2.0) if family == "gaussian" else X[:, 0] + folds
    options = {"family": family, "penalty": [0.3, 0.1, 0.03]}
    fit, errors = fr.lasso(X, y, weights=w, cv=folds, **options), []
    for held in (folds == k for k in range(3)):
        own = fr.lasso(X[~held], y[~held], weights=w[~held], cv=None, **options)
        mean, seen = np.array([own.at(penalty).predict(X[held]) for penalty in own.penalties]), y[held]
        poisson = 2 * (seen * np.log(np.maximum(seen, 1) / np.abs(mean)) - seen + mean)
        errors.append(np.average(poisson if family == "poisson" else (seen - mean) ** 2, 1, w[held]))
    shares = np.bincount(folds, w)
    assert_allclose(fit.cv_error, np.average(errors, 0, shares), 1e-7)
    assert_allclose(fit.cv_se**2, np.average((errors - fit.cv_error) ** 2, 0, shares) / 2, 1e-6)
    assert fit.penalty == fit.penalties[fit.cv_error.argmin()]
    assert_array_equal(fit.params, fit.path[fit.cv_error.argmin()])


@pytest.mark.parametrize(("size", "count"), [(10, 10), (103, 10), (50, 2), (1000, 7)])
def test_folds_are_even_and_do_not_depend_on_chunks(size, count):
    folds = deal(0, size, count, 3)
    assert np.ptp(np.bincount(folds, minlength=count)) <= 1
    assert_array_equal(np.append(deal(0, 7, count, 3), deal(7, size - 7, count, 3)), folds)


def test_rows_that_repeat_with_the_period_of_the_folds_are_spread_evenly():
    counts = np.bincount(deal(0, 100_000, 10, 0)[::10])
    assert np.abs(counts - 1000).max() < 150


def test_the_seed_decides_the_folds():
    X, y = simulate(100, 5)
    assert_array_equal(fr.lasso(X, y).cv_error, fr.lasso(X, y, seed=0).cv_error)
    assert not np.allclose(fr.lasso(X, y).cv_error, fr.lasso(X, y, seed=1).cv_error)


def test_a_cluster_stays_in_one_fold():
    X, y = simulate(40, 30)
    copies = np.repeat(np.arange(40), 5)
    # Copies of a row in other folds would make overfitting look good.
    assert_allclose(fr.lasso(X[copies], y[copies], cluster=copies).cv_error, fr.lasso(X, y).cv_error, 1e-6)


@pytest.mark.parametrize("seed", range(3))
def test_two_events_never_share_a_fold(seed):
    X = simulate(30, 2)[0]
    fit = fr.lasso(
        X, np.isin(np.arange(30), [4, 17]), family="binomial", penalty=[0.1, 0.05], cv=2, seed=seed
    )
    assert np.isfinite(fit.cv_error).all()


@pytest.mark.parametrize("family", ["gaussian", "binomial"])
def test_counts_weights_and_missing_rows(family):
    X, y = simulate(120, 4, family)
    counts, folds, options = (
        np.arange(120) % 3,
        np.arange(120) % 4,
        {"family": family, "penalty": [0.1, 0.01]},
    )
    rows = np.repeat(np.arange(120), counts)
    expected = fr.lasso(X[rows], y[rows], cv=folds[rows], **options)
    for keywords in {"counts": counts}, {"weights": counts * 1e-30}:
        fit = fr.lasso(X, y, cv=folds, **keywords, **options)
        assert_allclose(fit.path, expected.path, atol=1e-9)
        assert_allclose(fit.cv_error, expected.cv_error, 1e-9)
        assert fit.nobs == (120 if "counts" in keywords else 80)
    gaps, response = X.copy(), y.copy()
    gaps[5, 2] = response[9] = np.nan
    expected = fr.lasso(np.delete(X, [5, 9], 0), np.delete(y, [5, 9]), cv=3, **options)
    for matrix in gaps, sp.csr_array(gaps):
        fit = fr.lasso(matrix, response, missing="drop", cv=3, **options)
        assert_allclose(fit.cv_error, expected.cv_error, 1e-9)
        assert (fit.nobs, fit.ndropped, len(fit.predict())) == (118, 2, 118)
        assert (fit.dropped, set(range(120)) - set(fit.rows)) == ({"missing": 2}, {5, 9})


def test_one_penalty_needs_no_folds():
    fit = fr.lasso(*simulate(5, 3), penalty=0.1)
    assert fit.cv_error is fit.cv_se is fit.penalty_1se is None
    assert fit.path.shape == (1, 4)


X, Y = simulate(30, 3)
ROW = np.arange(30)
FRAME = pd.DataFrame({"y": Y, "a": X[:, 0], "b": 2 * X[:, 0], "g": ROW % 3})


@pytest.mark.parametrize(
    ("arguments", "keywords", "message"),
    [
        ((X, Y), {"penalty": [0.1, 0.2]}, "0.2 follows 0.1"),
        ((X, Y), {"penalty": -1}, "not negative"),
        ((X, Y), {"penalty": [np.nan]}, "finite"),
        ((X, Y), {"penalty": []}, "falling sequence"),
        ((X, Y), {"l1_ratio": 1.5}, "l1_ratio"),
        ((X, Y), {"cv": 1}, "2 or more"),
        ((X, Y), {"cv": 2.5}, "2 or more"),
        ((X, Y), {"cv": 31}, "only 30 rows"),
        ((X, Y), {"cv": ROW * 0}, "only 1"),
        ((X, Y), {"cv": ROW[:5]}, "5 rows"),
        ((X, Y), {"cluster": ROW % 3}, "only 3 clusters"),
        ((X, Y), {"cluster": ROW // 10, "cv": ROW % 2}, "cluster 0 lies in several folds"),
        ((X, Y), {"seed": -1}, "seed"),
        ((X, Y), {"family": "negbin"}, "family must be"),
        ((X, Y), {"power": 1.5}, "tweedie"),
        ((X, Y), {"unpenalized": ["x9"]}, "'x9'"),
        ((X, Y), {"unpenalized": [3]}, "from 0 to 2"),
        ((X, Y), {"weights": 7.0 - ROW}, "negative, but row 8"),
        ((X, Y), {"weights": 0 * ROW}, "weights are zero"),
        ((X, ROW - 1), {"family": "poisson"}, "-1 in row 0"),
        ((X, ROW), {"family": "gamma"}, "0 in row 0"),
        ((X, ROW % 3), {"family": "binomial"}, "2 in row 2"),
        ((X, ROW * 0), {"family": "binomial"}, "0 in every row"),
        ((X, ROW == 3), {"family": "binomial"}, "with one fold held out"),
        ((X, X[:, 0] > 0), {"family": "binomial", "unpenalized": [0]}, "x1"),
        ((np.where(X[4, 1] == X, np.nan, X), Y), {}, "'x2' is missing .* row 4"),
        ((np.where(X[4, 1] == X, np.inf, X), ROW), {"family": "poisson"}, "'x2' is infinite in row 4"),
        ((X * [1, 1e200, 1], Y), {}, "'x2' is too large"),
        ((X * [1, 1e-200, 1], ROW), {"family": "poisson"}, "'x2' is too large or too small"),
        (("y ~ a + b", FRAME), {"unpenalized": ["a", "b"]}, "does not determine the coefficient of 'b'"),
        (("y ~ a + b", FRAME), {"penalty": 0}, "does not determine"),
        (("y ~ a | g", FRAME), {}, "absorb|effects"),
    ],
)
def test_bad_input_is_named(arguments, keywords, message):
    with pytest.raises(ValueError, match=message):
        fr.elastic_net(*arguments, **keywords)
