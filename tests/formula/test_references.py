"""The level that ref= names is the one that an event study leaves out."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import fastreg as fr

pytestmark = pytest.mark.filterwarnings("ignore::fastreg.CollinearityWarning")
UNIT, T = np.divmod(np.arange(24), 4)
PANEL = pd.DataFrame({"unit": UNIT, "t": T, "treated": (UNIT > 2) * 1, "y": np.cos(np.arange(24) ** 2)})
WAYS = {
    "single": fr.ols,
    "stream": lambda formula, data: fr.stream.ols(formula, [data[data["t"] != 1], data[data["t"] == 1]]),
    "batch": lambda formula, data: fr.batch.ols(formula, data.assign(key=0), by="key"),
}


@pytest.mark.parametrize("way", WAYS)
@pytest.mark.parametrize("kind", [int, bool])
@pytest.mark.parametrize(
    "formula", ["y ~ C(t, ref=1):treated + C(t) | unit", "y ~ C(unit) + C(t) + C(t, ref=1):treated"]
)
def test_each_period_is_compared_with_the_reference(formula, kind, way):
    means = PANEL.groupby(["treated", "t"])["y"].mean()
    gaps = means[1] - means[0]
    fit = WAYS[way](formula, PANEL.astype({"treated": kind}))
    found = dict(zip(fit.names, np.ravel(fit.params), strict=True))
    names = [f"t[{t}]:treated" + "[True]" * (kind is bool) for t in range(4)]
    assert_allclose([found[name] for name in names], (gaps - gaps[1]).mask(gaps.index == 1))


def test_a_slope_that_varies_within_units_keeps_every_period():
    data = PANEL.assign(x=np.sin(np.arange(24)))
    named, plain = (fr.ols(f"y ~ {t}:x + C(t) | unit", data) for t in ("C(t, ref=1)", "C(t)"))
    assert_allclose(*([fit.params[f"t[{t}]:x"] for t in range(4)] for fit in (named, plain)))
