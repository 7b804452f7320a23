import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose
from support import dataset, from_r

import fastreg as fr

MROZ = dataset("mroz").assign(kids=lambda d: d["kidsge6"].clip(0, 2).astype(str))
FORMULA = "inlf ~ educ*city + exper + I(exper**2) + exper:kids + kids + log(age)"


@pytest.mark.parametrize(
    ("case", "options"), [("average", {}), ("by", {"by": "city"}), ("at", {"at": {"exper": 5}})]
)
@pytest.mark.parametrize("model", ["ols", "logit", "probit"])
def test_effects_agree_with_marginaleffects(model, case, options):
    fit = getattr(fr, model)(FORMULA, MROZ, **{"information": "expected"} if model == "probit" else {})
    keys = ["term", "contrast"] + ["city"] * (case == "by")
    ours = fit.marginal_effects(**options).to_pandas().sort_values(keys)
    theirs = pd.DataFrame(from_r("modern")["effects"][model][case]).sort_values(keys)
    assert ours[keys].to_numpy().tolist() == theirs[keys].to_numpy().tolist()
    # R differentiates numerically.
    assert_allclose(ours["estimate"], theirs["estimate"], 1e-6)
    assert_allclose(ours["std_error"], theirs["std.error"], 1e-4)


@pytest.mark.parametrize(("information", "error"), [("observed", 0.002227), ("expected", 0.002234)])
def test_a_quadratic_has_one_effect(information, error):
    formula = "inlf ~ nwifeinc + educ + exper + I(exper**2) + age + kidslt6 + kidsge6"
    table = fr.probit(formula, MROZ, information=information).marginal_effects()
    assert (round(table["estimate"][2], 6), round(table["std_error"][2], 6)) == (0.025583, error)


@pytest.mark.parametrize("at", [None, "mean"])
@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize("model", ["logit", "probit"])
def test_arrays_agree_with_statsmodels(model, intercept, at):
    X, y = MROZ[["educ", "city", "age"]].to_numpy(float), MROZ["inlf"].to_numpy()
    table = getattr(fr, model)(X, y, intercept=intercept, vcov="HC0").marginal_effects(at)
    peer = getattr(sm, model.title())(y, sm.add_constant(X) if intercept else X).fit(disp=0, cov_type="HC0")
    expected = peer.get_margeff(at or "overall", dummy=True)
    assert list(table["contrast"]) == ["dY/dX", "1 - 0", "dY/dX"]
    assert_allclose([table["estimate"], table["std_error"]], [expected.margeff, expected.margeff_se], 1e-7)


@pytest.mark.parametrize("model", ["lpm", "logit"])
def test_the_coding_of_a_model_does_not_change_its_effects(model):
    formulas = [
        "kids*(exper + I(exper**2))",
        "0 + kids + kids:poly(exper, 2)",
        "kids*poly(scale(exper), 2, raw=True)",
    ]
    for at in None, "mean", {"exper": [3, "mean"], "kids": "1"}:
        tables = [getattr(fr, model)(f"inlf ~ {f}", MROZ).marginal_effects(at) for f in formulas]
        for column in "estimate", "std_error":
            assert_allclose([table[column] for table in tables], [tables[0][column]] * 3, 1e-8)


def test_a_polynomial_s_effect_is_its_derivative():
    fit = fr.ols("hours ~ exper + I(exper**2)", MROZ)
    table = fit.marginal_effects(at={"exper": [5, 10]})
    tests = [fit.t_test([0, 1, 2 * x]) for x in (5, 10)]
    assert list(table["exper"]) == [5, 10]
    assert_allclose(
        [table["estimate"], table["std_error"]], np.transpose([(t.estimate, t.std_error) for t in tests])
    )


def test_groups_may_come_from_any_column_and_rows_may_be_missing():
    data = MROZ.assign(educ=MROZ["educ"].mask(MROZ.index % 9 == 0))
    by_name = fr.logit("inlf ~ educ", data).marginal_effects(by="kids")
    by_values = fr.logit("inlf ~ educ", data.dropna(subset="educ")).marginal_effects(
        by=data.dropna(subset="educ").kids
    )
    assert list(by_name["kids"]) == ["0", "1", "2"]
    assert_allclose(by_name["estimate"], by_values["estimate"])


