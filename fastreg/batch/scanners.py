"""The two ways to fit a block of candidates: from moments that they share, or each by a whole fit."""

from dataclasses import replace

import numpy as np

from fastreg.batch.scan_result import Outcomes
from fastreg.core.errors import ConvergenceError, DataError, SeparationError
from fastreg.core.status import Status
from fastreg.data.sample import Sample
from fastreg.data.training import Training
from fastreg.estimators.covariance import VCOVS
from fastreg.estimators.model import Method
from fastreg.fitting import fit_sample
from fastreg.formula.arrays import array_spec
from fastreg.inference.profile import profile_of, uses_profile
from fastreg.kernels.data.candidates import Candidates
from fastreg.kernels.data.designs import Design
from fastreg.kernels.drivers import scan_fits
from fastreg.kernels.drivers.scan_moments import Basis
from fastreg.kernels.drivers.scan_steps import NullFit
from fastreg.kernels.estimates.residuals import rowwise
from fastreg.kernels.estimates.solution import Solution
from fastreg.kernels.solvers import ols

# About how many times as long a whole fit takes as a candidate's moments.
WHOLE_FIT_COST = 32


class WholeFits:
    """Fits each candidate as the last column of one response's design."""

    cost = WHOLE_FIT_COST

    def __init__(self, method: Method, sample: Sample) -> None:
        self.method, self.rows = method, Training(sample, method.threads)
        self.null = None if method.model.least_squares else _null_fit(method, self.rows)

    def fit(self, block: Candidates) -> Outcomes:
        outcomes = Outcomes.empty(self.method, len(block), 1)
        self.finish(block, outcomes.of_response(0))
        return outcomes

    def finish(self, block: Candidates, outcomes: Outcomes) -> None:
        """Make the fits that are still to be made."""
        method = self.method
        if len(chosen := np.flatnonzero(outcomes.status == Status.NOT_CONVERGED)):
            settings = method.model.family, method.information == "expected", VCOVS.index(method.vcov)
            found = scan_fits.fit(self.rows.design, block, chosen, self.null, *settings, method.threads)
            outcomes.numbers[:, chosen], outcomes.status[chosen] = found
        for j in chosen[outcomes.status[chosen] == Status.NOT_CONVERGED].tolist():
            self._settle(block.column(j), outcomes, j, firth=False)
        if method.firth:
            outcomes.firth[:] = outcomes.status == Status.SEPARATED
            for j in np.flatnonzero(outcomes.firth).tolist():
                self._settle(block.column(j), outcomes, j, firth=True)

    def _settle(self, candidate: np.ndarray, outcomes: Outcomes, j: int, firth: bool) -> None:
        """Make the single fit, where the kernel is in doubt or Firth's penalty is needed."""
        sample, rows = self.rows.sample, self.rows.rows
        extended = _with_columns(sample, [*sample.blocks, candidate], len(sample.spec.names) + 1)
        extended = replace(extended, rows=rows[~np.isnan(candidate[rows])], removed={})
        try:
            fit = fit_sample(self.method._replace(firth=firth), extended, warn=False)
        except SeparationError:
            outcomes.status[j] = Status.SEPARATED
        except ConvergenceError:
            outcomes.status[j] = Status.NOT_CONVERGED
        except DataError:  # HC2 and HC3 are undefined where a row is fitted exactly.
            outcomes.status[j] = Status.TOO_FEW_ROWS
        else:
            if np.isnan(fit.params[-1]):
                outcomes.status[j] = Status.SEPARATED if fit.dropped["separated"] else Status.COLLINEAR
            else:
                outcomes.numbers[:, j] = fit.params[-1], fit.bse[-1], fit.nobs, fit.df_resid
                outcomes.status[j] = Status.OK
                if uses_profile(fit.estimate):
                    outcomes.profiles[:, j] = profile_of(fit.estimate, len(fit.names) - 1)


class LinearScan:
    """Least squares, for responses that share their rows. What moments cannot settle is fitted whole."""

    def __init__(self, method: Method, samples: list[Sample]) -> None:
        self.method = method
        self.responses = [WholeFits(method, sample) for sample in samples]
        by_moments = not method.robust and samples[0].counts is None
        self.basis = _basis([whole.rows for whole in self.responses]) if by_moments else None
        self.cost = WHOLE_FIT_COST * len(samples) if self.basis is None else len(samples) // 10 + 1

    def fit(self, block: Candidates) -> Outcomes:
        outcomes = Outcomes.empty(self.method, len(block), len(self.responses))
        if self.basis is not None:
            outcomes.numbers[:], outcomes.status[:] = self.basis.scan(block, self.method.threads)
        for j in np.flatnonzero((outcomes.status == Status.NOT_CONVERGED).any(axis=0)).tolist():
            self.responses[j].finish(block, outcomes.of_response(j))
        return outcomes


