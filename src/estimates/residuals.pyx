"""Fitted values and residuals."""
cimport numpy as cnp
from libc.string cimport memcpy

from fastreg.kernels.data.designs cimport Design
from fastreg.kernels.data.products cimport combine
from fastreg.kernels.data.sweep cimport Pass, digest, sweep
from fastreg.kernels.data.tiles cimport PRECISE, STREAMED, borrow, borrow_pair
from fastreg.kernels.estimates.solution cimport IDENTITY, Link, Solution
from fastreg.kernels.linalg.simd cimport leaves
from fastreg.kernels.runtime.work cimport Job

import numpy as np

cnp.import_array()


cdef int tile_flags(const Estimate* fit) noexcept nogil:
    return PRECISE if fit.stats.precise else 0


cdef void predictor(Tile* tile, const Estimate* fit, double* out) noexcept nogil:
    combine(tile, fit.coef, fit.coef_lo, out, out + tile.ld)


cdef void residual(Tile* tile, const Estimate* fit, double* out) noexcept nogil:
    cdef Py_ssize_t i
    cdef const double* y = tile.y
    cdef const double* y_lo
    predictor(tile, fit, out)
    for i in range(tile.rows):
        out[i] = y[i] - out[i]
    if tile.flags & PRECISE:
        y_lo = tile.low + tile.dense * tile.ld
        for i in range(tile.rows):
            out[i] += y_lo[i] - out[tile.ld + i]


cdef enum Wanted:
    NOTHING, LINEAR, MEAN, RESIDUAL

cdef struct Request:
    const Estimate* fit
    Link link
    Wanted wanted
    bint check
    double* out


cdef void write_rows(const void* args, Tile* tile, double* hi, double* lo) noexcept nogil:
    cdef const Request* request = <const Request*>args
    cdef double* values = borrow_pair(tile)
    cdef double* slope = borrow(tile)
    cdef double* curvature = borrow(tile)
    cdef double* out = request.out + tile.start
    cdef double offset = request.fit.shift[request.fit.m]
    cdef Py_ssize_t i
    if request.check:
        hi[0] += digest(tile)
    if request.wanted == NOTHING:
        return
    if request.link == IDENTITY and request.wanted == RESIDUAL:
        residual(tile, request.fit, values)
        offset = 0
    else:
        predictor(tile, request.fit, values)
    if request.link == IDENTITY or request.wanted == LINEAR:
        for i in range(tile.count):
            out[i] = values[i] + offset
    elif request.wanted == MEAN:
        leaves.mean[<int>request.link](values, tile.rows, values, slope, curvature)
        memcpy(out, values, tile.count * sizeof(double))
    else:
        # From the nearer tail, 1 − F(η) = F(−η), so that small residuals keep their digits.
        for i in range(tile.rows):
            values[i] = -values[i] if tile.y[i] > 0.5 else values[i]
        leaves.mean[<int>request.link](values, tile.rows, values, slope, curvature)
        for i in range(tile.count):
            out[i] = (tile.y[i] - 1) + values[i] if tile.y[i] > 0.5 else tile.y[i] - values[i]


def rowwise(Design design not None, Solution solution not None, what, bint check=False, threads=None):
    """Each row's "linear" predictor, "mean" or "residual" (or nothing, for None), and the data's
    digest, if asked to check."""
    if design.c.ncols + 1 != solution.c.m:
        raise ValueError("the design and the solution have different columns")
    cdef Wanted wanted = <Wanted><int>(None, "linear", "mean", "residual").index(what)
    cdef cnp.ndarray out = np.empty(design.c.nrows if wanted != NOTHING else 0)
    cdef Request request = Request(&solution.c, solution.link, wanted, check, <double*>out.data)
    cdef int flags = (tile_flags(&solution.c) if wanted != NOTHING else 0) | (0 if check else STREAMED)
    cdef Pass task = Pass(write_rows, &request, solution.c.shift, flags, 1, 4)
    cdef double total[2]
    cdef Job job = Job(threads, design.c.nrows, design.c.ncols + 2, uses_blas=False)
    with job, nogil:
        sweep(&design.c, &task, total, total + 1, &job.work)
    return out, total[0]
