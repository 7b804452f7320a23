# Least squares: in float64 where the estimated error allows it, else in double-double.
from fastreg.kernels.moments cimport State
from fastreg.kernels.solution cimport Estimate
from fastreg.kernels.tiles cimport Columns
from fastreg.kernels.work cimport Status, Work


# The estimate is set if the status is OK or COLLINEAR. `state` (which may be NULL) receives the rows'
# moments, as precise as these rows needed, whatever the status, unless they are unusable.
cdef Status least_squares(const Columns*, Estimate*, State* state, Work*) noexcept nogil
# Solve merged moments, in double-double. With no intercept, their shift must be zero. With fewer rows than
# columns, the later columns are collinear.
cdef Status solve_state(const State*, bint intercept, Estimate*, Work*) noexcept nogil
