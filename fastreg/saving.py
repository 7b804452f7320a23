"""Fits and accumulators as JSON. docs/saving.md describes the format."""

import hashlib
import json
import math
import os
import uuid
from pathlib import Path
from typing import Any

import numpy as np

from fastreg.core.errors import DataError
from fastreg.data.sample import prepare
from fastreg.data.training import agree
from fastreg.estimators.absorbed import Absorbed
from fastreg.estimators.state import State, columns_of
from fastreg.formula.encoding import FormulaSpec, spec_from_dict
from fastreg.frames.factors import objects
from fastreg.frames.levels import dump_level, load_level, plain
from fastreg.inference.covariance import Covariance, choose
from fastreg.kernels.data.moments import Moments
from fastreg.kernels.estimates.residuals import rowwise
from fastreg.kernels.estimates.solution import Solution
from fastreg.method import MODELS, method_of
from fastreg.results.fit import Fit
from fastreg.stream.accumulator import Accumulator

FORMAT = 1
VECTORS = ("params", "bse", "coef", "coef_lo", "origin", "effects", "shift", "means")
# What only some kinds of fit have.
EXTRAS = ("information", "firth", "n_outside")


def save(item: Fit | Accumulator, path: str | os.PathLike[str]) -> None:
    """Write beside the file and rename, so that a reader finds the old file or the new one, whole."""
    kind, content = (
        ("fit", _dump_fit(item)) if isinstance(item, Fit) else ("accumulator", _dump_accumulator(item))
    )
    body = {"fastreg_format": FORMAT, "kind": kind, "content": content}
    text = json.dumps(body | {"sha256": _checksum(body)}, separators=(",", ":"), allow_nan=False)
    target = Path(os.path.realpath(path))
    draft = target.with_name(f".{uuid.uuid4().hex}.tmp")
    try:
        with draft.open("x", encoding="utf-8") as file:
            if target.exists():
                draft.chmod(target.stat().st_mode)
            file.write(text + "\n")
            file.flush()
            os.fsync(file.fileno())
        draft.replace(target)
    except OSError as error:
        raise type(error)(error.errno, error.strerror, os.fspath(path)) from None
    finally:
        draft.unlink(missing_ok=True)


def load(
    path: str | os.PathLike[str],
    data: Any = None,
    *,
    weights: Any = None,
    absorb: Any = None,
    cluster: Any = None,
) -> Any:
    """Read a fit or an accumulator that `save` wrote. Nothing in the file is executed.

    Parameters
    ----------
    path : str or path
    data : frame or (X, y), optional
        The rows that were fitted, for residuals, marginal effects and the like. Other rows are refused.
    weights, absorb, cluster : column, optional
        With `data`, what the fit was given. An absorbed factor is looked up by its name. Only
        `diagnostics.reset` needs the clusters.
    """
    try:
        body = json.loads(Path(path).read_bytes())
    except (ValueError, RecursionError) as error:
        raise DataError(
            f"{path} is not whole JSON, so it is truncated or not a saved fit ({error})"
        ) from None
    version = body.get("fastreg_format") if isinstance(body, dict) else None
    if type(version) is not int or version < 1:
        raise DataError(f"{path} was not saved by fastreg: it has no format number")
    if version > FORMAT:
        raise DataError(
            f"{path} has format {version}, from a newer fastreg; this one reads {FORMAT}, so upgrade it"
        )
    if body.pop("sha256", None) != _checksum(body):
        raise DataError(f"{path} has been altered since it was saved: its checksum does not match")
    try:
        item = {"fit": _load_fit, "accumulator": _load_accumulator}[body["kind"]](body["content"])
    except (LookupError, TypeError, ValueError, AttributeError, OverflowError) as error:
        raise DataError(f"{path} is not a valid saved fit ({type(error).__name__}: {error})") from None
    if data is not None:
        if not isinstance(item, Fit):
            raise TypeError("data= is for fits; give an accumulator more rows with update")
        _attach(item, data, weights, absorb, cluster)
    return item


def _checksum(body: dict[str, Any]) -> str:
    return hashlib.sha256(json.dumps(body, sort_keys=True, separators=(",", ":")).encode()).hexdigest()


def _number(value: float) -> float | str:
    """JSON has no NaN and no infinity."""
    return value if math.isfinite(value) else str(value)


def _numbers(values: np.ndarray) -> list[Any]:
    flat = values.ravel().tolist()
    return flat if np.isfinite(values).all() else list(map(_number, flat))


def _array(values: list[Any], *shape: int) -> np.ndarray:
    return np.array(values, np.float64).reshape(shape)


