# The proof that a maximum exists, as a hook for the climb.
from fastreg.kernels.runtime.work cimport Status, Work
from fastreg.kernels.solvers.newton cimport Search


# OK if no direction separates; SEPARATED, with the direction in `coef`, if the step is one; else NOT_CONVERGED.
cdef Status rule_out_separation(Search*, Work*) noexcept nogil
