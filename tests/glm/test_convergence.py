"""Maxima of hard data, with no start given. A Newton step in long double from each answer must be negligible."""

import mpmath
import numpy as np
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose, assert_array_equal
from scipy import optimize, special, stats
from support import assert_same_fit

import fastreg as fr

POWERS = {"gaussian": 0, "poisson": 1, "tweedie": 1.5, "gamma": 2, "inverse_gaussian": 3}
LINKS = {
    "log": lambda eta: (np.exp(eta), np.exp(eta)),
    "identity": lambda eta: (eta, 1),
    "inverse": lambda eta: (1 / eta, -1 / eta**2),
    "sqrt": lambda eta: (eta**2, 2 * eta),
}


def assert_maximum(fit, X, y, offset=0.0):
    Z = (sm.add_constant(X) if fit.spec.intercept else X).astype(np.longdouble)
    mean, slope = LINKS[fit.link](Z @ fit.params[:] + offset)
    variance = mean + mean**2 / fit.theta if fit.family == "negbin" else mean ** POWERS[fit.family]
    information, score = Z.T * (slope**2 / variance) @ Z, Z.T @ ((y - mean) * slope / variance)
    step = np.linalg.solve(information.astype(float), score.astype(float))
    assert (np.abs(step) <= 1e-9 * np.maximum(np.abs(fit.params), 1e-3 * np.abs(fit.params).max())).all()


def draw(family, mean, rng):
    if family in ("gamma", "inverse_gaussian", "gaussian"):
        return mean * rng.gamma(8, 1 / 8, len(mean))
    return rng.poisson(np.minimum(mean * rng.gamma(2, 0.5, len(mean)), 1e17)) * 1.0


@pytest.mark.parametrize("n", [60, 9000])
@pytest.mark.parametrize("family", [*POWERS, "negbin"])
def test_huge_means_steep_slopes_and_tiny_exposures(family, n):
    rng = np.random.default_rng(n)
    wide = family not in ("gaussian", "inverse_gaussian")  # Their weights vary as a power of the mean.
    for level, slope, spread in (30, 0.3, 0), (1, 3 if wide else 1, 0), (2, 0.5, 8 if wide else 1):
        X, offset = rng.normal(size=(n, 2)), spread * rng.normal(size=n) - 40 * (spread > 0)
        y = draw(family, np.exp(level + slope * X[:, 0] + offset + 40 * (spread > 0)), rng)
        assert_maximum(fr.glm(X, y, family=family, link="log", exposure=np.exp(offset)), X, y, offset)


@pytest.mark.parametrize("family", ["poisson", "negbin", "tweedie"])
def test_a_response_of_almost_all_zeros(family):
    X, y = np.random.default_rng(1).normal(size=(50_000, 2)), np.zeros(50_000)
    y[[5, 777, 20_000, 20_001, 49_999]] = 1, 1, 40, 2, 1
    assert_maximum(fr.glm(X, y, family=family), X, y)


@pytest.mark.parametrize("scale", [1e-30, 1e30])
@pytest.mark.parametrize("family", POWERS)
def test_the_units_of_the_response_and_of_the_weights_change_no_slope_or_test(family, scale):
    rng = np.random.default_rng(2)
    X, w = rng.normal(size=(300, 2)), rng.uniform(1, 3, 300)
    y = draw(family, np.exp(1 + X[:, 0] / 3), rng)
    fit, moved = (fr.glm(X, y * s, family=family, link="log", weights=w / s) for s in (1, scale))
    assert_allclose([moved.params[1:], moved.tvalues[1:]], [fit.params[1:], fit.tvalues[1:]], 1e-9)


@pytest.mark.parametrize(
    ("family", "link"),
    [("poisson", "identity"), ("poisson", "sqrt"), ("gamma", "identity"), ("gamma", "inverse")],
)
def test_links_that_need_a_positive_predictor(family, link):
    rng = np.random.default_rng(3)
    x = rng.uniform(0, 1, (4000, 1))
    eta = 0.01 + 4 * x[:, 0] if link != "sqrt" else 0.2 + 2 * x[:, 0]
    y = draw(family, LINKS[link](eta)[0], rng)
    if family == "poisson":
        y[x.argmin()] = 1  # which keeps the maximum inside, if only just
    assert_maximum(fr.glm(x, y, family=family, link=link), x, y)
    # Neither of these can start from a constant predictor.
    offset = -50 * x[:, 0]
    assert_maximum(fr.glm(x, y, family=family, link=link, offset=offset), x, y, offset)
    X = np.c_[x + 0.01, x**2 + 0.01 * rng.normal(size=x.shape)]
    X[0] = -0.001, -5
    y[:] = np.maximum(y, 0.1)
    assert_maximum(fr.glm(X, y, family=family, link=link, intercept=False), X, y)


