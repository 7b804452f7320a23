"""A least-squares scan, from one pass over the candidates.

The basis is [Q, E]: nearly orthonormal columns that span the covariates, then each response's residuals from them.
A candidate g needs only gᵀ[Q, E] and gᵀg; its missing rows are taken out of the moments of the basis, which all
candidates share. Where that would cancel too many digits, the status is NOT_CONVERGED: fit it by itself.
"""
cimport cython
from libc.math cimport INFINITY, NAN, sqrt
from libc.stdint cimport int8_t, int64_t, uint8_t, uint64_t
from libc.string cimport memcpy, memset

from fastreg.kernels.data.candidates cimport (
    LEAST_SHARE,
    MOST_CANCELLATION,
    STRIPE_GROUP,
    STRIPE_LD,
    STRIPE_ROWS,
    Candidates,
    Panel,
    Stripe,
    open_stripe,
    read_stripe,
    seek,
    stripe_rows,
    typical_value,
)
from fastreg.kernels.data.moments cimport unusable_square
from fastreg.kernels.linalg.blas cimport dot, invert_factor
from fastreg.kernels.linalg.simd cimport Matrix, leaves
from fastreg.kernels.runtime.platform cimport count_bits, lowest_bit
from fastreg.kernels.runtime.work cimport (
    COLLINEAR,
    NOT_CONVERGED,
    OK,
    Job,
    Work,
    close_private,
    doubles,
    open_private,
    run,
    take,
    zeros,
)

import numpy as np

# The candidates of one task. Packing the basis costs as much as three of them.
cdef Py_ssize_t WIDEST_STRIPE = 128, NARROWEST_STRIPE = 16

cdef struct Shared:
    const double* values  # nrows × width, row-major
    const double* scale  # each row's √weight, by which `values` is already multiplied; padded with zeros
    const uint64_t* used  # a bit for each row whose scale is not zero
    Py_ssize_t nrows, nused, words
    double weight_sum
    Py_ssize_t k, width  # the columns of Q, and of [Q, E]
    bint centred  # Q spans a constant
    const double* moments  # of the rows in use: Qᵀ[Q, E] as k × width, then the diagonal of EᵀE
    const double* root  # as `factor` leaves it for those

cdef struct Plan:
    const Shared* basis
    const Panel* panel
    Py_ssize_t stripe
    # count × responses
    double* params
    double* bse
    double* nobs
    double* df_resid
    int8_t* status
    Work* work

cdef struct Scratch:
    double* tile  # rows of the basis
    double* no_shift
    int64_t* index
    double* moments
    double* root
    double* whitened


cdef inline Py_ssize_t moment_count(const Shared* basis) noexcept nogil:
    return basis.k * basis.width + basis.width - basis.k


cdef inline Py_ssize_t root_count(const Shared* basis) noexcept nogil:
    return basis.k * basis.width + 1


cdef void open_scratch(Scratch* s, const Shared* basis, Work* work) noexcept nogil:
    s.tile, s.no_shift = doubles(work, basis.width * STRIPE_LD), zeros(work, basis.width)
    s.index = <int64_t*>take(work, (STRIPE_ROWS + 64) * sizeof(int64_t))
    s.moments, s.root = doubles(work, moment_count(basis)), doubles(work, root_count(basis))
    s.whitened = doubles(work, basis.k)


cdef Py_ssize_t pack_basis(const Shared* basis, Py_ssize_t start, const int64_t* index, Py_ssize_t count,
                           Scratch* s) noexcept nogil:
    """Load rows from `start` on, or those of `index`. Returns their number with the zeros that pad them."""
    cdef Matrix x = Matrix(<const char*>(basis.values + start * basis.width), basis.width * sizeof(double), index,
                           False, count, basis.width, s.no_shift)
    cdef Py_ssize_t j, rows = (count + 7) & ~7
    leaves.pack_rows(&x, s.tile, STRIPE_LD, NULL)
    for j in range(basis.width if rows > count else 0):
        memset(s.tile + j * STRIPE_LD + count, 0, (rows - count) * sizeof(double))
    return rows


cdef void add_listed_rows(const Shared* basis, Py_ssize_t count, Scratch* s) noexcept nogil:
    cdef Py_ssize_t j, k = basis.k, rows = pack_basis(basis, 0, s.index, count, s)
    cdef double* residuals = s.tile + k * STRIPE_LD
    leaves.cross(s.tile, basis.width, s.tile, k, STRIPE_LD, rows, s.moments, basis.width)
    for j in range(basis.width - k):
        s.moments[k * basis.width + j] += dot(residuals + j * STRIPE_LD, residuals + j * STRIPE_LD, rows)


