"""From a formula and its frame to a sample."""

import functools
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from fastreg.core.errors import FormulaError
from fastreg.data.effects import named_effects
from fastreg.data.offsets import total_offset
from fastreg.data.roles import NO_ROLES, Coder, Request, Roles, add_roles, read_roles, settled
from fastreg.data.sample import Sample, given_columns, product_of
from fastreg.formula.effects import columns_of
from fastreg.formula.encoding import FormulaSpec
from fastreg.formula.instruments import USAGE
from fastreg.formula.learning import categorical_variables, learn_spec, numeric_spec
from fastreg.formula.parser import Formula, has_dot, parse
from fastreg.formula.shifts import read_shifted
from fastreg.formula.sources import check_streamable, needed_values, require_columns
from fastreg.frames.columns import Column, numeric
from fastreg.frames.factors import Labels
from fastreg.frames.frame import Frame
from fastreg.frames.screening import all_finite, complete_rows, none_infinite, observed_rows, raise_nonfinite
from fastreg.kernels.data.designs import plain_columns


def read_formula(formula: str | FormulaSpec, frame: Frame, request: Request) -> Sample:
    """A spec in place of the text reuses what it has learned."""
    given = None if isinstance(formula, str) else formula
    parsed = _parse(formula, frame, request) if isinstance(formula, str) else formula.parsed
    columns = {name: frame.column(name) for name in parsed.inputs if name not in parsed.shifts}
    roles = read_roles(frame, request, parsed.effects)
    sample, keep = None, None
    if not (given or roles.gapped or request.mode == "penalized"):
        sample = _as_they_stand(parsed, columns, frame.nrows or 0, roles, request)
    if sample is None:
        sample, keep = _encoded(parsed, given, columns, frame, roles, request)
    elif request.settles_gaps:
        keep = _complete(columns, roles, request)
    sample.index, sample.data = frame.index, frame.data
    if roles is NO_ROLES and keep is None and not parsed.offsets:
        return sample
    add_roles(sample, roles)
    if roles.offsets or parsed.offsets:
        assert isinstance(sample.spec, FormulaSpec)
        assert sample.sources is not None
        sample.offset = total_offset(sample.spec.offsets(sample.sources, sample.nrows), roles.offsets)
        sample.offset_inputs = roles.offsets
    return settled(sample, keep, request.mode, roles.gapped)


@functools.lru_cache(maxsize=256)
def bare_spec(parsed: Formula, absorbed: bool) -> tuple[FormulaSpec, tuple[str, ...]] | None:
    """For a formula that only adds up names: its spec if they hold numbers, and the names, the response first."""
    bare = parsed.response and parsed.response.node.op == "name" and not (parsed.shifts or parsed.offsets)
    spec = numeric_spec(parsed, absorbed) if bare and len(parsed.bare) == len(parsed.atoms) else None
    if spec is None or any(len(term) > 1 for term in parsed.terms) or len(spec.plain) != len(parsed.terms):
        return None
    return spec, (parsed.inputs[0], *sorted(spec.plain, key=spec.plain.__getitem__))


def _as_they_stand(
    parsed: Formula, columns: dict[str, Column], nrows: int, roles: Roles, request: Request
) -> Sample | None:
    """The sample, if its columns are the frame's own, so that there is nothing to learn or compute."""
    bare = bare_spec(parsed, "absorb" in roles.labels)
    if bare is None or (found := plain_columns(columns, bare[1])) is None:
        return None
    return Sample(bare[0], found[1:], nrows, found[0], request.missing, roles.labels, sources=columns)


