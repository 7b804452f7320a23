"""Many fits at once: by group, over a stack, for many responses, and in rolling windows."""

from fastreg.batch.models import logit, ols, probit
from fastreg.batch.result import BatchResult
from fastreg.batch.windows import rolling

__all__ = ["BatchResult", "logit", "ols", "probit", "rolling"]
