import numpy as np
import pytest
from numpy.testing import assert_allclose
from support import assert_same_fit, dataset, from_r, simulated

import fastreg as fr

PANEL, FORMULA = dataset("wagepan"), "lwage ~ union + married + hours"
CASES = {
    "classical": {},
    "HC1": {"vcov": "HC1"},
    "nested": {"cluster": "nr"},
    "crossed": {"cluster": "year"},
    "two_way": {"cluster": ["nr", "year"]},
    "weighted": {"cluster": "nr", "weights": "hours"},
    "pooled": {"cluster": ["nr", "year"], "absorb": None},
}


@pytest.mark.parametrize("case", CASES)
def test_fits_agree_with_fixest(case):
    fit, expected = fr.ols(FORMULA, PANEL, **{"absorb": "nr"} | CASES[case]), from_r("modern")["fixest"][case]
    for name in "params", "bse", "pvalues":
        assert_allclose(getattr(fit, name), expected[name], 1e-8, err_msg=name)
    assert_allclose([fit.rsquared, fit.rsquared_adj], expected["r2"], 1e-8)


def test_the_within_r_squared_and_the_effects():
    fit, expected = fr.ols(FORMULA, PANEL, absorb="nr"), from_r("modern")["fixest"]
    assert_allclose(fit.rsquared_within, expected["within"], 1e-8)
    assert_allclose(fit.fixed_effects()["estimate"][:10], expected["effects"], 1e-8)


@pytest.mark.parametrize("weights", [None, "hours"])
@pytest.mark.parametrize("vcov", ["classical", "HC1", "HC2", "HC3"])
def test_absorbing_equals_the_dummies(vcov, weights):
    data = PANEL[:400].assign(lwage=PANEL["lwage"].mask(PANEL.index % 37 == 0))
    fit = fr.ols("lwage ~ union + C(year)", data, absorb="nr", vcov=vcov, weights=weights)
    dummies = fr.ols("lwage ~ union + C(year) + C(nr)", data, vcov=vcov, weights=weights)
    assert_allclose([fit.params, fit.bse], [dummies.params[fit.names], dummies.bse[fit.names]], 1e-9)
    assert_allclose([fit.llf, fit.aic, fit.df_resid], [dummies.llf, dummies.aic, dummies.df_resid])
    assert_allclose([fit.resid, fit.fittedvalues], [dummies.resid, dummies.fittedvalues], atol=1e-12)
    assert_allclose(fit.predict(data[::-3]), dummies.predict(data[::-3]))
    assert_allclose(fit.predict(), fit.fittedvalues)
    assert_allclose(fit.influence()["cooks_distance"], dummies.influence()["cooks_distance"], 1e-7)
    assert_allclose(fit.anova()["statistic"][:2], dummies.anova()["statistic"][:2])
    if vcov == "classical":
        ours, theirs = (f.predict(data[::-3], "confidence")["conf_low"] for f in (fit, dummies))
        assert_allclose(ours, theirs)


@pytest.mark.parametrize("n", [60, 50_000])
@pytest.mark.parametrize("weighted", [False, True])
def test_what_is_constant_within_levels_is_collinear(n, weighted):
    X, y = simulated(n, 2)
    level, w = np.arange(n) % 7, np.linspace(0.1, 3, n) if weighted else None
    X = X[np.argsort(X[:, 0])]
    fixed = 1e3 * np.cos(level)
    with pytest.warns(fr.CollinearityWarning, match="'x1', 'x4'"):
        fit = fr.ols(np.c_[fixed, X, X[:, 0] + fixed / 1e3], y, absorb=level, weights=w)
    assert_allclose(fit.bse[1:3], fr.ols(X, y, absorb=level, weights=w).bse, 1e-9)


def test_large_offsets_lose_nothing():
    X, y = simulated(5000, 2)
    X, level = np.round(X * 64) / 64, np.arange(5000) % 90
    assert_same_fit(fr.ols(X + 1.7e9 + 1e6 * level[:, None], y, absorb=level), fr.ols(X, y, absorb=level))


def test_a_million_levels_with_singletons():
    X, y = simulated(1_300_000, 1)
    level = np.arange(len(y)) % 1_000_000
    fit = fr.ols(X, y, absorb=level, vcov="HC3")
    pairs = fr.ols(X[1_000_000:] - X[:300_000], y[1_000_000:] - y[:300_000], intercept=False, vcov="HC3")
    assert_allclose([fit.params, fit.bse], [pairs.params, pairs.bse * 2**0.5], 1e-9)


def test_predictions_need_a_known_level():
    fit = fr.ols(PANEL[["union"]].to_numpy(), PANEL["lwage"], absorb=PANEL["nr"].to_numpy())
    assert_allclose(fit.predict([[0], [0]], absorb=[13, None]), [fit.fixed_effects()["estimate"][0], np.nan])
    for absorb, message in (None, "need their level"), ([-5], "level -5 in row 0"):
        with pytest.raises(fr.DataError, match=message):
            fit.predict([[0]], absorb=absorb)
