"""CR2 and CR3, which undo the shrinking of each cluster's residuals by its own leverage.

Let Z be a cluster's whitened columns, and e its residuals. Every function of its block ZZᵀ of the hat matrix acts
within the span of Z, so the moments ZᵀZ and Zᵀe are enough (Niccodemi and others, 2020).
"""

from typing import NamedTuple

import numpy as np

from fastreg.core.errors import DataError
from fastreg.data.training import Source
from fastreg.estimators.covariance import Covariance
from fastreg.estimators.estimate import Estimate
from fastreg.inference.cluster_moments import (
    Clustered,
    bands,
    in_clusters,
    own_axes,
    rounding,
    with_nested_columns,
)
from fastreg.inference.clusters import check_scores_remain
from fastreg.inference.steady import pinned

# A CR2 fit keeps matrices for each cluster, from which any test gets its degrees of freedom: up to 1 GB of them.
MAX_KEPT_VALUES = 1 << 27
# A combination of a cluster's columns, each of norm 1, is zero if its sum of squares is below this.
DEPENDENT = 1e-13


class Adjusted(NamedTuple):
    """Arrays indexed by the cluster and then by the fit's whitened axis. `Covariance` describes the last three."""

    scores: np.ndarray
    expectations: np.ndarray
    loadings: np.ndarray
    partners: np.ndarray | None = None


def few_clusters(estimate: Estimate, source: Source) -> Covariance:
    """The covariance that the estimate's method names, "CR2" or "CR3"."""
    kind = estimate.method.vcov
    powers = (0, 1, 2) if kind == "CR2" and estimate.provenance.weighting.weights else (1,)
    clustered = in_clusters(estimate, source, powers, f'vcov="{kind}"')
    count, description = (
        clustered.count,
        f"{kind}, clustered by {clustered.name} ({clustered.count:,} clusters)",
    )
    with pinned():
        if kind == "CR3":
            changes = np.concatenate(
                [_left_out(estimate, clustered, band[:, 0]) for band in bands(clustered, powers)]
            )
            correction = (count - 1) / count
            covariance = Covariance(
                kind, description, changes.T @ changes * correction, count - 1, correction=correction
            )
        else:
            covariance = _bias_reduced(estimate, clustered, powers, description)
    check_scores_remain(estimate, covariance, clustered.name)
    return covariance


def _inverse_power(values: np.ndarray, power: float, floor: float) -> np.ndarray:
    """Eigenvalues of a generalised inverse. What a cluster fits exactly has no residual to restore."""
    return np.where(values > floor, np.maximum(values, floor) ** -power, 0)


def _left_out(estimate: Estimate, clustered: Clustered, moments: np.ndarray) -> np.ndarray:
    """How the whitened coefficients change when each cluster is left out: by −(I − ZᵀWZ)⁻¹·ZᵀWe."""
    m = moments.shape[1]
    rest, scores = np.eye(m) - moments[..., :m], moments[..., m:]
    changes = np.empty_like(scores)
    # The norm bounds the leverages. Most clusters have low ones, and solving is far quicker than decomposing.
    light = np.einsum("gij,gij->g", moments[..., :m], moments[..., :m]) < 0.99
    changes[light] = np.linalg.solve(rest[light], scores[light])
    values, axes = np.linalg.eigh(rest[~light])
    inverses = _inverse_power(values, 1, rounding(clustered.solution))
    changes[~light] = axes @ (inverses[..., None] * (axes.swapaxes(-1, -2) @ scores[~light]))
    return changes[..., 0] @ own_axes(estimate, m)


def _bias_reduced(
    estimate: Estimate, clustered: Clustered, powers: tuple[int, ...], description: str
) -> Covariance:
    k, m, floor = len(estimate.solution.root), len(clustered.solution.root), rounding(clustered.solution)
    if clustered.count * k * (k + 2 * m) > MAX_KEPT_VALUES:
        raise DataError(
            f"CR2 would keep over 1 GB for {clustered.count:,} clusters and {m:,} columns; "
            'use vcov="CR3", or cluster= alone'
        )
    own = own_axes(estimate, m)
    if len(powers) > 1:
        parts = _weighted_bands(clustered, own, floor)
    else:
        parts = [_unweighted(band[:, 0], own, floor) for band in bands(clustered, powers)]
    scores, *arrays = (
        None if column[0] is None else np.concatenate(column) for column in zip(*parts, strict=True)
    )
    expectations, loadings, partners = (
        None if a is None else a.swapaxes(0, 1).reshape(k, -1) for a in arrays
    )
    assert scores is not None
    return Covariance(
        "CR2",
        description,
        scores.T @ scores,
        clustered.count - 1,
        expectations=expectations,
        loadings=loadings,
        partners=partners,
    )


