import pytest

from fastreg.kernels.linalg import simd


@pytest.fixture(params=simd.available())
def isa(request):
    """Run the test on each instruction set."""
    before = simd.current()
    simd.select(request.param)
    yield request.param
    simd.select(before)
