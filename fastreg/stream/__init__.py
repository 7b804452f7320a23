"""Fits to data that comes in chunks, in memory that does not grow with the rows."""

from fastreg.stream.accumulator import Accumulator
from fastreg.stream.models import glm, iv, logit, ols, probit
from fastreg.stream.penalized import elastic_net, lasso, ridge

__all__ = ["Accumulator", "elastic_net", "glm", "iv", "lasso", "logit", "ols", "probit", "ridge"]
