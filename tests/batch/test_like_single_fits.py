"""Covariances, an absorbed factor and residuals in batches, against the loop of single fits."""

import io

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import fastreg as fr
from fastreg import Status

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


def panel(n=1500, seed=0):
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame(rng.normal(size=(n, 2)), columns=["x", "z"])
    for name, count in {"k": 5, "firm": 120, "state": 17, "few": 3, "w": 3}.items():
        frame[name] = rng.integers(0, count, n)
    frame["t"], frame["region"] = rng.permutation(n), frame["firm"] // 10
    frame["y"] = frame["x"] + frame["firm"] / 40 + rng.normal(size=n) * np.exp(frame["z"] / 2)
    frame["hit"] = frame["y"] > 1.5
    frame.loc[::50, "x"] = np.nan
    return frame


PANEL = panel()


def assert_like_loop(model, formula, frame, **options):
    result = getattr(fr.batch, model)(formula, frame, by="k", **options)
    for i, (key, rows) in enumerate(frame.groupby("k")):
        single = getattr(fr, model)(formula, rows, **options)
        for name in "params", "bse", "pvalues", "nobs", "df_resid":
            assert_allclose(getattr(result, name)[i], getattr(single, name), 1e-7, err_msg=name)
        assert_allclose(result.conf_int()[i], single.conf_int(), 1e-7)
        assert_allclose(result.rsquared[i], single.rsquared if model == "ols" else single.prsquared)
        assert_allclose(result.fit(key).bse, single.bse)
        used = np.ones(len(rows), bool) if "w" not in options.values() else rows["w"] > 0
        assert_allclose(result.resid[rows.index][used], single.align(single.resid)[used], 1e-6, 1e-9)
    return result


COVARIANCES = [
    {"cluster": "state"},
    {"cluster": "few"},
    {"cluster": "region", "weights": "w"},
    {"cluster": "region", "counts": "w"},
    {"cluster": ["state", "region"]},
    {"cluster": ["state", "region", "few"]},
    {"vcov": "HC1", "counts": "w"},
    {"vcov": "HAC", "time": "t", "lags": 9},
    {"vcov": "DK", "time": "state"},
]


@pytest.mark.parametrize("model", ["ols", "logit"])
@pytest.mark.parametrize(
    "options",
    [
        *COVARIANCES,
        {"vcov": "HAC"},
        {"vcov": "HAC", "lags": 7, "weights": "w"},
        {"vcov": "HAC", "counts": "w"},
    ],
    ids=str,
)
def test_covariances(model, options):
    assert_like_loop(model, "y ~ x + z" if model == "ols" else "hit ~ x + z", PANEL, **options)


@pytest.mark.parametrize(
    "options", [{}, *COVARIANCES, {"vcov": "HC3"}, {"weights": "w"}, {"singletons": "keep"}], ids=str
)
def test_an_absorbed_factor(options):
    result = assert_like_loop("ols", "y ~ x + z", PANEL, absorb="firm", **options)
    assert_array_equal(result.bse, fr.batch.ols("y ~ x + z | firm", PANEL, by="k", **options).bse)


def test_an_offset():
    result = assert_like_loop("logit", "hit ~ x + offset(z / 2)", PANEL, offset="few", cluster="state")
    assert_allclose(result.predict(PANEL), result.fittedvalues)


def test_predictions_with_an_absorbed_factor():
    frame = PANEL.assign(size=PANEL["firm"] % 7 + 0.1)
    result = fr.batch.ols("y ~ x + size", frame, by="k", absorb="firm")
    assert np.isnan(result.params["size"]).all()
    single = fr.ols("y ~ x", frame[frame["k"] == 2], absorb="firm")
    assert_allclose(result.predict(frame, by=2), single.predict(frame, unseen="nan"))
    assert np.isnan(result.predict(frame.assign(size=frame["size"] + 1))).all()
    with pytest.raises(fr.DataError, match="firm"):
        result.predict(frame.assign(firm=-5))


