"""Nonlinear hypotheses, tests between effects, and elasticities."""

import pickle
import random

import numpy as np
import pytest
from numpy.testing import assert_allclose

import fastreg as fr
from tests.support import dataset, from_r, wages

R, WAGES, MROZ = from_r("contrasts"), wages(), dataset("mroz")
PLAIN = fr.ols("lwage ~ educ + exper + I(exper**2) + tenure", WAGES)
CURVED = {
    "ols": lambda: fr.ols("lwage ~ educ*female + exper + I(exper**2)", WAGES),
    "logit": lambda: fr.logit("inlf ~ educ*city + age", MROZ),
    "gamma": lambda: fr.glm("wage ~ educ*female + exper", WAGES, family="gamma", information="expected"),
}


def test_nonlinear_hypotheses_agree_with_car():
    texts = ["educ / exper", "-exper / (2 * I(exper^2))", "exp(educ) - sqrt(tenure) * exper^2"]
    for text, (estimate, error) in zip(texts, R["delta"], strict=True):
        for test in PLAIN.t_test, PLAIN.f_test, PLAIN.wald_test:
            result = test(f"{text} = 2")
            assert_allclose([result.estimate + 2, result.std_error], [estimate, error], 1e-10)
            assert "delta method" in result.name
        assert_allclose(PLAIN.f_test(text).conf_int(), PLAIN.t_test(text).conf_int())
    assert PLAIN.t_test("educ = 2**-1 * exp(0) * exper").name == "t test"


def test_several_nonlinear_restrictions_use_their_joint_covariance():
    fit = fr.iv("lwage ~ exper + age + [educ ~ fatheduc]", MROZ, vcov="HC1")
    _, a, b, c = fit.params
    gap, slopes = np.array([a / c - 1, a * b]), np.array([[0, 1 / c, 0, -a / c**2], [0, b, a, 0]])
    expected = gap @ np.linalg.solve(slopes @ fit.cov_params() @ slopes.T, gap)
    assert_allclose(fit.wald_test("exper/educ = 1, exper*age = 0").statistic, expected, 1e-9)


def test_what_has_no_tangent_is_refused():
    for text in "log(-educ)", "1 / (educ - educ)", "(-educ)**0.5", "exp(1e9 * educ)":
        with pytest.raises(fr.FormulaError, match="undefined"):
            PLAIN.t_test(text)
    with pytest.raises(fr.FormulaError, match="limit"):
        PLAIN.t_test("educ" + "^educ" * 1000)
    with pytest.warns(fr.CollinearityWarning), pytest.raises(fr.DataError, match="collinear"):
        fr.ols("lwage ~ educ + I(2*educ)", WAGES).t_test("educ / I(2*educ) = 1")
    with pytest.raises(fr.FormulaError, match="must be linear"):
        fr.ols("lwage ~ educ + exper", WAGES, cluster="numdep").wild_bootstrap("educ / exper = 2")


def test_random_text_gives_a_test_or_a_clear_error():
    draw, accepted = random.Random(0), 0
    words = [*"+-*/^=()02", "**", "educ", "exper", "log(", "exp(", "abs(", "1e200"]
    for _ in range(3000):
        try:
            result = PLAIN.t_test("".join(draw.choices(words, k=draw.randint(1, 5))))
        except (fr.FormulaError, fr.DataError):
            continue
        accepted += 1
        assert np.isfinite(result.estimate)
    assert accepted > 50


@pytest.mark.parametrize("model", CURVED)
@pytest.mark.parametrize("slope", ["eyex", "eydx", "dyex"])
def test_elasticities_agree_with_marginaleffects(model, slope):
    table = CURVED[model]().marginal_effects(variables="educ", slope=slope)
    assert_allclose([table["estimate"][0], table["std_error"][0]], R["slopes"][model][slope], 1e-7)


@pytest.mark.parametrize("link", ["identity", "log", "inverse"])
@pytest.mark.parametrize("at", [None, "mean"])
def test_an_elasticity_is_the_slope_of_the_log_prediction(link, at):
    fit = fr.glm(
        "wage ~ log(exper) * educ", WAGES[WAGES.educ > 8], family="gamma", link=link, counts="numdep"
    )
    rows = WAGES[(WAGES.educ > 8) & (WAGES.numdep > 0)]
    rows = rows.loc[rows.index.repeat(rows.numdep), ["exper", "educ"]]
    rows = rows if at is None else rows.mean().to_frame().T
    up, down = (np.log(fit.predict(rows.assign(exper=rows.exper * np.exp(h)))) for h in (1e-5, -1e-5))
    assert_allclose(fit.marginal_effects(at, slope="eyex")["estimate"][0], (up - down).mean() / 2e-5, 1e-7)


def test_elasticities_with_absorbed_effects_equal_those_of_dummies():
    for model, has_errors in (fr.poisson, True), (fr.ols, False):
        absorbed, dummies = (
            model(f"wage ~ exper + female {rest}", WAGES).marginal_effects(slope="eyex")
            for rest in ("| kids", "+ kids")
        )
        assert absorbed.names == ["exper"]
        assert_allclose(absorbed["estimate"], dummies["estimate"], 1e-8)
        assert_allclose(absorbed["std_error"], dummies["std_error"] if has_errors else np.nan, 1e-7)


def test_there_is_no_elasticity_of_a_factor_or_of_a_mean_below_zero():
    fit = fr.ols("wage ~ educ + female", WAGES)
    assert fit.fittedvalues.min() < 0
    assert np.isnan(fit.marginal_effects(slope="eyex")["estimate"]).all()
    assert np.isfinite(fit.marginal_effects("mean", slope="eyex")["std_error"]).all()
    with pytest.raises(fr.DataError, match="no elasticity"):
        fit.marginal_effects(slope="eyex", variables="female")


def test_a_test_between_effects_agrees_with_marginaleffects():
    effects = CURVED["logit"]().marginal_effects(by="city")
    own = effects[effects["term"] == "educ"]
    for result in effects.t_test("educ[city=1] = educ[city=0]"), own.f_test("b2 = b1"), own.t_test([-1, 1]):
        assert_allclose([result.estimate, result.std_error], R["between"], 1e-7)
    assert effects.wald_test("educ").df == 2


def test_effects_of_a_line_are_tested_as_its_coefficients():
    fit = fr.ols("lwage ~ educ + exper + kids", WAGES, cluster="tenure", vcov="CR2")
    for text in "educ / exper = 5", "kids[1] = kids[2] = kids[3]", "kids":
        ours, theirs = fit.marginal_effects().f_test(text), fit.f_test(text)
        assert_allclose([ours.pvalue, *ours.df], [theirs.pvalue, *theirs.df], 1e-9)


def test_effects_that_the_model_makes_equal_or_gives_no_error_are_not_tested():
    with pytest.raises(fr.DataError, match="ties"):
        fr.ols("lwage ~ scale(educ) + female", WAGES).marginal_effects(by="female").t_test("b1 = b3")
    with pytest.raises(fr.DataError, match="no standard error"):
        fr.poisson("wage ~ educ + exper | kids", WAGES).marginal_effects().t_test("educ = exper")


def test_a_pickled_table_carries_no_rows():
    table = PLAIN.marginal_effects()
    assert len(saved := pickle.dumps(table)) < 2000
    assert repr(pickle.loads(saved)) == repr(table)
