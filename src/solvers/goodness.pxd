# The statistics of a maximum: its deviance and likelihood, and those of the model with a constant alone.
from fastreg.kernels.runtime.work cimport Status, Work
from fastreg.kernels.solvers.newton cimport Search


# After an exact climb. `free_theta` says that θ was estimated, and then the null likelihood has its own.
cdef Status measure_goodness(Search*, bint free_theta, Work*) noexcept nogil
