"""R's algebra of terms: from the text of a formula to an ordered list of interactions."""

import functools
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace

from fastreg.core.errors import FormulaError
from fastreg.core.limits import MAX_COLUMNS
from fastreg.formula.atoms import BASES, Atom, read_atoms
from fastreg.formula.effects import Effect, read_effects
from fastreg.formula.instruments import CLAUSE, Clause, cut_clause
from fastreg.formula.syntax import Node, Reader, Token, names_in, walk

MAX_ORDER = 20  # atoms in one interaction
MAX_PRODUCTS = 500_000  # pairs of terms multiplied in one formula, which bounds the time to expand it

# An ordered set of terms, each a set of positions in the list of atoms.
Terms = dict[frozenset[int], None]


@dataclass(frozen=True, eq=False)
class Formula:
    """A parsed formula. It knows nothing of the data but the columns that "." stands for."""

    text: str
    dot: tuple[str, ...]
    response: Atom | None
    intercept: bool
    terms: tuple[tuple[Atom, ...], ...]  # by order of interaction, then as typed
    mentioned: tuple[str, ...]  # every variable, even one that is only subtracted
    shifts: Mapping[str, Node]  # the variables that are lags or differences, inner ones first
    effects: tuple[Effect, ...] = ()  # those after "|"
    # With instruments, `terms` has the exogenous ones, then these, and then the endogenous ones.
    instruments: tuple[tuple[Atom, ...], ...] = ()
    endogenous: tuple[tuple[Atom, ...], ...] = ()
    offsets: tuple[Atom, ...] = ()  # added to the linear predictor, with no coefficient

    @property
    def exogenous(self) -> tuple[tuple[Atom, ...], ...]:
        return self.terms[: len(self.terms) - len(self.instruments) - len(self.endogenous)]

    @functools.cached_property
    def structural(self) -> "Formula":
        """The formula without the excluded instruments. It keeps its text."""
        formula = replace(self, terms=self.exogenous + self.endogenous, instruments=())
        needed = set(formula.inputs)
        for name, shift in reversed(list(self.shifts.items())):
            needed.update(names_in(shift) if name in needed else ())
        shifts = {name: shift for name, shift in self.shifts.items() if name in needed}
        return replace(formula, shifts=shifts, mentioned=columns_behind(formula.inputs, shifts))

    @functools.cached_property
    def atoms(self) -> tuple[Atom, ...]:
        """The atoms of the right-hand side."""
        return tuple(dict.fromkeys(atom for term in self.terms for atom in term))

    @functools.cached_property
    def all_atoms(self) -> tuple[Atom, ...]:
        """The response if there is one, the atoms, and the offsets."""
        return (*([self.response] if self.response else []), *self.atoms, *self.offsets)

    @functools.cached_property
    def inputs(self) -> tuple[str, ...]:
        """The variables that are read, those of the response first."""
        return variables_of(self.all_atoms)

    @functools.cached_property
    def transformed(self) -> tuple[str, ...]:
        """The variables that pass through a function or become a factor, where an infinity could vanish."""
        return variables_of(atom for atom in self.all_atoms if atom.kind == "C" or atom.node.args)

    @functools.cached_property
    def passes_nan_on(self) -> bool:
        """Whether a NaN in any input is sure to show in a column or in the response."""
        nodes = (node for atom in self.all_atoms for node in walk(atom.node))
        return not self.offsets and all(node.op != "ifelse" for node in nodes)

    @functools.cached_property
    def bare(self) -> tuple[str, ...]:
        """The variables that stand alone in a term, and so are factors or numbers as their type says."""
        return tuple(
            atom.node.value for atom in self.atoms if atom.kind == "value" and atom.node.op == "name"
        )

    @functools.cached_property
    def compared(self) -> tuple[Node, ...]:
        """The comparisons of a variable with a text."""
        return tuple(node for atom in self.all_atoms for node in walk(atom.node) if node.op == "is")

    @functools.cached_property
    def branches(self) -> bool:
        """Whether it has an ifelse()."""
        return any(node.op == "ifelse" for atom in self.all_atoms for node in walk(atom.node))

    @functools.cached_property
    def learners(self) -> dict[Node, str]:
        """What is learned from the rows, inner calls first, each with the label of its atom."""
        found: dict[Node, str] = {}
        for atom in self.all_atoms:
            root = atom.basis if atom.kind in BASES and not atom.fixed_knots else atom.node
            for node in walk(root):
                if node.op in ("center", "scale", *BASES):
                    found.setdefault(node, atom.label)
        return found


def variables_of(atoms: Iterable[Atom]) -> tuple[str, ...]:
    """The variables that some atoms read, in order."""
    return tuple(dict.fromkeys(name for atom in atoms for name in names_in(atom.node)))


