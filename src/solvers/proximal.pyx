"""Proximal Newton steps down a path, one penalty after another, on held columns.

The minima lie on a curve that is smooth between changes of sign, so each search sets out from where the latest few
point to. It stops where the steps stall or the working set is full, and leaves the rest to the caller.
"""
cimport cython
from libc.math cimport INFINITY, fabs, isfinite
from libc.string cimport memcpy, memmove

from fastreg.kernels.families.family cimport is_least_squares
from fastreg.kernels.runtime.work cimport Job, Work, interrupted
from fastreg.kernels.solvers.held cimport Held
from fastreg.kernels.solvers.optimality cimport Penalty, Shares, vector, worst_breach
from fastreg.kernels.solvers.working cimport WorkingSet

import numpy as np

cdef enum:
    NODES = 6  # the most minima that a polynomial is passed through
    # The rows of the table of vectors.
    COEF = 0
    BEFORE = 1
    GRADIENT = 2
    PARTIAL = 3
    PAST_COEFS = 4
    PAST_GRADIENTS = PAST_COEFS + NODES
    VECTORS = PAST_GRADIENTS + NODES
    # For one penalty; a few are usual.
    MOST_STEPS = 60
    MOST_RETREATS = 12

# A polynomial whose weights add up to more than this reaches too far beyond its nodes.
cdef double FARTHEST = 100
# A Hessian is renewed at once if a step leaves more than this share of the breach of optimality.
SLOW = 0.1
# A change in the objective below this share of it may be rounding.
LOSS_ROUNDING = 1e-10
cdef double slow = SLOW, loss_rounding = LOSS_ROUNDING


cdef double penalty_at(const Shares* shares, const double* coef) noexcept nogil:
    cdef double total = 0
    cdef Py_ssize_t j
    for j in range(shares.m):
        total += shares.lasso[j] * fabs(coef[j]) + 0.5 * shares.ridge[j] * coef[j] * coef[j]
    return total


cdef double lagrange_weights(const double* nodes, Py_ssize_t count, double at, double* weights) noexcept nogil:
    """Sets the weight of each node in the polynomial's value, and returns the sum of their sizes."""
    cdef double total = 0
    cdef Py_ssize_t i, j
    for i in range(count):
        weights[i] = 1
        for j in range(count):
            if j != i:
                weights[i] *= (at - nodes[j]) / (nodes[i] - nodes[j])
        total += fabs(weights[i])
    return total


