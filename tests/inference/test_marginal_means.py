"""Type 3 tests, marginal means and pairwise comparisons."""

import io
import itertools

import mpmath
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

import fastreg as fr
from fastreg.inference.studentized import range_critical, range_tail
from tests.support import dataset, from_r, wages

R = from_r("contrasts")
WAGES = wages().assign(
    w=lambda d: 1 + d.tenure % 3,
    region=lambda d: np.where(d.south, "south", np.where(d.west, "west", "north")),
)
MROZ = dataset("mroz").assign(
    kids=lambda d: d.kidsge6.clip(0, 2).astype(str), town=lambda d: d.city.astype(str)
)
CARD = dataset("card").assign(area=lambda d: (d.south + 2 * d.smsa).astype(str))
FULL = "lwage ~ kids*region + educ*region + female + exper + I(exper^2)"
FITS = {
    "ols": lambda: fr.ols(FULL, WAGES),
    "robust": lambda: fr.ols(FULL, WAGES, vcov="HC3"),
    "weighted": lambda: fr.ols("lwage ~ kids*region + educ", WAGES, weights="w"),
    "nested": lambda: fr.ols("lwage ~ region + region:kids + educ", WAGES),
    "logit": lambda: fr.logit("inlf ~ kids*town + educ", MROZ),
    "poisson": lambda: fr.poisson("hours ~ kids*town + educ + offset(log(age))", MROZ, vcov="classical"),
    "gamma": lambda: fr.glm("wage ~ kids*region + educ", WAGES, family="gamma", information="expected"),
    "iv": lambda: fr.iv("lwage ~ area*black + [educ ~ nearc4]", CARD),
}
HOLED = WAGES[(WAGES.kids != "3") | (WAGES.region != "west")]
LIMITS = ("estimate", "std_error", "conf_low", "conf_high")


def assert_columns(table, expected, names, rtol=1e-7, atol=0):
    for name in names:
        assert_allclose(table[name], expected[name], rtol, atol, err_msg=name)


@pytest.mark.parametrize("model", FITS)
def test_type_3_agrees_with_car(model):
    table, expected = FITS[model]().anova(type=3), R["type3"][model]
    ours = {frozenset(term.split(":")): i for i, term in enumerate(table["term"])}
    table = table[[ours[frozenset(term.split(":"))] for term in expected["term"]]]
    assert_array_equal(table["df"], expected["df"])
    assert_allclose(
        table["statistic"] * (table["df"] if model == "gamma" else 1), expected["statistic"], 1e-7
    )


@pytest.mark.parametrize("model", FITS)
def test_means_and_comparisons_agree_with_emmeans(model):
    fit, factor = FITS[model](), "area" if model == "iv" else "kids"
    assert_columns(fit.marginal_means(factor), R["means"][model], LIMITS)
    assert_columns(fit.pairwise(factor, "holm"), R["holm"][model], [*LIMITS, "p_value"], atol=1e-250)
    if model in R["response"]:
        assert_columns(fit.marginal_means(factor, response=True), R["response"][model], LIMITS)
    # R's quantiles of the studentized range have four digits, and its tail an absolute error.
    assert_columns(fit.pairwise(factor), R["tukey"][model], ["p_value"], atol=1e-7)
    assert_columns(fit.pairwise(factor), R["tukey"][model], LIMITS, atol=1e-5)


def test_comparisons_within_levels_at_a_value():
    table = FITS["ols"]().pairwise("region", by="kids", at={"educ": 16})
    assert_columns(table, R["within"], ["estimate", "std_error", "p_value"], atol=1e-9)
    assert table.names[4] == "region[north - west][kids=1]"


