import mpmath
import numpy as np
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose
from scipy import optimize, special
from support import B, assert_same_fit, dataset, i, simulated

import fastreg as fr
from fastreg.kernels.families.arrays import Likelihood

both = pytest.mark.parametrize("model", ["logit", "probit"])
MROZ = dataset("mroz")
COLUMNS = ["nwifeinc", "educ", "exper", "expersq", "age", "kidslt6", "kidsge6"]


def peer(model, X, y):
    return getattr(sm, model.title())(y, sm.add_constant(X)).fit(disp=0, tol=1e-13, maxiter=100)


@both
def test_real_data_agrees_with_statsmodels(model):
    X, y = MROZ[COLUMNS].to_numpy(), MROZ["inlf"].to_numpy()
    fit, expected = getattr(fr, model)(X, y), peer(model, X, y)
    for name in ["params", "bse", "pvalues", "llf", "llnull", "llr", "prsquared", "aic", "bic", "df_model"]:
        assert_allclose(getattr(fit, name), getattr(expected, name), 1e-9, err_msg=name)
    assert_allclose(fit.llr_pvalue, expected.llr_pvalue, 1e-6)
    assert_allclose(fit.conf_int(), expected.conf_int(), 1e-8)
    assert_allclose(fit.fittedvalues, expected.predict(), 1e-10)
    assert_allclose(fit.resid, expected.resid_response, 1e-10)
    assert_allclose(fit.predict(X, linear=True), expected.fittedvalues, 1e-9)
    test = fit.wald_test("x6 = x7 = 0")
    assert_allclose(test.statistic, expected.wald_test("x6 = x7 = 0", scalar=True).statistic)
    smaller = peer(model, X[:, :5], y)
    assert_allclose(
        fr.lr_test(getattr(fr, model)(X[:, :5], y), fit).statistic, 2 * (expected.llf - smaller.llf)
    )


def test_the_two_informations_of_probit():
    for information, error in ("observed", 0.025254), ("expected", 0.025399):
        assert abs(fr.probit(MROZ[COLUMNS], MROZ["inlf"], information=information).bse["educ"] - error) < 1e-6


def test_odds_ratios():
    fit = fr.logit(i, B)
    table = fit.odds_ratios(0.1)
    assert_allclose(np.log([table["conf_low"], table["conf_high"]]).T, fit.conf_int(0.1))
    assert_allclose(np.log(table["estimate"]), fit.params)


@both
def test_intervals_stay_inside_the_unit_interval(model):
    table = getattr(fr, model)(i, B).predict(np.linspace(-300, 300, 61), "confidence")
    assert (
        np.diff([[0] * 61, table["conf_low"], table["estimate"], table["conf_high"], [1] * 61], axis=0) >= 0
    ).all()


def test_a_bool_response_keeps_its_sign():
    for fit in fr.logit(i, B == 1), fr.logit("y ~ x", {"y": B == 1, "x": i}):
        assert_allclose(fit.params[1], 0.5940843602, 1e-9)


def test_probabilities_are_not_clipped(isa):
    x, y = (
        np.repeat([-1, -1, 1, 1, 15], [50, 950, 950, 50, 1]),
        np.repeat([1, 0, 1, 0, 0], [50, 950, 950, 50, 1]),
    )
    for fit in fr.probit(x, y), fr.probit([-1, 1, 15], [0.05, 0.95, 0], counts=[1000, 1000, 1]):
        assert_allclose(fit.params, [-0.02569915123, 1.175591747], 1e-9)


