"""Paths and cross-validation against glmnet, scikit-learn and exact algebra."""

import numpy as np
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose
from penalized.optimality import simulate
from sklearn.linear_model import LogisticRegression, TweedieRegressor, enet_path
from support import dataset, from_r

import fastreg as fr

COLUMNS = ["nwifeinc", "educ", "exper", "expersq", "age", "motheduc", "fatheduc", "unem", "city"]
CASES = {
    "gaussian_lasso": {"l1_ratio": 1},
    "gaussian_weighted": {"l1_ratio": 1, "weights": "huseduc"},
    "gaussian_net": {"l1_ratio": 0.3, "weights": "huseduc"},
    "gaussian_ridge": {"l1_ratio": 0},
    "gaussian_raw": {"l1_ratio": 0.5, "standardize": False},
    "binomial_lasso": {"l1_ratio": 1},
    "binomial_net": {"l1_ratio": 0.5, "weights": "huseduc"},
    "binomial_ridge": {"l1_ratio": 0},
    "poisson_lasso": {"l1_ratio": 1, "weights": "huseduc", "offset": "exposure"},
    "poisson_raw": {"l1_ratio": 0.5, "standardize": False},
    "gamma_lasso": {"l1_ratio": 1},
}


@pytest.mark.parametrize("case", CASES)
def test_against_glmnet(case):
    d, expected, family = dataset("mroz"), from_r("penalized")[case], case.split("_")[0]
    spread = np.sqrt(np.cov(d.hours, aweights=d.huseduc if "weights" in CASES[case] else None, ddof=0))
    responses = {"gaussian": d.hours / spread, "binomial": d.inlf, "poisson": d.kidsge6, "gamma": d.huswage}
    d = d.assign(y=responses[family], exposure=np.log(d.husage), fold=np.arange(len(d)) % 5)
    formula, options = "y ~ " + " + ".join(COLUMNS), CASES[case] | {"family": family}

    assert_allclose(
        fr.elastic_net(formula, d, cv=None, **options).penalties[[0, 1, -1]], expected["grid"], 1e-8
    )
    fit = fr.elastic_net(formula, d, penalty=expected["penalties"], cv="fold", **options)
    scale = np.append(0.1, d[COLUMNS].std())
    assert_allclose(fit.path * scale, expected["path"] * scale, atol=2e-6 if family == "gamma" else 2e-7)
    assert ((fit.path == 0) == (np.array(expected["path"]) == 0)).all()
    if "cv_error" in expected:
        assert_allclose(fit.cv_error, expected["cv_error"], 1e-7)
        assert_allclose(fit.cv_se, expected["cv_se"], 1e-6)
        assert_allclose([fit.penalty, fit.penalty_1se], [expected["best"], expected["simplest"]])


@pytest.mark.parametrize(("n", "p", "l1_ratio"), [(200, 12, 1), (200, 12, 0.2), (40, 700, 1), (40, 700, 0.5)])
def test_against_scikit_learn(n, p, l1_ratio):
    X, y = simulate(n, p)
    fit = fr.elastic_net(X, y, l1_ratio=l1_ratio, standardize=False, cv=None)
    centred, penalties = X - X.mean(axis=0), fit.penalties[:60:6]
    expected = enet_path(
        centred, y - y.mean(), l1_ratio=l1_ratio, alphas=penalties, tol=1e-13, max_iter=10**6
    )[1]
    assert_allclose(fit.path[:60:6, 1:], expected.T, atol=1e-7)


@pytest.mark.parametrize(
    ("family", "power"), [("poisson", 1), ("tweedie", 1.3), ("gamma", 2), ("binomial", 0)]
)
def test_ridge_against_scikit_learn(family, power):
    X, y = simulate(300, 8, family)
    fit = fr.ridge(
        X, y, family=family, power=power if family == "tweedie" else None, penalty=0.05, standardize=False
    )
    settings = {"solver": "newton-cholesky", "tol": 1e-12}
    peer = (
        TweedieRegressor(power=power, alpha=0.05, **settings)
        if power
        else LogisticRegression(C=1 / 15, **settings)
    )
    peer.fit(X, y)
    assert_allclose(fit.params, np.append(peer.intercept_, peer.coef_), atol=1e-8)


@pytest.mark.parametrize(("n", "p"), [(100, 10), (30, 600), (30, 4000)])
def test_ridge_against_its_closed_form(n, p):
    X, y = simulate(n, p)
    Z = (X - X.mean(axis=0)) / X.std(axis=0)
    expected = Z.T @ np.linalg.solve(Z @ Z.T + n * 0.7 * np.eye(n), y - y.mean())
    assert_allclose(fr.ridge(X, y, penalty=0.7).params[1:] * X.std(axis=0), expected, atol=1e-8)


@pytest.mark.parametrize("family", ["gaussian", "binomial", "poisson"])
def test_no_penalty_is_the_ordinary_fit(family):
    X, y = simulate(300, 6, family)
    expected = sm.GLM(y, sm.add_constant(X), getattr(sm.families, family.title())()).fit(tol=1e-13).params
    assert_allclose(fr.lasso(X, y, family=family, penalty=0).params, expected, 1e-8)
