from fastreg.kernels.families.family cimport Family


cdef class Likelihood:
    cdef Family c

cdef Likelihood wrap(Family family)
# None stands for least squares.
cdef Family unwrap(Likelihood likelihood) noexcept
