"""The value and the exact derivative of an expression, in float64."""

import math
import operator
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from fastreg.core.errors import DataError
from fastreg.formula.syntax import COMPARISONS, Node
from fastreg.frames.columns import Column, numeric
from fastreg.frames.factors import Labels, LongNumbers
from fastreg.frames.levels import plain

# The kernels multiply up to this many columns in cache; a higher power is computed once.
MAX_FACTORS = 12

# Each operation on columns, and on the Python floats of a single row.
OPERATIONS: dict[str, tuple[Callable[..., Any], Callable[..., Any]]] = {
    "+": (np.add, operator.add),
    "-": (np.subtract, operator.sub),
    "*": (np.multiply, operator.mul),
    "/": (np.divide, operator.truediv),
    "//": (np.floor_divide, operator.floordiv),
    "%": (np.mod, operator.mod),
    "**": (np.power, math.pow),
    "<": (np.less, operator.lt),
    "<=": (np.less_equal, operator.le),
    ">": (np.greater, operator.gt),
    ">=": (np.greater_equal, operator.ge),
    "==": (np.equal, operator.eq),
    "!=": (np.not_equal, operator.ne),
    "&": (np.logical_and, lambda a, b: bool(a and b)),
    "|": (np.logical_or, lambda a, b: bool(a or b)),
    "pmin": (np.minimum, min),
    "pmax": (np.maximum, max),
    "asinh": (np.arcsinh, math.asinh),
    "neg": (np.negative, operator.neg),
    "abs": (np.abs, abs),
    "sign": (np.sign, np.sign),
    **{
        f: (getattr(np, f), getattr(math, f))
        for f in ("log", "log1p", "log2", "log10", "exp", "sqrt", "sin", "cos")
    },
}
LOGICAL = (*COMPARISONS, "&", "|")
STEPS = ("is", "ifelse", "//", "%", *LOGICAL)


def number(value: float) -> Node:
    """A constant."""
    return Node("number", value=float(value))


ZERO, ONE = number(0), number(1)


def bind(node: Node, learned: Mapping[Node, tuple[float, ...]]) -> Node:
    """The expression as plain arithmetic: I() is gone, and centres and scales are constants."""
    args = tuple(bind(arg, learned) for arg in node.args)
    if node.op == "I":
        return args[0]
    if node.op not in ("center", "scale"):
        return Node(node.op, args, node.value)
    centred = Node("-", (args[0], number(learned[node][0])))
    return centred if node.op == "center" else Node("/", (centred, number(learned[node][1])))


def evaluate(node: Node, columns: Mapping[str, Column], nrows: int) -> np.ndarray:
    """A bound expression as a column. A bare name keeps its memory and its dtype."""
    if node.op == "name":
        return numeric(columns[node.value], node.value)
    with np.errstate(all="ignore"):
        values = _evaluate(node, columns)
    return values if np.shape(values) == (nrows,) else np.broadcast_to(values, nrows)


def _evaluate(node: Node, columns: Mapping[str, Column], compared: bool = False) -> Any:
    """What is `compared` keeps its precision, as in NumPy: float32's 0.1 is not above 0.1."""
    if node.op == "number":
        return float(node.value)
    if node.op == "name":
        values = _distinct(numeric(columns[node.value], node.value))
        return values if compared and values.dtype.kind == "f" else values.astype(np.float64, copy=False)
    if node.op == "is":
        return _equals(columns[node.value], node.value, node.args[0].value)
    args = [_evaluate(arg, columns, compared or node.op in COMPARISONS) for arg in node.args]
    if node.op == "ifelse":
        return np.where(np.isnan(args[0]), np.nan, np.where(*args))
    values = OPERATIONS[node.op][0](*args)
    if node.op in COMPARISONS and _is_integer(node.args[0], columns) and _is_integer(node.args[1], columns):
        values = OPERATIONS[node.op][0](*(_integers(arg, columns) for arg in node.args))
    # A comparison with NaN, NaN**0 and 1**NaN would hide a missing value.
    if node.op in LOGICAL or (node.op == "**" and not (node.args[1].op == "number" and args[1])):
        return np.where(np.isnan(args[0]) | np.isnan(args[1]), np.nan, values)
    return values if values.ndim else float(values)


def _distinct(values: np.ndarray) -> np.ndarray:
    return values[:1] if values.strides == (0,) else values


def _is_integer(node: Node, columns: Mapping[str, Column]) -> bool:
    """Whether a node is an integer, or a column of them, that float64 might round."""
    if node.op != "name":
        return node.op == "number" and (type(node.value) is int or node.value.is_integer())
    column = columns[node.value]
    return isinstance(column, LongNumbers) if isinstance(column, Labels) else column.dtype.kind in "iu"


def _integers(node: Node, columns: Mapping[str, Column]) -> Any:
    if node.op == "number":
        return np.array(int(node.value))
    column = columns[node.value]
    return np.append(column.levels, 0)[column.codes] if isinstance(column, Labels) else _distinct(column)


