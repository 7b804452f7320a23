# The negative binomial's θ, by Newton's method on the likelihood that is profiled over the coefficients.
from fastreg.kernels.runtime.work cimport Status, Work
from fastreg.kernels.solvers.newton cimport Aim, Search, Start


# As `climb`, and also over θ, starting from the family's: infinite if nothing is known. It may end infinite.
cdef Status climb_with_theta(Search*, Start, Aim, Work*) noexcept nogil
# After that, exactly: set `theta_se`, and `effects` for the observed information. See solution.pxd.
cdef void publish_theta(Search*, bint expected) noexcept nogil
