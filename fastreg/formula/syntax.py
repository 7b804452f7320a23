"""Tokens and arithmetic expressions. Text is only ever read into a tree, and never evaluated."""

import math
import re
from collections.abc import Iterator
from typing import Any, NamedTuple, NoReturn
from unicodedata import combining, east_asian_width

from fastreg.core.errors import FormulaError
from fastreg.formula.habits import FOREIGN_SYMBOLS, function_advice

MAX_LENGTH = 100_000  # characters
MAX_NESTING = 30  # parentheses and calls inside one another
MAX_OPERATIONS = 100  # in one expression

# The functions of a row, with the number of arguments that each takes. pmin and pmax also take more.
FUNCTIONS = {
    **dict.fromkeys(("I", "log", "log1p", "log2", "log10", "exp", "sqrt", "abs", "sin", "cos", "asinh"), 1),
    **{"center": 1, "scale": 1, "pmin": 2, "pmax": 2, "ifelse": 3},
}
SYNONYMS = {"ln": "log", "arcsinh": "asinh", "minimum": "pmin", "maximum": "pmax", "where": "ifelse"}
SHIFTS = ("lag", "lead", "diff")
SEVERAL_COLUMNS = ("C", "factor", "i", "poly", "bs", "ns")
COMPARISONS = ("<", "<=", ">", ">=", "==", "!=")
PRECEDENCE = {
    "|": 1,
    "&": 2,
    **dict.fromkeys(COMPARISONS, 3),
    "+": 4,
    "-": 4,
    "*": 5,
    "/": 5,
    "//": 5,
    "%": 5,
}
TRUTH = {"True": True, "TRUE": True, "False": False, "FALSE": False}

NUMBER = r"(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][-+]?[0-9]+)?"
# Any character outside ASCII may be part of a name: \w leaves out the vowel marks of many scripts.
_LETTER = r"(?:[A-Za-z_]|[^\x00-\x7f\s])"
_TOKEN = re.compile(
    rf"""(?P<number>(?>{NUMBER})(?!{_LETTER}|\.))|(?P<name>\.?{_LETTER}(?:{_LETTER}|[0-9.])*)
    |(?P<quoted>`[^`]+`)|(?P<text>"[^"]*"|'[^']*')|(?P<foreign>\#\#?|%in%|%/?%|&&|\|\||\$|!(?!=))
    |(?P<symbol>\*\*|//|[<>=!]=|[-+*/%^:~(),=<>&|.\[\]])|(?P<other>\S)""",
    re.VERBOSE,
)


class Node(NamedTuple):
    """An operator or function with its arguments, or a leaf: "name", "number" or "text" with its value."""

    op: str
    args: tuple["Node", ...] = ()
    value: Any = None


class Token(NamedTuple):
    kind: str  # "number", "name", "quoted", "text", "end", or the symbol itself
    text: str
    start: int


def walk(node: Node) -> Iterator[Node]:
    """Every node of a tree, arguments first."""
    for arg in node.args:
        yield from walk(arg)
    yield node


def names_in(node: Node) -> list[str]:
    """The variables of an expression."""
    return list(dict.fromkeys(part.value for part in walk(node) if part.op in ("name", "is")))


def point_at(text: str, position: int, message: str) -> FormulaError:
    """An error that shows the text around a position, with a caret under it."""
    text = re.sub(r"\s", " ", text)
    start = max(0, position - 60)
    before = "…" * (start > 0) + text[start:position]
    after = text[position : position + 40] + "…" * (len(text) > position + 40)
    indent = sum(0 if combining(char) else 1 + (east_asian_width(char) in "WF") for char in before)
    return FormulaError(f"{message}\n    {before}{after}\n    {' ' * indent}^")


def check_length(text: str) -> None:
    """Refuse text beyond the limit before reading it."""
    if len(text) > MAX_LENGTH:
        raise FormulaError(f"the text has {len(text):,} characters, and the limit is {MAX_LENGTH:,}")


def _tokens(text: str) -> Iterator[Token]:
    for match in _TOKEN.finditer(text):
        kind, found = str(match.lastgroup), match.group()
        if kind == "foreign":
            raise point_at(text, match.start(), FOREIGN_SYMBOLS[found])
        if kind == "other":
            problem = f"this {found} is never closed"
            if found not in "`'\"":
                problem = f"cannot read {found!r} here; put an unusual column name in `backticks`"
            raise point_at(text, match.start(), problem)
        yield Token(found.replace("^", "**") if kind == "symbol" else kind, found, match.start())
    yield Token("end", "", len(text))


