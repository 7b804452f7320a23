"""Every difference between marginal means, with p-values and intervals that hold for them all together."""

import math
from typing import Any

import numpy as np

from fastreg.core.errors import DataError
from fastreg.estimators.estimate import Estimate
from fastreg.frames.factors import objects
from fastreg.frames.levels import level_name
from fastreg.inference.coefficients import std_errors
from fastreg.inference.derived import Origin, setting_name
from fastreg.inference.distributions import check_alpha, critical, estimate_columns
from fastreg.inference.freedom import t_df
from fastreg.inference.means import UNDETERMINED, cells_of, check_size, determined, name_list
from fastreg.inference.steady import steady
from fastreg.inference.studentized import range_critical, range_tail
from fastreg.inference.testable import Testable

ADJUSTMENTS = {
    "tukey": "p-values and intervals have Tukey's adjustment",
    "holm": "p-values have Holm's adjustment, and intervals Bonferroni's",
    "bonferroni": "p-values and intervals have Bonferroni's adjustment",
    "none": "p-values and intervals are not adjusted",
}


@steady
def pairwise(estimate: Estimate, factors: Any, adjust: Any, by: Any, at: Any, alpha: float) -> Testable:
    """See `Fit.pairwise`."""
    check_alpha(alpha)
    if (method := str(adjust).lower()) not in ADJUSTMENTS:
        raise ValueError(f"adjust must be one of {', '.join(map(repr, ADJUSTMENTS))}, not {adjust!r}")
    factors, by = name_list(factors, "factors"), [] if by is None else name_list(by, "by")
    cells = cells_of(estimate, [*by, *factors], at)
    groups = len({tuple(setting[name] for name in by) for setting in cells.settings})
    if (size := len(cells.settings) // groups) < 2:
        raise DataError(f"{', '.join(factors)} has one level here, so there is nothing to compare")
    check_size(estimate, groups * math.comb(size, 2), "pairs")
    first, second = ((size * np.arange(groups)[:, None] + own).ravel() for own in np.triu_indices(size, 1))
    gradients = cells.gradients[first] - cells.gradients[second]
    known, whitened = determined(estimate, gradients, factors), estimate.solution.root @ gradients.T
    differences = np.where(known, gradients @ estimate.solution.coef, np.nan)
    errors, df = np.where(known, std_errors(estimate, whitened), np.nan), t_df(estimate, whitened)
    columns = estimate_columns(differences, errors, df, alpha)
    if estimate.degenerate:
        columns["statistic"][:] = columns["p_value"][:] = np.nan
    for family in np.arange(len(first)).reshape(groups, -1):
        if method != "none" and len(rows := family[~np.isnan(columns["p_value"][family])]) > 1:
            means = len(np.union1d(first[rows], second[rows]))
            _adjust(columns, rows, np.broadcast_to(df, len(first))[rows].astype(float), method, means, alpha)
    levels = [" ".join(level_name(setting[name]) for name in factors) for setting in cells.settings]
    contrasts = [f"{levels[i]} - {levels[j]}" for i, j in zip(first, second, strict=True)]
    within = [setting_name({name: cells.settings[i][name] for name in by}) for i in first]
    names = objects(
        [f"{':'.join(factors)}[{own}]{where}" for own, where in zip(contrasts, within, strict=True)]
    )
    notes = [*cells.notes, f"The {ADJUSTMENTS[method]}{', within each ' + ' and '.join(by) if by else ''}."]
    if (link := estimate.model.family.link) != "identity":
        notes.append(f"The differences are on the {link} scale.")
    return Testable(
        {"contrast": objects(contrasts)} | cells.columns(by, first) | columns,
        f"Pairwise comparisons of {', '.join(factors)}",
        notes + [UNDETERMINED] * (not known.all()),
        Origin(estimate, alpha, names, whitened),
    )


def _adjust(
    columns: dict[str, np.ndarray], rows: np.ndarray, df: np.ndarray, method: str, means: int, alpha: float
) -> None:
    """Replace the p-values and intervals of one family of comparisons among so many `means`."""
    if method == "tukey":  # A difference of two means has √2 times the error of one.
        adjusted = range_tail(math.sqrt(2) * np.abs(columns["statistic"][rows]), means, df)
        multiple = range_critical(alpha, means, df) / math.sqrt(2)
    else:
        plain = columns["p_value"][rows]
        adjusted = np.minimum(_holm(plain) if method == "holm" else plain * len(rows), 1)
        multiple = critical(alpha / len(rows), df)
    estimates, margin = columns["estimate"][rows], multiple * columns["std_error"][rows]
    columns["p_value"][rows] = adjusted
    columns["conf_low"][rows], columns["conf_high"][rows] = estimates - margin, estimates + margin


def _holm(pvalues: np.ndarray) -> np.ndarray:
    """The i-th smallest of n is multiplied by n + 1 − i, and none may fall below an earlier one."""
    order, adjusted = np.argsort(pvalues, kind="stable"), np.empty(len(pvalues))
    adjusted[order] = np.maximum.accumulate(pvalues[order] * np.arange(len(pvalues), 0, -1))
    return adjusted
