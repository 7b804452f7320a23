"""Multinomial and ordered estimates on hard data: their digits, their existence, and what is left out."""

import mpmath as mp
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.optimize import linprog

import fastreg as fr

every_model = pytest.mark.parametrize("model", [fr.mlogit, fr.ologit, fr.oprobit])


def ratings(n, p=2, seed=0, classes=4, signal=1.0):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n, p))
    latent = X @ np.linspace(signal, signal / 2, p) / np.sqrt(p) + rng.logistic(size=n)
    return X, np.searchsorted(np.quantile(latent, np.arange(1, classes) / classes), latent)


def exact_newton_step(fit, X, y, weights=None):
    """From the fit's answer, with digits to spare; and the standard errors there."""

    def loglik(row, own, theta):
        if fit.model == "mlogit":
            eta = [0, *(mp.fdot([1, *row], theta[j:]) for j in range(0, len(theta), len(row) + 1))]
            return eta[own] - mp.log(mp.fsum(map(mp.exp, eta)))
        cdf = mp.ncdf if fit.model == "oprobit" else mp.sigmoid
        cuts, eta = [-mp.inf, *theta[len(row) :], mp.inf], mp.fdot(row, theta)
        upper, lower = cuts[own + 1] - eta, cuts[own] - eta
        return mp.log(cdf(-lower) - cdf(-upper) if lower > 0 else cdf(upper) - cdf(lower))

    rows = list(
        zip(X.tolist(), y.tolist(), [1] * len(y) if weights is None else weights.tolist(), strict=True)
    )
    with mp.workdps(120):
        theta, k, h = [mp.mpf(float(value)) for value in fit.params], len(fit.params), mp.mpf(10) ** -40

        def at(*moves):
            moved = [value + h * sum(sign for j, sign in moves if j == i) for i, value in enumerate(theta)]
            return mp.fsum(weight * loglik(row, own, moved) for row, own, weight in rows)

        centre, up, down = at(), [at((j, 1)) for j in range(k)], [at((j, -1)) for j in range(k)]
        hessian = mp.matrix(k, k)
        for i in range(k):
            hessian[i, i] = (2 * centre - up[i] - down[i]) / h**2
            for j in range(i):
                hessian[i, j] = hessian[j, i] = (up[i] + up[j] - centre - at((i, 1), (j, 1))) / h**2
        covariance = hessian**-1
        step = covariance * mp.matrix([(a - b) / (2 * h) for a, b in zip(up, down, strict=True)])
        return np.array(step.T.tolist()[0], float), np.array(
            [mp.sqrt(covariance[j, j]) for j in range(k)], float
        )


HARD = {
    "far from zero": lambda X: X + np.array([1e6, -3e4]),
    "nearly collinear": lambda X: np.column_stack([X[:, 0], X[:, 0] + 1e-6 * X[:, 1]]),
    "units": lambda X: X * [1e5, 1e-5],
    "outlier": lambda X: np.vstack([[40.0, 0], X[1:]]),
}


@every_model
@pytest.mark.parametrize("case", HARD)
def test_nine_digits(model, case):
    X, y = ratings(36, classes=3)
    fit = model(X := HARD[case](X), y)
    step, errors = exact_newton_step(fit, X, y)
    assert (np.abs(step) < 1e-9 * np.fmax(np.abs(fit.params), errors)).all()
    assert_allclose(fit.bse, errors, 1e-8)


@pytest.mark.parametrize(
    ("model", "binary"), [(fr.mlogit, fr.logit), (fr.ologit, fr.logit), (fr.oprobit, fr.probit)]
)
def test_two_classes_are_the_binary_model(model, binary):
    X, y = ratings(30_000, classes=2, signal=12)
    fit, expected = model(X, y, vcov="HC1"), binary(X, y, vcov="HC1")
    order, signs = ([0, 1, 2], 1) if model is fr.mlogit else ([2, 0, 1], [-1, 1, 1])
    assert_allclose(np.asarray(fit.params)[order] * signs, expected.params, 1e-9)
    assert_allclose(np.asarray(fit.bse)[order], expected.bse, 1e-8)
    assert_allclose([fit.llf, fit.llnull], [expected.llf, expected.llnull], 1e-11)
    assert_allclose(fit.predict(X)[:, 1], expected.predict(X), 1e-6)
    for at in None, "mean":
        ours, theirs = fit.marginal_effects(at), expected.marginal_effects(at)
        assert_allclose(ours["estimate"][1::2], theirs["estimate"], 1e-8)
        assert_allclose(ours["std_error"][1::2], theirs["std_error"], 1e-7)


@every_model
@pytest.mark.parametrize("signal", [30, 100, 300])
def test_probabilities_that_underflow_are_no_separation(model, signal):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(20_000, 2))
    fit = model(X, np.digitize(signal * X[:, 0] + rng.normal(size=len(X)), [-signal, 0, signal]))
    assert np.isfinite(fit.bse).all()
    assert_allclose(fit.resid.mean(axis=0), 0, atol=1e-4)


