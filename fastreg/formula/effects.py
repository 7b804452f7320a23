"""The fixed effects after a formula's "|": factors, their combinations a^b, and their slopes a[x]."""

import functools
from collections.abc import Iterable
from typing import NamedTuple

from fastreg.core.errors import FormulaError
from fastreg.formula.syntax import Reader

MAX_EFFECTS = 100
MAX_SLOPES = 15  # of one factor, as in src/solvers/panel.pxd


class Effect(NamedTuple):
    """An intercept for each combination of some variables' levels, and a slope for each on some columns."""

    variables: tuple[str, ...]
    slopes: tuple[str, ...] = ()

    @property
    def name(self) -> str:
        """The factor's name."""
        return "^".join(self.variables)

    @property
    def label(self) -> str:
        """As it is typed."""
        return f"{self.name}[{', '.join(self.slopes)}]" if self.slopes else self.name


def merged(effects: Iterable[Effect]) -> tuple[Effect, ...]:
    """Each factor once, with all its slopes."""
    found: dict[frozenset[str], Effect] = {}
    for effect in effects:
        first = found.get(key := frozenset(effect.variables), effect)
        found[key] = first = Effect(first.variables, tuple(dict.fromkeys(first.slopes + effect.slopes)))
        if len(first.slopes) > MAX_SLOPES:
            raise FormulaError(f"{first.name!r} has too many slopes; the limit is {MAX_SLOPES}")
        if len(found) > MAX_EFFECTS:
            raise FormulaError(f"there are too many sets of fixed effects; the limit is {MAX_EFFECTS}")
    return tuple(found.values())


def columns_of(effects: Iterable[Effect]) -> tuple[str, ...]:
    """The columns of the data that some effects read: the factors' variables, and then the slopes."""
    effects = tuple(effects)
    names = [name for effect in effects for name in effect.variables]
    return tuple(dict.fromkeys(names + [name for effect in effects for name in effect.slopes]))


@functools.lru_cache(maxsize=256)
def parse_effects(text: str) -> tuple[Effect, ...]:
    """Effects that stand alone, as in `absorb=`."""
    return read_effects(Reader(text))


def read_effects(reader: Reader) -> tuple[Effect, ...]:
    """The effects from the cursor to the end of the text. As in fixest, 0 stands for none."""
    effects = []
    if reader.next.text == "0" and reader.peek(1).kind == "end":
        reader.take()
    else:
        effects.append(_effect(reader))
    while reader.accept("+"):
        effects.append(_effect(reader))
    if reader.next.kind in ("|", "~"):
        reader.fail("a formula has one '|', before the fixed effects; for instruments use fastreg.iv")
    if reader.next.kind != "end":
        reader.expected("+ between fixed effects, which are written as a, a^b or a[x]")
    return merged(effects)


def _effect(reader: Reader) -> Effect:
    variables, slopes = [_factor(reader)], []
    while reader.next.text in ("^", ":"):
        reader.take()
        variables.append(_factor(reader))
    if reader.accept("["):
        if reader.next.kind == "[":
            reader.fail("a factor with slopes always has its intercepts too; write a[x]")
        slopes.append(_column(reader))
        while reader.accept(",", "+"):
            slopes.append(_column(reader))
        if not reader.accept("]"):
            reader.expected("']'")
    return Effect(tuple(dict.fromkeys(variables)), tuple(slopes))


def _factor(reader: Reader) -> str:
    """A column, which is a factor here whether or not C() says so."""
    if not (reader.at_call() and reader.next.text in ("C", "factor")):
        return _column(reader)
    reader.take()
    reader.open()
    name = _column(reader)
    reader.close()
    return name


def _column(reader: Reader) -> str:
    if reader.at_call():
        reader.fail("fixed effects and their slopes are columns of the data; compute this one there")
    if not (token := reader.accept("name", "quoted")):
        reader.expected("a column of the data")
    return token.text if token.kind == "name" else token.text[1:-1]
