"""Least squares, logit and probit, with full inference."""

from fastreg.errors import CollinearityWarning, ConvergenceError, DataError, FormulaError, SeparationError
from fastreg.report.compare import compare
from fastreg.table import Table

__all__ = [
    "CollinearityWarning",
    "ConvergenceError",
    "DataError",
    "FormulaError",
    "SeparationError",
    "Table",
    "compare",
]
