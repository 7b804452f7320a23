"""Tables of quantities that are derived from a fit, and remember it."""

from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

import numpy as np

from fastreg.estimators.estimate import Estimate
from fastreg.frames.levels import level_name
from fastreg.tables.table import Table


class Origin(NamedTuple):
    """Where a table's rows come from."""

    estimate: Estimate
    alpha: float  # of the intervals
    names: np.ndarray  # one for each row
    whitened: np.ndarray | None = None  # each row's gradient, in columns; None for ratios, exp(β)

    def of_rows(self, rows: Any) -> "Origin":
        whitened = None if self.whitened is None else self.whitened[:, rows]
        return self._replace(names=self.names[rows], whitened=whitened)


class Derived(Table):
    """A table that `compare` and `plot.coefficients` take in place of a fit.

    It is pickled as a plain `Table`, so that it never carries the fit's rows into a file.
    """

    def __init__(
        self, columns: Mapping[str, Any], title: str | None, notes: Iterable[str], origin: Origin
    ) -> None:
        super().__init__(columns, title, notes)
        self.origin = origin

    @property
    def names(self) -> list[str]:
        """What each row is called in hypotheses, comparisons and plots."""
        return self.origin.names.tolist()

    def _rows(self, rows: Any) -> Table:
        return type(self)(super()._rows(rows), self.title, self.notes, self.origin.of_rows(rows))


def setting_name(setting: Mapping[str, Any]) -> str:
    """Such as "[female=1, exper=10]", or nothing if no variable is set."""
    return (
        f"[{', '.join(f'{name}={level_name(value)}' for name, value in setting.items())}]" if setting else ""
    )
