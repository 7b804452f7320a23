"""Whole Newton steps down a path, one penalty after another, for data so small that calls cost more than passes.

It has no line search. It stops at the first step that does not gain much, and leaves the rest to the caller.
"""
from libc.math cimport INFINITY
from libc.string cimport memcpy

from fastreg.kernels.runtime.work cimport Job
from fastreg.kernels.solvers.descent cimport Quadratic
from fastreg.kernels.solvers.optimality cimport Penalty, vector, worst_breach
from fastreg.kernels.solvers.points cimport Strip

import numpy as np

# The shares of the breach of optimality that a step may leave: before the Hessian is renewed, and at all.
cdef double SLOW = 0.02, STALLED = 0.7


def follow(Strip strip not None, Penalty penalty not None, start, penalties, double tightening):
    """The minima of deviance/2 plus the penalty, as far as they were reached: a row for each, and the deviances."""
    cdef Py_ssize_t m = strip.size, count = len(penalties), reached = 0
    cdef const double* strengths = vector(penalties, count)
    if penalty.c.m != m:
        raise ValueError("the penalty does not fit the design")
    terms, path, deviances = np.zeros(1 + m + m * m), np.empty((count + 1, m)), np.empty(count)
    cdef double[::1] sums = terms, deviance = deviances
    cdef double[:, ::1] found = path
    cdef double* coef = <double*>memcpy(&found[count, 0], vector(start, m), m * sizeof(double))
    cdef const double* gradient = &sums[1]
    cdef Quadratic quadratic = Quadratic(terms[1 + m:].reshape(m, m), penalty, tightening)
    cdef double breach, before = INFINITY
    cdef bint renew = True
    cdef Job job = Job(1, 0, 0)
    with job, nogil:
        while reached < count and not job.work.failed:
            strip.expand(coef, renew, &sums[0], &job.work)
            if renew:
                quadratic.reread()
            breach = worst_breach(&penalty.c, coef, gradient, strengths[reached])
            while breach <= 1 and reached < count:
                memcpy(&found[reached, 0], coef, m * sizeof(double))
                deviance[reached], before = sums[0], INFINITY
                reached += 1
                breach = worst_breach(&penalty.c, coef, gradient, strengths[min(reached, count - 1)])
            if reached == count or not breach < STALLED * before:
                break
            # A penalty's first step ends near its minimum, where a Hessian serves all the others.
            renew, before = before == INFINITY or breach > SLOW * before, breach
            if not quadratic.step(coef, gradient, strengths[reached], &job.work):
                break
    return path[:reached], deviances[:reached]
