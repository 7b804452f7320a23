"""Marginal means: the linear predictor at each level of some factors, in a balanced experiment."""

import itertools
import math
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from fastreg.core.errors import DataError, suggest
from fastreg.data.offsets import new_offset
from fastreg.estimators.collinearity import null_space_of
from fastreg.estimators.estimate import Estimate
from fastreg.formula.balanced import balanced_rows
from fastreg.formula.effects import columns_of
from fastreg.formula.encoding import FormulaSpec
from fastreg.formula.parser import variables_of
from fastreg.formula.syntax import names_in
from fastreg.frames.columns import numeric
from fastreg.frames.factors import objects
from fastreg.frames.frame import is_scalar
from fastreg.frames.levels import find_level, level_name, listing
from fastreg.inference.absorption import absorbed_variables, effects_by_row
from fastreg.inference.cases import heading
from fastreg.inference.coefficients import std_errors
from fastreg.inference.derived import Origin
from fastreg.inference.distributions import check_alpha, estimate_columns
from fastreg.inference.effects import NO_ERRORS, averaging_weights
from fastreg.inference.freedom import t_df
from fastreg.inference.prediction import interval_table
from fastreg.inference.steady import steady
from fastreg.inference.testable import Testable
from fastreg.kernels.data.designs import Design
from fastreg.kernels.scores.effects import column_means

# The most entries in the gradients of one table, which are 160 MB.
MAX_GRADIENT_VALUES = 20_000_000
UNDETERMINED = "NaN: the data does not determine it, because a cell is empty or a column is collinear."
# The most rows in a table, however few the coefficients.
MAX_ROWS = 100_000


class Cells(NamedTuple):
    """The combinations of some factors' levels, of which the last varies fastest."""

    settings: list[dict[str, Any]]
    gradients: np.ndarray  # of each one's linear predictor, on the working columns
    notes: list[str]

    def columns(self, names: Sequence[str], rows: Any = slice(None)) -> dict[str, np.ndarray]:
        """The levels of these factors, as a table has them."""
        found = {name: [setting[name] for setting in self.settings] for name in names}
        return {heading(name, "at"): _as_array(values)[rows] for name, values in found.items()}


def _as_array(levels: list[Any]) -> np.ndarray:
    return np.array(levels) if all(isinstance(v, int | float) for v in levels) else objects(levels)


def name_list(names: Any, keyword: str) -> list[str]:
    """One name or several, as a list."""
    listed = list(names) if isinstance(names, list | tuple) else [names]
    if not listed or not all(isinstance(name, str) for name in listed):
        raise TypeError(f"{keyword} must be the name of a variable of the model, or a list of such names")
    return listed


