"""Preconditioned conjugate gradients on the reduced system of panel.pxd, for four columns at once.

The error of γ is measured as ‖γ − γ*‖ in the norm of S, which is the norm of the error that it leaves in the
projected column. Its square is at most rᵀM⁻¹r/λ, for the residual r and the least eigenvalue λ of M⁻¹S. The
iteration's own coefficients give 1/λ for the directions that it has met, and the caller allows for the others.
"""
from libc.math cimport sqrt
from libc.string cimport memcpy

from fastreg.kernels.linalg.fours cimport LANES, Lanes, all_lanes, plus, plus_scaled, times
from fastreg.kernels.linalg.ldl cimport Factor, Sparse
from fastreg.kernels.runtime.work cimport OK, Job, Work, interrupted, zeros
from fastreg.kernels.solvers.panel cimport Panel

import numpy as np


cdef struct Course:  # of one column
    double residual  # rᵀM⁻¹r
    double unexplained  # what is left of the column's sum of squares
    double floor  # below which that is not known
    double stiffness  # the trace of the inverse of Lanczos's matrix, which bounds 1/λ for its eigenvalues
    double length  # pᵀMp/rᵀM⁻¹r, for the direction p
    double error
    bint done

cdef struct Iteration:
    Py_ssize_t size
    Lanes* solution
    Lanes* residual
    Lanes* direction
    Lanes* image  # of the direction under S, and then of the residual under M⁻¹
    Lanes* scratch
    const double* ridge
    double tolerance, unseen_stiffness
    Course courses[LANES]


cdef inline Lanes dots(const Lanes* x, const Lanes* y, Py_ssize_t size) noexcept nogil:
    cdef Lanes total = all_lanes(0)
    cdef Py_ssize_t j
    for j in range(size):
        total = plus(total, times(x[j], y[j]))
    return total


cdef bint turn(Iteration* it, Factor factor) noexcept nogil:
    """Choose the next direction. Returns whether all the columns are done."""
    cdef Py_ssize_t j
    cdef Course* course
    cdef Lanes kept = all_lanes(0)
    cdef bint done = True
    memcpy(it.image, it.residual, it.size * sizeof(Lanes))
    factor.solve_lanes(it.image, it.scratch)
    cdef Lanes residuals = dots(it.residual, it.image, it.size)
    for j in range(LANES):
        course = &it.courses[j]
        if not course.done:
            (<double*>&kept)[j] = (<double*>&residuals)[j] / course.residual if course.residual else 0
            course.residual, course.length = (<double*>&residuals)[j], 1 + (<double*>&kept)[j] * course.length
            course.error = sqrt(max(course.residual, 0) * max(course.stiffness, it.unseen_stiffness))
            course.done = course.error <= it.tolerance * sqrt(max(course.unexplained, course.floor))
        done = done and course.done
    for j in range(it.size):
        it.direction[j] = plus(it.image[j], times(kept, it.direction[j]))
    return done


cdef void advance(Iteration* it) noexcept nogil:
    """Go to the minimum along the direction, whose image is set."""
    cdef Py_ssize_t j
    cdef Course* course
    cdef Lanes steps = all_lanes(0)
    cdef double step
    for j in range(it.size):
        it.image[j] = plus_scaled(it.image[j], it.ridge[j], it.direction[j])
    cdef Lanes curvatures = dots(it.direction, it.image, it.size)
    for j in range(LANES):
        course = &it.courses[j]
        if not (<double*>&curvatures)[j] > 0:  # Only rounding is left to follow; the error says how much.
            course.done = True
        if not course.done:
            step = (<double*>&steps)[j] = course.residual / (<double*>&curvatures)[j]
            course.unexplained -= step * course.residual
            course.stiffness += step * course.length
    for j in range(it.size):
        it.solution[j] = plus(it.solution[j], times(steps, it.direction[j]))
        it.residual[j] = plus_scaled(it.residual[j], -1, times(steps, it.image[j]))


cdef bint iterate(Iteration* it, Panel panel, Sparse matrix, Factor factor, Py_ssize_t limit,
                  Work* work) noexcept nogil:
    while not turn(it, factor):
        if limit == 0 or interrupted(work, 0):
            return False
        if matrix is not None:
            matrix.multiply(it.direction, it.image)
        elif panel.multiply(it.direction, it.image, work) != OK:
            return False
        advance(it)
        limit -= 1
    return True


def solve(Panel panel not None, Sparse matrix, Factor factor not None, right, const double[::1] ridge not None,
          unexplained, floor, double tolerance, double unseen_stiffness, Py_ssize_t limit):
    """Solve (S + ridge)·γ = right, with S from `matrix`, or from the panel's rows if that is None.

    A column is done when its error is within `tolerance` of the norm that γ leaves. `unexplained` is the square of
    that norm at γ = 0, and `floor` the least to take for it. Returns γ, the errors (None if `limit` iterations
    are too few) and the largest stiffness met. `right` and `unexplained` become what γ leaves of them.
    """
    cdef Iteration it
    it.size, it.tolerance, it.unseen_stiffness = panel.c.size, tolerance, unseen_stiffness
    fitting = factor.size == ridge.shape[0] == it.size and (matrix is None or matrix.size == it.size)
    if not fitting or right.shape != (it.size, LANES):
        raise ValueError("the system does not fit the panel")
    solution = np.zeros((it.size, LANES))
    cdef double[:, ::1] x = solution, residual = right
    cdef Py_ssize_t j
    cdef bint converged = False
    it.solution, it.residual, it.ridge = <Lanes*>&x[0, 0], <Lanes*>&residual[0, 0], &ridge[0]
    for j in range(LANES):
        it.courses[j] = Course(0, unexplained[j], floor[j], 0, 0, 0, False)
    cdef Job job = Job(panel.threads, panel.nrows, LANES)
    with job, nogil:
        it.direction = <Lanes*>zeros(&job.work, 3 * it.size * LANES)
        if not job.work.failed:
            it.image, it.scratch = it.direction + it.size, it.direction + 2 * it.size
            converged = iterate(&it, panel, matrix, factor, limit, &job.work)
    unexplained[:] = [it.courses[j].unexplained for j in range(LANES)]
    errors = np.array([it.courses[j].error for j in range(LANES)]) if converged else None
    return solution, errors, max([it.courses[j].stiffness for j in range(LANES)])
