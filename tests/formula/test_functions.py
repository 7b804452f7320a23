"""Splines, contrasts, i() and the functions of a row: their values, predictions and marginal effects."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from support import assert_same_fit, dataset, from_r

import fastreg as fr
from fastreg.formula.atoms import Spline
from fastreg.formula.splines import learn_knots

R = from_r("formulas")
WAGES = dataset("wage1").assign(kids=lambda d: d["numdep"].clip(0, 2))
PANEL = dataset("wagepan").query("(nr + year) % 7 != 0")

rng = np.random.default_rng(0)
N = 300
DATA = {
    "x": rng.uniform(1, 3, N),
    "z": rng.normal(size=N),
    "g": rng.choice(list("abc"), N),
    "t": np.arange(N) % 4,
}
DATA["y"] = 1.0 * (rng.random(N) < DATA["x"] / 4)


def assert_as_in_r(fit, expected):
    assert_allclose([fit.params, fit.bse], [expected["params"], expected["bse"]], 1e-8)


@pytest.mark.parametrize("term", R["splines"])
def test_splines_are_those_of_r_also_beyond_the_knots(term):
    fit, expected = fr.ols(f"lwage ~ {term}", WAGES), R["splines"][term]
    assert_as_in_r(fit, expected)
    new = {"exper": [-5, 1, 12.5, 51, 70, None], "tenure": [-3, 0, 2.5, 44, 60, None]}
    assert_allclose(fit.predict(new), [*expected["predictions"], np.nan], 1e-8)


def test_effects_through_splines_are_r_s_central_differences():
    fit = fr.logit("inlf ~ ns(age, df=3) + bs(nwifeinc, df=4) * kidslt6 + asinh(exper)", dataset("mroz"))
    effects = fit.marginal_effects(variables=list(R["effects"]))
    estimates, errors = zip(*R["effects"].values(), strict=True)
    assert_allclose(effects["estimate"], estimates, 1e-7)
    assert_allclose(effects["std_error"], errors, 1e-5)


def test_knots_count_the_rows_as_often_as_their_counts():
    x, counts, spline = DATA["x"], DATA["t"] + 1, Spline(3, 4, None, None)
    assert_allclose(learn_knots(spline, "", x, counts), learn_knots(spline, "", x.repeat(counts), None))


def test_only_a_spline_with_fixed_knots_can_be_streamed():
    formula, chunks = "lwage ~ ns(exper, knots=[10, 20], Boundary.knots=[3, 40])", [WAGES[:99], WAGES[99:]]
    assert_same_fit(fr.stream.ols(formula, chunks), fr.ols(formula, WAGES))
    for term, advice in ("ns(exper, 3)", "fix the knots"), ("C(kids, Sum)", r"write C\(kids\)"):
        with pytest.raises(fr.FormulaError, match=advice):
            fr.stream.ols(f"lwage ~ {term}", chunks)


def test_sum_contrasts_are_those_of_r():
    fit = fr.ols("lwage ~ C(kids, Sum) * C(female, contr.sum)", WAGES)
    assert fit.names[1:5] == ["kids[S.0]", "kids[S.1]", "female[S.0]", "kids[S.0]:female[S.0]"]
    assert_as_in_r(fit, R["sums"]["crossed"])
    assert_as_in_r(fr.ols("lwage ~ C(kids, Sum) * educ + C(female, Sum())", WAGES), R["sums"]["slopes"])


@pytest.mark.parametrize("model", [fr.ols, fr.logit])
def test_a_coding_changes_no_effect(model):
    effects = [model(f"y ~ {g} * x", DATA).marginal_effects() for g in ("g", "C(g, Sum)", "factor(g)")]
    for other in effects[1:]:
        assert_allclose(
            [other["estimate"], other["std_error"]], [effects[0]["estimate"], effects[0]["std_error"]]
        )


@pytest.mark.parametrize("call", ['Treatment("b")', "Treatment(reference='b')", 'ref="b"'])
def test_treatment_names_the_base(call):
    assert fr.design_matrix(f"C(g, {call})", DATA)[1] == ["Intercept", "g[a]", "g[c]"]


def test_indicators_are_those_of_fixest():
    formula = "lwage ~ i(year, union, ref=1983) + i(year, ref=c(1980, 1987)) + hours"
    fit = fr.ols(formula, PANEL)
    assert fit.names[3:5] == ["year[1982]:union", "year[1984]:union"]
    assert_as_in_r(fit, R["panel"]["indicators"])
    assert_as_in_r(fr.ols("lwage ~ i(year, union)", PANEL), R["panel"]["every_level"])
    assert_same_fit(fr.stream.ols(formula, [PANEL[PANEL["year"] == year] for year in range(1980, 1988)]), fit)


def test_the_spec_knows_the_reference_period():
    fit = fr.ols("y ~ z + i(t, treated, ref=1)", DATA | {"treated": DATA["x"] > 2})
    assert fit.names[2:] == ["t[0]:treated", "t[2]:treated", "t[3]:treated"]
    assert fit.spec.series == (("t:treated", "t", (0, 1, 2, 3), (2, None, 3, 4)),)


x, z = DATA["x"], DATA["z"]
ROWWISE = {
    "ln(x)": np.log(x),
    "asinh(z)": np.arcsinh(z),
    "pmin(x, 2)": np.minimum(x, 2),
    "pmax(x - 2, z, 0)": np.max([x - 2, z, 0 * x], axis=0),
    "ifelse(z > 0, log(z), x**2)": np.where(z > 0, np.log(abs(z)), x**2),
    "np.where(g == 'a', x, -z)": np.where(DATA["g"] == "a", x, -z),
}


@pytest.mark.parametrize("term", ROWWISE)
def test_functions_of_a_row(term):
    assert_allclose(fr.design_matrix(f"0 + {term}", DATA)[0][:, 0], ROWWISE[term])


TERMS = [
    *ROWWISE,
    "bs(x, df=5)",
    "ns(log(x), 3):z",
    "ns(x, 2) * C(g, Sum)",
    "C(x > 2, Sum):z",
    "i(t, x, ref=2)",
]


@pytest.mark.parametrize("term", TERMS)
def test_effects_are_the_slopes_of_predictions(term):
    fit, step = fr.logit(f"y ~ {term}", DATA), 1e-7
    for name in {"x", "z"} & set(fit.spec.variables) - ({"x"} if "> 2" in term else set()):
        up, down = (fit.predict(DATA | {name: DATA[name] + change}) for change in (step, -step))
        slope = fit.marginal_effects(variables=[name])["estimate"]
        assert_allclose(slope, np.mean(up - down) / (2 * step), 1e-5)


@pytest.mark.parametrize("term", TERMS)
def test_one_row_and_a_saved_fit_predict_as_the_fit_does(term, tmp_path):
    fit, new = fr.logit(f"y ~ {term}", DATA), pd.DataFrame(DATA)[:8].assign(x=np.linspace(0.5, 4, 8))
    fit.save(tmp_path / "fit.json")
    loaded, expected = fr.load(tmp_path / "fit.json", DATA), fit.predict(new)
    assert_array_equal(loaded.predict(new), expected)
    assert_allclose([loaded.predict(row)[0] for row in new.to_dict("records")], expected, 1e-12)
    assert_allclose(loaded.marginal_effects()["estimate"], fit.marginal_effects()["estimate"])


@pytest.mark.parametrize("extra", ["", " + g"])
def test_a_gap_in_the_branch_not_taken_drops_no_row(extra):
    working = z > 0
    wage = np.where(working & (np.arange(N) != working.argmax()), x, np.nan)
    fit = fr.ols(f"y ~ ifelse(working, wage, 0){extra}", DATA | {"working": working, "wage": wage})
    assert fit.ndropped == 1
    assert_allclose(fit.predict(DATA | {"working": working, "wage": wage}), fit.align(fit.fittedvalues))
    effects = fit.marginal_effects(variables=["wage", "working"])["estimate"]
    assert_allclose(
        effects, [fit.params[1] * working[fit.rows].mean(), np.nan]
    )  # the idle have no wage to earn
    assert_allclose(fit.params, fr.ols(f"y ~ v{extra}", DATA | {"v": np.where(working, wage, 0)}).params)


@pytest.mark.parametrize("holder", [list, np.array, pd.Series, pd.Categorical])
def test_a_response_of_two_labels(holder, tmp_path):
    labels = holder(np.where(DATA["y"], "yes", "no").tolist())
    data, expected = DATA | {"y": labels}, fr.logit("y ~ x", DATA)
    fits = [fr.logit(x, labels), fr.logit(x, "y", data=data), fr.logit("y ~ x", data)]
    fits[-1].save(tmp_path / "fit.json")
    for fit in *fits, fr.load(tmp_path / "fit.json", data), fr.stream.logit("y ~ x", [data]):
        assert_allclose(fit.params, expected.params)
        assert "1 where y = yes, and 0 where it is no" in fit.summary().to_text()
    for fit in fits[1:]:
        assert_allclose(
            fit.marginal_effects(by="g")["estimate"], expected.marginal_effects(by="g")["estimate"]
        )


def test_the_second_declared_level_is_1_and_a_missing_one_is_dropped():
    y = pd.Categorical.from_codes(np.append(-1, DATA["y"][1:].astype(int)), [2, 1])
    fit = fr.probit("y ~ x", DATA | {"y": y})
    assert (fit.spec.outcomes, fit.ndropped) == ((2, 1), 1)
    assert_allclose(fit.params, fr.probit(x[1:], DATA["y"][1:]).params)


def test_a_response_of_other_labels_is_refused():
    with pytest.raises(fr.DataError, match=r"two levels, but holds 'a', 'b', 'c'.*I\(g == 'c'\)"):
        fr.logit("g ~ x", DATA)
    chunks = [DATA | {"y": np.where(DATA["y"], "yes", other)} for other in ("no", "zero")]
    with pytest.raises(fr.DataError, match="in some chunks"):
        fr.stream.logit("y ~ x", chunks)


@pytest.mark.parametrize(
    ("right", "advice"),
    [
        ("i.g", "write C(g)"),
        ("ib2.t", "write C(t, ref=2)"),
        ("c.x", "write x,"),
        ("c.x#c.x", "I(x**2)"),
        ("x##z", "write x*z"),
        ("L.x", "write lag(x)"),
        ("F2.x", "write lead(x, 2)"),
        ("D.x", "write diff(x)"),
        ("l(x, 1)", "write lag(x, 1)"),
        ("lag(x, 1:3)", "lag(x, 1) + lag(x, 2)"),
        ("as.factor(g)", "write C(g)"),
        ("relevel(g, 'b')", 'C(g, ref="b")'),
        ("cbind(x, z)", "counts="),
        ("s(x)", "ns(x, df=4)"),
        ("I(g %in% c('a', 'b'))", 'I(g == "a" | g == "b")'),
        ("d$x", "name the column alone"),
        ("max(x, 0)", "pmax(a, b)"),
        ("sinh(x)", "compute it in the data"),
        ("x + (1 | g)", "y ~ x | g"),
        ("x, robust", "vcov="),
        ("x z", "join terms with +"),
        ("C(g, Helmert)", "C(g, Sum)"),
        ("bs(x, df=2)", "from 3 to"),
        ("ifelse(x > 2, 1)", "three arguments"),
    ],
)
def test_a_habit_from_elsewhere_gets_our_spelling(right, advice):
    with pytest.raises(fr.FormulaError) as error:
        fr.ols(f"y ~ {right}", DATA)
    assert advice in str(error.value).splitlines()[0]


@pytest.mark.parametrize(
    ("typed", "meant"),
    [("Educ", "educ"), ("education", "educ"), ("expr", "exper"), ("tenrue", "tenure"), ("age", None),
     ("1/tenure", None), ("log(wage)", None), ("sex", None)],
)  # fmt: skip
def test_only_a_likely_name_is_suggested(typed, meant):
    with pytest.raises(fr.DataError) as error:
        fr.ols("lwage ~ educ", WAGES, weights=typed)
    assert str(error.value).partition("did you mean ")[2] == (f"{meant!r}?" if meant else "")


def test_a_linear_probability_model_and_a_batch_take_two_labels():
    data = DATA | {"y": np.where(DATA["y"], "yes", "no")}
    assert_allclose(fr.lpm("y ~ x", data).params, fr.lpm("y ~ x", DATA).params)
    assert_allclose(
        fr.batch.logit("y ~ x", data, by="g").params, fr.batch.logit("y ~ x", DATA, by="g").params
    )


@pytest.mark.parametrize("term", ["scale(x)", "center(x)", "poly(x, 2)", "ns(x, 3)"])
def test_a_rolling_window_learns_nothing_from_later_rows(term):
    with pytest.raises(fr.FormulaError, match="learns from all the rows"):
        fr.batch.rolling(f"y ~ {term}", DATA, window=50)


@pytest.mark.parametrize("term", ["C(t, Sum)", "i(t, ref=3)"])
def test_a_group_that_lacks_a_level_has_no_contrast_that_needs_it(term):
    data = pd.DataFrame(DATA).query("g != 'a' or t != 3")
    batch = fr.batch.ols(f"y ~ {term} + x", data, by="g")
    assert np.isnan(batch.params[0, :4]).all()
    assert_allclose(batch.params[0, 4], fr.ols("y ~ C(t) + x", data.query("g == 'a'")).params["x"])
    assert_allclose(batch.params[1], fr.ols(f"y ~ {term} + x", data.query("g == 'b'")).params)
