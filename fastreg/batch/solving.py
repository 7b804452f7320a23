"""What a batch asks of its kernel, and what the kernel leaves to the code of single fits."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from fastreg.batch.fits import Fits, Terms
from fastreg.core.errors import ConvergenceError, DataError, SeparationError
from fastreg.core.status import Status
from fastreg.data.sample import CLUSTER_KEYS, Sample
from fastreg.data.training import Training, sample_design
from fastreg.estimators.estimate import Estimate
from fastreg.estimators.model import OLS, Method
from fastreg.estimators.separation import drops_separated, is_separated
from fastreg.fitting import fit_sample
from fastreg.formula.arrays import array_spec
from fastreg.frames.screening import NoRowsError
from fastreg.inference.coefficients import bse
from fastreg.inference.distributions import ratio
from fastreg.kernels.data.designs import Design, finite_rows
from fastreg.kernels.drivers import batch
from fastreg.kernels.drivers.results import Results
from fastreg.kernels.drivers.subset_fits import Settings

# The kernel's covariances, by their numbers in src/scores/meat.pxd. It takes clusters and lags apart.
ERRORS = {"classical": 0, "HC0": 1, "HC1": 2, "HC2": 3, "HC3": 4, "cluster": 0, "HAC": 0}
_STATUS_OF = {
    SeparationError: Status.SEPARATED,
    ConvergenceError: Status.NOT_CONVERGED,
    NoRowsError: Status.TOO_FEW_ROWS,
}


def uses_t(method: Method) -> bool:
    """Whether the tests use t, and not the normal distribution."""
    return method.model.least_squares or method.model.family.has_dispersion


def kernel_estimates(method: Method, sample: Sample) -> bool:
    """Whether the kernel can find the coefficients."""
    return method.model.least_squares or "absorb" not in sample.labels


def _kernel_has_errors(method: Method, sample: Sample) -> bool:
    if method.vcov == "HAC":
        return sample.counts is None and "time" not in sample.labels
    return method.vcov in ERRORS and not (method.vcov in ("HC2", "HC3") and "absorb" in sample.labels)


def settings_of(method: Method, sample: Sample, design: Design) -> Settings:
    """As much of the method as the kernel can do. Failing all, least squares finds the collinear columns."""
    labels = sample.labels
    if not kernel_estimates(method, sample):
        method = Method(OLS, singletons=method.singletons)
    elif method.robust and not _kernel_has_errors(method, sample):
        method = method.classical
    return Settings(
        design,
        method.model.family,
        method.information == "expected",
        method.firth,
        ERRORS[method.vcov],
        [labels[key].codes for key in CLUSTER_KEYS if key in labels] if method.vcov == "cluster" else (),
        (-1 if method.lags is None else method.lags) if method.vcov == "HAC" else None,
        labels["absorb"].codes if "absorb" in labels else None,
        method.singletons == "keep",
    )


def completed(method: Method, results: Results, sample: Sample, sample_of: Callable[[int], Sample]) -> Fits:
    """The kernel's results, after single fits have settled what it could not."""
    fits, family = Fits.of(results), method.model.family
    if not kernel_estimates(method, sample):
        likelihoods = np.full((2, len(fits.status)), np.nan)
        fits = fits._replace(deviance=likelihoods[0], parameter=likelihoods[1], terms=None)
        return with_redundant(
            _estimate_singly(method, fits, fits.estimated, sample_of), sample, method.threads
        )
    if method.robust:
        fits = fits._replace(df_inference=fits.df_inference.copy())
        doubtful = fits.estimated
        if results.doubtful is not None:
            doubtful = results.doubtful
        refusals = [_errors_singly(method, fits, i, sample_of(i)) for i in np.flatnonzero(doubtful).tolist()]
        if refusals and all(refusals) and not _kernel_has_errors(method, sample):
            raise DataError(f"no fit has this covariance; in the first, {refusals[0]}")
    if method.model.least_squares or not np.count_nonzero(fits.status):
        return with_redundant(fits, sample, method.threads)
    if drops_separated(family):
        unsettled = (fits.status == Status.SEPARATED) | (fits.status == Status.NOT_CONVERGED)
        fits = _estimate_singly(method, fits, unsettled, sample_of) if unsettled.any() else fits
    elif family.can_separate and not method.firth:
        # The kernel only suspects separation there.
        for i in np.flatnonzero(fits.status == Status.NOT_CONVERGED).tolist():
            if is_separated(Training(sample_of(i), method.threads), family):
                fits.status[i] = Status.SEPARATED
    return with_redundant(fits, sample, method.threads)