@both
def test_links_keep_their_relative_precision_in_the_tails(model, isa):
    far = np.geomspace(1e-3, 700 if model == "logit" else 1000, 150)
    eta = np.concatenate([-far, [0], far])
    with mpmath.workdps(60):
        cdf = mpmath.ncdf if model == "probit" else lambda x: 1 / (1 + mpmath.exp(-x))
        points = [mpmath.mpf(x) for x in eta]
        density = [mpmath.npdf(x) if model == "probit" else cdf(x) * cdf(-x) for x in points]
        slope = [f / cdf(x) for f, x in zip(density, points, strict=True)]
        bend = [s * (s + x) for s, x in zip(slope, points, strict=True)] if model == "probit" else density
        exact = np.array([[cdf(x) for x in points], density, slope, bend], float)
    family = Likelihood("binomial", model)
    found = [*family.means(eta)[::2], *family.derivatives(eta, 1)[:2]]
    assert_allclose(found, exact, 2e-15, 1e-307)
    assert_allclose(getattr(fr.links, f"inverse_{model}")(eta), exact[0], 2e-15, 1e-307)
    assert_allclose(getattr(fr.links, model)(exact[0, 20:80]), eta[20:80], 1e-12)


@both
@pytest.mark.parametrize("options", [{}, {"vcov": "HC1"}, {"vcov": "HC3"}, {"cluster": 0}, {"firth": True}])
def test_counts_equal_the_expanded_rows(model, options):
    rng = np.random.default_rng(3)
    X, trials, labels = rng.normal(size=(40, 2)), rng.integers(0, 6, 40), np.arange(40) % 9
    wins = rng.binomial(trials, special.expit(X[:, 0]))
    rows = np.repeat(np.tile(np.arange(40), 2), np.append(wins, trials - wins))
    y = np.arange(len(rows)) < wins.sum()
    grouped, expanded = (
        getattr(fr, model)(*data, counts=w, **({"cluster": c} if "cluster" in options else options))
        for data, w, c in [
            ((X, wins / np.maximum(trials, 1)), trials, labels),
            ((X[rows], y), None, labels[rows]),
        ]
    )
    assert_same_fit(grouped, expanded)
    for name in "nobs", "llf", "llnull", "bic", "df_resid":
        assert_allclose(getattr(grouped, name), getattr(expanded, name))
    for column in "estimate", "std_error":
        assert_allclose(grouped.marginal_effects()[column], expanded.marginal_effects()[column])


@pytest.mark.parametrize("model", ["logit", "probit", "lpm"])
@pytest.mark.parametrize(("y", "shown"), [(B + 1, "1, 2"), (2 * B - 1, "-1, 1")])
def test_other_responses_are_shown(model, y, shown):
    with pytest.raises(fr.DataError, match=f"must be 0/1.*holds {shown}"):
        getattr(fr, model)(i, y)


@both
@pytest.mark.parametrize("n", [50, 100_000])
def test_bad_values_are_located(model, n):
    X, y = simulated(n, 2, model)
    for name, target in ("x2", X[:, 1]), ("y", y):
        target[n - 3] = np.inf
        with pytest.raises(fr.DataError, match=f"'{name}' is infinite in row {n - 3}"):
            getattr(fr, model)(X, y)
        target[n - 3] = np.nan
        assert getattr(fr, model)(X, y, missing="drop").nobs == n - 1
        target[n - 3] = 1


def awkward(kind, model):
    X, y = simulated(120_000, 4, model)
    rng = np.random.default_rng(4)
    if kind == "sorted":
        order = np.lexsort([X[:, 0], y])
        return X[order], y[order]
    if kind == "rare events":
        return X, y * (rng.random(len(y)) < 5e-4)
    if kind == "rare dummy":
        X[:, 3], y[300:307] = np.isin(np.arange(len(y)), range(300, 307)), [1, 1, 1, 1, 1, 1, 0]
    if kind == "heavy tails":
        X[:, 1] = rng.standard_cauchy(len(y))
    return X, y


@both
@pytest.mark.parametrize("kind", ["plain", "sorted", "rare events", "rare dummy", "heavy tails"])
def test_large_fits_reach_the_same_maximum_whatever_the_start(model, kind):
    X, y = awkward(kind, model)
    assert_same_fit(getattr(fr, model)(X, y), peer(model, X, y), 1e-8)


