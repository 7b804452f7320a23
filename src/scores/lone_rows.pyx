"""A row of leverage 1 has a score of zero whatever its error is, so a robust covariance leaves its variance out."""
from libc.math cimport NAN

from fastreg.kernels.data.sweep cimport Pass, gram_cycles, sweep
from fastreg.kernels.data.tiles cimport EXPAND, Tile, borrow, borrow_pair
from fastreg.kernels.estimates.leverage cimport Form, evaluate_form
from fastreg.kernels.estimates.residuals cimport linear_predictor, tile_flags
from fastreg.kernels.families.family cimport derivatives, empty_tally, is_least_squares
from fastreg.kernels.linalg.simd cimport Tally
from fastreg.kernels.runtime.work cimport NO_MEMORY, OK, Mark, doubles, release

# A likelihood's root is that of the last step's start, so its leverages are known only to about this.
cdef double NEARLY_ONE = 1 - 1e-6
cdef double MOST_CONFINED = 0.2 + 1e-9, VANISHED = 1e-20

cdef struct Search:
    const Estimate* fit
    bint expected


cdef void add_lone_rows(const void* args, Tile* tile, double* hi, double* lo) noexcept nogil:
    """hi[j] += the classical variance that coefficient j has from rows of leverage 1, at a scale of 1."""
    cdef const Search* search = <const Search*>args
    cdef const Estimate* fit = search.fit
    cdef Form whitening = Form(fit.root, NULL, EXPAND, 0)
    cdef double* eta = borrow_pair(tile)
    cdef double* curvature = borrow(tile)
    cdef double* form = borrow(tile)
    cdef Tally ignored = empty_tally()
    cdef Py_ssize_t i, j, t
    cdef double along
    if is_least_squares(&fit.family):
        for i in range(tile.count):
            curvature[i] = tile.weight[i]
    else:
        linear_predictor(tile, fit, eta)
        derivatives(&fit.family, eta, tile.y, tile.weight, tile.rows, search.expected, form, curvature, &ignored,
                    &tile.ahead)
    evaluate_form(tile, &whitening, form)
    for i in range(tile.count):
        if curvature[i] * form[i] > NEARLY_ONE and (tile.design.counts.data == NULL or tile.repeats[i] == 1):
            for j in range(fit.m):
                along = 0
                for t in range(j, fit.m):
                    along += gradient(fit, j, t) * tile.z[t * tile.ld + i]
                hi[j] += along * along / form[i]


cdef inline double gradient(const Estimate* fit, Py_ssize_t j, Py_ssize_t t) noexcept nogil:
    """Entry t of coefficient j's whitened gradient."""
    return fit.root[t * fit.m + j] if j else fit.origin[t]


cdef Status blank_doubtful(const Columns* design, Estimate* fit, bint expected, const double* meat,
                           Work* work) noexcept nogil:
    cdef Py_ssize_t j, t, m = fit.m
    cdef Mark mark = work.top
    cdef double* lone = doubles(work, 2 * m)
    cdef double classical, typical = 0
    cdef Search search = Search(fit, expected)
    cdef Pass task = Pass(add_lone_rows, &search, fit.shift, tile_flags(fit) | EXPAND, m,
                          gram_cycles(design, EXPAND))
    cdef Status status = NO_MEMORY if work.failed else sweep(design, &task, lone, lone + m, work)
    for j in range(m):
        typical += meat[j * m + j] / m
    for j in range(m if status == OK else 0):
        classical = 0
        for t in range(j, m):
            classical += gradient(fit, j, t) ** 2
        if lone[j] > MOST_CONFINED * classical or fit.bse[j] ** 2 < VANISHED * typical * classical:
            fit.bse[j] = NAN
    release(work, mark)
    return status
