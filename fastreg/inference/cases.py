"""The cases that `at=` and `by=` ask for: settings of the variables, and groups of rows."""

import itertools
import math
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from fastreg.core.errors import DataError, suggest
from fastreg.data.sample import Sample
from fastreg.estimators.estimate import Estimate
from fastreg.frames.columns import Column, numeric
from fastreg.frames.factors import Labels, compact, factorize
from fastreg.frames.frame import Frame, is_scalar, listed_columns
from fastreg.frames.keys import group_rows, joint_codes
from fastreg.inference.changes import Population
from fastreg.kernels.scores.effects import column_means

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


def require_variable(estimate: Estimate, name: str, keyword: str) -> None:
    """Refuse a name that the model does not use."""
    if name not in estimate.spec.variables:
        hint = suggest(str(name), estimate.spec.variables)
        raise DataError(f"{keyword}= names {name!r}, which the model does not use; {hint}")


def heading(name: str, keyword: str) -> str:
    """A variable's column in a table, which must not be one of the table's own."""
    return f"{keyword}_{name}" if name in OWN_COLUMNS else name


def settings_of(estimate: Estimate, at: Any) -> list[dict[str, Any]]:
    """Every combination of the values in `at`."""
    variables = estimate.spec.variables
    if at is None:
        return [{}]
    if isinstance(at, str) and at == "mean":
        return [{name: "mean" for name, levels in variables.items() if levels is None}]
    if not isinstance(at, Mapping):
        raise ValueError(f'at must be "mean" or a dict such as {{"exper": [5, 10]}}, not {at!r}')
    grid = {name: [values] if is_scalar(values) else list(values) for name, values in at.items()}
    for name, values in grid.items():
        require_variable(estimate, name, "at")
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


def groups_of(estimate: Estimate, by: Any, whole: Population) -> Iterator[tuple[dict[str, Any], Population]]:
    """Each group's key and rows."""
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


def held_values(estimate: Estimate, setting: Mapping[str, Any], group: Population) -> dict[str, Any]:
    """A setting, with the group's own mean wherever it says "mean"."""
    columns = estimate.training.sample.columns if setting else {}
    return {
        name: _mean(name, columns, group) if _is_mean(estimate, name, value) else value
        for name, value in setting.items()
    }