def _dump_fit(fit: Fit) -> dict[str, Any]:
    solution, covariance, absorbed = fit.solution, fit.covariance, fit.absorbed
    return {
        "model": fit.model,
        "spec": fit.spec.to_dict(),
        "ndropped": fit.ndropped,
        "weighted": fit.weighted,
        **{name: getattr(fit, name) for name in EXTRAS if hasattr(fit, name)},
        "statistics": {name: _number(value) for name, value in solution.stats.items() if name != "digest"},
        **{name: _numbers(getattr(solution, name)) for name in VECTORS},
        "root": _numbers(solution.root[np.tri(len(solution.root), dtype=bool)]),
        "covariance": vars(covariance)
        | {"meat": None if covariance.meat is None else _numbers(covariance.meat)},
        "absorbed": absorbed
        and {
            "name": absorbed.name,
            "levels": [dump_level(plain(level)) for level in absorbed.levels],
            "effects": _numbers(absorbed.effects),
            "between": absorbed.between,
        },
    }


def _load_fit(saved: dict[str, Any]) -> Fit:
    spec, kind = spec_from_dict(saved["spec"]), MODELS[saved["model"]]
    m = len(spec.names) + (not spec.intercept)
    triangle = _array(saved["root"], m * (m + 1) // 2)
    root = np.zeros((m, m))
    root[np.tri(m, dtype=bool)] = triangle
    arrays = {name: _array(saved[name], -1) for name in VECTORS} | {"root": root}
    statistics = {name: float(value) for name, value in saved["statistics"].items()} | {"digest": math.nan}
    link = kind.link
    fit = kind(spec, Solution.assemble(m - 1, link, spec.intercept, statistics, arrays))
    fit.ndropped, fit.weighted = int(saved["ndropped"]), bool(saved["weighted"])
    vars(fit).update({name: saved[name] for name in EXTRAS if hasattr(fit, name)})
    meat = saved["covariance"]["meat"]
    fit.covariance = Covariance(
        **saved["covariance"] | {"meat": None if meat is None else _array(meat, m, m)}
    )
    if absorbed := saved["absorbed"]:
        levels = objects(list(map(load_level, absorbed["levels"])))
        fit.absorbed = Absorbed(
            absorbed["name"], levels, _array(absorbed["effects"], len(levels)), absorbed["between"]
        )
    return fit


def _attach(fit: Fit, data: Any, weights: Any, absorb: Any, cluster: Any) -> None:
    """Give a loaded fit its rows, if fitting them gives the same answer."""
    spec: Any = fit.spec
    if fit.weighted and weights is None:
        raise DataError("the fit was weighted, so pass its weights= along with data=")
    labels = dict(choose(None, cluster, None).labels)
    if fit.absorbed is not None:
        labels["absorb"] = fit.absorbed.name if absorb is None else absorb
    method = method_of(fit)
    options = {"missing": "drop", "weights": weights, "labels": labels, "binary": method.binary}
    if isinstance(spec, FormulaSpec):
        sample = prepare(spec, data, **options)
    elif isinstance(data, tuple | list) and len(data) == 2:
        sample = prepare(*data, intercept=spec.intercept, **options)
        sample.spec, sample.blocks = spec, spec.encode(data[0])[0]
    else:
        raise TypeError("this fit was made from arrays, so pass data=(X, y)")
    fresh = method.fit(sample, warn=False)
    ours, theirs = fit.solution, fresh.solution
    same_errors = np.allclose(ours.bse, theirs.bse, 1e-7, 0, equal_nan=True)
    if not (math.isclose(fresh.nobs, fit.nobs) and agree(theirs, ours.params) and same_errors):
        raise DataError(
            f"this is not the data of the saved fit: its {fresh.nobs:g} rows give other estimates"
        )
    digest = rowwise(fresh.training.design, ours, None, True)[1]
    fit.solution, fit.absorbed, fit._training = ours.with_stats(digest=digest), fresh.absorbed, fresh.training
    vars(fit).pop("_stats", None)


def _dump_accumulator(total: Accumulator) -> dict[str, Any]:
    state = total.state
    return {
        **{name: getattr(total, name) for name in ("formula", "intercept", "missing", "skipped")},
        "state": state
        and {
            "spec": state.spec.to_dict(),
            "ndropped": state.ndropped,
            "weighted": state.weighted,
            "census": state.moments.census | {"digest": 0.0},
            **{name: _numbers(getattr(state.moments, name)) for name in ("shift", "hi", "lo")},
        },
    }


def _load_accumulator(saved: dict[str, Any]) -> Accumulator:
    total = Accumulator(saved["formula"], intercept=saved["intercept"], missing=saved["missing"])
    total.skipped = int(saved["skipped"])
    if state := saved["state"]:
        spec = spec_from_dict(state["spec"])
        side = len(columns_of(spec)) + 2
        hi, lo = _array(state["hi"], side, side), _array(state["lo"], side, side)
        moments = Moments(side - 2)
        moments.shift[:], moments.hi[:], moments.lo[:] = _array(state["shift"], side), hi, lo
        moments.census = state["census"]
        total.state = State(spec, moments, int(state["ndropped"]), bool(state["weighted"]))
    return total
