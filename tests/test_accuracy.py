"""Least squares against certified values and exact arithmetic, on every instruction set."""

import functools
from fractions import Fraction

import numpy as np
import pytest
from statsmodels.datasets import longley
from support import NIST_CEILINGS, digits, exact_ols, million_hard_rows, nist, nist_rows, nist_text, simulated

import fastreg as fr


@pytest.mark.parametrize("name", NIST_CEILINGS)
def test_nist_is_within_a_digit_of_the_ceiling(name, isa):
    case = nist(name)
    fit = fr.ols(case.X, case.y, intercept=case.intercept)
    assert digits(fit.params, case.params) >= NIST_CEILINGS[name][0] - 1
    assert digits(fit.bse, case.bse) >= NIST_CEILINGS[name][1] - 1


@pytest.mark.parametrize("size", [1, 3, 7])
@pytest.mark.parametrize("name", NIST_CEILINGS)
def test_nist_in_small_chunks(name, size, isa):
    case = nist(name)
    total = fr.stream.Accumulator(intercept=case.intercept)
    for start in range(0, len(case.y), size):
        total.update(case.X[start : start + size], case.y[start : start + size])
    fit = total.fit()
    assert digits(fit.params, case.params) >= NIST_CEILINGS[name][0] - 1
    assert digits(fit.bse, case.bse) >= NIST_CEILINGS[name][1] - 1


def wampler(noise, base=1.0):
    """A quintic on 0…20, built as Wampler built his: sixth differences are orthogonal to every quintic."""
    powers = np.vander(np.arange(21.0), 6, True)
    residuals = np.convolve(np.arange(15) % 4 + 1, [1, -6, 15, -20, 15, -6, 1])
    return powers[:, 1:], powers @ base ** np.arange(6) + noise * residuals


CLASSICS = {
    "Longley": lambda: (longley.load().exog.to_numpy(), longley.load().endog.to_numpy()),
    "Wampler, exact": lambda: wampler(0),
    "Wampler, falling coefficients": lambda: wampler(0, 0.125),
    **{f"Wampler, noise {noise:g}": functools.partial(wampler, noise) for noise in (1e2, 1e4, 1e6)},
}


@pytest.mark.parametrize("size", [21, 1, 5])
@pytest.mark.parametrize("name", CLASSICS)
def test_classic_hard_sets_equal_exact_arithmetic(name, size, isa):
    X, y = CLASSICS[name]()
    params, bse, _ = exact_ols(X, y)
    chunks = [(X[start : start + size], y[start : start + size]) for start in range(0, len(y), size)]
    fit = fr.ols(X, y) if len(chunks) == 1 else fr.stream.ols(chunks)
    assert digits(fit.params, params) >= 13.5
    assert digits(fit.bse, np.where(bse < 1e-40, 0, bse)) >= 13.5


@pytest.mark.parametrize("name", ["SiRstv", "AtmWtAg", *(f"SmLs0{j}" for j in range(1, 10))])
def test_nist_anova(name):
    group, y = nist_rows(nist_text("anova", name)).T
    cells = [[Fraction(value) for value in y[group == level]] for level in np.unique(group)]
    within = sum(sum(v * v for v in cell) - sum(cell) ** 2 / len(cell) for cell in cells)
    between = sum(sum(cell) ** 2 / len(cell) for cell in cells) - sum(map(sum, cells)) ** 2 / len(y)
    exact = float(between / (len(cells) - 1) / (within / (len(y) - len(cells))))
    fit = fr.ols("y ~ C(g)", {"y": y, "g": group})
    for statistic in fit.anova(1)["statistic"][0], fit.anova(2)["statistic"][0], fit.fvalue:
        assert digits(statistic, exact) >= 12


