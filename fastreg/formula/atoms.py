"""The calls that make several columns: factors, polynomials and splines."""

from collections.abc import Callable
from typing import Any, NamedTuple

from fastreg.formula.syntax import Node, Reader

MAX_DEGREE = 30
MAX_SPLINE_COLUMNS = 200
# The kinds of atom whose columns are a basis that is learned from the rows.
BASES = ("poly", "bs", "ns")


class Atom(NamedTuple):
    """What terms are made of: a column or transform ("value"), "C", "raw" (powers), or one of `BASES`."""

    kind: str
    node: Node
    label: str  # for "C", that of its argument
    option: Any = None  # the degree, the `Spline`, or the reference levels as a tuple
    coding: str = ""  # "sum" for C(g, Sum); "i" and "slope" for the two arguments of i()

    @property
    def basis(self) -> Node:
        """The key of what a basis learns."""
        return Node(self.kind, (self.node,), self.option)

    @property
    def fixed_knots(self) -> tuple[float, ...]:
        """All the knots of a spline, if the formula leaves none to be learned."""
        spline = self.option
        if (
            not isinstance(spline, Spline)
            or spline.boundary is None
            or (spline.inner and spline.knots is None)
        ):
            return ()
        return (spline.boundary[0], *(spline.knots or ()), spline.boundary[1])


class Spline(NamedTuple):
    """The arguments of bs() or ns()."""

    degree: int
    inner: int  # how many inner knots
    knots: tuple[float, ...] | None
    boundary: tuple[float, ...] | None


def read_atoms(reader: Reader) -> tuple[Atom, ...]:
    """The atoms of the call at the cursor, or none if it is an ordinary expression."""
    read = _CALLS.get(reader.next.text) if reader.at_call() else None
    return read(reader) if read else ()


def _first_argument(reader: Reader) -> tuple[Node, str]:
    reader.take()
    reader.open()
    return _labelled(reader)


def _labelled(reader: Reader) -> tuple[Node, str]:
    first = reader.next
    node = reader.expression()
    return node, node.value if node.op == "name" else reader.since(first)


def _factor(reader: Reader) -> tuple[Atom, ...]:
    usage = 'C(g), C(g, ref="b"), C(g, Treatment("b")) or C(g, Sum)'
    node, label = _first_argument(reader)
    contrast = reader.peek(1).text.removeprefix("contr.").lower() if reader.next.kind == "," else ""
    if contrast not in ("sum", "treatment"):
        if contrast in ("helmert", "poly", "diff"):
            reader.fail(f"this coding is not available; write {usage}", reader.peek(1))
        options = reader.options(("ref",), usage)
    else:
        reader.position += 2
        options = {}
        if reader.next.kind == "(":
            reader.open()
            options = reader.options(() if contrast == "sum" else ("reference", "base"), usage, first=True)
        reader.close()
    refs = tuple(options.values())
    if len(refs) > 1 or any(isinstance(ref, tuple) for ref in refs):
        reader.fail("a factor has one base level; to leave out several, write i(g, ref=[1, 2])")
    return (Atom("C", node, label, refs or None, "sum" if contrast == "sum" else ""),)


def _indicators(reader: Reader) -> tuple[Atom, ...]:
    """fixest's i(): a column for each level but those in `ref`, times a number if one is given."""
    node, label = _first_argument(reader)
    slope: tuple[Atom, ...] = ()
    positional = reader.peek(1).kind in ("name", "quoted", "(") and reader.peek(2).kind != "="
    if reader.next.kind == "," and positional:
        reader.take()
        number, name = _labelled(reader)
        slope = (Atom("value", Node("I", (number,)), name, coding="slope"),)  # so a bool is no factor
    ref = reader.options(("ref",), "i(t, ref=-1) or i(t, treated, ref=-1)").get("ref", ())
    return (Atom("C", node, label, (ref if isinstance(ref, tuple) else (ref,)) or None, "i"), *slope)


def _polynomial(reader: Reader) -> tuple[Atom, ...]:
    first = reader.next
    node, _ = _first_argument(reader)
    options = reader.options(("degree", "raw"), "poly(x, 3) or poly(x, 3, raw=True)")
    degree, raw = options.get("degree", 1), options.get("raw", False)
    if type(degree) is not int or not 1 <= degree <= MAX_DEGREE:
        reader.fail(f"the degree of poly() must be a whole number from 1 to {MAX_DEGREE}", first)
    if type(raw) is not bool:
        reader.fail("raw must be True or False", first)
    return (Atom("raw" if raw else "poly", node, reader.since(first), degree),)


def _spline(reader: Reader) -> tuple[Atom, ...]:
    first, kind = reader.next, reader.next.text
    node, _ = _first_argument(reader)
    keywords = ("df", "knots", *["degree"] * (kind == "bs"), "Boundary.knots")
    options = reader.options(
        keywords, f"{kind}(x, df=5) or {kind}(x, knots=[10, 20], Boundary.knots=[0, 40])"
    )
    degree = options.get("degree", 3)
    if type(degree) is not int or not 1 <= degree <= MAX_DEGREE:
        reader.fail(f"the degree of bs() must be a whole number from 1 to {MAX_DEGREE}", first)

    def numbers(keyword: str) -> tuple[float, ...] | None:
        if keyword not in options:
            return None
        values = options[keyword] if isinstance(options[keyword], tuple) else (options[keyword],)
        if not all(type(value) in (int, float) for value in values):
            reader.fail(f"{keyword} must be numbers, as in [10, 20]", first)
        return tuple(sorted(map(float, values)))

    knots, boundary = numbers("knots"), numbers("Boundary.knots")
    if boundary is not None and (len(boundary) != 2 or boundary[0] == boundary[1]):
        reader.fail("Boundary.knots must be two different numbers", first)
    if boundary is not None and not all(boundary[0] < knot < boundary[1] for knot in knots or ()):
        reader.fail("the knots must lie strictly between the Boundary.knots", first)
    fewest = degree if kind == "bs" else 1  # the columns with no inner knot
    df = options.get("df", fewest + len(knots or ()))
    if type(df) is not int or not fewest <= df <= MAX_SPLINE_COLUMNS:
        reader.fail(f"the df of {kind}() must be a whole number from {fewest} to {MAX_SPLINE_COLUMNS}", first)
    if knots is not None and df != fewest + len(knots):
        reader.fail(f"these knots make df={fewest + len(knots)}; give df or knots, not both", first)
    return (Atom(kind, node, reader.since(first), Spline(degree, df - fewest, knots, boundary)),)


_CALLS: dict[str, Callable[[Reader], tuple[Atom, ...]]] = {
    "C": _factor,
    "factor": _factor,
    "i": _indicators,
    "poly": _polynomial,
    "bs": _spline,
    "ns": _spline,
}
