"""The single fit of a group that lacks some of a factor's levels."""

from dataclasses import replace

import numpy as np

from fastreg.data.sample import Sample
from fastreg.formula.encoding import FormulaSpec


def with_own_levels(sample: Sample) -> Sample:
    """A group's own sample under the levels that it has. A factor that is left with one keeps the rest too."""
    spec = sample.spec
    if not isinstance(spec, FormulaSpec) or not spec.factors:
        return sample
    levels, keep = dict(spec.levels), np.zeros(sample.nrows, bool)
    keep[slice(None) if sample.rows is None else sample.rows] = True
    observed = keep.copy() if (weights := sample.total_weights) is None else keep & (weights != 0)
    for label, codes in spec.codes(sample.columns, sample.nrows).items():
        has = np.zeros(len(levels[label]) + 1, bool)
        has[codes[observed]] = has[-1] = True  # a missing level is for the fit to refuse
        order = np.argsort(~has[:-1], kind="stable")[: count if (count := has[:-1].sum()) > 1 else None]
        levels[label] = tuple(spec.levels[label][code] for code in order)
        keep &= has[codes]  # a row of weight 0 may have another level
    if levels == spec.levels:
        return sample
    sample = sample.copy_of(np.flatnonzero(keep), sample.ndropped)
    spec = replace(spec, levels=levels)
    return replace(sample, spec=spec, blocks=spec.blocks(sample.columns, sample.nrows))
