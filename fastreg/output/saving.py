"""Estimates and the states of accumulators as plain JSON data. docs/saving.md describes the format."""

import math
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from fastreg.data.weighting import Weighting
from fastreg.estimators.choices import CHOICE_MODELS
from fastreg.estimators.covariance import Covariance
from fastreg.estimators.estimate import Estimate, Profile, Provenance
from fastreg.estimators.families import family_keywords, glm_model
from fastreg.estimators.model import MODELS, Method, Model
from fastreg.estimators.null_space import NullSpace
from fastreg.estimators.state import State, columns_of
from fastreg.formula.encoding import FormulaSpec, spec_from_dict
from fastreg.formula.spec import Spec
from fastreg.inference.goodness import likelihoods
from fastreg.inference.profile import SAVED_ALPHA, profile_intervals, profile_pvalues, uses_profile
from fastreg.kernels.data.moments import Moments
from fastreg.kernels.estimates.solution import Solution
from fastreg.kernels.families.arrays import Likelihood
from fastreg.output.files import Saved, dump_array, dump_number, load_array
from fastreg.output.saved_choices import dump_choices, load_choices
from fastreg.output.saved_effects import dump_absorbed, from_format_1, load_absorbed
from fastreg.output.saved_instruments import dump_instruments, load_instruments

VECTORS = ("params", "bse", "coef", "coef_lo", "origin", "effects", "shift", "means")


def dump_estimate(estimate: Estimate) -> dict[str, Any]:
    """Everything but the rows."""
    return {
        "model": estimate.model.name,
        "information": estimate.method.information,
        "firth": estimate.method.firth,
        "profile": _dump_profile(estimate),
        "singletons": estimate.method.singletons,
        "family": _dump_family(estimate),
        "offsets": [list(pair) for pair in estimate.method.offsets],
        "spec": estimate.spec.to_dict(),
        "dropped": dict(estimate.provenance.dropped),
        "weighting": estimate.provenance.weighting._asdict(),
        "n_outside": estimate.n_outside,
        "instruments": estimate.instruments and dump_instruments(estimate),
        "choices": dump_choices(estimate) if estimate.model.classes else None,
        "null_space": estimate.null_space and _dump_null_space(estimate.null_space),
        **_dump_solution(likelihoods(estimate)),
        "covariance": _dump_covariance(estimate.covariance),
        "absorbed": estimate.absorbed and dump_absorbed(estimate.absorbed),
    }


def load_estimate(file: Saved) -> Estimate:
    """The inverse of `dump_estimate`, for a file of any format."""
    saved = _from_format_1(file.content) if file.version == 1 else file.content
    spec, model = spec_from_dict(saved["spec"]), load_model(saved)
    family = model.family
    if family.distribution == "negbin":
        family = Likelihood("negbin", family.link, float(saved["family"]["fitted_theta"]))
    if model.classes:
        spec, solution = load_choices(
            saved["choices"], spec, model, partial(_load_solution, saved, family=family)
        )
    else:
        solution = _load_solution(saved, spec, family)
    covariance = _load_covariance(saved["covariance"], len(solution.coef))
    return Estimate(
        Method(
            model,
            covariance.kind,
            covariance.lags,
            saved["information"],
            bool(saved["firth"]),
            singletons=saved["singletons"],
            offsets=tuple((key, name) for key, name in saved.get("offsets", ())),
        ),
        spec,
        solution,
        provenance=Provenance({why: int(n) for why, n in saved["dropped"].items()}, _load_weighting(saved)),
        covariance=covariance,
        absorbed=saved["absorbed"] and load_absorbed(saved["absorbed"]),
        null_space=saved["null_space"] and _load_null_space(saved["null_space"], len(solution.coef)),
        n_outside=saved["n_outside"],
        profile=_load_profile(saved.get("profile"), len(spec.names)),
        instruments=load_instruments(saved["instruments"]) if model.instrumented else None,
    )


def _dump_profile(estimate: Estimate) -> dict[str, Any] | None:
    if not uses_profile(estimate):
        return None
    intervals = profile_intervals(estimate, SAVED_ALPHA)
    return {"pvalues": dump_array(profile_pvalues(estimate)), "intervals": dump_array(intervals)}


def _load_profile(saved: dict[str, Any] | None, k: int) -> Profile | None:
    if saved is None:
        return None
    return Profile(load_array(saved["pvalues"], k), {SAVED_ALPHA: load_array(saved["intervals"], k, 2)})


def dump_family(model: Model, **fitted: float) -> dict[str, Any] | None:
    """The keywords of `fastreg.glm` that give a model, if it is one of those."""
    if not model.generalized:
        return None
    own = family_keywords(model) | fitted
    return {key: value if isinstance(value, str) else dump_number(value) for key, value in own.items()}


def _dump_family(estimate: Estimate) -> dict[str, Any] | None:
    fitted = {"fitted_theta": estimate.solution.family.parameter} if estimate.model.has_theta else {}
    return dump_family(estimate.model, **fitted)


