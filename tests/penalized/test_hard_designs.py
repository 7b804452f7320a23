"""Designs whose answer must not depend on how they are stored, coded or read."""

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose
from penalized.optimality import breach, simulate

import fastreg as fr
from fastreg.formula.blocks import Sparse
from fastreg.formula.sparse import sparse_blocks

rng = np.random.default_rng(0)
N = 300
ROW, Z = np.arange(N), rng.normal(size=(N, 3))
Y = 3 + Z @ [1, 0.5, 0] + rng.normal(size=N)
RESPONSES = {"gaussian": Y, "binomial": Y > 3}
FRAME = pd.DataFrame({"y": Y, "a": Z[:, 0], "g": ROW % 4, "h": ROW % 3})


@pytest.mark.parametrize("mean", [1e3, 1e7, 1e9])
def test_a_stream_without_an_intercept_standardises_a_column_far_from_zero(mean):
    X = Z + np.array([mean, 0, 0])
    scale, chunks = X.std(axis=0), [(X[:100], Y[:100]), (X[100:], Y[100:])]
    stacked = np.vstack([X / scale, np.sqrt(N * 0.05) * np.eye(3)])
    expected = np.linalg.lstsq(stacked, np.append(Y, np.zeros(3)), rcond=1e-15)[0] / scale
    assert_allclose(fr.stream.ridge(chunks, intercept=False, penalty=0.05).params, expected, 1e-5)
    options = {"intercept": False, "penalty": [0.1, 0.01], "unpenalized": 0}
    assert_allclose(fr.stream.lasso(chunks, **options).cv_error, fr.lasso(X, Y, **options).cv_error, 1e-6)


def test_a_stream_without_an_intercept_judges_collinearity_without_one():
    X = np.column_stack([Z[:, 0] + 50, Z[:, 0] + 70, Z[:, 0] + 90])
    options = {"intercept": False, "penalty": 0}
    assert_allclose(fr.stream.ridge([(X[:, :2], Y)], **options).params, np.linalg.lstsq(X[:, :2], Y)[0], 1e-6)
    with pytest.raises(fr.DataError, match="does not determine"):
        fr.stream.ridge([(X, Y)], **options)


@pytest.mark.parametrize("family", RESPONSES)
@pytest.mark.parametrize(
    ("odd", "options"),
    [(np.nan, {"missing": "drop"}), (0, {"weights": ROW % 4}), (-9, {"weights": ROW % 4}), (0, {})],
)
def test_a_sparse_column_far_from_zero_may_have_odd_rows(family, odd, options):
    X = Z + np.array([1e8, 0, 0])
    X[::4, 0] = odd
    options = options | {"family": family, "penalty": [0.1, 0.01], "cv": ROW % 4}
    found, expected = (fr.lasso(own, RESPONSES[family], **options) for own in (sp.csr_array(X), X))
    assert_allclose(found.path, expected.path, 1e-6)
    assert_allclose(found.cv_error, expected.cv_error, 1e-6)


def test_dummies_and_ordinary_columns_stay_sparse():
    X = np.column_stack([ROW % 5 > 0, ROW % 2, ROW % 3, Z * (Z > 0)])
    assert [type(block) for block in sparse_blocks(sp.csr_array(X))] == [Sparse]


@pytest.mark.parametrize("form", [sp.dok_array, sp.dok_matrix, sp.lil_array, sp.bsr_array, sp.coo_matrix])
def test_every_sparse_format_is_fitted_and_predicted(form):
    fit, expected = fr.lasso(form(Z), Y, penalty=0.1), fr.lasso(Z, Y, penalty=0.1)
    assert_allclose(fit.predict(form(Z)), expected.predict())
    assert_allclose(fr.ols(form(Z), Y).predict(form(Z)), fr.ols(Z, Y).predict())


@pytest.mark.parametrize(
    ("formula", "free", "ordinary"),
    [
        ("y ~ a * C(g)", ["a:g"], "y ~ a:C(g)"),
        ("y ~ 0 + C(h) + C(g)", ["g"], "y ~ C(g)"),
        ("y ~ C(g) * C(h)", ["h", "g:h"], "y ~ C(g) * C(h)"),
    ],
)
def test_a_penalised_term_does_not_stand_for_the_base_of_a_free_one(formula, free, ordinary):
    expected = fr.ols(ordinary, FRAME).predict()
    for function, data in (fr.lasso, FRAME), (fr.stream.lasso, [FRAME[:2], FRAME[2:]]):
        assert_allclose(function(formula, data, unpenalized=free, penalty=100).predict(FRAME), expected)


