"""The projection on absorbed effects, by each route of its solver, against dense algebra."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from threadpoolctl import threadpool_limits

from fastreg.core.errors import ConvergenceError
from fastreg.data.centres import Layer, combine
from fastreg.estimators import reduced
from fastreg.estimators.projection import Projection
from fastreg.kernels.data import sorting
from fastreg.kernels.data.designs import Design

Effort = reduced.Effort
# The width of the border, and the efforts.
ROUTES = {
    "dense": (256, reduced.EFFORTS),
    "sparse": (0, (Effort(4096, 2000, 0),)),
    "partial": (8, (Effort(4096, 3, 100_000),)),
    "rows": (0, (Effort(0, 0, 1_000_000),)),
    "second attempt": (0, (Effort(0, 0, 10), Effort(4096, 2000, 1000))),
}


@pytest.fixture(params=ROUTES)
def route(request, monkeypatch):
    monkeypatch.setattr(reduced, "BORDER", ROUTES[request.param][0])
    monkeypatch.setattr(reduced, "EFFORTS", ROUTES[request.param][1])


def random_factors(rng, n):
    """Up to four factors, with slopes, empty levels and unconnected groups."""
    island, factors = rng.integers(rng.integers(1, 4), size=n), []
    for _ in range(rng.integers(1, 5)):
        size = rng.integers(1, 25)
        codes = (rng.integers(size, size=n) + size * island * rng.integers(2)).astype(np.int32)
        slopes = [rng.integers(-2, 3, n) * 0.3 for _ in range(rng.choice(3, p=[0.7, 0.2, 0.1]))]
        factors.append(tuple(Layer(codes, codes.max() + 2, values) for values in [None, *slopes]))
    return factors


def dummies(layers):
    return combine(layers, np.eye(sum(layer.nlevels for layer in layers)))


def columns(Z, weights=None):
    return Design([Z[:, :-1]], len(Z), Z[:, -1], weights, False)


@pytest.mark.usefixtures("route")
@threadpool_limits.wrap(1)  # The small dense references take far longer on several threads.
def test_projections_ranks_and_leverages_equal_those_of_dummies():
    for seed in range(25):
        rng = np.random.default_rng(seed)
        n = rng.integers(20, 300)
        Z = rng.normal(size=(n, rng.integers(2, 7))) + 5
        weights = rng.uniform(0.1, 3, n) * (rng.random(n) > 0.1) if seed % 2 else None
        projection = Projection(random_factors(rng, n), None, None, None).reweighted(weights)
        root = np.ones((n, 1)) if weights is None else np.sqrt(weights)[:, None]
        basis, values, _ = np.linalg.svd(root * dummies(projection.layers), full_matrices=False)
        basis = basis[:, values > 1e-9]
        expected = basis @ (basis.T @ (root * Z))

        centres = projection.centres(columns(Z, weights))
        error = root * combine(centres.layers, centres.table) - expected
        assert (np.sqrt((error**2).sum(axis=0) / (root**2).sum()) <= centres.errors + 2e-14).all(), seed
        centres = projection.refined(centres, lambda Z=Z, weights=weights: columns(Z, weights))
        assert_allclose(root * combine(centres.layers, centres.table), expected, atol=2e-11, err_msg=seed)
        assert_allclose(root[:, 0] ** 2 * projection.variances(), (basis**2).sum(axis=1), atol=1e-9)
        assert projection.rank >= basis.shape[1]
        if projection.has_exact_rank:
            assert projection.rank == basis.shape[1], seed


def chain(n):
    """Worker i has two rows at firm i and two at firm i + 1."""
    worker, firm = np.arange(n, dtype=np.int32) // 4, (np.arange(n, dtype=np.int32) + 2) // 4
    return [(Layer(worker, worker[-1] + 1),), (Layer(firm, firm[-1] + 1),)]


@pytest.mark.usefixtures("route")
def test_a_long_chain_is_solved_exactly():
    Z = np.random.default_rng(0).normal(size=(4000, 2))
    centres = Projection(chain(len(Z)), None, None, None).centres(columns(Z))
    # The graph is a tree, so the effects fit the mean of each pair of rows.
    assert_allclose(combine(centres.layers, centres.table)[::2], (Z[::2] + Z[1::2]) / 2, atol=1e-9)


def test_an_iteration_that_does_not_get_there_is_an_error(monkeypatch):
    monkeypatch.setattr(reduced, "EFFORTS", (Effort(0, 0, 1000),))
    Z = np.random.default_rng(0).normal(size=(4000, 2))
    with pytest.raises(ConvergenceError, match="did not converge in 100 iterations"):
        Projection(chain(len(Z)), None, None, None).centres(columns(Z))


@pytest.mark.parametrize("spread", [3, 3000])
def test_threads_change_no_bit(spread):
    rng, n = np.random.default_rng(1), 300_000
    worker = rng.integers(20_000, size=n, dtype=np.int32)
    firm = (worker + rng.integers(spread, size=n, dtype=np.int32)) % 600
    year = rng.integers(9, size=n, dtype=np.int32)
    factors = [(Layer(worker, 20_000),), (Layer(firm, 600),), (Layer(year, 9),)]
    Z, weights = rng.normal(size=(n, 2)), rng.random(n)
    tables = [Projection(factors, None, weights, t).centres(columns(Z, weights)).table for t in (1, 2, 5)]
    assert_array_equal(tables[0], tables[1])
    assert_array_equal(tables[0], tables[2])


@pytest.mark.parametrize("threads", [1, 2, 3, 7])
@pytest.mark.parametrize("ncodes", [1, 2, 5, 3001])
def test_rows_are_sorted_stably_on_any_number_of_threads(ncodes, threads):
    rng = np.random.default_rng(ncodes)
    codes, values = rng.integers(ncodes, size=50_000, dtype=np.int32), rng.standard_normal(50_000)
    for rows in None, np.flatnonzero(values > -1):
        used = np.arange(len(codes)) if rows is None else rows
        starts = np.append(0, np.bincount(codes[used], minlength=ncodes).cumsum())
        for columns in [values], [values.astype(np.float32), values]:
            found = sorting.by_code(codes, rows, starts, columns, threads)
            order = used[np.argsort(codes[used], kind="stable")]
            np.testing.assert_array_equal(found, [column[order] for column in columns])
