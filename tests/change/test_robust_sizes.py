"""Robust tests of change must not reject a true null too often where groups or regimes are small."""

from contextlib import suppress

import numpy as np
import pytest
from scipy import stats

import fastreg as fr
from fastreg.change import laws


def grouped(rng, groups=20, rows=16):
    n = groups * rows
    x = rng.normal(size=n)
    return {
        "y": x + np.abs(x) * rng.normal(size=n),
        "events": rng.poisson(np.exp(1 + x / 3)),
        "x": x,
        "g": np.arange(n) // rows,
        "c": np.arange(n) // 2,
        "t": np.arange(n) % rows,
        "w": rng.uniform(0.5, 2, n),
    }


def projection(columns):
    return columns @ np.linalg.pinv(columns)


def dense_score_pvalue(null, full, y, units):
    """From the n × n projections."""
    hat, tested = projection(null), projection(full) - projection(null)
    residuals = y - hat @ y
    errors = np.eye(units.max() + 1)[units] * (residuals / np.sqrt(1 - np.diag(hat)))[:, None]
    pairs = errors.T @ tested @ errors
    expected = np.trace(pairs)
    if len(pairs) == len(y):  # each row's variance, without bias
        expected = np.diag(tested) @ np.linalg.solve((np.eye(len(y)) - hat) ** 2, residuals**2)
    df = expected**2 / (np.sum(pairs**2) - np.sum(np.diag(pairs) ** 2))
    return stats.chi2.sf(df * (residuals @ tested @ residuals) / expected, df)


@pytest.mark.parametrize("case", ["plain", "weights", "slopes", "effects", "clusters", "poisson"])
def test_many_small_groups_get_the_score_tests_pvalue(case):
    d = grouped(np.random.default_rng(1), groups=30)
    dummies, n = np.eye(30)[d["g"]], len(d["x"])
    null, y = np.column_stack([np.ones(n), d["x"]]), d["y"]
    full, root, units = np.hstack([dummies, dummies * null[:, 1:]]), np.ones(n), np.arange(n)
    formula, keywords = "y ~ x", {"vcov": "HC1"}
    if case == "weights":
        keywords["weights"], root = "w", np.sqrt(d["w"])
    elif case in ("slopes", "effects"):
        null = np.column_stack([dummies, d["x"]])
        formula, keywords["terms"] = "y ~ x" + " | g" * (case == "effects"), "x"
    elif case == "clusters":
        keywords, units = {"cluster": "c"}, d["c"]
    elif case == "poisson":
        formula, keywords, mean = "events ~ x", {"model": "poisson"}, fr.poisson("events ~ x", d).fittedvalues
        y, root = d["events"] / mean - 1, np.sqrt(mean)
    test = fr.chow(formula, d, by="g", **keywords)
    expected = dense_score_pvalue(null * root[:, None], full * root[:, None], y * root, units)
    # The variance takes the pooled projection's part as a share of the whole, so the two are only close.
    assert stats.norm.isf(test.pvalue) == pytest.approx(stats.norm.isf(expected), rel=0.02, abs=0.02)
    assert "score test" in " ".join(str(test).split())


def test_a_negative_binomial_with_no_overdispersion_has_the_pvalue_of_poisson():
    rng = np.random.default_rng(9)
    d = grouped(rng) | {"events": rng.binomial(6, 0.5, 320)}
    poisson, negbin = (
        fr.chow("events ~ x", d, by="g", model=own, vcov="HC1") for own in ("poisson", "negbin")
    )
    assert negbin.pvalue == pytest.approx(poisson.pvalue)


def test_counts_give_the_pvalue_of_repeated_rows():
    d = grouped(np.random.default_rng(2))
    counts = 1 + d["t"] % 3
    repeated = {name: np.repeat(column, counts) for name, column in d.items()}
    test = fr.chow("y ~ x", d, by="g", vcov="HC1", counts=counts)
    assert test.note
    assert test.pvalue == pytest.approx(fr.chow("y ~ x", repeated, by="g", vcov="HC1").pvalue)


def test_the_chow_test_of_many_small_groups_holds_its_size_and_has_power():
    rng = np.random.default_rng(3)
    tests = [fr.chow("y ~ x", grouped(rng), by="g", vcov="HC1") for _ in range(100)]
    assert np.mean([stats.f.sf(test.statistic, *test.df) < 0.05 for test in tests]) > 0.4
    assert np.mean([test.pvalue < 0.05 for test in tests]) < 0.1
    d = grouped(rng)
    d["y"] += d["g"] % 2
    assert fr.chow("y ~ x", d, by="g", vcov="HC1").pvalue < 1e-3


