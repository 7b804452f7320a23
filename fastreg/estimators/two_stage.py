"""From least squares on the joint columns, which has settled the rows and the effects, to two stages."""

from dataclasses import replace

import numpy as np

from fastreg.core.errors import DataError
from fastreg.core.status import Status
from fastreg.data.training import Source, Training
from fastreg.estimators.collinearity import warn_of_omissions
from fastreg.estimators.estimate import Estimate
from fastreg.estimators.fixed_effects import Solved
from fastreg.estimators.instrumented import Instruments, check_identified, structural_rows
from fastreg.estimators.null_space import NullSpace
from fastreg.estimators.stages import Stages


def two_stage(joint: Estimate, stages: Stages, source: Source, warn: bool = True) -> Estimate:
    """The estimate with classical errors. `source` has the joint rows, and `warn` is for collinear columns."""
    check_identified(stages, warn)
    absorbed, instruments = joint.absorbed, stages.first[0].stats["rank"]
    if joint.nobs <= instruments + (absorbed.rank if absorbed else 0):
        raise DataError(
            f"the first stage has as many coefficients as there are rows ({joint.nobs:g}), so it fits the "
            "endogenous regressors exactly; add rows or drop instruments"
        )
    solution, rows = stages.solution, None
    if isinstance(source, Training):
        rows = structural_rows(source, stages)
        if absorbed and source.centres and isinstance(absorbed.source, Solved):
            estimates = np.einsum("gj,j->g", source.centres.table, stages.residual[0, 0, 1:])
            absorbed = replace(absorbed, source=absorbed.source._replace(estimates=estimates))
    estimate = joint._replace(spec=stages.spec.structural, solution=solution, rows=rows, absorbed=absorbed)
    estimate = estimate._replace(instruments=Instruments(stages, source))
    if solution.status == Status.COLLINEAR:
        regressors = stages.moments.select(np.subtract(stages.structural[1:-1], 1))
        null_space = NullSpace.of_moments(regressors, stages.ordinary)
        if null_space is not None and rows is not None and rows.centres is not None:
            null_space = null_space.with_effects(rows.centres.table, rows.centres.sizes)
        estimate = estimate._replace(null_space=null_space)
    if warn:
        warn_of_omissions(estimate)
    return estimate
