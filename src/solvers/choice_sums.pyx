"""The likelihood of a response with several classes, summed over rows.

The multinomial Hessian is Σ (eⱼ − eₖ)(eⱼ − eₖ)ᵀ ⊗ Zᵀ·diag(w·pⱼ·pₖ)·Z over the pairs of classes. Each term is a Gram
matrix with positive weights, so nothing cancels, however small a probability is.
"""
from libc.float cimport DBL_MIN
from libc.math cimport INFINITY, fabs
from libc.string cimport memcpy, memset

from fastreg.kernels.data.moments cimport take_census
from fastreg.kernels.data.products cimport combine, gram, product_cycles, project, symmetrize
from fastreg.kernels.data.sweep cimport Pass, digest, gram_cycles, sweep
from fastreg.kernels.data.tiles cimport PRECISE, STREAMED, Tile, borrow, borrow_pair, load
from fastreg.kernels.estimates.classes cimport (
    class_predictors,
    class_width,
    classes_in,
    column_shift,
    equations,
    multinomial_terms,
    ordered_terms,
    place_of,
)
from fastreg.kernels.estimates.residuals cimport tile_flags
from fastreg.kernels.linalg.dd cimport accumulate, dd
from fastreg.kernels.linalg.simd cimport Classes, Intervals, leaves
from fastreg.kernels.runtime.work cimport NO_MEMORY, OK, Mark, close_private, doubles, open_private, release
from fastreg.kernels.solvers.likelihood cimport (
    COUNT,
    DIGEST,
    HESSIAN,
    MOVED,
    Sums,
    hessian_in,
    score_in,
    sums_doubles,
)

# Roughly what the formulas cost for one row, in processor cycles: of an ordered model, and for each other class.
cdef double INTERVAL_CYCLES = 30, CLASS_CYCLES = 5
# A step settles a score that it changes by less than this share, and so cannot turn.
cdef double SETTLED = 0.25
# A tile is rescaled from one pair of classes to the next only while no product of probabilities is near
# underflow, and only so many times, as each adds a rounding.
cdef double LEAST_DIVISOR = 1e-30
cdef Py_ssize_t PAIRS_PER_LOAD = 10

cdef struct Request:
    const Choice* choice
    const Estimate* fit
    int wanted

# A pass adds up a Sums, whose `against` counts the tiles that found no memory, and then vectors over the m columns.
# Multinomial: each equation's score, then an m × m square for each pair of classes. Ordered: the slopes' score and
# the cuts'; then the slopes' square, each cut's products with the columns, and its coupling with the next cut.


cdef inline Py_ssize_t score_doubles(const Choice* choice) noexcept nogil:
    return choice.columns + choice.classes - 1 if choice.ordered else choice.columns * (choice.classes - 1)


cdef inline Py_ssize_t squares(const Choice* choice) noexcept nogil:
    return 1 if choice.ordered else choice.classes * (choice.classes - 1) // 2


cdef Py_ssize_t pass_doubles(const Choice* choice, int wanted) noexcept nogil:
    cdef Py_ssize_t m = choice.columns
    cdef Py_ssize_t hessian = squares(choice) * m * m + choice.ordered * (choice.classes - 1) * (m + 1)
    return sums_doubles(score_doubles(choice), 0) + (hessian if wanted & HESSIAN else 0)


cdef double choice_cycles(const Columns* design, const Choice* choice, int wanted) noexcept nogil:
    cdef double product = product_cycles(design, 0), cuts = choice.classes - 1
    cdef double cycles = INTERVAL_CYCLES + cuts + 2 * product if choice.ordered else cuts * (CLASS_CYCLES + product)
    if wanted & HESSIAN:
        cycles += squares(choice) * (gram_cycles(design, 0) + 2 * product + 2) + choice.ordered * cuts * product
    return cycles


cdef inline double* beside(double* lo, const double* hi, const double* entry) noexcept nogil:
    """The low part of an entry of `hi`, if there are low parts."""
    return NULL if lo == NULL else lo + (entry - hi)


