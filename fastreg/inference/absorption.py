"""What absorbed effects add to leverages, to the variances of predictions and to the count of parameters."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from fastreg.data.centres import Centres, Layer, combine
from fastreg.data.effects import effect_key
from fastreg.data.sample import CLUSTER_KEYS
from fastreg.estimators.absorbed import absorb
from fastreg.estimators.estimate import Estimate
from fastreg.estimators.fixed_effects import Solved
from fastreg.estimators.projection import Factor, Projection
from fastreg.formula.arrays import array_spec
from fastreg.formula.effects import columns_of
from fastreg.frames.factors import Labels
from fastreg.inference.residuals import information_weights
from fastreg.kernels.data import grouping
from fastreg.kernels.data.designs import Design
from fastreg.kernels.estimates.residuals import rowwise

# The effects fit a row exactly if they leave it less than this of its leverage. The inverse loses some digits.
FITTED_EXACTLY = 1e-9


def solved_projection(estimate: Estimate) -> Projection:
    """The effects' columns in the fit's input rows, and the rows that determine them."""
    estimate.training  # noqa: B018, which refuses a fit that has no rows
    assert estimate.absorbed is not None
    assert isinstance(estimate.absorbed.source, Solved)
    return estimate.absorbed.source.projection


def effect_variances(estimate: Estimate, weights: np.ndarray | None) -> np.ndarray:
    """dᵀ(DᵀWD)⁻d for the effects' columns d in each row in use, which have these weights."""
    rows = estimate.training
    by_input = None if weights is None else rows.aligned(weights)
    return Projection(
        solved_projection(estimate).factors, rows.sample.rows, by_input, rows.threads
    ).variances()


def shared_variances(estimate: Estimate) -> np.ndarray:
    """`effect_variances`, but 0 in rows that the effects fit exactly, which have no part in the slopes."""
    weights = information_weights(estimate)
    variances, each = effect_variances(estimate, weights), information_weights(estimate, each=True)
    variances[variances * (1 if each is None else each) > 1 - FITTED_EXACTLY] = 0
    return variances


def new_variances(estimate: Estimate, factors: Sequence[Factor]) -> np.ndarray:
    """dᵀ(DᵀWD)⁻d for new rows, which is what they would have as rows of weight 0."""
    whole, rows = solved_projection(estimate), estimate.training
    joined = [
        tuple(_joined(old.on(whole.rows), new) for old, new in zip(*pair, strict=True))
        for pair in zip(whole.factors, factors, strict=True)
    ]
    weights, given = np.zeros(len(joined[0][0].codes)), _input_weights(estimate)
    count = len(weights) - len(factors[0][0].codes)
    weights[:count] = 1 if given is None else given if whole.rows is None else given[whole.rows]
    return Projection(joined, None, weights, rows.threads).variances()[count:]


def _input_weights(estimate: Estimate) -> np.ndarray | None:
    """Each input row's weight in the information matrix. Singletons have theirs too."""
    sample, solution = estimate.training.sample, estimate.solution
    if estimate.model.least_squares:
        return sample.total_weights
    design = Design(sample.blocks, sample.nrows, intercept=False, offset=offset_with_effects(estimate))
    eta, expected = rowwise(design, solution, "linear")[0], estimate.method.information == "expected"
    return solution.family.derivatives(eta, sample.response, sample.total_weights, expected)[1]


def offset_with_effects(estimate: Estimate) -> np.ndarray | None:
    """What each input row's linear predictor adds to the regressors' part."""
    offset = estimate.training.sample.offset
    if estimate.absorbed is None or not isinstance(estimate.absorbed.source, Solved):
        return offset
    effects = effects_by_row(estimate)
    return effects if offset is None else effects + offset


def effects_by_row(estimate: Estimate) -> np.ndarray:
    """The sum of each input row's effects."""
    projection = solved_projection(estimate)
    assert estimate.absorbed is not None
    assert isinstance(estimate.absorbed.source, Solved)
    return combine(projection.layers, estimate.absorbed.source.estimates)


def _joined(old: Layer, new: Layer) -> Layer:
    """A row with a missing label or value gets some other, as its prediction is NaN anyway."""
    codes = np.concatenate([old.codes, np.maximum(new.codes, 0)])
    if old.values is None or new.values is None:
        return Layer(codes, old.nlevels)
    return Layer(
        codes, old.nlevels, np.concatenate([old.values, np.where(np.abs(new.values) < 1e150, new.values, 0)])
    )


def centres_in(estimate: Estimate, factors: Sequence[Factor]) -> Centres:
    """The fit's centres, for other rows."""
    centres = estimate.training.centres
    assert centres is not None
    return centres._replace(layers=Projection(factors, None, None, None).layers)


def absorbed_variables(estimate: Estimate, names: Sequence[str]) -> list[str]:
    """The variables that cannot change while the effects stay as they are: those that the effects read, and those
    in their span, such as a worker's sex or age. One that is a column by itself is then simply collinear."""
    if estimate.absorbed is None:
        return []
    read, rows = columns_of(estimate.absorbed.effects), estimate.training

    def in_span(name: str) -> bool:
        column = rows.sample.columns[name]
        if isinstance(
            column, Labels
        ):  # A random function of the levels is in the span only if every dummy is.
            column = np.random.default_rng(0).random(len(column.levels))[column.codes]
        # A value that ifelse() never reads may be missing.
        alone = replace(rows.sample, spec=array_spec(1, False), blocks=[np.nan_to_num(column)], sources=None)
        return bool(np.isnan(absorb(alone, rows.threads, False)[1].params[0]))

    return [name for name in names if name in read or (name not in estimate.spec.plain and in_span(name))]


def clustered_parameters(estimate: Estimate) -> int:
    """K as fixest counts it under clustering: the slopes, one constant, and the levels less one of each factor
    that is nested in no way of clustering. Varying slopes always count."""
    absorbed = estimate.absorbed
    if absorbed is None:
        return estimate.rank
    nested = _nested_factors(estimate) if absorbed.nested is None else absorbed.nested
    count = estimate.rank - absorbed.rank + 1
    for effect, nlevels, within in zip(absorbed.effects, absorbed.nlevels, nested, strict=True):
        count += (0 if within else nlevels - 1) + nlevels * len(effect.slopes)
    # This ignores unconnected groups and nested factors, so it can pass the number of rows.
    return count if count < estimate.nobs else estimate.rank


def _nested_factors(estimate: Estimate) -> list[bool]:
    """Whether each absorbed factor lies within some way of clustering."""
    assert estimate.absorbed is not None
    rows = estimate.training
    ways = [rows.sample.labels[key] for key in CLUSTER_KEYS if key in rows.sample.labels]
    assert isinstance(estimate.absorbed.source, Solved)
    observed = estimate.absorbed.source.fitted.rows

    def nested(position: int, way: Labels) -> bool:
        codes, levels, _ = rows.sample.labels[effect_key(position)]
        return way.codes is codes or grouping.nested(codes, len(levels), way.codes, observed)

    return [
        any(nested(position, way) for way in ways if len(way.levels) <= nlevels)
        for position, nlevels in enumerate(estimate.absorbed.nlevels)
    ]