def check_size(estimate: Estimate, count: int, what: str) -> None:
    """Refuse a table whose gradients would be too large."""
    if count > (limit := min(MAX_GRADIENT_VALUES // len(estimate.root), MAX_ROWS)):
        raise DataError(
            f"that makes {count:,} {what}, and the limit for this fit is {limit:,}; choose levels with at="
        )


def cells_of(estimate: Estimate, factors: list[str], at: Any) -> Cells:
    """Other factors are averaged over their levels, and numbers held at their means, unless `at` has them."""
    estimate.refuse_classes("a marginal mean")
    if len(set(factors)) < len(factors):
        raise DataError(f"a factor is named twice in {factors}")
    axes = _axes(estimate, factors, at)
    check_size(estimate, math.prod(len(axes[name]) for name in factors), "means")
    rows = balanced_rows(estimate.spec, axes, factors)
    others = {name: values for name, values in axes.items() if name not in factors}
    held = ", ".join(f"{name} = {_shown(own[0])}" for name, own in others.items() if len(own) == 1)
    if not np.isfinite(rows).all():
        raise DataError(f"the formula is undefined at these values ({held}); give others in at=")
    averaged = ", ".join(name for name, values in others.items() if len(values) > 1)
    notes = [f"Averaged equally over the levels of {averaged}."] * bool(averaged) + [f"At {held}."] * bool(
        held
    )
    rows = rows if estimate.spec.intercept else np.column_stack([np.ones(len(rows)), rows])
    combinations = itertools.product(*(axes[name] for name in factors))
    settings = [dict(zip(factors, levels, strict=True)) for levels in combinations]
    return Cells(settings, rows - estimate.solution.shift[:-1], notes)


def _shown(value: Any) -> str:
    return f"{value:.6g}" if isinstance(value, float) else level_name(value)


def _axes(estimate: Estimate, factors: list[str], at: Any) -> dict[str, Sequence[Any]]:
    """The values of every factor and of every number that the design then reads."""
    spec = estimate.spec
    if not isinstance(at := {} if at is None else at, Mapping):
        raise ValueError(f'at must be a dict such as {{"exper": 10}}, not {at!r}')
    known: dict[str, Any] = dict(spec.variables)
    if isinstance(spec, FormulaSpec):  # A computed factor follows its variables, once `at` sets one of them.
        free = {
            label: node for label, node in spec.factors.items() if not set(names_in(node)) & {*at, *factors}
        }
        known |= {label: spec.levels[label] for label in free}
    for name in (*factors, *at):
        if name not in known:
            absorbed = estimate.absorbed is not None and name in columns_of(estimate.absorbed.effects)
            hint = (
                f"it is absorbed, so write C({name}) among the terms"
                if absorbed
                else suggest(str(name), known)
            )
            raise DataError(f"the model's terms have no variable {name!r}; {hint}")
    axes = {name: _given(name, at[name], known[name]) if name in at else known[name] for name in known}
    axes |= _typical_values(estimate, [name for name, values in axes.items() if values is None])
    for name in factors:
        if known[name] is None and name not in at and len(axes[name]) == 1:
            raise DataError(
                f"{name!r} is a number, not a factor; write C({name}) in the formula, or list values in at="
            )
    return axes


def _given(name: str, given: Any, levels: tuple[Any, ...] | None) -> list[Any]:
    values = [given] if is_scalar(given) else list(given)
    if levels is not None:
        found = [find_level(levels, value) for value in values]
        if values and None not in found:
            return [levels[j] for j in dict.fromkeys(found) if j is not None]
        raise DataError(
            f"at[{name!r}] must hold some of the levels {listing(objects(levels))}, not {given!r}"
        )
    if values and all(isinstance(v, int | float | np.number | np.bool_) and math.isfinite(v) for v in values):
        return list(dict.fromkeys(map(float, values)))
    raise DataError(f"at[{name!r}] must hold finite numbers, not {given!r}")


def _typical_values(estimate: Estimate, names: list[str]) -> dict[str, list[float]]:
    """Each number's mean. One with only two values is a factor in all but type, and keeps both."""
    if not names:
        return {}
    rows = estimate.checked_training()
    columns, observed, weights = rows.sample.unchanged_columns(), rows.observed, averaging_weights(estimate)
    found = {}
    for name in names:
        values = numeric(columns[name], name)[observed].astype(np.float64, copy=False)
        ends = [float(values.min()), float(values.max())]
        if ((values == ends[0]) | (values == ends[1])).all():
            found[name] = sorted(set(ends))
        else:
            found[name] = [float(np.average(values, weights=None if weights is None else weights[observed]))]
    return found


def typical_offsets(estimate: Estimate) -> tuple[dict[str, float], dict[str, float]]:
    """The mean of each variable in the formula's offsets, and of `offset=` and `exposure=`."""
    rows, spec = estimate.training, estimate.spec
    sample, weights = rows.sample, averaging_weights(estimate)

    def mean(column: np.ndarray) -> float:
        own = None if weights is None else weights[rows.observed]
        return float(np.average(column[rows.observed].astype(np.float64), weights=own))

    in_formula = {}
    if isinstance(spec, FormulaSpec) and sample.sources is not None:
        in_formula = {
            name: mean(numeric(sample.sources[name], name)) for name in variables_of(spec.parsed.offsets)
        }
    return in_formula, {key: mean(column) for key, column in (sample.offset_inputs or {}).items()}


def determined(estimate: Estimate, gradients: np.ndarray, factors: list[str]) -> np.ndarray:
    """Whether the data determines each quantity that moves these factors and has this gradient."""
    if estimate.absorbed is not None:
        variables = [name for name in factors if name in estimate.spec.variables]
        # A factor with columns of its own shows in the null space; one that enters only in products does not.
        alone = {name for term in estimate.spec.terms if len(term.atoms) == 1 for name in term.atoms}
        if (others := [name for name in variables if name not in alone]) and absorbed_variables(
            estimate, others
        ):
            return np.zeros(len(gradients), bool)
    null_space = null_space_of(estimate)
    if null_space is None:
        return np.ones(len(gradients), bool)
    return null_space.determines(gradients, estimate.solution.shift)


@steady
def marginal_means(estimate: Estimate, factors: Any, at: Any, alpha: float, response: bool) -> Testable:
    """See `Fit.marginal_means`."""
    check_alpha(alpha)
    factors, solution = name_list(factors, "factors"), estimate.solution
    cells = cells_of(estimate, factors, at)
    gradients, notes = cells.gradients, cells.notes
    eta = gradients @ solution.coef + solution.shift[-1] + _offset(estimate)
    if estimate.absorbed is not None:
        level, centre = _mean_effects(estimate)
        eta, gradients = (
            eta + level,
            gradients - centre,
        )  # The effects fix the linear predictor at the centre.
        notes = [*notes, "The fixed effects are held at their mean over the rows.", NO_ERRORS]
    known = determined(estimate, gradients, factors)
    eta, whitened = np.where(known, eta, np.nan), solution.root @ gradients.T
    errors = np.where(known & (estimate.absorbed is None), std_errors(estimate, whitened), np.nan)
    df = t_df(estimate, whitened)
    columns = estimate_columns(eta, errors, df, alpha)
    del columns["statistic"], columns["p_value"]
    if response and solution.family.link != "identity":
        columns |= interval_table(estimate, eta, errors**2, "confidence", alpha, False, None, df)
        columns["estimate"] = np.where(known, columns["estimate"], np.nan)
        whitened = whitened * solution.family.means(eta)[2]
    elif solution.family.link != "identity":
        notes = [*notes, f"On the {solution.family.link} scale; response=True gives means of the response."]
    if offset := estimate.method.offset_of(estimate.spec):
        notes = [*notes, f"The offset, {offset}, is taken at the means of its variables."]
    names = objects(
        [":".join(f"{name}[{level_name(v)}]" for name, v in own.items()) for own in cells.settings]
    )
    return Testable(
        cells.columns(factors) | columns,
        "Marginal means",
        notes + [UNDETERMINED] * (not known.all()),
        Origin(estimate, alpha, names, whitened),
    )


def _offset(estimate: Estimate) -> float:
    if not estimate.method.offset_of(estimate.spec):
        return 0.0
    in_formula, keywords = typical_offsets(estimate)
    offset = new_offset(estimate.spec, estimate.method.offsets, in_formula, 1, keywords)
    assert offset is not None
    return float(offset[0])


def _mean_effects(estimate: Estimate) -> tuple[float, np.ndarray]:
    """The mean over the rows of the absorbed effects, and of the working columns."""
    rows, weights = estimate.checked_training(), averaging_weights(estimate)
    sample, effects = rows.sample, effects_by_row(estimate)
    level, centre = (
        column_means(Design(blocks, sample.nrows, None, weights, True, sample.rows), shift, rows.threads)
        for blocks, shift in (([effects], None), (sample.blocks, estimate.solution.shift))
    )
    return float(level[1]), centre
