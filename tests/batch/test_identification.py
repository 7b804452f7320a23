"""A batch's coefficient means the same in every fit, or is NaN; and so does a prediction."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from support import simulated

import fastreg as fr
from fastreg import Status

pytestmark = pytest.mark.filterwarnings("ignore::fastreg.CollinearityWarning")


def determined(X, gradients):
    """Which gradients lie in the row space of X."""
    return np.abs(gradients - gradients @ np.linalg.pinv(X, 1e-10) @ X).max(axis=1) < 1e-7


def test_a_group_with_no_controls():
    data = {"k": [0] * 6 + [1] * 4 + [2] * 2, "y": [1, 3, 11, 13, 21, 23, 10, 12, 30, 32, 5, 8]}
    data["arm"] = ["control"] * 2 + ["v1", "v1", "v2", "v2"] * 2 + ["v1", "v2"]
    result = fr.batch.ols('y ~ C(arm, ref="control")', data, by="k")
    assert_allclose(result.params, [[2, 10, 20], [np.nan] * 3, [np.nan] * 3])
    assert np.isnan(result.bse[1:]).all()
    assert_allclose(result.predict({"arm": ["control", "v1", "v2"], "k": 1}), [np.nan, 11, 31])
    assert_allclose(result.predict({"arm": ["control", "v1", "v2"], "k": 2}), [np.nan, 5, 8])
    assert_allclose(result.resid, [-1, 1] * 5 + [0, 0], atol=1e-12)
    assert_allclose(result.fit(1).params, [11, 20])


def test_a_window_that_has_lost_the_base_level():
    g = np.array(list("abc" * 10 + "bc" * 15 + "abc"))
    x, noise = np.random.default_rng(0).normal(size=(2, len(g)))
    y = np.select([g == "b", g == "c"], [10, 30]) + x + 0.01 * noise
    result = fr.batch.rolling("y ~ x + g", {"y": y, "x": x, "g": g}, window=12)
    assert_allclose(result.params[11:39], np.tile([0, 1, 10, 30], (28, 1)), atol=0.05)
    assert_allclose(result.params[39:60], np.tile([np.nan, 1, np.nan, np.nan], (21, 1)), atol=0.05)
    assert np.abs(result.resid[11:]).max() < 0.05
    # No window before row 60 can forecast the level that comes back there.
    assert np.flatnonzero(np.isnan(result.forecast)).tolist() == [*range(12), 60]


@pytest.mark.parametrize("model", ["ols", "logit"])
@pytest.mark.parametrize(
    "terms",
    [
        "x + g",
        "g*x",
        "g*h + x",
        "0 + g:h",
        "0 + g + g:x + h",
        "g/h",
        "C(t % 4) + h:x",
        "C(g, Sum) + x",
        "i(t, x, ref=0)",
        "x + I(1 * (t > 1))",
    ],
)
def test_just_what_a_group_determines_is_reported(model, terms):
    rng = np.random.default_rng(1)
    k, t = np.arange(6000) % 12, rng.integers(0, 4, 6000)
    frame = pd.DataFrame({"k": k, "t": t, "x": rng.normal(size=6000), "y": rng.integers(0, 2, 6000)})
    frame = frame.assign(g=np.array(list("abcd"))[t], h=rng.choice(list("uvw"), 6000))
    kept = (t >= k % 3) & ((frame["h"] != "u") | (k < 6)) & ((t != 2) | (k != 4))
    frame = frame[kept & ~((k == 1) & (t == 3) & (frame["h"] == "w"))]
    # A level that only rows of weight 0 have is absent too.
    frame = frame.assign(w=np.where((frame["k"] == 3) & (frame["t"] == 0), 0, 1))
    result = getattr(fr.batch, model)(f"y ~ {terms}", frame, by="k", counts="w")
    X = fr.design_matrix(f"y ~ {terms}", frame)[0]
    for key in result.keys:
        own = ((frame["k"] == key) & (frame["w"] > 0)).to_numpy()
        single = getattr(fr, model)(X[own], frame["y"][own], intercept=False)
        known = determined(X[own], np.eye(X.shape[1]))
        assert_allclose(result.params[key], np.where(known, single.params, np.nan), 1e-7, 1e-10)
        assert_allclose(result.bse[key], np.where(known, single.bse, np.nan), 1e-7)
        expected = np.where(determined(X[own], X[:200]), X[:200] @ np.nan_to_num(single.params), np.nan)
        assert_allclose(result.predict(frame[:200], by=key, linear=True), expected, 1e-7, 1e-10)
    assert_allclose(result.fit(2).fittedvalues, result.fittedvalues[frame["k"] == 2])


def test_a_regressor_that_is_constant_in_a_group_hides_the_intercept():
    X, y = simulated(60, 2)
    X[:30, 1] = 1.7e9
    result = fr.batch.ols(X, y, by=np.arange(60) // 30)
    assert np.isnan(result.params).tolist() == [[True, False, True], [False] * 3]
    predicted = result.predict([[1, 1.7e9], [1, 1.7e9 + 1]], by=0)
    assert_allclose(predicted, [fr.ols(X[:30, 0], y[:30]).predict([1])[0], np.nan])


def test_a_column_that_is_collinear_in_all_the_data_hides_nothing():
    X, y = simulated(90, 3)
    X[:, 2] = X[:, 0] - 2 * X[:, 1] + 1
    for fit in (
        lambda X: fr.batch.ols(X, y, by=np.arange(90) % 3),
        lambda X: fr.batch.ols(X, np.column_stack([y, y**2])),
        lambda X: fr.batch.rolling(X, y, window=20),
    ):
        assert_allclose(fit(X).params[:, :3], fit(X[:, :2]).params)
    result = fr.batch.ols(X, np.column_stack([y, y**2]))
    assert np.isnan(result.predict([X[0], X[0] + [0, 0, 1]])).tolist() == [[False] * 2, [True] * 2]


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_shares_are_collinear_at_their_own_precision(dtype):
    shares, y = np.random.default_rng(0).dirichlet([2, 2, 2], 200), simulated(200, 1)[1]
    for result in (
        fr.batch.ols(shares.astype(dtype), y, by=np.arange(200) % 2),
        fr.batch.rolling(shares.astype(dtype), y, window=50),
    ):
        assert np.isnan(result.params[-1]).tolist() == [False, False, False, True]
        assert np.isfinite(result.predict(shares.astype(np.float32), by=len(result) - 1)).all()
        assert np.isnan(result.predict(shares * 1.001, by=len(result) - 1)).all()


def test_a_factor_nested_in_the_groups():
    k, (X, y) = np.arange(3000) // 10, simulated(3000, 1)
    frame = pd.DataFrame({"k": k, "x": X[:, 0], "y": y, "plant": 2 * k + np.arange(3000) % 2})
    result = fr.batch.ols("y ~ x + C(plant)", frame, by="k", vcov="HC1")
    assert np.isfinite(result.params).sum(axis=1).tolist() == [3] + [1] * 299
    for key in 0, 1, 299:
        single = fr.ols("y ~ x + C(plant)", frame[k == key], vcov="HC1")
        assert_allclose(result.bse["x"][key], single.bse["x"])
        assert_allclose(result.resid[k == key], single.resid)


@pytest.mark.parametrize(
    "options", [{"vcov": "HC1"}, {"vcov": "HC3"}, {"vcov": "HAC"}, {"cluster": "c"}], ids=str
)
def test_arms_with_no_events_get_no_stars(options):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(
        {"k": np.arange(2400) // 60, "arm": rng.choice(list("abc"), 2400), "c": np.arange(2400) % 10}
    )
    frame["y"] = (frame["arm"] == "c") * (rng.random(2400) < 0.5)
    result = fr.batch.ols("y ~ arm", frame, by="k", **options)
    assert (result.status == Status.OK).all()
    assert_array_equal(np.isnan(result.pvalues), np.tile([True, True, False], (40, 1)))
