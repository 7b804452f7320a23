"""A response with several classes, and the names of the coefficients that it takes."""

from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import Any

import numpy as np

from fastreg.core.errors import DataError
from fastreg.formula.spec import Spec, Term
from fastreg.frames.columns import NUMBER, Column, is_temporal
from fastreg.frames.factors import Declared, Labels, Ranked, compact, objects
from fastreg.frames.levels import level_name, listing, plain, recode
from fastreg.frames.spelling import check_labels


def code_classes(
    ordered: bool, column: Column, name: str, known: tuple[Any, ...] = ()
) -> tuple[Column, tuple[Any, ...]]:
    """A response of labels as their positions, and those labels. One of numbers stays as it is."""
    if not isinstance(column, Labels):
        return column, ()
    labels = compact(column._replace(name=name))
    if known:
        labels = recode(labels, {level: code for code, level in enumerate(known)}, objects(known))
    else:
        if ordered and not _has_order(column):
            raise DataError(
                f"the response {name!r} holds text ({listing(labels.levels)}), which has no certain order; "
                "make it an ordered categorical with its levels from lowest to highest, or number the classes"
            )
        check_labels(labels)
    codes = labels.codes
    if codes.min(initial=0) < 0:
        codes = np.where(codes < 0, np.float64(np.nan), codes)
    return codes, known or tuple(map(plain, labels.levels))


def _has_order(labels: Labels) -> bool:
    """Categories that are merely sorted text have an order that nobody may have meant."""
    levels = labels.levels.tolist()
    if isinstance(labels, Declared):
        alphabetical = all(isinstance(level, str) for level in levels) and levels == sorted(levels)
        return isinstance(labels, Ranked) or not alphabetical
    return is_temporal(labels) or all(isinstance(level, (*NUMBER, np.bool_)) for level in levels)


@dataclass(frozen=True)
class ChoiceSpec:
    """A `Spec` whose `names` and `terms` are those of the coefficients. All else is the design's, and its
    positions are those of the design's columns."""

    design: Spec
    classes: tuple[Any, ...]
    ordered: bool

    intercept = False  # Intercepts and cut points are coefficients like any other.
    outcomes = ()

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") or name == "design":
            raise AttributeError(name)
        return getattr(self.design, name)

    @cached_property
    def names(self) -> tuple[str, ...]:
        labels, columns = list(map(level_name, self.classes)), self.design.names
        if self.ordered:
            return (*columns[1:], *(f"{a}|{b}" for a, b in pairwise(labels)))
        return tuple(f"{label}:{column}" for label in labels[1:] for column in columns)

    @cached_property
    def columns(self) -> np.ndarray:
        """The position among the design's names of each coefficient's column. A cut point's is the intercept."""
        width, cuts = len(self.design.names), len(self.classes) - 1
        if self.ordered:
            return np.append(np.arange(1, width), np.zeros(cuts, np.intp))
        return np.tile(np.arange(width), cuts)

    @cached_property
    def terms(self) -> tuple[Term, ...]:
        """Each has its coefficients in every equation."""
        return tuple(
            term._replace(columns=tuple(np.flatnonzero(np.isin(self.columns, term.columns)).tolist()))
            for term in self.design.terms
        )

    @property
    def labels(self) -> np.ndarray:
        """The classes as an array, of numbers if they all are of one type."""
        numbers = set(map(type, self.classes)) in ({int}, {bool}, {float}, {int, float})
        return np.array(self.classes) if numbers else objects(self.classes)