def columns_behind(variables: Iterable[str], shifts: Mapping[str, Node]) -> tuple[str, ...]:
    """The columns of the data that some variables are, or are lags of."""
    found: list[str] = []
    for name in variables:
        found += columns_behind(names_in(shifts[name]), shifts) if name in shifts else [name]
    return tuple(dict.fromkeys(found))


@functools.lru_cache(maxsize=256)
def has_dot(text: str) -> bool:
    """Whether a formula uses "." for the other columns."""
    return "." in text and any(token.kind == "." for token in Reader(text).tokens)


@functools.lru_cache(maxsize=256)
def parse(text: str, dot: tuple[str, ...] = ()) -> Formula:
    """Parse a formula. "." stands for the names in `dot` that the response does not use."""
    return _TermReader(text, dot).formula()


class _TermReader(Reader):
    """Recursive descent. From loose to tight, the operators are + and -, * and /, :, and **."""

    def __init__(self, text: str, dot: tuple[str, ...]) -> None:
        super().__init__(text)
        self.dot = dot
        self.atoms: list[Atom] = []
        self.numbers: dict[Atom, int] = {}
        self.response: Atom | None = None
        self.offsets: list[Atom] = []
        self.intercept = True
        self.adding = True  # false under an odd number of minus signs
        self.constants = 0  # how many 0s, 1s and offsets have been read
        self.products = 0

    def formula(self) -> Formula:
        clause = cut_clause(self)
        if not self.accept("~") and any(token.kind == "~" for token in self.tokens):
            self.response = self._response()
        terms = self._sum()
        effects = read_effects(self) if self.accept("|") else ()
        if self.next.kind == ",":
            self.fail('options are keywords of the fit, as in vcov="HC1"; terms are joined with +')
        if self.next.kind != "end":
            self.expected("an operator (+ - : * /)")
        instruments, endogenous = self._clause(clause, terms) if clause else ({}, {})
        parts = self._ordered(instruments), self._ordered(endogenous)
        ordered = self._ordered(terms) + parts[0] + parts[1]
        terms |= instruments | endogenous
        if not ordered and not self.intercept and not effects:
            raise FormulaError("the formula has no terms and no intercept, so there is nothing to fit")
        response = self.response
        if response and frozenset([self.numbers.get(response._replace(label=""), -1)]) in terms:
            raise FormulaError(f"the response {response.label!r} is also on the right of ~; remove it there")
        shifts = {name: shift for shift, name in self.shifts.items()}
        named = variables_of([*([response] if response else []), *self.atoms, *self.offsets])
        mentioned = columns_behind(named, shifts)
        formula = Formula(self.text, self.dot, response, self.intercept, ordered, mentioned, shifts, effects)
        return replace(formula, instruments=parts[0], endogenous=parts[1], offsets=tuple(self.offsets))

    def _clause(self, clause: Clause, exogenous: Terms) -> tuple[Terms, Terms]:
        """The excluded instruments and the endogenous terms. A "." among the others stands for neither."""
        dotted, constants = any(token.kind == "." for token in self.tokens), self.constants
        endogenous, instruments = (self._side(tokens) for tokens in clause)
        if self.constants > constants or not (endogenous and instruments):
            self.fail("each side of this ~ needs terms, and no 0 or 1", clause.endogenous[-1])
        for term in (endogenous | instruments) if dotted else ():
            exogenous.pop(term, None)
        for other, role in (exogenous, "an exogenous regressor"), (instruments, "an instrument"):
            for atoms in self._ordered({term: None for term in endogenous if term in other}):
                name = ":".join(atom.label for atom in atoms)
                raise FormulaError(f"{name!r} is both endogenous and {role}; remove it from one place")
        # Every exogenous regressor is its own instrument, whether or not it is listed as one.
        if not (instruments := {term: None for term in instruments if term not in exogenous}):
            self.fail(
                "these are all regressors too; an instrument must be left out of the model",
                clause.instruments[0],
            )
        return instruments, endogenous

    def _side(self, tokens: list[Token]) -> Terms:
        self.tokens, self.position = tokens, 0
        terms = self._sum()
        if self.next.kind == "|":
            self.fail("the fixed effects come before the instruments, as in y ~ x | g | p ~ z")
        if self.next.kind != "end":
            self.expected("an operator (+ - : * /)")
        return terms

    def _ordered(self, terms: Terms) -> tuple[tuple[Atom, ...], ...]:
        """The two atoms of i(t, x) count as one, and t comes first."""
        typed = ([self.atoms[i] for i in sorted(term)] for term in terms)
        found = [tuple(sorted(term, key=lambda atom: atom.coding == "slope")) for term in typed]
        return tuple(sorted(found, key=lambda term: sum(atom.coding != "slope" for atom in term)))

    def _response(self) -> Atom:
        first = self.next
        node = self.expression()
        if node.op == "+":
            self.fail("a formula has one response; write I(a + b) for a sum", first)
        label = node.value if node.op == "name" else self.since(first)
        if not self.accept("~"):
            self.expected("'~'")
        if not names_in(node):
            self.fail("the response must use a column of the data", first)
        return Atom("value", node, label)

    def _sum(self) -> Terms:
        terms: Terms = {}
        sign = self.accept("+", "-")
        while True:
            if sign and sign.kind == "-":
                self.adding = not self.adding
                for term in self._product():
                    terms.pop(term, None)
                self.adding = not self.adding
            else:
                terms.update(self._product())
                self._check_count(terms)
            if not (sign := self.accept("+", "-")):
                return terms
            if sign.kind == "+":
                sign = self.accept("-") or sign

    def _product(self) -> Terms:
        constants = self.constants
        terms = self._interaction()
        while token := self.accept("*", "/"):
            right = self._interaction()
            self._check_no_constant(constants, token)
            if token.kind == "*":
                terms = terms | right | self._cross(terms, right)
            else:
                terms = terms | self._cross({frozenset().union(*terms): None}, right)
            self._check_count(terms)
        return terms

    def _interaction(self) -> Terms:
        constants = self.constants
        terms = self._power()
        while token := self.accept(":"):
            terms = self._cross(terms, self._power())
            self._check_no_constant(constants, token)
        return terms

    def _power(self) -> Terms:
        first = self.next
        terms = base = self._group()
        typed = self.since(first) if self.next.kind == "**" else ""
        if token := self.accept("**"):
            if len(base) < 2 and first.kind != ".":
                power = self.next.text if self.next.kind == "number" else "2"
                self.fail(
                    f"outside I(), {token.text} crosses terms; for a power write I({typed}**{power})", token
                )
            order = self.literal()
            if type(order) is not int or order < 1:
                self.fail("the order of interactions must be a whole number, 1 or more", token)
            for _ in range(order - 1):
                terms, before = self._cross(terms, base), terms
                if len(terms) == len(before):
                    break
        return terms

    def _group(self) -> Terms:
        token = self.next
        if token.kind == "(":
            self.open()
            terms = self._sum()
            if self.next.kind == "|":
                self.fail("there are no random effects; for fixed ones write y ~ x | g, with no parentheses")
            self.close()
            return terms
        if self.accept(CLAUSE):
            return {}
        if self.accept("number"):
            if token.text not in ("0", "1"):
                self.fail("only 0 and 1 can be terms; put arithmetic in I(), or a name in `backticks`", token)
            self.intercept = (token.text == "1") == self.adding
            self.constants += 1
            return {}
        if self.accept("."):
            shifts = {name: shift for shift, name in self.shifts.items()}
            used = columns_behind(names_in(self.response.node), shifts) if self.response else ()
            names = [name for name in self.dot if name not in used]
            self._spend(len(names))
            return {self._term(Atom("value", Node("name", value=name), name)): None for name in names}
        if token.kind not in ("name", "quoted"):
            self.expected("a term" + "; quote column names with `backticks`" * (token.kind == "text"))
        if token.text == "offset" and self.at_call():
            return self._offset()
        if atoms := read_atoms(self):
            return {frozenset().union(*map(self._term, atoms)): None}
        node = self.operand()
        return {self._term(Atom("value", node, node.value if node.op == "name" else self.since(token))): None}

    def _offset(self) -> Terms:
        if not self.adding:
            self.fail("an offset cannot be removed or subtracted; write + offset(-x) for its negative")
        self.take()
        self.open()
        first = self.next
        atom = Atom("value", self.expression(), self.since(first))
        self.close()
        if not names_in(atom.node):
            self.fail("an offset must use a column of the data", first)
        if all(atom.node != other.node for other in self.offsets):  # A repeated term counts once.
            self.offsets.append(atom)
        self.constants += 1
        return {}

    def _term(self, atom: Atom) -> frozenset[int]:
        number = self.numbers.setdefault(atom._replace(label=""), len(self.atoms))
        if number == len(self.atoms):
            self.atoms.append(atom)
        return frozenset([number])

    def _cross(self, left: Terms, right: Terms) -> Terms:
        terms: Terms = {}
        for one in left:
            self._spend(len(right))
            terms.update((one | other, None) for other in right)
            self._check_count(terms)
        if max(map(len, terms), default=0) > MAX_ORDER:
            self.fail(f"an interaction may have at most {MAX_ORDER} variables")
        return terms

    def _spend(self, products: int) -> None:
        self.products += products
        if self.products > MAX_PRODUCTS:
            self.fail(f"the formula multiplies too many terms; the limit is {MAX_PRODUCTS:,} products")

    def _check_count(self, terms: Terms) -> None:
        # A dot may stand for more columns, which a penalised model can take.
        if len(terms) > MAX_COLUMNS + len(self.dot):
            self.fail(f"the formula expands to too many terms; the limit is {MAX_COLUMNS:,} columns")

    def _check_no_constant(self, before: int, token: Token) -> None:
        if self.constants > before:
            self.fail(
                "0 and 1 cannot be part of an interaction, nor can an offset; put arithmetic in I()", token
            )