@pytest.mark.parametrize("model", [fr.ologit, fr.oprobit])
@pytest.mark.parametrize("weight", [1e-3, 1e-5, 1e-8, 1e-12])
def test_a_class_of_next_to_no_weight(model, weight):
    X, y = ratings(30)
    weights = np.where(y == 1, weight, 1)
    fit = model(X, y, weights=weights, vcov="classical")
    step, errors = exact_newton_step(fit, X, y, weights)
    assert (np.abs(step) < 1e-9 * np.fmax(np.abs(fit.params), errors)).all()
    assert_allclose(fit.bse, errors, 1e-8)


def separates(X, y, ordered):
    """By one linear programme over all the margins."""
    classes, own = np.unique(y, return_inverse=True)
    K, rows = len(classes), []
    for x, k in zip(X, own, strict=True):
        if ordered:
            rows += [np.r_[-x, np.eye(K - 1)[k]]] if k < K - 1 else []
            rows += [np.r_[x, -np.eye(K - 1)[k - 1]]] if k else []
        else:
            rows += [np.kron((np.eye(K)[k] - np.eye(K)[j])[1:], np.r_[1, x]) for j in range(K) if j != k]
    margins = np.array(rows)
    return linprog(-margins.sum(axis=0), -margins, np.zeros(len(margins)), bounds=(-1, 1)).fun < -1e-7


@every_model
def test_separation_agrees_with_a_linear_programme(model):
    rng, verdicts = np.random.default_rng(1), []
    for draw in range(80):
        n = int(rng.integers(12, 30))
        X = np.column_stack(
            [rng.integers(0, 4, n), rng.normal(size=n) if draw % 2 else np.arange(n) < 1 + draw % 5]
        )
        y = np.clip(np.round(X[:, 0] * rng.uniform(0, 1) + rng.normal(size=n) * rng.uniform(0.1, 1.5)), 0, 2)
        verdicts.append(len(set(y)) == 1 or separates(X, y, model is not fr.mlogit))
        if verdicts[-1]:
            with pytest.raises(fr.SeparationError):
                model(X, y)
        else:
            assert np.isfinite(model(X, y).bse).all()
    assert 10 < sum(verdicts) < 70


@pytest.mark.parametrize("rare", [1, 2])
def test_a_class_with_one_or_two_rows(rare):
    X, y = ratings(20_000, classes=3)
    y[np.argsort(np.abs(X).sum(axis=1))[5000 : 5000 + rare]] = 7
    for response in y, np.where(y == 7, 0.5, y), np.where(y == 7, -1, y):
        for model in fr.mlogit, fr.ologit, fr.oprobit:
            fit = model(X, response)
            assert np.isfinite([fit.params, fit.bse]).all()
    assert_allclose(fr.mlogit(X, y).predict().sum(axis=0), np.unique(y, return_counts=True)[1], 1e-9)
    y[np.argsort(X[:, 0])[-rare:]] = 9
    with pytest.raises(fr.SeparationError, match="'9:x1'"):
        fr.mlogit(X, y)


def test_a_level_that_lacks_the_first_class_separates():
    X, y = ratings(500)
    data = {"y": y, "x": X[:, 0], "g": np.where((y > 0) & (X[:, 1] > 1), "b", "a")}
    with pytest.raises(fr.SeparationError, match=r"g\[b\]"):
        fr.mlogit("y ~ x + g", data)
    assert np.isfinite(fr.ologit("y ~ x + g", data).bse).all()


@every_model
def test_a_missing_response_is_dropped(model):
    X, y = ratings(200)
    gap, names = np.arange(200) % 9 == 0, np.array(["none", "low", "mid", "high"], object)
    labels = pd.Categorical(np.where(gap, None, names[y]), [*names[:2], "unused", *names[2:]], ordered=True)
    expected = model(X[~gap], y[~gap])
    for response, classes in (labels, list(names)), (np.where(gap, np.nan, y), [0, 1, 2, 3]):
        fit = model("y ~ a + b", pd.DataFrame({"y": response, "a": X[:, 0], "b": X[:, 1]}))
        assert (fit.classes, fit.ndropped) == (classes, gap.sum())
        assert_allclose(fit.params, expected.params, 1e-10)
        assert_allclose(model(X, response, missing="drop").params, expected.params, 1e-10)
        with pytest.raises(fr.DataError, match="row 0"):
            model(X, response)


@every_model
def test_a_class_whose_rows_are_all_left_out_is_no_class(model):
    X, y = ratings(200)
    expected = model(X[y != 0], y[y != 0], vcov="HC1")
    for fit in (
        model(X, y, weights=y != 0),
        model(np.where(y[:, None], X, np.nan), y, missing="drop", vcov="HC1"),
    ):
        assert fit.classes == [1, 2, 3]
        assert_allclose([fit.params, fit.bse], [expected.params, expected.bse], 1e-9)


