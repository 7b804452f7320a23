"""Two-stage least squares: estimates, covariances and what a fit can do."""

import pickle

import mpmath
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import fastreg as fr
from tests.support import dataset, from_r

CARD, PANEL = dataset("card"), dataset("wagepan")
ONE = "lwage ~ exper + expersq + black + south + [educ ~ nearc2 + nearc4]"
THREE = "lwage ~ black + south | educ + exper + expersq ~ nearc2 + nearc4 + age + I(age**2)"
WITHIN = "lwage ~ married + [union ~ manuf + trad + occ1] | nr + year"


def values(named):
    return list(named.values())


def simulated(n, seed=0, strength=1.0):
    rng = np.random.default_rng(seed)
    x, z1, z2, z3, u, v, e = rng.normal(size=(7, n))
    p, q = strength * (z1 + z2) + x + u, z2 - z3 + v
    data = {"x": x, "z1": z1, "z2": z2, "z3": z3, "p": p, "q": q, "y": 1 + x + 2 * p - q + u + e}
    return data | {"g": rng.integers(0, 12, n), "h": rng.integers(0, 5, n), "w": rng.integers(0, 4, n)}


@pytest.mark.parametrize(
    ("case", "formula", "keywords"),
    [
        ("one", ONE, {}),
        ("weighted", ONE, {"weights": "weight"}),
        ("HC1", ONE, {"vcov": "HC1"}),
        ("three", THREE, {}),
    ],
)
def test_estimates_equal_ivreg(case, formula, keywords):
    fit, expected = fr.iv(formula, CARD, **keywords), from_r("instruments")[case]
    assert_allclose([fit.params, fit.bse], [values(expected["params"]), values(expected["bse"])], rtol=1e-8)
    statistics = "rsquared", "rsquared_adj", "fvalue"
    assert_allclose(
        [getattr(fit, key) for key in statistics], [expected[key] for key in statistics], rtol=1e-8
    )


@pytest.mark.parametrize("vcov", ["HC2", "HC3", "HAC"])
def test_other_covariances_equal_estimatr_and_sandwich(vcov):
    fit = fr.iv(ONE, CARD, vcov=vcov, lags=4 if vcov == "HAC" else None)
    assert_allclose(fit.bse, values(from_r("instruments")[vcov]), rtol=1e-8)


@pytest.mark.parametrize(
    ("case", "keywords"),
    [
        ("classical", {}),
        ("HC1", {"vcov": "HC1"}),
        ("cluster", {"cluster": "nr"}),
        ("two_way", {"cluster": ["nr", "exper"]}),
        ("HAC", {"vcov": "HAC", "unit": "nr", "time": "year"}),
        ("DK", {"vcov": "DK", "time": "year"}),
        ("weighted", {"cluster": "nr", "weights": "hours"}),
    ],
)
def test_absorbed_effects_equal_fixest(case, keywords):
    fit, expected = fr.iv(WITHIN, PANEL, **keywords), from_r("instruments")["panel"][case]
    for key in "params", "bse", "pvalues":
        assert_allclose(
            getattr(fit, key),
            values(expected[key]) if isinstance(expected[key], dict) else expected[key],
            1e-7,
        )
    assert_allclose(fit.first_stage()["statistic"], expected["first"], rtol=1e-7)


def test_the_spellings_and_arrays_agree():
    d = simulated(200)
    fit = fr.iv("y ~ x + [p + q ~ z1 + z2 + z3] | g", d, vcov="HC1")
    Z, P = np.column_stack([d["z1"], d["z2"], d["z3"]]), np.column_stack([d["p"], d["q"]])
    for other in (
        fr.iv("y ~ x | g | p + q ~ z1 + z2 + z3", d, vcov="HC1"),
        fr.iv("y ~ x | p + q ~ z1 + z2 + z3", d, vcov="HC1", absorb="g"),
        fr.iv(d["x"], d["y"], endog=P, instruments=Z, vcov="HC1", absorb=d["g"]),
        fr.iv(d["x"], "y", data=d, endog=["p", "q"], instruments=["z1", "z2", "z3"], vcov="HC1", absorb="g"),
    ):
        assert_allclose([other.params, other.bse], [fit.params, fit.bse], rtol=1e-12)
    assert (fit.names, fit.endogenous, fit.instruments) == (["x", "p", "q"], ["p", "q"], ["z1", "z2", "z3"])


