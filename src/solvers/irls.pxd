# Logit and probit.
from fastreg.kernels.data.tiles cimport Columns
from fastreg.kernels.estimates.solution cimport Estimate
from fastreg.kernels.runtime.work cimport Status, Work
from fastreg.kernels.solvers.likelihood cimport Model


# The estimate is set if the status is OK or COLLINEAR. SEPARATED is verified, with its direction in `coef`;
# separation that is only suspected gives NOT_CONVERGED. INVALID includes proportions with no weights.
cdef Status maximize(const Columns*, const Model*, Estimate*, Work*) noexcept nogil
