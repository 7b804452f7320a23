"""Saying which columns and rows were left out, and which coefficients depend on that choice."""

import numpy as np

from fastreg.core.errors import CollinearityWarning, SeparationWarning, abridged, warn
from fastreg.estimators.estimate import Estimate
from fastreg.estimators.null_space import NullSpace

MAX_NAMED = 20


def warn_of_omissions(estimate: Estimate, separation: bool = True) -> None:
    """Say what the fit left out: separated rows, unless `separation` is False, or else collinear columns."""
    if separation and (count := estimate.provenance.dropped.get("separated")):
        warn(_separated(estimate, count), SeparationWarning)
    elif estimate.null_space is not None:
        warn(_collinear(estimate), CollinearityWarning)


def null_space_of(estimate: Estimate) -> NullSpace | None:
    """None if no column is collinear. A fit saved in format 1 kept no null space, so that takes its rows."""
    if estimate.null_space is None and estimate.collinear:
        return NullSpace.of_rows(estimate.training)
    return estimate.null_space


def dependent_names(estimate: Estimate) -> list[str]:
    """The coefficients that would be different had other collinear columns been left out."""
    if estimate.null_space is None:
        return []
    involved = estimate.null_space.involved[int(not estimate.spec.intercept) :]
    return [estimate.names[j] for j in np.flatnonzero(involved & ~np.isnan(estimate.params))]


def _dependents(estimate: Estimate) -> str:
    dependent = dependent_names(estimate)
    return f"; the coefficients of {_listed(dependent)} depend on that choice" if dependent else ""


def _separated(estimate: Estimate, count: int) -> str:
    if estimate.model.binomial:
        return (
            f"{count:,} rows were dropped, because the fixed effects predict them perfectly "
            f"(separation); left undetermined, with a NaN coefficient: {_listed(estimate.collinear)}"
        ) + _dependents(estimate)
    message = (
        f"{count:,} row{'s' * (count != 1)} with {estimate.spec.response} = 0 {'was' if count == 1 else 'were'} "
        "dropped, because some columns drive the fitted mean to zero there (separation)"
    )
    if estimate.collinear:
        message += f"; left undetermined, with a NaN coefficient: {_listed(estimate.collinear)}"
    return message + _dependents(estimate)


def _collinear(estimate: Estimate) -> str:
    solution, spec = estimate.solution, estimate.spec
    others = "earlier columns" + " or the fixed effects" * (estimate.absorbed is not None)
    message = f"collinear with {others}, so left out with a NaN coefficient: {_listed(estimate.collinear)}"
    message += _dependents(estimate)
    # The shift of a constant column is its value, which leaves it a mean of exactly zero.
    dropped = np.flatnonzero(np.isnan(solution.params))
    constant = (solution.shift[dropped] != 0) & (solution.means[dropped] == 0)
    if spec.formula is None and spec.intercept and constant.any():
        message += "; an intercept is always added, so pass intercept=False if X has its own constant"
    return message


def _listed(names: list[str]) -> str:
    return abridged(names, MAX_NAMED, repr)
