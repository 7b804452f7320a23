"""The table of functions behind fastreg.h."""
from cpython.pycapsule cimport PyCapsule_New
from libc.math cimport NAN, isnan
from libc.stdint cimport uintptr_t
from libc.string cimport memcpy, memset

from fastreg.capi cimport Data, GLMResult, Model, Options, Result
from fastreg.kernels.data.moments cimport State, merge, open_state, state_doubles
from fastreg.kernels.data.tiles cimport FLOAT64, Block, Columns, Values
from fastreg.kernels.drivers.fitting cimport Method, fit_design, open_fit
from fastreg.kernels.estimates.solution cimport Estimate, dispersion, rsquared
from fastreg.kernels.families.family cimport Family, is_least_squares, named_family
from fastreg.kernels.linalg.blas cimport root_sandwich, root_square
from fastreg.kernels.linalg.simd cimport BINOMIAL, GAUSSIAN, NEGBIN, TWEEDIE
from fastreg.kernels.runtime.work cimport (
    COLLINEAR,
    INVALID,
    NO_MEMORY,
    OK,
    TOO_FEW_ROWS,
    Status,
    Work,
    doubles,
    open_work,
)
from fastreg.kernels.scores.lone_rows cimport blank_doubtful
from fastreg.kernels.scores.meat cimport CLASSICAL, HC3, Errors
from fastreg.kernels.scores.small_sandwiches cimport is_singular
from fastreg.kernels.solvers.likelihood cimport SATURATED, Sums, evaluate, sums_doubles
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
        int (*glm)(const Data*, const Model*, const Options*, GLMResult*, void*, size_t) noexcept nogil

cdef double DEFAULT_POWER = 1.5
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
            total = scale * matrix[i * m + j] if not (isnan(fit.bse[i]) or isnan(fit.bse[j])) else NAN
            out[(i - first) * k + j - first] = out[(j - first) * k + i - first] = total


cdef void allow_for_theta(const Estimate* fit, double* meat) noexcept nogil:
    """The classical covariance of a fit whose θ was estimated, as a meat."""
    cdef Py_ssize_t i, j, m = fit.m
    for i in range(m):
        for j in range(m):
            meat[i * m + j] = (i == j) + fit.effects[i] * fit.effects[j]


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
    if result.cov != NULL and not robust and fit.stats.theta_se > 0:
        allow_for_theta(fit, meat)
        robust = True
    if result.cov != NULL:
        write_covariance(fit, meat, robust, 1 if robust else dispersion(fit), k, result.cov)
    return status


cdef Family family_of(const Model* model) noexcept nogil:
    """Its index is −1 if there is no such family, or if the rest of the model does not go with it."""
    cdef Family family = Family(0, GAUSSIAN, 0)
    cdef bint valid = model.link == NULL and model.offset == NULL and model.parameter == 0
    if model.family != NULL:
        family, valid = named_family(model.family, model.link, model.parameter), model.parameter == 0
    if family.distribution == NEGBIN:
        family.parameter, valid = NAN if valid else model.parameter, model.parameter >= 0
    if family.distribution == TWEEDIE:
        family.parameter = DEFAULT_POWER if valid else model.parameter
        valid = 1 < family.parameter < 2
    valid = valid and (model.offset == NULL or readable(model.offset))
    return family if valid and (model.counts == NULL or readable(model.counts)) else Family(-1, GAUSSIAN, 0)


cdef void report_deviances(Status status, const Estimate* fit, GLMResult* result) noexcept nogil:
    result.deviance = result.null_deviance = result.pearson_chi2 = result.scale = NAN
    result.theta = result.theta_se = NAN
    if status > COLLINEAR:
        return
    result.scale = dispersion(fit)
    if is_least_squares(&fit.family):
        result.deviance = result.pearson_chi2 = fit.stats.ssr
        result.null_deviance = fit.stats.ssr + fit.stats.ess
        return
    result.deviance, result.null_deviance = fit.stats.deviance, fit.stats.null_deviance
    result.pearson_chi2 = fit.stats.pearson
    if fit.family.distribution == NEGBIN:
        result.theta, result.theta_se = fit.family.parameter, fit.stats.theta_se if fit.stats.theta_se else NAN


