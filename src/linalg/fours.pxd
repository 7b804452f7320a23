# Four right-hand sides side by side. Sparse products are bound by fetching, so four cost little more than one.

cdef enum:
    LANES = 4

cdef struct Lanes:
    double a, b, c, d


cdef inline Lanes all_lanes(double value) noexcept nogil:
    return Lanes(value, value, value, value)


cdef inline Lanes plus(Lanes x, Lanes y) noexcept nogil:
    return Lanes(x.a + y.a, x.b + y.b, x.c + y.c, x.d + y.d)


cdef inline Lanes times(Lanes x, Lanes y) noexcept nogil:
    return Lanes(x.a * y.a, x.b * y.b, x.c * y.c, x.d * y.d)


cdef inline Lanes scaled(double factor, Lanes x) noexcept nogil:
    return times(all_lanes(factor), x)


# x + factor·y
cdef inline Lanes plus_scaled(Lanes x, double factor, Lanes y) noexcept nogil:
    return plus(x, scaled(factor, y))


# `count` adjacent values, and zeros after them.
cdef inline Lanes first_lanes(const double* values, Py_ssize_t count) noexcept nogil:
    return Lanes(values[0], values[1] if count > 1 else 0, values[2] if count > 2 else 0,
                 values[3] if count > 3 else 0)


cdef inline void store_lanes(Lanes x, double* out, Py_ssize_t count) noexcept nogil:
    out[0] = x.a
    if count > 1:
        out[1] = x.b
    if count > 2:
        out[2] = x.c
    if count > 3:
        out[3] = x.d
