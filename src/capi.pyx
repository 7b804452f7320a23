"""The table of functions behind fastreg.h."""
from cpython.pycapsule cimport PyCapsule_New
from libc.math cimport NAN
from libc.stdint cimport uintptr_t
from libc.string cimport memcpy, memset

from fastreg.capi cimport Data, Options, Result
from fastreg.kernels.data.moments cimport State, merge, open_state, state_doubles
from fastreg.kernels.data.tiles cimport FLOAT64, Block, Columns, Values
from fastreg.kernels.drivers.fitting cimport Method, fit_design, open_fit
from fastreg.kernels.estimates.solution cimport Estimate, dispersion, rsquared
from fastreg.kernels.families.family cimport Family, find_family, is_least_squares
from fastreg.kernels.linalg.blas cimport root_sandwich, root_square
from fastreg.kernels.linalg.simd cimport BINOMIAL, GAUSSIAN
from fastreg.kernels.runtime.work cimport COLLINEAR, INVALID, OK, TOO_FEW_ROWS, Status, Work, doubles, open_work
from fastreg.kernels.scores.meat cimport CLASSICAL, HC3, Errors
from fastreg.kernels.solvers.ols cimport measure_chunk, solve_state

from fastreg.core.limits import MAX_COLUMNS


cdef extern from "fastreg.h":
    int FASTREG_API_VERSION
    ctypedef int (*fastreg_fit)(const Data*, const Options*, Result*, void*, size_t) noexcept nogil
    ctypedef struct fastreg_api:
        Py_ssize_t version
        size_t (*workspace_size)(Py_ssize_t) noexcept nogil
        fastreg_fit ols, logit, probit
        size_t (*accumulator_size)(Py_ssize_t) noexcept nogil
        int (*accumulator_init)(double*, Py_ssize_t, int) noexcept nogil
        int (*accumulator_update)(double*, const Data*, void*, size_t) noexcept nogil
        int (*accumulator_merge)(double*, const double*, void*, size_t) noexcept nogil
        int (*accumulator_solve)(const double*, Result*, void*, size_t) noexcept nogil

cdef Py_ssize_t WIDEST = MAX_COLUMNS

# An accumulator is this, followed by its moments.
cdef struct Header:
    double mark, ncols, intercept

cdef Py_ssize_t HEADER = 3
cdef double MARK = 7.3571e-11

# A design, and what it points to.
cdef struct Matrix:
    Columns design
    Block block
    Values values


cdef size_t workspace_size(Py_ssize_t ncols) noexcept nogil:
    """Enough for the precise path too: a dozen squares, and a tile of high and low parts."""
    cdef size_t q = ncols + 2
    return sizeof(double) * (14 * q * q + 700 * q + 10000) if 0 <= ncols <= WIDEST else 0


cdef bint lend(Work* work, void* buffer, size_t size, Py_ssize_t ncols) noexcept nogil:
    open_work(work, buffer, size)
    return buffer != NULL and 0 < workspace_size(ncols) <= size


cdef inline bint readable(const double* values) noexcept nogil:
    return values != NULL and <uintptr_t>values % sizeof(double) == 0


cdef inline Values vector(const double* values, Py_ssize_t stride) noexcept nogil:
    return Values(<const char*>values, stride * <Py_ssize_t>sizeof(double), 0, FLOAT64)


cdef bint describe(Matrix* matrix, const Data* data, bint intercept) noexcept nogil:
    if data == NULL or data.nrows < 0 or data.ncols < 1 - intercept:
        return False
    if data.nrows and not (readable(data.y) and (readable(data.x) or not data.ncols)):
        return False
    memset(matrix, 0, sizeof(Matrix))
    matrix.values = vector(data.x, data.row_stride)
    matrix.values.column_stride = data.column_stride * <Py_ssize_t>sizeof(double)
    matrix.block.width, matrix.block.nfactors, matrix.block.factors = data.ncols, 1, &matrix.values
    cdef Columns* design = &matrix.design
    design.blocks, design.nblocks, design.ncols = &matrix.block, data.ncols > 0, data.ncols
    design.response, design.weights = vector(data.y, data.y_stride), vector(data.weights, data.weight_stride)
    design.intercept, design.nrows, design.every = intercept, data.nrows, 1
    return data.weights == NULL or readable(data.weights)


