"""From a parsed formula and its columns to a spec: which variables are factors, their levels, and bases."""

import functools
from collections.abc import Mapping
from typing import Any, Literal

import numpy as np

from fastreg.design.bases import learn
from fastreg.design.columns import Column, is_number_text, is_temporal, numeric
from fastreg.design.expressions import bind, evaluate
from fastreg.design.factors import Labels, factorize, occurring, sort_levels
from fastreg.design.formula import FormulaSpec, factor_labels
from fastreg.design.layout import check_cells, is_factor
from fastreg.design.levels import level_name, listing, plain
from fastreg.design.parser import Formula, variables_of
from fastreg.design.screening import first_row
from fastreg.design.syntax import Node
from fastreg.errors import DataError, FormulaError

Mode = Literal["single", "batch", "stream", "design"]


@functools.lru_cache(maxsize=256)
def numeric_spec(parsed: Formula) -> FormulaSpec | None:
    """The spec of a formula whose columns are all numeric, or None if it still depends on the rows."""
    if parsed.learners or parsed.compared or any(atom.kind == "C" for atom in parsed.atoms):
        return None
    return FormulaSpec(parsed)


def categorical_variables(parsed: Formula, columns: Mapping[str, Column]) -> frozenset[str]:
    """The bare variables that hold text, bools or categories."""
    return frozenset(name for name in parsed.bare if _holds_categories(columns[name]))


def _holds_categories(column: Column) -> bool:
    return type(column) is Labels if isinstance(column, Labels) else column.dtype.kind == "b"


def learn_spec(
    parsed: Formula,
    given: FormulaSpec | None,
    columns: Mapping[str, Column],
    nrows: int,
    keep: np.ndarray | None,
    counts: np.ndarray | None,
    mode: Mode,
) -> tuple[FormulaSpec, dict[str, Column]]:
    """The spec for the kept rows, and the source columns in its terms. Only a stream extends a given spec."""
    categorical = given.categorical if given else categorical_variables(parsed, columns)
    learned = given.learned if given else _learn_constants(parsed, columns, nrows, keep, counts)
    found = _find_labels(parsed, categorical, learned, columns, nrows)
    if mode != "batch":
        _check_defined(found, keep)
    if mode == "stream":
        levels = _learn_levels(parsed, categorical, found, keep, given.levels if given else {})
        spec = given or FormulaSpec(parsed, categorical)
        spec = spec if levels == spec.levels else spec.with_levels(levels)
    elif given:
        spec = given
    else:
        spec = FormulaSpec(
            parsed, categorical, _learn_levels(parsed, categorical, found, keep, None), learned
        )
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
    earlier: Mapping[str, tuple[Any, ...]] | None,
) -> dict[str, tuple[Any, ...]]:
    """The levels of the kept rows, the base first.

    For a chunk of a stream, `earlier` holds the levels so far, and a level may be yet to come.
    """
    factors = {atom.label for atom in parsed.atoms if is_factor(atom, categorical)}
    levels = {}
    for label, labels in found.items():
        present = labels.levels[occurring(labels, keep)]
        if label in categorical:
            _check_meant_as_factor(parsed, labels, present, whole=earlier is None)
        if label in factors:
            check_cells({label: len(present)})
        own = list(dict.fromkeys(map(plain, present)))
        if earlier and label in earlier:
            own = _merged(earlier[label], own, labels)
        levels[label] = _base_first(parsed, label, own, complete=earlier is None)
    return levels


def _merged(earlier: tuple[Any, ...], own: list[Any], labels: Labels) -> list[Any]:
    """Both sets of levels: in the chunk's order if it declares them all, and otherwise sorted."""
    union = dict.fromkeys([*earlier, *own])
    if len(union) == len(earlier):
        return list(earlier)
    declared = [level for level in map(plain, labels.levels) if level in union]
    if len(declared) == len(union):
        return declared
    return sort_levels(np.zeros(0, np.intp), list(union), labels.name).levels.tolist()


def _base_first(parsed: Formula, label: str, levels: list[Any], complete: bool) -> tuple[Any, ...]:
    wanted = {atom.option for atom in parsed.atoms if atom.kind == "C" and atom.label == label} - {None}
    if len(wanted) > 1:
        raise FormulaError(f"the factor {label!r} is given more than one ref; choose one base level")
    for ref in wanted:
        matches = [x for x in levels if x == ref] or [x for x in levels if level_name(x) == str(ref)]
        if matches:
            return (matches[0], *(level for level in levels if level is not matches[0]))
        if complete:
            raise DataError(f"ref={ref!r} is not a level of {label!r} in the rows used: {listing(levels)}")
    return tuple(levels)


def _check_meant_as_factor(parsed: Formula, labels: Labels, present: np.ndarray, whole: bool) -> None:
    """Refuse dates, and measurements stored as text, unless the formula says C()."""
    if any(atom.kind == "C" and atom.label == labels.name for atom in parsed.atoms):
        return
    if is_temporal(labels):
        numeric(labels, labels.name)
    sample = present[:: len(present) // 20 + 1]
    numbers = [level for level in sample if is_number_text(level)]
    if len(present) < 3 or len(numbers) < 0.75 * len(sample):
        return
    # Codes such as "1", "2", "3" repeat. Measurements hardly do, or else have many fractional values.
    fractional = len(present) > 20 and not all(float(level).is_integer() for level in numbers)
    if fractional or (whole and 2 * len(present) > len(labels.codes)):
        raise DataError(
            f"column {labels.name!r} holds numbers stored as text ({listing(present)}); "
            f"convert it to a numeric type, or write C({labels.name}) to use it as a factor"
        )


def _check_defined(found: Mapping[str, Labels], keep: np.ndarray | None) -> None:
    """Refuse a factor such as C(log(x)) that has no level in a row whose inputs are all there."""
    for label, labels in found.items():
        if labels.codes.min() < 0 and (row := first_row(labels.codes < 0, keep)) is not None:
            raise DataError(f"column {label!r} is undefined (NaN) in row {row}; fix or drop that row")


def _check_informative(spec: FormulaSpec, columns: Mapping[str, Column]) -> None:
    """Refuse a contrast of one level, and a comparison with a text that its column never holds."""
    for label, base in spec.base_levels.items():
        if len(spec.levels[label]) == 1:
            raise DataError(
                f"the factor {label!r} has a single level ({base!r}) in the rows used, "
                "so it has nothing to contrast; remove it from the formula"
            )
    for node in spec.parsed.compared:
        column, text = columns[node.value], node.args[0].value
        if isinstance(column, Labels) and text not in map(plain, column.levels):
            raise DataError(
                f"column {node.value!r} is never {text!r}; its values are {listing(column.levels)}"
            )
