"""float32 shares that sum to 1 are collinear with the intercept, however they reach a fit."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import fastreg as fr

RNG = np.random.default_rng(0)
SHARES = pd.DataFrame(RNG.dirichlet([2, 2, 2], 200).astype(np.float32), columns=list("abc"))
SHARES["y"] = SHARES["a"] + RNG.normal(size=200)


@pytest.mark.parametrize("term", ["scale({})", "center({})", "I({} / 3 - 0.1)"])
def test_after_arithmetic(term):
    a, b, c = map(term.format, "abc")
    with pytest.warns(fr.CollinearityWarning):
        fit = fr.ols(f"y ~ {a} + {b} + {c}", SHARES)
    without = fr.ols(f"y ~ {a} + {b}", SHARES)
    assert_allclose(fit.params, [*without.params, np.nan])
    assert_allclose(fit.predict(SHARES), without.fittedvalues)


@pytest.mark.parametrize("window", [{"window": 50}, {"halflife": 50, "min_rows": 50}])
def test_in_windows(window):
    path, without = (fr.batch.rolling(f"y ~ a + b{c}", SHARES, **window) for c in (" + c", ""))
    assert_allclose(path.params[49:], np.column_stack([without.params, np.full(200, np.nan)])[49:], 1e-8)
