import math

import mpmath as mp
import numpy as np
import pytest
from scipy.special import chdtrc, chdtri

from fastreg.change.laws import ave_f_pvalue, exp_f_pvalue, sup_f_critical, sup_f_pvalue

LAWS = [sup_f_pvalue, ave_f_pvalue, exp_f_pvalue]

# strucchange:::pvalue.Fstats(statistic, type, k, ((1 - trim) / trim)^2), for type "supF", "aveF" and "expF"
STRUCCHANGE = [
    (sup_f_pvalue, 9, 1, 0.15, 0.0418),
    (sup_f_pvalue, 11, 2, 0.15, 0.0631),
    (sup_f_pvalue, 17, 5, 0.25, 0.0510),
    (ave_f_pvalue, 3, 1, 0.15, 0.0445),
    (ave_f_pvalue, 4.5, 2, 0.15, 0.0548),
    (ave_f_pvalue, 9, 5, 0.25, 0.0637),
    (exp_f_pvalue, 2, 1, 0.15, 0.0527),
    (exp_f_pvalue, 3, 2, 0.15, 0.0618),
    (exp_f_pvalue, 6, 5, 0.25, 0.0488),
]


def exact_sup_tail(level, k, first, last):
    """The first-passage law from its Laplace transform, a ratio of Kummer functions."""
    duration = mp.log(last * (1 - first) / (first * (1 - last)))
    b, z = mp.mpf(k) / 2, mp.mpf(level) / 2
    passage = mp.invertlaplace(lambda s: mp.hyp1f1(s + 1, b + 1, z) / mp.hyp1f1(s, b, z) / s, duration)
    return float(mp.gammainc(b, z, regularized=True) + z**b * mp.exp(-z) / mp.gamma(b + 1) * passage)


@pytest.mark.parametrize("tail", [0.5, 1e-3, 1e-12, 1e-100])
@pytest.mark.parametrize(
    ("k", "trim"), [(1, (0.15, 0.85)), (2, (1e-6, 1 - 1e-6)), (7, (0.1, 0.4)), (100, (0.45, 0.55))]
)
def test_sup_f_keeps_five_digits_far_into_the_tail(tail, k, trim):
    level = chdtri(k, tail)
    assert sup_f_pvalue(level, k, trim) == pytest.approx(exact_sup_tail(level, k, *trim), rel=1e-5, abs=0)


def test_sup_f_of_the_phillips_curve():
    assert sup_f_pvalue(14.925, 2) == pytest.approx(0.014, abs=2e-4)


@pytest.mark.parametrize(("law", "statistic", "k", "trim", "expected"), STRUCCHANGE)
def test_near_the_approximation_in_strucchange(law, statistic, k, trim, expected):
    # Its curves were fitted to simulations on a finite grid of dates, which misses part of the supremum.
    assert law(statistic, k, trim) == pytest.approx(expected, rel=0.2 if law is sup_f_pvalue else 0.08)


@pytest.mark.parametrize(("k", "first", "last"), [(1, 0.15, 0.85), (3, 0.05, 0.6)])
def test_ave_and_exp_match_simulated_brownian_bridges(k, first, last):
    draws, dates = 20_000, 200
    rng = np.random.default_rng(k)
    shares = first + (last - first) * (np.arange(dates) + 0.5) / dates
    bridge, previous, total, exp_total = np.zeros((k, draws)), 0.0, 0.0, 0.0
    for share in shares:
        pull = (1 - share) / (1 - previous)
        bridge = pull * bridge + math.sqrt((share - previous) * pull) * rng.normal(size=bridge.shape)
        wald = (bridge**2).sum(axis=0) / (share * (1 - share))
        total, exp_total, previous = total + wald, exp_total + np.exp(wald / 2), share
    for law, sample in [(ave_f_pvalue, total / dates), (exp_f_pvalue, np.log(exp_total / dates))]:
        for p in (0.95, 0.5, 0.1, 0.01):
            error = 4 * math.sqrt(p * (1 - p) / draws)
            assert law(np.quantile(sample, 1 - p), k, (first, last)) == pytest.approx(p, abs=error)


@pytest.mark.parametrize("level", [0.5, 20, 80])
def test_ave_f_with_two_coefficients_is_a_sum_of_exponentials(level):
    share = 0.15 + 0.7 * (np.arange(400) + 0.5) / 400
    covariance = np.minimum.outer(share, share) - np.outer(share, share)
    spread = np.sqrt(np.diag(covariance))
    weights = np.linalg.eigvalsh(covariance / np.outer(spread, spread) / 400)[::-1]
    expected = sum(
        np.exp(-level / (2 * w)) * np.prod(w / (w - np.delete(weights, j)))
        for j, w in enumerate(weights[:12])
    )
    assert ave_f_pvalue(level, 2) == pytest.approx(expected, rel=1e-3, abs=0)


@pytest.mark.parametrize("level", [1, 8, 60])
@pytest.mark.parametrize("trim", [0.5, 0.5 - 1e-10])
def test_a_single_date_gives_chi_square(level, trim):
    found = [sup_f_pvalue(level, 3, trim), ave_f_pvalue(level, 3, trim), exp_f_pvalue(level / 2, 3, trim)]
    assert found == pytest.approx([chdtrc(3, level)] * 3, rel=2e-3, abs=0)


@pytest.mark.parametrize("seed", range(8))
def test_tails_fall_and_keep_the_order_of_the_statistics(seed):
    rng = np.random.default_rng(seed)
    k, trim = int(np.exp(rng.uniform(0, 6))), tuple(np.sort(rng.uniform(size=2)))
    levels = chdtri(k, [0.9, 0.3, 1e-2, 1e-6, 1e-30])
    tails = [
        [ave_f_pvalue(x, k, trim), exp_f_pvalue(x / 2, k, trim), sup_f_pvalue(x, k, trim)] for x in levels
    ]
    assert (np.diff(tails, axis=0) < 0).all()
    assert (np.diff(np.log(tails), axis=1) > -1e-9).all()  # ave-F <= 2 exp-F <= sup-F on every path


@pytest.mark.parametrize("law", LAWS)
def test_extreme_statistics(law):
    assert [law(x, 1) for x in (-1, 0, 1e-20, 1e-6, 1e9, math.inf)] == pytest.approx([1, 1, 1, 1, 0, 0])
    assert math.isnan(law(math.nan, 1))


@pytest.mark.parametrize("alpha", [0.99, 0.05, 1e-10])
@pytest.mark.parametrize("trim", [0.15, 0.5, (0.01, 0.3)])
def test_the_critical_value_inverts_the_pvalue(alpha, trim):
    assert sup_f_pvalue(sup_f_critical(alpha, 3, trim), 3, trim) == pytest.approx(alpha, rel=1e-6, abs=0)


def test_bad_arguments_are_named():
    for trim in (0, 0.6, (0.5, 0.2), (0.2, 1), math.nan):
        with pytest.raises(ValueError, match="trim"):
            sup_f_pvalue(5, 1, trim)
    with pytest.raises(ValueError, match="k is"):
        sup_f_pvalue(5, 0)
    with pytest.raises(ValueError, match="alpha"):
        sup_f_critical(5, 1)
