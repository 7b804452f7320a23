# One factor absorbed in a few rows of a large design. As in subsets.pxd, the caller releases the memory.
from libc.stdint cimport int32_t

from fastreg.kernels.data.subsets cimport Codes
from fastreg.kernels.data.tiles cimport Columns, Values
from fastreg.kernels.runtime.work cimport Work


# Leave out each row that is the only observation of its level.
cdef void drop_singletons(Columns*, const Values* labels, Work*) noexcept nogil
# Make the design subtract each level's weighted means. Returns the response's sum of squares between the levels.
# Tiles read a level at its row of the data, so the codes are copied to those rows of `by_row`.
cdef double absorb_levels(Columns*, Codes levels, int32_t* by_row, Work*) noexcept nogil
