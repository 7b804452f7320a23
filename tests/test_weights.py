"""`weights=` leave each row one observation, and `counts=` repeat it."""

import io
import json
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from support import assert_same_fit, dataset, from_r, row

import fastreg as fr

MROZ = dataset("mroz").assign(
    w=lambda d: 1000.3 * (1 + d["age"] % 7) / 3, half=lambda d: d["inlf"] / 2 + (d["age"] % 3) / 4
)
TERMS = "educ + exper + kidslt6"
ERRORS = [{"vcov": kind} for kind in ("classical", "HC0", "HC1", "HC2", "HC3")] + [{"cluster": "g"}]
MODELS = ["ols", "lpm", "logit", "probit"]


def rows(n=120):
    rng = np.random.default_rng(n)
    x, z, g = rng.normal(size=n), rng.normal(size=n), rng.integers(0, 12, n)
    data = pd.DataFrame({"x": x, "z": z, "g": g, "f": rng.choice(list("abc"), n), "t": np.arange(n)})
    data["y"] = (x + rng.logistic(size=n) > 0) * 1.0
    return data.assign(c=rng.integers(0, 4, n), w=rng.uniform(0.2, 3, n), u=x * z + rng.normal(size=n))


DATA = rows()
REPEATED = DATA.loc[DATA.index.repeat(DATA["c"])].reset_index(drop=True)
FORMULA = "y ~ poly(x, 2) + z + f"


def model_test(fit):
    return (fit.fvalue, fit.f_pvalue) if hasattr(fit, "fvalue") else (fit.llr, fit.llr_pvalue)


def assert_same_results(found, expected):
    assert_same_fit(found, expected, 1e-7)
    assert (found.nobs, found.df_resid) == (expected.nobs, expected.df_resid)
    assert_allclose(found.pvalues, expected.pvalues, 1e-6)
    assert_allclose(model_test(found), model_test(expected), 1e-6)


def assert_same_table(found, expected, columns=("estimate", "std_error")):
    for name in columns:
        assert_allclose(found[name], expected[name], 1e-6, 1e-12)


@pytest.mark.parametrize("weights", [None, "w"])
@pytest.mark.parametrize("errors", [{}, *ERRORS, {"vcov": "HAC"}], ids=str)
@pytest.mark.parametrize("model", MODELS)
def test_counts_equal_repeated_rows(model, errors, weights):
    found = getattr(fr, model)(FORMULA, DATA, counts="c", weights=weights, **errors)
    expected = getattr(fr, model)(FORMULA, REPEATED, weights=weights, **errors)
    assert_same_results(found, expected)
    assert_allclose([found.llf, found.bic], [expected.llf, expected.bic], 1e-9)
    assert getattr(found, "n_outside", 0) == getattr(expected, "n_outside", 0)


@pytest.mark.parametrize("weights", [None, "w"])
@pytest.mark.parametrize("model", MODELS)
def test_what_follows_a_fit_with_counts_equals_that_of_repeated_rows(model, weights):
    found = getattr(fr, model)(FORMULA, DATA, counts="c", weights=weights)
    expected = getattr(fr, model)(FORMULA, REPEATED, weights=weights)
    for how in {}, {"at": "mean"}, {"by": "f"}:
        assert_same_table(found.marginal_effects(**how), expected.marginal_effects(**how))
    assert_same_table(*(fit.predict(DATA, interval="confidence") for fit in (found, expected)))
    counts, influence = DATA["c"].to_numpy()[found.rows], dict(found.influence())
    assert_same_table(
        {k: np.repeat(v, counts) for k, v in influence.items()}, expected.influence(), influence
    )
    if model == "ols":
        ours, theirs = (fit.predict(interval="prediction")["conf_low"] for fit in (found, expected))
        assert_allclose(np.repeat(ours, counts), theirs)


@pytest.mark.parametrize("errors", ERRORS, ids=str)
def test_counts_with_an_absorbed_factor(errors):
    found = fr.ols("u ~ x + z", DATA, absorb="g", counts="c", weights="w", **errors)
    assert_same_results(found, fr.ols("u ~ x + z", REPEATED, absorb="g", weights="w", **errors))


@pytest.mark.parametrize("weights", [None, "w"])
@pytest.mark.parametrize("name", [name for name in fr.diagnostics.__all__ if name != "vif"])
def test_diagnostics_with_counts(name, weights):
    test = getattr(fr.diagnostics, name)
    found = test(fr.ols("u ~ x + z", DATA, counts="c", weights=weights))
    expected = test(fr.ols("u ~ x + z", REPEATED, weights=weights))
    assert_allclose([found.statistic, found.pvalue], [expected.statistic, expected.pvalue], 1e-7)


