# Products of a loaded tile Z with LANES vectors at once. The vectors are interleaved: entry i of lane l lies at
# i·LANES + l. The tile must have the flag ENTRIES, and not PRECISE or STREAMED.
from fastreg.kernels.data.tiles cimport Tile


cdef enum:
    LANES = 8  # one cache line, which is all that a sparse entry can reach for the price of one number

# out = Z·coef
cdef void combine_lanes(Tile*, const double* coef, double* out) noexcept nogil
# out += Zᵀv. If `squared`, each value of Z is squared first, and the tile's values are spent.
cdef void project_lanes(Tile*, const double* v, bint squared, double* out) noexcept nogil
# Between interleaved lanes and LANES vectors that lie `ld` apart.
cdef void split_lanes(Tile*, const double* interleaved, double* vectors) noexcept nogil
cdef void join_lanes(Tile*, const double* vectors, double* interleaved) noexcept nogil
