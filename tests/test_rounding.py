"""Inputs on which rounding could pass for a result."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from support import assert_same_fit, digits, exact_ols, row, simulated

import fastreg as fr


def shares(n, k):
    """float32 shares that sum to 1, and a response."""
    rng = np.random.default_rng([n, k])
    parts = rng.random((n, k), np.float32)
    return parts / parts.sum(axis=1, keepdims=True), parts[:, 0] + rng.normal(size=n)


def in_chunks(X, y, count, **roles):
    total = fr.stream.Accumulator()
    for rows in np.array_split(np.arange(len(y)), count):
        total.update(X[rows], y[rows], **{role: values[rows] for role, values in roles.items()})
    return total.fit()


@pytest.mark.parametrize("fit", [fr.ols, lambda X, y: in_chunks(X, y, 3)], ids=["whole", "chunks"])
@pytest.mark.parametrize(("n", "k"), [(30, 3), (50_000, 3), (2000, 40)])
def test_float32_shares_that_sum_to_one_are_collinear(n, k, fit):
    X, y = shares(n, k)
    with pytest.warns(fr.CollinearityWarning, match=f"'x{k}'"):
        found = fit(X, y)
    assert_allclose(found.params, [*exact_ols(X[:, :-1], y)[0], np.nan], 1e-9)


def test_float32_shares_are_collinear_in_batches():
    X, y = shares(600, 3)
    for batch in fr.batch.ols(X, y, by=np.arange(600) % 2), fr.batch.ols(X, np.c_[y, -y]):
        assert (batch.status == fr.Status.COLLINEAR).all()
        assert np.isnan(batch.params[:, 3]).all()


def test_a_float32_column_that_varies_above_its_rounding_is_kept():
    X, y = shares(500, 3)
    X[:, 2] += np.float32(1e-5) * np.sin(np.arange(500), dtype=np.float32)
    assert_same_fit(fr.ols(X, y), fr.ols(X.astype(float), y))


def test_float32_levels_that_differ_only_in_their_last_bit_are_a_constant():
    X, y = simulated(400, 2)
    X[:, 1] = np.where(X[:, 1] > X[:, 1].mean(), np.float32(0.7), np.nextafter(np.float32(0.7), 1, dtype="f"))
    with pytest.warns(fr.CollinearityWarning, match="'x2'"):
        fr.ols(X.astype(np.float32), y)


@pytest.mark.parametrize("ratio", [1e2, 1e4, 1e6, 1e8, 1e12])
def test_robust_errors_of_groups_with_unlike_noise_are_right_or_missing(ratio):
    dummy = np.arange(200) % 2
    y = np.random.default_rng(1).normal(size=200) * np.where(dummy, 1, 1 / ratio)
    quiet, loud = (y[dummy == level].var() / 100 for level in (0, 1))
    for fit in fr.ols(dummy, y, vcov="HC0"), row(fr.batch.ols(dummy, y[:, None], vcov="HC0"), 0):
        assert fit.bse[1] == pytest.approx(np.sqrt(quiet + loud), 1e-9)
        if ratio <= 1e4 or not np.isnan(fit.bse[0]):
            assert fit.bse[0] == pytest.approx(np.sqrt(quiet), 1e-6, 0)


@pytest.mark.parametrize("scale", [1e-170, 1e-100, 1e170])
@pytest.mark.parametrize(
    "errors", [{}, {"vcov": "HC0"}, {"vcov": "HC3"}, {"vcov": "HAC"}, {"cluster": np.arange(90) % 9}], ids=str
)
def test_weights_of_any_size_give_the_same_errors(scale, errors):
    X, y = simulated(90, 3)
    weights = 1.0 + np.arange(90) % 4
    assert_same_fit(fr.ols(X, y, weights=scale * weights, **errors), fr.ols(X, y, weights=weights, **errors))


@pytest.mark.parametrize("noise", [1, 1e-9])
@pytest.mark.parametrize("chunks", [1, 4])
@pytest.mark.parametrize("n", [40, 60_000])
def test_one_huge_weight_leaves_an_accumulator_its_digits(n, chunks, noise):
    rng = np.random.default_rng(n)
    X = rng.normal(size=(n, 2))
    y = X @ [1, 2] + noise * rng.normal(size=n)
    roots = np.where(np.arange(n) == 7, 2.0**20, 1)
    params, bse, _ = exact_ols(np.c_[roots, X * roots[:, None]], y * roots, intercept=False)
    fit = in_chunks(X, y, chunks, weights=roots**2)
    assert digits(fit.params, params, np.maximum(np.abs(params), bse)) >= 10
    assert digits(fit.bse, bse) >= 8


@pytest.mark.parametrize("repeat", [np.repeat, np.tile], ids=["sorted", "cycling"])
@pytest.mark.parametrize(("degree", "unit"), [(4, 1.1), (5, 1), (5, 1.1)])
def test_rows_that_recur_keep_the_promised_digits_with_a_margin(degree, unit, repeat):
    powers = np.vander(np.arange(21.0), 6, True)
    y = unit * (powers.sum(axis=1) + np.round(2e7 * np.cos(np.pi * np.arange(21))))
    X, rows = unit * powers[:, 1 : degree + 1], repeat(np.arange(21), 47_619)
    params, bse, _ = exact_ols(X, y)
    scale = np.maximum(np.abs(params), bse * np.sqrt((20 - degree) / len(rows)))
    X, y = X[rows], y[rows]
    for fit in fr.ols(X, y), row(fr.batch.ols(X, y[:, None]), 0), in_chunks(X, y, 2):
        assert digits(fit.params, params, scale) >= 10.5


def nested_factors():
    """13 columns of rank 6 on 12 rows."""
    inner = np.arange(12) // 2
    X = np.c_[np.eye(6)[inner], np.eye(3)[inner // 2], np.eye(3)[inner % 3]]
    return X, np.sin(np.arange(12.0))


@pytest.mark.parametrize("fit", [fr.ols, lambda X, y: in_chunks(X, y, 3)], ids=["whole", "chunks"])
def test_more_columns_than_rows_are_fitted_if_their_rank_is_lower(fit):
    X, y = nested_factors()
    with pytest.warns(fr.CollinearityWarning):
        found = fit(X, y)
    assert found.df_resid == 6
    assert_array_equal(np.isnan(found.params), np.arange(13) >= 6)
    assert_allclose(found.bse[:6], exact_ols(X[:, :5], y)[1], 1e-12)
