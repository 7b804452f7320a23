"""What logit has, for every family: counts, offsets, streams, saved fits, tests and output."""

import io
import pickle

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose, assert_array_equal
from support import assert_same_fit

import fastreg as fr

FAMILIES = {
    "cloglog": {"family": "binomial", "link": "cloglog"},
    "poisson": {"family": "poisson"},
    "negbin": {"family": "negbin"},
    "fixed theta": {"family": "negbin", "theta": 3},
    "gamma": {"family": "gamma", "link": "identity"},
    "gaussian": {"family": "gaussian", "link": "log"},
    "tweedie": {"family": "tweedie", "power": 1.3},
}
STATISTICS = "nobs", "deviance", "null_deviance", "pearson_chi2", "scale", "llf", "llnull", "aic"
FORMULA = "y ~ x + g + offset(log(e))"
every_family = pytest.mark.parametrize("name", FAMILIES)


def frame(name, n=300):
    rng = np.random.default_rng(0)
    data = pd.DataFrame({"x": rng.normal(size=n), "g": rng.choice(list("abc"), n), "e": rng.uniform(1, 2, n)})
    amount = data["e"] * np.exp(0.5 + 0.3 * data["x"]) * rng.gamma(3, 1 / 3, n)
    y = amount + 2 if name == "gamma" else amount > 2 if name == "cloglog" else rng.poisson(amount)
    return data.assign(y=y, c=np.arange(n) % 4, firm=np.arange(n) % 23)


def assert_same_model(found, expected):
    assert_same_fit(found, expected, 1e-8)
    assert_allclose(*([getattr(fit, key) for key in STATISTICS] for fit in (found, expected)), 1e-8)


@every_family
@pytest.mark.parametrize("options", [{}, {"vcov": "HC3"}, {"cluster": "firm"}, {"vcov": "HAC"}])
def test_counts_equal_the_repeated_rows(name, options):
    data, options = frame(name), FAMILIES[name] | options
    fit, repeated = fr.glm(FORMULA, data, counts="c", **options), data.loc[data.index.repeat(data["c"])]
    expected = fr.glm(FORMULA, repeated, **options)
    assert_same_model(fit, expected)
    assert_allclose(fit.marginal_effects()["std_error"], expected.marginal_effects()["std_error"], 1e-8)


@every_family
@pytest.mark.parametrize("options", [{}, {"cluster": "firm", "weights": "e"}])
def test_a_stream_equals_the_whole(name, options):
    data, options = frame(name), FAMILIES[name] | options | {"offset": "o"}
    data["o"] = np.where(data.index == 7, np.nan, data["c"] / 10)
    streamed = fr.stream.glm(FORMULA, [data[:100], data[100:]], **options)
    assert_same_model(streamed, fr.glm(FORMULA, data, **options))
    assert streamed.ndropped == 1


def test_dask():
    dd = pytest.importorskip("dask.dataframe")
    data = frame("negbin")
    parts = dd.from_pandas(data, npartitions=2)
    assert_same_model(fr.negbin("y ~ x", parts, exposure="e"), fr.negbin("y ~ x", data, exposure="e"))
    assert_same_fit(
        fr.poisson(parts[["x"]], parts["y"], exposure=parts["e"]), fr.poisson("y ~ x", data, exposure="e")
    )


@every_family
def test_a_saved_fit_is_whole(name):
    data, file = frame(name), io.StringIO()
    fit = fr.glm(FORMULA, data, offset="x", **FAMILIES[name])
    fit.save(file)
    loaded, attached = (fr.load(io.StringIO(file.getvalue()), rows) for rows in (None, data))
    for copy in loaded, attached, pickle.loads(pickle.dumps(fit)):
        assert type(copy) is type(fit)
        assert_same_model(copy, fit)
        assert str(copy.summary()) == str(fit.summary())
        assert_array_equal(
            copy.predict(data, "confidence")["conf_low"], fit.predict(data, "confidence")["conf_low"]
        )
    assert_array_equal(attached.resid_deviance, fit.resid_deviance)


