"""Many fits at once: by group, over a stack, for many responses, in rolling windows, and in scans."""

from fastreg.batch.models import glm, logit, ols, probit
from fastreg.batch.result import BatchResult
from fastreg.batch.scan_result import ScanResult
from fastreg.batch.scanning import scan
from fastreg.batch.window_result import WindowResult
from fastreg.batch.windows import rolling

__all__ = ["BatchResult", "ScanResult", "WindowResult", "glm", "logit", "ols", "probit", "rolling", "scan"]
