"""CR2, CR3 and the wild cluster bootstrap, against R and against their definitions on whole matrices."""

import io
import itertools

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

import fastreg as fr
from fastreg.inference import cluster_moments
from tests.support import dataset, from_r

SLOPES = "lwage ~ union + married + hours"
EFFECTS = {"none": "", "own": "| educ", "nested": "| nr", "crossed": "| year", "both": "| nr + year"}


@pytest.fixture(scope="module")
def panel():
    whole = dataset("wagepan")
    return whole[(whole.nr < 1500) & ((whole.nr * 7 + whole.year * 3) % 11 > 1)].assign(
        w=lambda d: d.exper + 1
    )


def clustered(n=150, count=8, seed=0):
    random = np.random.default_rng(seed)
    g = np.append(np.arange(count), (random.random(n - count) ** 2 * count).astype(int))
    data = pd.DataFrame(
        {"g": g, "x": random.normal(size=n) + g % 3, "z": random.normal(size=n) * (1 + g % 2)}
    )
    data["y"] = data.z + random.normal(size=count)[g] + random.normal(size=n)
    return data.assign(w=random.uniform(0.2, 3, n), c=random.integers(0, 4, n), t=random.integers(0, 4, n))


def by_definition(X, y, w, g, R):
    """CR2 of Rβ, and the degrees of freedom of the Wishart matrix that matches it."""
    bread = np.linalg.pinv(X.T @ (X * w[:, None]))
    rest = np.eye(len(y)) - X @ bread @ X.T * w
    vectors = []
    for own in (g == label for label in np.unique(g)):
        values, axes = np.linalg.eigh(rest[own] @ rest[own].T)
        axes, values = axes[:, values > 1e-10], values[values > 1e-10]
        vectors.append(R @ bread @ (X[own].T * w[own]) @ (axes / np.sqrt(values)) @ axes.T @ rest[own])
    vectors = np.array(vectors)
    scores = vectors @ y
    vectors = np.linalg.inv(np.linalg.cholesky(np.einsum("gsn,gtn->st", vectors, vectors))) @ vectors
    P = np.einsum("gsn,htn->ghst", vectors, vectors)
    return scores.T @ scores, len(R) * (len(R) + 1) / (
        np.einsum("ghss,ghtt", P, P) + np.einsum("ghst,ghts", P, P)
    )


@pytest.mark.parametrize("effects", EFFECTS)
@pytest.mark.parametrize("weights", [None, "w"])
def test_cr2_is_estimatrs_and_cr3_is_the_jackknife(panel, effects, weights):
    expected, prefix = from_r("clusters")["few"][effects], "weighted_" * bool(weights)
    fit = fr.ols(SLOPES + EFFECTS[effects], panel, cluster="educ", vcov="CR2", weights=weights)
    found = {"bse": fit.bse, "df": fit.tidy()["df"], "pvalues": fit.pvalues, "low": fit.tidy()["conf_low"]}
    for name, values in found.items():
        assert_allclose(values[-3:], expected[prefix + "cr2"][name], 1e-8, err_msg=name)
    assert_allclose(fit.with_vcov("CR3").bse[-3:], expected[prefix + "cr3"], 1e-8)


@pytest.mark.parametrize("count", [6, 40])
@pytest.mark.parametrize("weights", [None, "w"])
@pytest.mark.parametrize("effects", ["", "| t", "| g[w]", "| g + t[w]"])
def test_joint_tests_follow_the_definition(count, weights, effects):
    data = clustered(240, count)
    data.loc[0, "x"] = 3e3  # One cluster has nearly all the leverage.
    fit = fr.ols("y ~ x + z" + effects, data, cluster="g", vcov="CR2", weights=weights, singletons="keep")
    g, t, w = (
        pd.get_dummies(data.g).to_numpy(float),
        pd.get_dummies(data.t).to_numpy(float),
        data[["w"]].to_numpy(),
    )
    others = {"": [w**0], "| t": [t], "| g[w]": [g, g * w], "| g + t[w]": [g, t[:, 1:], t * w]}[effects]
    X = np.hstack([data[["x", "z"]], *others])
    V, df = by_definition(
        X, data.y.to_numpy(), w[:, 0] ** bool(weights), data.g.to_numpy(), np.eye(2, X.shape[1])
    )
    assert_allclose(np.asarray(fit.cov_params())[-2:, -2:], V, 1e-5)
    test, b = fit.f_test("x = z = 0"), np.asarray(fit.params)[-2:]
    assert_allclose(test.df, (2, df - 1), 1e-5)
    assert_allclose(test.statistic, (df - 1) / df / 2 * b @ np.linalg.solve(V, b), 1e-5)
    assert_allclose([fit.fvalue, fit.f_pvalue], [test.statistic, test.pvalue], 1e-7)


