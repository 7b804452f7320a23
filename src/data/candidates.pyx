"""Reading a scan's candidate columns."""
cimport cython
from libc.math cimport NAN, isnan
from libc.string cimport memset

from fastreg.kernels.data.tiles cimport FLOAT32, FLOAT64, INT8, UINT8, read
from fastreg.kernels.linalg.simd cimport ITEM_DOUBLE, ITEM_INT8, ITEM_UINT8, Matrix, leaves
from fastreg.kernels.runtime.platform cimport prefetch
from fastreg.kernels.runtime.work cimport take

import numpy as np

cdef enum:
    CACHE_LINE = 64
    TRANSPOSED_LD = STRIPE_ROWS + CACHE_LINE

MOST_CANCELLATION, LEAST_SHARE = 1e4, 1e-10
cdef double NO_SHIFT[STRIPE_GROUP]


cdef inline Values column_of(Values matrix, Py_ssize_t column) noexcept nogil:
    matrix.data += column * matrix.column_stride
    return matrix


cdef void apply_mask(const Panel* panel, Py_ssize_t column, Py_ssize_t start, Py_ssize_t count,
                     double* out) noexcept nogil:
    cdef Py_ssize_t i, stride = panel.mask.stride
    if panel.mask.data == NULL:
        return
    cdef const char* masked = column_of(panel.mask, column).data + start * stride
    for i in range(count):
        if masked[i * stride]:
            out[i] = NAN


cdef void read_candidate(const Panel* panel, Py_ssize_t column, Py_ssize_t start, Py_ssize_t count,
                         double* out) noexcept nogil:
    cdef Values values = column_of(panel.values, column)
    cdef double code = panel.code
    cdef Py_ssize_t i
    read(panel.rows, &values, start, count, 0, out, NULL)
    apply_mask(panel, column, start, count, out)
    for i in range(count):
        out[i] = NAN if out[i] == code else out[i]


cdef double typical_value(const Panel* panel, Py_ssize_t column, const double* scale) noexcept nogil:
    cdef double value[8]
    cdef double first[3]
    cdef Py_ssize_t row, found = 0
    for row in range(panel.rows.nrows):
        if scale[row] == 0:
            continue
        read_candidate(panel, column, row, 1, value)
        first[found] = value[0]
        found += not isnan(value[0])
        if found == 3:
            return max(min(first[0], first[1]), min(max(first[0], first[1]), first[2]))
    return 0


cdef void open_stripe(Stripe* stripe, const Panel* panel, Py_ssize_t first, Py_ssize_t width,
                      Work* work) noexcept nogil:
    stripe.panel, stripe.first, stripe.width = panel, first, width
    stripe.transposed = <char*>take(work, width * TRANSPOSED_LD)


cdef void seek(Stripe* stripe, Py_ssize_t start) noexcept nogil:
    cdef Values values = column_of(stripe.panel.values, stripe.first)
    cdef const char* corner = values.data + start * values.stride
    stripe.start, stripe.count, stripe.bytes = start, min(STRIPE_ROWS, stripe.panel.rows.nrows - start), NULL
    if values.kind not in (INT8, UINT8) or stripe.count < STRIPE_ROWS or stripe.panel.mask.data != NULL:
        return
    if values.stride == 1:
        stripe.bytes, stripe.step = corner, values.column_stride
    elif values.column_stride == 1:
        leaves.transpose_bytes(corner, values.stride, STRIPE_ROWS, stripe.width, stripe.transposed, TRANSPOSED_LD)
        stripe.bytes, stripe.step = stripe.transposed, TRANSPOSED_LD


cdef void read_doubles(const Stripe* stripe, Py_ssize_t column, Py_ssize_t width, double* out) noexcept nogil:
    """Columns of any kind and layout, with NaN for masked values and zeros past the last row."""
    cdef const Panel* panel = stripe.panel
    cdef Values values = column_of(panel.values, stripe.first + column)
    cdef Py_ssize_t i, j, size = 8 if values.kind == FLOAT64 else 4
    cdef bint by_rows = values.kind <= FLOAT32 and values.column_stride == size
    cdef Matrix x = Matrix(values.data + stripe.start * values.stride, values.stride, NULL, values.kind == FLOAT32,
                           stripe.count, width, &NO_SHIFT[0])
    if by_rows:
        leaves.pack_rows(&x, out, STRIPE_LD, NULL)
        for i in range(STRIPE_ROWS):
            prefetch(x.data + (STRIPE_ROWS + i) * x.stride, 0, 2)
    for j in range(width):
        if not by_rows:
            read(panel.rows, &values, stripe.start, stripe.count, 0, out + j * STRIPE_LD, NULL)
            values.data += values.column_stride
        apply_mask(panel, stripe.first + column + j, stripe.start, stripe.count, out + j * STRIPE_LD)
        memset(out + j * STRIPE_LD + stripe.count, 0, (STRIPE_ROWS - stripe.count) * sizeof(double))


cdef void read_stripe(const Stripe* stripe, Py_ssize_t column, Py_ssize_t width, const double* shift,
                      const double* scale, double* out, double* squares, uint8_t* present,
                      Py_ssize_t pitch) noexcept nogil:
    cdef Values values = column_of(stripe.panel.values, stripe.first + column)
    cdef const char* ahead = values.data + (stripe.start + STRIPE_ROWS) * values.stride
    cdef Py_ssize_t lines = STRIPE_ROWS // CACHE_LINE * values.stride if values.stride <= 8 else 0
    cdef Py_ssize_t j, line, step = stripe.step
    cdef const char* source = stripe.bytes + column * step
    cdef int item = ITEM_INT8 if values.kind == INT8 else ITEM_UINT8
    if stripe.bytes == NULL:
        read_doubles(stripe, column, width, out)
        source, step, item = <const char*>out, STRIPE_LD * sizeof(double), ITEM_DOUBLE
    for j in range(width):
        # A stripe has more columns than the processor can follow by itself.
        for line in range(lines):
            prefetch(ahead + j * values.column_stride + line * CACHE_LINE, 0, 2)
        squares[j] += leaves.sift(source + j * step, item, STRIPE_ROWS, stripe.panel.code, shift[j], scale,
                                  out + j * STRIPE_LD, present + j * pitch)


@cython.final
cdef class Candidates:
    """The columns of a matrix, in which NaN, `code` and the places that `mask` marks are missing."""

    def __cinit__(self, matrix, mask=None, double code=NAN):
        if matrix.ndim != 2 or (mask is not None and (mask.shape != matrix.shape or mask.dtype != bool)):
            raise ValueError("the candidates must be a matrix, with a boolean mask of its shape or none")
        self.owner = Design([], len(matrix))
        self.c.rows, self.c.count, self.c.code = &self.owner.c, matrix.shape[1], code
        self.c.values = self.owner.describe(matrix)
        if mask is not None:
            self.c.mask = self.owner.describe(mask)

    def __len__(self):
        return self.c.count

    def column(self, Py_ssize_t j):
        """One candidate as float64, with NaN where it is missing."""
        if not 0 <= j < self.c.count:
            raise IndexError("there is no such candidate")
        values = np.empty(self.c.rows.nrows + 8)
        cdef double[::1] out = values
        read_candidate(&self.c, j, 0, self.c.rows.nrows, &out[0])
        return values[:self.c.rows.nrows]
