# Limited-memory BFGS: recent steps correct an information matrix that is stale or approximate.
from fastreg.kernels.estimates.solution cimport Estimate


cdef enum:
    PAIRS = 12

cdef struct Secants:
    Py_ssize_t count  # of the pairs ever added; set it to 0 to forget them
    double* pairs  # PAIRS × 2m values: a step, and how far the score fell along it

cdef void remember(Secants*, Py_ssize_t m, const double* step, const double* score_before,
                   const double* score_after) noexcept nogil
# step = H⁻¹·score, where H is the estimate's information, corrected by at least one pair. `scratch` holds m values.
cdef void corrected_step(const Secants*, const Estimate*, const double* score, double* step,
                         double* scratch) noexcept nogil
