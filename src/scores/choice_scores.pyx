"""The scores of multinomial and ordered models, as meat.pyx gives those of the others."""
from libc.math cimport sqrt
from libc.stdint cimport int64_t
from libc.string cimport memcpy, memset

from fastreg.kernels.data.designs cimport Design
from fastreg.kernels.data.products cimport symmetrize
from fastreg.kernels.data.sweep cimport Pass, sweep
from fastreg.kernels.data.tiles cimport EXPAND, Tile, Values, borrow, read_codes
from fastreg.kernels.estimates.classes cimport (
    Choice,
    ChoiceSolution,
    classes_in,
    column_shift,
    multinomial_terms,
    ordered_terms,
    place_of,
)
from fastreg.kernels.estimates.residuals cimport tile_flags
from fastreg.kernels.estimates.solution cimport Estimate
from fastreg.kernels.families.family cimport empty_tally
from fastreg.kernels.linalg.blas cimport apply_root
from fastreg.kernels.linalg.simd cimport Classes, Intervals, Tally, leaves
from fastreg.kernels.runtime.work cimport Job, Work, close_private, doubles, open_private, take

import numpy as np

# Takes a tile's scores, with a column for each coefficient, and adds to the sums of the pass.
ctypedef void (*Use)(const Scoring*, Tile*, double* scores, double* sums, Work*) noexcept nogil

cdef struct Scoring:
    const Choice* choice
    const Estimate* fit
    bint whitens
    Use use
    double scale  # of the scores before they are squared
    Values codes
    Py_ssize_t ncodes
    double* out
    bint* failed  # some tile found no memory


cdef void write_equation(const Choice* choice, Tile* tile, Py_ssize_t k, const double* score,
                         double* scores) noexcept nogil:
    cdef Py_ssize_t a, i
    cdef double* out
    for a in range(choice.first, choice.columns):
        out = scores + place_of(choice, k, a) * tile.ld
        for i in range(tile.rows):
            out[i] = score[i] * tile.z[a * tile.ld + i]


cdef double* tile_scores(const Choice* choice, const Estimate* fit, Tile* tile, Work* work) noexcept nogil:
    cdef Classes given = classes_in(choice, tile)
    cdef Tally ignored = empty_tally()
    cdef Intervals terms
    cdef Py_ssize_t k
    cdef double* scores = doubles(work, fit.m * tile.ld)
    cdef const double* p = NULL if choice.ordered else multinomial_terms(choice, fit, tile, &ignored, work)
    if work.failed:
        return NULL
    memset(scores, 0, tile.rows * sizeof(double))
    if choice.ordered:
        terms = ordered_terms(choice, fit, tile, &ignored)
        write_equation(choice, tile, 1, terms.score, scores)
    for k in range(1, choice.classes):
        if choice.ordered:
            leaves.beside_cut(&given, k - 1, terms.upper, terms.lower, scores + (choice.columns + k - 1) * tile.ld)
        else:
            write_equation(choice, tile, k, p + (choice.classes + k) * tile.ld, scores)
    return scores


cdef void add_squares(const Scoring* scoring, Tile* tile, double* scores, double* sums, Work* work) noexcept nogil:
    """Each repeat of a row is an observation, with its share of the row's score."""
    cdef Py_ssize_t i, j, m = scoring.fit.m
    cdef double* factor = borrow(tile)
    cdef Py_ssize_t* place = <Py_ssize_t*>take(work, m * sizeof(Py_ssize_t))
    if place == NULL:
        return
    for i in range(tile.rows):
        factor[i] = scoring.scale / sqrt(tile.repeats[i]) if tile.repeats[i] > 1 else scoring.scale
    for j in range(m):
        place[j] = j
        for i in range(tile.rows):
            scores[j * tile.ld + i] *= factor[i]
    leaves.gram(scores, tile.ld, tile.rows, m, place, sums, m, &tile.ahead)


cdef void add_by_code(const Scoring* scoring, Tile* tile, double* scores, double* sums, Work* work) noexcept nogil:
    cdef int64_t* target = <int64_t*>borrow(tile)
    read_codes(tile, &scoring.codes, scoring.ncodes, target)
    leaves.add_rows(scores, tile.ld, tile.count, scoring.fit.m, tile.z, target, sums, &tile.ahead)


cdef void write_out(const Scoring* scoring, Tile* tile, double* scores, double* sums, Work* work) noexcept nogil:
    cdef Py_ssize_t j
    for j in range(scoring.fit.m):
        memcpy(scoring.out + j * tile.design.nrows + tile.start, scores + j * tile.ld, tile.count * sizeof(double))


cdef void visit(const void* args, Tile* tile, double* hi, double* lo) noexcept nogil:
    cdef const Scoring* scoring = <const Scoring*>args
    cdef Work work
    cdef void* memory = open_private(&work)
    cdef double* scores = tile_scores(scoring.choice, scoring.fit, tile, &work)
    if scores != NULL:
        if scoring.whitens:
            apply_root(scores, tile.ld, tile.rows, scoring.fit.m, scoring.fit.root)
        scoring.use(scoring, tile, scores, hi, &work)
    if work.failed:
        scoring.failed[0] = True
    close_private(&work, memory)


cdef int score_rows(Design design, ChoiceSolution solution, Scoring* scoring, double* sums, Py_ssize_t size,
                    threads) except -1:
    solution.check(design)
    cdef Py_ssize_t m = solution.c.m
    cdef int flags = tile_flags(&solution.c) | EXPAND
    cdef Pass task = Pass(visit, scoring, column_shift(&solution.choice, &solution.c), flags, size,
                          40 + 3 * m + (m * m / 16.0 if scoring.use == add_squares else 0))
    cdef Job job = Job(threads, design.c.nrows, m + 1)
    cdef double* lo
    scoring.choice, scoring.fit, scoring.failed = &solution.choice, &solution.c, &job.work.failed
    with job, nogil:
        lo = doubles(&job.work, size) if solution.c.stats.precise else NULL
        if not job.work.failed:
            sweep(&design.c, &task, sums, lo, &job.work)
    return 0


def squares(Design design not None, ChoiceSolution solution not None, bint whitens, double scale, threads=None):
    """Σ score·scoreᵀ, where each score is first multiplied by `scale`, and by the root if it `whitens`."""
    products = np.empty((solution.c.m, solution.c.m))
    cdef double[:, ::1] out = products
    cdef Scoring scoring
    scoring.use, scoring.whitens, scoring.scale = add_squares, whitens, scale
    score_rows(design, solution, &scoring, &out[0, 0], products.size, threads)
    symmetrize(&out[0, 0], NULL, solution.c.m)
    return products


def scores(Design design not None, ChoiceSolution solution not None, bint whitens, codes, Py_ssize_t ncodes,
           threads=None):
    """The scores of each row, or their sums for each code, as rows."""
    if (ncodes < 1 if codes is not None else ncodes != 0) or not design.c.nrows:
        raise ValueError("there are no rows or no codes")
    table = np.empty((solution.c.m, design.c.nrows) if codes is None else (ncodes, solution.c.m))
    cdef double[:, ::1] out = table
    cdef Scoring scoring
    scoring.use, scoring.whitens, scoring.out = write_out, whitens, &out[0, 0]
    if codes is not None:
        scoring.use, scoring.codes, scoring.ncodes = add_by_code, design.describe(codes), ncodes
    score_rows(design, solution, &scoring, &out[0, 0], ncodes * solution.c.m, threads)
    return table.T if codes is None else table
