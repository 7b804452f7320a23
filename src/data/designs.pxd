from fastreg.kernels.data.tiles cimport Columns, Values


cdef class Design:
    cdef Columns c
    cdef Py_ssize_t length  # of its arrays
    cdef list owners
    cdef Values* values

    # Describe an array with a row for each row of the data, and keep it alive.
    cdef Values describe(self, array) except *
    # Likewise for (codes, their number, values or None): an array whose data is a Layer for each, with no table.
    cdef object describe_layers(self, layers)
    # Offsets that cut all the design's rows into runs, as int64.
    cdef object runs(self, offsets)


cpdef Py_ssize_t plain_width(X, y, weights=*) noexcept
