from fastreg.kernels.data.designs cimport Design
from fastreg.kernels.data.gaps cimport count_gaps, seek_gaps
from fastreg.kernels.drivers.results cimport record
from fastreg.kernels.estimates.solution cimport Solution, estimate_doubles, open_estimate
from fastreg.kernels.families.family cimport is_least_squares
from fastreg.kernels.runtime.work cimport COLLINEAR, OK, TOO_FEW_ROWS, Job, zeros
from fastreg.kernels.scores.meat cimport CLASSICAL, HC3, robust_errors
from fastreg.kernels.solvers.irls cimport checked_model, maximize
from fastreg.kernels.solvers.ols cimport least_squares

# Up to this size a fit is so quick that the rare one with something to explain can be made twice.
cdef Py_ssize_t DIRECT_VALUES = 100_000


cdef double* open_fit(Estimate* fit, Py_ssize_t m, Work* work) noexcept nogil:
    cdef double* buffer = zeros(work, estimate_doubles(m) + m * m)
    if buffer == NULL:
        return NULL
    open_estimate(fit, m, buffer)
    return buffer + estimate_doubles(m)


cdef Status fit_design(const Columns* design, const Method* method, Estimate* fit, double* meat,
                       Work* work) noexcept nogil:
    cdef Status status = TOO_FEW_ROWS
    fit.stats.nobs = 0
    if design.nrows and is_least_squares(&method.model.family):
        status = least_squares(design, fit, NULL, work)
    elif design.nrows:
        status = maximize(design, &method.model, fit, work)
    return add_errors(status, design, method, fit, meat, work)


cdef Status add_errors(Status status, const Columns* design, const Method* method, Estimate* fit, double* meat,
                       Work* work) noexcept nogil:
    if status > COLLINEAR or method.errors == CLASSICAL:
        return status
    cdef Status robust = robust_errors(design, fit, method.model.expected, method.errors, meat, work)
    return status if robust == OK else robust


cdef void record_fit(const Rows* out, Py_ssize_t row, Status status, const Columns* design, const Method* method,
                     const Estimate* fit) noexcept nogil:
    record(out, row, status, fit if status <= COLLINEAR else NULL, not is_least_squares(&method.model.family),
           fit.stats.nobs if status == TOO_FEW_ROWS else design.nrows)


cdef Method checked_method(Likelihood family, bint expected, bint firth, int errors) except *:
    cdef Method method
    if not 0 <= errors <= HC3:
        raise ValueError("there is no such covariance")
    method.model, method.errors = checked_model(family, expected, firth), <Errors>errors
    return method


cdef Solution solve_plain(Design design, const Method* method, Likelihood family, threads):
    cdef Solution solution = Solution.__new__(Solution, design.c.ncols, family, design.c.intercept)
    cdef Job job = Job.__new__(Job, threads, design.c.nrows, design.c.ncols + 2)
    job.begin()
    with nogil:
        solution.status = fit_design(&design.c, method, &solution.c, NULL, &job.work)
    job.end()
    return solution


def fit_plain(list blocks not None, y, weights, bint intercept, Likelihood family not None, bint firth, bint drops,
              threads):
    """The solution and design of plain columns, how many missing rows it `drops`, and any mask of the others.

    None if the columns are large, and if there is something to explain.
    """
    cdef Design design = Design.__new__(Design, blocks, len(y), y, weights, intercept)
    cdef Py_ssize_t nrows = design.c.nrows, width = design.c.ncols
    if nrows < width or nrows * width > DIRECT_VALUES:
        return None
    cdef Method method = checked_method(family, False, firth, CLASSICAL)
    kept = seek_gaps(design) if drops else None
    cdef Solution solution = solve_plain(design, &method, family, threads)
    if solution.status != OK or solution.c.stats.shares:
        return None
    cdef Py_ssize_t ngaps = 0 if kept is None else count_gaps(kept, nrows)
    return solution, design, ngaps, kept if ngaps else None
