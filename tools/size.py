"""Print how often each covariance rejects a true null at 5%, on simulated data for which it is meant."""

import argparse
from collections.abc import Callable
from typing import Any

import numpy as np
from scipy.signal import lfilter

import fastreg as fr

UNITS, PERIODS = 60, 60
UNIT, PERIOD = np.divmod(np.arange(UNITS * PERIODS), PERIODS)
ROWS = len(UNIT)

Data = dict[str, np.ndarray]
Draw = Callable[[np.random.Generator], np.ndarray]


def independent(rng: np.random.Generator) -> np.ndarray:
    return rng.normal(size=ROWS)


def serial(rng: np.random.Generator) -> np.ndarray:
    return lfilter([1], [1, -0.4], independent(rng))


def by_unit(rng: np.random.Generator) -> np.ndarray:
    """A random walk within each unit, which absorbing the unit does not remove."""
    return independent(rng).reshape(UNITS, PERIODS).cumsum(axis=1).ravel() / 5


def by_period(rng: np.random.Generator) -> np.ndarray:
    return independent(rng) + rng.normal(size=PERIODS)[PERIOD]


def by_both(rng: np.random.Generator) -> np.ndarray:
    return by_period(rng) + rng.normal(size=UNITS)[UNIT]


def simulate(rng: np.random.Generator, draw: Draw) -> Data:
    """Responses that do not depend on x, although their variance may."""
    x, error = draw(rng), draw(rng)
    trials = rng.integers(1, 20, ROWS)
    return {
        "x": x,
        "y": error,
        "spread": error * (0.3 + np.abs(x)),
        "event": error > 0.3,
        "share": rng.beta(2, 3, ROWS),
        "visits": rng.poisson(np.exp(error)),
        "successes": rng.binomial(trials, 0.4) / trials,
        "trials": trials,
        "precise": error / np.sqrt(trials),
        "survey": 1000 * rng.lognormal(0, 0.7, ROWS),
        "unit": UNIT,
        "period": PERIOD,
    }


PANEL = {"unit": "unit", "time": "period"}
CASES: dict[str, tuple[Draw, Callable[[Data], Any]]] = {
    "classical": (independent, lambda d: fr.ols("y ~ x", d)),
    "classical, precision weights": (independent, lambda d: fr.ols("precise ~ x", d, weights="trials")),
    **{
        f"{vcov}, unequal variances": (independent, lambda d, vcov=vcov: fr.ols("spread ~ x", d, vcov=vcov))
        for vcov in ("HC0", "HC1", "HC2", "HC3")
    },
    "HAC, serial correlation": (serial, lambda d: fr.ols("y ~ x", d, vcov="HAC")),
    "HAC within units": (serial, lambda d: fr.ols("y ~ x", d, absorb="unit", vcov="HAC", lags=8, **PANEL)),
    "Driscoll–Kraay": (by_period, lambda d: fr.ols("y ~ x", d, absorb="unit", vcov="DK", lags=1, **PANEL)),
    "clustered": (by_unit, lambda d: fr.ols("y ~ x", d, cluster="unit")),
    "clustered, absorbed": (by_unit, lambda d: fr.ols("y ~ x", d, absorb="unit", cluster="unit")),
    "clustered two ways": (by_both, lambda d: fr.ols("y ~ x", d, cluster=["unit", "period"])),
    "linear probability": (independent, lambda d: fr.lpm("event ~ x", d)),
    "logit": (independent, lambda d: fr.logit("event ~ x", d)),
    "logit, counts": (independent, lambda d: fr.logit("successes ~ x", d, counts="trials")),
    "logit, survey weights": (independent, lambda d: fr.logit("event ~ x", d, weights="survey")),
    "logit, fractional": (independent, lambda d: fr.logit("share ~ x", d)),
    "probit, clustered": (by_unit, lambda d: fr.probit("event ~ x", d, cluster="unit")),
    "Poisson, overdispersed": (independent, lambda d: fr.poisson("visits ~ x", d)),
}


# Ten clusters, of which the largest has 15 times the rows of the smallest.
CLUSTER = np.repeat(np.arange(10), [12, 16, 22, 30, 40, 55, 74, 100, 135, 180])
FEW_CLUSTERS: dict[str, tuple[str, dict[str, str]]] = {
    "x varies within and between clusters": ("y ~ x", {}),
    "half of the clusters are treated": ("y ~ treated", {}),
    "weights": ("y ~ x", {"weights": "survey"}),
    "staggered treatment, cluster and period effects": ("y ~ adopted | cluster + period", {}),
}


def simulate_few_clusters(rng: np.random.Generator) -> Data:
    """Errors that share a level and a trend within each cluster. No regressor has an effect."""
    rows, period = len(CLUSTER), np.arange(len(CLUSTER)) % 6
    level, trend, mean = rng.normal(size=(3, 10))[:, CLUSTER]
    return {
        "y": 0.5 * level + 0.2 * trend * (period - 2.5) + rng.normal(size=rows),
        "x": mean + rng.normal(size=rows),
        "treated": rng.permutation(10)[CLUSTER] < 5,
        "adopted": period >= rng.permutation(10)[CLUSTER] // 2 + 2,
        "survey": rng.lognormal(0, 0.5, rows),
        "cluster": CLUSTER,
        "period": period,
    }


def few_cluster_pvalues(rng: np.random.Generator, formula: str, keywords: dict[str, Any]) -> list[float]:
    fit = fr.ols(formula, simulate_few_clusters(rng), cluster="cluster", **keywords)
    bootstrap = fit.wild_bootstrap(np.eye(len(fit.names))[-1], 399, rng)
    return [*(own.pvalues[-1] for own in (fit, fit.with_vcov("CR2"), fit.with_vcov("CR3"))), bootstrap.pvalue]


def print_few_clusters(draws: int) -> None:
    print("| design | clustered | CR2 | CR3 | wild bootstrap |\n|---|---|---|---|---|")
    for seed, (name, case) in enumerate(FEW_CLUSTERS.items()):
        rng = np.random.default_rng(seed)
        pvalues = np.array([few_cluster_pvalues(rng, *case) for _ in range(draws)])
        assert np.isfinite(pvalues).all(), name
        shares = " | ".join(f"{share:.1%}" for share in np.mean(pvalues < 0.05, axis=0))
        print(f"| {name} | {shares} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--draws", type=int, default=2000)
    parser.add_argument(
        "--few-clusters", action="store_true", help="compare the remedies for ten unequal clusters"
    )
    settings = parser.parse_args()
    if settings.few_clusters:
        print_few_clusters(settings.draws)
    else:
        print_covariances(settings.draws)


def print_covariances(draws: int) -> None:
    print("| covariance | rejected |\n|---|---|")
    for seed, (name, (draw, fit)) in enumerate(CASES.items()):
        rng = np.random.default_rng(seed)
        pvalues = np.array([fit(simulate(rng, draw)).pvalues["x"] for _ in range(draws)])
        assert np.isfinite(pvalues).all(), name
        print(f"| {name} | {np.mean(pvalues < 0.05):.1%} |", flush=True)


if __name__ == "__main__":
    main()
