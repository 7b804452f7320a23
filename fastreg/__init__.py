"""Least squares, logit and probit, with full inference."""

try:
    import fastreg.kernels.simd  # noqa: F401
except ModuleNotFoundError as error:
    raise ImportError(
        f"fastreg was imported from {__path__[0]}, which has no compiled kernels. A source checkout shadows "
        "the installed package: run Python from another folder, or use the editable install of `make setup`."
    ) from error

from fastreg import links
from fastreg.design.matrix import design_matrix
from fastreg.errors import CollinearityWarning, ConvergenceError, DataError, FormulaError, SeparationError
from fastreg.inference.anova import anova
from fastreg.inference.hypotheses import TestResult, lr_test
from fastreg.models import logit, lpm, ols, probit
from fastreg.report.compare import compare
from fastreg.results.fit import Fit
from fastreg.results.linear import LinearFit, ProbabilityFit
from fastreg.status import Status
from fastreg.table import Table

__all__ = [
    "CollinearityWarning",
    "ConvergenceError",
    "DataError",
    "Fit",
    "FormulaError",
    "LinearFit",
    "ProbabilityFit",
    "SeparationError",
    "Status",
    "Table",
    "TestResult",
    "compare",
    "lpm",
    "lr_test",
    "ols",
]
