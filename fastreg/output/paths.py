"""A penalised estimate in print and in a file."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from fastreg.data.offsets import describe_offset
from fastreg.estimators.families import family_keywords
from fastreg.estimators.penalized.estimate import PenalizedEstimate, Validation
from fastreg.estimators.penalized.rows import Path
from fastreg.estimators.penalized.settings import model_of
from fastreg.formula.encoding import spec_from_dict
from fastreg.output.files import Saved, dump_array, load_array
from fastreg.tables.cells import count
from fastreg.tables.table import Table


def chosen_terms(estimate: PenalizedEstimate, position: int) -> Table:
    """The coefficients that are not zero at one penalty, and how it was chosen."""
    spec, path = estimate.spec, estimate.path
    shown = (path.coef[position] != 0) | np.isin(path.columns, estimate.free)
    shown[0] = spec.intercept
    names = [spec.names[j - (not spec.intercept)] for j in path.columns[shown]]
    columns = {"term": np.array(names, object), "estimate": path.coef[position, shown]}
    title = f"{estimate.title}, {estimate.model.family.distribution}: {spec.formula or spec.response}"
    return Table(columns, title, _notes(estimate, position))


def _notes(estimate: PenalizedEstimate, position: int) -> Iterator[str]:
    penalties, width = estimate.penalties, len(estimate.spec.names) - estimate.spec.intercept
    scale = "standardised columns" if estimate.standardize else "the columns as they are"
    mix = f", with l1_ratio {estimate.l1_ratio:g}" if 0 < estimate.l1_ratio < 1 else ""
    yield f"Penalty {penalties[position]:.4g} on {scale}{mix}."
    chosen = int(np.count_nonzero(estimate.path.coef[position, 1:]))
    yield f"Non-zero slopes: {count(chosen)} of {count(width)}. Observations: {count(estimate.nobs)}."
    if (validation := estimate.validation) is not None:
        yield (
            f"Mean deviance in {validation.folds}-fold cross-validation: {validation.error[position]:.4g} "
            f"(standard error {validation.se[position]:.2g})."
        )
    if validation is not None and len(penalties) > 1:
        best, simplest = penalties[estimate.best], penalties[estimate.simplest]
        yield f"It is least at the penalty {best:.4g}, and within one standard error of that at {simplest:.4g}."
        if estimate.best == len(penalties) - 1:
            yield "That is the smallest penalty tried, so a smaller one may predict better."
    if offset := describe_offset(estimate.spec, estimate.offsets):
        yield f"Offset: {offset}."
    if estimate.ndropped:
        yield f"Rows dropped for missing values: {count(estimate.ndropped)}."
    yield "The penalty biases the estimates, so they have no standard errors."


def path_table(estimate: PenalizedEstimate) -> Table:
    """One row for each penalty."""
    columns = {
        "penalty": estimate.penalties,
        "nonzero": np.count_nonzero(estimate.path.coef[:, 1:], axis=1),
        "deviance": estimate.path.deviance,
    }
    if estimate.validation is not None:
        columns |= {"cv_error": estimate.validation.error, "cv_se": estimate.validation.se}
    return Table(columns, f"{estimate.title} path")


def dump_path(estimate: PenalizedEstimate, position: int) -> dict[str, Any]:
    """Everything but the rows."""
    validation, family = estimate.validation, estimate.model.family
    return {
        "family": family.distribution,
        "power": family_keywords(estimate.model).get("power"),
        "spec": estimate.spec.to_dict(),
        "l1_ratio": estimate.l1_ratio,
        "standardize": estimate.standardize,
        "free": estimate.free.tolist(),
        "penalties": dump_array(estimate.penalties),
        "position": position,
        "columns": estimate.path.columns.tolist(),
        "path": dump_array(estimate.path.coef),
        "deviance": dump_array(estimate.path.deviance),
        "validation": validation
        and {
            "error": dump_array(validation.error),
            "se": dump_array(validation.se),
            "folds": validation.folds,
        },
        "nobs": estimate.nobs,
        "ndropped": estimate.ndropped,
        "offsets": dict(estimate.offsets),
    }


def load_path(file: Saved) -> tuple[PenalizedEstimate, int]:
    """The inverse of `dump_path`."""
    saved, spec = file.content, spec_from_dict(file.content["spec"])
    size, columns, validation = (
        len(saved["penalties"]),
        np.array(saved["columns"], np.intp),
        saved["validation"],
    )
    if columns[0] or (np.diff(columns) <= 0).any() or columns[-1] > len(spec.names) - spec.intercept:
        raise ValueError("the path's columns are not the model's")
    if validation is not None:
        curves = load_array(validation["error"], size), load_array(validation["se"], size)
        validation = Validation(*curves, int(validation["folds"]))
    estimate = PenalizedEstimate(
        model_of(saved["family"], saved["power"]),
        spec,
        float(saved["l1_ratio"]),
        bool(saved["standardize"]),
        np.array(saved["free"], np.intp),
        load_array(saved["penalties"], size),
        Path(columns, load_array(saved["path"], size, len(columns)), load_array(saved["deviance"], size)),
        validation,
        float(saved["nobs"]),
        int(saved["ndropped"]),
        tuple(saved["offsets"].items()),
    )
    return estimate, range(size)[saved["position"]]
