import sys

import pytest

from fastreg.kernels.linalg import simd


@pytest.fixture(params=simd.available())
def isa(request):
    """Run the test on each instruction set."""
    before = simd.current()
    simd.select(request.param)
    yield request.param
    simd.select(before)


@pytest.fixture(autouse=True)
def close_figures():
    """matplotlib warns once twenty are open, which would fail whichever test came next."""
    yield
    if pyplot := sys.modules.get("matplotlib.pyplot"):
        pyplot.close("all")
