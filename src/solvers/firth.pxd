# Firth's penalty, ½·log|I|, with the weights taken at a mean of 1.
from fastreg.kernels.runtime.work cimport Status, Work
from fastreg.kernels.solvers.newton cimport Search


# After a climb without the penalty has ended with the status `plain`. It leaves the penalty's hooks set.
cdef Status climb_with_penalty(Search*, Status plain, Work*) noexcept nogil
