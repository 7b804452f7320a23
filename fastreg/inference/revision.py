"""The same estimate under another covariance."""

from dataclasses import replace
from typing import Any

import numpy as np

from fastreg.core.errors import DataError
from fastreg.data.sample import CLUSTER_KEYS
from fastreg.data.training import Training
from fastreg.estimators.covariance import FEW_CLUSTERS
from fastreg.estimators.estimate import Estimate
from fastreg.estimators.maximum import classical_covariance
from fastreg.estimators.options import Options
from fastreg.frames.factors import Labels, compact, factorize
from fastreg.frames.screening import first_row
from fastreg.inference.auxiliary import with_joint_rows
from fastreg.inference.sandwich import with_covariance


def with_vcov(estimate: Estimate, vcov: Any, cluster: Any, lags: Any, unit: Any, time: Any) -> Estimate:
    """See `Fit.with_vcov`."""
    if estimate.model.averaged:
        raise DataError(
            "a Fama-MacBeth fit has errors of its own; for Newey and West's, pass lags= to fama_macbeth"
        )
    known = estimate.training.sample.labels if estimate.has_rows else {}
    inherited: tuple[str, ...] = ()
    if cluster is None and "cluster" in known and str(vcov).upper() in FEW_CLUSTERS:
        cluster, inherited = known["cluster"].name, CLUSTER_KEYS
    if time is None and "time" in known:
        time, inherited = known["time"].name, (*inherited, "time", *(["unit"] if unit is None else []))
    options = Options(estimate.model, vcov=vcov, cluster=cluster, lags=lags, unit=unit, time=time)
    chosen = options.method().suited_to(estimate.provenance.weighting)
    method = estimate.method._replace(vcov=chosen.vcov, lags=chosen.lags, provisional=chosen.provisional)
    estimate = estimate._replace(method=method, covariance=classical_covariance(estimate.solution))
    if not (estimate.has_rows or method.robust):
        instruments = estimate.instruments and replace(estimate.instruments, covariances={})
        return estimate._replace(instruments=instruments)
    roles = options.roles() | {key: known[key] for key in inherited if key in known}
    rows = _relabelled(estimate.checked_training(), roles)
    estimate = estimate._replace(rows=rows)
    if method.robust:
        return with_covariance(estimate, rows)
    return estimate if estimate.instruments is None else with_joint_rows(estimate, rows)


def _relabelled(rows: Training, roles: dict[str, Any]) -> Training:
    sample = rows.sample
    labels = {key: own for key, own in sample.labels.items() if key not in (*CLUSTER_KEYS, "unit", "time")}
    labels |= {
        key: given if isinstance(given, Labels) else _read(rows, given, key) for key, given in roles.items()
    }
    return Training(replace(sample, labels=labels), rows.threads, rows.centres)


def _read(rows: Training, given: Any, keyword: str) -> Labels:
    """A column of labels, with only those that the observations have."""
    sample = rows.sample
    frame = sample.unchanged_frame()
    frame.nrows, frame.index = sample.nrows, sample.index
    column, name = frame.argument(given, keyword)
    labels = factorize(column, name)._replace(name=name)
    observed = np.zeros(sample.nrows, bool)
    observed[rows.observed] = True
    if (row := first_row(labels.codes < 0, observed)) is not None:
        raise DataError(
            f"the {keyword} label {name!r} is missing in row {row}, which was fitted; "
            "pass it to the fitting function, which can drop such rows"
        )
    return compact(labels, observed)
