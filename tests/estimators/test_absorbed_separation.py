"""Separation by regressors and absorbed effects together drops exactly the rows that a linear programme finds."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.optimize import linprog
from support import SHARED

import fastreg as fr

pytestmark = pytest.mark.filterwarnings(
    "ignore::fastreg.SeparationWarning",
    "ignore::fastreg.CollinearityWarning",
    "ignore::fastreg.IncidentalParameterWarning",
)


def separable(columns, sides):
    """Maximise Σ t, with 0 ≤ t ≤ 1 and t ≤ side·z·d on the open rows, and z·d = 0 on the others."""
    is_open, width = sides != 0, columns.shape[1]
    count = int(is_open.sum())
    answer = linprog(
        np.append(np.zeros(width), -np.ones(count)),
        np.hstack([-(columns * sides[:, None])[is_open], np.eye(count)]),
        np.zeros(count),
        np.hstack([columns[~is_open], np.zeros((len(sides) - count, count))]),
        np.zeros(len(sides) - count),
        [(None, None)] * width + [(0, 1)] * count,
    )
    found = np.zeros(len(sides), bool)
    found[is_open] = answer.x[width:] > 0.5
    return found


def small_design(seed, binary):
    random = np.random.default_rng(seed)
    n, k = int(random.integers(8, 50)), int(random.integers(4))
    factors = random.integers(random.integers(2, 7), size=(random.integers(1, 4), n))
    X = random.integers(-1, 3, (n, k)) * (random.random((n, k)) < random.uniform(0.2, 1))
    X = X * random.lognormal(size=(n, k)) if seed % 2 else X.astype(float)
    y = (random.random(n) < random.uniform(0.15, 0.7)) * (1 if binary else random.integers(1, 9, n))
    data = {"y": y} | {f"x{j}": X[:, j] for j in range(k)} | {f"f{j}": own for j, own in enumerate(factors)}
    terms, effects = (" + ".join(name for name in data if name[0] == letter) for letter in "xf")
    formula = f"y ~ {terms or 1} | {effects}"
    return formula, data, X, np.hstack([np.eye(7)[own] for own in factors])


def check_counts(seed, family):
    formula, data, X, dummies = small_design(seed, False)
    expected = separable(np.hstack([X, dummies]), -1.0 * (data["y"] == 0))
    if expected.all():
        with pytest.raises(fr.SeparationError):
            fr.glm(formula, data, family=family)
        return
    fit = fr.glm(formula, data, family=family, singletons="keep", vcov="classical")
    assert_array_equal(fit.rows, np.flatnonzero(~expected))
    if family == "poisson":
        assert_allclose(fit.resid @ np.hstack([X, dummies])[~expected], 0, atol=1e-8)


def check_binary(seed, link):
    formula, data, X, dummies = small_design(seed, True)
    sides = 2.0 * data["y"] - 1
    by_effects = separable(dummies, sides)
    if by_effects.all() or (separable(np.hstack([X, dummies]), sides) != by_effects).any():
        with pytest.raises(fr.SeparationError):
            fr.glm(formula, data, family="binomial", link=link)
    else:
        assert_array_equal(
            fr.glm(formula, data, family="binomial", link=link).rows, np.flatnonzero(~by_effects)
        )


@pytest.mark.parametrize("seed", range(60))
def test_random_counts_agree_with_a_linear_programme(seed):
    check_counts(seed, ("poisson", "poisson", "poisson", "negbin", "tweedie")[seed % 5])


@pytest.mark.parametrize("seed", [*range(45), 350])  # In the last, a level loses all its weight in one step.
def test_random_binary_responses_agree_with_a_linear_programme(seed):
    check_binary(seed, ("logit", "probit", "cloglog")[seed % 3])


@pytest.mark.skipif(not (SHARED / "separation").exists(), reason="the published sets are not here")
@pytest.mark.parametrize("number", range(1, 19))
def test_published_sets_drop_exactly_the_flagged_rows(number):
    data = pd.read_csv(SHARED / "separation" / f"{number:02}.csv").assign(one=1)
    terms = " + ".join(name for name in data if name.startswith("x")) or "1"
    effects = " + ".join(name for name in data if name.startswith("id")) or "one"
    fit = fr.poisson(f"y ~ {terms} | {effects}", data, singletons="keep")
    assert_array_equal(fit.rows, np.flatnonzero(data.separated == 0))
    assert_array_equal(np.isnan(fit.predict(data)), data.separated == 1)


def counts(n=400):
    random = np.random.default_rng(0)
    g, x = random.integers(8, size=n), random.normal(size=n)
    return pd.DataFrame({"y": random.poisson(np.exp(0.5 * x)), "x": x, "g": g, "h": np.arange(n) % 3})


@pytest.mark.filterwarnings("error")
def test_a_level_of_zeros_is_dropped_quietly_and_predicts_nan():
    data = counts().assign(y=lambda d: d.y * (d.g != 2))
    fit, rest = fr.poisson("y ~ x | g + h", data), fr.poisson("y ~ x | g + h", data[data.g != 2])
    assert fit.dropped["separated"] == (data.g == 2).sum()
    assert_allclose([fit.params, fit.bse], [rest.params, rest.bse], 1e-9)
    assert_array_equal(np.isnan(fit.predict(data)), data.g == 2)
    assert_array_equal(np.isnan(fit.fixed_effects("g")["estimate"]), np.arange(8) == 2)


def test_a_column_that_separates_with_the_effects_is_named():
    data = counts().assign(d=lambda d: d.g + ((d.y == 0) & (d.x > 0)))
    with pytest.warns(fr.SeparationWarning, match="NaN coefficient: 'd'"):
        fit = fr.poisson("y ~ x + d | g + h", data)
    assert fit.dropped["separated"] == (data.d != data.g).sum()
    with pytest.raises(fr.SeparationError, match=r"by 'd' \(separation\), given the fixed effects"):
        fr.logit("y ~ x + d | g + h", data.assign(y=data.y > 0))


@pytest.mark.parametrize(
    ("family", "link"), [("poisson", "log"), ("binomial", "logit"), ("binomial", "probit")]
)
def test_rows_that_are_only_far_out_are_kept(family, link):
    data = counts().assign(y=lambda d: d.y if family == "poisson" else 1 * (d.y > 0))
    plain = fr.glm("y ~ x | g + h", data, family=family, link=link, vcov="classical")
    far = pd.DataFrame({"y": [0, 0], "x": [-1e3, -1e6], "g": [1, 2], "h": [0, 1]})
    fit = fr.glm("y ~ x | g + h", pd.concat([data, far]), family=family, link=link, vcov="classical")
    assert fit.ndropped == 0
    assert_allclose([fit.params, fit.bse], [plain.params, plain.bse], 1e-8)