def test_effects_of_few_rows_do_not_hide_unequal_variances():
    rng = np.random.default_rng(8)
    for _ in range(3):
        d = grouped(rng, 100, 60) | {"level": np.arange(6000) // 3}
        assert fr.chow("y ~ x | level", d, by="g", vcov="HC1").pvalue > 0.01


@pytest.mark.parametrize(
    ("formula", "keywords"), [("y ~ x", {"vcov": "HAC", "lags": 1}), ("events ~ x | g", {"model": "poisson"})]
)
def test_without_a_score_test_many_small_groups_have_no_pvalue(formula, keywords):
    test = fr.chow(formula, grouped(np.random.default_rng(4)), by="g", **keywords)
    assert np.isfinite(test.statistic)
    assert np.isnan(test.pvalue)
    assert "no p-value" in test.note


def test_a_few_tiny_groups_hold_the_size_too():
    rng = np.random.default_rng(11)
    tests = [fr.chow("y ~ x", grouped(rng, 6, 10), by="g", vcov="HC1") for _ in range(300)]
    assert np.mean([stats.f.sf(test.statistic, *test.df) < 0.05 for test in tests]) > 0.25
    assert np.mean([test.pvalue < 0.05 for test in tests]) < 0.1


def test_large_groups_keep_walds_pvalue():
    test = fr.chow("y ~ x", grouped(np.random.default_rng(5), 10, 500), by="g", vcov="HC1")
    assert test.pvalue == pytest.approx(stats.f.sf(test.statistic, *test.df))


@pytest.mark.parametrize(
    "keywords",
    [
        {"vcov": "HC1"},
        {"vcov": "HC3"},
        {"vcov": "HAC", "lags": 3},
        {"vcov": "DK", "lags": 2, "time": "c"},
        {"cluster": "c"},
        {"cluster": ["c", "t"]},
    ],
)
def test_the_score_path_takes_its_variances_from_the_pooled_residuals(keywords):
    d = grouped(np.random.default_rng(6), 4, 25)
    test = fr.break_test("y ~ x", d, weights="w", trim=0.3, **keywords)
    root, rows = np.sqrt(d["w"]), np.arange(100)
    columns = np.column_stack([root, root * d["x"]])
    outside = np.eye(100) - projection(columns)
    times = d["c"] if "time" in keywords else rows
    kernel = np.maximum(1 - np.abs(times[:, None] - times) / (keywords.get("lags", 0) + 1), 0)
    kernels = [kernel]
    if "cluster" in keywords:
        kernels = [d[way][:, None] == d[way] for way in keywords["cluster"]]
        kernels.append(np.any(kernels, axis=0))
    expected = []
    for at in test.path["at"]:
        scores = outside @ (columns * (times < at)[:, None]) * (outside @ (root * d["y"]))[:, None]
        total = scores.sum(axis=0)
        expected.append(min(total @ np.linalg.solve(scores.T @ own @ scores, total) for own in kernels))
    np.testing.assert_allclose(test.score.path["statistic"], expected, rtol=1e-8)
    assert test.pvalue == pytest.approx(laws.sup_f_pvalue(max(expected), 2, 0.3))
    assert test.ave_f.pvalue == pytest.approx(laws.ave_f_pvalue(np.mean(expected), 2, 0.3))
    assert test.exp_f.pvalue == test.score.exp_f.pvalue


def test_the_robust_break_test_holds_its_size_in_a_short_series_and_has_power():
    rng = np.random.default_rng(7)
    tests = [fr.break_test("y ~ x", grouped(rng, 1, 60), vcov="HC1") for _ in range(100)]
    assert np.mean([test.statistic > test.critical_value() for test in tests]) > 0.15
    assert np.mean([test.pvalue < 0.05 for test in tests]) <= 0.05
    d = grouped(rng, 1, 60)
    d["y"][30:] += 2
    assert fr.break_test("y ~ x", d, vcov="HC1").pvalue < 0.01


def test_a_break_test_with_two_way_clusters_keeps_its_size():
    pvalues = []
    for seed in range(30):
        rng = np.random.default_rng(seed)
        (x, y), ways = rng.normal(size=(2, 120)), list(rng.integers(12, size=(2, 120)))
        with suppress(fr.DataError):  # Its covariance may be indefinite at every date.
            pvalues.append(fr.break_test(x, y, cluster=ways, trim=0.45).pvalue)
    assert len(pvalues) > 20
    assert min(pvalues) > 0.01