@both
def test_a_wide_fit_takes_its_errors_from_the_exact_hessian(model):
    X, y = simulated(16_000, 90, model)
    assert_same_fit(getattr(fr, model)(X, y), peer(model, X, y), 1e-8)


@both
def test_scales_offsets_and_conditioning_do_not_matter(model, isa):
    X, y = simulated(2000, 3, model)
    X = np.round(X * 64) / 64
    fit = getattr(fr, model)(X, y)
    moved = getattr(fr, model)(np.c_[X[:, 0] / 2**100, 1.7e9 + X[:, 1], X[:, 0] + X[:, 2] / 2**28], y)
    assert_allclose(moved.tvalues[2:], fit.tvalues[2:], 1e-8)
    assert_allclose(moved.fittedvalues, fit.fittedvalues, 1e-9)
    assert_allclose(moved.llf, fit.llf, 1e-12)


@both
def test_no_intercept_has_the_null_of_r_unless_a_constant_is_spanned(model):
    assert_allclose(getattr(fr, model)(i - 3, B, intercept=False).llnull, 8 * np.log(0.5))
    y = i % 3 == 0
    own, added = getattr(fr, model)(np.c_[np.ones(8), i], y, intercept=False), getattr(fr, model)(i, y)
    assert_allclose([own.llr, own.df_model, *own.bse], [added.llr, 1, *added.bse])


DUMMY, QUASI = np.repeat([0, 1], 10), np.arange(20) >= 7


@both
@pytest.mark.parametrize(("x", "y"), [(i, i > 3), (DUMMY, QUASI), (1 - DUMMY, QUASI), (1e9 + DUMMY, QUASI)])
def test_separation_names_the_column(model, x, y):
    noise = np.cos(np.arange(len(x)) * 2.0)
    with pytest.raises(fr.SeparationError, match=r"by 'bad' \(.*firth=True"):
        getattr(fr, model)({"fine": noise, "bad": x}, y)
    assert np.isfinite(getattr(fr, model)(x, y, firth=True).bse).all()


@both
def test_separation_by_a_rare_level_in_many_rows(model):
    X, y = simulated(60_000, 2, model)
    group = np.arange(len(y)) % 12
    group[[700, 701, 31_000]], y[[700, 701, 31_000]] = 12, 1
    with pytest.raises(fr.SeparationError, match=r"by 'g\[12\]' \("):
        getattr(fr, model)("y ~ x + C(g)", {"y": y, "x": X[:, 0], "g": group})


@both
def test_a_response_that_never_varies(model):
    with pytest.raises(fr.SeparationError, match="same in every row"):
        getattr(fr, model)(i, i < 0)


def separable(X, y):
    signed = sm.add_constant(X, has_constant="add") * (2 * y - 1)[:, None]
    return optimize.linprog(-signed.sum(axis=0), -signed, np.zeros(len(y)), bounds=(-1, 1)).fun < -1e-7


@both
def test_separation_is_reported_exactly_when_a_linear_programme_finds_it(model):
    rng, verdicts = np.random.default_rng(6), []
    for _ in range(150):
        n, p = rng.integers(8, 40), rng.integers(1, 5)
        X = np.round(rng.standard_t(3, (n, p)) * rng.choice([0.7, 3, 100]))
        y = (X @ rng.normal(size=p) / X.std() * 2 + rng.logistic(size=n) > 0) * 1.0
        if np.linalg.matrix_rank(sm.add_constant(X, has_constant="add")) <= p:
            continue
        verdicts.append(separable(X, y))
        if verdicts[-1]:
            with pytest.raises(fr.SeparationError):
                getattr(fr, model)(X, y)
            assert np.isfinite(getattr(fr, model)(X, y, firth=True).params).all()
        else:
            fit = getattr(fr, model)(X, y)
            score = Likelihood("binomial", model).derivatives(fit.linear_predictor, y)[0] @ sm.add_constant(X)
            assert score @ fit.cov_params() @ score < 1e-18
    assert 30 < sum(verdicts) < len(verdicts) - 30


