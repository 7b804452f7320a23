"""The Family contract for Python: a family as an object, and its formulas on arrays."""
cimport cython
from libc.math cimport NAN

from fastreg.kernels.families.family cimport (
    can_separate,
    derivatives,
    empty_tally,
    find_family,
    formulas,
    has_dispersion,
    is_least_squares,
    link_at,
    mean_at,
    means,
    open_side,
    variance,
)
from fastreg.kernels.families.saturated cimport ThetaTerms, log_likelihood, saturated_sum, theta_derivatives
from fastreg.kernels.linalg.simd cimport CANONICAL, CONCAVE, GAUSSIAN, Distribution, Means, Tally, leaves

import numpy as np

from fastreg.kernels.families.family import DISTRIBUTIONS

cdef Py_ssize_t BLOCK = 256  # the most rows that `theta_derivatives` takes


def links_of(str distribution):
    """The names of a distribution's links, the default first."""
    cdef int index = 1
    names = []
    while leaves.families[index].link_name != NULL:
        if DISTRIBUTIONS[leaves.families[index].distribution] == distribution:
            names.append(leaves.families[index].link_name.decode())
        index += 1
    return tuple(names)


cdef object padded(Py_ssize_t count, tuple inputs, Py_ssize_t outputs):
    """A row for each input and each output, in whole vectors."""
    table = np.zeros((len(inputs) + outputs, count + 8 - count % 8))
    for i, values in enumerate(inputs):
        table[i, :count] = 1 if values is None else values
    return table


cdef Likelihood wrap(Family family):
    cdef Likelihood likelihood = Likelihood.__new__(Likelihood)
    likelihood.c = family
    return likelihood


cdef Family unwrap(Likelihood likelihood) noexcept:
    return Family(0, GAUSSIAN, 0) if likelihood is None else likelihood.c


