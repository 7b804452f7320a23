"""The Family contract, over the table of formulas."""
from libc.math cimport INFINITY, NAN, isfinite, pow
from libc.string cimport strcmp

from fastreg.kernels.linalg.simd cimport (
    BINOMIAL,
    CANONICAL,
    GAMMA,
    GAUSSIAN,
    INVERSE_GAUSSIAN,
    LOG_LINK,
    NEGBIN,
    POISSON,
    TWEEDIE,
    Observations,
    leaves,
)

cdef enum:
    BLOCK = 256  # rows of scratch on the stack
    NDISTRIBUTIONS = 7

# In the order of Distribution.
cdef const char* NAMES[NDISTRIBUTIONS]
NAMES[:] = ["gaussian", "binomial", "poisson", "negbin", "gamma", "inverse_gaussian", "tweedie"]
DISTRIBUTIONS = tuple([NAMES[index].decode() for index in range(NDISTRIBUTIONS)])

cdef double ONES[BLOCK]
cdef double ZEROS[BLOCK]
for row in range(BLOCK):
    ONES[row] = 1


cdef Family find_family(Distribution distribution, const char* link, double parameter) noexcept nogil:
    cdef int index = 1
    while leaves.families[index].link_name != NULL:
        if leaves.families[index].distribution == distribution:
            if link == NULL or not strcmp(leaves.families[index].link_name, link):
                return Family(index, distribution, parameter)
        index += 1
    return Family(-1, distribution, parameter)


cdef Family named_family(const char* name, const char* link, double parameter) noexcept nogil:
    cdef int index
    for index in range(NDISTRIBUTIONS):
        if not strcmp(NAMES[index], name):
            return find_family(<Distribution>index, link, parameter)
    return Family(-1, GAUSSIAN, parameter)


cdef int POISSON_LOG = find_family(POISSON, "log", 0).index


cdef const Formulas* formulas(const Family* family) noexcept nogil:
    return &leaves.families[POISSON_LOG if family.parameter == INFINITY else family.index]


cdef void one_outcome(const Family* family, const double* eta, const double* outcome, const double* weight,
                      Py_ssize_t rows, double* score, double* curvature, Tally* tally) noexcept nogil:
    cdef Observations trials = Observations(eta, outcome, weight, rows, 0, far_floor(family), False, score,
                                            curvature)
    formulas(family).likelihood(&trials, tally, NULL)


cdef void outcomes(const Family* family, const double* eta, Py_ssize_t rows, bint expected,
                   Outcomes out) noexcept nogil:
    cdef Tally ignored = empty_tally()
    cdef Py_ssize_t i, count, start = 0
    while start < rows:
        count = min(rows - start, <Py_ssize_t>BLOCK)
        one_outcome(family, eta + start, ONES, ONES, count, out.success + start, out.success_curvature + start,
                    &ignored)
        one_outcome(family, eta + start, ZEROS, ONES, count, out.failure + start, out.failure_curvature + start,
                    &ignored)
        start += count
    if expected:
        for i in range(rows):  # μ′²/(μ·(1 − μ)) is the product of the two scores.
            out.success_curvature[i] = out.failure_curvature[i] = -out.success[i] * out.failure[i]


cdef void information_slopes(const Family* family, const double* eta, Py_ssize_t rows, double* out) noexcept nogil:
    cdef double success[BLOCK]
    cdef double success_curvature[BLOCK]
    cdef double failure[BLOCK]
    cdef double failure_curvature[BLOCK]
    cdef Py_ssize_t i, count, start = 0
    while start < rows:
        count = min(rows - start, <Py_ssize_t>BLOCK)
        outcomes(family, eta + start, count, False,
                 Outcomes(&success[0], &success_curvature[0], &failure[0], &failure_curvature[0]))
        for i in range(count):
            out[start + i] = success_curvature[i] * failure[i] + failure_curvature[i] * success[i]
        start += count


