"""Firth's penalised likelihood around its estimate, and climbs on it with one direction held."""
from libc.math cimport INFINITY, fabs, isfinite, log
from libc.string cimport memcpy, memset

from fastreg.kernels.data.designs cimport Design
from fastreg.kernels.data.products cimport symmetrize
from fastreg.kernels.estimates.cholesky cimport unwhiten, whiten
from fastreg.kernels.estimates.solution cimport Estimate, Solution
from fastreg.kernels.linalg.blas cimport dot, invert_factor, root_square
from fastreg.kernels.runtime.work cimport OK, Job, Work, doubles
from fastreg.kernels.solvers.likelihood cimport (
    EXPECTED,
    HESSIAN,
    PENALTY,
    Sums,
    evaluate,
    hessian_in,
    score_in,
    sums_doubles,
)

import numpy as np

cdef Py_ssize_t MAX_STEPS = 300
# A climb ends when its next step promises less log-likelihood than this.
cdef double LEAST_GAIN = 1e-13
# Added to the information, which may be singular far out on a profile.
cdef double RIDGE = 1e-8
# The absolute and the relative error of a penalised likelihood.
cdef double HEIGHT_FLOOR = 1e-12, HEIGHT_ROUNDING = 1e-14
# A climb stalls at this squared step, and is at the top if it expected to gain less than this.
cdef double STALLED_STEP = 1e-20, STALLED_GAIN = 1e-6

cdef struct Point:
    double height  # the penalised log-likelihood, but for a constant; −∞ if the information is singular
    double* position
    double* gradient


