"""Missing rows are masked where they lie. The fit must be that of a copy without them."""

import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import fastreg as fr

LAYOUTS = {
    "C": lambda X: X,
    "F": np.asfortranarray,
    "float32": lambda X: X.astype(np.float32),
    "frame": lambda X: pd.DataFrame({f"x{j + 1}": column for j, column in enumerate(X.T)}),
}


def gapped(n, p, share=0.03, model="ols"):
    """X, y, weights, and the rows in which none of the three is missing."""
    rng = np.random.default_rng(n + p)
    X, weights = rng.normal(3, 1, (n, p)), rng.uniform(0.5, 2, n)
    eta = (X[:, 0] - X[:, -1] / 2) / 3
    y = {
        "ols": eta + rng.normal(size=n),
        "logit": eta + rng.logistic(size=n) > 0,
        "probit": eta + rng.normal(size=n) > 0,
        "poisson": rng.poisson(np.exp(eta)),
        "negbin": rng.poisson(np.exp(eta) * rng.gamma(2, 0.5, n)),
        "glm": rng.gamma(20, (3 + eta) / 20),
    }[model].astype(float)
    lost = np.flatnonzero(rng.random(n) < share)
    X[lost[::2], rng.integers(p, size=len(lost[::2]))] = y[lost[1::2]] = np.nan
    X[[0, -1], 0] = np.nan
    return X, y, weights, ~np.isnan(X.sum(axis=1) + y)


def assert_same(fit, copy, keep, rtol=1e-7):
    assert (fit.nobs, fit.ndropped) == (copy.nobs, np.count_nonzero(~keep))
    assert_array_equal(fit.rows, np.flatnonzero(keep))
    assert_allclose(fit.params / copy.bse, copy.params / copy.bse, rtol, rtol)
    assert_allclose(fit.bse, copy.bse, rtol)
    assert_allclose(fit.llf, copy.llf, rtol)
    assert_allclose(fit.resid, copy.resid, rtol, rtol)


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize(("n", "p"), [(31, 1), (120, 7), (777, 17), (40_003, 3), (1500, 80)])
def test_least_squares_agrees_with_numpy(n, p, layout, isa):
    X, y, _, keep = gapped(n, p)
    given = LAYOUTS[layout](X)
    fit = fr.ols(given, y, missing="drop")
    Z = np.column_stack([np.ones(n), np.asarray(given, float)])[keep]
    params, ssr = np.linalg.lstsq(Z, y[keep], rcond=None)[:2]
    assert (fit.nobs, fit.ndropped) == (keep.sum(), n - keep.sum())
    assert_allclose(fit.params, params, 1e-9, 1e-11)
    assert_allclose(fit.bse**2, np.linalg.inv(Z.T @ Z).diagonal() * ssr / (len(Z) - p - 1), 1e-8)
    assert_allclose(fit.resid, y[keep] - Z @ params, 0, 1e-10)


@pytest.mark.parametrize("model", ["ols", "logit", "probit", "poisson", "negbin", "glm"])
@pytest.mark.parametrize(("n", "p", "share"), [(300, 3, 0.03), (300, 3, 0.6), (9000, 15, 0.03)])
@pytest.mark.parametrize("more", ["nothing", "weights", "counts", "HC1", "HC3", "cluster", "no intercept"])
def test_each_model_is_that_of_a_copy(model, n, p, share, more):
    X, y, weights, keep = gapped(n, p, share, model)
    cluster = np.where(keep, np.arange(n) % 40, 40)  # The last cluster has only missing rows.
    columns = {"weights": weights, "counts": np.round(weights), "cluster": cluster}
    if more in ("weights", "counts"):
        columns[more][5], keep[5] = np.nan, False
    options = {"vcov": more} if more.startswith("HC") else {"intercept": more != "no intercept"}
    options |= {"family": "gamma", "link": "inverse"} if model == "glm" else {}
    given = {more: columns[more]} if more in columns else {}
    fit = getattr(fr, model)(X, y, missing="drop", **options, **given)
    copy = getattr(fr, model)(X[keep], y[keep], **options, **{key: own[keep] for key, own in given.items()})
    assert_same(fit, copy, keep)


@pytest.mark.parametrize("model", ["ols", "logit", "poisson"])
@pytest.mark.parametrize("p", [3, 40])
@pytest.mark.parametrize(
    "lost", [slice(1500), slice(-1500, None), slice(500, None), slice(4321, 4322)], ids=str
)
def test_whole_tiles_may_be_missing(model, p, lost):
    X, y, _, keep = gapped(8000, p, 0, model)
    X[lost, 1], keep[lost] = np.nan, False
    function = getattr(fr, model)
    assert_same(function(X, y, missing="drop"), function(X[keep], y[keep]), keep)


