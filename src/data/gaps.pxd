# Leaving rows out of a design's passes by a mask of bits; see `Columns.kept`. The design must use all its rows.
from fastreg.kernels.data.designs cimport Design


# From now on, passes leave out the rows with a NaN. Returns the mask, which is set once a pass has read every row.
cpdef object seek_gaps(Design design)
# From now on, passes leave out the gaps of this mask, or nothing if it is None.
cpdef int leave_out(Design design, kept) except -1
cpdef Py_ssize_t count_gaps(kept, Py_ssize_t nrows) except -1