def test_one_instrument_gives_the_wald_ratio():
    d = simulated(50)
    fit = fr.iv(None, d["y"], endog=d["p"], instruments=d["z1"])
    assert fit.names == ["Intercept", "endog1"]
    assert_allclose(fit.params[1], np.cov(d["y"], d["z1"])[0, 1] / np.cov(d["p"], d["z1"])[0, 1])
    through_zero = fr.iv("y ~ 0 + [p ~ z1]", d)
    assert_allclose(through_zero.params, d["y"] @ d["z1"] / (d["p"] @ d["z1"]))
    assert_allclose(fit.predict([2.0]), fit.params @ [1, 2])


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("vcov", ["classical", "HC1", "HC3"])
def test_absorbing_equals_the_dummies(seed, vcov):
    d = simulated(150, seed)
    d["z2"][:5] = np.nan
    keywords = {"vcov": vcov, "weights": "w"}
    fit = fr.iv("y ~ x + [p + q ~ z1 + z2 + z3] | g + h", d, **keywords)
    dummies = fr.iv("y ~ x + C(g) + C(h) + [p + q ~ z1 + z2 + z3]", d, **keywords)
    assert_allclose([fit.params, fit.bse], [dummies.params[fit.names], dummies.bse[fit.names]], rtol=1e-9)
    assert_allclose([fit.resid, fit.fittedvalues], [dummies.resid, dummies.fittedvalues], atol=1e-10)
    assert_allclose([fit.rsquared, fit.ndropped], [dummies.rsquared, 5])
    assert_allclose(fit.predict(d), dummies.predict(d), atol=1e-10)
    assert_allclose(fit.first_stage()["conditional_f"], dummies.first_stage()["conditional_f"])
    assert_allclose(fit.overid_test().statistic, dummies.overid_test().statistic)


def test_a_singleton_is_dropped_and_still_predicted():
    d = simulated(60)
    d["g"][0] = 99
    fit = fr.iv("y ~ x + [p ~ z1] | g", d)
    assert fit.dropped["singleton"] >= 1
    assert_allclose(fit.predict(d)[0], d["y"][0])


@pytest.mark.parametrize(
    "keywords", [{}, {"vcov": "HC1"}, {"vcov": "HC3"}, {"vcov": "HAC"}, {"cluster": "g"}]
)
def test_counts_equal_repeated_rows(keywords):
    d = simulated(120)
    fit = fr.iv("y ~ x + [p ~ z1 + z2]", d, counts="w", **keywords)
    long = fr.iv(
        "y ~ x + [p ~ z1 + z2]", {name: np.repeat(own, d["w"]) for name, own in d.items()}, **keywords
    )
    assert_allclose([fit.params, fit.bse], [long.params, long.bse], rtol=1e-10)
    assert_allclose(fit.overid_test().statistic, long.overid_test().statistic)
    assert_allclose(fit.first_stage()["statistic"], long.first_stage()["statistic"])


def exact_fit(X, Z, y):
    """The coefficients and classical errors, in 80 digits."""
    with mpmath.workdps(80):
        X, Z, y = (mpmath.matrix(own.tolist()) for own in (X, Z, y))
        cross = Z.T * X
        first = (Z.T * Z) ** -1 * cross
        bread = (cross.T * first) ** -1
        params = bread * (first.T * (Z.T * y))
        scale = mpmath.norm(y - X * params) ** 2 / (X.rows - X.cols)
        return [[float(b) for b in params], [float(mpmath.sqrt(scale * bread[j, j])) for j in range(X.cols)]]


@pytest.mark.parametrize("hard", ["polynomial", "offset", "irrelevant"])
def test_hard_designs_keep_ten_digits(hard, monkeypatch):
    n, repeats = 100, 300
    d = simulated(n)
    x, z, p, y = d["x"], d["z1"], d["p"], d["y"]
    W = np.vander(10 + x, 6 if hard == "polynomial" else 2, increasing=True)
    if hard == "offset":
        z, p, y = z + 1e9, p + 1e10, y + 1e12
    if hard == "irrelevant":  # It explains a millionth of p.
        z = fr.ols(np.column_stack([x, p]), z).resid + 1e-6 * p
    params, errors = exact_fit(np.column_stack([W, p]), np.column_stack([W, z]), y)
    fit = fr.iv(W[:, 1:], y, endog=p, instruments=z)
    assert_allclose([fit.params, fit.bse], [params, errors], rtol=1e-12)
    # Many rows are first summed in float64.
    W, y, p, z = (np.repeat(own, repeats, axis=0) for own in (W, y, p, z))
    assert_allclose(fr.iv(W[:, 1:], y, endog=p, instruments=z).params, params, rtol=1e-10)


