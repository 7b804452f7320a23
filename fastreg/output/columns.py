"""Fits, or tables derived from them, as the columns of a comparison or the series of a plot."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

from fastreg.core.errors import DataError, suggest
from fastreg.estimators.estimate import Estimate, estimate_of
from fastreg.formula.spec import common_names, name_parts
from fastreg.inference.coefficients import tidy
from fastreg.inference.derived import Derived
from fastreg.tables.table import Table


class Series(NamedTuple):
    """The rows of one fit or table."""

    estimate: Estimate
    names: list[str]  # an interaction is spelt as in the first fit that has it
    derived: Derived | None  # None for a fit's own coefficients

    @property
    def are_ratios(self) -> bool:
        return self.derived is not None and self.derived.origin.whitened is None

    @property
    def kind(self) -> str:
        return "Coefficients" if self.derived is None else self.derived.title or ""

    def table(self, alpha: float = 0.05) -> Table:
        return tidy(self.estimate, alpha) if self.derived is None else self.derived


def listed(fits: Any) -> tuple[list[Any], list[str] | None]:
    """One fit, a list of them or a dict, as a list; and the dict's keys."""
    if isinstance(fits, Table) or not isinstance(fits, Iterable):
        return [fits], None
    items = list(fits.values() if isinstance(fits, Mapping) else fits)
    if not items:
        raise ValueError("fits is empty; pass a fit, or a list of fits")
    return items, strings(fits) if isinstance(fits, Mapping) else None


def series_of(items: Sequence[Any]) -> list[Series]:
    """Each item is a fit, or a table of its effects, means, comparisons or ratios."""
    tables = [item if isinstance(item, Derived) else None for item in items]
    estimates = [
        estimate_of(item, f"fits[{i}]") if table is None else table.origin.estimate
        for i, (item, table) in enumerate(zip(items, tables, strict=True))
    ]
    found = []
    for estimate, table, names in zip(
        estimates, tables, common_names(e.spec for e in estimates), strict=True
    ):
        if table is not None:
            spelling = dict(zip(estimate.names, names, strict=True))
            names = [spelling.get(name, name) for name in table.names]
        found.append(Series(estimate, names, table))
    return found


def chosen_rows(series: Sequence[Series], keep: Sequence[str] | None, drop: Sequence[str]) -> list[str]:
    """The rows to show, in order."""
    names = list(dict.fromkeys(name for own in series for name in own.names))
    hidden = set(_matching(names, drop, "drop"))
    return [
        name for name in (names if keep is None else _matching(names, keep, "keep")) if name not in hidden
    ]


def _matching(names: Sequence[str], wanted: Sequence[str], argument: str) -> list[str]:
    """The rows that `wanted` names, either in full or with the levels left out: g, x:g."""
    if not len(wanted := strings(wanted)):
        return []
    terms = [":".join(part.partition("[")[0] for part in name_parts(name)) for name in names]
    sides = [[sorted(name_parts(text)) for text in pair] for pair in zip(names, terms, strict=True)]
    found = []
    for entry in wanted:
        matches = [name for name, own in zip(names, sides, strict=True) if sorted(name_parts(entry)) in own]
        if not matches:
            hint = suggest(entry, dict.fromkeys(terms))
            raise DataError(f"{argument} names {entry!r}, which none of the fits has; {hint}")
        found += matches
    return list(dict.fromkeys(found))


def strings(values: Iterable[Any]) -> list[str]:
    """One text or several, as a list."""
    return [values] if isinstance(values, str) else [str(value) for value in values]
