# One pass over the rows for a multinomial or an ordered model, with the sums of likelihood.pxd.
from fastreg.kernels.data.tiles cimport Columns
from fastreg.kernels.estimates.classes cimport Choice
from fastreg.kernels.estimates.solution cimport Estimate
from fastreg.kernels.runtime.work cimport Status, Work


# As `likelihood.evaluate`, for COUNT, HESSIAN and DIGEST; or for MOVED, whose step is in `effects`. Entry (0, 0)
# of the Hessian, which belongs to no coefficient, is what a coin's toss in each row would give.
cdef Status evaluate_choice(const Columns*, const Choice*, const Estimate*, int wanted, double* hi, double* lo,
                            Work*) noexcept nogil
# Roughly what one row costs in such a pass, in processor cycles.
cdef double choice_cycles(const Columns*, const Choice*, int wanted) noexcept nogil
