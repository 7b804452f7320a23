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


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--draws", type=int, default=2000)
    draws = parser.parse_args().draws
    print("| covariance | rejected |\n|---|---|")
    for seed, (name, (draw, fit)) in enumerate(CASES.items()):
        rng = np.random.default_rng(seed)
        pvalues = np.array([fit(simulate(rng, draw)).pvalues["x"] for _ in range(draws)])
        assert np.isfinite(pvalues).all(), name
        print(f"| {name} | {np.mean(pvalues < 0.05):.1%} |", flush=True)


if __name__ == "__main__":
    main()