@cython.final
@cython.internal
cdef class Follower:
    cdef Held held
    cdef WorkingSet working
    cdef const Shares* shares
    cdef Py_ssize_t m
    cdef double* vectors
    cdef double* coef
    cdef double* gradient
    cdef double loss, rounding
    cdef double nodes[NODES]  # the penalties of the past minima, the latest first
    cdef Py_ssize_t known, smooth  # how many minima are past, and how many of the latest share their signs
    cdef double wasted  # the steps that a fresh Hessian would have saved, since the last

    def __cinit__(self, Held held, Penalty penalty, start, Py_ssize_t capacity, double tightening):
        table = np.zeros((VECTORS, held.size))
        table[COEF], table[GRADIENT] = start.coef, start.gradient
        self.held, self.m, self.rounding = held, held.size, start.rounding
        self.working = WorkingSet(held, penalty, table, capacity, tightening)
        self.shares, self.vectors = &self.working.shares, self.working.vectors
        self.coef, self.gradient = self.vectors + COEF * self.m, self.vectors + GRADIENT * self.m

    cdef inline double* past(self, Py_ssize_t row, Py_ssize_t age) noexcept nogil:
        return self.vectors + (row + (self.known - 1 - age) % NODES) * self.m

    cdef void remember(self, double strength) noexcept nogil:
        cdef const double* last = self.past(PAST_COEFS, 0) if self.known else self.coef
        cdef Py_ssize_t j
        for j in range(self.shares.m):
            if self.shares.lasso[j] > 0 and not (self.coef[j] * last[j] > 0 or self.coef[j] == last[j]):
                self.smooth = 0
        self.known, self.smooth = self.known + 1, self.smooth + 1
        memmove(&self.nodes[1], &self.nodes[0], (NODES - 1) * sizeof(double))
        self.nodes[0] = strength
        memcpy(self.past(PAST_COEFS, 0), self.coef, self.m * sizeof(double))
        memcpy(self.past(PAST_GRADIENTS, 0), self.gradient, self.m * sizeof(double))

    cdef void extrapolate(self, double strength) noexcept nogil:
        """The gradients are carried along, so a step from there needs no pass, and mends the nodes' own errors."""
        cdef double weights[NODES]
        cdef Py_ssize_t age, count = min(max(self.smooth, 2), self.known, <Py_ssize_t>NODES)
        while not lagrange_weights(self.nodes, count, strength, weights) <= FARTHEST:
            count -= 1
        for age in range(1, count):
            add_difference(self.coef, weights[age], self.past(PAST_COEFS, age), self.past(PAST_COEFS, 0),
                           self.shares.m)
            add_difference(self.gradient, weights[age], self.past(PAST_GRADIENTS, age),
                           self.past(PAST_GRADIENTS, 0), self.m)

    cdef bint descend(self, double strength, double objective) noexcept nogil:
        """Evaluate the new point. While it is worse than the `objective` of the one before, retreat to that."""
        cdef const double* before = self.vectors + BEFORE * self.m
        cdef Py_ssize_t j
        cdef double found
        for _ in range(MOST_RETREATS):
            self.evaluate()
            found = self.loss + strength * penalty_at(self.shares, self.coef)
            if isfinite(found) and found <= objective + loss_rounding * fabs(objective) + self.rounding:
                return True
            for j in range(self.shares.m):
                self.coef[j] = before[j] + (self.coef[j] - before[j]) / 4
        return False

    cdef void evaluate(self) noexcept nogil:
        self.loss = self.held.evaluate(self.coef, self.shares.m, self.gradient, self.vectors + PARTIAL * self.m)

    cdef Py_ssize_t check_others(self, double strength) noexcept nogil:
        """How many columns outside the working set should leave zero; or −1 if it has no room for them."""
        cdef Py_ssize_t width = self.shares.m
        self.held.differentiate(width, self.m - width, self.gradient + width)
        cdef Py_ssize_t found = self.working.admit(self.gradient, strength)
        if found < 0:
            self.renew(strength)
            found = self.working.admit(self.gradient, strength)
        return found

    cdef void renew(self, double strength) noexcept nogil:
        self.working.prune(self.coef, self.gradient, strength)
        self.working.renew()
        self.wasted = 0

    cdef bint is_stale(self, double left) noexcept nogil:
        """Whether to renew the Hessian, after a step that has left this share of the breach."""
        cdef double width = self.shares.m
        # What a Hessian and its factor cost, in steps.
        cdef double cost = width * (self.held.rows + 2 * width) / (6 * self.held.rows + 40 * width)
        return not is_least_squares(&self.held.family) and (left > slow or self.wasted >= cost)

    cdef bint minimize(self, double strength, Work* work) noexcept nogil:
        """From the last minimum, where the whole gradient is known, to the next."""
        cdef double objective, earlier, breach = INFINITY
        cdef Py_ssize_t step, entered = self.known < 2
        for step in range(MOST_STEPS):
            objective = self.loss + strength * penalty_at(self.shares, self.coef)
            memcpy(self.vectors + BEFORE * self.m, self.coef, self.m * sizeof(double))
            if step == 0:
                self.extrapolate(strength)
                self.working.admit(self.gradient, strength)
            if not (self.working.quadratic.step(self.coef, self.gradient, strength, work)
                    and self.descend(strength, objective)):
                return False
            earlier, breach = breach, worst_breach(self.shares, self.coef, self.gradient, strength)
            if breach <= 1 or entered:
                entered = self.check_others(strength)
                if entered < 0 or (breach <= 1 and not entered):
                    return entered == 0
            self.wasted += step > 0
            if self.is_stale(1 if step == 0 and self.known < 2 else breach / earlier):
                self.renew(strength)
            breach = INFINITY if entered else breach
        return False

    cdef Py_ssize_t follow(self, const double* strengths, Py_ssize_t count, double* path, char* used,
                           double* losses, Work* work) noexcept nogil:
        cdef Py_ssize_t i, j
        if not self.shares.m:
            return 0
        self.evaluate()
        self.working.renew()
        for i in range(count):
            if not (worst_breach(self.shares, self.coef, self.gradient, strengths[i]) <= 1
                    and worst_breach(&self.working.penalty.c, self.coef, self.gradient, strengths[i]) <= 1):
                if interrupted(work, 0) or not self.minimize(strengths[i], work):
                    return i
            self.remember(strengths[i])
            losses[i] = self.loss
            for j in range(self.shares.m):
                if self.coef[j] != 0:
                    path[self.working.origin[j] * count + i], used[self.working.origin[j]] = self.coef[j], True
        return count


cdef inline void add_difference(double* out, double weight, const double* a, const double* b,
                                Py_ssize_t count) noexcept nogil:
    cdef Py_ssize_t j
    for j in range(count):
        out[j] += weight * (a[j] - b[j])


def follow(Held held not None, Penalty penalty not None, start, penalties, Py_ssize_t capacity,
           double tightening):
    """The minima as far as they were reached: the columns that leave zero, a row for each penalty, and the losses.

    Only coefficients without a lasso may be away from zero in the `Start`. The held columns are left in
    another order.
    """
    cdef Py_ssize_t reached, count = len(penalties)
    cdef Follower follower = Follower(held, penalty, start, capacity, tightening)
    path, used, losses = np.zeros((held.size, count)), np.zeros(held.size, np.int8), np.empty(count)
    cdef const double* strengths = vector(penalties, count)
    cdef double* coefs = <double*>vector(path, held.size * count)
    cdef double* found = <double*>vector(losses, count)
    cdef signed char[::1] marks = used
    marks[0] = True
    cdef Job job = Job(1, held.rows, held.size, uses_blas=False)
    with job, nogil:
        reached = follower.follow(strengths, count, coefs, <char*>&marks[0], found, &job.work)
    columns = used.nonzero()[0]
    return columns, path.take(columns, 0)[:, :reached].T.copy(), losses[:reached]
