"""Matrices in double-double: an array of shape (2, rows, columns) holds the high parts, then the low ones."""
from fastreg.kernels.linalg.simd cimport leaves

import numpy as np


def product(const double[:, :, ::1] left not None, const double[:, :, ::1] right not None):
    """left·right. Zeros in `left` cost nothing."""
    cdef Py_ssize_t i, j, width = right.shape[2]
    if not (left.shape[0] == right.shape[0] == 2 and left.shape[2] == right.shape[1] and width):
        raise ValueError("these matrices cannot be multiplied")
    result = np.zeros((2, left.shape[1], width))
    cdef double[:, :, ::1] out = result
    with nogil:
        for i in range(left.shape[1]):
            for j in range(left.shape[2]):
                if left[0, i, j] != 0:
                    leaves.dd_axpy(&out[0, i, 0], &out[1, i, 0], left[0, i, j], left[1, i, j],
                                   &right[0, j, 0], &right[1, j, 0], width)
    return result
