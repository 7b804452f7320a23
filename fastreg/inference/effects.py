"""Marginal effects: which changes to imagine, on which rows. `changes` computes each with its gradient."""

import itertools
import math
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from fastreg.core.errors import DataError, suggest
from fastreg.data.sample import Sample
from fastreg.estimators.collinearity import null_space_of
from fastreg.estimators.estimate import Estimate
from fastreg.estimators.fixed_effects import Solved
from fastreg.formula.spec import override
from fastreg.frames.columns import Column, numeric
from fastreg.frames.factors import Labels, compact, factorize, objects
from fastreg.frames.frame import Frame, is_scalar, listed_columns
from fastreg.frames.keys import group_rows, joint_codes
from fastreg.frames.levels import level_name, plain
from fastreg.inference.absorption import absorbed_variables, offset_with_effects
from fastreg.inference.changes import Change, Population, at_centre, averaged
from fastreg.inference.choice_changes import class_effects, with_classes
from fastreg.inference.coefficients import std_errors
from fastreg.inference.derived import Origin, setting_name
from fastreg.inference.distributions import check_alpha, estimate_columns
from fastreg.inference.elasticities import SLOPES, of_log_mean, times
from fastreg.inference.freedom import t_df
from fastreg.inference.steady import steady
from fastreg.inference.testable import Testable
from fastreg.kernels.data.designs import finite_rows
from fastreg.kernels.scores.effects import column_means, indicators

MAX_SETTINGS = 100_000
OWN_COLUMNS = (
    "term",
    "contrast",
    "estimate",
    "std_error",
    "statistic",
    "p_value",
    "conf_low",
    "conf_high",
    "df",
)
NO_ERRORS = (
    "No standard errors: they would leave out the uncertainty of the fixed effects. "
    "For errors, write the factor as C(...) among the terms."
)
UNBOUNDED = "NaN: a derivative is not finite in some row, as that of sqrt is at 0."
NOT_POSITIVE = "NaN: in some row the fitted mean is not positive, or a derivative is not finite."
# At this η, the mean and its slope are zero under every link that can separate.
VANISHED = -1e4


