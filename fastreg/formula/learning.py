"""From a parsed formula and its columns to a spec: which variables are factors, their levels, and bases."""

import functools
import math
import re
from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any, Literal

import numpy as np

from fastreg.core.errors import DataError, FormulaError
from fastreg.core.limits import MAX_COLUMNS
from fastreg.formula.bases import learn
from fastreg.formula.encoding import FormulaSpec
from fastreg.formula.expressions import bind, evaluate
from fastreg.formula.layout import check_cells, is_factor
from fastreg.formula.parser import Formula, variables_of
from fastreg.formula.spec import Spec
from fastreg.formula.syntax import Node
from fastreg.formula.values import factor_labels
from fastreg.frames.columns import Column, is_temporal, numeric
from fastreg.frames.factors import Declared, Labels, LongNumbers, factorize, objects, occurring, sort_levels
from fastreg.frames.levels import find_level, listing, plain
from fastreg.frames.screening import first_row
from fastreg.frames.spelling import check_levels, check_not_numbers

Mode = Literal["single", "batch", "stream", "design", "penalized"]

MAX_SHARED_LEVELS = 200


@functools.lru_cache(maxsize=256)
def numeric_spec(parsed: Formula, absorbed: bool) -> FormulaSpec | None:
    """The spec of a formula whose columns are all numeric, or None if it still depends on the rows."""
    if parsed.learners or parsed.compared or any(atom.kind == "C" for atom in parsed.atoms):
        return None
    return FormulaSpec(parsed, absorbed=absorbed)


@functools.lru_cache(maxsize=32)
def _factor_spec(
    parsed: Formula,
    categorical: frozenset[str],
    levels: tuple[tuple[str, tuple[Any, ...]], ...],
    absorbed: bool,
) -> FormulaSpec:
    """Fits with the same levels share a spec, since working out its columns takes longer than a small fit."""
    return FormulaSpec(parsed, categorical, dict(levels), absorbed=absorbed)


def _is_short_and_simple(levels: tuple[Any, ...]) -> bool:
    """Whether equal levels are sure to print alike, as True and 1 do not, and are few enough to remember."""
    return len(levels) <= MAX_SHARED_LEVELS and set(map(type, levels)) <= {str, int}


def categorical_variables(parsed: Formula, columns: Mapping[str, Column]) -> frozenset[str]:
    """The bare variables that hold text, bools or categories."""
    return frozenset(name for name in parsed.bare if _holds_categories(columns[name]))


def _holds_categories(column: Column) -> bool:
    return not isinstance(column, LongNumbers) if isinstance(column, Labels) else column.dtype.kind == "b"


def learn_spec(
    parsed: Formula,
    given: FormulaSpec | None,
    columns: Mapping[str, Column],
    nrows: int,
    keep: np.ndarray | None,
    counts: np.ndarray | None,
    mode: Mode,
    absorbed: bool,
) -> tuple[FormulaSpec, dict[str, Column]]:
    """The spec for the kept rows, and the source columns in its terms. Only a stream extends a given spec."""
    categorical = given.categorical if given else categorical_variables(parsed, columns)
    learned = given.learned if given else _learn_constants(parsed, columns, nrows, keep, counts)
    found = _find_labels(parsed, categorical, learned, columns, nrows)
    if mode != "batch":
        _check_defined(found, keep)
    if mode == "stream":
        levels = _learn_levels(parsed, categorical, found, keep, whole=False)
        spec = FormulaSpec(parsed, categorical, levels, absorbed=absorbed, declared=_declared_orders(columns))
        spec = merge_specs(given, spec) if given else spec
    elif given:
        spec = given
    else:
        levels = _learn_levels(parsed, categorical, found, keep, whole=True, penalized=mode == "penalized")
        if mode == "penalized":
            spec = FormulaSpec(parsed, categorical, levels, learned, unpenalized=())
        elif learned or not all(map(_is_short_and_simple, levels.values())):
            spec = FormulaSpec(parsed, categorical, levels, learned, absorbed=absorbed)
        else:
            spec = _factor_spec(parsed, categorical, tuple(levels.items()), absorbed)
        _check_informative(spec, columns)
    return spec, spec.conform(columns, found, keep)