@every_family
def test_marginal_effects_are_differences_of_predictions(name):
    data = frame(name)
    fit = fr.glm("y ~ x * g + offset(log(e))", data, **FAMILIES[name])

    def mean(**changes):
        return fit.predict(data.assign(**changes)).mean()

    slope = (mean(x=data["x"] + 1e-5) - mean(x=data["x"] - 1e-5)) / 2e-5
    assert_allclose(
        fit.marginal_effects()["estimate"],
        [slope, mean(g="b") - mean(g="a"), mean(g="c") - mean(g="a")],
        1e-7,
    )
    simple = fr.glm("y ~ x + offset(log(e))", data, **FAMILIES[name])
    centre = {"x": data["x"].mean() + np.array([-1e-5, 1e-5]), "e": np.exp(np.log(data["e"]).mean())}
    assert_allclose(simple.marginal_effects("mean")["estimate"], np.diff(simple.predict(centre)) / 2e-5, 1e-7)


def test_three_ways_to_give_an_offset():
    data = frame("poisson").assign(o=lambda d: np.log(d["e"]))
    peer = sm.GLM(data["y"], sm.add_constant(data["x"]), sm.families.Poisson(), exposure=data["e"]).fit(
        tol=1e-13
    )
    new = pd.DataFrame({"x": [0, 1, 1], "e": [1, 10, np.nan]}).assign(o=lambda d: np.log(d["e"]))
    expected = new["e"] * np.exp(peer.params["const"] + peer.params["x"] * new["x"])
    for formula, options in [
        ("y ~ x + offset(log(e))", {}),
        ("y ~ offset(o) + x", {}),
        ("y ~ x", {"exposure": "e"}),
        ("y ~ x", {"offset": "o"}),
        ("y ~ x + offset(-o)", {"offset": "o", "exposure": "e"}),
    ]:
        fit = fr.poisson(formula, data, vcov="classical", **options)
        assert_same_fit(fit, peer)
        assert_allclose([fit.predict(), fit.fittedvalues], [peer.mu] * 2)
        assert_allclose(fit.predict(new), expected)
        assert_allclose(fit.predict({"x": 1, "e": 10, "o": np.log(10)}), expected[1])
        with pytest.raises(fr.DataError, match=r"no column '[eo]'"):
            fit.predict(new[["x"]])


def test_an_offset_that_was_an_array_is_asked_for():
    data = frame("poisson")
    fit = fr.poisson(data[["x"]], data["y"], exposure=data["e"].to_numpy())
    with pytest.raises(fr.DataError, match="pass exposure="):
        fit.predict(data[["x"]])
    assert_allclose(fit.predict(data[["x"]], exposure=1) * data["e"], fit.fittedvalues)
    assert np.isnan(fit.predict(data[["x"]][:2], exposure=[0, -1])).all()
    with pytest.raises(TypeError, match="given offset="):
        fit.predict(data[["x"]], offset=0)


@pytest.mark.parametrize("n", [300, 30_000])
@pytest.mark.parametrize(
    ("column", "value", "options", "message"),
    [
        (
            "y",
            -1,
            {"family": "poisson"},
            "'y' of the poisson family must be 0 or more, but it is -1 in row 270",
        ),
        ("y", 0, {"family": "gamma"}, "must be positive, but it is 0 in row 270"),
        ("y", np.inf, {"family": "tweedie"}, "'y' is infinite in row 270"),
        ("x", np.inf, {"family": "negbin"}, "'x' is infinite in row 270"),
        ("e", 0, {"family": "poisson", "exposure": "e"}, "exposure must be positive, but row 270"),
        ("e", -2, {"family": "negbin", "exposure": "e"}, "exposure must be positive, but row 270"),
        ("e", -np.inf, {"family": "gamma", "offset": "e"}, "'offset' is infinite in row 270"),
    ],
)
def test_a_bad_value_is_located(column, value, options, message, n):
    data = frame("gamma", n)
    data.loc[270, column] = value
    with pytest.raises(fr.DataError, match=message):
        fr.glm("y ~ x", data, **options)
    with pytest.raises(fr.DataError, match="in chunk 1.*" + message.replace("270", "70")):
        fr.stream.glm("y ~ x", [data[:200], data[200:]], **options)
    data.loc[270, column] = np.nan
    assert_same_fit(fr.glm("y ~ x", data, **options), fr.glm("y ~ x", data.drop(270), **options))


