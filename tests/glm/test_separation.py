"""Zero counts whose mean some columns drive to zero."""

import warnings

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import optimize
from support import SHARED, assert_same_fit

import fastreg as fr

every_family = pytest.mark.parametrize("family", ["poisson", "negbin", "tweedie"])


def claims(n=60):
    rng = np.random.default_rng(0)
    data = pd.DataFrame({"x": rng.normal(size=n), "g": np.array(list("abc"))[np.arange(n) % 3]})
    return data.assign(y=rng.poisson(np.exp(1 + data["x"]) * rng.gamma(2, 0.5, n)), d=np.arange(n) < 7)


@every_family
def test_the_rows_are_dropped_and_the_column_is_named(family):
    data = claims()
    data.loc[data["d"], "y"], data.loc[30, "x"] = 0, np.nan
    with pytest.warns(fr.SeparationWarning, match=r"7 rows with y = 0 were dropped.*NaN coefficient: 'd"):
        fit = fr.glm("y ~ x + d", data, family=family)
    rest = fr.glm("y ~ x", data[7:], family=family)
    assert_allclose([fit.params, fit.bse], [[*rest.params, np.nan], [*rest.bse, np.nan]], 1e-9)
    assert fit.dropped == {"missing": 1, "singleton": 0, "separated": 7}
    assert_array_equal(fit.rows, rest.rows + 7)
    assert "7 separated rows" in str(fit.summary())


@every_family
@pytest.mark.parametrize("options", [{}, {"cluster": "g"}])
def test_a_stream_drops_the_same_rows(family, options):
    data = claims()
    data.loc[data["d"], "y"] = 0
    with pytest.warns(fr.SeparationWarning, match="7 rows"):
        whole = fr.glm("y ~ x + d", data, family=family, **options)
    with pytest.warns(fr.SeparationWarning, match="7 rows"):
        streamed = fr.stream.glm("y ~ x + d", [data[:4], data[4:30], data[30:]], family=family, **options)
    assert_same_fit(streamed, whole, 1e-8)
    assert (streamed.dropped, streamed.nobs) == (whole.dropped, 53)


def test_a_base_level_in_many_rows():
    data = claims(30_000)
    data.loc[data["g"] == "a", "y"] = 0
    with pytest.warns(fr.SeparationWarning, match="10,000 rows"):
        fit = fr.poisson("y ~ x + g", data)
    assert_allclose(fit.fittedvalues, fr.poisson("y ~ x + g", data[data["g"] != "a"]).fittedvalues, 1e-9)


@every_family
def test_a_response_that_is_always_zero(family):
    with pytest.raises(fr.SeparationError, match="0 in every row"):
        fr.glm(np.arange(8), np.zeros(8), family=family)


def separated_by_programme(Z, y):
    """Maximise the sum of slacks in [0, 1], with z·d ≤ −slack on the zeros and z·d = 0 on the others."""
    zeros, k = y == 0, Z.shape[1]
    count = zeros.sum()
    answer = optimize.linprog(
        np.append(np.zeros(k), -np.ones(count)),
        np.c_[Z[zeros], np.eye(count)],
        np.zeros(count),
        np.c_[Z[~zeros], np.zeros((len(y) - count, count))],
        np.zeros(len(y) - count),
        [(None, None)] * k + [(0, 1)] * count,
    )
    return np.flatnonzero(zeros)[answer.x[k:] > 0.5]


def dropped_rows(fit_function, nrows):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", (fr.SeparationWarning, fr.CollinearityWarning))
        return np.setdiff1d(np.arange(nrows), fit_function().rows)


@every_family
def test_random_designs_agree_with_a_linear_programme(family):
    rng, found = np.random.default_rng(1), []
    for _ in range(250):
        n, k = rng.integers(8, 30), rng.integers(1, 6)
        X = np.round(rng.standard_t(3, (n, k)) * rng.choice([0.4, 1, 30]))
        y = rng.poisson(2, n) * (rng.random(n) < rng.choice([0.15, 0.4]))
        if not y.any() or y.all():
            continue
        expected = separated_by_programme(np.c_[np.ones(n), X], y)
        assert_array_equal(dropped_rows(lambda X=X, y=y: fr.glm(X, y, family=family), n), expected)
        found.append(len(expected) > 0)
    assert 20 < sum(found) < len(found) - 20


@pytest.mark.parametrize("number", range(1, 19))
def test_the_sets_of_correia_guimaraes_and_zylkin_with_dummies(number):
    path = SHARED / "separation" / f"{number:02}.csv"
    if not path.exists():
        pytest.skip("the outside test sets are absent")
    data = pd.read_csv(path)
    terms = [f"C({name})" if name.startswith("id") else name for name in data.columns[1:-1]]
    found = dropped_rows(lambda: fr.poisson("y ~ " + " + ".join(terms), data), len(data))
    assert_array_equal(found, np.flatnonzero(data["separated"]))