@pytest.mark.parametrize("options", [{}, {"absorb": "region"}], ids=str)
def test_an_error_that_rests_on_one_cluster_is_nan(options):
    frame = PANEL.assign(treated=1.0 * (PANEL["state"] == 3) * (PANEL["z"] > 0))
    result = assert_like_loop("ols", "y ~ x + treated", frame, cluster="state", **options)
    assert np.isnan(result.bse["treated"]).all()
    assert np.isfinite(result.bse["x"]).all()


def test_a_bad_group_stops_nothing():
    frame = PANEL.dropna().copy()
    frame.loc[frame["k"] == 0, "state"], frame.loc[frame["k"] == 1, "firm"] = 1, frame["t"]
    frame.loc[frame.index[frame["k"] == 2], "z"] = np.inf
    result = fr.batch.ols("y ~ x + z", frame, by="k", absorb="firm", cluster="state")
    assert list(result.status) == [Status.TOO_FEW_ROWS] * 2 + [Status.NONFINITE] + [Status.OK] * 2
    assert_array_equal(np.isnan(result.resid)[frame["k"] < 3], True)


def test_threads_change_no_bit():
    frame = panel(60_000)
    one, two = (
        fr.batch.ols("y ~ x + z", frame, by="firm", absorb="state", cluster="k", threads=t) for t in (1, 2)
    )
    assert_array_equal(one.bse, two.bse)


@pytest.mark.parametrize("options", [{}, {"vcov": "HC1"}, {"vcov": "HAC"}, {"cluster": PANEL["state"]}])
def test_each_response_is_fitted_on_its_own_rows(options):
    rng = np.random.default_rng(0)
    X, Y = PANEL[["x", "z"]], pd.DataFrame(rng.normal(size=(1500, 40)))
    Y = Y.mask((rng.random(Y.shape) < 0.1) & (np.arange(40) % 2 == 0)).rename(columns="s{}".format)
    Y["s6"] = np.nan
    result = fr.batch.ols(X, Y, missing="drop", **options)
    assert np.flatnonzero(result.status).tolist() == [6]
    for j in 0, 1, 38:
        single = fr.ols(X, Y[f"s{j}"], missing="drop", **options)
        assert_allclose([*result.bse[j], result.nobs[j]], [*single.bse, single.nobs])
        assert_allclose(result.fittedvalues[:, j], single.align(single.fittedvalues))
        assert_allclose(result.fit(f"s{j}").params, single.params)
    with pytest.raises(fr.DataError, match="response s6 is missing"):
        fr.batch.ols(X, Y, missing="raise")
    with pytest.raises(fr.DataError, match="index"):
        fr.batch.ols(X, Y[::-1], missing="drop")


def test_a_stack_may_share_its_response_and_its_clusters():
    rng = np.random.default_rng(0)
    X, y, cluster = rng.normal(size=(6, 80, 2)), rng.normal(size=80), np.arange(80) % 9
    result = fr.batch.ols(X, y, cluster=cluster)
    for i in range(6):
        single = fr.ols(X[i], y, cluster=cluster)
        assert_allclose([*result.bse[i], *result.resid[i]], [*single.bse, *single.resid])
    with pytest.raises(fr.DataError, match=r"y of shape \(6, 80\) or \(80,\)"):
        fr.batch.ols(X, y[:6])


def test_residuals_notice_changed_data():
    x, y = np.random.default_rng(0).normal(size=(2, 50))
    results = fr.batch.ols(x, y, by=np.arange(50) % 2), fr.batch.rolling(x, y, window=9)
    y[20] += 1
    for result in results:
        with pytest.raises(fr.DataError, match="changed"):
            _ = result.resid


