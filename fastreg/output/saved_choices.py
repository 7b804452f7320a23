"""The classes of a multinomial or an ordered fit, as plain JSON data."""

from collections.abc import Callable
from typing import Any

from fastreg.estimators.equations import Equations
from fastreg.estimators.estimate import Estimate
from fastreg.estimators.model import Model
from fastreg.formula.choices import ChoiceSpec
from fastreg.formula.spec import Spec
from fastreg.frames.levels import dump_level, load_level
from fastreg.kernels.estimates.classes import ChoiceSolution
from fastreg.kernels.estimates.solution import Solution
from fastreg.output.files import dump_array, load_array


def dump_choices(estimate: Estimate) -> dict[str, Any]:
    """Each class, and the number that stands for it in the response."""
    values = Equations.of(estimate.solution).solution.values
    return {"classes": list(map(dump_level, estimate.choices.classes)), "values": dump_array(values)}


def load_choices(
    saved: dict[str, Any], design: Spec, model: Model, load_solution: Callable[[Spec], Solution]
) -> tuple[Spec, Solution]:
    """The inverse. `load_solution` reads the numbers, given the spec that names them."""
    spec = ChoiceSpec(design, tuple(map(load_level, saved["classes"])), model.classes == "ordered")
    numbers, values = load_solution(spec), load_array(saved["values"], len(spec.classes))
    ncols = len(design.names) - design.intercept
    return spec, ChoiceSolution.of(
        ncols, design.intercept, model.family, spec.ordered, values, numbers.buffer, numbers.status
    )
