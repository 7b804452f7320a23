"""A batch as plain JSON data: its keys and its estimates, without the rows. docs/saving.md has the format."""

from typing import Any, NamedTuple

import numpy as np

from fastreg.batch.cells import Cells
from fastreg.batch.fits import Fits, Terms
from fastreg.core.status import Status
from fastreg.estimators.model import Method
from fastreg.formula.encoding import spec_from_dict
from fastreg.formula.spec import Spec
from fastreg.frames.factors import Labels, objects
from fastreg.frames.levels import dump_level, load_level, plain
from fastreg.output.files import dump_array, load_array
from fastreg.output.saving import dump_family, load_model

KINDS = ("groups", "stack", "responses", "windows")
STATISTICS = ("nobs", "df_resid", "df_inference", "loss", "rsquared")


class Content(NamedTuple):
    """All that a batch is without its rows."""

    method: Method
    spec: Spec
    fits: Fits
    keys: dict[str, Any]  # arrays, or for windows `Labels`
    kind: str  # one of KINDS
    cells: Cells | None


def dump_batch(batch: Content) -> dict[str, Any]:
    """Lists keep the order of the keys, which JSON's objects may lose."""
    fits, cells = batch.fits, batch.cells
    return {
        "model": batch.method.model.name,
        "family": dump_family(batch.method.model),
        "vcov": batch.method.vcov,
        "offsets": batch.method.offsets,
        "spec": batch.spec.to_dict(),
        "cut": batch.kind,
        "keys": [{"role": role, **_dump_keys(keys)} for role, keys in batch.keys.items()],
        **{name: dump_array(values) for name, values in fits.arrays.items()},
        "terms": fits.terms and {name: dump_array(values) for name, values in fits.terms._asdict().items()},
        "redundant": fits.redundant,
        "cells": cells and _dump_cells(cells),
    }


def load_batch(saved: dict[str, Any]) -> Content:
    """The inverse of `dump_batch`."""
    spec, count, kind = spec_from_dict(saved["spec"]), len(saved["status"]), KINDS[KINDS.index(saved["cut"])]
    k, model = len(spec.names), load_model(saved)
    arrays: dict[str, Any] = {name: load_array(saved[name], count, k) for name in ("coef", "errors")}
    statistics = STATISTICS if model.least_squares else (*STATISTICS, "deviance", "parameter")
    arrays |= {name: load_array(saved[name], count) for name in statistics}
    fits = Fits(
        **arrays,
        status=_indices(saved["status"], 0, len(Status)).astype(np.int8),
        terms=saved["terms"] and _load_terms(saved["terms"], count, k),
        redundant=tuple(_indices(saved["redundant"], 0, k).tolist()),
    )
    keys = {key["role"]: _load_keys(key) for key in saved["keys"]}
    if kind != "windows" and {len(values) for values in keys.values()} != {count}:
        raise ValueError("the keys and the fits differ in number")
    return Content(
        Method(model, str(saved["vcov"]), offsets=tuple(map(tuple, saved["offsets"]))),
        spec,
        fits,
        keys,
        kind,
        saved["cells"] and _load_cells(saved["cells"], k),
    )


def _indices(values: list[Any], low: int, high: int) -> np.ndarray:
    indices = np.array(values, np.int64).reshape(len(values))
    if len(indices) and not low <= indices.min() <= indices.max() < high:
        raise ValueError(f"an index lies outside [{low}, {high})")
    return indices


def _dump_levels(levels: np.ndarray) -> dict[str, Any]:
    """NumPy's own types come back as they were."""
    kind = levels.dtype.kind
    if kind in "Mm":
        return {"dtype": levels.dtype.name, "levels": levels.astype(np.int64).tolist()}
    dtype = levels.dtype.name if kind in "biuf" else None
    return {"dtype": dtype, "levels": [dump_level(plain(level)) for level in levels]}


def _load_levels(saved: dict[str, Any]) -> np.ndarray:
    levels = list(map(load_level, saved["levels"]))
    if saved["dtype"] is None:
        return objects(levels)
    if np.dtype(saved["dtype"]).kind not in "biufMm":
        raise ValueError(f"keys cannot be of the type {saved['dtype']!r}")
    return np.array(levels, saved["dtype"])


def _dump_keys(keys: np.ndarray | Labels) -> dict[str, Any]:
    if isinstance(keys, Labels):
        return {"name": keys.name, "codes": keys.codes.tolist(), **_dump_levels(keys.levels)}
    return _dump_levels(keys)


def _load_keys(saved: dict[str, Any]) -> np.ndarray | Labels:
    levels = _load_levels(saved)
    return (
        Labels(_indices(saved["codes"], -1, len(levels)), levels, saved["name"])
        if "codes" in saved
        else levels
    )


def _load_terms(saved: dict[str, Any], count: int, k: int) -> Terms:
    fit = _indices(saved["fit"], 0, count)
    column, partner = (_indices(saved[name], 0, k).reshape(len(fit)) for name in ("column", "partner"))
    return Terms(
        fit, column, partner, load_array(saved["weight"], len(fit)), load_array(saved["slack"], len(fit))
    )


def _dump_cells(cells: Cells) -> dict[str, Any]:
    arrays = {name: dump_array(getattr(cells, name)) for name in Cells._fields[2:]}
    return {"name": cells.name, **_dump_levels(cells.levels), **arrays}


def _load_cells(saved: dict[str, Any], k: int) -> Cells:
    keys, columns = np.array(saved["keys"], np.int64), _indices(saved["columns"], 0, k)
    along, slack = (load_array(saved[name], len(keys), len(columns)) for name in ("along", "slack"))
    return Cells(
        saved["name"],
        _load_levels(saved),
        keys,
        load_array(saved["effects"], len(keys)),
        columns,
        along,
        slack,
    )
