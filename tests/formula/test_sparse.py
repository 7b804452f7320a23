"""A sparse matrix gives what its dense form gives."""

import pickle
import tracemalloc

import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal

import fastreg as fr

rng = np.random.default_rng(0)
N = 700
DENSE = rng.normal(size=(N, 24)) * (rng.random((N, 24)) < rng.choice([0.05, 0.6], (N, 1)))
Y = DENSE[:, :4].sum(axis=1) + rng.normal(size=N)
GROUP, WEIGHTS = rng.integers(0, 30, N), rng.random(N) + 0.5
SPARSE = sp.csr_array(DENSE)


def assert_same(ours, theirs, rtol=1e-8):
    assert_allclose(ours.params, theirs.params, rtol)
    assert_allclose(ours.bse, theirs.bse, rtol)


@pytest.mark.parametrize("kind", [sp.csr_array, sp.csc_matrix, sp.coo_array, sp.lil_matrix, sp.bsr_array])
def test_every_format_gives_the_dense_fit(kind):
    assert_same(fr.ols(kind(DENSE), Y), fr.ols(DENSE, Y))


@pytest.mark.parametrize("dtype", [np.float32, np.int8, bool])
def test_every_dtype_gives_the_dense_fit(dtype):
    X = (3 * DENSE).astype(dtype)
    assert_same(fr.ols(sp.csr_array(X), Y), fr.ols(X, Y))


@pytest.mark.parametrize("model", [fr.ols, fr.logit, fr.probit])
@pytest.mark.parametrize(
    "options",
    [{}, {"vcov": "HC3"}, {"cluster": GROUP}, {"vcov": "HAC"}, {"weights": WEIGHTS}, {"intercept": False}],
)
def test_models_and_covariances(model, options):
    y = Y if model is fr.ols else Y > 0
    ours, theirs = model(SPARSE, y, **options), model(DENSE, y, **options)
    assert_same(ours, theirs, 1e-6)
    for column in ("estimate", "std_error"):
        predicted = ours.predict(SPARSE[:40], "confidence")[column]
        assert_allclose(predicted, theirs.predict(DENSE[:40], "confidence")[column], 1e-6, 1e-12)


def test_absorbed_effects():
    assert_same(fr.ols(SPARSE, Y, absorb=GROUP), fr.ols(DENSE, Y, absorb=GROUP))


@pytest.mark.parametrize("at", [None, "mean", {"x3": [0, 1]}])
def test_marginal_effects(at):
    ours, theirs = (fr.logit(X, Y > 0).marginal_effects(at=at) for X in (SPARSE, DENSE))
    assert_allclose(ours["estimate"], theirs["estimate"], 1e-6)
    assert_allclose(ours["std_error"], theirs["std_error"], 1e-6)


@pytest.mark.parametrize("vcov", ["classical", "HC1"])
def test_chow_test(vcov):
    ours, theirs = (fr.chow(X, Y, by=GROUP % 3, vcov=vcov).statistic for X in (SPARSE, DENSE))
    assert_allclose(ours, theirs, 1e-8)


def test_streams_and_pickles():
    chunks = [(SPARSE[:300], Y[:300]), (SPARSE[300:], Y[300:])]
    assert_same(fr.stream.ols(chunks, vcov="HC1"), fr.ols(DENSE, Y, vcov="HC1"))
    assert_allclose(pickle.loads(pickle.dumps(fr.ols(SPARSE, Y))).resid, fr.ols(DENSE, Y).resid, atol=1e-12)


def test_repeated_and_unsorted_entries_add_up_and_the_input_is_left_alone():
    indices = np.repeat(np.concatenate([np.flatnonzero(row)[::-1] for row in DENSE]), 2)
    values = np.repeat(np.concatenate([row[row != 0][::-1] for row in DENSE]), 2) / 2
    X = sp.csr_array((values.copy(), indices.copy(), 2 * SPARSE.indptr), DENSE.shape)
    assert_same(fr.ols(X, Y), fr.ols(DENSE, Y))
    assert_array_equal(X.indices, indices)
    assert_array_equal(X.data, values)


def test_a_full_column_far_from_zero_keeps_its_digits():
    X = np.insert(DENSE, 5, 1.7e9 + rng.normal(size=N), axis=1)
    assert_same(fr.ols(sp.csr_array(X), Y), fr.ols(X, Y))


def test_all_the_dummies_are_collinear_with_the_intercept():
    dummies = sp.csr_array((np.ones(N), (np.arange(N), GROUP)))
    with pytest.warns(fr.CollinearityWarning, match="x30"):
        fit = fr.ols(sp.hstack([dummies, SPARSE]), Y, weights=WEIGHTS)
    assert_allclose(fit.params[31:], fr.ols(DENSE, Y, absorb=GROUP, weights=WEIGHTS).params, 1e-8)


def test_float32_shares_are_collinear_at_their_own_precision():
    shares = np.random.default_rng(1).dirichlet([1, 1, 1], N).astype(np.float32)
    with pytest.warns(fr.CollinearityWarning, match="x3"):
        assert np.isnan(fr.ols(sp.csr_array(shares), Y).params[3])


def test_missing_and_infinite_entries_are_named_or_dropped():
    X = DENSE.copy()
    X[17, 6] = np.nan
    with pytest.raises(fr.DataError, match=r"'x7' is missing .* row 17"):
        fr.ols(sp.csr_array(X), Y)
    assert_same(fr.ols(sp.csr_array(X), Y, missing="drop"), fr.ols(X, Y, missing="drop"))
    assert np.flatnonzero(np.isnan(fr.ols(SPARSE, Y).predict(sp.csr_array(X)))).tolist() == [17]
    X[17, 6] = np.inf
    with pytest.raises(fr.DataError, match="'x7' is infinite in row 17"):
        fr.ols(sp.csr_array(X), Y)


def test_too_many_columns_and_complex_numbers_are_refused():
    with pytest.raises(fr.DataError, match="limit is 5,000"):
        fr.ols(sp.csr_array((N, 10**6)), Y)
    with pytest.raises(fr.DataError, match="real numbers"):
        fr.ols(SPARSE * 1j, Y)


def test_the_matrix_is_never_made_dense():
    n, k = 100_000, 200
    X, y = sp.csr_array((np.ones(n), (np.arange(n), np.arange(n) % k))), rng.normal(size=n)
    tracemalloc.start()
    fr.ols(X, y, intercept=False, vcov="HC1").predict(X)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < n * k