cdef void measure_rows(const Shared* basis, const uint64_t* present, bint absent, Scratch* s) noexcept nogil:
    """Set the moments of the rows in use that are present, or of those that are `absent`."""
    cdef Py_ssize_t word, count = 0
    cdef uint64_t bits
    memset(s.moments, 0, moment_count(basis) * sizeof(double))
    for word in range(basis.words):
        bits = basis.used[word] & (~present[word] if absent else present[word])
        while bits:
            s.index[count] = 64 * word + lowest_bit(bits)
            count += 1
            bits &= bits - 1
        if count > STRIPE_ROWS - 64:
            add_listed_rows(basis, count, s)
            count = 0
    if count:
        add_listed_rows(basis, count, s)


cdef void factor(const Shared* basis, const double* moments, double size, double* root) noexcept nogil:
    """Set L⁻¹, where QᵀQ = L·Lᵀ; then L⁻¹·Qᵀe for each response; then how much L⁻¹ magnifies rounding in
    sums of this size, which is 1 for orthonormal columns and infinite for singular ones."""
    cdef Py_ssize_t i, j, r, k = basis.k, width = basis.width
    cdef double* effects = root + k * k
    cdef double trace = 0
    for i in range(k):
        memcpy(root + i * k, moments + i * width, k * sizeof(double))
    root[k * width] = INFINITY
    if k and not invert_factor(root, k):
        return
    for i in range(k):
        trace += dot(root + i * k, root + i * k, i + 1)
        for r in range(width - k):
            effects[r * k + i] = 0
            for j in range(i + 1):
                effects[r * k + i] += root[i * k + j] * moments[j * width + k + r]
    root[k * width] = max(size * trace - k, 0) + 1


cdef Py_ssize_t count_absent(const Shared* basis, const uint64_t* present) noexcept nogil:
    cdef Py_ssize_t word, count = 0
    for word in range(basis.words):
        if basis.used[word] & ~present[word]:
            count += count_bits(basis.used[word] & ~present[word])
    return count


cdef void factor_present(const Shared* basis, const uint64_t* present, bint downdate, Scratch* s) noexcept nogil:
    """Set the moments of a candidate's own rows, and their root."""
    cdef Py_ssize_t j
    cdef double size = 1 if downdate else 0
    measure_rows(basis, present, downdate, s)
    for j in range(moment_count(basis) if downdate else 0):
        s.moments[j] = basis.moments[j] - s.moments[j]
    for j in range(basis.k):
        size = max(size, s.moments[j * basis.width + j])
    factor(basis, s.moments, size, s.root)


cdef void solve(const Plan* plan, Py_ssize_t column, const double* products, double square, double shift,
                const uint64_t* present, Scratch* s) noexcept nogil:
    """Record a candidate's fits, by the theorem of Frisch, Waugh and Lovell."""
    cdef const Shared* basis = plan.basis
    cdef Py_ssize_t i, r, at, k = basis.k, responses = basis.width - k
    cdef Py_ssize_t nobs = basis.nused - count_absent(basis, present), df = nobs - k - 1
    cdef const double* moments = basis.moments
    cdef const double* root = basis.root
    cdef const double* summed = basis.moments  # the largest sums on the way to `moments`
    cdef const double* effects
    cdef double cross, slope, ssr
    if nobs < basis.nused:
        factor_present(basis, present, 2 * nobs > basis.nused, s)
        moments, root, summed = s.moments, s.root, basis.moments if 2 * nobs > basis.nused else s.moments
    for i in range(k):
        s.whitened[i] = dot(root + i * k, products, i + 1)
    cdef double left = square - dot(s.whitened, s.whitened, k)
    cdef double loss = root[k * basis.width] / MOST_CANCELLATION
    cdef bint constant = df > 0 and square == 0 and not has_nonzero(products, basis.width)
    cdef bint sound = (df > 0 and not unusable_square(square) and left > loss * square
                       and left > LEAST_SHARE * shift * shift * basis.weight_sum)
    for r in range(responses):
        at, effects = column * responses + r, root + k * k + r * k
        plan.params[at] = plan.bse[at] = plan.df_resid[at] = NAN
        plan.nobs[at], plan.status[at] = nobs, COLLINEAR if constant else NOT_CONVERGED
        if not sound:
            continue
        cross = products[k + r] - dot(s.whitened, effects, k)
        slope = cross / left
        ssr = moments[k * basis.width + r] - dot(effects, effects, k) - slope * cross
        if ssr >= loss * (summed[k * basis.width + r] + slope * slope * square):
            plan.params[at], plan.bse[at] = slope, sqrt(ssr / df) / sqrt(left)
            plan.df_resid[at], plan.status[at] = df, OK


cdef inline bint has_nonzero(const double* values, Py_ssize_t count) noexcept nogil:
    cdef Py_ssize_t j
    for j in range(count):
        if values[j] != 0:
            return True
    return False


