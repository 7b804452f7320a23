"""A robust variance that cannot be estimated is NaN, with its reason in the summary."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose

import fastreg as fr


def panel(groups=20, size=10, seed=0):
    rng = np.random.default_rng(seed)
    g, t = np.divmod(np.arange(groups * size), size)
    data = pd.DataFrame({"g": g, "t": t, "x": rng.normal(size=len(g)), "y": rng.normal(size=len(g))})
    return data.assign(b=(data.y > 0) * 1)


def prose(fit):
    return " ".join(fit.summary().to_text().split())


@pytest.mark.parametrize("base", [0, 7])
@pytest.mark.parametrize("model", ["ols", "logit"])
def test_the_dummies_of_the_clusters_have_no_errors_but_the_slope_has(model, base):
    data, formula = panel(size=30), f"{'y' if model == 'ols' else 'b'} ~ x + C(g, ref={base})"
    fit = getattr(fr, model)(formula, data, cluster="g")
    assert [name for name in fit.names if np.isfinite(fit.bse[name])] == ["x"]
    assert np.isfinite(fit.params).all()
    assert "one cluster determines each" in prose(fit)
    assert np.isfinite(fit.f_test("x = 0").pvalue)
    assert np.isnan(fit.t_test("g[1] = g[2]").pvalue)
    with pytest.raises(fr.DataError, match="one cluster"):
        fit.f_test("x = 0, g[1] = 0")
    if model == "ols":
        peer = smf.ols("y ~ x + C(g)", data).fit(cov_type="cluster", cov_kwds={"groups": data.g})
        assert_allclose(fit.bse["x"], peer.bse["x"], 1e-9)


@pytest.mark.parametrize("term", ["treated", "control", "arm", "C(arm, ref='b')"])
def test_one_treated_cluster_has_no_error_however_it_is_coded(term, tmp_path):
    data = panel(30).assign(treated=lambda d: (d.g == 4) * 1.0, control=lambda d: 1 - d.treated)
    data["arm"] = np.where(data.treated, "a", "b")
    formula = f"y ~ {term} + x"
    fr.ols(formula, data, cluster="g").save(tmp_path / "fit.json")
    streamed = fr.stream.ols(formula, [data[:45], data[45:]], cluster="g")
    for fit in fr.ols(formula, data, cluster="g"), streamed, fr.load(tmp_path / "fit.json"):
        assert np.isnan([fit.bse[1], fit.pvalues[1], fit.cov_params()[1, 1]]).all()
        assert np.isfinite(fit.bse["x"])


def test_one_treated_unit_of_a_panel_has_no_error_with_absorbed_effects_too():
    data = panel(30).assign(
        d=lambda d: ((d.g == 4) & (d.t > 4)) * 1.0, e=lambda d: ((d.g < 9) & (d.t > 4)) * 1.0
    )
    fit = fr.ols("y ~ d + x + C(t)", data, absorb="g", cluster="g")
    assert np.isnan(fit.bse["d"])
    assert np.isfinite(fit.bse[1:]).all()
    assert np.isfinite(fr.ols("y ~ e + x + C(t)", data, absorb="g", cluster="g").bse).all()


def test_a_small_share_in_one_cluster_keeps_the_error():
    """The mean of 20 clusters' effects has a twentieth of its variance in the one with a dummy."""
    data = panel().assign(own=lambda d: (d.g == 0) * 1.0)
    fit = fr.ols("y ~ own", data, cluster="g")
    assert np.isfinite(fit.t_test("Intercept + own/20 = 0").std_error)
    assert np.isnan(fit.t_test("Intercept + own/2 = 0").std_error)


def test_fewer_clusters_than_columns_confine_nothing():
    rng = np.random.default_rng(1)
    assert np.isfinite(
        fr.ols(rng.normal(size=(200, 8)), rng.normal(size=200), cluster=np.arange(200) % 4).bse
    ).all()


def test_either_way_of_clustering_can_confine():
    fit = fr.ols("y ~ x + C(t)", panel(), cluster=["g", "t"])
    assert np.isnan(fit.bse[2:]).all()


