"""Plots, with matplotlib. Each takes `ax=`, or makes a figure, and returns its axes.

Past a few thousand rows, points become a density and lines keep only their extremes, so a million rows
draw as quickly as a thousand.
"""

from fastreg.plot.effects import coefficients, effect, interaction
from fastreg.plot.events import event_study
from fastreg.plot.fits import curve, diagnostics
from fastreg.plot.paths import cv_error, path
from fastreg.plot.scans import manhattan, qq
from fastreg.plot.series import break_path, regimes, rolling

__all__ = [
    "break_path",
    "coefficients",
    "curve",
    "cv_error",
    "diagnostics",
    "effect",
    "event_study",
    "interaction",
    "manhattan",
    "path",
    "qq",
    "regimes",
    "rolling",
]
