import io

import numpy as np
import pytest
from matplotlib import pyplot
from numpy.testing import assert_allclose
from support import dataset, simulated

import fastreg as fr

WAGES = dataset("wage1").assign(kids=lambda d: d["numdep"].clip(0, 2).astype(str))
FIT = fr.ols("lwage ~ kids*exper + I(exper**2) + educ", WAGES)


@pytest.fixture(autouse=True)
def rendered():
    yield
    for number in pyplot.get_fignums():
        pyplot.figure(number).savefig(io.BytesIO(), dpi=30)
    pyplot.close("all")


def legend(ax):
    return [text.get_text() for text in ax.get_legend().get_texts()]


def test_diagnostics_draw_on_the_given_axes():
    given = pyplot.subplots(2, 2)[1]
    assert FIT.plot(ax=given) is given
    assert_allclose(given[0, 0].lines[0].get_xydata(), np.c_[FIT.fittedvalues, FIT.resid])
    with pytest.raises(ValueError, match="four axes"):
        FIT.plot(ax=given[0, 0])


def test_coefficients_have_their_intervals():
    ax = fr.plot.coefficients(
        {"small": fr.ols("lwage ~ educ", WAGES), "big": FIT}, ["educ", "exper"], alpha=0.1
    )
    assert_allclose(ax.collections[1].get_segments()[0][:, 0], FIT.conf_int(0.1)[FIT.names.index("educ")])
    assert legend(ax) == ["small", "big"]


def test_curves_by_group_are_predictions():
    ax = fr.plot.curve(FIT, "exper", by="kids", at={"educ": 12})
    x, y = ax.lines[-1].get_data()
    assert_allclose(y, FIT.predict({"exper": x, "kids": "2", "educ": 12}))
    assert legend(ax) == ["kids = 0", "kids = 1", "kids = 2"]


def test_three_binary_models_together():
    ax = fr.plot.curve([model("married ~ exper", WAGES) for model in (fr.lpm, fr.logit, fr.probit)], "exper")
    assert legend(ax) == ["Linear probability", "Logit", "Probit"]


def test_an_effect_along_a_variable():
    ax = fr.plot.effect(FIT, "exper", by="kids")
    x, y = ax.lines[0].get_data()
    assert_allclose(y, FIT.params["exper"] + 2 * FIT.params["I(exper**2)"] * x)
    assert legend(fr.plot.effect(FIT, "kids", "exper")) == ["1 - 0", "2 - 0"]


def test_names_are_not_read_as_mathematics():
    ax = fr.plot.curve(fr.ols({r"$\bad{$": WAGES["educ"]}, WAGES["wage"]), r"$\bad{$")
    assert ax.get_xlabel() == r"\$\bad{\$"


def test_many_rows_draw_few_points_and_keep_their_extremes():
    X, y = simulated(200_000, 2)
    test, windows = fr.break_test(X, y), fr.batch.rolling(X, y, window=100)
    path, moving = test.plot(), fr.plot.rolling(windows, "x1")
    assert path.lines[0].get_ydata().max() == test.statistic
    assert path.lines[1].get_ydata()[0] == test.critical_value()
    assert np.nanmin(moving.lines[0].get_ydata()) == np.nanmin(windows.params["x1"])
    curves = fr.plot.curve(fr.ols(X, y), "x1"), fr.plot.curve(fr.logit(X, y > 0), "x1")
    for ax in path, moving, *curves, *fr.ols(X, y).plot().flat:
        assert sum(len(line.get_xdata()) for line in ax.lines) < 3000


def test_rolling_draws_each_series_in_the_order_of_time():
    rng = np.random.default_rng(0)
    (x, y), order = rng.normal(size=(2, 60)), rng.permutation(60)
    stock, day = np.repeat(["a", "b"], 30), np.tile(np.datetime64("2020-01-01") + np.arange(30), 2)
    day[-1] = "NaT"
    windows = fr.batch.rolling(x[order], y[order], by=stock[order], time=day[order], window=8, missing="drop")
    ax = fr.plot.rolling(windows)
    assert legend(ax) == ["x1, a", "x1, b"]
    for line, rows in zip(ax.lines, [slice(30), slice(30, 59)], strict=False):
        assert (line.get_xdata() == day[rows]).all()
        assert_allclose(line.get_ydata(), fr.batch.rolling(x[rows], y[rows], window=8).params["x1"])
    with pytest.raises(fr.DataError, match="12 series"):
        fr.plot.rolling(fr.batch.rolling(x, y, by=order % 12, window=3))
