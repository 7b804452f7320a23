# The windows that float64 cannot solve, in double-double. Nothing is summed until a window needs it.
from fastreg.kernels.data.moments cimport State
from fastreg.kernels.data.tiles cimport Tile
from fastreg.kernels.drivers.windows cimport Segment
from fastreg.kernels.estimates.solution cimport Estimate
from fastreg.kernels.runtime.work cimport Status, Work


# The sums of some rows are `size` values: their state, and under a half-life a second one for the meat.
cdef struct Exact:
    const Segment* segment
    Py_ssize_t size
    double* head  # the segment's rows before `reached`; NULL until first needed
    Py_ssize_t reached
    double* later  # for each leaving tile, its rows and those after it
    double* tails  # likewise for each row of the leaving tile `tails_tile`
    Py_ssize_t tails_tile
    double* window
    double* row
    double* decay
    Tile tile
    # Of the last window solved:
    State state
    Estimate fit

# Solve the window that ends at a row. They must be asked for in order. The memory is the caller's to release.
cdef Status solve_exactly(Exact*, Py_ssize_t last, Work*) noexcept nogil
# Under a half-life, set that window's errors to the roots of the diagonal of scale·H⁻¹·meat·H⁻¹.
cdef void set_sandwich_errors(Exact*, double scale) noexcept nogil