def _learn_constants(
    parsed: Formula,
    columns: Mapping[str, Column],
    nrows: int,
    keep: np.ndarray | None,
    counts: np.ndarray | None,
) -> dict[Node, tuple[float, ...]]:
    """Centres, scales and bases, from the kept rows. Non-finite values are left for the fit to report."""
    learned: dict[Node, tuple[float, ...]] = {}
    for node, label in parsed.learners.items():
        x = evaluate(bind(node.args[0], learned), columns, nrows).astype(np.float64, copy=False)
        used = np.isfinite(x) if keep is None else np.isfinite(x) & keep
        if counts is not None:
            used &= np.isfinite(counts) & (counts > 0)
        with np.errstate(all="ignore"):
            own_counts = None if counts is None else counts[used].astype(np.float64)
            learned[node] = learn(node, label, x if used.all() else x[used], own_counts)
    return learned


def _find_labels(
    parsed: Formula,
    categorical: frozenset[str],
    learned: Mapping[Node, tuple[float, ...]],
    columns: Mapping[str, Column],
    nrows: int,
) -> dict[str, Labels]:
    """The labels of each factor, and of each variable on the right that is compared with a text."""
    nodes = {atom.label: atom.node for atom in parsed.atoms if is_factor(atom, categorical)}
    found = {
        label: factor_labels(label, bind(node, learned), columns, nrows) for label, node in nodes.items()
    }
    compared = {node.value for node in parsed.compared}.difference(found)
    for name in variables_of(parsed.atoms) if compared else ():
        if name in compared:
            found[name] = factorize(columns[name], name)
    return found


def _learn_levels(
    parsed: Formula,
    categorical: frozenset[str],
    found: Mapping[str, Labels],
    keep: np.ndarray | None,
    whole: bool,
    penalized: bool = False,
) -> dict[str, tuple[Any, ...]]:
    """The levels of the kept rows, the base first. Unless they are the `whole` data, more may come."""
    factors = {atom.label for atom in parsed.atoms if is_factor(atom, categorical)}
    levels = {}
    for label, labels in found.items():
        present = labels.levels[occurring(labels, keep)]
        if label in categorical and not _says_factor(parsed, label):
            _check_type(labels, present)
            if not isinstance(labels, Declared):
                nrows = len(labels.codes) if keep is None else int(np.count_nonzero(keep))
                check_not_numbers(label, present.tolist(), nrows if whole else math.inf, labels, keep)
        if label in factors:
            check_cells({label: len(present)}, penalized)
        own = list(dict.fromkeys(map(plain, present)))
        if whole and present.dtype.kind == "O":
            check_levels(own, label, isinstance(labels, Declared))
        levels[label] = _base_first(parsed, label, own, whole)
    return levels


def _in_order(levels: Iterable[Any], name: str) -> tuple[Any, ...]:
    return tuple(sort_levels(np.zeros(0, np.intp), list(levels), name).levels.tolist())


def _declared_orders(columns: Mapping[str, Column]) -> dict[str, tuple[Any, ...]]:
    """The categories of each categorical column, or none if their order is the sorted one."""
    orders = {
        name: tuple(map(plain, column.levels)) if len(column.levels) <= MAX_COLUMNS else ()
        for name, column in columns.items()
        if isinstance(column, Declared)
    }
    return {name: () if order == _in_order(order, name) else order for name, order in orders.items()}


def squeezed(formula: str) -> str:
    """A formula without the spaces that lie outside quotes."""
    return re.sub(r"""(`[^`]*`|"[^"]*"|'[^']*')|\s+""", r"\1", formula)


def merge_specs(first: FormulaSpec, second: FormulaSpec) -> FormulaSpec:
    """The spec for the rows of two parts of a stream: levels in a declared order, else sorted."""
    if (squeezed(first.formula), first.parsed.dot) != (squeezed(second.formula), second.parsed.dot):
        raise DataError(f"the formulas {first.formula!r} and {second.formula!r} are not the same model")
    if mixed := first.categorical ^ second.categorical:
        raise DataError(f"column {min(mixed)!r} is a factor in some chunks and numeric in others")
    declared, levels = {**first.declared, **second.declared}, {}
    declared |= {name: order for name, order in first.declared.items() if order}
    for label, own in first.levels.items():
        union = {*own, *second.levels[label]}
        check_cells({label: len(union)} if label in first.factors else {})
        order = [level for level in declared.get(label, ()) if level in union]
        order += _in_order(union.difference(order), label)
        levels[label] = _base_first(first.parsed, label, order, complete=False)
    unchanged = (levels, declared) == (first.levels, first.declared)
    return first if unchanged else replace(first, levels=levels, declared=declared)


