# The windows that float64 cannot solve, in double-double. Nothing is summed until a window needs it.
from fastreg.kernels.data.tiles cimport Tile
from fastreg.kernels.drivers.windows cimport Segment
from fastreg.kernels.estimates.solution cimport Estimate
from fastreg.kernels.runtime.work cimport Status, Work


cdef struct Exact:
    const Segment* segment
    double* head  # the state of the segment's rows before `reached`; NULL until first needed
    Py_ssize_t reached, stage
    double* later  # for each stage, the state of the rows that leave in it and after it
    double* tails  # likewise for each row that leaves in this stage
    double* sum
    double* row
    Tile tile
    Estimate fit

# Windows must be asked for in order. The estimate is `exact.fit`. The memory is the caller's to release.
cdef Status solve_exactly(Exact* exact, Py_ssize_t stage, Py_ssize_t lane, Work*) noexcept nogil
