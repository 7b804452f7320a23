"""Endogenous regressors and instruments that are given as columns, by `endog=` and `instruments=`."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from fastreg.formula.arrays import ArraySpec, named_spec
from fastreg.formula.blocks import Block
from fastreg.formula.spec import Instrumented, check_width
from fastreg.frames.columns import library, numeric
from fastreg.frames.frame import Frame, listed_columns

# The roles are these and a number, which also names a column that has no name.
ENDOGENOUS, INSTRUMENT = "endog", "instrument"


def instrument_roles(endog: Any, instruments: Any) -> dict[str, Any]:
    """One role for each column of the two keywords, the instruments first."""
    if endog is None or instruments is None:
        raise TypeError(
            "endog= and instruments= go together: pass the endogenous columns and their instruments"
        )
    roles: dict[str, Any] = {}
    for role, given in (INSTRUMENT, instruments), (ENDOGENOUS, endog):
        matrix = library(given) == "dask" and hasattr(given, "chunks") and given.ndim == 2
        columns = [given[:, j] for j in range(given.shape[1])] if matrix else listed_columns(given)
        check_width(len(columns), f"; are the rows and columns of {role} swapped?")
        roles |= {f"{role}{j + 1}": column for j, column in enumerate(columns)}
    return roles


def take_instruments(roles: dict[str, Any]) -> dict[str, Any]:
    """Remove those roles from the others, and return them."""
    return {role: roles.pop(role) for role in list(roles) if role.startswith((ENDOGENOUS, INSTRUMENT))}


def joint_design(
    exogenous: ArraySpec, blocks: list[Block], intercept: bool, frame: Frame, roles: Mapping[str, Any]
) -> tuple[ArraySpec, list[Block]]:
    """The exogenous columns, then the instruments, then the endogenous ones."""
    endogenous = [role for role in roles if role.startswith(ENDOGENOUS)]
    if not 0 < len(endogenous) < len(roles):
        raise TypeError("with arrays, two-stage least squares needs columns in both endog= and instruments=")
    columns = {role: frame.argument(values, role) for role, values in roles.items()}
    names = (*exogenous.names[exogenous.intercept :], *(name for _, name in columns.values()))
    named = (exogenous.named or not blocks) and all(columns[role][1] != role for role in endogenous)
    check_width(len(names) + intercept)
    spec = named_spec(names, intercept, exogenous.response, named)
    instrumented = Instrumented(len(roles) - len(endogenous), len(endogenous))
    return replace(spec, instrumented=instrumented), [*blocks, *(numeric(*own) for own in columns.values())]
