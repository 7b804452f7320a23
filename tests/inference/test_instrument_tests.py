"""First stages, overidentification, endogeneity, and Anderson and Rubin's confidence set."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import fastreg as fr
from tests.support import from_r
from tests.test_instruments import CARD, ONE, PANEL, THREE, WITHIN, simulated

COVARIANCES = [{}, {"vcov": "HC1"}, {"cluster": "g"}]


@pytest.mark.parametrize(
    ("case", "formula", "vcov"), [("one", ONE, None), ("HC1", ONE, "HC1"), ("three", THREE, None)]
)
def test_the_tests_equal_ivreg(case, formula, vcov):
    fit = fr.iv(formula, CARD, vcov=vcov)
    *first, wu, sargan = from_r("instruments")[case]["tests"]
    table, test = fit.first_stage(), fit.endogeneity_test()
    assert_allclose(
        np.transpose([table["statistic"], table["p_value"]]), np.array(first)[:, 2:], 1e-7, 1e-300
    )
    assert_allclose([*test.df, test.statistic, test.pvalue], wu, rtol=1e-7)
    if vcov is None:
        assert_allclose([fit.overid_test().statistic, fit.overid_test().pvalue], sargan[2:], rtol=1e-7)


def test_clustered_errors_and_hansen_equal_linearmodels():
    groups = CARD.filter(regex="^reg66").to_numpy().argmax(axis=1) * 20 + CARD.age % 20
    robust, clustered = fr.iv(ONE, CARD, vcov="HC1"), fr.iv(ONE, CARD, cluster=groups)
    ours = [clustered.bse["educ"], robust.overid_test().statistic, clustered.overid_test().statistic]
    assert_allclose(ours, [0.0451711156435, 1.86471017858, 1.42968989487], rtol=1e-9)


def test_the_tests_equal_fixest_with_absorbed_effects():
    fit, expected = fr.iv(WITHIN, PANEL), from_r("instruments")["panel"]["classical"]
    assert_allclose(fit.overid_test().statistic, expected["sargan"], rtol=1e-7)
    assert_allclose(fit.endogeneity_test().statistic, expected["wu"], rtol=1e-7)


def test_sargan_keeps_its_size_in_a_panel_of_two_periods():
    panels = (simulated(200, seed) | {"g": np.arange(200) // 2} for seed in range(200))
    pvalues = [fr.iv("y ~ x + q + [p ~ z1 + z2] | g", d).overid_test().pvalue for d in panels]
    assert 0.04 < np.mean(np.less(pvalues, 0.1)) < 0.16  # χ² itself would reject a quarter


@pytest.mark.parametrize("keywords", [{"vcov": "HC1"}, {"vcov": "HC3"}, {"cluster": "g"}])
def test_hansen_is_the_minimum_of_two_step_gmm(keywords):
    d = simulated(300)
    fit = fr.iv("y ~ x + [p + q ~ z1 + z2 + z3 + I(z1**2)]", d, **keywords)
    X = np.column_stack([np.ones(300), d["x"], d["p"], d["q"]])
    Z = np.column_stack([X[:, :2], d["z1"], d["z2"], d["z3"], d["z1"] ** 2])
    groups = np.eye(12)[d["g"]].T if "cluster" in keywords else np.eye(300)
    scores = groups @ (Z * fit.resid[:, None])
    root = np.linalg.inv(np.linalg.cholesky(scores.T @ scores))
    minimum = np.linalg.lstsq(root @ Z.T @ X, root @ Z.T @ d["y"])[1][0]
    assert_allclose([fit.overid_test().statistic, fit.overid_test().df], [minimum, 2])


@pytest.mark.parametrize("keywords", COVARIANCES)
def test_the_conditional_f_and_wu_hausman_equal_their_regressions(keywords):
    d = simulated(300)
    fit = fr.iv("y ~ x + [p + q ~ z1 + z2 + z3]", d, **keywords)
    d["net"] = fr.iv("p ~ x + [q ~ z1 + z2 + z3]", d).resid
    test = fr.ols("net ~ x + z1 + z2 + z3", d, **keywords).f_test("z1 = z2 = z3 = 0")
    assert_allclose(fit.first_stage()["conditional_f"][0], test.statistic * 3 / 2)
    d |= {f"v{name}": fr.ols(f"{name} ~ x + z1 + z2 + z3", d).resid for name in "pq"}
    test = fr.ols("y ~ x + p + q + vp + vq", d, **keywords).f_test("vp = vq = 0")
    assert_allclose(
        [fit.endogeneity_test().statistic, fit.endogeneity_test().pvalue], [test.statistic, test.pvalue]
    )


@pytest.mark.parametrize("gap", [1e-2, 1e-8])
def test_two_almost_identical_regressors_have_a_small_conditional_f(gap):
    d = simulated(3000)
    d["q"] = d["p"] + gap * np.random.default_rng(9).normal(size=3000)
    table = fr.iv("y ~ x + [p + q ~ z1 + z2]", d).first_stage()
    assert (table["statistic"] > 1000).all()
    assert (table["conditional_f"] < 5).all()


def anderson_rubin_pvalue(d, b, instruments, keywords):
    fit = fr.ols(f"u ~ x + {' + '.join(instruments)}", d | {"u": d["y"] - b * d["p"]}, **keywords)
    return fit.f_test(" = ".join([*instruments, "0"])).pvalue


@pytest.mark.parametrize("keywords", COVARIANCES)
@pytest.mark.parametrize("instruments", [["z1"], ["z1", "z2"]])
def test_anderson_rubin_is_the_set_that_its_test_accepts(keywords, instruments):
    shapes = set()
    for seed, strength in enumerate([1, 0.3, 0.1, 0.1, 0.1, 0.1, 0, 0]):
        d = simulated(200, seed, strength)
        d["y"] = d["y"] + d["q"]
        table = fr.iv(f"y ~ x + [p ~ {' + '.join(instruments)}]", d, **keywords).anderson_rubin(0.1)
        low, high = table["conf_low"], table["conf_high"]
        for end in filter(np.isfinite, [*low, *high]):
            assert_allclose(anderson_rubin_pvalue(d, end, instruments, keywords), 0.1, rtol=1e-7)
        for b in -1e4, 0, 1.5, 2, 3, 1e4:
            assert ((low <= b) & (b <= high)).any() == (
                anderson_rubin_pvalue(d, b, instruments, keywords) > 0.1
            )
        shapes.add(bool(np.isinf(high).any()))
    assert shapes == {True, False}


def test_instruments_that_disagree_leave_the_set_empty():
    d = simulated(500)
    assert not len(fr.iv("I(y + 5 * z1) ~ x + [p ~ z1 + z2]", d).anderson_rubin()["conf_low"])


def test_a_regressor_that_the_instruments_fit_exactly_is_least_squares():
    d = simulated(50)
    d["p"] = d["h"] + 1.0
    fit = fr.iv("y ~ x + [p ~ h]", d, vcov="HC1")
    plain = fr.ols("y ~ x + p", d, vcov="HC1")
    assert_allclose([fit.params, fit.bse], [plain.params, plain.bse])
    assert fit.first_stage()["statistic"][0] == np.inf
    with pytest.raises(fr.DataError, match="nothing to test"):
        fit.endogeneity_test()


@pytest.mark.parametrize(
    ("formula", "keywords", "method", "message"),
    [
        ("y ~ [p ~ z1]", {}, "overid_test", "none is left over"),
        ("y ~ [p + q ~ z1 + z2]", {}, "anderson_rubin", "one endogenous regressor"),
        ("y ~ [p ~ z1*z2*z3]", {"cluster": "h"}, "overid_test", "too low a rank"),
        ("y ~ [p ~ z1*z2*z3]", {"cluster": "h"}, "anderson_rubin", "too low a rank"),
    ],
)
def test_a_test_that_does_not_exist_is_refused(formula, keywords, method, message):
    with pytest.raises(fr.DataError, match=message):
        getattr(fr.iv(formula, simulated(100), **keywords), method)()