def test_free_terms_that_cannot_be_meant_are_explained():
    with pytest.raises(fr.DataError, match="'g:h' has no penalty, but spans"):
        fr.lasso("y ~ C(g) * C(h)", FRAME, unpenalized="g:h")
    with pytest.raises(fr.DataError, match="its terms are 'a', 'g'"):
        fr.lasso("y ~ a + C(g)", FRAME, unpenalized="C(g)")


@pytest.mark.parametrize("family", ["binomial", "poisson"])
def test_free_columns_may_not_separate_the_rows_of_any_fold(family):
    y = (Y > 3) & (ROW != 0) | (ROW == 1)
    options = {"family": family, "unpenalized": 0, "penalty": [0.1, 0.01]}
    with pytest.raises(fr.SeparationError, match=r"'x1'.*penalise those columns"):
        fr.lasso(np.column_stack([ROW == 0, Z]), y, cv=None, **options)
    with pytest.raises(fr.SeparationError, match=r"with one fold held out.*'x1'"):
        fr.lasso(np.column_stack([ROW < 2, Z]), y, cv=ROW % 3, **options)
    # A column that a fold merely lacks is no obstacle.
    assert np.isfinite(fr.lasso(np.column_stack([ROW % 3 == 0, Z]), y, cv=ROW % 3, **options).cv_error).all()


def test_a_row_of_no_weight_may_have_any_response():
    y, options = np.maximum(Y - 3, 0), {"family": "gamma", "penalty": 0.01}
    expected = fr.lasso(Z[y > 0], y[y > 0], **options).predict(Z)
    assert_allclose(fr.lasso(Z, y, weights=y > 0, **options).predict(), expected)


@pytest.mark.parametrize(("free", "intercept"), [([], True), ([], False), ([3, 4], True)])
def test_a_long_ridge_path_on_many_columns_solves_the_normal_equations(free, intercept):
    X, y = simulate(250, 160)
    X[:, 1], X[:, 2] = X[:, 0], 0
    fit = fr.ridge(X, y, unpenalized=free, intercept=intercept, cv=None)
    design = np.column_stack([np.ones(250), X])[:, int(not intercept) :]
    ridge = np.append([0] * intercept, np.where(X.any(axis=0), X.var(axis=0), 1) * ~np.isin(range(160), free))
    for penalty, found in zip(fit.penalties[::11], fit.path[::11], strict=True):
        expected = np.linalg.solve(design.T @ design + 250 * penalty * np.diag(ridge), design.T @ y)
        assert_allclose(found, expected, atol=1e-9)
    assert not fit.path["x3"].any()


@pytest.mark.parametrize(("family", "l1_ratio"), [("gaussian", 0), ("binomial", 0), ("poisson", 0.02)])
def test_a_ridge_on_far_more_columns_than_rows_is_optimal(family, l1_ratio):
    X, y = simulate(40, 1200, family)
    fit = fr.elastic_net(X, y, family=family, l1_ratio=l1_ratio, cv=None)
    assert breach(fit, X, y, l1_ratio, family) < 1e-7


@pytest.mark.parametrize("l1_ratio", [0, 0.5])
@pytest.mark.parametrize("unit", [1e3, 1e6])
def test_the_default_penalties_predict_well_in_any_units(l1_ratio, unit):
    usual, fit = (fr.elastic_net(Z, y, l1_ratio=l1_ratio) for y in (Y / Y.std(), Y / Y.std() * unit))
    assert_allclose(fit.cv_error.min() / unit**2, usual.cv_error.min(), 0.01)
    assert_allclose(fit.penalties[0], usual.penalties[0] * unit)
    assert_allclose(usual.penalties[-1] / usual.penalties[0], 1e-4)


def test_the_default_ridge_can_shrink_away_noise_in_small_units():
    noise = 1e-4 * np.random.default_rng(1).normal(size=(N, 41))
    fit = fr.ridge(noise[:, 1:], noise[:, 0])
    assert np.linalg.norm(fit.params[1:]) < 0.5 * np.linalg.norm(fr.ols(noise[:, 1:], noise[:, 0]).params[1:])


@pytest.mark.parametrize("family", ["poisson", "gamma"])
@pytest.mark.parametrize("mean", [1e4, 1e7])
def test_a_free_column_far_from_zero_may_stand_for_the_intercept(family, mean):
    X, y = Z + np.array([mean, 0, 0]), np.exp(Y / 2)
    fit = fr.lasso(X, y, family=family, intercept=False, unpenalized=0, penalty=[100, 1e-9], cv=None)
    assert_allclose(fit.path[0, 0], fr.glm(X[:, :1], y, family=family, intercept=False).params[0], 1e-9)
    assert_allclose(fit.params, fr.glm(X, y, family=family, intercept=False).params, atol=1e-7)
