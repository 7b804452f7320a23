# Maximum likelihood for any family.
from fastreg.kernels.data.tiles cimport Columns
from fastreg.kernels.estimates.solution cimport Estimate
from fastreg.kernels.families.arrays cimport Likelihood
from fastreg.kernels.families.family cimport Family
from fastreg.kernels.runtime.work cimport Status, Work


cdef struct Model:
    Family family
    bint expected  # take the covariance from the expected information, not the observed
    bint firth  # binomial only

# The estimate is set if the status is OK or COLLINEAR. SEPARATED is verified, with its direction in `coef`;
# separation that is only suspected gives NOT_CONVERGED. INVALID includes a response outside the family's range.
cdef Status maximize(const Columns*, const Model*, Estimate*, Work*) noexcept nogil
# The same from a close start: the estimate has its `shift`, `coef`, `coef_lo` and θ, and a root that is right to
# within `staleness`. It needs an intercept and no penalty. After NOT_CONVERGED or COLLINEAR, call `maximize`.
# At a staleness of 1 there need be no root, and the first pass takes the Hessian.
cdef Status maximize_from(const Columns*, const Model*, Estimate*, double staleness, Work*) noexcept nogil
# `family` is None for least squares.
cdef Model checked_model(Likelihood family, bint expected, bint firth) except *