def single_estimate(
    method: Method, sample: Sample, kept: np.ndarray | None = None
) -> tuple[Estimate, np.ndarray]:
    """The single fit of a sample's rows in use, and the positions of its columns in the batch.

    It has only the columns of the mask `kept`, or else those that are not all zero, so that the other groups'
    levels cost it nothing.
    """
    rows = np.arange(sample.nrows) if sample.rows is None else sample.rows
    intercept, matrix = sample.spec.intercept, sample_design(sample, rows).dense()
    columns = np.flatnonzero(matrix.any(axis=0) if kept is None else kept)
    own = replace(sample, blocks=[], sources=None).copy_of(rows)
    own.spec, own.blocks = array_spec(len(columns) - intercept, intercept), [matrix[:, columns[intercept:]]]
    return fit_sample(method, own, warn=False).estimate, columns


def _errors_singly(method: Method, fits: Fits, i: int, sample: Sample) -> str:
    """Returns the reason, if the covariance does not exist for these rows."""
    try:
        estimate, columns = single_estimate(method, sample, ~np.isnan(fits.coef[i]))
    except DataError as error:
        fits.errors[i] = np.nan
        return str(error)
    fits.errors[i, columns], fits.df_inference[i] = bse(estimate), estimate.df_inference
    return ""


def _estimate_singly(
    method: Method, fits: Fits, which: np.ndarray, sample_of: Callable[[int], Sample]
) -> Fits:
    """Replace the fits of a mask with single fits, which can drop separated rows and absorb in any family."""
    fits, terms = fits._replace(df_inference=fits.df_inference.copy()), [fits.terms] if fits.terms else []
    for i in np.flatnonzero(which).tolist():
        try:
            estimate, columns = single_estimate(method, sample_of(i))
        except (DataError, SeparationError, ConvergenceError) as error:
            fits.reject(i, _STATUS_OF.get(type(error), Status.INVALID))
            continue
        fits.reject(
            i,
            Status.OK if len(columns) == fits.coef.shape[1] and not estimate.collinear else Status.COLLINEAR,
        )
        stats = estimate.stats
        fits.coef[i, columns], fits.errors[i, columns] = estimate.params, bse(estimate)
        values = {"nobs": estimate.nobs, "df_resid": estimate.df_resid, "df_inference": estimate.df_inference}
        values |= {"loss": -stats["llf"], "rsquared": 1 - ratio(stats["llf"], stats["llnull"])}
        values |= {"deviance": stats["deviance"], "parameter": estimate.solution.family.parameter}
        for name, value in values.items():
            getattr(fits, name)[i] = value
        if estimate.null_space is not None:
            terms.append(_terms_of(estimate, i, columns))
    return fits._replace(terms=Terms.joined(terms))


def _terms_of(estimate: Estimate, i: int, columns: np.ndarray) -> Terms:
    """Each direction of a null space has one left-out column."""
    assert estimate.null_space is not None
    first, absent = int(not estimate.spec.intercept), np.isnan(estimate.params)
    directions, slack = estimate.null_space.directions[:, first:], estimate.null_space.slack[:, first:]
    which, partner = np.nonzero(directions * ~absent)
    own = np.abs(directions * absent).argmax(axis=1)[which]
    weights = -directions[which, partner] / directions[which, own]
    return Terms(np.full(len(which), i), columns[own], columns[partner], weights, slack[which, partner])


def with_redundant(fits: Fits, sample: Sample, threads: int | None) -> Fits:
    """The fits, knowing which columns are collinear in the whole data."""
    if fits.terms is None or not len(suspects := fits.always_dependent()):
        return fits
    columns = replace(sample, response=np.zeros(sample.nrows, bool), offset=None)
    rows = np.flatnonzero(finite_rows(sample_design(columns, sample.rows), threads))
    design = sample_design(columns, rows if sample.rows is None else sample.rows[rows])
    pooled = batch.fit(
        settings_of(Method(OLS, singletons="keep"), sample, design), [0, design.nrows], threads
    )
    if pooled.status[0] != Status.COLLINEAR:
        return fits
    return fits._replace(redundant=tuple(suspects[np.isnan(pooled.params[0, suspects])].tolist()))