def test_a_collinear_variable_has_no_effect_to_report():
    with pytest.warns(fr.CollinearityWarning):
        fit = fr.logit("inlf ~ educ + twice", MROZ.assign(twice=2 * MROZ["educ"]))
    assert np.isnan(fit.marginal_effects()["estimate"]).tolist() == [True, True]


@pytest.mark.parametrize(
    ("at", "message"),
    [
        ("median", "at must be"),
        ({"edu": 1}, "did you mean 'educ'"),
        ({"educ": np.nan}, "finite"),
        ({"kids": "9"}, "'9'"),
    ],
)
def test_bad_values_are_named(at, message):
    with pytest.raises(ValueError, match=message):
        fr.logit(FORMULA, MROZ).marginal_effects(at)


def test_an_effect_that_depends_on_which_column_is_left_out_is_nan():
    panel = dataset("wagepan")
    with pytest.warns(fr.CollinearityWarning):
        tables = [
            fr.ols(f"lwage ~ black*{x}", panel, absorb="nr").marginal_effects()
            for x in ("exper", "center(exper)")
        ]
    assert_allclose(tables[0]["estimate"], [np.nan, tables[1]["estimate"][1]])
    with pytest.warns(fr.CollinearityWarning):
        repeated = fr.logit("inlf ~ educ + I(2*educ + 1)", MROZ).marginal_effects()
    assert_allclose(repeated["std_error"], fr.logit("inlf ~ educ", MROZ).marginal_effects()["std_error"])


@pytest.mark.parametrize("model", ["ols", "logit"])
def test_a_step_has_no_derivative_to_report(model):
    table = getattr(fr, model)("inlf ~ I(educ > 12) + age + I(age > 45)", MROZ).marginal_effects()
    assert np.isnan(table["estimate"]).tolist() == [True, False]
    assert [note.split(",")[0] for note in table.notes] == [
        "educ enters through a step",
        "age enters through a step",
    ]


def test_one_group_without_a_slope_leaves_the_others_theirs():
    data = MROZ.assign(kids=MROZ["kids"].mask(MROZ.index == 0, "solo"))
    with pytest.warns(fr.CollinearityWarning):
        table = fr.ols("hours ~ kids*educ", data).marginal_effects(by="kids", variables="educ")
    assert_allclose(table["estimate"], fr.batch.ols("hours ~ educ", data, by="kids").params["educ"])


@pytest.mark.parametrize("ignore_index", [False, True])
def test_groups_are_not_read_from_a_frame_that_has_been_reordered(ignore_index):
    data = MROZ.copy()
    fit = fr.ols("hours ~ educ*exper", data)
    data.sort_values("age", inplace=True, ignore_index=ignore_index)
    with pytest.raises(fr.DataError, match="changed since the fit"):
        fit.marginal_effects(by="city")


def test_values_outside_a_transform_s_domain_are_refused():
    with pytest.raises(fr.DataError, match="undefined at"):
        fr.ols("hours ~ log(age)", MROZ).marginal_effects(at={"age": -1})


@pytest.mark.parametrize("term", ["poly(x, 2)", "log(x)", "scale(x)", "x + I(x**2)"])
def test_a_changed_source_is_noticed_through_any_transform(term):
    data = {"x": np.arange(1.0, 41), "y": np.sin(np.arange(40))}
    fit = fr.ols(f"y ~ {term}", data)
    data["x"][20:] = 20
    with pytest.raises(fr.DataError, match="changed"):
        fit.marginal_effects()


def test_groups_may_have_several_keys():
    wages = dataset("wage1")
    fit = fr.logit("married ~ educ + exper", wages)
    found = fit.marginal_effects(by=["female", "south"], variables="educ")
    expected = fit.marginal_effects(by=2 * wages["female"] + wages["south"], variables="educ")
    assert_allclose(found["estimate"], expected["estimate"])
    assert (found["female"].tolist(), found["south"].tolist()) == ([0, 0, 1, 1], [0, 1, 0, 1])


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("model", [fr.ols, fr.logit])
def test_an_infinite_derivative_is_nan_with_a_note(model):
    table = model("married ~ sqrt(tenure) + educ", dataset("wage1")).marginal_effects()
    assert np.isnan(table["estimate"]).tolist() == np.isnan(table["std_error"]).tolist() == [True, False]
    assert "not finite" in str(table)
