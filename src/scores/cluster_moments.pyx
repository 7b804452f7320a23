"""Each cluster's cross-products of the whitened columns and the residuals."""
from libc.stdint cimport int64_t
from libc.string cimport memcpy

from fastreg.kernels.data.designs cimport Design
from fastreg.kernels.data.products cimport gram, symmetrize
from fastreg.kernels.data.sweep cimport Pass, gram_cycles, sweep
from fastreg.kernels.data.tiles cimport EXPAND, PRECISE, Tile, Values, borrow, borrow_pair, read_codes
from fastreg.kernels.estimates.residuals cimport residual, tile_flags
from fastreg.kernels.estimates.solution cimport Estimate, Solution
from fastreg.kernels.linalg.blas cimport apply_root
from fastreg.kernels.linalg.simd cimport leaves
from fastreg.kernels.runtime.work cimport Job

import numpy as np

cdef struct Request:
    const Estimate* fit
    int power  # of the weights
    double mean_weight
    Values codes
    Py_ssize_t ncodes


cdef double* whiten_tile(const Request* request, Tile* tile) noexcept nogil:
    """Leave the whitened columns in the tile, and the residuals as its response. Returns the rows' weights."""
    cdef double* weight = borrow(tile)
    cdef double* residuals = borrow_pair(tile)
    cdef const double* each = tile.weight_each
    cdef double mean = request.mean_weight
    cdef Py_ssize_t i
    if request.power == 0:
        for i in range(tile.rows):
            weight[i] = tile.repeats[i] * mean if each[i] > 0 else 0
    elif request.power == 1:
        memcpy(weight, tile.weight, tile.rows * sizeof(double))
    else:
        for i in range(tile.rows):
            weight[i] = tile.weight[i] * (each[i] / mean)
    residual(tile, request.fit, residuals)
    memcpy(tile.y, residuals, tile.rows * sizeof(double))
    apply_root(tile.z, tile.ld, tile.rows, tile.dense, request.fit.root)
    return weight


cdef void add_together(const void* args, Tile* tile, double* hi, double* lo) noexcept nogil:
    cdef double* weight = whiten_tile(<const Request*>args, tile)
    cdef int flags = tile.flags
    tile.flags &= ~PRECISE  # Only the residuals need it.
    gram(tile, weight, True, hi, NULL)
    tile.flags = flags


cdef void add_by_cluster(const void* args, Tile* tile, double* hi, double* lo) noexcept nogil:
    """The sums are a table for each row of the lower triangle, in which each cluster has a row."""
    cdef const Request* request = <const Request*>args
    cdef double* weight = whiten_tile(request, tile)
    cdef double* weighted = borrow(tile)
    cdef int64_t* codes = <int64_t*>borrow(tile)
    cdef const double* column
    cdef Py_ssize_t i, j, width
    read_codes(tile, &request.codes, request.ncodes, codes)
    for j in range(tile.dense + 1):
        column, width = tile.z + j * tile.ld, min(j + 1, tile.dense)
        for i in range(tile.rows):
            weighted[i] = weight[i] * column[i]
        leaves.add_rows(tile.z, tile.ld, tile.count, width, weighted, codes, hi, &tile.ahead)
        hi += request.ncodes * width


cdef Request open_request(Design design, Solution solution, int power) except *:
    cdef Request request
    if design.c.ncols + 1 != solution.c.m or not 0 <= power <= 2:
        raise ValueError("the design and the solution have different columns, or the power is not 0, 1 or 2")
    request.fit, request.power = &solution.c, power
    request.mean_weight = solution.c.stats.weight_sum / solution.c.stats.nobs
    return request


cdef object summed(Design design, Pass* task, threads):
    sums = np.empty((2, task.size))
    cdef double[:, ::1] out = sums
    cdef double* lo = &out[1, 0] if task.flags & PRECISE else NULL
    cdef Job job = Job(threads, design.c.nrows, design.c.ncols + 2)
    with job, nogil:
        sweep(&design.c, task, &out[0, 0], lo, &job.work)
    return sums[0]


def together(Design design not None, Solution solution not None, int power, threads=None):
    """Σ count·w̄·(w/w̄)^power·z·[z, e]ᵀ over all the rows, for whitened columns z and the mean weight w̄."""
    cdef Request request = open_request(design, solution, power)
    cdef Py_ssize_t side = solution.c.m + 1
    cdef Pass task = Pass(add_together, &request, solution.c.shift, tile_flags(&solution.c) | EXPAND, side * side,
                          20 + 2 * gram_cycles(&design.c, EXPAND))
    square = summed(design, &task, threads).reshape(side, side)
    cdef double[:, ::1] out = square
    symmetrize(&out[0, 0], NULL, side)
    return square[:side - 1]


def by_cluster(Design design not None, Solution solution not None, int power, codes, Py_ssize_t ncodes,
               threads=None):
    """`together` for the rows of each code, from one pass over rows in any order. It suits narrow designs."""
    if ncodes < 1:
        raise ValueError("there are no codes")
    cdef Request request = open_request(design, solution, power)
    cdef Py_ssize_t g, i, j, width, at = 0, m = solution.c.m, each = m * (m + 3) // 2
    request.codes, request.ncodes = design.describe(codes), ncodes
    cdef Pass task = Pass(add_by_cluster, &request, solution.c.shift, tile_flags(&solution.c) | EXPAND,
                          ncodes * each, 20 + each)
    cdef const double[::1] sums = summed(design, &task, threads)
    moments = np.empty((ncodes, m, m + 1))
    cdef double[:, :, ::1] out = moments
    for j in range(m + 1):
        width = min(j + 1, m)
        for g in range(ncodes):
            for i in range(width):
                out[g, i, j] = sums[at + i]
                if j < m:
                    out[g, j, i] = sums[at + i]
            at += width
    return moments
