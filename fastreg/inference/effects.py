"""Marginal effects: which changes to imagine, on which rows. `changes` computes each with its gradient."""

import itertools
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from fastreg.core.errors import DataError
from fastreg.estimators.collinearity import null_space_of
from fastreg.estimators.estimate import Estimate
from fastreg.estimators.fixed_effects import Solved
from fastreg.estimators.null_space import NullSpace
from fastreg.formula.spec import override
from fastreg.frames.columns import Column, numeric
from fastreg.frames.factors import objects
from fastreg.frames.levels import level_name, plain
from fastreg.inference.absorption import absorbed_variables, offset_with_effects
from fastreg.inference.cases import (
    MAX_SETTINGS,
    OWN_COLUMNS,
    groups_of,
    heading,
    held_values,
    require_variable,
    settings_of,
)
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
from fastreg.kernels.scores.effects import indicators

NO_ERRORS = (
    "No standard errors: they would leave out the uncertainty of the fixed effects. "
    "For errors, write the factor as C(...) among the terms."
)
UNBOUNDED = "NaN: a derivative is not finite in some row, as that of sqrt is at 0."
NOT_POSITIVE = "NaN: in some row the fitted mean is not positive, or a derivative is not finite."
# At this η, the mean and its slope are zero under every link that can separate.
VANISHED = -1e4


class _Question(NamedTuple):
    """Which effects are asked for. It is the same for every group and setting."""

    wanted: list[str]
    steps: Mapping[str, tuple[Any, ...]]  # the values of the discrete variables
    slope: str
    central: bool  # at the means, and not averaged
    curved: bool  # the effect of a column varies with η
    absorbed: list[str]  # the variables of which fixed effects take up a part
    null_space: NullSpace | None

    @property
    def logged(self) -> bool:
        """Whether the effects are on the logarithm of the mean."""
        return self.slope.startswith("ey")


class _Case(NamedTuple):
    """The effects in one group, at one setting."""

    key: dict[str, Any]
    effects: np.ndarray
    errors: np.ndarray
    whitened: np.ndarray  # a gradient in each column
    unbounded: bool  # some derivative is not finite


@np.errstate(invalid="ignore")  # An infinite derivative gets a note.
@steady
def marginal_effects(
    estimate: Estimate, at: Any, by: Any, alpha: float, variables: Any, slope: str = "dydx"
) -> Testable:
    """See `Fit.marginal_effects`."""
    check_alpha(alpha)
    if slope not in SLOPES:
        raise ValueError(f"slope must be one of {', '.join(map(repr, SLOPES))}, not {slope!r}")
    rows, spec = estimate.checked_training(), estimate.spec
    sample, weights = rows.sample, averaging_weights(estimate)
    whole = Population(sample.blocks, sample.nrows, weights, sample.rows, rows.threads, sample.offset)
    reads_columns = at is not None or slope != "dydx" or len(spec.plain) < len(spec.variables)
    columns = sample.unchanged_columns() if reads_columns else None
    question = _question(estimate, whole, variables, slope, central=isinstance(at, str))
    if _rests_on_effects(estimate, question):
        whole = _with_effects(estimate, whole, question.central or question.logged)
    settings, groups = settings_of(estimate, at), list(groups_of(estimate, by, whole))
    if (count := len(settings) * len(groups)) > MAX_SETTINGS:
        raise DataError(f"at= and by= make {count:,} cases; the limit is {MAX_SETTINGS:,}")
    labels = _terms_and_contrasts(estimate, question)
    cases = [
        _case(estimate, question, labels, columns, key, group, setting)
        for (key, group), setting in itertools.product(groups, settings)
    ]
    whitened = np.hstack([case.whitened for case in cases])
    table = _columns(cases, labels, t_df(estimate, whitened), alpha)
    notes = _notes(estimate, question, cases)
    if variables is None and (skipped := [name for name in spec.variables if name not in question.wanted]):
        notes.append(f"Factors and 0/1 variables have no elasticity: {', '.join(skipped)}.")
    table = with_classes(estimate, table, at) if estimate.model.classes else table
    what = SLOPES[slope][1]
    title = f"{what.capitalize()} at the means" if question.central else f"Average {what}"
    names = _row_names(estimate, table, question.wanted, question.steps)
    return Testable(table, title, notes, Origin(estimate, alpha, names, whitened))


def _question(estimate: Estimate, whole: Population, variables: Any, slope: str, central: bool) -> _Question:
    steps = _discrete_steps(estimate, whole)
    wanted = _wanted(estimate, variables, steps, slope)
    curved = estimate.model.family.link != ("log" if slope.startswith("ey") else "identity")
    absorbed = absorbed_variables(estimate, wanted)
    return _Question(wanted, steps, slope, central, curved, absorbed, null_space_of(estimate))


def _rests_on_effects(estimate: Estimate, question: _Question) -> bool:
    return question.curved and estimate.absorbed is not None