cdef void write_covariance(const Estimate* fit, double* matrix, bint robust, double scale, Py_ssize_t k,
                           double* out) noexcept nogil:
    """`matrix` holds the meat if the errors are robust, and is spent."""
    cdef Py_ssize_t i, j, t, m = fit.m, first = m - k
    cdef double total
    # The intercept's row comes from `origin`; subtracting the shifts here would cancel.
    cdef double* reach = fit.effects
    for i in range(m):
        reach[i] = 0 if robust else fit.origin[i]
        if robust:
            for t in range(m):
                reach[i] += matrix[i * m + t] * fit.origin[t]
    if robust:
        root_sandwich(fit.root, m, matrix)
    else:
        root_square(fit.root, m, matrix)
    for j in range(m):
        total = 0
        for t in range(j, m):
            total += reach[t] * (fit.root[t * m + j] if j else fit.origin[t])
        matrix[j * m] = total
    for i in range(first, m):
        for j in range(first, i + 1):
            total = scale * matrix[i * m + j] if fit.root[i * m + i] and fit.root[j * m + j] else NAN
            out[(i - first) * k + j - first] = out[(j - first) * k + i - first] = total


cdef int report(Status status, Estimate* fit, Py_ssize_t k, double* meat, bint robust,
                Result* result) noexcept nogil:
    cdef Py_ssize_t j, first = fit.m - k
    cdef bint fitted = status <= COLLINEAR
    for j in range(k):
        if result.params != NULL:
            result.params[j] = fit.params[first + j] if fitted else NAN
        if result.bse != NULL:
            result.bse[j] = fit.bse[first + j] if fitted else NAN
    result.nobs = result.rank = result.rsquared = result.ssr = result.llf = NAN
    if not fitted:
        if result.cov != NULL:
            for j in range(k * k):
                result.cov[j] = NAN
        return status
    result.nobs, result.rank = fit.stats.nobs, fit.stats.rank
    result.rsquared = rsquared(fit.stats, not is_least_squares(&fit.family))
    if is_least_squares(&fit.family):
        result.ssr = fit.stats.ssr
    else:
        result.llf = fit.stats.llf
    if result.cov != NULL:
        write_covariance(fit, meat, robust, 1 if robust else dispersion(fit), k, result.cov)
    return status


cdef int fit_model(Family family, const Data* data, const Options* options, Result* result, void* buffer,
                   size_t size) noexcept nogil:
    cdef Options chosen = options[0] if options != NULL else Options(0, 0, 0, 0)
    cdef bint intercept = not chosen.no_intercept
    cdef Matrix matrix
    cdef Estimate fit
    cdef Method method
    cdef Work work
    if not (result != NULL and 0 <= chosen.vcov <= HC3 and not (chosen.firth and family.distribution != BINOMIAL)
            and describe(&matrix, data, intercept) and lend(&work, buffer, size, data.ncols)):
        return INVALID
    method.model.family, method.errors = family, <Errors>chosen.vcov
    method.model.expected, method.model.firth = chosen.expected != 0, chosen.firth != 0
    cdef double* meat = open_fit(&fit, data.ncols + 1, &work)
    cdef Status status = fit_design(&matrix.design, &method, &fit, meat, &work)
    return report(status, &fit, data.ncols + intercept, meat, method.errors != CLASSICAL, result)


cdef int ols(const Data* data, const Options* options, Result* result, void* work, size_t size) noexcept nogil:
    return fit_model(Family(0, GAUSSIAN, 0), data, options, result, work, size)


cdef int logit(const Data* data, const Options* options, Result* result, void* work, size_t size) noexcept nogil:
    return fit_model(find_family(BINOMIAL, "logit", 0), data, options, result, work, size)


cdef int probit(const Data* data, const Options* options, Result* result, void* work, size_t size) noexcept nogil:
    return fit_model(find_family(BINOMIAL, "probit", 0), data, options, result, work, size)


