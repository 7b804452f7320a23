"""Every family and link on real data, against R's glm, MASS, sandwich and marginaleffects."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from support import dataset, from_r

import fastreg as fr

R = from_r("glm")
AMOUNTS = "sqrt(wage) ~ educ + exper + female", "wage1"
ARRESTS = "narr86 ~ pcnv + ptime86 + black + offset(log(1 + qemp86))", "crime1"
CHILDREN = "kids ~ educ + age + black", "fertil1"
CASES = {
    **{
        f"{name} {link}": AMOUNTS
        for name in ("gamma", "inverse_gaussian")
        for link in ("log", "inverse", "identity")
    },
    "gaussian identity": AMOUNTS,
    "gaussian log": AMOUNTS,
    "poisson log": ARRESTS,
    "poisson identity": CHILDREN,
    "poisson sqrt": CHILDREN,
    "negbin log": ARRESTS,
    "binomial cloglog": ("inlf ~ educ + age + kidslt6", "mroz"),
    "tweedie log": ("hours ~ educ + age + kidslt6", "mroz"),
}
every_case = pytest.mark.parametrize("case", CASES)


def as_in_r(case, **options):
    (family, link), (formula, name) = case.split(), CASES[case]
    options = options or {"vcov": "classical"}
    return fr.glm(formula, dataset(name), family=family, link=link, information="expected", **options)


@every_case
def test_estimates_and_statistics(case):
    fit = as_in_r(case)
    names = ["params", "bse", "scale", "deviance", "null_deviance", "pearson_chi2"]
    for name in names + ["llf", "aic"] * (fit.family != "tweedie"):
        assert_allclose(getattr(fit, name), R[case][name], 1e-7, err_msg=name)
    assert_allclose(np.log(fit.pvalues + 1e-300), np.log(np.add(R[case]["pvalues"], 1e-300)), 1e-6)


@every_case
def test_robust_errors(case):
    for kind in "HC1", "HC3":
        assert_allclose(as_in_r(case, vcov=kind).bse, R[case][kind], 1e-7)
    labels = np.arange(1, len(dataset(CASES[case][1])) + 1) % 37
    assert_allclose(as_in_r(case, cluster=labels).bse, R[case]["cluster"], 1e-7)


@every_case
def test_results_for_each_row(case):
    fit, expected = as_in_r(case), R[case]
    found = dict(fit.influence()) | {name: getattr(fit, name) for name in ("resid_pearson", "resid_deviance")}
    for name in found.keys() & expected.keys():
        assert_allclose(found[name][:8], expected[name], 1e-7, err_msg=name)
    table = fit.predict(dataset(CASES[case][1])[:8], "confidence")
    assert_allclose(
        [table["estimate"], table["std_error"]], [expected["predicted"], expected["predicted_se"]], 1e-7
    )
    assert ((table["conf_low"] < table["estimate"]) & (table["estimate"] < table["conf_high"])).all()


def test_theta():
    fit = as_in_r("negbin log")
    for name in "theta", "theta_se", "llnull":
        assert_allclose(getattr(fit, name), R["negbin log"][name], 1e-7, err_msg=name)


def test_weights_with_classical_errors():
    weights = 1 + dataset("wage1")["numdep"]
    fit = as_in_r("gamma log", weights=weights, vcov="classical")
    for name in "params", "bse", "scale", "deviance", "null_deviance", "llf":
        assert_allclose(getattr(fit, name), R["weighted"][name], 1e-7, err_msg=name)
    assert_allclose(as_in_r("gamma log", weights=weights).bse, R["weighted"]["HC1"], 1e-7)


@pytest.mark.parametrize(
    ("family", "link", "formula", "name"),
    [
        ("poisson", "log", "narr86 ~ pcnv * black + I(pcnv^2) + offset(log(1 + qemp86))", "crime1"),
        ("binomial", "cloglog", "inlf ~ educ * city + age", "mroz"),
        ("gamma", "inverse", "wage ~ educ * female + exper", "wage1"),
    ],
)
def test_marginal_effects(family, link, formula, name):
    fit = fr.glm(formula, dataset(name), family=family, link=link, vcov="classical", information="expected")
    table, expected = fit.marginal_effects(), R["effects"][link if family == "binomial" else family]
    order = [expected["term"].index(term) for term in table["term"]]
    # R differentiates numerically.
    assert_allclose(table["estimate"], np.take(expected["estimate"], order), 1e-7)
    assert_allclose(table["std_error"], np.take(expected["std.error"], order), 1e-5)


def test_the_analysis_of_deviance():
    small = fr.glm("sqrt(wage) ~ educ", dataset("wage1"), family="gamma")
    test = fr.anova(small, as_in_r("gamma log"))
    assert_allclose([test.statistic, test.pvalue], [R["nested"]["F"], R["nested"]["Pr(>F)"]], 1e-7)
