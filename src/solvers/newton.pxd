# Newton's method on the binary likelihood, from a given start. It reads rows only through `Search.source`.
from fastreg.kernels.estimates.solution cimport Estimate
from fastreg.kernels.runtime.work cimport Status, Work
from fastreg.kernels.solvers.likelihood cimport Model, Sums
from fastreg.kernels.solvers.secant cimport Secants


# Does what `likelihood.evaluate` does, on whatever rows there are.
ctypedef Status (*Source)(void* rows, const Estimate*, const Model*, int wanted, double* hi, double* lo,
                          Work*) noexcept nogil

cdef struct Search:
    Source source
    void* rows
    const Model* model
    Estimate* fit
    const char* skip
    # Whether `skip` is known to hold every collinear column. If not, doubt about one ends the climb.
    bint surveyed
    double price  # of a pass with the Hessian, in passes without
    # Set by the climb.
    Sums counts  # of the first pass
    double loglik, objective  # at the last point accepted; the objective has Firth's penalty
    double decrement  # the length of Newton's step from there, in standard errors
    double staleness  # the relative error of the root, as the information at that point
    # Memory.
    Secants secants
    double* hi
    double* lo
    double* scratch
    double* base  # that point: `coef`, then `coef_lo`
    double* score
    double* step

cdef enum Start:
    GIVEN  # the estimate's coefficients
    DISCRIMINANT  # they are zero, and the first step is that of linear discriminant analysis
    ROUGH  # the estimate is close, and its root is right to within `staleness`

# Of the model with a constant alone.
cdef double null_loglik(double successes, double trials) noexcept nogil
# Sets the memory. Check `work.failed` afterwards.
cdef void open_search(Search*, Py_ssize_t m, Work*) noexcept nogil
# Returns OK at the maximum, with the root of the information there; or at a `rough` estimate, whose error
# is small beside its standard errors. COLLINEAR asks for a survey. SEPARATED has its direction in `coef`.
cdef Status climb(Search*, Start, bint rough, Work*) noexcept nogil