@pytest.mark.parametrize("vcov", [{}, {"vcov": "HC1"}, {"cluster": "tenure", "vcov": "CR2"}])
def test_nothing_depends_on_the_coding(vcov):
    codings = itertools.product(["kids", "C(kids, Sum)", "C(kids, ref='2')"], ["region", "C(region, Sum)"])
    first, *others = (fr.ols(f"lwage ~ {a}*{b} + {a}*educ", WAGES, **vcov) for a, b in codings)
    summed = others[2]
    for term, statistic, p_value in zip(
        *first.anova(3)[["term", "statistic", "p_value"]].values(), strict=True
    ):
        if term != "Residual":
            assert_allclose(
                [statistic, p_value], [summed.f_test(term).statistic, summed.f_test(term).pvalue], 1e-9
            )
    for fit in others:
        assert_columns(fit.anova(3), first.anova(3), ["sum_sq", "statistic", "p_value"], 1e-9)
        means = fit.marginal_means(["kids", "region"], at={"kids": list("0123")})
        assert_columns(means, first.marginal_means(["kids", "region"]), LIMITS, 1e-9)


def test_an_empty_cell_leaves_only_what_the_data_determines():
    with pytest.warns(fr.CollinearityWarning):
        fits = [fr.ols(f"lwage ~ {kids}*region + educ", HOLED) for kids in ("kids", "C(kids, ref='3')")]
    for fit in fits:
        table = fit.anova(3)
        assert_array_equal(table["df"][:4], [0, 0, 1, 5])
        assert np.isnan(table["p_value"][:2]).all()
        assert_allclose(table["statistic"][2:4], fit.anova(2)["statistic"][2:4], 1e-9)
        means = fit.marginal_means("kids")
        assert_array_equal(np.isnan(means["estimate"]), means["kids"] == "3")
    pairs = fits[0].pairwise("kids")
    assert_array_equal(np.isnan(pairs["p_value"]), ["3" in name for name in pairs["contrast"]])
    assert_allclose(
        pairs["p_value"][[0, 1, 3]], fits[0].pairwise("kids", at={"kids": list("012")})["p_value"]
    )


@pytest.mark.parametrize("model", [fr.ols, fr.poisson])
def test_absorbed_effects_give_the_comparisons_of_dummies(model):
    data = WAGES.assign(school=WAGES.educ.clip(8, 17))
    absorbed = model("wage ~ kids*region + exper | school", data, vcov="HC1")
    dummies = model("wage ~ kids*region + exper + C(school)", data, vcov="HC1")
    assert_columns(absorbed.pairwise("kids"), dummies.pairwise("kids"), [*LIMITS, "p_value"])
    assert_allclose(absorbed.anova(3)["statistic"][:4], dummies.anova(3)["statistic"][[0, 1, 2, 4]], 1e-7)
    means, each = absorbed.marginal_means("kids"), dummies.marginal_means(["kids", "school"])
    shares = data.school.value_counts(normalize=True).sort_index()
    assert_allclose(means["estimate"], each["estimate"].reshape(4, -1) @ shares, 1e-7)
    assert np.isnan(means["std_error"]).all()


def test_a_factor_that_the_effects_absorb_has_no_comparison():
    panel = dataset("wagepan")
    with pytest.warns(fr.CollinearityWarning):
        fit = fr.ols("lwage ~ C(black)*union | nr", panel)
    assert np.isnan(fit.pairwise("black")["estimate"]).all()
    assert np.isfinite(fit.pairwise("union")["p_value"]).all()
    assert np.isnan(fr.ols("lwage ~ union + union:black | nr", panel).pairwise("black")["estimate"]).all()


def test_means_are_averages_of_predictions():
    formula = "lwage ~ 0 + region*ns(exper, df=3) + C(educ > 12) + female:log(1 + tenure)"
    fit = fr.ols(formula, WAGES.assign(lwage=WAGES.lwage.where(WAGES.index > 9)))
    used = WAGES.iloc[10:]
    grid = pd.DataFrame(
        itertools.product(["north", "south", "west"], [5, 20], [10, 16], [0, 1], [used.tenure.mean()]),
        columns=["region", "exper", "educ", "female", "tenure"],
    )
    means = fit.marginal_means(["region", "exper"], at={"exper": [5, 20]})
    assert_allclose(means["estimate"], fit.predict(grid).reshape(6, -1).mean(axis=1), 1e-10)
    arrays = fr.ols(WAGES[["female", "educ"]], WAGES.lwage)
    assert_allclose(arrays.pairwise("female")["estimate"], -arrays.params["female"])
    assert_allclose(arrays.anova(3)["statistic"], arrays.anova(2)["statistic"])


