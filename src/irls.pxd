# Logit and probit.
from fastreg.kernels.likelihood cimport Model
from fastreg.kernels.solution cimport Estimate
from fastreg.kernels.tiles cimport Columns
from fastreg.kernels.work cimport Status, Work


# The estimate is set if the status is OK or COLLINEAR. SEPARATED is verified, with its direction in `coef`;
# separation that is only suspected gives NOT_CONVERGED. INVALID includes proportions with no weights.
cdef Status maximize(const Columns*, const Model*, Estimate*, Work*) noexcept nogil
