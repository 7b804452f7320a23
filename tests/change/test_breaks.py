import datetime

import numpy as np
import pytest
from numpy.testing import assert_allclose
from support import dataset, from_r, simulated

import fastreg as fr

PHILLIPS = dataset("phillips")


def test_the_phillips_curve_agrees_with_strucchange():
    test, expected = fr.break_test("inf ~ unem", PHILLIPS), from_r("classic")["breaks"]
    assert_allclose(test.path["statistic"], expected["path"], 1e-8)
    assert_allclose(
        [test.statistic, test.ave_f.statistic, test.exp_f.statistic], expected["statistics"], 1e-8
    )
    assert (test.at, round(test.pvalue, 3)) == (expected["breakpoint"], 0.014)


def test_time_orders_and_labels_the_rows():
    test = fr.break_test("inf ~ unem", PHILLIPS.sample(frac=1, random_state=0), time="year")
    assert (test.last, test.at, round(test.statistic, 3)) == (1967, 1968, 14.925)
    assert "between 1967 and 1968" in str(test)
    decades = fr.break_test("inf ~ unem", PHILLIPS, time=PHILLIPS["year"] // 10 * 10)
    assert list(decades.path["at"]) == [1960, 1970, 1980, 1990]


@pytest.mark.parametrize("weighted", [False, True])
def test_the_path_of_a_long_series_does_not_drift(weighted):
    X, y = simulated(300_000, 3)
    X[:, 0], X[9, 1] = 1.7e9 + np.arange(len(y)), np.nan
    options = {"weights": np.arange(len(y)) % 4 if weighted else None, "missing": "drop"}
    path = fr.break_test(X, y, **options).path
    for row in 0, 70_001, -1:
        assert_allclose(
            path["statistic"][row], 4 * fr.chow(X, y, at=path["at"][row], **options).statistic, 1e-8
        )


def test_the_size_is_near_the_level():
    rng = np.random.default_rng(8)
    statistics = [fr.break_test(rng.normal(size=400), rng.normal(size=400)).pvalue for _ in range(400)]
    assert 0.02 < np.mean(np.less(statistics, 0.05)) < 0.075


@pytest.mark.parametrize(
    ("trim", "message"), [(0, "trim is the share"), (0.6, "at most 0.5"), (0.02, "raise trim")]
)
def test_a_bad_trim_is_explained(trim, message):
    with pytest.raises(ValueError, match=message):
        fr.break_test("inf ~ unem", PHILLIPS, trim=trim)


def test_text_is_not_sorted_as_if_it_were_time():
    with pytest.raises(fr.DataError, match="holds text"):
        fr.break_test("inf ~ unem", PHILLIPS, time=PHILLIPS.index.astype(str))
    assert fr.break_test("inf ~ unem", PHILLIPS[::-1], time=PHILLIPS["year"][::-1].astype(str)).last == "1967"


@pytest.mark.parametrize(
    ("pattern", "iso"),
    [("%Y-%m-%d", True), ("%Y%m%d", True), ("%Y/%m", True), ("%d%m%Y", False), ("%Y-%b", False)],
)
def test_text_serves_as_time_only_if_it_sorts_as_time(pattern, iso):
    dates = [datetime.date(1990 + j // 12, j % 12 + 1, 20).strftime(pattern) for j in range(120)]
    data = {"y": np.sin(np.arange(120)) + 3 * (np.arange(120) >= 66), "t": dates}
    if iso:
        assert fr.break_test("y ~ 1", {k: v[::-1] for k, v in data.items()}, time="t").at == dates[66]
    else:
        with pytest.raises(fr.DataError, match="may not be that of time"):
            fr.break_test("y ~ 1", data, time="t")