def _equals(column: Column, name: str, text: str) -> np.ndarray:
    if isinstance(column, Labels):
        codes = _distinct(column.codes)
        return np.array([*(plain(level) == text for level in column.levels), np.nan])[codes]
    if column.dtype.kind == "f" and np.isnan(column).all():
        return column.astype(np.float64)
    raise DataError(f"column {name!r} does not hold text, so it cannot be compared with {text!r}")


def as_factors(node: Node, columns: Mapping[str, Column], nrows: int) -> tuple[np.ndarray, ...]:
    """Arrays whose product is a bound expression. Products and powers of columns take no memory."""
    if node == ONE:
        return ()
    if node.op == "*":
        factors = as_factors(node.args[0], columns, nrows) + as_factors(node.args[1], columns, nrows)
        if len(factors) <= MAX_FACTORS:
            return factors
        return (multiply(factors, nrows),)
    if node.op == "**" and node.args[1].op == "number" and node.args[1].value in range(1, MAX_FACTORS + 1):
        return (evaluate(node.args[0], columns, nrows),) * int(node.args[1].value)
    return (evaluate(node, columns, nrows),)


def multiply(factors: tuple[np.ndarray, ...], nrows: int) -> np.ndarray:
    """The product of some columns, as a new float64 array."""
    values = np.ones(nrows)
    with np.errstate(all="ignore"):
        for factor in factors:
            values *= factor
    return values


def compile_row(node: Node) -> Callable[[Mapping[str, Any]], Any]:
    """A bound expression as a function of one row. Where NumPy would give NaN, it raises."""
    value = node.value
    if node.op == "number":
        return lambda row: value
    if node.op == "name":
        return lambda row: float(+row[value])  # unary plus refuses text
    if node.op == "is":
        text = node.args[0].value
        return lambda row: str.__str__(row[value]) == text  # a TypeError unless it is text
    if node.op == "ifelse":
        condition, yes, no = map(compile_row, node.args)
        return lambda row: yes(row) if condition(row) else no(row)
    function, first = OPERATIONS[node.op][1], compile_row(node.args[0])
    if len(node.args) == 1:
        return lambda row: function(first(row))
    second = compile_row(node.args[1])
    return lambda row: function(first(row), second(row))


def times(a: Node, b: Node) -> Node:
    """a·b, simplified."""
    if ZERO in (a, b):
        return ZERO
    return b if a == ONE else a if b == ONE else Node("*", (a, b))


def _plus(a: Node, b: Node) -> Node:
    return b if a == ZERO else a if b == ZERO else Node("+", (a, b))


def _minus(a: Node, b: Node) -> Node:
    return _plus(a, times(number(-1), b))


def _over(a: Node, b: Node) -> Node:
    return ZERO if a == ZERO else Node("/", (a, b))


def _choice(condition: Node, yes: Node, no: Node) -> Node:
    return yes if yes == no else Node("ifelse", (condition, yes, no))


def power(a: Node, b: Node) -> Node:
    """a to the power b, simplified."""
    return ONE if b == ZERO else a if b == ONE else Node("**", (a, b))


# f′(u), given f(u) and u.
SLOPES: dict[str, Callable[[Node, Node], Node]] = {
    "neg": lambda f, u: number(-1),
    "abs": lambda f, u: Node("sign", (u,)),
    "log": lambda f, u: _over(ONE, u),
    "log1p": lambda f, u: _over(ONE, _plus(ONE, u)),
    "log2": lambda f, u: _over(number(1 / math.log(2)), u),
    "log10": lambda f, u: _over(number(1 / math.log(10)), u),
    "exp": lambda f, u: f,
    "sqrt": lambda f, u: _over(number(0.5), f),
    "asinh": lambda f, u: _over(ONE, Node("sqrt", (_plus(ONE, times(u, u)),))),
    "sin": lambda f, u: Node("cos", (u,)),
    "cos": lambda f, u: Node("neg", (Node("sin", (u,)),)),
}


def differentiate(node: Node, variable: str) -> Node:
    """The derivative of a bound expression. That of a step, such as a comparison, is zero."""
    if node.op == "name":
        return ONE if node.value == variable else ZERO
    if node.op in ("number", "is", "//", *LOGICAL):
        return ZERO
    if node.op == "ifelse":
        return _choice(node.args[0], *(differentiate(arg, variable) for arg in node.args[1:]))
    u, du = node.args[0], differentiate(node.args[0], variable)
    if node.op in SLOPES:
        return times(SLOPES[node.op](node, u), du)
    v, dv = node.args[1], differentiate(node.args[1], variable)
    match node.op:
        case "+":
            return _plus(du, dv)
        case "-":
            return _minus(du, dv)
        case "*":
            return _plus(times(du, v), times(u, dv))
        case "/":
            return _over(_minus(du, times(node, dv)), v)
        case "pmin" | "pmax":
            # At the kink, the mean of the two slopes, as for abs.
            chosen = _choice(Node("<" if node.op == "pmin" else ">", (u, v)), du, dv)
            return _choice(Node("==", (u, v)), _over(_plus(du, dv), number(2)), chosen)
        case "%":
            return _minus(du, times(Node("//", (u, v)), dv))
    lowered = number(v.value - 1) if v.op == "number" else Node("-", (v, ONE))
    return _plus(times(times(v, power(u, lowered)), du), times(times(node, Node("log", (u,))), dv))