cdef Status sum_series(const Columns* design, Estimate* fit, Work* work) noexcept nogil:
    """Tweedie's likelihood, at Pearson's dispersion."""
    cdef Py_ssize_t size = sums_doubles(fit.m, SATURATED)
    cdef double* sums = doubles(work, 2 * size)
    if sums == NULL or evaluate(design, fit, SATURATED, sums, sums + size if fit.stats.precise else NULL, work):
        return NO_MEMORY
    fit.stats.llf = (<Sums*>sums).saturated - fit.stats.deviance / (2 * dispersion(fit))
    return OK


cdef int fit_model(const Data* data, const Model* model, const Options* options, Result* result, GLMResult* more,
                   void* buffer, size_t size) noexcept nogil:
    """`more` may be NULL."""
    cdef Options chosen = options[0] if options != NULL else Options(0, 0, 0, 0)
    cdef bint intercept = not chosen.no_intercept
    cdef Family family = family_of(model)
    cdef Matrix matrix
    cdef Estimate fit
    cdef Method method
    cdef Work work
    if family.index < 0 or not 0 <= chosen.vcov <= HC3 or (chosen.firth and family.distribution != BINOMIAL):
        return INVALID
    if not (result != NULL and describe(&matrix, data, intercept) and lend(&work, buffer, size, data.ncols)):
        return INVALID
    matrix.design.offset = vector(model.offset, model.offset_stride)
    matrix.design.counts = vector(model.counts, model.count_stride)
    matrix.block.sparse.single = model.was_float32 != 0
    method.model.family, method.errors = family, <Errors>chosen.vcov
    method.model.expected, method.model.firth = chosen.expected != 0, chosen.firth != 0
    cdef double* meat = open_fit(&fit, data.ncols + 1, &work)
    cdef Status status = fit_design(&matrix.design, &method, &fit, meat, &work)
    # A row that is fitted exactly makes the meat singular, unless a penalty moves its score.
    if status <= COLLINEAR and method.errors != CLASSICAL and (chosen.firth or is_singular(&fit, meat, &work)):
        if blank_doubtful(&matrix.design, &fit, method.model.expected, meat, &work) != OK:
            status = NO_MEMORY
    if status <= COLLINEAR and model.sum_series and family.distribution == TWEEDIE and dispersion(&fit) > 0:
        status = max(status, sum_series(&matrix.design, &fit, &work))
    if more != NULL:
        report_deviances(status, &fit, more)
    return report(status, &fit, data.ncols + intercept, meat, method.errors != CLASSICAL, result)


cdef Model LEAST_SQUARES = Model(NULL, NULL, 0, NULL, 0, NULL, 0, 0, 0)
cdef Model LOGIT = Model("binomial", "logit", 0, NULL, 0, NULL, 0, 0, 0)
cdef Model PROBIT = Model("binomial", "probit", 0, NULL, 0, NULL, 0, 0, 0)


cdef int ols(const Data* data, const Options* options, Result* result, void* work, size_t size) noexcept nogil:
    return fit_model(data, &LEAST_SQUARES, options, result, NULL, work, size)


cdef int logit(const Data* data, const Options* options, Result* result, void* work, size_t size) noexcept nogil:
    return fit_model(data, &LOGIT, options, result, NULL, work, size)


cdef int probit(const Data* data, const Options* options, Result* result, void* work, size_t size) noexcept nogil:
    return fit_model(data, &PROBIT, options, result, NULL, work, size)


cdef int glm(const Data* data, const Model* model, const Options* options, GLMResult* result, void* work,
             size_t size) noexcept nogil:
    if result == NULL:
        return INVALID
    return fit_model(data, model if model != NULL else &LEAST_SQUARES, options, &result.fit, result, work, size)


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
api.accumulator_solve, api.glm = accumulator_solve, glm

table = PyCapsule_New(&api, "fastreg_api", NULL)
# For Numba, which links by name.
addresses = {
    "workspace_size": <uintptr_t>api.workspace_size,
    "ols": <uintptr_t>api.ols,
    "logit": <uintptr_t>api.logit,
    "probit": <uintptr_t>api.probit,
    "glm": <uintptr_t>api.glm,
    "accumulator_size": <uintptr_t>api.accumulator_size,
    "accumulator_init": <uintptr_t>api.accumulator_init,
    "accumulator_update": <uintptr_t>api.accumulator_update,
    "accumulator_merge": <uintptr_t>api.accumulator_merge,
    "accumulator_solve": <uintptr_t>api.accumulator_solve,
}