def test_counts_are_repeated_rows_and_a_saved_fit_needs_only_at():
    fit = fr.ols("lwage ~ kids + educ", WAGES, counts="w")
    repeated = fr.ols("lwage ~ kids + educ", WAGES.loc[WAGES.index.repeat(WAGES.w)])
    assert_columns(fit.marginal_means("kids"), repeated.marginal_means("kids"), LIMITS, 1e-10)
    fit.save(file := io.StringIO())
    loaded = fr.load(io.StringIO(file.getvalue()))
    assert_columns(loaded.pairwise("kids", at={"educ": 0}), fit.pairwise("kids"), LIMITS, 1e-10)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda fit: fit.marginal_means("kid"), "did you mean 'kids'"),
        (lambda fit: fit.marginal_means("educ"), "is a number"),
        (lambda fit: fit.marginal_means(["kids", "kids"]), "twice"),
        (lambda fit: fit.pairwise("kids", adjust="sidak"), "'tukey', 'holm'"),
        (lambda fit: fit.pairwise("kids", at={"kids": "1"}), "nothing to compare"),
        (lambda fit: fit.pairwise("kids", at={"region": "east"}), "'north', 'south'"),
        (lambda fit: fit.pairwise("kids", at={"educ": np.nan}), "finite"),
        (lambda fit: fit.pairwise("educ", at={"educ": range(1000)}), "limit"),
        (lambda fit: fr.ols("lwage ~ educ | kids", WAGES).pairwise("kids"), "absorbed"),
        (lambda fit: fr.mlogit("region ~ kids", WAGES).pairwise("kids"), "several classes"),
        (lambda fit: fr.mlogit("region ~ kids", WAGES).anova(3), "several classes"),
    ],
)
def test_mistakes_are_explained(call, message):
    with pytest.raises(ValueError, match=message):
        call(FITS["ols"]())


@pytest.mark.parametrize("df", [1, 2.5, 12, 400, 1e7, np.inf])
def test_the_range_of_two_is_student_s_t_far_into_the_tail(df):
    q = np.array([0, 0.01, 1, 4, 12, 45])
    assert_allclose(range_tail(q, 2, np.full(6, df)), 2 * stats.t.sf(q / np.sqrt(2), df), 2e-8)


@pytest.mark.parametrize(("k", "df"), [(3, 1), (5, 7.5), (40, 3), (200, 60)])
def test_the_range_agrees_with_scipy(k, df):
    q, own = np.array([0.5, 3, 5.5]), np.full(3, float(df))
    assert_allclose(range_tail(q, k, own), stats.studentized_range.sf(q, k, df), 1e-7)
    assert_allclose(stats.studentized_range.sf(range_critical(0.05, k, own)[0], k, df), 0.05, 1e-7)


def test_a_far_tail_of_the_range_is_the_sum_over_pairs():
    bound = 10 * float(mpmath.erfc(15))
    assert_allclose(range_tail(np.array([30.0]), 5, np.array([np.inf])), bound, 1e-8)


def test_type_3_averages_over_the_levels_of_an_i():
    for indexed, coded in [
        ("i(kids, ref='1')*region", "kids*region"),
        ("educ + i(kids, educ, ref='1')", "educ + kids:educ"),
    ]:
        ours, theirs = (fr.ols(f"lwage ~ {terms}", WAGES).anova(3) for terms in (indexed, coded))
        assert_columns(ours, theirs, ["df", "statistic"], 1e-9)
