import numpy as np
import pytest
from numpy.testing import assert_allclose
from support import assert_same_fit, run_python, simulated

import fastreg as fr

pytest.importorskip("numba")
pytestmark = pytest.mark.xdist_group("numba")


def test_each_model_agrees_with_python():
    X, y = simulated(200, 3, "logit")
    X, w = X.astype(np.float32), np.arange(200) % 3
    for model in "ols", "logit", "probit":
        found = getattr(fr.numba, model)(X[::-1], y[::-1], w[::-1], vcov=fr.numba.HC3)
        expected = getattr(fr, model)(X, y, weights=w, vcov="HC3")
        assert_same_fit(found, expected)
        assert_allclose(found.cov, expected.cov_params())
    with pytest.raises(ValueError, match="one value for each row"):
        fr.numba.ols(X[::-1], y[:0:-1], w[::-1], vcov=fr.numba.HC3)


def test_float32_shares_are_collinear():
    X = np.random.default_rng(0).dirichlet([2, 2, 2], 200).astype(np.float32)
    y, w = simulated(200, 3, "logit")[1], np.arange(200) % 3
    for model in fr.numba.ols, fr.numba.logit:
        found = model(X[::-1], y[::-1], w[::-1], vcov=fr.numba.HC3)
        assert (found.status, found.rank) == (fr.Status.COLLINEAR, 3)


def test_a_family_is_chosen_by_its_name():
    X, signal = simulated(200, 3)
    y, counts = np.random.default_rng(0).poisson(np.exp(signal)), np.arange(200) % 3
    found = fr.numba.glm(X, y, "negbin", "log", X[:, 0], None, counts)
    expected = fr.negbin(X, y, offset=X[:, 0], counts=counts)
    assert_same_fit(found, expected)
    assert_allclose([found.theta, found.deviance], [expected.theta, expected.deviance])
    assert fr.numba.glm(X, y, "negbin", "lög", X[:, 0], None, counts).status == fr.Status.INVALID


def test_tweedies_likelihood_is_summed_on_request():
    X, signal = simulated(200, 3)
    y = np.random.default_rng(0).poisson(np.exp(signal)) * 1.5
    assert np.isnan(fr.numba.glm(X, y, "tweedie", parameter=1.3).llf)
    found = fr.numba.glm(X, y, "tweedie", parameter=1.3, sum_series=True)
    assert_allclose(found.llf, fr.glm(X, y, family="tweedie", power=1.3).llf, 1e-12)


def test_accumulators():
    X, y = simulated(200, 3)
    first, second = fr.numba.accumulator(3), fr.numba.accumulator(3)
    statuses = fr.numba.update(first, X[:70], y[:70]), fr.numba.update(second, X[70:], y[70:])
    assert (*statuses, fr.numba.merge(first, second)) == (0, 0, 0)
    assert_same_fit(fr.numba.solve(first), fr.ols(X, y))
    with pytest.raises(ValueError, match="not an accumulator"):
        fr.numba.solve(first[:-1])


def test_a_caller_is_cached_between_processes(tmp_path):
    (tmp_path / "user.py").write_text(
        "import numba, fastreg.numba as fn\n"
        "@numba.njit(nogil=True, cache=True)\n"
        "def slope(X, y): return fn.ols(X, y).params[1]\n"
    )
    code = """
        import sys; sys.path.insert(0, ".")
        import numpy as np, user
        print(user.slope(np.arange(3.0)[:, None], np.array([1.0, 3, 5])), len(user.slope.stats.cache_hits))
    """
    assert [run_python(code, cwd=tmp_path) for _ in range(2)] == ["2.0 0\n", "2.0 1\n"]


def test_it_works_with_the_compiler_turned_off():
    code = """
        import os
        os.environ["NUMBA_DISABLE_JIT"] = "1"
        import numpy as np, fastreg.numba
        print(fastreg.numba.ols(np.arange(3.0)[:, None], np.array([1.0, 3, 5])).params)
    """
    assert run_python(code) == "[1. 2.]\n"
