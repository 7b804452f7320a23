import numpy as np
import pytest
import statsmodels.stats.diagnostic as peer
from numpy.testing import assert_allclose
from support import dataset, from_r, wages

import fastreg as fr
from fastreg import diagnostics
from fastreg.inference import durbin_watson

FORMULAS = {"hprice1": "lprice ~ llotsize + lsqrft + bdrms", "wage1": "lwage ~ educ + exper + tenure"}
TESTS = {
    "breusch_pagan": diagnostics.breusch_pagan,
    "original": lambda fit: diagnostics.breusch_pagan(fit, studentize=False),
    "white": diagnostics.white,
    "durbin_watson": diagnostics.durbin_watson,
    "two_sided": lambda fit: diagnostics.durbin_watson(fit, "two-sided"),
    "breusch_godfrey": lambda fit: diagnostics.breusch_godfrey(fit, 3),
    "reset": diagnostics.reset,
}
WAGES = wages()


@pytest.mark.parametrize("name", FORMULAS)
def test_diagnostics_agree_with_r(name, monkeypatch):
    monkeypatch.setattr(durbin_watson, "BLOCK_VALUES", 1)
    fit, expected = fr.ols(FORMULAS[name], dataset(name)), from_r("classic")["diagnostics"][name]
    for key, test in TESTS.items():
        result = test(fit)
        assert_allclose(result.statistic, expected[key][0], 1e-8, err_msg=key)
        # Below 100 rows R's Durbin-Watson p-value moves in its fifth digit with the number of iterations.
        rough = fit.nobs < 100 and result.distribution == "DW"
        assert_allclose(result.pvalue, expected[key][1], 1e-4 if rough else 1e-8, err_msg=key)
        assert "p-value" in str(result)
    assert_allclose(diagnostics.jarque_bera(fit).statistic, expected["jarque_bera"], 1e-8)
    assert_allclose(diagnostics.vif(fit)["vif"], expected["vif"], 1e-8)


def test_the_exact_durbin_watson_law_has_a_closed_form_for_three_rows():
    # About the mean, d is a mixture of the eigenvalues 1 and 3.
    test = diagnostics.durbin_watson(fr.ols("y ~ 1", {"y": [0, 3, 1]}))
    assert_allclose(
        test.pvalue, 2 / np.pi * np.arctan(np.sqrt((test.statistic - 1) / (3 - test.statistic))), 1e-12
    )


def test_a_factor_has_a_generalised_inflation_factor():
    table = diagnostics.vif(fr.ols("lwage ~ educ + exper + kids", WAGES))
    assert_allclose(table["vif"], from_r("classic")["anova"]["vif"], 1e-8)


@pytest.mark.filterwarnings("ignore:The design matrix is rank-deficient")
def test_white_s_test_counts_only_the_products_that_differ():
    formula = "lwage ~ educ*kids + C(smsa) + I(educ**2) + female"
    fit = fr.ols(formula, WAGES)
    test = diagnostics.white(fit)
    assert_allclose(
        [test.statistic, test.pvalue],
        peer.het_white(fit.resid, fr.design_matrix(formula, WAGES)[0])[:2],
        1e-6,
    )


@pytest.mark.parametrize("key", TESTS)
def test_dropped_rows_and_zero_weights_leave_no_trace(key):
    gone = WAGES.index % 11 == 0
    expected = TESTS[key](fr.ols(FORMULAS["wage1"], WAGES[~gone]))
    for data, weights in (WAGES.assign(educ=WAGES["educ"].mask(gone)), None), (WAGES, 2.0 * ~gone):
        found = TESTS[key](fr.ols(FORMULAS["wage1"], data, weights=weights))
        assert_allclose([found.statistic, found.pvalue], [expected.statistic, expected.pvalue], 1e-8)


@pytest.mark.parametrize("key", ["durbin_watson", "breusch_godfrey"])
def test_a_weighted_fit_is_tested_as_its_transformed_model(key):
    X, root = fr.design_matrix(FORMULAS["wage1"], WAGES)[0], np.sqrt(WAGES["wage"].to_numpy())
    found = TESTS[key](fr.ols(FORMULAS["wage1"], WAGES, weights="wage"))
    expected = TESTS[key](fr.ols(X * root[:, None], WAGES["lwage"] * root, intercept=False))
    assert_allclose([found.statistic, found.pvalue], [expected.statistic, expected.pvalue], 1e-8)


@pytest.mark.parametrize("key", ["reset", "breusch_godfrey"])
def test_absorbed_levels_count_as_their_dummies(key):
    found, expected = fr.ols("lwage ~ educ", WAGES, absorb="kids"), fr.ols("lwage ~ educ + kids", WAGES)
    assert_allclose(TESTS[key](found).pvalue, TESTS[key](expected).pvalue)


def test_a_binary_fit_is_refused():
    with pytest.raises(TypeError, match="LogitFit"):
        diagnostics.white(fr.logit("female ~ educ", WAGES))


def test_white_s_test_does_not_depend_on_how_a_polynomial_is_coded():
    data = WAGES.assign(year=2000 + WAGES["tenure"])
    raw, orthogonal = (
        diagnostics.white(fr.ols(f"lwage ~ poly(year, 3, raw={r})", data)) for r in (True, False)
    )
    assert (raw.df, orthogonal.df) == (6, 6)
    assert_allclose(raw.statistic, orthogonal.statistic, 1e-6)


def test_durbin_watson_with_absorbed_levels_prints_its_statistic():
    assert "use breusch_godfrey" in str(
        diagnostics.durbin_watson(fr.ols("lwage ~ educ", WAGES, absorb="kids"))
    )
