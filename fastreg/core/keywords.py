"""`formula=` as another name for a fitting function's first argument."""

import functools
from collections.abc import Callable
from typing import Any, TypeVar, cast

Function = TypeVar("Function", bound=Callable[..., Any])


def named_formula(first: Any, keywords: dict[str, Any]) -> Any:
    """Take `formula` out of a call's keywords. `first` is what else was given in its place."""
    formula = keywords.pop("formula")
    if first is not None or not isinstance(formula, str):
        raise TypeError("formula= is text such as 'y ~ x', and goes with data= in place of X and y")
    return formula


def takes_formula(function: Function) -> Function:
    """Let a function whose first argument is X or a formula take ``formula=`` too."""

    @functools.wraps(function)
    def call(*arguments: Any, **keywords: Any) -> Any:
        if "formula" in keywords:
            arguments = (named_formula(arguments or keywords.get("X"), keywords),)
        return function(*arguments, **keywords)

    return cast(Function, call)
