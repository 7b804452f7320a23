"""The optimality conditions of a penalised fit, computed with nothing of fastreg's."""

import numpy as np
import scipy.sparse as sp
from scipy.special import expit

POWERS = {"poisson": 1, "tweedie": 1.5, "gamma": 2}


def scores(family, eta, y):
    """The derivative of half of each row's deviance with respect to η."""
    if family in POWERS:
        return (np.exp(eta) - y) * np.exp((1 - POWERS[family]) * eta)
    return (expit(eta) if family == "binomial" else eta) - y


def breach(
    fit,
    X,
    y,
    l1_ratio=1,
    family="gaussian",
    weights=None,
    offset=0,
    standardize=True,
    unpenalized=(),
    intercept=True,
):
    """The worst breach over the path, as a share of the largest penalty; for a ridge, of the largest gradient."""
    X = sp.csr_array(X) if sp.issparse(X) else np.asarray(X, float)
    w = np.full(len(y), 1 / len(y)) if weights is None else weights / weights.sum()
    means = X.T @ w
    spread = np.sqrt(np.maximum((X * X).T @ w - means**2, 0) if sp.issparse(X) else w @ (X - means) ** 2)
    scale = np.where(spread > 1e-12 * np.abs(means), spread, 1) if standardize else np.ones(len(means))
    path, penalties = np.asarray(fit.path), fit.penalties[:, None]
    slopes = path[:, int(intercept) :]
    weighted = w * scores(family, (X @ slopes.T).T + (path[:, :1] if intercept else 0) + offset, y)
    gradient, coef = (X.T @ weighted.T).T / scale, slopes * scale
    strength = penalties * ~np.isin(np.arange(X.shape[1]), unpenalized)
    gradient += strength * (1 - l1_ratio) * coef
    threshold = strength * l1_ratio
    gaps = np.where(coef == 0, np.abs(gradient) - threshold, np.abs(gradient + threshold * np.sign(coef)))
    worst = max(gaps.max(), np.abs(weighted.sum(axis=1)).max() * intercept)
    return worst / (fit.penalties[0] * (l1_ratio or 1e-3))


def response(family, eta, rng):
    """Draws with about this linear predictor, once it is standardised."""
    eta = (eta - eta.mean()) / eta.std()
    if family == "binomial":
        return (rng.random(len(eta)) < expit(2 * eta)) * 1.0
    if family == "gaussian":
        return 3 + eta + rng.normal(size=len(eta))
    mean = np.exp(np.tanh(eta / 2) * 2)
    return (
        rng.gamma(2, mean / 2)
        if family == "gamma"
        else rng.poisson(mean) * (1 if family == "poisson" else 0.7)
    )


def simulate(n, p, family="gaussian", seed=0, density=None):
    """Correlated columns of unlike means and scales, or sparse ones, of which a few matter."""
    rng = np.random.default_rng([seed, n, p])
    if density is None:
        X = (rng.normal(size=(n, p)) + rng.normal(size=(n, 1)) + rng.uniform(-2, 2, p)) * rng.uniform(
            0.2, 5, p
        )
    else:
        X = sp.csr_array(sp.random(n, p, density, random_state=rng))
    used = min(p, 8 if density is None else 60)
    return X, response(family, X[:, :used] @ rng.normal(size=used), rng)
