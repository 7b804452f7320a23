"""lag, lead and diff go by time within unit, and not by the order of the rows."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from support import dataset, from_r

import fastreg as fr

PANEL = dataset("wagepan").query("(nr + year) % 7 != 0").sample(frac=1, random_state=0)
KEYS = {"unit": "nr", "time": "year"}
FORMULA = "lwage ~ lag(hours) + lag(union, 2) + lead(hours)"


@pytest.mark.parametrize(
    ("formula", "name"), [(FORMULA, "lags"), ("diff(lwage) ~ diff(hours) + lag(lwage)", "differences")]
)
def test_lags_in_a_shuffled_panel_with_gaps_are_those_of_fixest(formula, name):
    fit, expected = fr.ols(formula, PANEL, **KEYS), from_r("formulas")["panel"][name]
    assert_allclose([fit.params, fit.bse], [expected["params"], expected["bse"]], 1e-9)


@pytest.mark.parametrize("seed", range(6))
def test_a_lag_is_a_join_on_unit_and_period(seed):
    rng = np.random.default_rng(seed)
    unit = rng.integers(0, 40, 600)
    # Units that live at different times make the table of all cells too large to hold.
    frame = pd.DataFrame({"u": unit, "t": rng.integers(0, 12, 600) + 9 * unit * (seed % 2)}).drop_duplicates()
    frame = frame.assign(y=rng.normal(size=len(frame)), g=rng.choice(list("abc"), len(frame)))
    frame["x"] = np.where(rng.random(len(frame)) < 0.05, np.nan, rng.uniform(1, 2, len(frame)))
    joined = frame
    for k in 1, 2:
        earlier = frame.assign(t=frame["t"] + k)
        joined = joined.merge(earlier, "left", ["u", "t"], suffixes=("", str(k)))
    fit = fr.ols("y ~ lag(log(x)) + lag(g, 2) + diff(diff(y1))", joined, unit="u", time="t")
    joined["y3"] = frame.merge(frame.assign(t=frame["t"] + 3), "left", ["u", "t"])["y_y"]
    expected = fr.ols("y ~ log(x1) + g2 + I(y1 - 2 * y2 + y3)", joined)
    assert_array_equal(fit.rows, expected.rows)
    assert_allclose(fit.params, expected.params)


@pytest.mark.parametrize(
    "times",
    [
        np.arange(1990, 2050, 5),
        np.arange(12.0),
        *(
            pd.date_range("2019-12-31", periods=12, freq=f)
            for f in ("D", "W", "6W", "ME", "QS", "YS", "15min")
        ),
        *(pd.date_range("2023-11-04 20:00", periods=12, freq=f, tz="America/New_York") for f in ("h", "D")),
        pd.date_range("2020-01-01", periods=12, freq="MS").date,
        pd.period_range("2020Q1", periods=12, freq="Q"),
        pd.to_timedelta(np.arange(12), unit="D"),
    ],
)
def test_a_period_is_the_longest_step_of_the_calendar_that_fits(times):
    present = np.arange(12) != 5
    data = {"y": np.sin(np.arange(12))[present], "t": times[present]}
    fit = fr.ols("y ~ lag(y)", data, time="t")
    assert_array_equal(fit.rows, [1, 2, 3, 4, 6, 7, 8, 9, 10])
    assert_allclose(fit.predict(data), fit.align(fit.fittedvalues))


def test_new_data_gives_the_earlier_rows_or_the_lag_itself(tmp_path):
    fit = fr.ols("lwage ~ hours + lag(hours)", PANEL, **KEYS)
    fit.save(tmp_path / "fit.json")
    for model in fit, fr.load(tmp_path / "fit.json"):
        expected = fit.params @ [1, 2000, 1500]
        rows = pl.DataFrame({"nr": [-1, -1, -1], "year": [2001, 2000, 2003], "hours": [2000, 1500, 900]})
        assert_allclose(model.predict(rows), [expected, np.nan, np.nan])
        assert np.isnan(model.predict(rows[[0, 2]])).all()  # two years apart are still two periods
        assert_allclose(model.predict({"hours": 2000, "lag(hours)": 1500}), expected)
        with pytest.raises(fr.DataError, match=r"no column 'nr'.*a column named 'lag\(hours\)'"):
            model.predict({"hours": [2000]})
    assert_allclose(fr.load(tmp_path / "fit.json", PANEL).resid, fit.resid)


def test_a_lag_has_a_marginal_effect_of_its_own():
    fit = fr.logit("union ~ hours + lag(hours) + I(lag(hours, 1)**2) + lag(union)", PANEL, **KEYS)
    earlier = PANEL[["nr", "year", "hours", "union"]].assign(year=PANEL["year"] + 1)
    joined = PANEL.merge(earlier, "left", ["nr", "year"], suffixes=("", "1"))
    expected = fr.logit("union ~ hours + hours1 + I(hours1**2) + union1", joined).marginal_effects()
    effects = fit.marginal_effects()
    assert list(effects["term"]) == ["hours", "lag(hours)", "lag(union)"]
    assert_allclose(
        [effects["estimate"], effects["std_error"]], [expected["estimate"], expected["std_error"]]
    )


SMALL = {
    "y": [1, 3, 2, 5, 4],
    "x": [1, -1, 2, 3, 4],
    "t": [1, 2, 3, 4, 5],
    "twice": [1, 2, 3, 2, 5],
    "u": [7] * 5,
}


@pytest.mark.parametrize(
    ("formula", "options", "message"),
    [
        ("y ~ lag(x)", {}, "pass time="),
        ("y ~ lag(x)", {"time": "twice"}, "rows 1 and 3 both have twice = 2; pass unit="),
        ("y ~ lag(x)", {"time": "twice", "unit": "u"}, "both have u = 7 and twice = 2"),
        ("y ~ lag(x)", {"time": [0.5, 1, 2, 3, 4]}, "whole numbers or dates"),
        ("y ~ lag(log(x))", {"time": "t"}, r"undefined \(NaN\) in row 1"),
        ("y ~ lag(x, 9)", {"time": "t"}, "missing in every row"),
        ("y ~ lag(scale(x))", {"time": "t"}, r"scale\(lag\(x\)\)"),
    ],
)
def test_what_cannot_be_lagged_is_explained(formula, options, message):
    with pytest.raises((fr.DataError, fr.FormulaError), match=message):
        fr.ols(formula, SMALL, **options)


def test_a_stream_refuses_lags():
    with pytest.raises(fr.FormulaError, match=r"lag\(x\) reads other rows"):
        fr.stream.ols("y ~ lag(x)", [SMALL])


def test_the_design_matrix_shows_lags_by_times_that_float64_would_round():
    data = {"x": [1, 2, 4, 8, 16], "t": [2**60, 2**60 + 1, 2**60 + 2, None, 2**60 + 4]}
    assert_array_equal(fr.design_matrix("0 + lag(x) + diff(x)", data, time="t")[0], [[1, 1], [2, 2]])


@pytest.mark.parametrize("effects", ["+ C(year)", "| nr + year", "| black^year"])
def test_the_first_period_has_no_effect_and_predicts_nan(effects):
    fit = fr.ols(f"lwage ~ lag(hours) {effects}", PANEL, **KEYS)
    assert_allclose(fit.predict(PANEL), fit.align(fit.fittedvalues))
    with pytest.raises(fr.DataError, match="1988"):
        fit.predict(PANEL.assign(year=PANEL["year"] + 1))
