"""The figure of an event study."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import fastreg as fr
from tests.support import dataset

PANEL = dataset("wagepan").assign(t=lambda d: d.year - 1984)


def hollow_points(ax):
    return [line.get_xydata().tolist() for line in ax.lines if line.get_markerfacecolor() == "white"]


def test_each_period_has_its_estimate_and_the_reference_is_at_zero():
    fit = fr.ols("lwage ~ union + i(t, black, ref=-1) | nr + year", PANEL, cluster="nr")
    ax = fr.plot.event_study(fit, alpha=0.1)
    points, _, (bars,) = ax.containers[0].lines
    assert_allclose(points.get_xydata().T, [[-4, -3, -2, 0, 1, 2, 3], fit.params[1:]])
    assert_allclose(np.array(bars.get_segments())[:, :, 1], fit.conf_int(0.1)[1:])
    assert hollow_points(ax) == [[[-1, 0]]]
    assert ax.get_title("left") == "Relative to t = -1"


def test_several_fits_stand_side_by_side_on_dates():
    data = PANEL.assign(day=pd.to_datetime(PANEL.year.astype(str), format="%Y"))
    fits = {
        name: fr.ols(f"lwage ~ i(day, {name}, ref='1983-01-01') | nr + year", data)
        for name in ("black", "hisp")
    }
    ax = fr.plot.event_study(fits)
    assert_allclose(hollow_points(ax), [[[2.9, 0]], [[3.1, 0]]])
    assert ax.get_xticklabels()[3].get_text().startswith("1983")


def test_the_term_must_be_clear():
    fit = fr.ols("lwage ~ i(t, black, ref=-1) + i(t, hisp, ref=0) | nr + year", PANEL)
    assert hollow_points(fr.plot.event_study(fit, "t:hisp")) == [[[0, 0]]]
    for own, term, message in (
        (fit, None, "several"),
        (fit, "t:his", "t:hisp"),
        (fr.ols("lwage ~ t", PANEL), None, "needs a term"),
    ):
        with pytest.raises(fr.DataError, match=message):
            fr.plot.event_study(own, term)