def needed_part(rows: Training, solution: Solution) -> Sample:
    """The sample without its rows of weight 0, and without the columns that this fit to it left out."""
    sample, kept = rows.sample, ~np.isnan(solution.params)
    if not kept.all():
        # Each whole fit would find them again, in double-double.
        matrix = Design(sample.blocks, sample.nrows, intercept=False).dense()
        sample = _with_columns(
            sample, [np.ascontiguousarray(matrix[:, kept[sample.spec.intercept :]])], kept.sum()
        )
    return sample if len(rows.observed) == rows.design.nrows else replace(sample, rows=rows.observed)


def _with_columns(sample: Sample, blocks: list, count: int) -> Sample:
    """The same rows with other regressors. `count` includes the intercept."""
    intercept = sample.spec.intercept
    return replace(sample, spec=array_spec(int(count) - intercept, intercept), blocks=blocks, sources=None)


def _spread(rows: Training, values: np.ndarray | float) -> np.ndarray:
    """A value for each row in use, as one for each input row, with zeros for the others."""
    spread = np.zeros(rows.sample.nrows)
    spread[slice(None) if rows.sample.rows is None else rows.sample.rows] = values
    return spread


def _whitened(rows: Training, solution: Solution, extra: int) -> np.ndarray:
    """Z·rootᵀ on the input rows, which is orthonormal under the fit's weights, and `extra` columns to fill."""
    directions = solution.root[np.diag(solution.root) != 0]
    sample = rows.sample
    design = Design(sample.blocks, sample.nrows, intercept=sample.spec.intercept, rows=sample.rows)
    columns = np.zeros((len(directions) + extra, sample.nrows))
    for column, direction in zip(columns, directions, strict=False):
        column[:] = _spread(
            rows, rowwise(design, solution.with_coef(direction), "linear", False, rows.threads)[0]
        )
    return columns.T


def _basis(responses: list[Training]) -> Basis | None:
    """Columns that span the covariates, then each response's residuals. None if no response has a fit."""
    first = responses[0]
    fits = (ols.fit(rows.design, rows.threads) for rows in responses if rows.design.nrows)
    if (shared := next((fit for fit in fits if fit.status <= Status.COLLINEAR), None)) is None:
        return None
    values = _whitened(first, shared, len(responses))
    k = values.shape[1] - len(responses)
    for j, rows in enumerate(responses, k):
        values[:, j] = _spread(rows, _residuals(rows))
    scale = _spread(first, 1.0 if first.weights is None else np.sqrt(first.weights))
    return Basis(np.multiply(values, scale[:, None], order="C"), k, scale, bool(shared.stats["centred"]))


def _residuals(rows: Training) -> np.ndarray | float:
    """NaN sends a response to the whole fits, which say what is wrong with it."""
    fit = ols.fit(rows.design, rows.threads)
    if fit.status > Status.COLLINEAR:
        return np.nan
    return rowwise(rows.design, fit, "residual", False, rows.threads)[0] if fit.stats["ssr"] else 0.0


def _null_fit(method: Method, rows: Training) -> NullFit | None:
    """The likelihood fit without a candidate, as the kernel starts from it. None if there is none."""
    solution = method.model.solve(
        rows.design, method._replace(firth=False, information="observed"), rows.threads
    )
    if solution.status != Status.OK:
        return None
    y, weight = _spread(rows, rows.response), _spread(rows, 1.0 if rows.weights is None else rows.weights)
    eta = _spread(rows, rowwise(rows.design, solution, "linear", False, rows.threads)[0])
    whitened = _whitened(rows, solution, 0)
    leverage = solution.family.derivatives(eta, y, weight)[1] * np.square(whitened).sum(axis=1)
    steps = rows.sample.spec.intercept and not solution.stats["precise"]
    # The steps know neither counts nor the expected information, so then they only give whole fits their starts.
    observed = method.information == "observed" or solution.family.is_canonical
    errors = VCOVS.index(method.vcov) if observed and rows.sample.counts is None else None
    return NullFit(solution, y, weight, leverage, np.column_stack([eta, whitened]) if steps else None, errors)