def test_every_test_of_one_contrast_agrees():
    data = clustered()
    fit = fr.ols("y ~ x + z", data, cluster="g", vcov="CR2")
    test, small = fit.t_test("z = 0"), fr.ols("y ~ x", data)
    assert test.df < 6
    assert_allclose(test.pvalue, 2 * stats.t.sf(abs(test.statistic), test.df))
    others = [fit.pvalues["z"], fit.f_test("z = 0").pvalue, fr.anova(small, fit).pvalue]
    others += [fit.anova(type)["p_value"][1] for type in (1, 2)] + [fit.marginal_effects()["p_value"][1]]
    assert_allclose(others, test.pvalue, 1e-9)
    mean = fit.predict({"x": [2.0], "z": [1.0]}, "confidence")
    assert_allclose([mean["conf_low"][0], mean["conf_high"][0]], fit.t_test([1, 2, 1]).conf_int(), 1e-10)
    new = fit.predict({"x": [2.0], "z": [1.0]}, "prediction")
    assert new["conf_high"][0] > mean["conf_high"][0]
    assert f"{test.df:.3f}" in str(fit.summary())
    assert f"t({test.df:.2f})" in str(test)


@pytest.mark.parametrize("vcov", ["CR2", "CR3"])
@pytest.mark.parametrize("formula", ["y ~ x + z", "y ~ x + z | g + t", "y ~ x + z - 1"])
@pytest.mark.parametrize("weights", [None, "w"])
def test_counts_are_repeated_rows_and_bands_change_nothing(vcov, formula, weights, monkeypatch):
    data, keywords = clustered(), {"cluster": "g", "vcov": vcov, "weights": weights}
    expected = fr.ols(formula, data.loc[data.index.repeat(data.c)], **keywords)
    draws = expected.wild_bootstrap("x = 0", 199, seed=1)
    for values in 1 << 22, 300, 30:
        monkeypatch.setattr(cluster_moments, "BAND_VALUES", values)
        fit = fr.ols(formula, data, counts="c", **keywords)
        assert_allclose([fit.bse, fit.pvalues], [expected.bse, expected.pvalues], 1e-8)
        assert_allclose(fit.wild_bootstrap("x = 0", 199, seed=1).conf_int(), draws.conf_int(), 1e-8)


@pytest.mark.parametrize("vcov", ["CR2", "CR3"])
@pytest.mark.parametrize("weights", [None, "w"])
def test_streams_saved_fits_and_units_give_the_same_tests(vcov, weights):
    data, keywords = clustered(), {"cluster": "g", "vcov": vcov, "weights": weights}
    fit, file = fr.ols("y ~ x + z", data, **keywords), io.StringIO()
    fit.save(file)
    file.seek(0)
    scaled = data.assign(x=data.x * 1e40, z=data.z + 1e6, w=data.w * 1e-30, y=data.y * 1e-20)
    streamed = fr.stream.ols("y ~ x + z", [data[:70], data[70:]], **keywords)
    for other in fr.load(file), streamed, fr.ols("y ~ x + z", scaled, **keywords):
        assert_allclose(other.pvalues[1:], fit.pvalues[1:], 1e-7)
        assert_allclose(other.f_test("x = z = 0").pvalue, fit.f_test("x = z = 0").pvalue, 1e-7)


@pytest.mark.parametrize("vcov", ["CR2", "CR3"])
def test_what_one_cluster_determines_has_no_error(vcov):
    data = clustered().assign(treated=lambda d: d.g == 3, twice=lambda d: 2 * d.x)
    with pytest.warns(fr.CollinearityWarning):
        fit = fr.ols("y ~ x + twice + treated", data, cluster="g", vcov=vcov)
    assert_array_equal(np.isnan(fit.pvalues), [False, False, True, True])
    assert np.isnan(fit.wild_bootstrap([0, 0, 0, 1]).pvalue)
    assert "one cluster determines" in " ".join(str(fit.summary()).split())
    dummies, absorbed = (fr.ols(f, data, cluster="g", vcov=vcov) for f in ("y ~ x + C(g)", "y ~ x | g"))
    assert_allclose(dummies.pvalues["x"], absorbed.pvalues["x"], 1e-8)