def _encoded(
    parsed: Formula,
    given: FormulaSpec | None,
    columns: dict[str, Column],
    frame: Frame,
    roles: Roles,
    request: Request,
) -> tuple[Sample, np.ndarray | None]:
    """The sample of all rows, and a mask of the complete ones if they had to be found."""
    remembered = _complete_sources(parsed, given, frame, roles.labels, columns, request.coder)
    nrows, absorbed, mode = frame.nrows or 0, "absorb" in roles.labels, request.mode
    learns = categorical_variables(parsed, columns) or (given and given.levels)
    spec = None if learns else numeric_spec(parsed, absorbed)
    needed = needed_values(parsed, columns)
    transformed = [(name, needed[name]) for name in parsed.transformed]
    # A NaN that reaches the columns can be left for the fit's own pass to find.
    can_wait = none_infinite if request.missing == "drop" and parsed.passes_nan_on else all_finite
    keep = None
    if spec is None or request.settles_gaps or roles.gapped or not can_wait(transformed):
        keep = _complete(needed, roles, request)
        if mode != "batch":
            raise_nonfinite(transformed, keep)
    if spec is None:
        weights = product_of(roles.weights, roles.counts)
        observed = observed_rows(keep if keep is None or keep.any() else None, weights)
        spec, columns = learn_spec(parsed, given, columns, nrows, observed, roles.counts, mode, absorbed)
    if mode == "penalized":
        remembered["unpenalized"] = ()
    if remembered:
        spec = replace(spec, **remembered)
    blocks, response = spec.blocks(columns, nrows), spec.response_values(columns, nrows)
    return Sample(spec, blocks, nrows, response, request.missing, roles.labels, sources=columns), keep


def _complete(needed: Mapping[str, Column], roles: Roles, request: Request) -> np.ndarray | None:
    """A mask of the rows that lack none of these columns and no role, or None if that is every row."""
    beside = given_columns(weights=roles.weights, counts=roles.counts, **roles.offsets)
    inputs = [*needed.items(), *roles.named_labels, *roles.effects.slopes.items(), *beside]
    return complete_rows(inputs, request.missing)


def _complete_sources(
    parsed: Formula,
    given: FormulaSpec | None,
    frame: Frame,
    labels: Mapping[str, Labels],
    columns: dict[str, Column],
    coder: Coder | None,
) -> dict[str, Any]:
    """Add the lags to `columns`, and code a response of labels. Returns what the spec must remember."""
    remembered: dict[str, Any] = {}
    if parsed.shifts:
        known = given.panel if given else None
        shifted, remembered["panel"] = read_shifted(
            parsed, frame, labels.get("time"), labels.get("unit"), known
        )
        columns |= shifted
    if parsed.response and parsed.response.node.op == "name":
        name = parsed.response.label
        if coder and isinstance(columns[name], Labels):
            columns[name], remembered["outcomes"] = coder(
                columns[name], name, given.outcomes if given else ()
            )
        numeric(columns[name], name)
    return remembered


def _parse(text: str, frame: Frame, request: Request) -> Formula:
    dot: tuple[str, ...] = ()
    if has_dot(text):
        taken = [value for value in request.roles.values() if isinstance(value, str)]
        dot = tuple(name for name in frame.keys if name not in taken)
        absorbed = columns_of([*parse(text, dot).effects, *named_effects(request.roles.get("absorb"), frame)])
        dot = tuple(name for name in dot if name not in absorbed)
    parsed = parse(text, dot)
    if parsed.endogenous and request.instruments is None:
        raise FormulaError("the formula has instruments, which this model does not take; use fastreg.iv")
    if request.instruments is not None and not parsed.endogenous:
        raise FormulaError(f"the formula names no instruments; give the endogenous terms theirs, {USAGE}")
    if parsed.offsets and not request.offsets:
        raise FormulaError(
            "the formula has an offset, which this model does not take; use fastreg.glm, or for least squares "
            "subtract it from the response, as in I(y - o) ~ x"
        )
    if parsed.response is None and request.mode != "design":
        raise FormulaError(f"the formula {text[:60]!r} has no response; write it as 'y ~ x'")
    if request.mode == "stream":
        check_streamable(parsed)
    require_columns(
        parsed.mentioned + columns_of(parsed.effects) if parsed.effects else parsed.mentioned, frame
    )
    return parsed