@pytest.mark.parametrize("vcov", ["HC1", "HC3"])
@pytest.mark.parametrize("scale", [1e-100, 1e100])
def test_the_instruments_units_do_not_matter(vcov, scale):
    d = simulated(100)
    fit, scaled = (fr.iv("y ~ x + [p ~ z1 + z2]", own, vcov=vcov) for own in (d, d | {"z1": d["z1"] * scale}))
    assert_allclose([scaled.params, scaled.bse], [fit.params, fit.bse], rtol=1e-11)


def test_the_threads_change_no_bit():
    d = simulated(60_000)
    one, two = (fr.iv("y ~ x + [p + q ~ z1 + z2 + z3] | h", d, cluster="g", threads=n) for n in (1, 2))
    assert_array_equal([one.params, one.bse], [two.params, two.bse])


def test_an_instrument_that_is_another_plus_ten_is_named_and_not_counted():
    with pytest.warns(fr.CollinearityWarning, match="'more' is collinear with 'nearc4'"):
        fit = fr.iv(ONE.replace("]", " + more]"), CARD.assign(more=CARD.nearc4 + 10))
    plain = fr.iv(ONE, CARD)
    assert (fit.instruments, fit.overid_test().df) == (["nearc2", "nearc4"], 1)
    assert_allclose([fit.params, fit.bse], [plain.params, plain.bse])
    assert_allclose(fit.first_stage()["statistic"], plain.first_stage()["statistic"])
    assert "more" in str(fit.summary()).split("collinear")[-1]


@pytest.mark.parametrize(
    ("formula", "message"),
    [
        ("y ~ x + [p + q ~ z1]", "'p', 'q' need at least 2 excluded instruments, but there is only 'z1'"),
        ("y ~ x + [p + q ~ z1 + I(2 * z1)]", r"'I\(2 \* z1\)' is collinear with 'z1'"),
        ("y ~ x + [p ~ I(x + 1)]", "there are none: .* is collinear with 'x'"),
        ("y ~ x + [p ~ I(g / 7)] | g + h", "is constant, or is absorbed"),
        ("y ~ x + [p ~ orthogonal]", "'orthogonal' do not identify 'p'"),
    ],
)
def test_instruments_that_cannot_identify_are_refused(formula, message):
    d = simulated(80)
    with pytest.raises(fr.DataError, match=message):
        fr.iv(formula, d | {"orthogonal": fr.ols("z1 ~ x + p", d).resid})


def test_a_collinear_regressor_needs_no_instrument():
    d = simulated(80)
    with pytest.warns(fr.CollinearityWarning, match="twice"):
        fit = fr.iv("y ~ x + [p + twice ~ z1]", d | {"twice": 2 * d["p"] + d["x"]}, vcov="HC1")
    plain = fr.iv("y ~ x + [p ~ z1]", d, vcov="HC1")
    assert_allclose([fit.params, fit.bse], [[*plain.params, np.nan], [*plain.bse, np.nan]])
    assert_allclose(fit.first_stage()["statistic"], [*plain.first_stage()["statistic"], np.nan])
    assert np.isnan(fit.predict({"x": [0], "p": [1], "twice": [0]})).all()


def test_an_instrument_that_one_cluster_has_gives_no_clustered_error():
    d = simulated(300)
    fit = fr.iv("y ~ x + [I(p + 3 * (g == 0)) ~ I(g == 0)]", d, cluster="g")
    assert np.isnan(fit.bse[-1])
    assert np.isnan(fit.first_stage()["statistic"][0])


def test_predictions_and_effects_need_no_instruments():
    fit = fr.iv("lwage ~ black + [educ + educ:black ~ nearc4 + nearc4:black]", CARD, vcov="HC1")
    b, V, share = fit.params, fit.cov_params(), CARD.black.mean()
    row = np.array([1, 1, 12, 12])
    table = fit.predict({"black": [1], "educ": [12]}, "confidence")
    assert_allclose([table["estimate"][0], table["std_error"][0]], [row @ b, np.sqrt(row @ V @ row)])
    assert_allclose(fit.resid, CARD.lwage - fit.predict(CARD[["black", "educ"]]), atol=1e-12)
    effects, gradient = fit.marginal_effects(), np.array([0, 0, 1, share])
    assert list(effects["term"]) == ["black", "educ"]
    assert_allclose(
        [effects["estimate"][1], effects["std_error"][1]], [gradient @ b, np.sqrt(gradient @ V @ gradient)]
    )
    assert_allclose(fit.f_test("educ = 0").statistic, fit.tvalues["educ"] ** 2)
    assert_allclose(fit.anova()["statistic"][2], fit.tvalues[3] ** 2)


