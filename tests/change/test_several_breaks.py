"""Several breaks against strucchange and against trying every partition; robust tests of a break."""

import itertools
import tracemalloc

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import fastreg as fr
from fastreg.change import separate
from tests.support import dataset, from_r

BARIUM = "lchnimp ~ lchempi + lgas + lrtwex"
REAL = {"phillips": ("inf ~ unem", "phillips"), "barium": (BARIUM, "barium"), "rates": ("i3 ~ 1", "intdef")}


def series(n=60, seed=0):
    random = np.random.default_rng(seed)
    t, x = np.arange(n), random.normal(size=n)
    y = 2 * (t >= n // 3) + x * (t >= 3 * n // 4) + random.normal(size=n) * (1 + t / n)
    return pd.DataFrame(
        {"y": y, "x": x, "t": t, "w": random.uniform(0.5, 2, n), "c": random.integers(0, 3, n)}
    )


@pytest.mark.parametrize("case", REAL)
def test_dates_criteria_and_intervals_are_strucchanges(case):
    (formula, name), expected = REAL[case], from_r("clusters")[case]
    found = fr.breaks(formula, dataset(name))
    assert found.at == [at for at in expected["at"] if at not in (None, "NA")]
    assert_allclose(found.path["ssr"], expected["ssr"][: len(found.path)], 1e-9)
    assert_allclose(found.path["bic"][:3], expected["bic"], 1e-9)
    assert_allclose(sum(fit.ssr for fit in found.fits), found.ssr, 1e-10)
    for key, vcov in ("fixed", None), ("robust", "HC0"):
        table = np.array(expected[key])
        fixed = fr.breaks(formula, dataset(name), breaks=len(table), vcov=vcov)
        assert_array_equal(fixed.at, table[:, 1])
        assert_array_equal(fixed.conf_int(), table[:, [0, 2]].clip(1, len(dataset(name)) - 1))


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("formula", ["y ~ x", "y ~ x - 1", "y ~ x + I(t > 24) + I(t == 3)"])
def test_the_optimum_is_global(seed, formula):
    data = series(38, seed).assign(period=lambda d: d.t - (d.t % 5 == 1))
    X = np.asarray(fr.design_matrix(formula, data)[0]) * np.sqrt(data[["w"]].to_numpy())
    y, found = (
        data.y.to_numpy() * np.sqrt(data.w.to_numpy()),
        fr.breaks(formula, data, weights="w", time="period"),
    )
    ssr = {
        (a, b): ((y[a:b] - X[a:b] @ np.linalg.lstsq(X[a:b], y[a:b], rcond=None)[0]) ** 2).sum()
        for a, b in itertools.combinations(range(39), 2)
        if b - a >= 5
    }
    for count in 1, 2, 3:
        cuts = itertools.combinations([t for t in range(5, 34) if t % 5 != 1], count)
        least, at = min(
            (sum(ssr.get(ends, np.inf) for ends in itertools.pairwise((0, *c, 38))), c) for c in cuts
        )
        assert_allclose(found.path["ssr"][count], least, 1e-9)
        assert found.path["at"][count] == at


def test_a_huge_break_does_not_hide_a_small_one():
    data = series(400)
    usual = fr.breaks("y ~ x", data.assign(y=data.y + 50 * (data.t >= 200)))
    huge = fr.breaks("y ~ x", data.assign(y=1e-30 * (data.y + 1e8 * (data.t >= 200)), x=data.x + 1e7))
    assert huge.at == usual.at
    assert len(huge.at) == 3
    assert_array_equal(huge.conf_int()[::2], usual.conf_int()[::2])
    assert_array_equal(huge.conf_int()[1], [200, 200])


def test_perfect_fits_get_no_spurious_breaks():
    data = series(80)
    assert fr.breaks("y ~ x", data.assign(y=0.1 + 0.3 * data.x)).at == []
    assert fr.breaks("y ~ x", data.assign(y=0.1)).conf_int().shape == (0, 2)
    exact = fr.breaks("y ~ x", data.assign(y=0.3 * data.x + (data.t >= 30)))
    assert exact.conf_int().tolist() == [[30, 30]]


def test_counts_dates_and_missing_rows():
    data = series(90).assign(day=pd.date_range("2020-01-01", periods=90))
    counted, repeated = fr.breaks("y ~ x", data, counts="c", time="day"), data.loc[data.index.repeat(data.c)]
    expected = fr.breaks("y ~ x", repeated.sample(frac=1, random_state=0), time="day")
    assert counted.at == expected.at
    assert_array_equal(counted.conf_int(), expected.conf_int())
    assert "2020-0" in str(counted)
    assert counted.plot().get_ylabel() == "y"
    gapped = fr.breaks("y ~ x", data.assign(x=data.x.where(data.t > 4)), breaks=1)
    assert gapped.at == [fr.break_test("y ~ x", data[5:], time="t").at]


def test_threads_change_no_bit_and_memory_is_linear():
    data = series(4000)
    tracemalloc.start()
    one = fr.breaks("y ~ x", data, threads=1)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 1000 * len(data)
    assert_array_equal(one.path["ssr"], fr.breaks("y ~ x", data, threads=3).path["ssr"])


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ({"breaks": 6}, "room for 5"),
        ({"max_breaks": -1}, "max_breaks"),
        ({"trim": 0.01}, "too few"),
        ({"trim": 0.04}, "exactly"),
    ],
)
def test_impossible_searches_are_refused(keywords, message):
    with pytest.raises(ValueError, match=message):
        fr.breaks("y ~ x", series(), **keywords)