def test_a_maximum_on_the_boundary_is_refused_and_any_other_is_found():
    rng, verdicts = np.random.default_rng(4), []
    for _ in range(60):
        x = np.linspace(0, 1, 15)
        y = rng.poisson(0.4 + 4 * x)

        def loss(ends, x=x, y=y):
            return -stats.poisson.logpmf(y, ends[0] * (1 - x) + ends[1] * x).sum()

        ends = optimize.minimize(loss, [1, 4], bounds=[(1e-9, None)] * 2, tol=1e-12).x
        verdicts.append(ends.min() > 1e-6)
        if verdicts[-1]:
            assert_allclose(fr.poisson(x, y, link="identity").fittedvalues[[0, -1]], ends, atol=1e-4)
        else:
            with pytest.raises(fr.ConvergenceError, match="positive mean"):
                fr.poisson(x, y, link="identity")
    assert 10 < sum(verdicts) < 50


@pytest.mark.parametrize("family", POWERS)
def test_an_exact_fit(family):
    x = np.arange(12.0)
    assert_allclose(fr.glm(x, np.exp(0.5 + x / 4), family=family, link="log").params, [0.5, 0.25], 1e-13)


def test_an_outlier_that_the_subsample_lacks():
    rng = np.random.default_rng(5)
    X = rng.normal(size=(40_000, 1))
    y = rng.poisson(np.exp(X[:, 0])) * 1.0
    X[300] = 2000
    assert_maximum(fr.poisson(X, y), X, y)


@pytest.mark.parametrize("family", ["poisson", "negbin", "gamma", "tweedie"])
def test_conditioning_and_threads_do_not_matter(family, isa):
    rng = np.random.default_rng(6)
    X = np.round(rng.normal(size=(20_000, 3)) * 64) / 64
    y = draw(family, np.exp(X[:, 0] / 2), rng)
    fit = fr.glm(X, y, family=family, threads=1)
    assert_array_equal(fr.glm(X, y, family=family, threads=3).cov_params(), fit.cov_params())
    moved = fr.glm(np.c_[X[:, 0] / 2**100, 1.7e9 + X[:, 1], X[:, 0] + X[:, 2] / 2**28], y, family=family)
    assert_allclose(moved.tvalues[2:], fit.tvalues[2:], 1e-6)
    assert_allclose(moved.fittedvalues, fit.fittedvalues, 1e-9)


@pytest.mark.filterwarnings("ignore::statsmodels.tools.sm_exceptions.DomainWarning")
def test_the_observed_information_may_have_negative_rows():
    rng = np.random.default_rng(7)
    data = {"x": rng.uniform(size=600), "g": rng.integers(0, 12, 600)}
    data["y"] = (2 + data["x"]) * rng.gamma(2, 0.5, 600)
    fit = fr.glm("y ~ x + C(g)", data, family="gamma", link="identity")
    Z = np.c_[np.ones(600), data["x"], data["g"][:, None] == np.arange(1, 12)]
    model = sm.GLM(data["y"], Z, sm.families.Gamma(sm.families.links.Identity()))
    assert (fit.information_weights() < 0).any()
    assert_allclose(fit.cov_params(), np.linalg.inv(-model.hessian(fit.params[:], fit.scale, True)), 1e-8)


@pytest.mark.parametrize("n", [200, 20_000])
def test_theta_and_the_observed_information_agree_with_statsmodels(n):
    rng = np.random.default_rng(8)
    X = rng.normal(size=(n, 2))
    y = draw("negbin", np.exp(1 + X[:, 0] / 2), rng)
    fit = fr.negbin(X, y)
    peer = sm.NegativeBinomial(y, sm.add_constant(X)).fit([1, 0.5, 0, 0.5], "newton", disp=0, tol=1e-13)
    assert_allclose([*fit.params, 1 / fit.theta], peer.params, 1e-9)
    assert_allclose([*fit.bse, fit.theta_se / fit.theta**2], peer.bse, 1e-8)
    assert_allclose(fit.cov_params(), peer.cov_params()[:3, :3], 1e-7)
    assert_allclose([fit.llf, fit.aic], [peer.llf, peer.aic], 1e-11)


