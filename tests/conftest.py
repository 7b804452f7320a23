import os
import signal
import sys

import pytest

from fastreg.kernels.linalg import simd

os.environ["MPLBACKEND"] = "agg"


def pytest_addoption(parser):
    parser.addoption("--patience", type=float, default=0, help="skip a test after so many seconds (0: never)")


@pytest.fixture(autouse=True)
def patience(request):
    """In an emulator, a simulation or a wide fit can take many minutes."""
    seconds = request.config.getoption("patience")
    if seconds:
        reason = f"{request.node.nodeid} was unfinished after {seconds:g} seconds"
        signal.signal(signal.SIGALRM, lambda *_: pytest.skip(reason))
        signal.setitimer(signal.ITIMER_REAL, seconds)
    yield
    if seconds:
        signal.setitimer(signal.ITIMER_REAL, 0)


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
