# Each row's zᵀ·rootᵀ·meat·root·z. With no meat that is zᵀH⁻¹z: the leverage, but for the row's weight.
from fastreg.kernels.data.tiles cimport Columns, Tile
from fastreg.kernels.estimates.solution cimport Estimate
from fastreg.kernels.runtime.work cimport Work


cdef struct Form:
    const double* root  # applied to each tile first, or NULL where coded columns stay sparse
    const double* matrix  # between the two copies of the row, or NULL for the identity
    int flags  # that the tiles need; they may be PRECISE as well
    double cycles  # for each row

# A leverage that is this close to 1 cannot be told from 1.
cdef double leverage_rounding(const Columns*, const Estimate*) noexcept nogil
# `meat` is symmetric and m × m, or NULL. Check `work.failed` afterwards.
cdef void open_form(Form*, const Columns*, const Estimate*, const double* meat, Work*) noexcept nogil
# If `form.root` is set, the tile is left holding z·rootᵀ in place of z, and `low` no longer goes with it.
cdef void evaluate_form(Tile*, const Form*, double* out) noexcept nogil