def check_same_outcomes(first: Spec, second: Spec) -> None:
    """Refuse parts of a stream in which different labels of the response count as 1."""
    if first.outcomes != second.outcomes:
        raise DataError(
            f"the response {first.response!r} has the levels {listing(first.outcomes or (0, 1))} in some chunks "
            f"and {listing(second.outcomes or (0, 1))} in others; make it 0 or 1"
        )


def completed(spec: FormulaSpec, nrows: float) -> FormulaSpec:
    """A stream's spec once no more levels will come, checked as that of the whole data would be."""
    levels = {label: _base_first(spec.parsed, label, list(own), True) for label, own in spec.levels.items()}
    for label, own in levels.items():
        check_levels(own, label, label in spec.declared)
        if label in spec.categorical and not _says_factor(spec.parsed, label):
            _check_type(Labels(np.arange(len(own)), objects(own), label), objects(own))
            if label not in spec.declared:
                check_not_numbers(label, list(own), nrows)
    spec = replace(spec, levels=levels, declared={})
    _check_informative(spec, {})
    return spec


def _base_first(parsed: Formula, label: str, levels: list[Any], complete: bool) -> tuple[Any, ...]:
    """The base is the level that C() names, or else the first that an i() leaves out."""
    atoms = [atom for atom in parsed.atoms if atom.kind == "C" and atom.label == label and atom.option]
    if len({atom.option for atom in atoms if atom.coding != "i"}) > 1:
        raise FormulaError(f"the factor {label!r} is given more than one ref; choose one base level")
    refs = [ref for atom in sorted(atoms, key=lambda atom: atom.coding == "i") for ref in atom.option]
    found = [find_level(levels, ref) for ref in refs]
    if complete and None in found:
        ref = refs[found.index(None)]
        raise DataError(f"ref={ref!r} is not a level of {label!r} in the rows used: {listing(levels)}")
    if not found or (base := found[0]) is None:
        return tuple(levels)
    return (levels[base], *levels[:base], *levels[base + 1 :])


def _says_factor(parsed: Formula, label: str) -> bool:
    return any(atom.kind == "C" and atom.label == label for atom in parsed.atoms)


def _check_type(labels: Labels, present: np.ndarray) -> None:
    """Refuse dates, and measurements mixed with text, as a factor that the formula does not ask for."""
    if is_temporal(labels) or {float, str} <= set(map(type, present[:1000].tolist())):
        numeric(labels, labels.name)


def _check_defined(found: Mapping[str, Labels], keep: np.ndarray | None) -> None:
    """Refuse a factor such as C(log(x)) that has no level in a row whose inputs are all there."""
    for label, labels in found.items():
        if labels.codes.min() < 0 and (row := first_row(labels.codes < 0, keep)) is not None:
            raise DataError(f"column {label!r} is undefined (NaN) in row {row}; fix or drop that row")


def _check_informative(spec: FormulaSpec, columns: Mapping[str, Column]) -> None:
    """Refuse a contrast of one level, and a comparison with a text that its column never holds."""
    for label in (*spec.base_levels, *(atom.label for atom in spec.parsed.atoms if atom.coding == "sum")):
        base, *others = spec.levels[label]
        if not others:
            raise DataError(
                f"the factor {label!r} has a single level ({base!r}) in the rows used, "
                "so it has nothing to contrast; remove it from the formula"
            )
    for node in spec.parsed.compared:
        column, text = columns.get(node.value), node.args[0].value
        levels = column.levels if isinstance(column, Labels) else spec.levels.get(node.value, (text,))
        if text not in map(plain, levels):
            raise DataError(f"column {node.value!r} is never {text!r}; its values are {listing(levels)}")