def _unweighted(moments: np.ndarray, own: np.ndarray, floor: float) -> Adjusted:
    """Zᵀ(I − ZZᵀ)^−½·e = (I − ZᵀZ)^−½·Zᵀe."""
    leverages, axes = np.linalg.eigh(moments[..., :-1])
    stretch, ours = _inverse_power(1 - leverages, 0.5, floor)[:, None], own.T @ axes
    return Adjusted(
        (ours * stretch @ (axes.swapaxes(-1, -2) @ moments[..., -1:]))[..., 0],
        ours * (leverages[:, None] * (stretch > 0)) @ ours.swapaxes(-1, -2),
        ours * (leverages[:, None] * stretch) @ axes.swapaxes(-1, -2),
    )


def _weighted_bands(clustered: Clustered, own: np.ndarray, floor: float) -> list[Adjusted]:
    local, shared = 0, slice(None)
    if clustered.nested:
        clustered, local = with_nested_columns(clustered)
        shared, own = slice(local + 1, None), own[1:]  # The unused constant stays before the nested columns.
    # Each cluster needs a sum over them all, so the moments are summed twice unless one band holds them.
    spread = np.zeros((len(own), len(own)))
    for band in bands(clustered, (0, 1, 2)):
        spread += band[:, 2, shared, :-1][..., shared].sum(axis=0)
    again = [band] if len(band) == clustered.count else bands(clustered, (0, 1, 2))
    return [_weighted(_orthonormal_locals(moments, local), spread, own, floor) for moments in again]


def _orthonormal_basis(gram: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For each Gram matrix UᵀU: the B for which UB is orthonormal or zero, and U's coordinates on that basis."""
    norms = np.sqrt(np.einsum("gii->gi", gram))
    scales = _inverse_power(norms, 1, 1e-150)[..., None]
    sizes, axes = np.linalg.eigh(gram * scales * scales.swapaxes(-1, -2))
    inverse_roots = _inverse_power(sizes, 0.5, DEPENDENT)[:, None]
    return axes * scales * inverse_roots, (
        axes * norms[..., None] * (inverse_roots * sizes[:, None])
    ).swapaxes(-1, -2)


def _orthonormal_locals(moments: np.ndarray, local: int) -> np.ndarray:
    """The moments, once each cluster's nested columns are whitened as the others are."""
    if local:
        first = slice(local + 1)
        basis = _orthonormal_basis(moments[:, 1, first, first])[0][:, None]
        moments[:, :, first] = basis.swapaxes(-1, -2) @ moments[:, :, first]
        moments[..., first] = moments[..., first] @ basis
    return moments


def _weighted(moments: np.ndarray, spread: np.ndarray, own: np.ndarray, floor: float) -> Adjusted:
    """As estimatr and clubSandwich have it, the weights say nothing of the errors' variances.

    A cluster's residuals then have the covariance B = I − Z·(WZ)ᵀ − WZ·Zᵀ + Z·Ω·Zᵀ, where Ω = Σ ZᵀW²Z is `spread`.
    That differs from I only in the span of Z and WZ, so all is done in coordinates on that span.
    """
    plain, weighted, squared = (moments[:, power, :, :-1] for power in range(3))
    width, shared = plain.shape[1], slice(plain.shape[1] - len(spread), None)
    basis, coordinates = _orthonormal_basis(np.block([[plain, weighted], [weighted, squared]]))
    Z, WZ = coordinates[..., :width], coordinates[..., width:]
    residuals = basis.swapaxes(-1, -2) @ moments[:, :2, :, -1].reshape(len(moments), -1, 1)
    # B = RRᵀ + Z·(Ω − ZᵀW²Z)·Zᵀ: what the cluster's own errors leave, and what the other clusters' bring.
    remaining = np.eye(2 * width) - Z @ WZ.swapaxes(-1, -2)
    others = Z[..., shared] @ (spread - squared[:, shared, shared]) @ Z[..., shared].swapaxes(-1, -2)
    values, axes = np.linalg.eigh(remaining @ remaining.swapaxes(-1, -2) + others)
    stretch = _inverse_power(values, 0.5, floor)[:, None]
    ours = own.T @ WZ[..., shared].swapaxes(-1, -2) @ axes
    adjusted = ours * stretch @ axes.swapaxes(-1, -2)
    loadings = adjusted @ Z[..., shared]
    # The cluster's own part of p_g is adjusted·R, and the rest is −loadings·(WZ)ᵀ in each other cluster.
    reach = adjusted @ remaining @ WZ[..., shared] + loadings @ squared[:, shared, shared]
    return Adjusted(
        (adjusted @ residuals)[..., 0],
        ours * (stretch > 0) @ ours.swapaxes(-1, -2),
        loadings,
        reach - loadings @ spread / 2,
    )