@pytest.mark.parametrize("vcov", ["HC0", "HC1", "HC3", "HAC"])
def test_robust_paths_are_strucchanges(vcov):
    test = fr.break_test(BARIUM, dataset("barium"), vcov=vcov, lags=3 if vcov == "HAC" else None)
    assert_allclose(test.path["statistic"], from_r("clusters")["paths"][vcov], 1e-7)
    assert vcov in str(test)


@pytest.mark.parametrize(
    "keywords",
    [{"vcov": "HC1", "weights": "w"}, {"vcov": "HAC", "lags": 70}, {"vcov": "HAC"}, {"cluster": "g"}],
)
@pytest.mark.parametrize("jump", [0, 1e7])
def test_a_robust_path_is_the_chow_test_at_each_date(keywords, jump):
    data = series(300).assign(g=lambda d: d.t // 4, y=lambda d: d.y + jump * (d.t >= 150))
    path = fr.break_test("y ~ x", data, **keywords).path
    for i in 0, 2, 3, 104, 105, 106, len(path) - 1:
        expected = 2 * fr.chow("y ~ x", data, at=int(path["at"][i]), **keywords).statistic
        assert_allclose(path["statistic"][i], expected, 1e-7)


@pytest.mark.parametrize("terms", [None, ["x", "d"]])
@pytest.mark.parametrize(
    ("formula", "keywords"),
    [
        ("y ~ x + d", {"vcov": "HC1", "weights": "w"}),
        ("y ~ x + d + I(2 * x + d)", {"vcov": "HC3"}),
        ("y ~ x + d - 1", {"cluster": "firm"}),
        ("y ~ x + d | c", {"vcov": "HC1"}),
        ("I(y > 1) ~ x + d", {"vcov": "HC1", "model": "logit"}),
        ("c ~ x + d", {"cluster": "firm", "model": "poisson"}),
    ],
)
def test_the_chow_test_of_many_groups_is_that_of_all_the_interactions(formula, keywords, terms, monkeypatch):
    data = series(1200).assign(g=lambda d: d.t % 12, firm=lambda d: d.t % 240)
    data["d"] = np.where(data.g == 5, 1.0, data.w > 1)  # One group cannot estimate it.
    monkeypatch.setattr(separate, "QUICK_WIDTH", 0)
    found = fr.chow(formula, data, by="g", terms=terms, **keywords)
    monkeypatch.setattr(separate, "FEW_GROUPS", 100)
    expected = fr.chow(formula, data, by="g", terms=terms, **keywords)
    assert (found.df, found.name) == (expected.df, expected.name)
    assert_allclose([found.statistic, found.pvalue], [expected.statistic, expected.pvalue], 1e-7)


def test_a_robust_chow_test_takes_more_columns_than_one_fit_could():
    data = series(1700 * 12).assign(g=lambda d: d.t % 1700)
    assert fr.chow("y ~ x + w", data, by="g", vcov="HC1").df == (3 * 1699, 9 * 1700)
    with pytest.raises(fr.DataError, match="too low a rank"):
        fr.chow("y ~ x", data, by="g", cluster="c")


@pytest.mark.parametrize(
    "formula", ["y ~ x + C(g)", "y ~ year * C(g)", "y ~ x:C(g) + w", "y ~ x + C(g) + C(h)"]
)
def test_whites_test_with_wide_factors_is_that_of_their_columns(formula):
    data = series(900).assign(g=lambda d: d.t % 7, h=lambda d: d.t // 150, year=lambda d: 2000 + d.t % 11)
    data.loc[3, "x"] = np.nan
    fit = fr.ols(formula, data, counts="c")
    used = data.loc[fit.rows]
    X = np.asarray(fr.design_matrix(formula, used)[0])[:, 1:]
    found, expected = fr.diagnostics.white(fit), fr.diagnostics.white(fr.ols(X, used.y, counts=used.c))
    assert found.df == expected.df
    assert_allclose(found.statistic, expected.statistic, 1e-7)