@pytest.mark.parametrize(
    "use",
    [
        lambda fit: fit.llf,
        lambda fit: fit.aic,
        lambda fit: fit.influence(),
        lambda fit: fit.anova(1),
        lambda fit: fit.scale_conf_int(),
        lambda fit: fit.predict(CARD, "prediction"),
        lambda fit: fr.lr_test(fr.ols("lwage ~ educ", CARD), fit),
        lambda fit: fr.anova(fr.iv("lwage ~ [educ ~ nearc2 + nearc4]", CARD), fit),
        fr.diagnostics.breusch_pagan,
        fr.diagnostics.durbin_watson,
        fr.diagnostics.reset,
    ],
)
def test_what_does_not_apply_is_refused(use):
    with pytest.raises((fr.DataError, AttributeError), match="instruments"):
        use(fr.iv(ONE, CARD))


def test_summaries_and_comparisons_show_the_first_stage():
    fit = fr.iv(ONE, CARD, vcov="HC1")
    text, first = " ".join(str(fit.summary()).split()), f"{fit.first_stage()['statistic'][0]:.2f}"
    assert "Instruments for educ: nearc2, nearc4." in text
    assert first in text
    assert "AIC" not in text
    table = str(fr.compare([fr.ols("lwage ~ educ", CARD), fit], stats=["aic", "first_stage_f"]))
    assert first in table
    assert "First-stage F" in str(fr.compare([fit]))


@pytest.mark.parametrize("formula", [WITHIN, "lwage ~ married + [union ~ manuf + trad]"])
def test_a_saved_fit_keeps_its_tests(formula, tmp_path):
    fit = fr.iv(formula, PANEL, cluster="nr")
    fit.save(tmp_path / "fit.json")
    with_rows = fr.load(tmp_path / "fit.json", PANEL)
    assert_allclose(with_rows.resid, fit.resid, atol=1e-12)
    for other in fr.load(tmp_path / "fit.json"), with_rows, pickle.loads(pickle.dumps(fit)):
        assert str(other.summary()) == str(fit.summary())
        assert_allclose(other.predict(PANEL[:9]), fit.predict(PANEL[:9]))
        assert_allclose(other.anderson_rubin(0.1)["conf_low"], fit.anderson_rubin(0.1)["conf_low"])
        assert_allclose(other.overid_test().pvalue, fit.overid_test().pvalue)
        assert_allclose(other.endogeneity_test().pvalue, fit.endogeneity_test().pvalue)


def test_a_saved_fit_from_arrays_gets_its_rows_back(tmp_path):
    d = simulated(40)
    columns = {"endog": d["p"], "instruments": d["z1"]}
    (fit := fr.iv(d["x"], d["y"], **columns)).save(tmp_path / "fit.json")
    assert_allclose(fr.load(tmp_path / "fit.json", (d["x"], d["y"]), **columns).resid, fit.resid)
    with pytest.raises(fr.DataError, match="not the data"):
        fr.load(tmp_path / "fit.json", (d["x"], d["y"]), endog=d["p"], instruments=d["z2"])


def test_a_changed_instrument_is_noticed():
    d = simulated(50)
    fit = fr.iv("y ~ x + [p ~ z1]", d, vcov="HC1")
    d["z1"][3] += 1
    with pytest.raises(fr.DataError, match="changed"):
        fit.first_stage()
    assert "Two-stage" in repr(fit)


@pytest.mark.parametrize("vcov", ["classical", "HC1"])
def test_chow_is_the_test_of_the_instrumented_interactions(vcov):
    test = fr.chow("lwage ~ exper + [educ ~ nearc4]", CARD, by="south", model="iv", vcov=vcov)
    full = fr.iv("lwage ~ exper*south + [educ + educ:south ~ nearc4 + nearc4:south]", CARD, vcov=vcov)
    expected = full.f_test("south = exper:south = south:educ = 0")
    assert_allclose([test.statistic, test.pvalue], [expected.statistic, expected.pvalue])
    own = fr.iv("lwage ~ exper + [educ ~ nearc4]", CARD[CARD.south == 1], vcov=vcov)
    assert_allclose([test.fits[1].params, test.fits[1].bse], [own.params, own.bse])
    assert "nearc4" not in str(test)
    slope = fr.chow("lwage ~ exper + [educ ~ nearc4]", CARD, by="south", model="iv", vcov=vcov, terms="educ")
    assert_allclose(slope.pvalue, full.pvalues["south:educ"])
