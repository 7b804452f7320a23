# A few rows of a large design, as a design of their own: only their labels, and only their columns.
# Everything here takes memory that the caller releases. Check `work.failed` afterwards.
from libc.stdint cimport int64_t

from fastreg.kernels.data.tiles cimport Columns, Values
from fastreg.kernels.runtime.work cimport Work


# Codes from 0 to count − 1, one for each of a design's rows.
cdef struct Codes:
    int64_t* codes
    Py_ssize_t count


cdef inline int64_t data_row(const Columns* design, Py_ssize_t i) noexcept nogil:
    return design.first + i if design.rows == NULL else design.rows[design.first + i]


# One value for each of the design's rows.
cdef double* read_column(const Columns*, const Values*, Work*) noexcept nogil
# Leave out the rows whose value is 0.
cdef void keep_rows(Columns*, const double* wanted, Work*) noexcept nogil
# The labels that the design's rows have, numbered as they first appear.
cdef Codes own_codes(const Columns*, const Values* labels, Work*) noexcept nogil
# Likewise, the pairs of labels.
cdef Codes crossed(Codes, Codes, Py_ssize_t nrows, Work*) noexcept nogil

# Leave out the columns of the levels that the design's rows do not have. Returns where each column that is left
# stood before, starting with the constant; or NULL if all are left.
cdef const Py_ssize_t* keep_own_columns(Columns*, Work*) noexcept nogil
# How many coded blocks have no row at a base level. Each of them may have one column more than it needs.
cdef Py_ssize_t blocks_without_base(const Columns*, Work*) noexcept nogil