def load_model(saved: dict[str, Any]) -> Model:
    """From the fields "model" and "family"."""
    if not (own := saved.get("family")):
        return (MODELS | CHOICE_MODELS)[saved["model"]]
    return glm_model(
        own["family"], own["link"], **{key: float(own[key]) for key in ("power", "theta") if key in own}
    )


def _from_format_1(saved: dict[str, Any]) -> dict[str, Any]:
    """The same fit as format 2 holds it."""
    dropped = {"missing": saved["ndropped"]} if saved["ndropped"] else {}
    known = saved["statistics"]
    statistics = {"shares": 0, "theta_se": 0, "pearson": math.nan, **known}
    statistics |= {"deviance": -2 * float(known["llf"]), "null_deviance": -2 * float(known["llnull"])}
    saved = saved | {"absorbed": saved["absorbed"] and from_format_1(saved["absorbed"]), "singletons": "keep"}
    return {
        "firth": False,
        "n_outside": None,
        "null_space": None,
        **saved,
        "spec": saved["spec"] | {"format_1": True},
        "statistics": statistics,
        "dropped": dropped,
    }


def _load_weighting(saved: dict[str, Any]) -> Weighting:
    if "weighting" in saved:
        return Weighting(**{name: bool(value) for name, value in saved["weighting"].items()})
    # In format 1, the weights of logit and probit were counts.
    weighted, binary = bool(saved["weighted"]), saved.get("model") in ("logit", "probit")
    return Weighting(weights=weighted and not binary, counts=weighted and binary)


def _dump_solution(solution: Solution) -> dict[str, Any]:
    return {
        "statistics": {
            name: dump_number(value) for name, value in solution.stats.items() if name != "digest"
        },
        **{name: dump_array(getattr(solution, name)) for name in VECTORS},
        "root": dump_array(solution.root[np.tri(len(solution.root), dtype=bool)]),
    }


def _load_solution(saved: dict[str, Any], spec: Spec, family: Likelihood) -> Solution:
    m = len(spec.names) + (not spec.intercept)
    triangle = load_array(saved["root"], m * (m + 1) // 2)
    root = np.zeros((m, m))
    root[np.tri(m, dtype=bool)] = triangle
    arrays = {name: load_array(saved[name], -1) for name in VECTORS} | {"root": root}
    statistics = {name: float(value) for name, value in saved["statistics"].items()} | {"digest": math.nan}
    return Solution.assemble(m - 1, family, spec.intercept, statistics, arrays)


def _dump_null_space(null_space: NullSpace) -> dict[str, Any]:
    """Most entries are zero, so only the others are written."""
    directions, slack, mixture, effects = null_space
    entries = np.flatnonzero(directions)
    return {
        "count": len(directions),
        "entries": entries.tolist(),
        "directions": dump_array(directions.flat[entries]),
        "slack": dump_array(slack.flat[entries]),
        "absorbed": None
        if mixture is None or effects is None
        else [dump_array(mixture), dump_array(effects)],
    }


def _load_null_space(saved: dict[str, Any], m: int) -> NullSpace:
    directions, slack = np.zeros((2, min(int(saved["count"]), m), m))
    entries = np.array(saved["entries"], np.intp)
    directions.flat[entries] = load_array(saved["directions"], len(entries))
    slack.flat[entries] = load_array(saved["slack"], len(entries))
    return NullSpace(directions, slack, *(load_array(values, -1) for values in saved["absorbed"] or ()))


def _dump_covariance(covariance: Covariance) -> dict[str, Any]:
    return {
        name: dump_array(v) if isinstance(v, np.ndarray) else v for name, v in covariance._asdict().items()
    }


def _load_covariance(saved: dict[str, Any], m: int) -> Covariance:
    matrices: dict[str, Any] = {
        name: load_array(v, m, -1) for name, v in saved.items() if isinstance(v, list)
    }
    return Covariance(**saved | matrices)


def dump_state(state: State) -> dict[str, Any]:
    """What an accumulator has seen."""
    return {
        "spec": state.spec.to_dict(),
        "ndropped": state.ndropped,
        "weighting": state.weighting._asdict(),
        "census": state.moments.census | {"digest": 0.0},
        **{name: dump_array(getattr(state.moments, name)) for name in ("shift", "hi", "lo", "rounding")},
    }


def load_state(saved: dict[str, Any]) -> State:
    """The inverse of `dump_state`."""
    spec = spec_from_dict(saved["spec"])
    if "rounding" not in saved and isinstance(spec, FormulaSpec):
        # Format 1 took any labels, and its rows cannot be cleaned now. So they count as declared categories.
        spec = replace(spec, declared={**dict.fromkeys(spec.levels, ()), **spec.declared})
    side = len(columns_of(spec)) + 2
    hi, lo = load_array(saved["hi"], side, side), load_array(saved["lo"], side, side)
    moments = Moments(side - 2)
    moments.shift[:], moments.hi[:], moments.lo[:] = load_array(saved["shift"], side), hi, lo
    moments.census = saved["census"]
    if "rounding" in saved:  # Format 1 has none.
        moments.rounding[:] = load_array(saved["rounding"], side)
    return State(spec, moments, int(saved["ndropped"]), _load_weighting(saved))