cdef bint can_divide(const double* p, const Tile* tile, Py_ssize_t classes) noexcept nogil:
    cdef Py_ssize_t i, k, tiny = 0
    for k in range(classes):
        for i in range(tile.rows):
            tiny += not p[k * tile.ld + i] > LEAST_DIVISOR
    return not tiny


cdef void add_pairs(const Choice* choice, Tile* tile, const double* p, double* hi, double* lo) noexcept nogil:
    """A Gram matrix in float64 leaves its weights in the tile, so the next needs only the ratio of the two."""
    cdef Py_ssize_t i, j, k, done = 0, size = choice.columns * choice.columns, ld = tile.ld
    cdef bint precise = tile.flags & PRECISE, rescales = not precise and can_divide(p, tile, choice.classes)
    cdef double* weight = borrow(tile)
    cdef double* last = borrow(tile)
    cdef double pair
    for k in range(1, choice.classes):
        for j in range(k):
            if rescales and done % PAIRS_PER_LOAD:
                for i in range(tile.rows):
                    pair = p[j * ld + i] * p[k * ld + i]
                    weight[i], last[i] = pair / last[i], pair
            else:
                if done and not precise:
                    load(tile, tile.start, tile.count)
                for i in range(tile.rows):
                    last[i] = p[j * ld + i] * p[k * ld + i]
                    weight[i] = tile.weight[i] * p[j * ld + i] * p[k * ld + i]
            gram(tile, weight, False, hi + done * size, beside(lo, hi, hi + done * size))
            done += 1


cdef void add_multinomial(const Request* request, Tile* tile, const double* p, double* hi,
                          double* lo) noexcept nogil:
    cdef Py_ssize_t k, m = request.choice.columns, classes = request.choice.classes, ld = tile.ld
    cdef double* out = score_in(hi)
    for k in range(1, classes):
        project(tile, p + (classes + k) * ld, out, beside(lo, hi, out))
        out += m
    if request.wanted & HESSIAN:
        add_pairs(request.choice, tile, p, out, beside(lo, hi, out))


cdef void add_ordered(const Request* request, Tile* tile, const Intervals* terms, double* hi,
                      double* lo) noexcept nogil:
    cdef Classes given = classes_in(request.choice, tile)
    cdef Py_ssize_t k, m = request.choice.columns, cuts = request.choice.classes - 1
    cdef double* own = borrow(tile)
    cdef double* square = score_in(hi) + m + cuts
    cdef double* products = square + m * m
    project(tile, terms.score, score_in(hi), beside(lo, hi, score_in(hi)))
    for k in range(cuts):
        score_in(hi)[m + k] += leaves.beside_cut(&given, k, terms.upper, terms.lower, own)
    if not request.wanted & HESSIAN:
        return
    for k in range(cuts):
        products[m] += leaves.beside_cut(&given, k, NULL, terms.coupling, own)
        leaves.beside_cut(&given, k, terms.upper_curvature, terms.lower_curvature, own)
        project(tile, own, products, beside(lo, hi, products))
        products += m + 1
    gram(tile, terms.curvature, False, square, beside(lo, hi, square))


cdef double multinomial_moved(const Request* request, Tile* tile, const double* p, Work* work) noexcept nogil:
    """The step multiplies pₖ by 1 + Δηₖ − Σ p·Δη. A probability that has underflowed is in no sum."""
    cdef Py_ssize_t i, k, classes = request.choice.classes, ld = tile.ld
    cdef double* change = doubles(work, classes * ld)
    cdef double mean, moved = 0
    if change == NULL or not class_predictors(request.choice, tile, request.fit.effects, NULL, change, work):
        return 0
    for i in range(tile.count):
        mean = 0
        for k in range(classes):
            mean += p[k * ld + i] * change[k * ld + i]
        for k in range(classes):
            moved += tile.weight[i] * p[k * ld + i] > 0 and not fabs(change[k * ld + i] - mean) < SETTLED
    return moved


