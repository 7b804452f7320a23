"""What a fit with fixed effects holds beside its data. NumPy reports its arrays to tracemalloc."""

import tracemalloc

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import fastreg as fr

ROWS, YEARS, FIRMS = 400_000, 10, 200
BYTES_A_ROW = 48
THREE = "y ~ x1 + x2 | worker + year + firm"


@pytest.fixture(scope="module")
def panel():
    """Shuffled, with gaps that cost a worker and a firm, and with workers and a firm that have one row."""
    rng = np.random.default_rng(0)
    worker, year = np.divmod(rng.permutation(ROWS), YEARS)
    data = pd.DataFrame(rng.standard_normal((ROWS, 3)), columns=["y", "x1", "x2"])
    data = data.assign(worker=worker + 1, year=year + 2000, firm=rng.integers(1, FIRMS, ROWS))
    data["weight"] = rng.uniform(1, 2, ROWS)
    data["some_zero"] = data["weight"] * (rng.random(ROWS) > 0.01)
    data.loc[(data["worker"] == 5) | (data["firm"] == 7), "y"] = np.nan
    data.loc[:9, "worker"] = ROWS // YEARS + np.arange(1, 11)
    data.loc[10, "firm"] = FIRMS
    data["plant"] = data["firm"].where(data.index != 20).astype("category")
    return data


@pytest.mark.parametrize(
    ("formula", "weights"),
    [
        (THREE, None),
        (THREE, "weight"),
        (THREE, "some_zero"),
        ("y ~ x1 + x2 | worker + year + plant", "weight"),
    ],
)
def test_dropped_rows_take_no_more_than_48_bytes_a_row(panel, formula, weights):
    fr.ols(formula, panel[:100_000], weights=weights, cluster="worker")  # for the imports
    tracemalloc.start()
    fit = fr.ols(formula, panel, weights=weights, cluster="worker")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < BYTES_A_ROW * ROWS
    assert fit.estimate.provenance.dropped.keys() == {"missing", "singleton"}

    copied = fr.ols(formula, panel.iloc[fit.estimate.training.observed], weights=weights, cluster="worker")
    assert not any(copied.estimate.provenance.dropped.values())
    assert (fit.nobs, fit.df_resid) == (copied.nobs, copied.df_resid)
    assert_allclose([fit.params, fit.bse], [copied.params, copied.bse], 1e-9)
