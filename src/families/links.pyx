"""The vector link functions, on arrays."""
from libc.math cimport NAN

from fastreg.kernels.estimates.solution cimport Link, require_binary
from fastreg.kernels.linalg.simd cimport Tally, leaves

import numpy as np


cdef object padded(values, Link link, Py_ssize_t outputs):
    """A row for the values and for each output, in whole vectors."""
    require_binary(link)
    table = np.zeros((1 + outputs, len(values) + 8 - len(values) % 8))
    table[0, :len(values)] = values
    return table


def mean(Link link, eta):
    """F(η), F′(η) and F″(η)."""
    table = padded(eta, link, 2)
    cdef double[:, ::1] rows = table
    with nogil:
        leaves.mean[<int>link](&rows[0, 0], rows.shape[1], &rows[0, 0], &rows[1, 0], &rows[2, 0])
    return table[:, :len(eta)]


def one_mean(Link link, double eta):
    """F(η), with the least delay."""
    cdef double values[24]
    require_binary(link)
    values[:8] = [eta, 0, 0, 0, 0, 0, 0, 0]
    leaves.mean[<int>link](values, 8, values, values + 8, values + 16)
    return values[0]


def slopes(Link link, eta):
    """The derivative of log F(η), and its negated second derivative."""
    table = padded(eta, link, 3)
    table[1] = 1
    cdef double[:, ::1] rows = table
    cdef Tally tally = Tally(0, 0, 0, 0)
    with nogil:
        leaves.likelihood[<int>link](&rows[0, 0], &rows[1, 0], &rows[1, 0], rows.shape[1], NAN, &rows[2, 0],
                                     &rows[3, 0], &tally, NULL)
    return table[2:, :len(eta)]