@pytest.mark.parametrize(
    "options",
    [{}, {"cluster": "state"}, {"vcov": "HC1"}, {"information": "expected", "vcov": "classical"}],
    ids=str,
)
@pytest.mark.parametrize("family", ["poisson", "negbin", "gamma", "tweedie"])
def test_families(family, options):
    rng = np.random.default_rng(0)
    frame = PANEL.assign(e=rng.uniform(1, 2, 1500), g=PANEL["few"].astype(str))
    frame["y"] = rng.poisson(frame["e"] * np.exp(frame["z"] / 2) * rng.gamma(2, size=1500)) + (
        family == "gamma"
    )
    if family != "gamma":  # Those rows are separated.
        frame.loc[(frame["k"] == 1) & (frame["g"] == "2"), "y"] = 0
    options = {"family": family, "exposure": "e", **options}
    result = fr.batch.glm("y ~ z + g", frame, by="k", **options)
    file = io.StringIO()
    result.save(file)
    assert_array_equal(fr.load(io.StringIO(file.getvalue())).predict(frame), result.predict(frame))
    for key, rows in frame.groupby("k"):
        single = fr.glm("y ~ z + g", rows, **options)
        for name in "params", "bse", "pvalues", "nobs", "deviance", *["theta"] * (family == "negbin"):
            assert_allclose(getattr(result, name)[key], getattr(single, name), 1e-6, err_msg=name)
        assert_allclose(result.fittedvalues[rows.index], single.align(single.fittedvalues), 1e-6)


def test_a_covariance_that_no_group_has_is_an_error():
    with pytest.raises(fr.DataError, match="both have state"):
        fr.batch.ols("y ~ x", PANEL, by="k", vcov="HAC", time="state")


@pytest.mark.parametrize("options", [{}, {"cluster": "state", "singletons": "keep"}], ids=str)
def test_an_absorbed_factor_in_a_logit(options):
    assert_like_loop("logit", "hit ~ x + z + offset(few / 3) | firm", PANEL, **options)


def test_an_absorbed_factor_beside_separated_rows_and_a_collinear_column():
    rng = np.random.default_rng(0)
    frame = PANEL.assign(
        y=rng.poisson(np.exp(PANEL["z"] / 2)), size=PANEL["region"] + 0.5, d=1.0 * (PANEL["few"] == 0)
    )
    frame.loc[(frame["k"] == 1) & (frame["d"] == 1), "y"] = 0
    result = fr.batch.glm("y ~ z + size + d | region", frame, by="k", family="poisson")
    for key, rows in frame.groupby("k"):
        single = fr.poisson("y ~ z + size + d | region", rows)
        assert_allclose([result.params[key], result.bse[key]], [single.params, single.bse], 1e-6)
        assert_allclose(result.predict(frame, by=key), single.predict(frame), 1e-6)


@pytest.mark.parametrize("options", [{}, {"weights": "w"}])
@pytest.mark.parametrize("cluster", ["state", ["state", "few"]])
def test_one_untreated_cluster_beside_period_effects_leaves_no_error(cluster, options):
    frame = PANEL.assign(year=PANEL["t"] % 6)
    controls = np.where(frame["k"] == 0, 1, 8)
    frame["treated"] = 1.0 * ((frame["year"] > 2) & (frame["state"] >= controls))
    formula = "y ~ treated + z | year"
    fits = fr.batch.ols(formula, frame, by="k", cluster=cluster, **options)
    singles = [fr.ols(formula, rows, cluster=cluster, **options).bse for _, rows in frame.groupby("k")]
    assert np.isnan(fits.bse["treated"][0])
    assert_allclose(fits.bse, singles, 1e-8)


def test_tweedie_likelihoods():
    frame = PANEL.assign(y=PANEL["y"].clip(0))
    fits = fr.batch.glm("y ~ x", frame, by="k", family="tweedie")
    assert_allclose(fits.llf, [fr.glm("y ~ x", rows, family="tweedie").llf for _, rows in frame.groupby("k")])


def test_separation_that_leaves_fewer_rows_than_columns_determines_no_slope():
    rows = {"x": [1.4, 0.2, -0.1, -1.8, -1.2], "z": [-0.2, -0.3, -1.5, -0.2, -0.6], "y": [0, 1, 2, 4, 3]}
    rows |= {"f": list("bbcaa")}
    for fitted in (
        fr.poisson("y ~ x + z + f", rows).predict(rows),
        (fits := fr.batch.glm("y ~ x + z + f", rows, by=np.zeros(5), family="poisson")).fittedvalues,
    ):
        assert_allclose(fitted, [np.nan, 1, 2, 4, 3], 1e-6)
    assert np.isnan([fits.params["x"], fits.params["z"]]).all()