@pytest.mark.parametrize("model", ["logit", "poisson", "negbin"])
@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize("n", [400, 30_000])
def test_passes_that_need_no_regressors_leave_out_their_gaps(model, intercept, n):
    X, y, offset, keep = gapped(n, 3, 0.2, model)
    y[np.isnan(X).any(axis=1)] = 1
    offset[7], keep[7] = np.nan, False
    function = getattr(fr, model)
    fit = function(X, y, offset=offset / 4, intercept=intercept, missing="drop")
    copy = function(X[keep], y[keep], offset=offset[keep] / 4, intercept=intercept)
    assert_same(fit, copy, keep)
    assert_allclose([fit.null_deviance, fit.llnull], [copy.null_deviance, copy.llnull], 1e-9)


@pytest.mark.parametrize("n", [200, 40_000])
def test_a_missing_row_does_not_hide_separation(n):
    X, y, _, keep = gapped(n, 3, model="logit")
    X[:, 2] = np.where(np.isnan(X[:, 2]), np.nan, (np.arange(n) % 9 == 0) & ((y == 1) | ~keep))
    with pytest.raises(fr.SeparationError, match="x3"):
        fr.logit(X, y, missing="drop")
    assert_same(fr.logit(X, y, missing="drop", firth=True), fr.logit(X[keep], y[keep], firth=True), keep)


@pytest.mark.parametrize("column", ["y", "x", "z", "w", "n"])
@pytest.mark.parametrize("row", [300, 20_000, 40_002])
def test_a_lone_gap_is_found_in_any_column(column, row):
    rng = np.random.default_rng(row)
    data = pd.DataFrame(rng.uniform(1, 2, (40_003, 4)), columns=[*"yxzw"]).assign(n=2.0)
    data.loc[row, column] = np.nan
    fit, copy = (fr.ols("y ~ x + z", own, weights="w", counts="n") for own in (data, data.dropna()))
    assert_same(fit, copy, data.index != row)


@pytest.mark.parametrize("model", ["ols", "logit", "mlogit", "ologit"])
@pytest.mark.parametrize("options", [{}, {"vcov": "HC1"}, {"cluster": "c"}], ids=str)
@pytest.mark.parametrize("terms", ["x + z", "x * z", "x + log(z)", "x + z + C(few)", "z + x * C(many)"])
def test_formulas_lose_the_levels_of_missing_rows(terms, options, model):
    X, y, _, keep = gapped(2000, 2, model="ols" if model == "ols" else "logit")
    rows = np.arange(len(y))
    y = y + (rows % 3 == 0) * model.endswith(("mlogit", "ologit"))
    labels = {name: np.where(keep, rows % count, -1) for name, count in (("few", 4), ("many", 11), ("c", 97))}
    data = pd.DataFrame({"y": y, "x": X[:, 0], "z": np.exp(X[:, 1] / 3), **labels})
    fit, copy = (getattr(fr, model)(f"y ~ {terms}", own, **options) for own in (data, data[keep]))
    assert fit.names == copy.names
    assert_same(fit, copy, keep)


@pytest.mark.parametrize("model", ["ols", "poisson", "lasso"])
@pytest.mark.parametrize(
    "term",
    ["log(z)", "I(z > 1)", "pmin(z, 1)", "I(z**0 * x**2)", "ifelse(x < 9, z, 0)", "offset(log(z))"],
)
def test_a_transformed_input_is_missing_whatever_becomes_of_it(term, model):
    X, y, _, keep = gapped(1003, 2, model="poisson")
    data = pd.DataFrame({"y": y, "x": X[:, 0], "z": np.exp(X[:, 1] - 3)})
    if model == "ols" and term.startswith("offset"):
        term = "I(1 / z)"
    options = {"penalty": 0.01} if model == "lasso" else {}
    fit, copy = (getattr(fr, model)(f"sqrt(y) ~ x + {term}", own, **options) for own in (data, data[keep]))
    assert (fit.nobs, fit.ndropped) == (keep.sum(), np.count_nonzero(~keep))
    assert_allclose(fit.params, copy.params, 1e-7)


