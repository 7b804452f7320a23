"""The combinations of a design's columns that are zero in every row, and the new rows in which they are not."""
from libc.math cimport NAN, fabs

from fastreg.kernels.data.designs cimport Design
from fastreg.kernels.data.moments cimport Moments, State, open_state, state_doubles
from fastreg.kernels.data.products cimport combine, product_cycles, term_sizes
from fastreg.kernels.data.sweep cimport Pass, sweep
from fastreg.kernels.data.tiles cimport Tile, borrow, borrow_pair
from fastreg.kernels.estimates.dependence cimport express_column
from fastreg.kernels.estimates.solution cimport Estimate, Solution
from fastreg.kernels.runtime.work cimport COLLINEAR, TOO_FEW_ROWS, Job, interrupted
from fastreg.kernels.solvers.ols cimport least_squares

import numpy as np


cdef object express_columns(const State* state, Solution solution, Job job):
    """A direction and its slack for each column that the solution has left out."""
    cdef const Estimate* fit = &solution.c
    cdef Py_ssize_t d, i, m = fit.m
    cdef Py_ssize_t[::1] left_out = np.flatnonzero(np.isnan(solution.params)) + (not solution.intercept)
    found = np.zeros((2, len(left_out), m))
    cdef double[:, :, ::1] out = found
    cdef double[::1] scratch = np.empty(5 * m)
    with nogil:
        for d in range(left_out.shape[0]):
            express_column(state, fit, left_out[d], &out[0, d, 0], &out[1, d, 0], &scratch[0])
            for i in range(m):
                out[0, d, i] = (i == left_out[d]) - out[0, d, i]
            if interrupted(&job.work, 0):
                break
    return found


def null_space_of_rows(Design design not None, threads=None):
    """The directions, then their slack, as dependence.pxd describes them: (2, columns left out, m)."""
    cdef Solution solution = Solution(design.c.ncols, None, design.c.intercept)
    cdef double[::1] buffer = np.zeros(state_doubles(design.c.ncols))
    cdef State state
    cdef Job job = Job(threads, design.c.nrows, design.c.ncols + 2)
    open_state(&state, design.c.ncols, &buffer[0])
    with job:
        with nogil:
            solution.status = least_squares(&design.c, &solution.c, &state, &job.work)
        # Dropping separated rows can leave fewer rows than columns.
        if solution.status != COLLINEAR and not (solution.status == TOO_FEW_ROWS and solution.c.stats.nobs):
            return np.zeros((2, 0, solution.c.m))
        if design.c.centre_sizes != NULL:
            solution.c.offset = design.c.centre_sizes
        return express_columns(&state, solution, job)


def null_space_of_moments(Moments moments not None, Solution solution not None):
    """Likewise, given the moments' least-squares solution."""
    if moments.ncols + 1 != solution.c.m:
        raise ValueError("the moments and the solution have different columns")
    with Job(1, moments.c.side, moments.c.side) as job:
        return express_columns(&moments.c, solution, job)


cdef struct Request:
    Py_ssize_t count, m
    const double* directions
    const double* slack
    double* values


cdef void blank_rows(const void* args, Tile* tile, double* hi, double* lo) noexcept nogil:
    cdef const Request* request = <const Request*>args
    cdef double* along = borrow_pair(tile)
    cdef double* allowed = borrow(tile)
    cdef double* values = request.values + tile.start
    cdef Py_ssize_t d, i
    for d in range(request.count):
        combine(tile, request.directions + d * request.m, NULL, along, NULL)
        term_sizes(tile, request.slack + d * request.m, allowed)
        for i in range(tile.count):
            values[i] = NAN if fabs(along[i]) > allowed[i] else values[i]


def blank_undetermined(Design design not None, const double[:, ::1] directions not None,
                       const double[:, ::1] slack not None, double[::1] values not None, threads=None):
    """Set to NaN the value of each row x with |direction·x| > slack·|x|, for any direction."""
    cdef Py_ssize_t count = directions.shape[0], m = design.c.ncols + 1
    if not (len(slack) == count and directions.shape[1] == slack.shape[1] == m and len(values) == design.c.nrows):
        raise ValueError("the design, the directions and the values do not belong together")
    if not count or not design.c.nrows:
        return
    cdef Request request = Request(count, m, &directions[0, 0], &slack[0, 0], &values[0])
    cdef Pass task = Pass(blank_rows, &request, NULL, 0, 0, 2 * count * product_cycles(&design.c, 0))
    cdef Job job = Job(threads, <double>design.c.nrows * count, m, uses_blas=False)
    with job, nogil:
        sweep(&design.c, &task, NULL, NULL, &job.work)
