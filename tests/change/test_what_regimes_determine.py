import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import fastreg as fr


def test_a_break_test_counts_the_restrictions_that_it_can_test():
    x, y = np.random.default_rng(0).normal(size=(2, 100))
    frame = pd.DataFrame({"x": x, "y": y, "p": np.arange(100) == 10, "q": np.arange(100) == 60}).astype(float)
    test = fr.break_test("y ~ x + p + q", frame)
    assert test.df == 2
    for at, statistic in zip(test.path["at"][::10], test.path["statistic"][::10], strict=True):
        chow = fr.chow("y ~ x + p + q", frame, at=int(at))
        assert_allclose(statistic, chow.statistic * chow.df[0])
    assert_allclose(test.critical_value(), fr.break_test("y ~ x", frame).critical_value())


@pytest.mark.parametrize("vcov", [None, "HC1"])
def test_a_chow_group_without_the_base_level_shows_no_contrast_with_it(vcov):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(
        {"k": np.arange(300) % 2, "arm": rng.choice(list("abc"), 300), "x": rng.normal(size=300)}
    )
    frame["y"] = frame["x"] + frame["arm"].map({"a": 0, "b": 10, "c": 30}) + rng.normal(size=300)
    frame = frame[(frame["k"] == 0) | (frame["arm"] != "a")]
    test = fr.chow("y ~ x + arm", frame, by="k", vcov=vcov)
    rows = frame[frame["k"] == 1]
    own, fit = fr.ols("y ~ x + arm", rows, vcov=vcov), test.fits[1]
    assert_allclose(fit.params, [np.nan, own.params["x"], np.nan, np.nan])
    assert_allclose(fit.bse, [np.nan, own.bse["x"], np.nan, np.nan])
    assert_allclose(fit.predict(rows), own.fittedvalues)
    assert np.isnan(fit.predict({"x": 0, "arm": "a"})).all()
    assert "-20" not in str(test) + str(fit.summary())
    assert "-19" not in str(test)
    assert np.isfinite(test.fits[0].params).all()