cdef void split_shares(const Family* family, const double* eta, const double* y, const double* weight,
                       Py_ssize_t rows, double* score, double* curvature, Tally* tally) noexcept nogil:
    """`derivatives` for at most BLOCK binomial rows that are not all 0 and 1."""
    cdef double successes[BLOCK]
    cdef double failures[BLOCK]
    cdef double failure_score[BLOCK]
    cdef double failure_curvature[BLOCK]
    cdef Py_ssize_t i
    for i in range(rows):
        successes[i], failures[i] = weight[i] * y[i], weight[i] * (1 - y[i])
        tally.invalid += isfinite(y[i]) and not 0 <= y[i] <= 1
    tally.shares += 1
    one_outcome(family, eta, ONES, successes, rows, score, curvature, tally)
    one_outcome(family, eta, ZEROS, failures, rows, failure_score, failure_curvature, tally)
    for i in range(rows):
        score[i] += failure_score[i]
        curvature[i] += failure_curvature[i]


cdef void expect_curvature(const Family* family, const double* eta, const double* weight, Py_ssize_t rows,
                           double* curvature) noexcept nogil:
    """For at most BLOCK binomial rows."""
    cdef double success[BLOCK]
    cdef double failure[BLOCK]
    cdef Py_ssize_t i
    outcomes(family, eta, rows, True, Outcomes(&success[0], curvature, &failure[0], curvature))
    for i in range(rows):
        curvature[i] *= weight[i]


cdef void derivatives(const Family* family, const double* eta, const double* y, const double* weight,
                      Py_ssize_t rows, bint expected, double* score, double* curvature, Tally* tally,
                      Ahead* ahead) noexcept nogil:
    cdef const Formulas* form = formulas(family)
    cdef Observations block = Observations(eta, y, weight, rows, family.parameter, far_floor(family), expected,
                                           score, curvature)
    cdef Tally before
    while rows > 0:
        block.rows, before = min(rows, <Py_ssize_t>BLOCK), tally[0]
        form.likelihood(&block, tally, ahead)
        if tally.shares != before.shares:
            tally[0] = before
            split_shares(family, block.eta, block.y, block.weight, block.rows, block.score, block.curvature, tally)
        if family.distribution == BINOMIAL and expected and not form.traits & CANONICAL:
            expect_curvature(family, block.eta, block.weight, block.rows, block.curvature)
        block.eta, block.y, block.weight = block.eta + block.rows, block.y + block.rows, block.weight + block.rows
        block.score, block.curvature = block.score + block.rows, block.curvature + block.rows
        rows -= block.rows


cdef void means(const Family* family, const double* eta, Py_ssize_t rows, Means out) noexcept nogil:
    formulas(family).means(eta, rows, out)


cdef Mean mean_at(const Family* family, double eta) noexcept nogil:
    cdef double etas[8]
    cdef double values[4][8]
    etas[:] = [eta, eta, eta, eta, eta, eta, eta, eta]
    means(family, etas, 8, Means(&values[0][0], &values[1][0], &values[2][0], &values[3][0]))
    return Mean(values[0][0], values[1][0], values[2][0], values[3][0])


cdef double link_at(const Family* family, double mean) noexcept nogil:
    return formulas(family).link(mean)


cdef double variance(const Family* family, double mean, double complement) noexcept nogil:
    if family.distribution == GAUSSIAN:
        return 1
    if family.distribution == BINOMIAL:
        return mean * complement
    if family.distribution == POISSON:
        return mean
    if family.distribution == NEGBIN:
        return mean + mean * (mean / family.parameter)
    if family.distribution == GAMMA:
        return mean * mean
    if family.distribution == INVERSE_GAUSSIAN:
        return mean * mean * mean
    return pow(mean, family.parameter) if family.distribution == TWEEDIE else NAN


cdef bint has_dispersion(const Family* family) noexcept nogil:
    return family.distribution not in (BINOMIAL, POISSON, NEGBIN)


cdef bint can_separate(const Family* family) noexcept nogil:
    if family.distribution == BINOMIAL:
        return True
    return formulas(family).traits & LOG_LINK and family.distribution not in (GAMMA, INVERSE_GAUSSIAN)


cdef double open_side(const Family* family, double y) noexcept nogil:
    if family.distribution == BINOMIAL:
        return (y == 1) - (y == 0)
    return -1 if y == 0 and family.distribution != GAUSSIAN and can_separate(family) else 0


cdef double far_floor(const Family* family) noexcept nogil:
    # Well above the square of the last step, which is longer where the dispersion may be large.
    return 1e-14 if family.distribution == BINOMIAL else 1e-10