class Reader:
    """A cursor over the tokens of a formula, which reads expressions by precedence climbing."""

    def __init__(self, text: str) -> None:
        check_length(text)
        self.text = text
        self.tokens = list(_tokens(text))
        self.position = 0
        self.nesting = 0
        self.operations = 0
        self.shifts: dict[Node, str] = {}  # each lag, lead and difference, inner ones first, with its name

    @property
    def next(self) -> Token:
        return self.tokens[self.position]

    def peek(self, ahead: int) -> Token:
        return self.tokens[min(self.position + ahead, len(self.tokens) - 1)]

    def take(self) -> Token:
        token = self.next
        self.position += token.kind != "end"
        return token

    def accept(self, *kinds: str) -> Token | None:
        return self.take() if self.next.kind in kinds else None

    def fail(self, message: str, token: Token | None = None) -> NoReturn:
        raise point_at(self.text, (token or self.next).start, message)

    def expected(self, what: str) -> NoReturn:
        found = "the formula ends" if self.next.kind == "end" else f"found {self.next.text[:40]!r}"
        spaced = self.position and self.next.kind == self.tokens[self.position - 1].kind == "name"
        advice = "; join terms with +, and put a name with spaces in `backticks`" * spaced
        if self.next.kind == "=":
            advice = "; write y ~ x for a model, and == for a comparison"
        self.fail(f"expected {what}, but {found}{advice}")

    def open(self) -> None:
        self.nesting += 1
        if self.nesting > MAX_NESTING:
            self.fail(f"parentheses are nested too deeply; the limit is {MAX_NESTING}")
        self.take()

    def close(self) -> None:
        if not self.accept(")"):
            self.expected("')'")
        self.nesting -= 1

    def at_call(self) -> bool:
        return self.next.kind == "name" and self.tokens[self.position + 1].kind == "("

    def since(self, first: Token) -> str:
        """The text as typed from a token up to the cursor."""
        return re.sub(r"\s*\n\s*", " ", self.text[first.start : self.next.start].strip())

    def expression(self) -> Node:
        """One whole expression."""
        self.operations = 0
        first = self.next
        return self._number(self._binary(1), first)

    def operand(self) -> Node:
        """A name or a call, and no operator after it."""
        self.operations = 0
        return self._primary()

    def literal(self) -> Any:
        """A number, a quoted text, True or False."""
        if self.next.kind == "text":
            return self.take().text[1:-1]
        if self.next.kind == "name" and self.next.text in TRUTH:
            return TRUTH[self.take().text]
        sign = -1 if self.accept("-") else 1
        if self.next.kind != "number":
            self.expected("a number, a quoted text, True or False")
        token = self.take()
        value = int(token.text) if token.text.isdigit() and len(token.text) < 40 else float(token.text)
        if math.isinf(value):
            self.fail("this number is too large", token)
        return sign * value

    def options(self, keywords: tuple[str, ...], usage: str, first: bool = False) -> dict[str, Any]:
        """The constants that end a call, by keyword or position, and its ')'. No comma is before the `first`."""
        options: dict[str, Any] = {}
        while (first and not options and self.next.kind != ")") or self.accept(","):
            token, keyword = self.next, keywords[len(options)] if len(options) < len(keywords) else ""
            if token.kind == "name" and self.peek(1).kind == "=":
                keyword = self.take().text
                self.take()
            if keyword not in keywords or keyword in options or (self.at_call() and self.next.text != "c"):
                self.fail(f"unexpected argument; write {usage}", token)
            options[keyword] = self._literals() if self.at_call() or self.next.kind == "[" else self.literal()
        self.close()
        return options

    def _literals(self) -> tuple[Any, ...]:
        """[1, 2], or R's c(1, 2)."""
        self.accept("name")
        end = "]" if self.take().kind == "[" else ")"
        values = [self.literal()]
        while self.accept(","):
            values.append(self.literal())
        if not self.accept(end):
            self.expected(repr(end))
        return tuple(values)

    def _count(self) -> None:
        self.operations += 1
        if self.operations > MAX_OPERATIONS:
            self.fail(f"an expression may have at most {MAX_OPERATIONS} operations; compute it in the data")

    def _number(self, node: Node, token: Token) -> Node:
        if node.op == "text":
            self.fail('quoted text can only be compared with a column, as in I(g == "a")', token)
        return node

    def _binary(self, lowest: int) -> Node:
        left, compared = self._unary(), False
        while PRECEDENCE.get(self.next.kind, 0) >= lowest:
            self._count()
            token = self.take()
            if compared and token.kind in COMPARISONS:
                self.fail("comparisons cannot be chained; join them with &", token)
            compared = token.kind in COMPARISONS
            right = self._binary(PRECEDENCE[token.kind] + 1)
            if token.kind in ("==", "!=") and {left.op, right.op} == {"name", "text"}:
                name, text = (left, right) if left.op == "name" else (right, left)
                left = Node("is", (text,), name.value)
                if token.kind == "!=":
                    left = Node("-", (Node("number", value=1.0), left))
            else:
                left = Node(token.kind, (self._number(left, token), self._number(right, token)))
        return left

    def _unary(self) -> Node:
        if token := self.accept("-", "+"):
            self._count()
            operand = self._number(self._unary(), token)
            if token.kind == "+":
                return operand
            return Node("number", value=-operand.value) if operand.op == "number" else Node("neg", (operand,))
        base = self._primary()
        if token := self.accept("**"):
            self._count()
            return Node("**", (self._number(base, token), self._number(self._unary(), token)))
        return base

    def _primary(self) -> Node:
        token = self.next
        if self.at_call():
            return self._call()
        if token.kind == "(":
            self.open()
            node = self._binary(1)
            self.close()
            return node
        if token.kind == "number" or (token.kind == "name" and token.text in TRUTH and self.nesting):
            value = self.literal()
            # A long identifier stays an integer, so that it is compared exactly.
            return Node("number", value=value if value >= 2**53 else float(value))
        if not self.accept("name", "quoted", "text"):
            self.expected("a column, a number or '('")
        if token.kind == "name":
            return Node("name", value=token.text)
        return Node("text" if token.kind == "text" else "name", value=token.text[1:-1])

    def _call(self) -> Node:
        self._count()
        token = self.take()
        function = re.sub(r"^(np|numpy)\.", "", token.text)
        function = SYNONYMS.get(function, function)
        if function in SEVERAL_COLUMNS:
            self.fail(
                f"{function}() makes several columns, so it can only be a term on the right of ~", token
            )
        if function not in FUNCTIONS and function not in SHIFTS:
            advice = function_advice(function, (*FUNCTIONS, *SHIFTS, *SEVERAL_COLUMNS))
            self.fail(f"there is no function {token.text[:40]!r}; {advice}", token)
        self.open()
        arguments = [self._argument()]
        if function in SHIFTS:
            return self._shift(function, arguments[0], token)
        while self.accept(","):
            self._count()
            arguments.append(self._argument())
        count = FUNCTIONS[function]
        if len(arguments) < count or (len(arguments) > count and count != 2):
            self.fail(f"{function}() takes {('one argument', 'two arguments', 'three arguments')[count - 1]}")
        self.close()
        while len(arguments) > count:
            arguments[:2] = [Node(function, tuple(arguments[:2]))]
        return Node(function, tuple(arguments))

    def _argument(self) -> Node:
        first = self.next
        return self._number(self._binary(1), first)

    def _shift(self, function: str, argument: Node, token: Token) -> Node:
        """A lag, lead or difference is a variable of its own, which is computed when the data is read."""
        if self.next.kind == "," and self.peek(2).kind == ":":
            self.fail(f"write each term on its own, as in {function}(x, 1) + {function}(x, 2)", token)
        count = self.options(("k",), f"{function}(x) or {function}(x, 2)").get("k", 1)
        if type(count) is not int or (function == "diff" and count < 1):
            self.fail(f"{function}() takes a whole number of periods, as in {function}(x, 2)", token)
        if not names_in(argument):
            self.fail(f"{function}() needs a column of the data", token)
        if any(part.op in ("center", "scale") for part in walk(argument)):
            self.fail(f"center() and scale() go outside, as in scale({function}(x))", token)
        shift = Node(
            "diff" if function == "diff" else "lag", (argument,), -count if function == "lead" else count
        )
        return Node("name", value=self.shifts.setdefault(shift, self.since(token)))
