"""What a saved fit keeps of its instruments: the joint moments, and the covariances of the tests."""

from typing import Any

from fastreg.estimators.covariance import Covariance
from fastreg.estimators.estimate import Estimate
from fastreg.estimators.instrumented import Instruments
from fastreg.estimators.stages import Stages
from fastreg.formula.encoding import spec_from_dict
from fastreg.inference.auxiliary import instruments_of
from fastreg.inference.instruments import run_every_test
from fastreg.kernels.data.moments import Moments
from fastreg.output.files import dump_array, load_array

ARRAYS = "shift", "hi", "lo", "rounding"
MATRICES = "meat", "unclipped", "confined"


def dump_instruments(estimate: Estimate) -> dict[str, Any]:
    """Under a robust covariance this reads the rows, for the tests that have not been run."""
    run_every_test(estimate)
    instruments = instruments_of(estimate)
    moments = instruments.stages.moments
    return {
        "spec": instruments.stages.spec.to_dict(),
        "census": moments.census | {"digest": 0.0},
        **{name: dump_array(getattr(moments, name)) for name in ARRAYS},
        "tests": {key: _dump_test(covariance) for key, covariance in instruments.covariances.items()},
    }


def _dump_test(covariance: Covariance) -> dict[str, Any]:
    fields = covariance._asdict()
    matrices = {name: dump_array(fields[name]) for name in MATRICES if fields[name] is not None}
    return fields | matrices | {"size": len(fields["meat"])}


def load_instruments(saved: dict[str, Any]) -> Instruments:
    """The inverse of `dump_instruments`."""
    spec = spec_from_dict(saved["spec"])
    moments = Moments(len(spec.names) - spec.intercept)
    for name in ARRAYS:
        array = getattr(moments, name)
        array[:] = load_array(saved[name], *array.shape)
    moments.census = saved["census"]
    return Instruments(
        Stages(spec, moments), None, {key: _load_test(own) for key, own in saved["tests"].items()}
    )


def _load_test(saved: dict[str, Any]) -> Covariance:
    fields = dict(saved)
    size = fields.pop("size")
    fields |= {name: load_array(saved[name], size, -1) for name in MATRICES if saved[name]}
    return Covariance(**fields)