@every_model
def test_counts_are_repeated_rows_and_weights_have_no_scale(model):
    X, y = ratings(120)
    counts, labels = np.arange(120) % 4, np.arange(120) % 23
    rows = np.repeat(np.arange(120), counts)
    for options in {}, {"vcov": "HC1"}, {"vcov": "HAC", "lags": 2}, {"cluster": labels}:
        fit = model(X, y, counts=counts, **options)
        long = model(
            X[rows], y[rows], **{key: labels[rows] if key == "cluster" else v for key, v in options.items()}
        )
        assert_allclose([fit.params, fit.bse], [long.params, long.bse], 1e-8)
        assert_allclose(
            [fit.nobs, fit.llf, fit.llr, fit.bic], [long.nobs, long.llf, long.llr, long.bic], 1e-10
        )
        assert_allclose(fit.marginal_effects()["std_error"], long.marginal_effects()["std_error"], 1e-8)
    expected = model(X, y, weights=1 + counts)
    for scale in 1e-60, 1e60:
        fit = model(X, y, weights=scale * (1 + counts))
        assert fit.covariance.kind == "HC1"
        assert_allclose([fit.params, fit.bse], [expected.params, expected.bse], 1e-8)
        assert_allclose(fit.llr, expected.llr, 1e-8)
    with pytest.raises(fr.DataError, match="no test"):
        fr.lr_test(model(X[:, :1], y, weights=1 + counts), expected)


@every_model
def test_collinear_columns(model):
    X, y = ratings(300)
    wide = np.column_stack([X, 3 + 2 * X[:, 0]])
    with pytest.warns(fr.CollinearityWarning, match="x3.*depend"):
        fit = model(wide, y, vcov="HC1")
    expected = model(X, y, vcov="HC1")
    kept = np.array([not name.endswith("x3") for name in fit.names])
    assert np.isnan(np.asarray(fit.params)[~kept]).all()
    assert_allclose(np.array([fit.params, fit.bse])[:, kept], [expected.params, expected.bse], 1e-8)
    predicted = fit.predict(np.array([[1, 2, 5], [1, 2, 6], [np.inf, 2, 5]]))
    assert_allclose(predicted[:1], expected.predict(np.array([[1.0, 2]])), 1e-9)
    assert np.isnan(predicted[1:]).all()
    effects = fit.marginal_effects()
    assert_array_equal(np.isnan(effects["estimate"]), effects["term"] != "x2")


@every_model
def test_a_wide_factor_is_its_dummies_on_any_threads(model):
    X, y = ratings(40_000)
    g = np.random.default_rng(0).integers(0, 12, len(y))
    dummies = np.column_stack([X[:, 0], np.eye(12)[g][:, 1:]]).astype(np.float32)
    data = {"y": y, "x": dummies[:, 0], "g": g}
    one, two = (model("y ~ x + C(g)", data, vcov="HC1", threads=threads) for threads in (1, 2))
    assert_array_equal([one.params, one.bse], [two.params, two.bse])
    expected = model(np.asfortranarray(dummies), y.astype(np.int8), vcov="HC1")
    assert_allclose([one.params, one.bse], [expected.params, expected.bse], 1e-8, 1e-11)


def test_a_multinomial_model_without_an_intercept():
    X, y = ratings(400)
    data = {"y": y, "x": X[:, 0], "g": np.array(list("abc"))[np.arange(400) % 3]}
    cells, usual = (fr.mlogit(f"y ~ {start}g + x", data, vcov="HC1") for start in ("0 + ", ""))
    assert_allclose(cells.predict(data), usual.predict(data), 1e-9)
    assert (cells.df_model, cells.names[0]) == (9, "1:g[a]")
    assert_allclose(cells.marginal_effects()["std_error"], usual.marginal_effects()["std_error"], 1e-8)
    statistics = [fr.compare(fit, stats=["wald", "llnull"]).to_text().split()[-12:] for fit in (cells, usual)]
    assert statistics[0] == statistics[1]
    origin = fr.mlogit(X, y, intercept=False)
    assert_allclose(X.T @ origin.resid, 0, atol=1e-10)
    assert_allclose(origin.llnull, 400 * np.log(1 / 4))


@every_model
def test_refusals(model):
    X, y = ratings(600)
    with pytest.raises(fr.DataError, match="more than 500 classes"):
        model(X, X[:, 0])
    with pytest.raises(fr.DataError, match="only 30 rows"):
        model(X[:30], np.arange(30))
    with pytest.raises(fr.SeparationError, match="same in every row"):
        model(X, 0 * y)
    with pytest.raises(fr.DataError, match="infinite in row 3"):
        model(X, np.where(np.arange(600) == 3, np.inf, y))
    with pytest.raises(fr.DataError, match="negative"):
        model(X, y, weights=X[:, 0])
    with pytest.raises(ValueError, match="HC3"):
        model(X, y, vcov="HC3")
    with pytest.raises(fr.FormulaError, match="fixed effects"):
        model("y ~ x | y", {"y": y, "x": X[:, 0]})
    if model is not fr.mlogit:
        text = np.array(list("abcd"))[y]
        for response in text, pd.Categorical(text):
            with pytest.raises(fr.DataError, match="no certain order"):
                model(X, response)
        assert model(X, pd.Categorical(text, ordered=True)).classes == list("abcd")
        with pytest.raises(fr.FormulaError, match="cut points"):
            model("y ~ 0 + x", {"y": y, "x": X[:, 0]})
