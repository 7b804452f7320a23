"""Reading the columns of absorbed effects."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from fastreg.core.errors import FormulaError
from fastreg.formula.effects import Effect, merged, parse_effects
from fastreg.frames.columns import Column, missing_rows, numeric
from fastreg.frames.factors import Labels, factorize
from fastreg.frames.frame import Frame, listed_columns
from fastreg.frames.keys import joint_codes


class EffectColumns(NamedTuple):
    effects: tuple[Effect, ...]
    variables: dict[str, Labels]  # by name
    slopes: dict[str, np.ndarray]
    gapped: bool  # whether any label is missing

    def labels(self) -> dict[str, Labels]:
        """Each effect's factor, under its keyword."""
        return {
            effect_key(position): combination([self.variables[name] for name in effect.variables])
            for position, effect in enumerate(self.effects)
        }


NO_EFFECTS = EffectColumns((), {}, {}, False)


def labels_of(column: Column, name: str) -> Labels:
    """A column as labels of that name."""
    labels = factorize(column, name)
    return labels if labels.name == name else labels._replace(name=name)


def has_gaps(column: Column, labels: Labels) -> bool:
    """Whether a column's labels are missing anywhere. Integers need no pass."""
    return (isinstance(column, Labels) or column.dtype.kind not in "biu") and missing_rows(labels) is not None


def effect_key(position: int) -> str:
    """The keyword of an effect among a sample's labels."""
    return f"absorb{position + 1}" if position else "absorb"


def named_effects(absorb: Any, frame: Frame) -> list[Effect]:
    """The effects that `absorb=` gives by name."""
    return [effect for item in _items(absorb) if isinstance(item, str) for effect in _effects_in(item, frame)]


def _items(absorb: Any) -> Sequence[Any]:
    if isinstance(absorb, tuple) and absorb and isinstance(absorb[0], Effect):
        return absorb
    return [] if absorb is None else listed_columns(absorb)


def _effects_in(text: str, frame: Frame) -> tuple[Effect, ...]:
    """A column's name comes first, whatever it looks like."""
    if text not in frame.keys and frame.keys and not set("+^:[").isdisjoint(text):
        try:
            return parse_effects(text)
        except FormulaError as error:
            raise FormulaError(f"absorb={text!r} is no column of the data, and {error}") from None
    return (Effect((text,)),)


def read_effects(typed: Sequence[Effect], absorb: Any, frame: Frame) -> EffectColumns:
    """The effects of a formula, and then those of `absorb=`: names, effects as in a formula, or values."""
    effects = list(typed)
    given: dict[str, Column] = {}
    for position, item in enumerate(_items(absorb)):
        if isinstance(item, str | Effect):
            effects += [item] if isinstance(item, Effect) else _effects_in(item, frame)
            continue
        column, name = frame.argument(item, effect_key(position))
        if any(name in effect.variables for effect in effects):
            name = f"{name} ({position + 1})"
        given[name] = column
        effects.append(Effect((name,)))
    variables, slopes, gapped = {}, {}, False
    for effect in effects:
        for name in effect.variables:
            if name not in variables:
                column = given[name] if name in given else frame.argument(name, "absorb")[0]
                variables[name] = _widened(labels_of(column, name))
                gapped = gapped or has_gaps(column, variables[name])
        slopes.update({name: numeric(frame.argument(name, "absorb")[0], name) for name in effect.slopes})
    return EffectColumns(merged(effects), variables, slopes, gapped)


def _widened(labels: Labels) -> Labels:
    """With the int32 codes that the kernels take, so that narrower ones are not held beside them."""
    return labels._replace(codes=labels.codes.astype(np.int32)) if labels.codes.itemsize < 4 else labels


def combination(ways: Sequence[Labels]) -> Labels:
    """Labels for the combinations that occur. Their levels are records, with a field for each way."""
    if len(ways) == 1:
        return ways[0]
    codes, columns = joint_codes(ways)
    return Labels(codes, records(list(columns.values())), "^".join(way.name for way in ways))


def records(columns: Sequence[np.ndarray]) -> np.ndarray:
    """Columns as one array, without a Python object for each row."""
    if len(columns) == 1:
        return columns[0]
    levels = np.empty(len(columns[0]), [("", column.dtype) for column in columns])
    for field, column in zip(fields_of(levels), columns, strict=True):
        field[:] = column
    return levels


def fields_of(levels: np.ndarray) -> list[np.ndarray]:
    """The inverse of `records`."""
    return [levels[name] for name in levels.dtype.names] if levels.dtype.names else [levels]