@both
@pytest.mark.parametrize("far", [1e4, 999_999_999, 1e20, 9.97e36])
def test_extreme_probabilities_are_not_separation(model, far):
    expected = getattr(fr, model)(i, B)
    assert_same_fit(getattr(fr, model)(np.append(i, [-far, far]), np.append(B, [0, 1])), expected)
    assert_same_fit(getattr(fr, model)(np.append(far, i), np.append(1, B)), expected)


@both
def test_two_swapped_rows_are_enough_overlap(model):
    def slope(n):
        y = np.arange(n) >= n // 2
        y[[n // 2 - 1, n // 2]] = True, False
        return getattr(fr, model)(np.arange(n), y).params[1]

    assert_allclose(slope(300_000), slope(200), 1e-9)


def skewed(seed, n, spread):
    rng = np.random.default_rng(seed)
    x = np.exp(spread * rng.normal(size=n))
    return x, rng.random(n) < special.expit(x - 1)


@both
def test_a_skewed_regressor_neither_separates_nor_traps_firth(model):
    for seed in range(40):
        x, y = skewed(seed, 1500, 2 + seed % 3)
        plain, firth = (getattr(fr, model)(x, y, firth=firth) for firth in (False, True))
        assert abs(firth.params[1] - plain.params[1]) < 0.5 * plain.bse[1]
        assert_allclose(getattr(fr, model)(x[x < 500], y[x < 500]).params, plain.params, 1e-8)


def test_separation_at_the_base_level_names_it():
    with pytest.raises(fr.SeparationError, match=r"by 'g' \(see its base level 'a'"):
        fr.logit("y ~ g", {"g": np.repeat(list("abcd"), 10), "y": [0] * 10 + [0, 1] * 15})


@both
def test_firth_maximises_the_penalised_likelihood(model):
    Z, y = sm.add_constant(np.c_[i, np.cos(i)]), (i > 3) * 1.0
    log_cdf = special.log_expit if model == "logit" else special.log_ndtr

    def penalised(beta):
        eta = Z @ beta
        tails = log_cdf(eta) + log_cdf(-eta)
        weight = np.exp(tails if model == "logit" else -(eta**2) - np.log(2 * np.pi) - tails)
        return log_cdf((2 * y - 1) * eta).sum() + np.linalg.slogdet(Z.T * weight @ Z)[1] / 2

    beta = getattr(fr, model)(Z[:, 1:], y, firth=True).params[:]
    assert_allclose([penalised(beta + h) - penalised(beta - h) for h in 1e-5 * np.eye(3)], 0, atol=1e-12)
    assert penalised(beta) >= -optimize.minimize(lambda b: -penalised(b), np.zeros(3)).fun - 1e-9


def test_firth_on_a_two_by_two_table_adds_a_half_to_each_cell():
    assert_allclose(fr.logit(DUMMY, QUASI, firth=True).params[1], np.log(10.5 / 0.5 * 7.5 / 3.5), 1e-10)


def test_the_linear_probability_model():
    fit, plain = fr.lpm(MROZ[COLUMNS], MROZ["inlf"]), fr.ols(MROZ[COLUMNS], MROZ["inlf"], vcov="hc1")
    assert_same_fit(fit, plain, 0)
    assert fit.n_outside == 16 + 17  # as the textbook counts them
    assert_allclose(fit.conditional_variance, plain.fittedvalues * (1 - plain.fittedvalues))


@both
@pytest.mark.parametrize("outcome", [0, 1])
def test_a_huge_row_of_weight_zero_changes_nothing(model, outcome, isa):
    X, y = simulated(500, 2, "logit")
    X[-1, 1], y[-1], fit = 1e200, outcome, getattr(fr, model)
    assert_same_fit(fit(X, y, counts=np.arange(500) < 499), fit(X[:-1], y[:-1]))
    assert_same_fit(fit(X, y, weights=np.arange(500) < 499), fit(X[:-1], y[:-1], vcov="HC1"))
