"""What Stata, R and Python users type out of habit, and how a formula here says it."""

import re
from collections.abc import Collection

from fastreg.core.errors import suggest

COMPUTE = "compute it in the data first"

_ADVICE = {
    "as.factor as_factor as.character ordered Categorical category": "write C(g) or factor(g)",
    "relevel fct_relevel": 'write C(g, ref="b")',
    "cbind": "a formula has one response; for successes out of trials, fit their share with counts=trials",
    "s te ti lo rcs cr cc pspline mkspline": "for a smooth curve write ns(x, df=4) or bs(x, df=5)",
    "as.numeric as.integer as.double int float": "write I(x), which also turns a comparison into 0 or 1",
    "interaction": "write a:b",
    "l L shift": "write lag(x, 1), and pass time= and unit=",
    "f F": "write lead(x, 1), and pass time= and unit=",
    "d D": "write diff(x), and pass time= and unit=",
    "min fmin": "write pmin(a, b) for the smaller in each row",
    "max fmax": "write pmax(a, b) for the larger in each row",
    "clip": "write pmin(pmax(x, low), high)",
    "cond if_else fifelse iif": "write ifelse(condition, a, b)",
    "standardize standardise std zscore sd": "write scale(x)",
    "mean demean centre": "write center(x) for x less its mean",
    "pow power square": "write I(x**2)",
    "floor": "write I(x // 1)",
    "Q": "put the name in `backticks`",
    "c inlist isin": 'write I(g == "a" | g == "b")',
    "inrange between": "write I(x >= low & x <= high)",
    "fe absorb strata": "put fixed effects after '|', as in y ~ x | firm",
    "cluster vce": "pass cluster= to the fit",
    "weights": "pass weights= to the fit",
    "is.na isna isnan missing": f"rows with missing values are dropped, so {COMPUTE}",
    "cut qcut round ceiling ceil sign rank tan tanh sinh cosh asin acos atan acosh atanh expm1 logit": COMPUTE,
}
FOREIGN_FUNCTIONS = {name: advice for names, advice in _ADVICE.items() for name in names.split()}

FOREIGN_SYMBOLS = {
    "##": "for Stata's x##z write x*z, and for c.x##c.x write x + I(x**2)",
    "#": "for Stata's x#z write x:z, and for c.x#c.x write I(x**2)",
    "%in%": 'for %in% write I(g == "a" | g == "b"), or a/b for b nested in a',
    "%%": "for R's %% write %",
    "%/%": "for R's %/% write //",
    "&&": "for && write &",
    "||": "for || write |",
    "$": "name the column alone, without its frame and $, or put an unusual name in `backticks`",
    "!": "for 'not' write I(x == 0) or !=",
}

_STATA_PREFIX = re.compile(
    r"(?:(?P<factor>i|i?bn|i?b(?P<base>\d+))|c|(?P<shift>[LFD])(?P<by>\d*))\.(.+)", re.I
)
_SHIFTS = {"l": "lag", "f": "lead", "d": "diff"}


def function_advice(name: str, known: Collection[str]) -> str:
    """What to write in place of a function that formulas do not have."""
    return FOREIGN_FUNCTIONS.get(name.removeprefix("pd.")) or suggest(name, known, shown=len(known))


def column_advice(name: str, known: Collection[str]) -> str:
    """What to write in place of a name that the data does not have."""
    match = _STATA_PREFIX.fullmatch(name)
    if match is None or (column := match[5]) not in known:
        return suggest(name, known)
    if match["shift"]:
        function, count = _SHIFTS[match["shift"].lower()], match["by"]
        if function == "diff" and count not in ("", "1"):
            return f"for a difference of differences write diff(diff({column}))"
        return f"write {function}({column}{f', {count}' if count else ''}), and pass time= and unit="
    if match["base"]:
        return f"write C({column}, ref={match['base']})"
    return f"write C({column})" if match["factor"] else f"write {column}, since numbers are continuous"