cdef class Surface:
    """The coefficients are coef + rootᵀ·position, so the estimate is at 0, with an information near I."""

    cdef Design design
    cdef Solution estimate, trial
    cdef object threads
    cdef Py_ssize_t m
    cdef double[:, ::1] sums, information, factor  # of the last point that was measured
    cdef readonly double summit

    def __init__(self, Design design not None, Solution estimate not None, threads=None):
        if estimate.c.m != design.c.ncols + 1:
            raise ValueError("the solution is not one of this design")
        self.design, self.estimate, self.threads, self.m = design, estimate, threads, estimate.c.m
        self.trial = estimate.with_coef(estimate.coef)
        self.sums = np.empty((2, sums_doubles(self.m, HESSIAN)))
        self.information, self.factor = np.empty((2, self.m, self.m))
        self.summit = self.height(np.zeros(self.m))

    def height(self, position):
        """The penalised log-likelihood there."""
        cdef double[:, ::1] vectors = self.vectors(position, position)
        cdef Point point = Point(0, &vectors[0, 0], &vectors[1, 0])
        cdef Job job = Job(self.threads, self.design.c.nrows, self.m + 1)
        with job, nogil:
            self.measure(&point, &job.work)
        return point.height

    def climb(self, start, direction):
        """The highest point that is as far along the unit vector `direction` as `start` is.

        Returns its drop from the summit, its position and the slope there, or None if there is no convergence.
        """
        cdef double[:, ::1] vectors = self.vectors(start, direction)
        cdef Point point = Point(0, &vectors[0, 0], &vectors[2, 0])
        cdef bint converged
        cdef Job job = Job(self.threads, self.design.c.nrows, self.m + 1)
        with job, nogil:
            converged = self.ascend(&point, &vectors[1, 0], &job.work)
        if converged:
            return self.summit - point.height, vectors.base[0], dot(point.gradient, &vectors[1, 0], self.m)

    cdef object vectors(self, first, second):
        """Copies of both, and room for a third."""
        vectors = np.empty((3, self.m))
        vectors[0], vectors[1] = first, second
        return vectors

    cdef void measure(self, Point* point, Work* work) noexcept nogil:
        """Set the height, ℓ + ½·log|I|, and the gradient at the point's position."""
        cdef Py_ssize_t j, m = self.m
        cdef Estimate* trial = &self.trial.c
        cdef double* hi = &self.sums[0, 0]
        cdef double* lo = &self.sums[1, 0] if trial.stats.precise else NULL
        cdef double* scratch = &self.factor[0, 0]
        point.height = -INFINITY
        memcpy(trial.coef, self.estimate.c.coef, 2 * m * sizeof(double))
        unwhiten(&self.estimate.c, point.position, trial.coef, trial.coef_lo if lo else NULL)
        if evaluate(&self.design.c, trial, HESSIAN | EXPECTED, hi, lo, work) != OK:
            return
        cdef double height = self.factorise(hessian_in(hi, m), hessian_in(lo, m) if lo else NULL)
        height -= (<Sums*>hi).tally.deviance / 2
        whiten(&self.estimate.c, score_in(hi), score_in(lo) if lo else NULL, point.gradient)
        if isfinite(height) and evaluate(&self.design.c, trial, PENALTY, hi, lo, work) == OK:
            whiten(&self.estimate.c, score_in(hi), score_in(lo) if lo else NULL, scratch)
            for j in range(m):
                point.gradient[j] += scratch[j]
            point.height = height

    cdef double factorise(self, double* hi, double* lo) noexcept nogil:
        """Whiten an information, and give the trial its root. Returns ½·log|I|, or −∞ if it is singular."""
        cdef Py_ssize_t i, j, k, m = self.m
        cdef const double* root = self.estimate.c.root
        cdef double* own = self.trial.c.root
        cdef double* information = &self.information[0, 0]
        cdef double* factor = &self.factor[0, 0]
        cdef double penalty = 0
        symmetrize(hi, lo, m)
        for i in range(m):  # Only this first product cancels enough to need double-double.
            whiten(&self.estimate.c, hi + i * m, lo + i * m if lo else NULL, factor + i * m)
        for i in range(m):
            for j in range(m):
                own[j] = factor[j * m + i]
            whiten(&self.estimate.c, own, NULL, information + i * m)
            information[i * m + i] += root[i * m + i] == 0  # A column that is left out adds nothing.
        memcpy(factor, information, m * m * sizeof(double))
        if not invert_factor(factor, m):
            return -INFINITY
        memset(own, 0, m * m * sizeof(double))
        for i in range(m):
            penalty -= log(factor[i * m + i])
            for k in range(i + 1):
                for j in range(k + 1):
                    own[i * m + j] += factor[i * m + k] * root[k * m + j]
        return penalty

    cdef bint ascend(self, Point* point, const double* direction, Work* work) noexcept nogil:
        """The penalty can double the information's curvature, so BFGS corrects that as the steps go."""
        cdef Py_ssize_t j, m = self.m
        cdef double* inverse = doubles(work, m * m)
        cdef double* step = doubles(work, m)
        cdef double* scratch = doubles(work, m)
        cdef Point after = Point(0, doubles(work, m), doubles(work, m))
        if work.failed:
            return False
        self.measure(point, work)
        if not (isfinite(point.height) and hold(&self.information[0, 0], direction, m, inverse, scratch)):
            return False
        cdef double gain = INFINITY, astray, rounding = HEIGHT_FLOOR + HEIGHT_ROUNDING * fabs(point.height)
        for _ in range(MAX_STEPS):
            times(inverse, point.gradient, m, step)
            astray = dot(direction, step, m)
            for j in range(m):
                step[j] -= astray * direction[j]
            gain = dot(step, point.gradient, m)
            if gain < LEAST_GAIN * max(1, self.summit - point.height):
                return True
            if not self.advance(point, step, point.height - rounding, &after, work):
                break
            for j in range(m):
                point.gradient[j] -= after.gradient[j]
            update(inverse, step, point.gradient, m, scratch)
            point.height = after.height
            memcpy(point.position, after.position, m * sizeof(double))
            memcpy(point.gradient, after.gradient, m * sizeof(double))
        return gain < STALLED_GAIN  # Rounding in nearly collinear columns hides any further gain.

    cdef bint advance(self, const Point* point, double* step, double least, Point* after,
                      Work* work) noexcept nogil:
        """Halve the step until it ends no lower than `least`. False if it stalls."""
        cdef Py_ssize_t j, m = self.m
        while True:
            for j in range(m):
                after.position[j] = point.position[j] + step[j]
            self.measure(after, work)
            if after.height >= least:
                return True
            for j in range(m):
                step[j] /= 2
            if work.stopped or work.failed or not STALLED_STEP <= dot(step, step, m) < INFINITY:
                return False


cdef void times(const double* a, const double* v, Py_ssize_t m, double* out) noexcept nogil:
    cdef Py_ssize_t i
    for i in range(m):
        out[i] = dot(a + i * m, v, m)


cdef bint hold(double* information, const double* direction, Py_ssize_t m, double* inverse,
               double* along) noexcept nogil:
    """The information's inverse among the steps that are orthogonal to d: A − A·d·dᵀ·A / dᵀ·A·d."""
    cdef Py_ssize_t i, j
    for j in range(m):
        information[j * m + j] += RIDGE
    if not invert_factor(information, m):
        return False
    root_square(information, m, inverse)
    times(inverse, direction, m, along)
    cdef double variance = dot(direction, along, m)
    for i in range(m):
        for j in range(m):
            inverse[i * m + j] -= along[i] * along[j] / variance
    return True


cdef void update(double* inverse, const double* step, const double* change, Py_ssize_t m,
                 double* moved) noexcept nogil:
    """BFGS, for a step over which the gradient fell by `change`."""
    cdef Py_ssize_t i, j
    cdef double curvature = dot(step, change, m)
    if not curvature > 0:
        return
    times(inverse, change, m, moved)
    cdef double stretch = 1 + dot(change, moved, m) / curvature
    for i in range(m):
        for j in range(m):
            inverse[i * m + j] += (step[i] * (stretch * step[j] - moved[j]) - moved[i] * step[j]) / curvature