cdef inline bint unsettled(double score, double change) noexcept nogil:
    """A subnormal score has too few digits to be judged, and is as good as underflowed."""
    return fabs(score) >= DBL_MIN and not fabs(change) < SETTLED * fabs(score)


cdef double ordered_moved(const Request* request, Tile* tile, const Intervals* terms) noexcept nogil:
    cdef Classes given = classes_in(request.choice, tile)
    cdef const double* step = request.fit.effects
    cdef double* eta = borrow_pair(tile)
    cdef double* upper = borrow(tile)
    cdef double* lower = borrow(tile)
    cdef double* widths = borrow(tile)
    cdef double widening, moved = 0
    cdef Py_ssize_t i
    combine(tile, step, NULL, eta, eta + tile.ld)
    leaves.class_bounds(&given, step + request.choice.columns, NULL, 0, eta, upper, lower, widths)
    for i in range(tile.count):
        widening = terms.coupling[i] * widths[i]
        moved += unsettled(terms.upper[i], terms.upper_curvature[i] * upper[i] + widening)
        moved += unsettled(terms.lower[i], terms.lower_curvature[i] * lower[i] - widening)
    return moved


cdef void add_tile(const void* args, Tile* tile, double* hi, double* lo) noexcept nogil:
    cdef const Request* request = <const Request*>args
    cdef Sums* sums = <Sums*>hi
    cdef Intervals terms
    cdef Work work
    cdef double weight
    leaves.project(tile.z, tile.ld, tile.rows, 1, tile.weight, &weight, NULL)
    sums.totals.weight += weight
    if request.wanted & COUNT:
        take_census(tile, &sums.census)
    if request.wanted & DIGEST:
        sums.census.digest += digest(tile)
    if request.choice.ordered:
        terms = ordered_terms(request.choice, request.fit, tile, &sums.tally)
        if request.wanted & MOVED:
            sums.moved += ordered_moved(request, tile, &terms)
        else:
            add_ordered(request, tile, &terms, hi, lo)
        return
    cdef void* memory = open_private(&work)
    cdef const double* p = multinomial_terms(request.choice, request.fit, tile, &sums.tally, &work)
    if p != NULL and request.wanted & MOVED:
        sums.moved += multinomial_moved(request, tile, p, &work)
    elif p != NULL:
        add_multinomial(request, tile, p, hi, lo)
    sums.against += work.failed
    close_private(&work, memory)


# A square matrix or a vector in double-double. `lo` is NULL for float64.
cdef struct Matrix:
    double* hi
    double* lo
    Py_ssize_t side


cdef inline void add_entry(Matrix to, Py_ssize_t row, Py_ssize_t column, double sign, Matrix source,
                           Py_ssize_t at) noexcept nogil:
    if to.lo == NULL:
        to.hi[row * to.side + column] += sign * source.hi[at]
    else:
        accumulate(to.hi, to.lo, row * to.side + column, dd(sign * source.hi[at], sign * source.lo[at]))


cdef inline Matrix advanced(Matrix matrix, Py_ssize_t count) noexcept nogil:
    matrix.hi += count
    if matrix.lo != NULL:
        matrix.lo += count
    return matrix


cdef void add_block(const Choice* choice, Matrix hessian, Py_ssize_t k, Py_ssize_t j, Matrix square) noexcept nogil:
    """To the lower triangle: a square for the equations of classes k ≥ j, which is subtracted if they differ."""
    cdef Py_ssize_t a, b, m = choice.columns
    for a in range(choice.first, m):
        for b in range(choice.first, a + 1 if j == k else m):
            add_entry(hessian, place_of(choice, k, a), place_of(choice, j, b), 1 if j == k else -1, square,
                      a * m + b)


