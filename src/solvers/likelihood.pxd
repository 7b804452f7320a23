# One pass of logit or probit: the likelihood and its derivatives at an estimate.
from fastreg.kernels.data.moments cimport Census
from fastreg.kernels.data.tiles cimport Columns, Tile
from fastreg.kernels.estimates.solution cimport Estimate, Link
from fastreg.kernels.linalg.simd cimport Tally
from fastreg.kernels.runtime.work cimport Status, Work


cdef struct Model:
    Link link
    bint expected  # take the covariance from the expected information, not the observed
    bint firth

# What a pass is asked for, beyond the tally and the score.
cdef enum:
    COUNT = 1  # the census but for its digest, the trials and the successes
    DIGEST = 64  # only together with HESSIAN, since other passes may cut their tiles differently
    HESSIAN = 2
    EXPECTED = 4  # the Hessian is the expected information
    PENALTY = 8  # the score is that of Firth's penalty alone, from the estimate's root
    # These two judge `effects` as a step from the estimate, and give nothing else.
    MOVED = 16  # `moved` counts the rows whose score it might cancel; the score is Σ z·Δη over those
    DIRECTION = 32  # `moved` counts the rows that it takes towards their outcome, and `against` the opposite

# Followed by the score (m values), and then by the Hessian (m × m, to be symmetrized) if it was asked for.
cdef struct Sums:
    Census census
    Tally tally
    double trials, successes
    double invalid  # responses outside [0, 1], and proportions with no counts
    double moved, against

cdef enum:
    HEAD = 14  # the size of Sums in doubles

# A row whose score²/curvature is below this is counted as `far`.
cdef inline double far_floor() noexcept nogil:
    return 1e-14

cdef Py_ssize_t sums_doubles(Py_ssize_t m, int wanted) noexcept nogil
# In double-double if the estimate is `precise`; otherwise `lo` may be NULL.
cdef Status evaluate(const Columns*, const Estimate*, Link, int wanted, double* hi, double* lo,
                     Work*) noexcept nogil

# For one trial of each row, the slope of the log-likelihood in η and its negated curvature, were the trial a
# success and were it a failure. A row of count w and proportion y has w·y successes.
cdef struct Outcomes:
    double* success
    double* success_curvature
    double* failure
    double* failure_curvature

# They are the tile's first four spare vectors; the next two are scratch.
cdef Outcomes outcomes(Tile*, const Estimate*, Link, bint expected) noexcept nogil