@cython.final
cdef class Likelihood:
    """A distribution with a link; or, with no arguments, least squares. See family.pxd for the definitions."""

    def __init__(self, str distribution=None, str link=None, double parameter=0):
        if distribution is None:
            return
        names = links_of(distribution)
        if not names or (link is not None and link not in names):
            raise ValueError(f"there is no {distribution} family with a {link} link")
        name = (link or names[0]).encode()
        self.c = find_family(<Distribution><int>DISTRIBUTIONS.index(distribution), name, parameter)

    def __reduce__(self):
        return Likelihood, () if self.is_least_squares else (self.distribution, self.link, self.parameter)

    def __repr__(self):
        return f"Likelihood{self.__reduce__()[1]}"

    def __eq__(self, other):
        return isinstance(other, Likelihood) and repr(self) == repr(other)

    def __hash__(self):
        return self.c.index

    @property
    def distribution(self):
        return DISTRIBUTIONS[self.c.distribution]

    @property
    def link(self):
        return formulas(&self.c).link_name.decode()

    @property
    def parameter(self):
        return self.c.parameter

    @property
    def is_least_squares(self):
        return is_least_squares(&self.c)

    @property
    def has_dispersion(self):
        return has_dispersion(&self.c)

    @property
    def can_separate(self):
        return can_separate(&self.c)

    @property
    def is_concave(self):
        return formulas(&self.c).traits & CONCAVE != 0

    @property
    def is_canonical(self):
        return formulas(&self.c).traits & CANONICAL != 0

    def start(self, double mean):
        """The η of a mean, close enough for a start."""
        return link_at(&self.c, mean)

    def one_mean(self, double eta):
        """μ, with the least delay."""
        return mean_at(&self.c, eta).mean

    def means(self, eta):
        """Four rows: μ, 1 − μ, μ′ and μ″."""
        table = padded(len(eta), (eta,), 3)
        cdef double[:, ::1] rows = table
        with nogil:
            means(&self.c, &rows[0, 0], rows.shape[1], Means(&rows[0, 0], &rows[1, 0], &rows[2, 0], &rows[3, 0]))
        return table[:, :len(eta)]

    def variances(self, eta):
        """The variance of each response, at a dispersion of 1."""
        table = self.means(eta)
        cdef double[:, :] rows = table
        cdef Py_ssize_t i
        for i in range(rows.shape[1]):
            rows[0, i] = variance(&self.c, rows[0, i], rows[1, i])
        return table[0].copy()

    def open_sides(self, const double[:] y not None):
        """For each response, the way in which η can run off: 1, −1 or 0."""
        sides = np.empty(y.shape[0])
        cdef double[::1] out = sides
        cdef Py_ssize_t i
        for i in range(y.shape[0]):
            out[i] = open_side(&self.c, y[i])
        return sides

    def derivatives(self, eta, y, weights=None, bint expected=False):
        """Each row's score and curvature, and the tally as a dict."""
        table = padded(len(eta), (eta, y, weights), 2)
        cdef double[:, ::1] rows = table
        cdef Tally tally = empty_tally()
        with nogil:
            derivatives(&self.c, &rows[0, 0], &rows[1, 0], &rows[2, 0], rows.shape[1], expected, &rows[3, 0],
                        &rows[4, 0], &tally, NULL)
        return table[3, :len(eta)], table[4, :len(eta)], tally

    def deviances(self, eta, y):
        """Each row's deviance at a weight of 1. For a binomial share it is that of its successes and failures."""
        cdef const double[:, ::1] rows = padded(len(eta), (eta, y), 0)
        values = np.empty(len(eta))
        cdef double[::1] out = values
        cdef double weight[8]
        cdef double score[8]
        cdef double curvature[8]
        cdef Py_ssize_t i, first
        cdef Tally tally
        weight[:] = [0, 0, 0, 0, 0, 0, 0, 0]
        with nogil:
            for i in range(out.shape[0]):  # The leaves give only sums, so each row in turn has all the weight.
                first, tally, weight[i % 8] = i - i % 8, empty_tally(), 1
                derivatives(&self.c, &rows[0, first], &rows[1, first], weight, 8, False, score, curvature, &tally,
                            NULL)
                out[i], weight[i % 8] = tally.deviance, 0
        return values

    def saturated(self, y, weights=None, double dispersion=NAN):
        """The sum that `log_likelihood` needs; for Tweedie's family, the saturated log-likelihood."""
        cdef const double[:, ::1] rows = padded(len(y), (y, weights), 0)
        cdef double total
        with nogil:
            total = saturated_sum(&self.c, &rows[0, 0], &rows[1, 0], rows.shape[1], dispersion)
        return total

    def log_likelihood(self, double saturated, double deviance, double total_weight, double observations,
                       double log_weights):
        return log_likelihood(&self.c, saturated, deviance, total_weight, observations, log_weights)

    def theta_derivatives(self, eta, y, weights=None):
        """The negative binomial's score and curvature in log θ (at θ = ∞, in 1/θ), and each row's mixed term."""
        table = padded(len(eta), (eta, y, weights), 1)
        cdef double[:, ::1] rows = table
        cdef ThetaTerms terms = ThetaTerms(0, 0)
        cdef Py_ssize_t start
        for start in range(0, rows.shape[1], BLOCK):
            theta_derivatives(&self.c, &rows[0, start], &rows[1, start], &rows[2, start],
                              min(BLOCK, rows.shape[1] - start), &rows[3, start], &terms)
        return terms.score, terms.curvature, table[3, :len(eta)]


def exp_and_log(x):
    """The vector exp and log of an array."""
    table = padded(len(x), (x,), 1)
    cdef double[:, ::1] rows = table
    leaves.logs(&rows[0, 0], rows.shape[1], &rows[1, 0])
    leaves.exps(&rows[0, 0], rows.shape[1], &rows[0, 0])
    return table[:, :len(x)]