@pytest.mark.parametrize("vcov", ["HC0", "HC1", "HAC"])
def test_the_dummy_of_one_row_has_no_robust_error(vcov):
    data = panel().assign(once=lambda d: (d.index == 17) * 1.0)
    fit = fr.ols("y ~ x + once", data, vcov=vcov)
    assert np.isnan(fit.bse).tolist() == [False, False, True]
    assert "one row determines each: once" in prose(fit)


@pytest.mark.parametrize("options", [{}, {"vcov": "HC3"}, {"vcov": "HAC"}, {"cluster": "g"}])
@pytest.mark.parametrize("events", ["a", "c"])
def test_two_arms_with_no_events_do_not_differ_significantly(options, events):
    hypothesis = "arm[b] = 0" if events == "c" else "arm[b] = arm[c]"
    for seed in range(20):
        rng = np.random.default_rng(seed)
        arm = rng.choice(list("abc"), 90)
        data = {"arm": arm, "y": (arm == events) & (rng.random(90) < 0.4), "g": rng.integers(15, size=90)}
        fit = fr.lpm("y ~ arm", data, **options)
        test = fit.t_test(hypothesis)
        assert np.isnan([test.statistic, test.pvalue]).all()
        assert np.isfinite(fit.pvalues["arm[c]"])
    assert "only rounding" in prose(fit) or events == "a"


def test_a_negative_two_way_variance_is_nan():
    data = {
        "a": np.repeat(range(3), 4),
        "b": np.tile(range(4), 3),
        "x": [7, 0, 1, 2, 1, 7, 7, 5, 0, 0, 2, 3],
        "y": [5, 4, 2, 1, 6, 6, 0, 1, 4, 3, 7, 4],
    }
    fit = fr.ols("y ~ x", data, absorb="a", cluster=["a", "b"])
    assert fit.params["x"] == pytest.approx(0.0083682008, abs=1e-10)
    assert np.isnan(fit.bse["x"])
    assert "two-way variance is negative" in prose(fit)


@pytest.mark.filterwarnings("ignore::fastreg.CollinearityWarning")
@pytest.mark.parametrize("groups", [4, 30, 400, 3000])
@pytest.mark.parametrize(
    ("model", "formula", "options"),
    [
        ("ols", "y ~ law + x | g + t", {}),
        ("ols", "y ~ x + I(2 * x) + law | g + t", {"weights": "w"}),
        ("ols", "y ~ law + x | t", {"vcov": "CR2"}),
        ("poisson", "w ~ law + x | g + t", {}),
        ("iv", "y ~ law + [x ~ z] | g + t", {}),
    ],
)
def test_one_control_cluster_gives_no_error_as_one_treated_cluster_does(model, formula, options, groups):
    data = panel(groups).assign(w=lambda d: np.exp(d.y / 2), z=lambda d: d.x + np.sin(d.index))

    def errors(treated):
        return getattr(fr, model)(
            formula, data.assign(law=treated * (data.t > 4) * 1.0), cluster="g", **options
        ).bse

    one_control, one_treated = errors(data.g != 2), errors(data.g == 2)
    assert np.isnan(one_control["law"])
    assert_allclose(one_control, one_treated, 1e-6)
    assert np.isfinite(errors(data.g > 1)["law"])


def test_a_joint_test_is_refused_where_the_two_way_covariance_is_indefinite():
    answered = []
    for seed in range(40):
        rng = np.random.default_rng(seed)
        X, y, (g, h) = rng.normal(size=(300, 4)), rng.normal(size=300), rng.integers(12, size=(2, 300))
        fit, Z = fr.ols(X, y, cluster=[g, h]), np.c_[np.ones(300), X]
        changes = Z @ np.linalg.inv(Z.T @ Z)[:, 1:] * np.asarray(fit.resid)[:, None]
        sums = [np.eye(144)[labels].T @ changes for labels in (g, h, 12 * g + h)]
        covariance = sums[0].T @ sums[0] + sums[1].T @ sums[1] - sums[2].T @ sums[2]
        answered.append(np.linalg.eigvalsh(covariance)[0] > 0)
        assert np.isfinite(fit.fvalue) == answered[-1]
        if not answered[-1]:
            with pytest.raises(fr.DataError, match="negative variance"):
                fit.f_test("x1 = x2 = x3 = x4 = 0")
    assert 5 < sum(answered) < 35
