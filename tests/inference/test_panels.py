"""Covariances for panels: Newey–West within units, Driscoll–Kraay, and up to four clusters."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import fastreg as fr
from tests.support import dataset, from_r

FORMULA = "lwage ~ union + married + hours"
PANEL = {"unit": "nr", "time": "year"}
CASES = {
    "pooled_hac": {"vcov": "HAC", "lags": 3, **PANEL},
    "pooled_dk": {"vcov": "DK", "lags": 2, "time": "year"},
    "default_hac": {"vcov": "HAC", "absorb": "nr", **PANEL},
    "default_dk": {"vcov": "DK", "absorb": "nr", **PANEL},
    "weighted_hac": {"vcov": "HAC", "lags": 4, "absorb": "nr", "weights": "educ", **PANEL},
    "weighted_dk": {"vcov": "DK", "lags": 3, "absorb": "nr", "weights": "educ", "time": "year"},
    "three_way": {"cluster": ["nr", "exper", "educ"]},
    "four_way": {"cluster": ["nr", "exper", "educ", "year"]},
}


@pytest.fixture(scope="module")
def panel():
    whole = dataset("wagepan")
    return whole[(whole.nr * 7 + whole.year * 3) % 11 > 1].sample(frac=1, random_state=0)


@pytest.mark.parametrize("case", CASES)
def test_errors_equal_fixest_on_a_shuffled_panel_with_gaps(panel, case):
    fit, expected = fr.ols(FORMULA, panel, **CASES[case]), from_r("panels")[case]
    assert_allclose(fit.bse, expected["bse"], rtol=1e-9)
    assert_allclose(fit.pvalues, expected["pvalues"], rtol=1e-7)


def test_a_logit_takes_driscoll_kraay(panel):
    fit = fr.logit("union ~ married + educ", panel, vcov="DK", lags=1, time="year")
    assert_allclose(fit.bse, from_r("panels")["logit_dk"]["bse"], rtol=1e-6)


@pytest.mark.parametrize("case", ["pooled_dk", "three_way", "four_way"])
def test_streams_agree(panel, case):
    chunks = [panel[start : start + 500] for start in range(0, len(panel), 500)]
    assert_allclose(
        fr.stream.ols(FORMULA, chunks, **CASES[case]).bse, from_r("panels")[case]["bse"], rtol=1e-9
    )


@pytest.mark.parametrize("seed", range(4))
def test_hac_equals_its_definition_with_missing_and_weightless_rows(seed, monkeypatch):
    monkeypatch.setattr("fastreg.inference.serial.BLOCK_VALUES", 1)
    rng, lags = np.random.default_rng(seed), 1 + 3 * seed
    unit, t = np.divmod(rng.permutation(40 * 15)[:400], 15)
    x, y, w = rng.normal(size=400), rng.normal(size=400), rng.integers(0, 4, 400)
    x[:9] = np.nan
    days = pd.bdate_range("2024-01-01", periods=15)[t]
    fit = fr.ols("y ~ x", {"x": x, "y": y}, weights=w, vcov="HAC", lags=lags, unit=unit, time=days)
    used = ~np.isnan(x) & (w > 0)
    X, y, w, unit, t = np.column_stack([np.ones(400), x])[used], y[used], w[used], unit[used], t[used]
    scores = X * (w * (y - X @ fit.params))[:, None]
    kernel = np.maximum(1 - np.abs(t - t[:, None]) / (lags + 1), 0) * (unit == unit[:, None])
    bread = np.linalg.inv(X.T @ (X * w[:, None]))
    factor = 15 / 14 * (len(y) - 1) / (len(y) - 2)
    assert_allclose(fit.cov_params(), factor * bread @ scores.T @ kernel @ scores @ bread, rtol=1e-10)


def test_time_alone_puts_one_series_in_order():
    series = dataset("phillips")
    ordered = fr.ols("inf ~ unem", series, vcov="HAC")
    shuffled = fr.ols("inf ~ unem", series.sample(frac=1, random_state=1), vcov="HAC", time="year")
    assert_allclose([shuffled.bse, shuffled.pvalues], [ordered.bse, ordered.pvalues], rtol=1e-10)


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ({"vcov": "HAC", "absorb": "nr"}, "needs time="),
        ({"vcov": "DK"}, "needs time="),
        ({"vcov": "HAC", "unit": "nr"}, "unit= needs time="),
        ({"vcov": "HAC", "time": "year"}, "both have year = 1980; pass unit="),
        ({"vcov": "HAC", "unit": "black", "time": "year"}, "both have black = 0 and year = 1980"),
        ({"vcov": "DK", "time": "year", "lags": 8}, "only 8 periods"),
        ({"vcov": "DK", "time": "text"}, "no certain order"),
        ({"vcov": "DK", "time": "one"}, "a single value"),
    ],
)
def test_what_has_no_answer_is_refused(panel, keywords, message):
    with pytest.raises(ValueError, match=message):
        fr.ols(FORMULA, panel.assign(text=panel.year.astype(str), one=1), **keywords)


def test_a_stream_cannot_sort_by_time(panel):
    with pytest.raises(fr.DataError, match="cannot sort"):
        fr.stream.ols(FORMULA, [panel], vcov="HAC", time="year")


def test_driscoll_kraay_gives_no_error_for_what_one_period_determines(panel):
    fit = fr.ols("lwage ~ union + i(year, black, ref=1980) + C(year)", panel, vcov="DK", time="year")
    assert [name for name in fit.names if np.isfinite(fit.bse[name])] == ["union"]
    assert "one period determines each" in " ".join(str(fit.summary()).split())