@np.errstate(invalid="ignore")  # An infinite derivative gets a note.
@steady
def marginal_effects(
    estimate: Estimate, at: Any, by: Any, alpha: float, variables: Any, slope: str = "dydx"
) -> Testable:
    """See `Fit.marginal_effects`."""
    check_alpha(alpha)
    if slope not in SLOPES:
        raise ValueError(f"slope must be one of {', '.join(map(repr, SLOPES))}, not {slope!r}")
    rows, spec, logged = estimate.checked_training(), estimate.spec, slope.startswith("ey")
    curved = estimate.model.family.link != ("log" if logged else "identity")
    sample, central = rows.sample, isinstance(at, str)
    weights = averaging_weights(estimate)
    whole = Population(sample.blocks, sample.nrows, weights, sample.rows, rows.threads, sample.offset)
    reads_columns = at is not None or slope != "dydx" or len(spec.plain) < len(spec.variables)
    columns = sample.unchanged_columns() if reads_columns else None
    steps = _discrete_steps(estimate, whole)
    wanted = _wanted(estimate, variables, steps, slope)
    if rests_on_effects := curved and estimate.absorbed is not None:
        whole = _with_effects(estimate, whole, central or logged)
    settings, groups = _settings(estimate, at), list(_groups(estimate, by, whole))
    if len(settings) * len(groups) > MAX_SETTINGS:
        raise DataError(
            f"at= and by= make {len(settings) * len(groups):,} cases; the limit is {MAX_SETTINGS:,}"
        )

    each = len(estimate.choices.classes) if estimate.model.classes else 1
    labels = [
        (name, contrast)
        for name in wanted
        for contrast in _contrasts(steps.get(name), slope)
        for _ in range(each)
    ]
    null_space = null_space_of(estimate)
    absorbed = absorbed_variables(estimate, wanted)
    estimates, errors, gradients, keys, unbounded = [], [], [], [], False
    for (key, group), setting in itertools.product(groups, settings):
        held = {name: _mean(name, sample.columns, group) if _is_mean(estimate, name, value) else value
                for name, value in setting.items()}  # fmt: skip
        own = override(columns, sample.nrows, held) if columns and held else columns
        group = group._replace(blocks=spec.blocks(own, sample.nrows)) if own and held else group
        if held and not finite_rows(group.design(), group.threads).all():
            raise DataError(f"the formula is undefined at {held}")
        changes = [_change(estimate, own, sample.nrows, name, steps.get(name), slope) for name in wanted]
        determined: np.ndarray | bool
        if estimate.model.classes:
            effect, gradient, determined = class_effects(estimate, group, changes, central)
        else:
            method = averaged if curved and not central else at_centre
            effect, gradient = (
                of_log_mean(estimate, group, changes, central) if logged else method(estimate, group, changes)
            )
            determined = null_space is None or null_space.determines(gradient, estimate.solution.shift)
        # The derivative of a step is zero wherever it exists, which says nothing of the step.
        absent = np.repeat(
            [_is_flat(change) for change in changes], [c.neffects * each for c in changes]
        ).astype(bool)
        absent |= np.array([name in absorbed for name, _ in labels], bool)
        absent |= np.logical_not(determined)
        unbounded |= not np.isfinite(effect).all()
        absent |= ~np.isfinite(effect)
        estimates.append(np.where(absent, np.nan, effect))
        gradients.append(estimate.solution.root @ gradient.T)
        errors.append(np.where(absent | rests_on_effects, np.nan, std_errors(estimate, gradients[-1])))
        keys.append(key | ({} if central else {heading(name, "at"): value for name, value in held.items()}))
    names, contrasts = np.array(labels * len(keys), object).reshape(-1, 2).T
    table = {"term": names, "contrast": contrasts}
    table |= {name: np.repeat([key[name] for key in keys], len(labels)) for name in keys[0]}
    whitened = np.hstack(gradients)
    df = t_df(estimate, whitened)
    table |= estimate_columns(np.concatenate(estimates), np.concatenate(errors), df, alpha)
    notes = _notes(estimate, wanted, steps, absorbed, central, undetermined=np.isnan(table["estimate"]).any())
    if rests_on_effects:
        notes.append(NO_ERRORS)
        if estimate.provenance.dropped.get("separated") and not (central or logged):
            notes.append("Separated rows count in the averages, with effects of zero.")
    if unbounded:
        notes.append(NOT_POSITIVE if logged else UNBOUNDED)
    if variables is None and (skipped := [name for name in spec.variables if name not in wanted]):
        notes.append(f"Factors and 0/1 variables have no elasticity: {', '.join(skipped)}.")
    table = with_classes(estimate, table, at) if estimate.model.classes else table
    what = SLOPES[slope][1]
    title = f"{what.capitalize()} at the means" if central else f"Average {what}"
    return Testable(
        table, title, notes, Origin(estimate, alpha, _row_names(estimate, table, wanted, steps), whitened)
    )


def _notes(
    estimate: Estimate,
    wanted: list[str],
    steps: Mapping[str, Any],
    absorbed: list[str],
    central: bool,
    undetermined: Any,
) -> list[str]:
    notes = [
        f"{name} enters through a step, which a derivative leaves out; make the step a variable of its own."
        for name in wanted
        if name in estimate.spec.stepped and name not in steps
    ]
    if undetermined and estimate.collinear:
        notes.append(
            "NaN: the data does not identify the effect, because a column that it needs is collinear."
        )
    if absorbed:
        notes.append(f"NaN: the fixed effects take up part of the effect of {', '.join(absorbed)}.")
    if offset := estimate.method.offset_of(estimate.spec):
        notes.append(f"The offset, {offset}, is held {'at its mean' if central else 'as it is'}.")
    return notes