def _outcomes(estimate: Estimate) -> int:
    """How many means a change moves."""
    return len(estimate.choices.classes) if estimate.model.classes else 1


def _terms_and_contrasts(estimate: Estimate, question: _Question) -> list[tuple[str, str]]:
    return [
        (name, contrast)
        for name in question.wanted
        for contrast in _contrasts(question.steps.get(name), question.slope)
        for _ in range(_outcomes(estimate))
    ]


def _case(
    estimate: Estimate,
    question: _Question,
    labels: list[tuple[str, str]],
    columns: Mapping[str, Column] | None,
    key: dict[str, Any],
    group: Population,
    setting: Mapping[str, Any],
) -> _Case:
    sample = estimate.training.sample
    held = held_values(estimate, setting, group)
    if columns and held:
        columns = override(columns, sample.nrows, held)
        group = group._replace(blocks=estimate.spec.blocks(columns, sample.nrows))
    if held and not finite_rows(group.design(), group.threads).all():
        raise DataError(f"the formula is undefined at {held}")
    changes = [
        _change(estimate, columns, sample.nrows, name, question.steps.get(name), question.slope)
        for name in question.wanted
    ]
    effects, gradients, determined = _effects(estimate, question, group, changes)
    # The derivative of a step is zero wherever it exists, which says nothing of the step.
    sizes = [change.neffects * _outcomes(estimate) for change in changes]
    absent = np.repeat([_is_flat(change) for change in changes], sizes).astype(bool)
    absent |= np.array([name in question.absorbed for name, _ in labels], bool)
    absent |= np.logical_not(determined) | ~np.isfinite(effects)
    whitened = estimate.solution.root @ gradients.T
    errors = np.where(absent | _rests_on_effects(estimate, question), np.nan, std_errors(estimate, whitened))
    if not question.central:
        key = key | {heading(name, "at"): value for name, value in held.items()}
    return _Case(key, np.where(absent, np.nan, effects), errors, whitened, not np.isfinite(effects).all())


def _effects(
    estimate: Estimate, question: _Question, group: Population, changes: list[Change]
) -> tuple[np.ndarray, np.ndarray, Any]:
    """The effects, their gradients, and whether the data determines each."""
    if estimate.model.classes:
        return class_effects(estimate, group, changes, question.central)
    if question.logged:
        effects, gradients = of_log_mean(estimate, group, changes, question.central)
    elif question.curved and not question.central:
        effects, gradients = averaged(estimate, group, changes)
    else:
        effects, gradients = at_centre(estimate, group, changes)
    null_space = question.null_space
    return effects, gradients, null_space is None or null_space.determines(gradients, estimate.solution.shift)


def _columns(
    cases: list[_Case], labels: list[tuple[str, str]], df: Any, alpha: float
) -> dict[str, np.ndarray]:
    names, contrasts = np.array(labels * len(cases), object).reshape(-1, 2).T
    keys = {name: np.repeat([case.key[name] for case in cases], len(labels)) for name in cases[0].key}
    effects = np.concatenate([case.effects for case in cases])
    errors = np.concatenate([case.errors for case in cases])
    return {"term": names, "contrast": contrasts} | keys | estimate_columns(effects, errors, df, alpha)


def _notes(estimate: Estimate, question: _Question, cases: list[_Case]) -> list[str]:
    notes = [
        f"{name} enters through a step, which a derivative leaves out; make the step a variable of its own."
        for name in question.wanted
        if name in estimate.spec.stepped and name not in question.steps
    ]
    if estimate.collinear and any(np.isnan(case.effects).any() for case in cases):
        notes.append(
            "NaN: the data does not identify the effect, because a column that it needs is collinear."
        )
    if question.absorbed:
        notes.append(f"NaN: the fixed effects take up part of the effect of {', '.join(question.absorbed)}.")
    if offset := estimate.method.offset_of(estimate.spec):
        notes.append(f"The offset, {offset}, is held {'at its mean' if question.central else 'as it is'}.")
    if _rests_on_effects(estimate, question):
        notes.append(NO_ERRORS)
        if estimate.provenance.dropped.get("separated") and not (question.central or question.logged):
            notes.append("Separated rows count in the averages, with effects of zero.")
    if any(case.unbounded for case in cases):
        notes.append(NOT_POSITIVE if question.logged else UNBOUNDED)
    return notes


def _wanted(estimate: Estimate, variables: Any, steps: Mapping[str, Any], slope: str) -> list[str]:
    """The variables whose effects are asked for. Only a continuous one has an elasticity."""
    if slope != "dydx":
        estimate.refuse_classes("an elasticity")
    if variables is None:
        return [name for name in estimate.spec.variables if slope == "dydx" or name not in steps]
    wanted = [variables] if isinstance(variables, str) else list(variables)
    for name in wanted:
        require_variable(estimate, name, "variables")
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
    each, keys = _outcomes(estimate), table.keys() - OWN_COLUMNS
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