@pytest.mark.parametrize("options", [{}, {"vcov": "HC3"}, {"terms": ["x"]}, {"weights": "w"}], ids=str)
@pytest.mark.parametrize("model", MODELS)
def test_chow_with_counts(model, options):
    found = fr.chow("y ~ x + z", DATA, by="f", model=model, counts="c", **options)
    expected = fr.chow("y ~ x + z", REPEATED, by="f", model=model, **options)
    assert (found.statistic, found.df) == (pytest.approx(expected.statistic, 1e-7), expected.df)


@pytest.mark.parametrize("time", [None, "t"])
def test_break_test_with_counts(time):
    found = fr.break_test("u ~ x", DATA, counts="c", weights="w", time=time)
    expected = fr.break_test("u ~ x", REPEATED, weights="w", time=time)
    assert_allclose(found.path["statistic"], expected.path["statistic"], 1e-8)


@pytest.mark.parametrize("errors", [{}, {"vcov": "HC3"}, {"cluster": "g"}, {"weights": "w"}], ids=str)
@pytest.mark.parametrize("model", ["ols", "logit"])
def test_counts_in_streams_and_on_dask(model, errors):
    import dask.dataframe as dd

    expected = getattr(fr, model)("y ~ x + z", REPEATED, **errors)
    streamed = getattr(fr.stream, model)("y ~ x + z", [DATA[:50], DATA[50:]], counts="c", **errors)
    assert_same_results(streamed, expected)
    assert_same_results(
        getattr(fr, model)("y ~ x + z", dd.from_pandas(DATA, 2), counts="c", **errors), expected
    )


def test_an_accumulator_keeps_counts_through_a_file():
    fr.stream.Accumulator("u ~ x + f").update(DATA[:50], counts="c").save(file := io.StringIO())
    total = fr.load(io.StringIO(file.getvalue())).update(DATA[50:], counts="c")
    assert_same_results(total.fit(), fr.ols("u ~ x + f", REPEATED))


@pytest.mark.parametrize("errors", [{}, *ERRORS], ids=str)
@pytest.mark.parametrize("model", MODELS[1:])
def test_shares_of_counts_equal_their_successes_and_failures(model, errors):
    cells = DATA.groupby(["g", "f"])["y"].agg(y="mean", c="size").reset_index()
    found = getattr(fr, model)("y ~ g + f", cells, counts="c", **errors)
    expected = getattr(fr, model)("y ~ g + f", DATA, **errors)
    assert_same_results(found, expected)
    assert found.llf == pytest.approx(expected.llf)
    ours = fr.chow("y ~ g", cells, by="f", model=model, counts="c", **errors)
    assert ours.statistic == pytest.approx(fr.chow("y ~ g", DATA, by="f", model=model, **errors).statistic)


@pytest.mark.parametrize("scale", [1e-170, 1e-9, 1000.3, 1e12, 1e170])
@pytest.mark.parametrize("options", [{}, {"cluster": "g"}, {"vcov": "HC3"}, {"firth": True}], ids=str)
@pytest.mark.parametrize("model", MODELS)
def test_the_scale_of_the_weights_changes_nothing(model, options, scale):
    options = {"vcov": "HAC"} if "firth" in options and model in ("ols", "lpm") else options
    found, expected = (
        getattr(fr, model)(FORMULA, DATA, weights=s * DATA["w"], **options) for s in (scale, 1)
    )
    assert_same_results(found, expected)
    assert_same_table(found.marginal_effects(), expected.marginal_effects())
    assert_same_table(*(fit.predict(DATA, interval="confidence") for fit in (found, expected)))


@pytest.mark.parametrize("model", MODELS)
def test_the_scale_of_the_weights_changes_no_test_of_two_models(model):
    def statistics(weights):
        small, big = (
            getattr(fr, model)(formula, DATA, weights=weights) for formula in ("y ~ x", "y ~ x + f")
        )
        chow = fr.chow("y ~ x", DATA, by="f", model=model, weights=weights)
        return fr.anova(small, big).statistic, chow.statistic, *big.anova()["statistic"]

    assert_allclose(statistics(1e6 * DATA["w"]), statistics(DATA["w"]), 1e-7)