cdef size_t accumulator_size(Py_ssize_t ncols) noexcept nogil:
    return HEADER + state_doubles(ncols) if 0 <= ncols <= WIDEST else 0


cdef int accumulator_init(double* state, Py_ssize_t ncols, int no_intercept) noexcept nogil:
    if not (readable(state) and accumulator_size(ncols) and (ncols or not no_intercept)):
        return INVALID
    memset(state, 0, accumulator_size(ncols) * sizeof(double))
    (<Header*>state)[0] = Header(MARK, ncols, not no_intercept)
    return OK


cdef const Header* open_accumulator(const double* buffer, State* state) noexcept nogil:
    """NULL if it was never initialised."""
    cdef const Header* header = <const Header*>buffer
    if not (readable(buffer) and header.mark == MARK and 0 <= header.ncols <= WIDEST):
        return NULL
    open_state(state, <Py_ssize_t>header.ncols, <double*>buffer + HEADER)
    return header


cdef int accumulator_update(double* accumulator, const Data* data, void* buffer, size_t size) noexcept nogil:
    cdef State state, chunk
    cdef Matrix matrix
    cdef Work work
    cdef const Header* header = open_accumulator(accumulator, &state)
    if not (header != NULL and describe(&matrix, data, header.intercept != 0) and data.ncols == header.ncols
            and lend(&work, buffer, size, data.ncols)):
        return INVALID
    open_state(&chunk, data.ncols, doubles(&work, state_doubles(data.ncols)))
    cdef Status status = measure_chunk(&matrix.design, &chunk, &work)
    if status == OK:
        merge(&state, &chunk)
    return status


cdef int accumulator_merge(double* accumulator, const double* other, void* buffer, size_t size) noexcept nogil:
    cdef State state, part
    cdef Work work
    cdef const Header* first = open_accumulator(accumulator, &state)
    cdef const Header* second = open_accumulator(other, &part)
    if not (first != NULL and second != NULL and first.ncols == second.ncols
            and first.intercept == second.intercept and lend(&work, buffer, size, state.side - 2)):
        return INVALID
    cdef Py_ssize_t count = state_doubles(state.side - 2)
    open_state(&part, state.side - 2, <double*>memcpy(doubles(&work, count), part.shift, count * sizeof(double)))
    merge(&state, &part)
    return OK


cdef int accumulator_solve(const double* accumulator, Result* result, void* buffer, size_t size) noexcept nogil:
    cdef State state
    cdef Estimate fit
    cdef Work work
    cdef const Header* header = open_accumulator(accumulator, &state)
    if not (header != NULL and result != NULL and lend(&work, buffer, size, state.side - 2)):
        return INVALID
    cdef Py_ssize_t k = state.side - 2 + (header.intercept != 0)
    cdef double* scratch = open_fit(&fit, state.side - 1, &work)
    cdef Status status = solve_state(&state, header.intercept != 0, &fit, &work)
    if status == COLLINEAR and fit.stats.rank == fit.stats.nobs:
        status = TOO_FEW_ROWS
    return report(status, &fit, k, scratch, False, result)


cdef fastreg_api api
api.version, api.workspace_size = FASTREG_API_VERSION, workspace_size
api.ols, api.logit, api.probit = ols, logit, probit
api.accumulator_size, api.accumulator_init = accumulator_size, accumulator_init
api.accumulator_update, api.accumulator_merge = accumulator_update, accumulator_merge
api.accumulator_solve = accumulator_solve

table = PyCapsule_New(&api, "fastreg_api", NULL)
# For Numba, which links by name.
addresses = {
    "workspace_size": <uintptr_t>api.workspace_size,
    "ols": <uintptr_t>api.ols,
    "logit": <uintptr_t>api.logit,
    "probit": <uintptr_t>api.probit,
    "accumulator_size": <uintptr_t>api.accumulator_size,
    "accumulator_init": <uintptr_t>api.accumulator_init,
    "accumulator_update": <uintptr_t>api.accumulator_update,
    "accumulator_merge": <uintptr_t>api.accumulator_merge,
    "accumulator_solve": <uintptr_t>api.accumulator_solve,
}