@pytest.mark.parametrize("effects", ["", "| g", "| t", "| g + t"])
def test_the_bootstrap_is_that_of_refitting_every_pattern_of_signs(effects):
    data, keywords = clustered(90, 6), {"cluster": "g", "weights": "w"}
    null = fr.ols("I(y - 0.2 * x) ~ z" + effects, data, weights="w")
    fit, draws = fr.ols("y ~ x + z" + effects, data, **keywords), []
    for signs in itertools.product([1, -1], repeat=6):
        drawn = data.assign(y=data.y + (np.array(signs)[data.g] - 1) * null.resid)
        draws.append(fr.ols("y ~ x + z" + effects, drawn, **keywords).t_test("x = 0.2").statistic)
    test = fit.wild_bootstrap("x = 0.2", weights="rademacher")
    assert (test.draws, test.enumerated) == (64, True)
    assert_allclose(test.statistic, draws[0], 1e-10)
    assert test.pvalue == np.mean(np.abs(draws) >= abs(draws[0]) * (1 - 1e-9))
    assert test.conf_int(0.01) == (-np.inf, np.inf)  # No p-value is below 2/64.


@pytest.mark.parametrize(
    ("name", "t", "larger"), [("union", 5.066088828121553, 674), ("black", -2.8931645303241758, 1684)]
)
def test_the_bootstrap_of_all_signs_is_wildboottests(name, t, larger):
    test = fr.ols("lwage ~ educ + union + black", dataset("wagepan"), cluster="educ").wild_bootstrap(
        f"{name} = 0"
    )
    assert_allclose(test.statistic, t, 1e-10)
    assert test.pvalue == larger / 8192


def test_the_bootstrap_interval_ends_where_the_test_starts_to_reject():
    fit = fr.ols("y ~ x + z", clustered(), cluster="g")
    test = fit.wild_bootstrap("x = 0", seed=3)
    assert (test.weights, test.draws) == ("webb", 9999)
    for end, step in zip(test.conf_int(0.1), (-1e-7, 1e-7), strict=True):
        inside, outside = (fit.wild_bootstrap(f"x = {end + s}", seed=3).pvalue for s in (-step, step))
        assert outside <= 0.1 < inside
    assert "Webb" in str(test)


def test_the_bits_do_not_depend_on_the_threads():
    data, results = clustered(200_000, 30), []
    for threads in 1, 2, 3:
        fit = fr.ols("y ~ x + z | t", data, cluster="g", vcov="CR2", weights="w", threads=threads)
        test = fit.wild_bootstrap("x = 0", 999, seed=5)
        results.append([*fit.pvalues, *fit.with_vcov("CR3").bse, test.pvalue, *test.conf_int()])
    assert results[0] == results[1] == results[2]


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda d: fr.ols("y ~ x", d, vcov="CR2"), "needs cluster="),
        (lambda d: fr.ols("y ~ x", d, vcov="CR3", cluster=["g", "t"]), "one cluster column"),
        (lambda d: fr.ols("y ~ x", d.assign(g=1), vcov="CR2", cluster="g"), "single value"),
        (lambda d: fr.ols("y ~ C(g)", d, vcov="CR2", cluster="g"), "coefficients of its own"),
        (lambda d: fr.poisson("c ~ x", d, vcov="CR2", cluster="g"), "least squares"),
        (lambda d: fr.iv("y ~ 1 | x ~ z", d, cluster="g").wild_bootstrap("x = 0"), "instruments"),
        (lambda d: fr.batch.ols("y ~ x", d, by="t", vcov="CR2", cluster="g"), "CR2"),
        (lambda d: fr.ols("y ~ x", d).wild_bootstrap("x = 0"), "needs clusters"),
        (lambda d: fr.ols("y ~ x + z", d, cluster="g").wild_bootstrap("x = z = 0"), "one restriction"),
        (lambda d: fr.ols("y ~ x", d, cluster="g").wild_bootstrap("x = 0", 0), "draws must"),
        (lambda d: fr.ols("y ~ x", d, cluster="g").wild_bootstrap("x = 0", weights=d.w), "rademacher"),
    ],
)
def test_what_does_not_apply_is_refused(call, message):
    with pytest.raises(ValueError, match=message):
        call(clustered())
