import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose
from support import Y, assert_same_fit, dataset, from_r, i, simulated

import fastreg as fr
from fastreg.inference import clusters, serial

MROZ, FORMULA = dataset("mroz"), "inlf ~ educ + exper + age + kidslt6"
MODELS = {
    "ols": lambda **o: fr.ols(FORMULA, MROZ, **o),
    "weighted": lambda **o: fr.ols(FORMULA, MROZ, weights="huswage", **o),
    "logit": lambda **o: fr.logit(FORMULA, MROZ, **o),
    "probit": lambda **o: fr.probit(FORMULA, MROZ, information="expected", **o),
}
ROBUST = [{"vcov": "HC0"}, {"vcov": "HC3"}, {"vcov": "HAC"}, {"cluster": "g"}, {"cluster": ["g", "h"]}]


@pytest.mark.parametrize("kind", ["HC0", "HC1", "HC2", "HC3", "HAC", "cluster"])
@pytest.mark.parametrize("model", MODELS)
def test_errors_agree_with_r(model, kind):
    fit = MODELS[model](**{"cluster": "husage"} if kind == "cluster" else {"vcov": kind})
    assert_allclose(fit.bse, from_r("classic")["covariances"][model][kind], 1e-8)
    assert_allclose(np.diag(fit.cov_params()), fit.bse**2)


@pytest.mark.parametrize("model", MODELS)
def test_influence_agrees_with_r(model):
    fit, expected = MODELS[model](), from_r("classic")["influence"][model]
    table = fit.influence()
    for name in "leverage", "student_resid", "cooks_distance", "fitted_se":
        assert_allclose(table[name][:20], expected[name], 1e-8, err_msg=name)
    if model in ("logit", "probit"):
        assert_allclose(fit.resid_pearson[:20], expected["pearson"], 1e-8)
        assert_allclose(fit.resid_deviance[:20], expected["deviance"], 1e-8)


def test_tests_and_predictions_use_the_fit_s_covariance():
    fit = MODELS["ols"](cluster="husage")
    peer = smf.ols(FORMULA, MROZ).fit(cov_type="cluster", cov_kwds={"groups": MROZ["husage"]}, use_t=True)
    assert_allclose(fit.pvalues, peer.pvalues)
    assert_allclose(fit.fvalue, peer.fvalue)
    for text in "educ = 2*exper", "age = 0, educ = 0.1":
        assert_allclose(fit.f_test(text).pvalue, peer.f_test(text).pvalue)
    assert_allclose(fit.t_test("educ = 2*exper").pvalue, peer.t_test("educ = 2*exper").pvalue)
    assert_allclose(fit.predict(MROZ, "confidence")["std_error"], peer.get_prediction(MROZ).se_mean)
    assert_allclose(fit.marginal_effects()["std_error"], peer.bse[1:])


def frame(model):
    X, y = simulated(900, 2, model)
    rows = np.arange(900)
    x, z = np.round(X.T * 64) / 64
    return pd.DataFrame({"y": y, "x": x, "z": z, "f": rows % 13, "g": rows // 9, "h": rows * 7 % 120})


@pytest.mark.parametrize("options", ROBUST)
@pytest.mark.parametrize("model", ["ols", "probit"])
def test_sparse_factors_and_ill_conditioning_change_nothing(model, options):
    data, fit = frame(model), getattr(fr, model)
    expected = fit(fr.design_matrix("y ~ C(f) + x + z", data)[0][:, 1:], "y", data=data, **options)
    assert_same_fit(fit("y ~ C(f) + x + z", data, **options), expected)
    hard = fit("y ~ C(f) + I(x + 1e6) + I(x + z/2**20)", data, **options)
    assert_allclose(hard.tvalues[-1], expected.tvalues[-1], 1e-7)


@pytest.mark.parametrize("options", ROBUST[2:])
def test_working_in_blocks_changes_nothing(options, monkeypatch):
    expected = fr.ols("y ~ x + z", frame("ols"), **options)
    monkeypatch.setattr(clusters, "BAND_VALUES", 50)
    monkeypatch.setattr(serial, "BLOCK_VALUES", 50)
    assert_same_fit(fr.ols("y ~ x + z", frame("ols"), **options), expected)


def test_hac_with_counts_equals_the_repeated_rows():
    data = frame("logit")
    repeated = data.loc[data.index.repeat(data["f"] % 3)]
    assert_same_fit(
        fr.logit("y ~ x", data, counts=data["f"] % 3, vcov="HAC"), fr.logit("y ~ x", repeated, vcov="HAC")
    )


@pytest.mark.parametrize("convert", [str, float, lambda v: (v, "a"), lambda v: pd.Timestamp(2000 + v, 1, 1)])
def test_labels_of_any_type_stay_aligned_when_rows_are_dropped(convert):
    data = frame("ols")
    data.loc[[0, 1, 2, 3, 4, 5, 6, 7, 8, 500], "x"] = np.nan
    labels = [convert(value) for value in data["g"]]
    assert_same_fit(fr.ols("y ~ x", data, cluster=labels), fr.ols("y ~ x", data.dropna(), cluster="g"))


def test_a_two_way_covariance_is_never_indefinite():
    fit = fr.ols("y ~ x + C(f)", frame("ols").assign(h=lambda d: d["g"] % 4), cluster=["f", "h"])
    assert "negative eigenvalues" in fit.covariance.description
    known = np.isfinite(fit.bse)
    assert np.linalg.eigvalsh(fit.cov_params()[known][:, known]).min() > -1e-15


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"cluster": np.zeros(8)}, "single value"),
        ({"cluster": ["a", "a", None, *"bbbcc"]}, "missing .* in row 2"),
        ({"cluster": [i] * 5}, "one to four columns"),
        ({"vcov": "HC3"}, "row 5 has leverage 1"),
        ({"vcov": "robust"}, "vcov must be one of"),
        ({"lags": 2}, "lags goes with"),
        ({"vcov": "HAC", "lags": 8}, "only 8 observations"),
        ({"vcov": "HC3", "cluster": i}, "cannot go with"),
    ],
)
def test_what_cannot_be_estimated_is_explained(options, message):
    with pytest.raises(ValueError, match=message):
        fr.ols(np.c_[i, i == 5], Y, **options)


def test_scores_that_cancel_by_construction_give_no_significance():
    data = frame("ols")
    with pytest.raises(fr.DataError, match="coefficients of its own"):
        fr.chow("y ~ x", data, by="f", cluster="f")
    alone = fr.ols("y ~ 0 + C(f)", data, cluster=data["g"].where(data["f"] != 0, -1))
    assert np.flatnonzero(np.isnan(alone.bse)).tolist() == [0]
    assert "one cluster determines each: f[0]" in str(alone)


@pytest.mark.parametrize("options", ROBUST)
@pytest.mark.parametrize("scale", [1e-100, 1e100])
def test_extreme_units_change_no_t_value(scale, options):
    data = frame("ols")
    rescaled = data.assign(x=data["x"] * scale, y=data["y"] * scale)
    assert_allclose(fr.ols("y ~ x", rescaled, **options).tvalues, fr.ols("y ~ x", data, **options).tvalues)
