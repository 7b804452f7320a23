"""What a search needs to know of the penalty λ·Σ (lassoⱼ·|βⱼ| + ridgeⱼ·βⱼ²/2) at a point, each in one loop."""
cimport cython
cimport numpy as cnp
from libc.math cimport fabs

import numpy as np

cnp.import_array()


@cython.final
cdef class Penalty:
    """Each coefficient's share of the penalty, and the tolerance of its optimality condition."""

    def __cinit__(self, lasso, ridge, tolerance):
        self.table = np.array([lasso, ridge, tolerance], np.float64)
        cdef const double[:, ::1] rows = self.table
        if not rows.shape[1]:
            raise ValueError("a penalty needs a coefficient")
        self.c = Shares(rows.shape[1], &rows[0, 0], &rows[1, 0], &rows[2, 0])

    @property
    def lasso(self):
        return self.table[0]

    @property
    def ridge(self):
        return self.table[1]

    @property
    def tolerance(self):
        return self.table[2]

    def select(self, columns):
        return Penalty(*self.table[:, columns])

    def steepest(self, coef, gradient, double strength):
        """The objective's subgradient that is nearest to zero. It is zero at the minimum."""
        cdef const double* b = vector(coef, self.c.m)
        cdef const double* g = vector(gradient, self.c.m)
        result = np.empty(self.c.m)
        cdef double* out = <double*>vector(result, self.c.m)
        cdef Py_ssize_t j
        for j in range(self.c.m):
            out[j] = subgradient(&self.c, j, b[j], g[j], strength)
        return result

    def excess(self, coef, gradient, double strength):
        """The worst breach of optimality, in tolerances."""
        return worst_breach(&self.c, vector(coef, self.c.m), vector(gradient, self.c.m), strength)

    def along_step(self, old, new, old_gradient, new_gradient):
        """The change in the penalty at λ = 1, and the slope of the loss at each end of the step.

        They are summed term by term, so that a small change keeps its digits.
        """
        cdef const double* a = vector(old, self.c.m)
        cdef const double* b = vector(new, self.c.m)
        cdef const double* first = vector(old_gradient, self.c.m)
        cdef const double* last = vector(new_gradient, self.c.m)
        cdef double step, change = 0, first_slope = 0, last_slope = 0
        cdef Py_ssize_t j
        for j in range(self.c.m):
            step = b[j] - a[j]
            change += self.c.lasso[j] * (fabs(b[j]) - fabs(a[j])) + 0.5 * self.c.ridge[j] * step * (a[j] + b[j])
            first_slope += first[j] * step
            last_slope += last[j] * step
        return change, first_slope, last_slope


cdef double worst_breach(const Shares* shares, const double* coef, const double* gradient,
                         double strength) noexcept nogil:
    cdef double breach, worst = 0
    cdef Py_ssize_t j
    for j in range(shares.m):
        breach = fabs(subgradient(shares, j, coef[j], gradient[j], strength)) / shares.tolerance[j]
        if breach > worst or breach != breach:
            worst = breach
    return worst


cdef const double* vector(values, Py_ssize_t size) except NULL:
    cdef cnp.ndarray array = <cnp.ndarray?>values
    if not (cnp.PyArray_ISCARRAY_RO(array) and cnp.PyArray_TYPE(array) == cnp.NPY_DOUBLE
            and cnp.PyArray_SIZE(array) == size):
        raise ValueError(f"this must be a contiguous vector of {size} float64 values")
    return <const double*>cnp.PyArray_DATA(array)