def test_sums_in_double_double_leave_out_the_gaps():
    X, y, weights, keep = gapped(3000, 4)
    X[:, 2] = X[:, 1] + 1e-7 * np.sin(np.arange(len(y)))
    keep = ~np.isnan(X.sum(axis=1) + y)
    fit = fr.ols(X, y, weights=weights, missing="drop", vcov="HC1")
    assert fit.estimate.stats["precise"]
    assert_same(fit, fr.ols(X[keep], y[keep], weights=weights[keep], vcov="HC1"), keep)


def test_a_constant_is_confirmed_on_rows_that_are_there():
    X, y, _, keep = gapped(1000, 2, 0)
    X[:, 1] = 1 + 1e-6 * np.sin(np.arange(len(y)))
    y[:300], keep[:300] = np.nan, False
    fit, copy = fr.ols(X, y, intercept=False, missing="drop"), fr.ols(X[keep], y[keep], intercept=False)
    assert (fit.df_model, fit.rsquared) == (copy.df_model, pytest.approx(copy.rsquared))


@pytest.mark.parametrize("model", ["ols", "logit"])
@pytest.mark.parametrize("n", [120, 40_000])
def test_an_infinity_is_refused_unless_its_row_is_missing(model, n):
    X, y, _, keep = gapped(n, 3, model=model)
    X[0, 1:] = np.inf, -np.inf
    assert getattr(fr, model)(X, y, missing="drop").nobs == keep.sum()
    X[row := np.flatnonzero(keep)[50], 1:] = np.inf, -np.inf
    with pytest.raises(fr.DataError, match=f"infinite in row {row}"):
        getattr(fr, model)(X, y, missing="drop")


@pytest.mark.parametrize("model", ["ols", "logit"])
@pytest.mark.parametrize(("terms", "x", "z"), [("x:z", np.inf, 0), ("x + log(z)", 1, -1)])
def test_a_nan_that_was_computed_is_no_missing_value(model, terms, x, z):
    X, y, _, keep = gapped(200, 2, model=model)
    X = np.abs(X)
    X[row := np.flatnonzero(keep)[9]] = x, z
    with pytest.raises(fr.DataError, match=f"in row {row}"):
        getattr(fr, model)(f"y ~ {terms}", {"y": y, "x": X[:, 0], "z": X[:, 1]})


@pytest.mark.parametrize("model", ["ols", "logit"])
@pytest.mark.parametrize(("n", "share"), [(120, 0.03), (40_000, 0.03), (40_000, 0.5)])
@pytest.mark.parametrize("value", [np.nan, 0.5])
def test_only_a_change_in_a_fitted_row_is_noticed(model, n, share, value):
    X, y, _, keep = gapped(n, 3, share, model)
    first, second, third, fourth = (getattr(fr, model)(X, y, missing="drop") for _ in range(4))
    expected = first.resid
    X[~keep], y[~keep] = 1, 1
    assert_array_equal(second.resid, expected)
    assert_array_equal(third.with_vcov("HC1").resid, expected)
    X[np.flatnonzero(keep)[7], 1] = value
    with pytest.raises(fr.DataError, match="changed"):
        _ = fourth.resid


def test_the_rows_keep_their_mask_through_a_pickle():
    X, y, _, _ = gapped(40_000, 3)
    estimate = fr.ols(X, y, missing="drop").estimate
    assert_array_equal(pickle.loads(pickle.dumps(estimate)).rowwise("mean"), estimate.rowwise("mean"))


@pytest.mark.parametrize("model", ["ols", "logit"])
def test_the_bits_do_not_depend_on_the_threads(model):
    X, y, _, _ = gapped(60_000, 4, model=model)
    one, other = (getattr(fr, model)(X, y, missing="drop", threads=count) for count in (1, 5))
    assert_array_equal(one.estimate.solution.buffer, other.estimate.solution.buffer)


@pytest.mark.parametrize("model", ["ols", "logit", "poisson"])
@pytest.mark.parametrize("formula", ["y ~ x", "y ~ x + C(half)", "y ~ x | half"])
@pytest.mark.parametrize("keyword", ["weights", "counts"])
def test_a_missing_row_is_counted_even_if_its_cluster_has_no_weight(model, formula, keyword):
    X, y, _, keep = gapped(200, 1, 0.1, model)
    row = np.arange(200)
    data = {"y": y, "x": X[:, 0], "half": row % 2, "site": row // 10, "w": 1.0 * (row >= 10)}
    fit = getattr(fr, model)(formula, data, cluster="site", **{keyword: "w"})
    assert fit.ndropped == np.count_nonzero(~keep)
    assert_array_equal(fit.rows, np.flatnonzero(keep & (row >= 10)))
