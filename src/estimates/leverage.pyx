"""Leverages, and the variances of predictions."""
cimport numpy as cnp
from libc.math cimport sqrt
from libc.string cimport memcpy

from fastreg.kernels.data.designs cimport Design
from fastreg.kernels.data.products cimport has_sparse_columns, quadratic
from fastreg.kernels.data.sweep cimport Pass, gram_cycles, sweep
from fastreg.kernels.data.tiles cimport EXPAND, borrow
from fastreg.kernels.estimates.solution cimport Solution
from fastreg.kernels.families.family cimport is_least_squares
from fastreg.kernels.linalg.blas cimport apply_root, root_square, root_sandwich
from fastreg.kernels.linalg.simd cimport leaves
from fastreg.kernels.runtime.work cimport Job, doubles

import numpy as np

cnp.import_array()

# A product with H⁻¹ loses twice the digits of one with its root, but keeps coded columns sparse.
cdef double SPARSE_INFLATION = 1e6
# The error of a leverage: the least; for each unit of variance inflation; and for each unit of its root.
cdef double LEAST_ROUNDING = 1e-13, SQUARE_ROUNDING = 1e-14, ROOT_ROUNDING = 1e-15
# Beyond this inflation, a root comes from double-double or from whitened columns, and never from the plain square.
cdef double PLAIN_INFLATION = 1e7
# However collinear the columns are, an ordinary row is not to be taken for one that is fitted exactly.
cdef double MOST_ROUNDING = 0.01
# A likelihood's root is that of the last step's start, where the weights differed by less than this.
cdef double WEIGHT_DRIFT = 1e-7


cdef inline bint uses_inverse(const Columns* design, const Estimate* fit) noexcept nogil:
    return has_sparse_columns(design) and fit.stats.inflation < SPARSE_INFLATION


cdef double leverage_rounding(const Columns* design, const Estimate* fit) noexcept nogil:
    cdef double least = LEAST_ROUNDING if is_least_squares(&fit.family) else WEIGHT_DRIFT
    if not fit.stats.precise or uses_inverse(design, fit):
        least = max(least, SQUARE_ROUNDING * min(fit.stats.inflation, PLAIN_INFLATION))
    return min(max(least, ROOT_ROUNDING * sqrt(fit.stats.inflation)), MOST_ROUNDING)


def rounding(Design design not None, Solution solution not None):
    """A leverage that is this close to 1 cannot be told from 1."""
    return leverage_rounding(&design.c, &solution.c)


cdef void open_form(Form* form, const Columns* design, const Estimate* fit, const double* meat,
                    Work* work) noexcept nogil:
    cdef double* matrix
    form.root, form.matrix, form.flags = fit.root, meat, EXPAND
    if uses_inverse(design, fit):
        matrix = doubles(work, fit.m * fit.m)
        form.root, form.matrix, form.flags = NULL, matrix, 0
        if matrix != NULL and meat == NULL:
            root_square(fit.root, fit.m, matrix)
        elif matrix != NULL:
            memcpy(matrix, meat, fit.m * fit.m * sizeof(double))
            root_sandwich(fit.root, fit.m, matrix)
    form.cycles = gram_cycles(design, form.flags) * (2 if meat == NULL else 5)


cdef void evaluate_form(Tile* tile, const Form* form, double* out) noexcept nogil:
    if form.root != NULL:
        apply_root(tile.z, tile.ld, tile.rows, tile.dense, form.root)
    if form.matrix != NULL:
        quadratic(tile, form.matrix, out)
    else:
        leaves.row_norms(tile.z, tile.ld, tile.rows, tile.dense, out)


cdef struct Request:
    Form form
    double* out


cdef void write_rows(const void* args, Tile* tile, double* hi, double* lo) noexcept nogil:
    cdef const Request* request = <const Request*>args
    cdef double* form = borrow(tile)
    evaluate_form(tile, &request.form, form)
    memcpy(request.out + tile.start, form, tile.count * sizeof(double))


def forms(Design design not None, Solution solution not None, const double[:, ::1] meat=None, threads=None):
    """The quadratic form of each row."""
    cdef Py_ssize_t m = solution.c.m
    if design.c.ncols + 1 != m or (meat is not None and not meat.shape[0] == meat.shape[1] == m):
        raise ValueError("the design, the solution and the meat have different columns")
    cdef cnp.ndarray out = np.empty(design.c.nrows)
    cdef const double* middle = &meat[0, 0] if meat is not None else NULL
    cdef Request request
    cdef Pass task
    cdef Job job = Job(threads, design.c.nrows, m)
    request.out = <double*>out.data
    with job, nogil:
        open_form(&request.form, &design.c, &solution.c, middle, &job.work)
        task = Pass(write_rows, &request, solution.c.shift, request.form.flags, 0, request.form.cycles)
        if not job.work.failed:
            sweep(&design.c, &task, NULL, NULL, &job.work)
    return out