def test_counts_that_are_not_overdispersed_give_the_poisson_fit():
    rng, limits = np.random.default_rng(9), 0
    for trials in [4] * 3 + [10**6] * 30:
        X = rng.normal(size=(150, 1))
        y = rng.binomial(trials, 2 / (1 + np.exp(-X[:, 0])) / trials)
        fit, poisson = fr.negbin(X, y), fr.poisson(X, y, vcov="classical")
        assert fit.llf >= poisson.llf - 1e-9
        assert (fit.theta == np.inf) == ((poisson.resid**2 - y).sum() <= 0)
        if fit.theta == np.inf:
            assert_same_fit(fit, poisson)
            assert "not overdispersed" in str(fit.summary())
            limits += 1
    assert 10 < limits < 30


def test_one_large_count_does_not_hide_the_overdispersion_of_the_rest():
    rng = np.random.default_rng(10)
    y, alone = np.append(draw("negbin", np.full(200, 3.0), rng), 100_000), np.arange(201) == 200
    fit = fr.negbin(alone, y)
    assert 1 < fit.theta < 4
    assert fit.llf > fr.poisson(alone, y).llf + 10


@pytest.mark.parametrize("family", POWERS)
@pytest.mark.parametrize("level", [0.3, 7e9])
def test_a_constant_response_has_no_test(family, level):
    x = np.random.default_rng(11).normal(size=50)
    assert np.isnan(fr.glm(x, np.full(50, level), family=family).pvalues).all()


@pytest.mark.parametrize("scale", [1e-200, 1e200])
def test_a_response_beyond_the_range_of_its_squares_is_refused(scale):
    with pytest.raises(fr.DataError, match="'y' is too large or too small"):
        fr.poisson(np.arange(8), np.arange(8) % 3 * scale)


def assert_exact_maximum(fit, X, y):
    """By Newton's method in 50 digits, since rows near the boundary make the information ill conditioned."""
    with mpmath.workdps(50):
        exact = np.vectorize(mpmath.mpf, otypes=[object])
        Z, y, params, power = exact(sm.add_constant(X)), exact(y), exact(fit.params), POWERS[fit.family]
        for _ in range(3):
            mean = Z @ params
            curvature = (power * y + (1 - power) * mean) / mean ** (power + 1)
            inverse = np.array((mpmath.matrix((Z.T * curvature @ Z).tolist()) ** -1).tolist())
            params = params + inverse @ (Z.T @ ((y - mean) / mean**power))
    assert_allclose(fit.params, params.astype(float), 1e-9)
    assert_allclose(fit.bse, np.sqrt(np.diag(inverse).astype(float) * fit.scale), 1e-8)


@pytest.mark.parametrize("family", ["poisson", "gamma", "inverse_gaussian"])
def test_a_mean_within_a_hair_of_zero_under_the_identity_link(family):
    for seed in range(8):
        rng = np.random.default_rng(seed)
        X = rng.normal(size=(100, 3))
        mean = X.sum(axis=1) - X.sum(axis=1).min() + 1e-7
        y = (
            np.maximum(rng.poisson(mean / 20), 1e-7)
            if family == "poisson"
            else mean * rng.gamma(3, 1 / 3, 100)
        )
        assert_exact_maximum(fr.glm(X, y, family=family, link="identity", vcov="classical"), X, y)


def test_negative_responses_do_not_strand_a_log_link_on_a_plateau():
    for seed in range(12):
        rng = np.random.default_rng(seed)
        X = np.append(rng.normal(size=38), [5, 7.5])[:, None]
        y = np.exp(1.5 * X[:, 0]) + rng.normal(0, 8, 40)
        fit = fr.glm(X, y, link="log")
        assert_maximum(fit, X, y)
        assert_allclose(fit.params[1], 1.5, 0.01)


@pytest.mark.parametrize("seed", [10, 20, 37])
def test_outliers_do_not_leave_the_errors_a_step_behind_the_estimates(seed):
    rng = np.random.default_rng(seed)
    X = rng.standard_cauchy((40_000, 2))
    y = rng.choice([0.01, 0.3, 1]) * X[:, 0] + rng.normal(size=40_000) > 0
    fit, Z, sign = fr.probit(X, y, vcov="HC0"), sm.add_constant(X), 2 * y - 1
    margin = sign * (Z @ fit.params[:])
    hazard = np.sqrt(2 / np.pi) / special.erfcx(-margin / np.sqrt(2))
    influence = np.linalg.solve(Z.T * (hazard * (hazard + margin)) @ Z, Z.T * hazard)
    assert_allclose(fit.bse, np.linalg.norm(influence, axis=1), 3e-9)
