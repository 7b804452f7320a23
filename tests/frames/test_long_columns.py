"""Long columns of labels are hashed, and must get the codes that sorting gives."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from fastreg.frames.columns import read_column
from fastreg.frames.factors import compact, factorize

RANDOM = np.random.default_rng(0)
VALUES = {
    "wide integers": RANDOM.integers(-(2**62), 2**62, 5000),
    "wide int32": RANDOM.integers(-(2**31), 2**31, 300, np.int32),
    "narrow, far from zero": 2**50 + np.arange(40),
    "int8": np.array([-128, 5, 127], np.int8),
    "uint64": np.array([2**64 - 1, 0, 2**63], np.uint64),
    "floats": np.array([0.0, -0.0, 0.1, np.inf, np.nan, -np.nan]),
    "dates": np.array(["2020-01-01", "NaT", "1999-05-05"], "M8[ns]"),
    "equal texts in several objects": np.array([f"level {i % 70}" for i in range(500)], object),
}


@pytest.mark.parametrize("kind", VALUES)
def test_codes_are_those_of_sorting(kind):
    column = VALUES[kind][np.random.default_rng(1).integers(len(VALUES[kind]), size=40_000)][::-2]
    labels, present = compact(factorize(read_column(column, "g"), "g")), column == column
    levels, codes = np.unique(column[present], return_inverse=True)
    assert_array_equal(labels.levels, levels)
    assert_array_equal(labels.codes[present], codes)
    assert (labels.codes[~present] == -1).all()