def _wanted(estimate: Estimate, variables: Any, steps: Mapping[str, Any], slope: str) -> list[str]:
    """The variables whose effects are asked for. Only a continuous one has an elasticity."""
    if slope != "dydx":
        estimate.refuse_classes("an elasticity")
    if variables is None:
        return [name for name in estimate.spec.variables if slope == "dydx" or name not in steps]
    wanted = [variables] if isinstance(variables, str) else list(variables)
    for name in wanted:
        _require(estimate, name, "variables")
        if slope != "dydx" and name in steps:
            raise DataError(
                f'{name!r} is a factor or a 0/1 variable, so it has no elasticity; use slope="dydx"'
            )
    return wanted


def _row_names(
    estimate: Estimate, table: Mapping[str, np.ndarray], wanted: list[str], steps: Mapping[str, Any]
) -> np.ndarray:
    """As the coefficients are named, such as educ and g[b], followed by whatever else tells the rows apart."""
    names = []
    for name in wanted:
        factor = estimate.spec.variables[name] is not None
        names += [f"{name}[{level_name(level)}]" for level in steps[name][1:]] if factor else [name]
    each, keys = len(estimate.choices.classes) if estimate.model.classes else 1, table.keys() - OWN_COLUMNS
    if not keys:
        return objects(names)
    settings = {key: list(map(plain, column)) for key, column in table.items() if key in keys}
    return objects(
        [
            names[i // each % len(names)] + setting_name({key: values[i] for key, values in settings.items()})
            for i in range(len(table["term"]))
        ]
    )


def _with_effects(estimate: Estimate, whole: Population, central: bool) -> Population:
    """The effects join the offset. No finite change moves the mean of a separated row, so its effects are zero."""
    offset, absorbed = offset_with_effects(estimate), estimate.absorbed
    assert offset is not None
    assert absorbed is not None
    assert isinstance(absorbed.source, Solved)
    if central or not len(separated := absorbed.source.separated):
        return whole._replace(offset=offset)
    offset[separated] = VANISHED
    return whole._replace(offset=offset, rows=np.union1d(estimate.training.observed, separated))


def averaging_weights(estimate: Estimate) -> np.ndarray | None:
    """Each input row's weight in an average. Least squares' precisions only leave out the rows of weight 0."""
    sample = estimate.training.sample
    if sample.weights is None or not estimate.model.least_squares:
        return sample.total_weights
    return sample.weights > 0 if sample.counts is None else sample.counts * (sample.weights > 0)


def _is_flat(change: Change) -> bool:
    return change.plain is None and not change.discrete and not change.entries


def _require(estimate: Estimate, name: str, keyword: str) -> None:
    if name not in estimate.spec.variables:
        hint = suggest(str(name), estimate.spec.variables)
        raise DataError(f"{keyword}= names {name!r}, which the model does not use; {hint}")


def heading(name: str, keyword: str) -> str:
    """A variable's column in a table, which must not be one of the table's own."""
    return f"{keyword}_{name}" if name in OWN_COLUMNS else name


def _discrete_steps(estimate: Estimate, whole: Population) -> dict[str, tuple[Any, ...]]:
    """The values of each factor and of each variable that is only ever 0 or 1, the base first."""
    variables, sample = estimate.spec.variables, estimate.training.sample
    steps = {name: levels for name, levels in variables.items() if levels is not None}
    names = [name for name in variables if name not in steps]
    blocks = sample.blocks
    if estimate.spec.formula is not None:
        columns = sample.columns
        blocks = [numeric(columns[name], name) for name in names]
    found = indicators(whole._replace(blocks=blocks).design(), whole.threads)
    return steps | {names[j]: (0, 1) for j in found}


def _contrasts(values: tuple[Any, ...] | None, slope: str) -> list[str]:
    if values is None:
        return [SLOPES[slope][0]]
    return [f"{level_name(value)} - {level_name(values[0])}" for value in values[1:]]


def _change(
    estimate: Estimate,
    columns: Mapping[str, Column] | None,
    nrows: int,
    name: str,
    values: tuple[Any, ...] | None,
    slope: str,
) -> Change:
    spec = estimate.spec
    if values is None and name in spec.plain and slope == "dydx":
        return Change([], 1, spec.plain[name])
    columns = estimate.training.sample.columns if columns is None and spec.formula else columns or {}
    if values is None:
        change = Change(spec.derivative(columns, nrows, name), 1)
        return times(change, numeric(columns[name], name)) if slope.endswith("ex") else change
    return Change(spec.scenarios(columns, nrows, name, values), len(values), None, spec.columns_of(name))


def _settings(estimate: Estimate, at: Any) -> list[dict[str, Any]]:
    variables = estimate.spec.variables
    if at is None:
        return [{}]
    if isinstance(at, str) and at == "mean":
        return [{name: "mean" for name, levels in variables.items() if levels is None}]
    if not isinstance(at, Mapping):
        raise ValueError(f'at must be "mean" or a dict such as {{"exper": [5, 10]}}, not {at!r}')
    grid = {name: [values] if is_scalar(values) else list(values) for name, values in at.items()}
    for name, values in grid.items():
        _require(estimate, name, "at")
        numbers = [
            value for value in values if variables[name] is None and not _is_mean(estimate, name, value)
        ]
        if not values or not all(
            isinstance(v, int | float | np.number | np.bool_) and math.isfinite(v) for v in numbers
        ):
            raise DataError(f"at[{name!r}] must hold finite numbers, or a factor's levels, not {at[name]!r}")
    if (count := math.prod(map(len, grid.values()))) > MAX_SETTINGS:
        raise DataError(f"at= makes {count:,} combinations; the limit is {MAX_SETTINGS:,}")
    return [dict(zip(grid, values, strict=True)) for values in itertools.product(*grid.values())]


def _is_mean(estimate: Estimate, name: str, value: Any) -> bool:
    return isinstance(value, str) and value == "mean" and estimate.spec.variables[name] is None


def _mean(name: str, columns: Mapping[str, Column], group: Population) -> float:
    design = group._replace(blocks=[numeric(columns[name], name)]).design()
    return float(column_means(design, None, group.threads)[1])


def _groups(estimate: Estimate, by: Any, whole: Population) -> Iterator[tuple[dict[str, Any], Population]]:
    if by is None:
        yield {}, whole
        return
    observed = np.arange(whole.nrows) if whole.rows is None else whole.rows
    observed = observed if whole.weights is None else observed[whole.weights[observed] > 0]
    codes, keys = joint_codes(
        [_labels(estimate.training.sample, way, observed) for way in listed_columns(by)]
    )
    groups = group_rows(codes, keys, None)
    if (count := len(groups.offsets) - 1) > MAX_SETTINGS:
        raise DataError(f"by= makes {count:,} groups; the limit is {MAX_SETTINGS:,}")
    for i in range(count):
        key = {heading(name, "by"): levels[i] for name, levels in keys.items()}
        yield key, whole._replace(rows=observed[groups.rows_of(i)])


def _labels(sample: Sample, by: Any, observed: np.ndarray) -> Labels:
    if isinstance(by, str) and by in sample.columns:
        column, name = sample.columns[by], by
    else:
        frame = sample.unchanged_frame() if isinstance(by, str) else Frame()
        frame.nrows, frame.index = sample.nrows, sample.index
        column, name = frame.argument(by, "by")
    labels = factorize(column, name)
    labels = compact(Labels(labels.codes[observed], labels.levels, name))
    if labels.codes.min() < 0:
        raise DataError(f"the by label {name!r} is missing in row {observed[labels.codes.argmin()]}")
    return labels