def conditioned(n, p, condition, noise):
    rng = np.random.default_rng([n, p])
    rotation = np.linalg.qr(rng.normal(size=(p, p)))[0]
    X = rng.normal(size=(n, p)) * np.geomspace(1, 1 / condition, p) @ rotation
    X = (X + rng.normal(size=p)) * 10.0 ** rng.integers(-6, 6, p)
    return X, X @ (1 / np.abs(X).max(axis=0)) + noise * rng.normal(size=n)


def assert_promised_digits(fit, exact):
    params, bse, _ = exact
    assert digits(fit.params, params, np.maximum(np.abs(params), bse)) >= 10
    assert digits(fit.bse, bse) >= 8


@functools.cache
def exactly_conditioned(*recipe):
    return exact_ols(*conditioned(*recipe))


@pytest.mark.parametrize("noise", [1, 1e-3, 1e-7])
@pytest.mark.parametrize("condition", [1, 1e2, 1e3, 1e4, 1e7, 1e10])
@pytest.mark.parametrize(("n", "p"), [(30, 4), (3000, 9), (40_000, 5)])
def test_any_condition_number_keeps_the_promised_digits(n, p, condition, noise, isa):
    assert_promised_digits(
        fr.ols(*conditioned(n, p, condition, noise)), exactly_conditioned(n, p, condition, noise)
    )


@pytest.mark.parametrize("kind", ["timestamps", "degree-6 polynomial", "R² = 1 − 1e-12"])
def test_a_million_hard_rows(kind):
    X, y = million_hard_rows(kind)
    exact = exact_ols(X, y)
    assert_promised_digits(fr.ols(X, y), exact)
    assert_promised_digits(fr.stream.ols(list(zip(np.split(X, 10), np.split(y, 10), strict=True))), exact)


@pytest.mark.parametrize("p", [50, 70])
def test_wide_designs_on_either_side_of_the_switch_to_lapack(p, isa):
    X, y = conditioned(300, p, 1e3, 1)
    assert_promised_digits(fr.ols(X, y), exactly_conditioned(300, p, 1e3, 1))


def test_weights_are_applied_exactly(isa):
    X, y = conditioned(500, 4, 1e8, 1)
    counts = np.arange(500) % 3 + 1
    params, bse, _ = exact_ols(np.repeat(X, counts, axis=0), np.repeat(y, counts))
    assert digits(fr.ols(X, y, weights=counts).params, params, np.maximum(np.abs(params), bse)) >= 13


COLLINEAR = {
    "a sum": lambda X: X[:, 0] + X[:, 1],
    "rescaled": lambda X: X[:, 1] * 1e-9 / 3,
    "an offset": lambda X: 1.7e9 + X[:, 0],
    "shares that sum to one": lambda X: (X**2 / (X**2).sum(axis=1, keepdims=True)).sum(axis=1),
    "a constant": lambda X: np.full(len(X), 0.1),
    "zeros": lambda X: np.zeros(len(X)),
}


@pytest.mark.parametrize("model", ["ols", "logit"])
@pytest.mark.parametrize("n", [40, 60_000])
@pytest.mark.parametrize("kind", COLLINEAR)
def test_a_collinear_column_is_named_and_the_rest_fitted_without_it(kind, n, model, isa):
    X, y = simulated(n, 3, model)
    with pytest.warns(fr.CollinearityWarning, match="'x3'"):
        fit = getattr(fr, model)(np.insert(X, 2, COLLINEAR[kind](X), axis=1), y)
    expected = getattr(fr, model)(X, y)
    np.testing.assert_allclose(fit.params, np.insert(expected.params[:], 3, np.nan), 1e-9)
    np.testing.assert_allclose(fit.bse, np.insert(expected.bse[:], 3, np.nan), 1e-8)


@pytest.mark.parametrize("scale", [1e-100, 1e-20, 1e20, 1e100])
def test_a_badly_scaled_column_is_kept(scale):
    X, y = simulated(200, 3)
    fit, expected = fr.ols(X * [1, scale, 1], y), fr.ols(X, y)
    assert digits(fit.tvalues, expected.tvalues) >= 12
