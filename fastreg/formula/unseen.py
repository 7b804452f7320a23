"""New data with levels that a fit never saw: an error by default, or missing values on request."""

from typing import Any

import numpy as np

from fastreg.formula.encoding import FormulaSpec
from fastreg.formula.spec import Spec
from fastreg.formula.values import factor_labels
from fastreg.frames.columns import missing_rows


def tolerates_unseen(unseen: Any) -> bool:
    """Whether the keyword `unseen` asks for NaN."""
    if not (isinstance(unseen, str) and unseen in ("raise", "nan")):
        raise ValueError(f'unseen must be "raise" or "nan", not {unseen!r}')
    return unseen == "nan"


def without_unseen(spec: Spec, new: Any, everywhere: bool = True) -> Any:
    """New data for `spec.encode`, in which a row with such a level has a missing value.

    Unless `everywhere`, that holds only for the rows that lack a lag, as those of a panel's first period do.
    """
    if not (isinstance(spec, FormulaSpec) and spec.factors and (everywhere or spec.panel)):
        return new
    columns, nrows = spec.read(new)
    found = {label: factor_labels(label, node, columns, nrows) for label, node in spec.factors.items()}
    strict = np.full(nrows, not everywhere)
    for name in columns.keys() & spec.parsed.shifts:
        strict &= True if (gaps := missing_rows(columns[name])) is None else ~gaps
    return spec.conform(columns, found, strict)