@pytest.mark.parametrize("kind", ["default", "classical", "HC0", "HC1", "HC2", "HC3", "cluster"])
@pytest.mark.parametrize("case", ["ols", "logit", "probit", "fractional logit", "fractional probit"])
def test_errors_equal_those_of_glm_and_sandwich(case, kind):
    options = {"default": {}, "cluster": {"cluster": "age"}}.get(kind, {"vcov": kind})
    options |= {} if case == "ols" else {"information": "expected"}
    response, weights = ("half", None) if "fractional" in case else ("inlf", "w")
    fit = getattr(fr, case.split()[-1])(f"{response} ~ {TERMS}", MROZ, weights=weights, **options)
    r = from_r("weights")[case]
    kind = ("classical" if case == "ols" else "HC1") if kind == "default" else kind
    assert_same_fit(fit, SimpleNamespace(params=r["params"], bse=r[kind]), 1e-6)
    assert fit.nobs == len(MROZ)


def test_survey_weights_do_not_shrink_the_errors_of_a_logit():
    weights = 1000.3 * np.array([1.5, 2, 1, 3, 2.5, 1, 2, 1])
    fit = fr.logit([1, 2, 3, 4, 5, 6, 7, 2], [0, 1, 0, 1, 1, 0, 1, 0], weights=weights, vcov="HC0")
    assert fit.bse[1] == pytest.approx(0.4755, abs=5e-5)


def test_every_way_in_gives_robust_errors_to_weights_and_fractions():
    from fastreg.sklearn import Logit

    X, y, half, w = (MROZ[name].to_numpy(float) for name in (TERMS.split(" + "), "inlf", "half", "w"))
    weighted, fractional = fr.logit(X, y, weights=w, vcov="HC1"), fr.logit(X, half, vcov="HC1")
    parts = slice(300), slice(300, None)
    assert_same_fit(fr.stream.logit([(X[s], y[s], w[s]) for s in parts]), weighted, 1e-7)
    assert_same_fit(Logit().fit(X, y, sample_weight=w).fit_, weighted, 1e-7)
    assert_same_fit(fr.logit(X, half), fractional)
    assert_same_fit(fr.stream.logit([(X[s], half[s]) for s in parts]), fractional, 1e-7)
    assert_allclose(fr.batch.logit(X, y[:, None], weights=w).bse[0], weighted.bse, 1e-7)


@pytest.mark.parametrize("vcov", [None, "classical"])
@pytest.mark.parametrize(("response", "weights"), [("inlf", "w"), ("half", None)])
def test_a_quasi_likelihood_has_wald_tests_only(response, weights, vcov):
    small, big = (fr.logit(f"{response} ~ {x}", MROZ, weights=weights, vcov=vcov) for x in ("educ", TERMS))
    slopes = np.eye(4)[1:]
    assert big.llr == pytest.approx(big.wald_test(slopes).statistic)
    assert "Wald statistic" in str(big.summary())
    assert "LR" not in str(big.summary())
    assert fr.anova(small, big).pvalue == pytest.approx(big.wald_test(slopes[1:]).pvalue)
    with pytest.raises(fr.DataError, match="likelihood ratio is no test"):
        fr.lr_test(small, big)
    spanned = fr.logit(f"{response} ~ 0 + C(city) + educ", MROZ, weights=weights, vcov=vcov)
    plain = fr.logit(f"{response} ~ C(city) + educ", MROZ, weights=weights, vcov=vcov)
    assert spanned.llr == pytest.approx(plain.llr)


def test_shares_with_weights_that_look_like_counts_are_refused():
    cells = DATA.groupby("g")["y"].agg(y="mean", c="size").reset_index()
    for fit in fr.logit, lambda formula, data, **o: fr.stream.logit(formula, [data[:5], data[5:]], **o):
        with pytest.raises(fr.DataError, match="counts="):
            fit("y ~ g", cells, weights="c")
        assert fit("y ~ g", cells, weights="c", vcov="HC1").nobs == 12
    assert fr.logit("y ~ g", cells, weights=cells["c"] + 0.5).nobs == 12


@pytest.mark.parametrize("count", [-1, 0.5, 1e300, np.inf])
def test_a_count_that_is_not_a_whole_number_is_named(count):
    with pytest.raises(fr.DataError, match=r"counts must be whole.*row 3"):
        fr.ols("u ~ x", DATA.assign(c=DATA["c"].astype(float).mask(DATA.index == 3, count)), counts="c")


def test_a_missing_count_drops_its_row():
    fit = fr.ols("u ~ x", DATA.assign(c=DATA["c"].mask(DATA.index == 3)), counts="c")
    assert_same_results(fit, fr.ols("u ~ x", DATA.drop(3), counts="c"))
    assert fit.ndropped == 1


