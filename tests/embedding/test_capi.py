"""The table's functions through ctypes, which can pass what Numba and the examples never would."""

import ctypes as c
from types import SimpleNamespace

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from support import NIST_CEILINGS, assert_same_fit, digits, nist, simulated

import fastreg as fr
from fastreg import Status
from fastreg.kernels.capi import addresses

P, N = c.c_void_p, c.c_ssize_t
SIGNATURES = {
    **dict.fromkeys(["workspace_size", "accumulator_size"], (c.c_size_t, N)),
    **dict.fromkeys(["ols", "logit", "probit"], (c.c_int, P, P, P, P, N)),
    **dict.fromkeys(["accumulator_update", "accumulator_merge", "accumulator_solve"], (c.c_int, P, P, P, N)),
    "glm": (c.c_int, P, P, P, P, P, N),
    "accumulator_init": (c.c_int, P, N, c.c_int),
}
api = SimpleNamespace(**{name: c.CFUNCTYPE(*types)(addresses[name]) for name, types in SIGNATURES.items()})


def describe(X, y, w=None):
    vectors = [(0, 0) if v is None else (v.ctypes.data, v.strides[0] // 8) for v in (y, w)]
    return (N * 9)(*X.shape, X.ctypes.data, *(stride // 8 for stride in X.strides), *vectors[0], *vectors[1])


def invoke(function, *arguments, ncols, k):
    """Calls with a result and a workspace, and checks that the call stays well inside the workspace."""
    out = SimpleNamespace(params=np.zeros(k), bse=np.zeros(k), cov=np.zeros((k, k)))
    result = np.array([out.params.ctypes.data, out.bse.ctypes.data, out.cov.ctypes.data, *[0] * 11])
    work = np.full(api.workspace_size(ncols) * 2, 0xAB, np.uint8)
    out.status = function(*arguments, result.ctypes.data, work.ctypes.data + 1, len(work) - 1)
    out.nobs, out.rank, out.rsquared, out.ssr, out.llf, *out.more = result[3:].view(float)
    # Had the stated size been too small, the call would have used more of this one.
    assert (work[len(work) // 2 - 4096 :] == 0xAB).all()
    return out


def fit(model, X, y, w=None, options=(0, 0, 0, 0)):
    k = X.shape[1] + (not options[0])
    return invoke(getattr(api, model), describe(X, y, w), (N * 4)(*options), ncols=X.shape[1], k=k)


@pytest.mark.filterwarnings("ignore::fastreg.CollinearityWarning")
@pytest.mark.parametrize(("no_intercept", "vcov", "firth"), [(0, 0, 0), (1, 2, 0), (0, 4, 1)])
@pytest.mark.parametrize("shape", [(60, 1), (40_000, 4), (900, 70)])
@pytest.mark.parametrize("model", ["ols", "logit", "probit"])
def test_fits_are_those_of_python(model, shape, no_intercept, vcov, firth):
    X, y = simulated(*shape, model)
    if shape[1] > 1:
        X[:, 1], X[:, 3] = X[:, 0] + 1e-6 * X[:, 1], 2 * X[:, 2]
    X, w, firth = np.asfortranarray(X[::-1])[::-1], np.arange(len(y)) % 3.0, firth and model != "ols"
    found = fit(model, X, y, w, (no_intercept, vcov, 0, firth))
    options = {"intercept": not no_intercept, "vcov": ["classical", "HC0", "HC1", "HC2", "HC3"][vcov]}
    expected = getattr(fr, model)(X, y, weights=w, **options, **{"firth": True} if firth else {})
    assert found.status == bool(expected.collinear)
    assert_same_fit(found, expected)
    assert_allclose(
        found.cov / np.outer(found.bse, found.bse),
        expected.cov_params() / np.outer(found.bse, found.bse),
        atol=1e-8,
    )
    statistics = (
        [expected.rsquared, expected.ssr, np.nan]
        if model == "ols"
        else [expected.prsquared, np.nan, expected.llf]
    )
    assert_allclose(
        [found.nobs, found.rank, found.rsquared, found.ssr, found.llf],
        [expected.nobs, expected.rank, *statistics],
    )


@pytest.mark.parametrize("name", NIST_CEILINGS)
def test_nist_in_one_call_and_in_merged_accumulators(name):
    case = nist(name)
    ncols, k = case.X.shape[1], len(case.params)
    states, work = np.empty((2, api.accumulator_size(ncols))), np.empty(api.workspace_size(ncols), np.uint8)
    room = work.ctypes.data, len(work)
    for half, state in enumerate(states):
        assert api.accumulator_init(state.ctypes.data, ncols, not case.intercept) == Status.OK
        assert (
            api.accumulator_update(state.ctypes.data, describe(case.X[half::2], case.y[half::2]), *room) == 0
        )
    before, gaps = states[1].copy(), case.y * np.nan
    assert api.accumulator_merge(states[0].ctypes.data, states[1].ctypes.data, *room) == Status.OK
    assert api.accumulator_update(states[1].ctypes.data, describe(case.X, gaps), *room) == Status.NONFINITE
    assert_array_equal(states[1], before)
    merged = invoke(api.accumulator_solve, states[0].ctypes.data, ncols=ncols, k=k)
    for found in merged, fit("ols", case.X, case.y, options=(not case.intercept, 0, 0, 0)):
        assert digits(found.params, case.params) >= NIST_CEILINGS[name][0] - 1
        assert digits(np.sqrt(np.diag(found.cov)), case.bse) >= NIST_CEILINGS[name][1] - 1


def test_failures_are_statuses_with_nan_estimates():
    x = np.arange(8.0)[:, None]
    cases = {
        Status.SEPARATED: ("logit", x, (x[:, 0] > 3) * 1.0),
        Status.TOO_FEW_ROWS: ("ols", x[:0], x[:0, 0]),
        Status.NONFINITE: ("probit", x * np.nan, x[:, 0] % 2),
        Status.INVALID: ("logit", x, x[:, 0]),
    }
    for status, case in cases.items():
        found = fit(*case)
        assert found.status == status
        assert np.isnan([*found.params, *found.bse, *found.cov.ravel()]).all()


@pytest.mark.parametrize(("field", "value"), [(0, -1), (1, -1), (1, 10**9), (2, 0), (2, 4), (5, 0), (7, 3)])
def test_bad_data_is_refused(field, value):
    X, y = simulated(20, 2)
    data = describe(X, y)
    data[field] = value
    assert invoke(api.ols, data, None, ncols=2, k=3).status == Status.INVALID


def test_other_bad_arguments_are_refused():
    X, y = simulated(20, 2)
    data, result, size = describe(X, y), (N * 8)(), api.workspace_size(2)
    work, never_initialised = (c.c_char * size)(), (c.c_double * 100)()
    assert api.ols(data, None, result, work, size) == Status.OK
    refused = [
        api.ols(None, None, result, work, size),
        api.ols(data, None, None, work, size),
        api.ols(data, None, result, None, size),
        api.ols(data, None, result, work, size - 1),
        api.ols(data, (N * 4)(0, 5), result, work, size),
        api.ols(data, (N * 4)(0, 0, 0, 1), result, work, size),
        api.accumulator_init(None, 2, 0),
        api.accumulator_update(never_initialised, data, work, size),
        api.accumulator_merge(never_initialised, None, work, size),
        api.accumulator_solve(never_initialised, result, work, size),
    ]
    assert set(refused) == {Status.INVALID}


class Model(c.Structure):
    _fields_ = (
        ("family", c.c_char_p),
        ("link", c.c_char_p),
        ("parameter", c.c_double),
        ("offset", P),
        ("offset_stride", N),
        ("counts", P),
        ("count_stride", N),
        ("was_float32", N),
        ("sum_series", N),
    )


def fit_family(X, y, model, vcov=0, firth=0):
    arguments = describe(X, y), model and c.byref(model), (N * 4)(0, vcov, 0, firth)
    return invoke(api.glm, *arguments, ncols=X.shape[1], k=X.shape[1] + 1)


@pytest.mark.parametrize("vcov", [0, 2])
@pytest.mark.parametrize("family", ["gaussian", "poisson", "negbin", "gamma", "tweedie"])
def test_any_family_is_fitted_as_in_python(family, vcov):
    X, signal = simulated(7000, 3)
    y = np.random.default_rng(0).poisson(np.exp(signal / 2)) + 1.0 * (family == "gamma")
    offset, counts = (np.cos(np.arange(14_000.0)) / 4)[::2], np.arange(7000.0) % 3
    model = Model(family.encode(), None, 0, offset.ctypes.data, 2, counts.ctypes.data, 1)
    found = fit_family(X, y, model, vcov)
    expected = fr.glm(X, y, family=family, offset=offset, counts=counts, vcov="HC1" if vcov else "classical")
    assert found.status == Status.OK
    assert_same_fit(found, expected)
    assert_allclose(found.cov, expected.cov_params(), atol=1e-15)
    names = "deviance", "null_deviance", "pearson_chi2", "scale", "theta", "theta_se"
    assert_allclose(found.more, [getattr(expected, name, np.nan) for name in names])


def test_a_model_with_no_family_is_least_squares():
    X, y = simulated(50, 2)
    counts = np.arange(50.0) % 3
    assert_same_fit(fit_family(X, y, None), fr.ols(X, y))
    assert_same_fit(
        fit_family(X, y, Model(counts=counts.ctypes.data, count_stride=1)), fr.ols(X, y, counts=counts)
    )


def test_a_model_that_does_not_exist_is_invalid():
    X, y = simulated(50, 2, "logit")
    for model in [
        Model(b"poison"),
        Model(b"poisson", b"logit"),
        Model(b"poisson", None, 2),
        Model(b"tweedie", None, 2),
        Model(b"negbin", None, -1),
        Model(b"negbin", None, np.nan),
        Model(b"gamma"),  # of zeros
        Model(offset=y.ctypes.data, offset_stride=1),
        Model(b"poisson", offset=y.ctypes.data + 1, offset_stride=1),
    ]:
        assert fit_family(X, y, model).status == Status.INVALID
    assert fit_family(X, y, Model(b"poisson"), firth=1).status == Status.INVALID
    assert fit_family(np.c_[X, y], y, Model(b"poisson")).status in (Status.SEPARATED, Status.NOT_CONVERGED)


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("coding", [1, -1])
@pytest.mark.parametrize(("model", "firth"), [("ols", 0), ("logit", 1), ("probit", 1)])
def test_the_dummy_of_one_row_has_no_robust_error(model, firth, coding, weighted):
    X, y = simulated(90, 2, model)
    X[:, 1], w = (np.arange(90) == 5) == (coding > 0), 1.0 + np.arange(90) % 3 if weighted else None
    found = fit(model, X, y, w, (0, 2, 0, firth))
    expected = getattr(fr, model)(X, y, weights=w, vcov="HC1", **{"firth": True} if firth else {})
    assert np.isnan(found.bse).tolist() == [coding < 0, False, True]
    assert_allclose(found.bse, expected.bse)
    assert_allclose(found.cov, expected.cov_params())


@pytest.mark.parametrize("intercept", [False, True])
def test_arms_with_no_events_have_no_robust_error_or_covariance(intercept):
    arm = np.arange(81) % 3
    X, y = np.eye(3)[arm][:, int(intercept) :], (arm == 2) * (np.arange(81) % 7 < 3) + 0.1
    found = fit("ols", X, y, None, (not intercept, 2, 0, 0))
    assert np.isnan(found.bse).tolist() == np.isnan(np.diag(found.cov)).tolist() == [True, True, False]