@pytest.mark.parametrize("name", ["cloglog", "poisson", "gaussian"])
@pytest.mark.parametrize("value", [0, -1])
def test_an_offset_with_no_logarithm(name, value):
    data = frame(name, 30_000)
    data.loc[270, "e"] = value
    with pytest.raises(fr.DataError, match=r"'offset' is .* in row 270"):
        fr.glm(FORMULA, data, **FAMILIES[name])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"family": "poison"}, "did you mean 'poisson'"),
        ({"family": "poisson", "link": "logit"}, "'log' or 'identity' or 'sqrt'"),
        ({"family": "tweedie", "power": 2}, "between 1 and 2"),
        ({"family": "negbin", "theta": 0}, "positive number"),
        ({"family": "poisson", "theta": 1}, "goes with"),
        ({"family": "gamma", "power": 1.5}, "goes with"),
        ({"family": "poisson", "firth": True}, "binomial"),
        ({"family": "poisson", "link": "sqrt", "exposure": "e"}, "pass offset="),
    ],
)
def test_keywords_that_do_not_go_together(options, message):
    with pytest.raises(ValueError, match=message):
        fr.glm("y ~ x", frame("poisson"), **options)


def test_an_offset_is_never_ignored():
    data = frame("poisson")
    for refuses in fr.ols, fr.lpm, lambda *call: fr.stream.ols(call[0], [call[1]]):
        with pytest.raises(fr.FormulaError, match="does not take"):
            refuses(FORMULA, data)
    for formula in "y ~ x:offset(e)", "y ~ x - offset(e)", "y ~ x + offset(2)":
        with pytest.raises(fr.FormulaError, match="offset"):
            fr.poisson(formula, data)


def test_the_default_covariances():
    data = frame("poisson")
    for family, weights, kind in [
        ("poisson", None, "HC1"),
        ("negbin", None, "classical"),
        ("negbin", "e", "HC1"),
        ("gaussian", "e", "classical"),
    ]:
        assert fr.glm("y ~ x", data, family=family, weights=weights).covariance.kind == kind
    fit, linear = fr.glm("y ~ x", data, weights="e"), fr.ols("y ~ x", data, weights="e")
    assert_same_fit(fit, linear)
    assert_allclose([*fit.pvalues, fit.aic], [*linear.pvalues, linear.aic])


def test_the_binomial_family_is_logit_by_default():
    data = frame("cloglog")
    fit = fr.glm(FORMULA, data, family="binomial")
    assert type(fit) is fr.LogitFit
    assert_same_fit(
        fit, sm.Logit(data["y"], fr.design_matrix(FORMULA, data)[0], offset=np.log(data["e"])).fit(disp=0)
    )


def test_firth_s_penalty_under_the_cloglog_link():
    x = np.arange(8.0)
    Z, y = sm.add_constant(x), x > 3

    def penalised(beta):
        hazard = np.exp(Z @ beta)
        loglik = np.where(y, np.log(-np.expm1(-hazard)), -hazard).sum()
        return loglik + np.linalg.slogdet(Z.T * (hazard**2 / np.expm1(hazard)) @ Z)[1] / 2

    with pytest.raises(fr.SeparationError):
        fr.glm(x, y, family="binomial", link="cloglog")
    beta = fr.glm(x, y, family="binomial", link="cloglog", firth=True).params[:]
    assert_allclose([penalised(beta + h) - penalised(beta - h) for h in 1e-6 * np.eye(2)], 0, atol=1e-12)


def test_a_summary_shows_rate_ratios_and_the_test_that_the_errors_allow():
    data = frame("poisson")
    fit = fr.poisson(FORMULA, data)
    assert_allclose(np.log(fit.rate_ratios()["conf_low"]), fit.conf_int()[:, 0])
    text = str(fit.summary())
    assert all(part in text for part in ("Rate ratio", "Wald", "Offset: log(e)", "Null deviance"))
    assert "LR statistic" in str(fr.poisson(FORMULA, data, vcov="classical").summary())
    assert max(map(len, text.splitlines())) <= 80
    with pytest.raises(ValueError, match="no ratio"):
        fr.poisson("y ~ x", data, link="sqrt").rate_ratios()


@every_family
def test_the_chow_test_is_that_of_the_interactions(name):
    data, options = frame(name).assign(h=np.arange(300) % 2), dict(FAMILIES[name])
    small, big = (fr.glm(f"y ~ {terms} + offset(log(e))", data, **options) for terms in ("x", "x * h"))
    found = fr.chow("y ~ x + offset(log(e))", data, by="h", model=options.pop("family"), **options)
    if name in ("gamma", "gaussian", "tweedie"):
        expected = big.f_test("h = 0, x:h = 0")
    else:
        expected = big.wald_test("h = 0, x:h = 0") if name == "poisson" else fr.lr_test(small, big)
    assert_allclose(found.pvalue, expected.pvalue, 1e-7)


