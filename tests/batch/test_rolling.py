from types import SimpleNamespace

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from support import assert_same_fit, dataset, row, simulated

import fastreg as fr
from fastreg import Status

pytestmark = pytest.mark.filterwarnings("ignore::fastreg.CollinearityWarning")


def assert_windows(result, X, y, window, rows, weights=None, **options):
    for end in rows:
        own = slice(max(end + 1 - (window or len(y)), 0), end + 1)
        fit = fr.ols(X[own], y[own], weights=None if weights is None else weights[own], **options)
        assert result.status[end] == bool(fit.collinear)
        params, bse = np.array(fit.params), np.array(fit.bse)
        if fit.collinear:  # The column is constant in the window, so the intercept is not determined either.
            params[0] = bse[0] = np.nan
        assert_same_fit(row(result, end), SimpleNamespace(params=params, bse=bse))
        assert_allclose([result.rsquared[end], result.nobs[end]], [fit.rsquared, fit.nobs], 1e-9, 1e-10)


@pytest.mark.parametrize("options", [{}, {"intercept": False}, {"weights": np.arange(1400) % 5}])
@pytest.mark.parametrize("window", [9, 250, 256, 257, 258, 700, None])
def test_every_window_agrees_with_a_fresh_fit(window, options, isa):
    X, y = simulated(1400, 3)
    X[:, 0] = 1.7e9 + np.arange(1400)
    X[300, 1], y[420], X[900:1200, 2] = 1e9, 1e9, 1
    result = fr.batch.rolling(X, y, window=window, min_rows=8, **options)
    assert (result.status[:7] == Status.TOO_FEW_ROWS).all()
    assert_windows(result, X, y, window, range(7, 1400, 3), **options)


def test_nothing_drifts_over_ten_million_rows():
    rng = np.random.default_rng(0)
    x, y = 1.7e9 + np.arange(10_000_000), rng.standard_normal(10_000_000, np.float32).cumsum()
    y[1000] = 1e9
    for window, rows in (250, [1249, 1250, 5_000_001, 9_999_999]), (None, [9_999_999]):
        assert_windows(fr.batch.rolling(x, y, window=window), x, y, window, rows)


@pytest.mark.parametrize("place", [0, 99, 100, 101, 250])
def test_a_missing_value_affects_only_the_windows_that_hold_it(place):
    X, y = simulated(400, 2)
    clean = fr.batch.rolling(X, y, window=50, min_rows=1)
    X[place, 1] = np.nan
    result = fr.batch.rolling(X, y, window=50, min_rows=1)
    held = np.isin(np.arange(400), range(place, place + 50))
    assert_array_equal(result.status == Status.NONFINITE, held)
    assert_array_equal(result.params[~held], clean.params[~held])


def test_a_negative_weight_likewise():
    X, y = simulated(100, 1)
    result = fr.batch.rolling(X, y, window=10, weights=np.where(np.arange(100) == 33, -1, 1))
    assert np.flatnonzero(result.status == Status.INVALID).tolist() == list(range(33, 43))


@pytest.mark.parametrize("window", [9, 10**30])
def test_a_window_longer_than_the_series(window):
    assert (fr.batch.rolling(*simulated(8, 1), window=window).status == Status.TOO_FEW_ROWS).all()


@pytest.mark.parametrize("window", [5, None])
def test_each_key_of_a_panel_is_its_own_series(window):
    panel = dataset("wagepan").sort_values("year", kind="stable").reset_index(drop=True)
    result = fr.batch.rolling("lwage ~ exper", panel, window=window, by="nr")
    for person in panel["nr"][[0, 544]]:
        rows = np.flatnonzero(panel["nr"] == person)
        alone = fr.batch.rolling("lwage ~ exper", panel.iloc[rows], window=window)
        assert_array_equal(result.bse[rows], alone.bse)
        assert_allclose(result.fit(rows[-1]).bse, alone.bse[-1])


def test_factors_in_windows():
    X, y = simulated(300, 1)
    data = {"y": y, "x": X[:, 0], "g": np.arange(300) * 7 % 11}
    result = fr.batch.rolling("y ~ x + C(g)", data, window=60)
    assert_windows(result, fr.design_matrix("y ~ x + C(g)", data)[0][:, 1:], y, 60, range(59, 300, 7))


@pytest.mark.parametrize("options", [{"window": 0}, {"window": 2.5}, {"window": 5, "min_rows": 6}])
def test_bad_windows_are_refused(options):
    with pytest.raises(ValueError, match="window"):
        fr.batch.rolling(*simulated(8, 1), **options)


@pytest.mark.parametrize("weight", [0, 1e-90])
@pytest.mark.parametrize("window", [50, None])
def test_a_row_without_weight_may_hold_a_fill_value(window, weight):
    X, y = simulated(200, 2)
    weights = np.where(np.arange(200) % 50 == 0, weight, 1)
    clean = fr.batch.rolling(X, y, window=window, weights=weights, min_rows=9)
    X[::50, 0] = y[::50] = 9.97e36
    assert_allclose(fr.batch.rolling(X, y, window=window, weights=weights, min_rows=9).bse, clean.bse, 1e-9)


@pytest.mark.parametrize("window", [50, 300, None])
def test_zero_weights_cost_no_accuracy(window):
    rng = np.random.default_rng(0)
    x, weights = 1.7e9 + 60.0 * np.arange(1000), rng.integers(0, 3, 1000).astype(float)
    y = x + 100 + 1e-5 * rng.normal(size=1000)
    weights[::50] = weights[1::100] = 0
    x[weights == 0] = 1e15
    result = fr.batch.rolling(x, y, window=window, weights=weights)
    ends = [end for end in range(window or 50, 1000) if end % 50 in (49, 0, 1, 2, 25)]
    assert_windows(result, x, y, window, ends, weights)