cdef void scan_stripe(const Plan* plan, Py_ssize_t first, Py_ssize_t count, Work* work) noexcept nogil:
    cdef const Shared* basis = plan.basis
    cdef Py_ssize_t j, tile, start, rows, group, width = basis.width, words = basis.words
    cdef Stripe stripe
    cdef Scratch s
    open_stripe(&stripe, plan.panel, first, count, work)
    open_scratch(&s, basis, work)
    cdef double* columns = doubles(work, STRIPE_GROUP * STRIPE_LD)
    cdef double* products = zeros(work, count * width)
    cdef double* squares = zeros(work, count)
    cdef double* shift = zeros(work, count)
    cdef uint64_t* present = <uint64_t*>take(work, count * words * sizeof(uint64_t))
    if work.failed:
        plan.work.failed = True
        return
    for j in range(count if basis.centred else 0):
        shift[j] = typical_value(plan.panel, first + j, basis.scale)
    for tile in range(stripe_rows(basis.nrows) // STRIPE_ROWS):
        start = tile * STRIPE_ROWS
        seek(&stripe, start)
        rows = pack_basis(basis, start, NULL, stripe.count, &s)
        j = 0
        while j < count:
            group = min(STRIPE_GROUP, count - j)
            read_stripe(&stripe, j, group, shift + j, basis.scale + start, columns, squares + j,
                        <uint8_t*>(present + j * words) + start // 8, words * sizeof(uint64_t))
            leaves.cross(s.tile, width, columns, group, STRIPE_LD, rows, products + j * width, width)
            j += group
    for j in range(count):
        solve(plan, first + j, products + j * width, squares[j], shift[j], present + j * words, &s)


cdef void run_task(void* context, Py_ssize_t item, Py_ssize_t worker) noexcept nogil:
    cdef const Plan* plan = <const Plan*>context
    cdef Py_ssize_t first = item * plan.stripe
    cdef Work work
    cdef void* buffer = open_private(&work)
    scan_stripe(plan, first, min(plan.stripe, plan.panel.count - first), &work)
    close_private(&work, buffer)


@cython.final
cdef class Basis:
    """[Q, E], whose first `k` columns are Q, on rows that have been multiplied by `scale`."""

    cdef Shared c
    cdef tuple owners

    def __cinit__(self, const double[:, ::1] values not None, Py_ssize_t k, scale, bint centred):
        cdef Shared* basis = &self.c
        basis.nrows, basis.width, basis.k, basis.centred = values.shape[0], values.shape[1], k, centred
        if not 0 <= k < basis.width or scale.shape != (basis.nrows,) or not basis.nrows:
            raise ValueError("a basis needs rows, a scale for each, and a column of residuals")
        scale = np.concatenate([scale, np.zeros(stripe_rows(basis.nrows) - basis.nrows)], dtype=np.float64)
        cdef const double[::1] padded = scale
        cdef const uint64_t[::1] used = np.packbits(scale != 0, bitorder="little").view("<u8")
        cdef double[::1] sums = np.empty(moment_count(basis) + root_count(basis))
        self.owners = values, padded, used, sums
        basis.values, basis.scale, basis.used, basis.words = &values[0, 0], &padded[0], &used[0], used.shape[0]
        basis.nused, basis.weight_sum = np.count_nonzero(scale), np.square(scale).sum()
        basis.moments, basis.root = &sums[0], &sums[moment_count(basis)]
        cdef Scratch s
        cdef Job job = Job(1, 0, k)
        with job, nogil:
            open_scratch(&s, basis, &job.work)
            if not job.work.failed:
                s.moments, s.root = <double*>basis.moments, <double*>basis.root
                factor_present(basis, basis.used, False, &s)

    def scan(self, Candidates candidates not None, threads=None):
        """Each candidate's `params`, `bse`, `nobs` and `df_resid`, stacked, and its status, for each response."""
        cdef Py_ssize_t count = candidates.c.count, responses = self.c.width - self.c.k
        if candidates.c.rows.nrows != self.c.nrows or not count:
            raise ValueError("the candidates do not have the rows of the basis")
        numbers, statuses = np.empty((4, count, responses)), np.empty((count, responses), np.int8)
        cdef double[:, :, ::1] out = numbers
        cdef int8_t[:, ::1] status = statuses
        cdef Job job = Job(threads, <double>self.c.nrows * count, self.c.width)
        cdef Py_ssize_t stripe = (count // job.work.threads // NARROWEST_STRIPE + 1) * NARROWEST_STRIPE
        cdef Plan plan = Plan(&self.c, &candidates.c, min(stripe, WIDEST_STRIPE), &out[0, 0, 0], &out[1, 0, 0],
                              &out[2, 0, 0], &out[3, 0, 0], &status[0, 0], &job.work)
        with job, nogil:
            run(&job.work, job.work.threads, run_task, &plan, (count + plan.stripe - 1) // plan.stripe, False)
        return numbers, statuses
