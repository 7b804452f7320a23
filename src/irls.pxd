# Logit and probit by Newton's method.
from fastreg.kernels.solution cimport Estimate, Link
from fastreg.kernels.tiles cimport Columns, Tile
from fastreg.kernels.work cimport Status, Work


cdef struct Model:
    Link link
    bint expected  # take the covariance from the expected information, not the observed
    bint firth

# The estimate is set if the status is OK or COLLINEAR. SEPARATED is verified, with its direction in `coef`;
# separation that is only suspected gives NOT_CONVERGED. INVALID includes proportions with no weights.
cdef Status maximize(const Columns*, const Model*, Estimate*, Work*) noexcept nogil

# For a loaded tile, at the estimate: each row's score with respect to η for one success and for one failure,
# and its information for one observation. A row of count w and proportion y stands for w·y successes and
# w·(1 − y) failures. The outputs are spare vectors other than the last four, which are scratch.
cdef void row_scores(Tile*, const Estimate*, const Model*, double* success, double* failure,
                     double* information) noexcept nogil
