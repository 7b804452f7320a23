"""Rows that come a chunk at a time. Streams and Dask differ only in how they reduce."""

from collections.abc import Callable, Iterable, Mapping
from typing import Any, NamedTuple, Protocol

from fastreg.core.errors import DataError
from fastreg.data.training import T
from fastreg.formula.effects import columns_of
from fastreg.formula.parser import has_dot, parse
from fastreg.frames.lazy import LazyChunks, is_lazy


class Chunk(NamedTuple):
    """Some rows as the user holds them."""

    number: int
    X: Any  # None with a formula
    y: Any  # with a formula, the frame
    roles: Mapping[str, Any]  # as for `prepare`: names or values


class Chunks(Protocol):
    def reduce(self, function: Callable[[Chunk], T], combine: Callable[[T, T], T]) -> T | None:
        """As `Source.reduce`. None if there is no chunk."""


def columns_used(formula: str, roles: Mapping[str, Any]) -> set[str] | None:
    """The names that a formula and its keywords read, or None if that is all of them."""
    absorbed = [name for name in _listed(roles.get("absorb")) if isinstance(name, str)]
    # absorb= may be written as in a formula.
    if has_dot(formula) or not set("+^:[").isdisjoint("".join(absorbed)):
        return None
    parsed, names = parse(formula, ()), [name for name in roles.values() if isinstance(name, str)] + absorbed
    return {*parsed.mentioned, *columns_of(parsed.effects), *names}


def _listed(given: Any) -> list[Any]:
    """absorb= may be a list."""
    return list(given) if isinstance(given, list | tuple) else [given]


def series_of(chunks: Any, formula: str | None, roles: dict[str, Any], progress: bool) -> "Series":
    """The chunks of a stream, or of a lazy table, of which only the model's columns are read."""
    if not all(isinstance(name, str) for given in roles.values() for name in _listed(given)):
        raise TypeError(
            "in a stream, weights, offsets, clusters and fixed effects are names: their values come with each chunk"
        )
    if is_lazy(chunks):
        if formula is None:
            raise TypeError(f"a {type(chunks).__name__} goes with a formula: pass (formula, data)")
        chunks = LazyChunks(chunks, columns_used(formula, roles))
    return Series(chunks, formula is not None, roles, progress)


class Series:
    """Chunks from something that can be iterated, or from a function that returns an iterator."""

    def __init__(self, chunks: Any, frames: bool, names: dict[str, Any], progress: bool) -> None:
        self.chunks, self.frames, self.names, self.progress = chunks, frames, names, progress
        self.passes = 0
        self.count: int | None = None

    def reduce(self, function: Callable[[Chunk], T], combine: Callable[[T, T], T]) -> T | None:
        items = self.chunks if isinstance(self.chunks, Iterable) else self.chunks()
        self.passes += 1
        if self.progress:
            from tqdm.auto import tqdm

            items = tqdm(items, f"pass {self.passes}", self.count, unit="chunk")
        total = None
        for number, item in enumerate(items):
            result = function(
                Chunk(number, None, item, self.names) if self.frames else self._pair(number, item)
            )
            total, self.count = result if total is None else combine(total, result), number + 1
        return total

    def _pair(self, number: int, item: Any) -> Chunk:
        if not isinstance(item, tuple | list) or len(item) not in (2, 3):
            raise DataError(f"chunk {number} is not an (X, y) pair; frames need a formula before the chunks")
        X, y, extra = item[0], item[1], item[2] if len(item) == 3 else {}
        extra = extra if isinstance(extra, Mapping) else {"weights": extra}
        columns = {role: extra.get(role) for role in ("weights", "counts")}

        def named(name: str) -> Any:
            if name not in extra:
                raise DataError(
                    f"chunk {number} has no column {name!r}; give it as (X, y, {{{name!r}: values}})"
                )
            return extra[name]

        for keyword, name in self.names.items():
            if isinstance(name, list | tuple):
                columns[keyword] = list(map(named, name))
            else:
                columns[keyword] = columns.get(keyword) if name is None else named(name)
        return Chunk(number, X, y, columns)
