"""A formula's design as a dense matrix, to look at or to pass on. No fit builds one."""

from typing import Any

import numpy as np

from fastreg.data.reading import prepare
from fastreg.kernels.data.designs import Design


def design_matrix(
    formula: str, data: Any, *, missing: str = "drop", unit: Any = None, time: Any = None
) -> tuple[np.ndarray, list[str]]:
    """The design matrix of a formula, and the names of its columns.

    Parameters
    ----------
    formula : str
        The response may be left out.
    data : data frame or dict of columns
    missing : {"drop", "raise"}
        Whether a row with a missing value is left out, as in a fit, or is an error.
    unit, time : column, optional
        The panel's structure, for lags and differences.

    Examples
    --------
    >>> matrix, names = design_matrix("~ x + g", {"x": [1.5, 2, 4], "g": ["a", "b", "a"]})
    >>> names
    ['Intercept', 'x', 'g[b]']
    >>> matrix
    array([[1. , 1.5, 0. ],
           [1. , 2. , 1. ],
           [1. , 4. , 0. ]])
    """
    if not isinstance(formula, str):
        raise TypeError(f"formula must be text such as 'y ~ x', not {type(formula).__name__}")
    sample = prepare(
        formula, data, missing=missing, roles={"unit": unit, "time": time}, mode="design", offsets=True
    )
    sample = sample.without_nonfinite() or sample
    design = Design(sample.blocks, sample.nrows, intercept=sample.spec.intercept, rows=sample.rows)
    return design.dense(), list(sample.spec.names)
