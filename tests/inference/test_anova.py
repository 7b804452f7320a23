import numpy as np
import pytest
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose
from support import from_r, wages

import fastreg as fr

WAGES = wages().assign(sex=lambda d: d["female"] == 1)
FORMULA, R = "lwage ~ educ + kids*sex + educ:sex", from_r("classic")["anova"]


def test_both_types_agree_with_r():
    fit = fr.ols(FORMULA, WAGES)
    assert list(fit.anova()["term"]) == ["educ", "kids", "sex", "kids:sex", "educ:sex", "Residual"]
    assert_allclose(fit.anova(1)["sum_sq"], R["first"], 1e-8)
    assert_allclose(fit.anova(2)["sum_sq"], R["second"], 1e-8)
    assert_allclose(fit.anova(2)["p_value"][:5], R["p"], 1e-8)


def test_robust_and_binary_tables_agree_with_car():
    assert_allclose(fr.ols(FORMULA, WAGES, vcov="HC3").anova()["statistic"][:5], R["robust"], 1e-8)
    logit = fr.logit("married ~ educ + kids*sex", WAGES)
    assert_allclose(logit.anova()["statistic"], R["logit"], 1e-8)
    assert_allclose(logit.anova(1)["statistic"][-1], R["logit"][-1], 1e-8)


def test_an_empty_cell_costs_the_interaction_a_degree_of_freedom():
    with pytest.warns(fr.CollinearityWarning):
        table = fr.ols("lwage ~ kids*sex", WAGES.query("not (kids == '0' and sex)")).anova()
    assert_allclose(table["sum_sq"], R["empty_cell"], 1e-8)
    assert list(table["df"][:3]) == [3, 1, 2]


def test_nested_fits():
    small, big = "lwage ~ educ", "lwage ~ educ + kids"
    test = fr.anova(fr.ols(small, WAGES), fr.ols(big, WAGES))
    expected = smf.ols(big, WAGES).fit().compare_f_test(smf.ols(small, WAGES).fit())
    assert_allclose([test.statistic, test.pvalue, test.df[0]], expected)
    robust = fr.ols(big, WAGES, vcov="HC1")
    assert_allclose(fr.anova(fr.ols(small, WAGES), robust).statistic, robust.f_test("kids").statistic)


@pytest.mark.parametrize("compare", [fr.anova, fr.lr_test])
@pytest.mark.parametrize(
    "other",
    [
        lambda: fr.ols("wage ~ educ", WAGES),
        lambda: fr.ols("lwage ~ educ", WAGES[1:]),
        lambda: fr.ols("lwage ~ educ", WAGES, weights="wage"),
    ],
)
def test_fits_of_other_data_are_refused(compare, other):
    with pytest.raises(fr.DataError, match="same"):
        compare(other(), fr.ols("lwage ~ educ + exper", WAGES))


def test_one_fit_holds_a_regression_for_each_group():
    separate = fr.batch.ols("lwage ~ educ", WAGES, by="kids").params
    assert_allclose(fr.ols("lwage ~ 0 + kids + kids:educ", WAGES).params, separate.T.ravel())
    contrasts = fr.ols("lwage ~ kids*educ", WAGES).params[:].reshape(2, 4)
    assert_allclose(contrasts + np.outer(contrasts[:, 0], [0, 1, 1, 1]), separate.T)


def test_a_robust_comparison_of_arrays_finds_the_extra_column_by_its_values():
    X, y = WAGES[["educ", "exper", "tenure"]].to_numpy(), WAGES["lwage"]
    big = fr.ols(X, y, vcov="HC1")
    assert_allclose(fr.anova(fr.ols(X[:, [2, 0]], y), big).statistic, big.tvalues["x2"] ** 2)
    with pytest.raises(fr.DataError, match="f_test"):
        fr.anova(fr.ols(X[:, 0] + X[:, 1], y), big)


def test_a_duplicate_column_leaves_the_other_terms_alone():
    with pytest.warns(fr.CollinearityWarning):
        table = fr.ols("lwage ~ educ + kids + I(2*educ)", WAGES).anova()
    assert list(table["df"][:3]) == [0, 3, 0]
    assert_allclose(table["sum_sq"][1], fr.ols("lwage ~ educ + kids", WAGES).anova()["sum_sq"][1])
