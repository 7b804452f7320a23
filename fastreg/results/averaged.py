"""Fama and MacBeth's fit."""

from typing import Any

from fastreg.results.linear import LinearFit


class FamaMacBethFit(LinearFit):
    """The mean of each period's least-squares coefficients.

    It has the tests, tables and predictions of a fit, but no rows and no likelihood. `rsquared` is the mean of
    the periods' R², and `ssr` the sum of their residual sums of squares.

    Attributes
    ----------
    periods : BatchResult or None
        The fit of each period, with its residuals. A fit that was loaded has none.
    """

    periods: Any = None
