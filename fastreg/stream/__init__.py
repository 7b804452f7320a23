"""Fits to data that comes in chunks, in memory that does not grow with the rows."""

from fastreg.stream.accumulator import Accumulator
from fastreg.stream.models import logit, ols, probit

__all__ = ["Accumulator", "logit", "ols", "probit"]