@pytest.mark.parametrize(
    "roles", [{"counts": "c"}, {"weights": "w"}, {"counts": "c", "weights": "w"}], ids=str
)
@pytest.mark.parametrize("model", ["ols", "logit"])
def test_a_saved_fit_remembers_its_weighting(model, roles):
    fit = getattr(fr, model)(FORMULA, DATA, **roles)
    fit.save(file := io.StringIO())
    loaded = fr.load(io.StringIO(file.getvalue()), DATA, **roles)
    assert str(loaded.summary()) == str(fit.summary())
    assert_same_table(loaded.marginal_effects(), fit.marginal_effects())
    with pytest.raises(fr.DataError, match="along with data="):
        fr.load(io.StringIO(file.getvalue()), DATA)


@pytest.mark.parametrize(("name", "weights"), [("counts", 1 + MROZ["age"] % 3), ("uneven-counts", MROZ["w"])])
def test_the_weights_of_a_binary_fit_of_format_1_are_counts(name, weights, request):
    path = request.path.parent / "saved" / f"format1-{name}.json"
    saved = json.loads(path.read_text())["content"]
    loaded = fr.load(path, MROZ, weights=weights)
    assert_allclose(loaded.bse, saved["bse"], 1e-15)
    assert loaded.nobs == pytest.approx(weights.sum())
    assert loaded.llr == pytest.approx(2 * (saved["statistics"]["llf"] - saved["statistics"]["llnull"]))
    fresh = fr.logit(f"inlf ~ {TERMS}", MROZ, weights=weights, vcov="classical")
    assert_same_table(loaded.marginal_effects(), fresh.marginal_effects())


FAMILIES = {
    "poisson": ("k", {}),
    "negbin": ("k", {}),
    "gamma": ("p", {}),
    "inverse_gaussian": ("p", {}),
    "tweedie": ("k", {}),
    "gaussian": ("p", {"link": "log"}),
    "binomial": ("y", {"link": "cloglog"}),
}


def glm(family, data, **options):
    response, link = FAMILIES[family]
    data = data.assign(p=np.exp(data["u"] / 3), k=np.floor(np.exp(data["u"] / 2 + 1)))
    return fr.glm(f"{response} ~ x + z", data, family=family, **link, **options)


@pytest.mark.parametrize("options", [{}, {"vcov": "HC3"}, {"weights": "w"}], ids=str)
@pytest.mark.parametrize("family", FAMILIES)
def test_counts_in_every_family(family, options):
    found, expected = glm(family, DATA, counts="c", **options), glm(family, REPEATED, **options)
    assert_same_results(found, expected)
    assert_allclose([found.llf, found.deviance], [expected.llf, expected.deviance], 1e-8)
    assert_same_table(found.marginal_effects(), expected.marginal_effects())


@pytest.mark.parametrize("scale", [1e-9, 1e9])
@pytest.mark.parametrize("family", FAMILIES)
def test_the_scale_of_the_weights_in_every_family(family, scale):
    found = glm(family, DATA, weights=scale * DATA["w"])
    assert found.covariance.kind == "HC1"
    assert_same_results(found, glm(family, DATA, weights="w"))


@pytest.mark.parametrize("errors", ERRORS, ids=str)
def test_counts_with_two_absorbed_factors(errors):
    found = fr.ols("u ~ x + z | g + f", DATA, counts="c", weights="w", **errors)
    assert_same_results(found, fr.ols("u ~ x + z | g + f", REPEATED, weights="w", **errors))


@pytest.mark.parametrize("options", [{}, {"vcov": "HC3"}, {"cluster": "g"}, {"weights": "w"}], ids=str)
@pytest.mark.parametrize("model", ["ols", "logit"])
def test_counts_in_batches(model, options):
    found = getattr(fr.batch, model)("y ~ x + z", DATA, by="f", counts="c", **options)
    expected = getattr(fr.batch, model)("y ~ x + z", REPEATED, by="f", **options)
    assert_same_fit(found, expected, 1e-7)
    assert_allclose(found.nobs, expected.nobs)


@pytest.mark.parametrize("weights", [None, "w"])
def test_counts_in_a_rolling_window(weights):
    found = fr.batch.rolling("u ~ x", DATA, window=30, counts="c", weights=weights)
    for last in 40, 119:
        expected = fr.ols("u ~ x", REPEATED.query(f"{last - 30} < t <= {last}"), weights=weights)
        assert_same_fit(row(found, last), expected)


def test_a_fractional_response_gets_robust_errors_in_batches():
    X, half = MROZ[TERMS.split(" + ")].to_numpy(float), MROZ["half"].to_numpy()
    for batch in fr.batch.logit(X, half[:, None]), fr.batch.logit(X, half, by=np.zeros(len(X))):
        assert_same_fit(row(batch, 0), fr.logit(X, half, vcov="HC1"), 1e-7)