def test_plots_hold_the_exposure():
    pyplot = pytest.importorskip("matplotlib.pyplot")
    data = frame("poisson")
    fit, same = (
        fr.poisson("y ~ x", data, exposure=data["e"].to_numpy()),
        fr.poisson("y ~ x + offset(log(e))", data),
    )
    for model, at, exposure in (fit, None, data["e"].mean()), (fit, {"exposure": 3}, 3), (same, {"e": 3}, 3):
        x, y = fr.plot.curve(model, "x", at=at).lines[-1].get_data()
        assert_allclose(y, exposure * np.exp(fit.params[0] + fit.params[1] * x))
    assert fit.plot().flat[0].get_ylabel() == "Pearson residual"
    pyplot.close("all")


def test_the_scikit_learn_regressor():
    linear_model = pytest.importorskip("sklearn.linear_model")
    data = frame("poisson")
    X, y, e = data[["x", "c"]], data["y"], data["e"].to_numpy()
    for family, power in ("poisson", 1), ("tweedie", 1.5):
        peer = linear_model.TweedieRegressor(power=power, alpha=0, solver="newton-cholesky", tol=1e-12)
        assert_allclose(fr.sklearn.GLM(family=family).fit(X, y, e).predict(X), peer.fit(X, y, e).predict(X))
    model = fr.sklearn.GLM(family="negbin").fit(X, y, exposure=e)
    assert_allclose(model.predict(X, exposure=e), fr.negbin(X, y, exposure=e).fittedvalues)
    with pytest.raises(fr.DataError, match="pass exposure="):
        model.predict(X)


@every_family
def test_nested_fits(name):
    data = frame(name)
    small, big = (fr.glm(formula, data, **FAMILIES[name]) for formula in ("y ~ x + offset(log(e))", FORMULA))
    wald = big.f_test("g").pvalue
    assert_allclose(big.anova()["p_value"][1], wald)
    assert_allclose([fr.anova(small, big).pvalue, fr.lr_test(small, big).pvalue], wald, atol=0.1)
    with pytest.raises(fr.DataError, match="different offsets"):
        fr.anova(fr.glm("y ~ x", data, **FAMILIES[name]), big)


@every_family
def test_small_arrays_give_what_a_formula_gives(name):
    data = frame(name).assign(alone=lambda d: d.index == d["y"].idxmax())
    for columns in ["x", "e"], ["x", "alone"] if name == "poisson" else ["x"]:
        fit = fr.glm(data[columns].to_numpy(float), data["y"].to_numpy(), **FAMILIES[name])
        expected = fr.glm("y ~ " + " + ".join(columns), data, **FAMILIES[name])
        assert (type(fit), fit.covariance.kind) == (type(expected), expected.covariance.kind)
        assert_same_model(fit, expected)
        assert_allclose(fit.cov_params(), expected.cov_params(), 1e-8)


def test_an_interval_under_the_inverse_link_stays_positive():
    fit = fr.glm("e ~ x", frame("gamma"), family="gamma", link="inverse")
    table = fit.predict({"x": np.array([1e4, -1e4]) * np.sign(fit.params["x"])}, "confidence")
    assert 0 < table["conf_low"][0] < table["estimate"][0] < table["conf_high"][0] == np.inf
    assert np.isnan([table["conf_low"][1], table["conf_high"][1]]).all()


def test_a_fit_with_no_degree_of_freedom_has_no_model_test():
    assert np.isnan(fr.glm([0, 1], [1, 3], family="gamma").llr_pvalue)


@pytest.mark.parametrize(
    "own", [{"family": "negbin", "theta": 2}, {"family": "tweedie", "power": 1.2}], ids=["theta", "power"]
)
def test_fits_with_different_variances_are_not_nested(own):
    data = {"x": np.arange(12), "y": np.arange(12) % 5}
    with pytest.raises(fr.DataError, match="different links, powers or values of theta"):
        fr.anova(fr.glm("y ~ 1", data, **own), fr.glm("y ~ x", data, family=own["family"]))
