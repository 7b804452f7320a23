"""Firth's fits take their p-values and intervals from the profile penalised likelihood."""

import io

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import optimize, stats

import fastreg as fr
from tests.support import dataset, from_r

MROZ, FORMULA = dataset("mroz"), "inlf ~ educ + C(kidslt6)"
LAWS = {"logit": stats.logistic, "probit": stats.norm}


def profile(X, y, link, j, value, start):
    """The penalised log-likelihood, maximised with coefficient j held, or with none if j is None."""
    law = LAWS[link]

    def loss(free):
        eta = X @ (free if j is None else np.insert(free, j, value))
        weights = np.exp(2 * law.logpdf(eta) - law.logcdf(eta) - law.logsf(eta))
        return -law.logcdf((2 * y - 1) * eta).sum() - np.linalg.slogdet(X.T * weights @ X)[1] / 2

    return -optimize.minimize(loss, start if j is None else np.delete(start, j), jac="3-point").fun


def test_they_agree_with_logistf():
    fit, expected = fr.logit(FORMULA, MROZ, firth=True), from_r("contrasts")["firth"]
    assert_allclose(fit.pvalues, expected["p_value"], 1e-7, 1e-15)
    assert_allclose(fit.conf_int().T, [expected["conf_low"], expected["conf_high"]], 1e-7)
    assert_array_equal(fit.tidy()["p_value"], fit.pvalues)
    assert_array_equal(fit.odds_ratios()["conf_low"], np.exp(fit.conf_int()[:, 0]))
    assert "profile penalised likelihood" in repr(fit)


@pytest.mark.parametrize("link", LAWS)
@pytest.mark.parametrize("separated", [False, True])
def test_they_follow_the_definition(link, separated):
    rng = np.random.default_rng(3)
    n = 20 if separated else 300
    X = np.column_stack([np.ones(n), rng.normal(size=n), np.arange(n) < 5])
    y = 1.0 * (X[:, 1] > 0 if separated else (rng.random(n) < 0.05) | (np.arange(n) < 4))
    fit = getattr(fr, link)(X[:, 1:], y, firth=True)
    start = np.array(fit.params)
    top = profile(X, y, link, None, None, start)
    for j in 1, 2:
        drops = [top - profile(X, y, link, j, value, start) for value in (0, *fit.conf_int(0.1)[j])]
        assert_allclose(stats.chi2.sf(2 * np.array(drops), 1), [fit.pvalues[j], 0.1, 0.1], 1e-5)


def test_counts_offsets_and_collinear_columns():
    data = MROZ.assign(n=1 + MROZ.age % 2, twice=2 * MROZ.educ)
    repeated = fr.logit(FORMULA, data.loc[data.index.repeat(data.n)], firth=True)
    with pytest.warns(fr.CollinearityWarning):
        counted = fr.logit("inlf ~ educ + twice + C(kidslt6)", data, counts="n", firth=True)
    assert np.isnan(counted.conf_int()["twice"]).all()
    assert_allclose(counted.conf_int()[repeated.names], repeated.conf_int(), 1e-7)
    assert_allclose(counted.pvalues[repeated.names], repeated.pvalues, 1e-6)
    low = fr.logit(FORMULA, MROZ, firth=True).conf_int()["educ", 0]
    assert_allclose(fr.logit(FORMULA, MROZ, firth=True, offset=low * MROZ.educ).pvalues["educ"], 0.05, 1e-7)


def test_save_keeps_them(tmp_path):
    fit = fr.logit(FORMULA, MROZ, firth=True)
    fit.save(path := tmp_path / "fit.json")
    loaded = fr.load(path)
    assert repr(loaded) == repr(fit)
    assert_array_equal(loaded.conf_int(), fit.conf_int())
    loaded.save(file := io.StringIO())
    assert_array_equal(fr.load(io.StringIO(file.getvalue())).pvalues, fit.pvalues)
    with pytest.raises(fr.DataError, match="95%"):
        loaded.conf_int(0.1)
    assert_allclose(fr.load(path, data=MROZ).conf_int(0.1), fit.conf_int(0.1), 1e-9)


def test_the_others_say_that_they_are_wald_s():
    for fit in (
        fr.logit(FORMULA, MROZ, firth=True).with_vcov("HC1"),
        fr.logit(FORMULA, MROZ, firth=True, weights="age", vcov="classical"),
        fr.stream.logit(FORMULA, [MROZ], firth=True),
    ):
        assert_allclose(fit.pvalues, 2 * stats.norm.sf(np.abs(fit.tvalues)))
        assert all("Wald's" in repr(shown) for shown in (fit, fit.tidy(), fr.compare(fit)))


@pytest.mark.parametrize("bits", [36, 42])
def test_rounding_in_a_climb_does_not_shorten_an_interval(bits):
    for seed in range(12):
        rng = np.random.default_rng(seed)
        X, y = np.round(rng.normal(size=(80, 4)) * 64) / 64, rng.random(80) < 0.3
        near = np.c_[X[:, :3], X[:, 2] + 2.0**-bits * X[:, 3]]
        hard, easy = (np.asarray(fr.logit(own, y, firth=True).conf_int())[:3] for own in (near, X))
        assert_allclose(hard, easy, 0, 1e-4)


@pytest.mark.parametrize("closeness", [1e-4, 1e-5, 1e-6, 1e-8])
@pytest.mark.parametrize("model", [fr.logit, fr.probit])
def test_nearly_collinear_columns_have_the_profile_of_their_difference(model, closeness):
    for seed in range(6):
        rng = np.random.default_rng(seed)
        X = rng.normal(size=(60, 3))
        y, near = X[:, 0] + 0.3 * rng.logistic(size=60) > 0.5, X[:, 0] + closeness * rng.normal(size=60)
        hard, easy = (model(np.c_[X, last], y, firth=True) for last in (near, near - X[:, 0]))
        shared = [0, 2, 3, 4]
        assert_allclose(np.asarray(hard.pvalues)[shared], np.asarray(easy.pvalues)[shared], 1e-5)
        assert_allclose(np.asarray(hard.conf_int())[shared], np.asarray(easy.conf_int())[shared], 1e-5)