cdef void assemble_multinomial(const Choice* choice, Matrix hessian, Matrix square) noexcept nogil:
    cdef Py_ssize_t j, k, m = choice.columns
    for k in range(1, choice.classes):
        for j in range(k):
            symmetrize(square.hi, square.lo, m)
            add_block(choice, hessian, k, k, square)
            if j:
                add_block(choice, hessian, j, j, square)
                add_block(choice, hessian, k, j, square)
            square = advanced(square, m * m)


cdef void assemble_ordered(const Choice* choice, Matrix hessian, Matrix square) noexcept nogil:
    cdef Py_ssize_t a, cut, m = choice.columns
    cdef Matrix products = advanced(square, m * m)
    symmetrize(square.hi, square.lo, m)
    add_block(choice, hessian, 1, 1, square)
    for cut in range(m, hessian.side):
        for a in range(1, m):
            add_entry(hessian, cut, a, -1, products, a)
        add_entry(hessian, cut, cut, 1, products, 0)
        if cut + 1 < hessian.side:
            add_entry(hessian, cut, cut, 1, products, m)
            add_entry(hessian, cut + 1, cut + 1, 1, products, m)
            add_entry(hessian, cut + 1, cut, -1, products, m)
        products = advanced(products, m + 1)


cdef void assemble(const Request* request, Matrix parts, Matrix out) noexcept nogil:
    """From the vectors of a pass to the score and the Hessian of the coefficients, both of which start at zero."""
    cdef const Choice* choice = request.choice
    cdef Py_ssize_t a, k, m = choice.columns
    for k in range(1, equations(choice) + 1):
        for a in range(choice.first, out.side if choice.ordered else m):
            add_entry(out, 0, place_of(choice, k, a), 1, parts, (k - 1) * m + a)
    if request.wanted & HESSIAN and choice.ordered:
        assemble_ordered(choice, advanced(out, out.side), advanced(parts, score_doubles(choice)))
    elif request.wanted & HESSIAN:
        assemble_multinomial(choice, advanced(out, out.side), advanced(parts, score_doubles(choice)))


cdef bint cuts_rise(const Choice* choice, const Estimate* fit) noexcept nogil:
    cdef Py_ssize_t cut
    for cut in range(choice.columns + 1, fit.m if choice.ordered else 0):
        if not class_width(fit, cut) > 0:
            return False
    return True


cdef Status evaluate_choice(const Columns* design, const Choice* choice, const Estimate* fit, int wanted,
                            double* hi, double* lo, Work* work) noexcept nogil:
    cdef Mark mark = work.top
    cdef Request request = Request(choice, fit, wanted)
    cdef Pass task = Pass(add_tile, &request, column_shift(choice, fit), tile_flags(fit),
                          pass_doubles(choice, wanted), choice_cycles(design, choice, wanted))
    cdef Sums* sums = <Sums*>hi
    cdef Matrix out = advanced(Matrix(hi, lo, fit.m), sums_doubles(0, 0))
    memset(hi, 0, sums_doubles(fit.m, wanted) * sizeof(double))
    if lo != NULL:
        memset(lo, 0, sums_doubles(fit.m, wanted) * sizeof(double))
    if not cuts_rise(choice, fit):
        sums.tally.deviance = INFINITY
        return OK
    if wanted <= COUNT:
        task.flags |= STREAMED
    cdef Matrix parts = Matrix(doubles(work, task.size), NULL, 0)
    if lo != NULL:
        parts.lo = doubles(work, task.size)
    cdef Status status = NO_MEMORY if work.failed else sweep(design, &task, parts.hi, parts.lo, work)
    if status == OK and (<Sums*>parts.hi).against:
        status, work.failed = NO_MEMORY, True
    if status == OK:
        memcpy(sums, parts.hi, sizeof(Sums))
        # The climb takes its scales from those of an even binary response, and leaves separation to its hook.
        sums.totals.magnitude, sums.tally.wrong = sums.totals.weight / 2, 1
        assemble(&request, advanced(parts, sums_doubles(0, 0)), out)
        if wanted & HESSIAN:
            hessian_in(hi, fit.m)[0] = sums.totals.weight / 4
    release(work, mark)
    return status
