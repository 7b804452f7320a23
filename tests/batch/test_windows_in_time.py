"""Gaps, spans, half-lives, forecasts and many responses, against a plain NumPy fit of each window."""

import datetime

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

import fastreg as fr
from fastreg import Status


def market(n=700, stocks=2, gaps=0.1, ties=False, seed=0):
    """Irregular days, with one long suspension, in shuffled order."""
    rng = np.random.default_rng(seed)
    steps = rng.integers(0 if ties else 1, 4, (stocks, n))
    steps[:, n // 2] = 400
    frame = pd.DataFrame(rng.normal(size=(stocks * n, 3)), columns=["x", "z", "y"])
    frame["stock"] = np.repeat(list("abcdef")[:stocks], n)
    frame["day"] = np.datetime64("2000-01-01") + steps.cumsum(axis=1).ravel()
    frame["y"] += 2 * frame["x"]
    frame["w"] = rng.integers(1, 4, len(frame))
    for name in "xy":
        frame.loc[rng.random(len(frame)) < gaps / 2, name] = np.nan
    return frame.sample(frac=1, random_state=seed, ignore_index=True)


def reference(series, end, window=None, halflife=None, weights=None):
    """Coefficients, errors, degrees of freedom, rows in use and RSS of the window that ends at a row."""
    day = series["day"].to_numpy()
    end = np.searchsorted(day, day[end], "right") - 1
    days, rows = (day[end] - day) / np.timedelta64(1, "D"), end - np.arange(len(series))
    inside = (rows >= 0) & series[["x", "y"]].notna().all(axis=1).to_numpy()
    if window is not None:
        inside &= days < int(window[:-1]) if isinstance(window, str) else rows < window
    age = (
        0 * rows
        if halflife is None
        else days / int(halflife[:-1])
        if isinstance(halflife, str)
        else rows / halflife
    )
    own, decay = series[inside], 0.5 ** age[inside]
    X, w = np.column_stack([np.ones(len(own)), own[["x", "z"]]]), decay * (own[weights] if weights else 1)
    w, y = np.asarray(w), own["y"].to_numpy()
    if len(own) < 3:
        return None, None, None, len(own), None
    inverse = np.linalg.pinv(X * np.sqrt(w)[:, None], 1e-20)
    params = inverse @ (y * np.sqrt(w))
    effective, ssr = decay.sum() ** 2 / (decay**2).sum(), w @ (y - X @ params) ** 2
    scale = ssr / decay.sum() * effective / (effective - 3) if effective > 3 + 1e-9 else np.nan
    return params, np.sqrt(scale * (inverse**2 @ decay)), effective - 3, len(own), ssr


@pytest.mark.parametrize(
    "options",
    [
        {"window": 30},
        {"window": 300, "weights": "w"},
        {"window": None},
        {"window": "30D"},
        {"window": "900D", "weights": "w"},
        {"halflife": 20},
        {"halflife": 2.5, "weights": "w"},
        {"halflife": "40D"},
        {"halflife": "40D", "window": 280},
        {"halflife": 3, "window": "1100D"},
        {"halflife": 10, "window": 40},
    ],
    ids=str,
)
@pytest.mark.parametrize("ties", [False, True])
@pytest.mark.parametrize("hard", [False, True], ids=["float64", "double-double"])
def test_every_window_agrees_with_numpy(options, ties, hard):
    frame = market(ties=ties)
    if hard:
        frame["z"] = frame["x"].fillna(0) + 1e-4 * frame["z"]
    result = fr.batch.rolling("y ~ x + z", frame, by="stock", time="day", min_rows=6, **options)
    series = frame[frame["stock"] == "b"].sort_values("day", kind="stable")
    for end in [*range(0, 700, 23), 349, 699]:
        row, (params, bse, df, nobs, ssr) = series.index[end], reference(series, end, **options)
        assert (result.nobs[row], result.status[row]) == (
            nobs,
            Status.OK if nobs >= 6 else Status.TOO_FEW_ROWS,
        )
        if nobs >= 6:
            assert_allclose(result.params[row], params, 1e-7, 1e-9)
            assert_allclose([*result.bse[row], result.df_resid[row], result.ssr[row]], [*bse, df, ssr], 1e-7)
            assert_allclose(result.pvalues[row], 2 * stats.t.sf(np.abs(params / bse), df), 1e-4)


def test_by_default_a_window_has_its_full_length_and_half_of_it_in_use():
    x, y = np.random.default_rng(0).normal(size=(2, 40))
    y[20:26] = np.nan
    for result in (
        fr.batch.rolling(x, y, window=10, missing="drop"),
        fr.batch.rolling("y ~ x", {"x": x, "y": y}, window=10),
    ):
        assert np.flatnonzero(result.status).tolist() == [*range(9), *range(25, 30)]
        assert_allclose(result.fit(24).bse, result.bse[24])
        assert result.fit(24).ndropped == 5
    with pytest.raises(fr.DataError, match="row 20"):
        fr.batch.rolling(x, y, window=10, missing="raise")


def test_an_infinity_is_no_gap():
    x, y = np.random.default_rng(0).normal(size=(2, 40))
    x[20], y[19] = np.inf, np.nan
    result = fr.batch.rolling(x, y, window=10, missing="drop")
    assert np.flatnonzero(result.status == Status.NONFINITE).tolist() == list(range(20, 30))


@pytest.mark.parametrize("terms", ["I(x > 0)", "ifelse(x > 0, z, 0)", "pmax(x, 0) + z", "C(w):x"])
def test_a_missing_input_makes_a_gap_whatever_is_computed_from_it(terms):
    frame = market(200, 1)
    result = fr.batch.rolling(f"y ~ {terms}", frame, window=80)
    assert_allclose(result.bse[150], fr.ols(f"y ~ {terms}", frame[71:151]).bse)


def test_a_span_is_closed_on_the_right_and_needs_one_row_more_than_coefficients():
    frame = market(30, 1, 0).assign(day=pd.date_range("2020-03-01", periods=30))
    spans = "5D", "120h", datetime.timedelta(5), pd.Timedelta("5D"), np.timedelta64(5, "D"), "4.5D"
    frames = frame, pl.from_pandas(frame), frame.assign(day=frame["day"].dt.date)
    frames += (frame.assign(day=frame["day"].dt.tz_localize("UTC").dt.tz_convert("America/New_York")),)
    expected = fr.batch.rolling("y ~ x", frame, window=5, min_rows=3).params
    for span, data in zip(spans, frames * 2, strict=False):
        assert_allclose(fr.batch.rolling("y ~ x", data, window=span, time="day").params, expected)


@pytest.mark.parametrize(
    "options", [{"window": 50}, {"window": "99D"}, {"halflife": 9}, {"halflife": "30D"}], ids=str
)
def test_no_window_looks_ahead_or_depends_on_threads_or_order(options):
    frame = market(3000, 3)
    whole = fr.batch.rolling("y ~ x + z", frame, by="stock", time="day", threads=2, **options)
    past = frame[frame["day"] < "2012-01-01"].sort_values("day")
    early = fr.batch.rolling("y ~ x + z", past, by="stock", time="day", threads=1, **options)
    assert_allclose(early.bse, whole.bse[past.index], 1e-9)
    assert_allclose(early.forecast, whole.forecast[past.index], 1e-7, 1e-9)
    assert_array_equal(
        whole.bse, fr.batch.rolling("y ~ x + z", frame, by="stock", time="day", threads=1, **options).bse
    )


@pytest.mark.parametrize("term", ["scale(x)", "center(x)", "poly(x, 2)", "ns(x, df=3)"])
def test_a_formula_that_learns_from_later_rows_is_refused(term):
    with pytest.raises(fr.FormulaError, match="later rows"):
        fr.batch.rolling(f"y ~ {term}", market(50, 1))


@pytest.mark.parametrize("ties", [False, True])
def test_residuals_and_forecasts(ties):
    frame = market(120, ties=ties)
    result = fr.batch.rolling("y ~ x + z", frame, by="stock", time="day", window=20)
    X = np.column_stack([np.ones(len(frame)), frame[["x", "z"]]])
    assert_allclose(result.resid, frame["y"] - (X * result.params).sum(axis=1))
    assert_array_equal(np.isnan(result.fittedvalues), np.isnan(result.resid))
    for row in range(0, len(frame), 7):
        earlier = frame["day"][(frame["stock"] == frame["stock"][row]) & (frame["day"] < frame["day"][row])]
        assert_allclose(
            result.forecast[row], X[row] @ result.params[earlier.idxmax()] if len(earlier) else np.nan
        )
    assert np.isfinite(result.forecast[frame["y"].isna()]).any()


def test_a_row_without_a_key_or_a_time_is_in_no_window():
    frame = market(100)
    frame.loc[[3, 50], "day"], frame.loc[[7, 50], "stock"] = pd.NaT, None
    result = fr.batch.rolling("y ~ x", frame, by="stock", time="day", window="60D")
    known = frame.dropna(subset=["day", "stock"])
    assert_array_equal(
        result.bse[known.index], fr.batch.rolling("y ~ x", known, by="stock", time="day", window="60D").bse
    )
    assert (result.status[[3, 7, 50]] == Status.TOO_FEW_ROWS).all()
    assert np.isnan(result.forecast[[3, 7, 50]]).all()
    assert result.to_pandas()["day"].isna().sum() == 2


@pytest.mark.parametrize("options", [{"window": 40}, {"halflife": 1.5}, {"window": "90D"}], ids=str)
def test_each_response_has_its_own_gaps(options):
    frame, rng = market(400, 1, ties=True), np.random.default_rng(1)
    returns = pd.DataFrame(rng.normal(size=(400, 3)), columns=list("pqr")).mask(rng.random((400, 3)) < 0.1)
    returns.loc[frame["day"] < "2000-09-01", "q"] = np.nan
    options = {**options, "time": frame["day"], "missing": "drop"}
    result = fr.batch.rolling(frame[["x"]], returns, **options)
    assert result.params["x"].shape == result.resid.shape == returns.shape
    for j, name in enumerate(returns):
        alone = fr.batch.rolling(frame[["x"]], returns[name], **options)
        for attribute in "params", "pvalues", "nobs", "status", "resid", "forecast":
            assert_array_equal(getattr(result, attribute)[:, j], getattr(alone, attribute))
        assert_array_equal(result.to_pandas().query("response == @name")["x_se"], alone.bse["x"])


@pytest.mark.parametrize(
    "options", [{"window": 40}, {"halflife": 1.2}, {"window": "90D", "halflife": "30D"}], ids=str
)
def test_counts_are_rows_repeated_at_one_time(options):
    frame = market(300, 1)
    result = fr.batch.rolling("y ~ x", frame, time="day", counts="w", **options)
    if isinstance(options.get("window"), str):
        repeated = fr.batch.rolling("y ~ x", frame.loc[frame.index.repeat(frame["w"])], time="day", **options)
        fitted = result.status == Status.OK
        assert_allclose(result.bse[fitted], repeated.bse[frame["w"].cumsum() - 1][fitted])
    last = frame.sort_values("day").tail(options["window"] if options.get("window") == 40 else 300)
    if "halflife" not in options or "window" not in options:
        assert result.nobs[last.index[-1]] == last.dropna()["w"].sum()


def test_lags_stay_within_each_series():
    frame = market(60, gaps=0).sort_values(["stock", "day"], ignore_index=True).assign(t=np.arange(120) % 60)
    result = fr.batch.rolling("y ~ lag(x)", frame, by="stock", time="t", window=20)
    by_hand = frame.assign(x=frame.groupby("stock")["x"].shift())
    assert_allclose(result.params, fr.batch.rolling("y ~ x", by_hand, by="stock", window=20).params)


def test_intervals_under_a_halflife_cover():
    rng = np.random.default_rng(0)
    x, y = rng.normal(size=(2, 400_000))
    rejected = fr.batch.rolling(x, y, halflife=10).pvalues[200::50] < 0.05
    assert_allclose(rejected.mean(axis=0), 0.05, atol=0.01)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"window": "30D"}, "pass time="),
        ({"window": "3M", "time": "day"}, "in days"),
        ({"window": np.timedelta64(3, "M"), "time": "day"}, "in days"),
        ({"window": "0D", "time": "day"}, "positive"),
        ({"window": "30D", "time": "w"}, "'w' holds"),
        ({"halflife": 0}, "halflife"),
        ({"halflife": np.nan}, "halflife"),
        ({"missing": "skip"}, "missing must be"),
        ({"time": "stock"}, "holds text"),
    ],
)
def test_bad_keywords_are_named(options, message):
    with pytest.raises(ValueError, match=message):
        fr.batch.rolling("y ~ x", market(20), **options)


def test_a_span_refuses_categories_that_run_against_time():
    frame = market(20, 1)
    frame["day"] = pd.Categorical(frame["day"], frame["day"].sort_values(ascending=False))
    with pytest.raises(fr.DataError, match="order of time"):
        fr.batch.rolling("y ~ x", frame, window="9D", time="day")
