# Double-double scalars: about 32 digits, as the unevaluated sum hi + lo.
from libc.math cimport fma, sqrt


cdef struct DD:
    double hi, lo


cdef inline DD dd(double hi, double lo) noexcept nogil:
    cdef DD value
    value.hi, value.lo = hi, lo
    return value


cdef inline DD two_sum(double a, double b) noexcept nogil:
    cdef double total = a + b, part = total - a
    return dd(total, (a - (total - part)) + (b - part))


cdef inline DD add(DD a, DD b) noexcept nogil:
    cdef DD total = two_sum(a.hi, b.hi)
    return two_sum(total.hi, total.lo + (a.lo + b.lo))


cdef inline DD negate(DD a) noexcept nogil:
    return dd(-a.hi, -a.lo)


cdef inline DD multiply(DD a, DD b) noexcept nogil:
    cdef double product = a.hi * b.hi
    return two_sum(product, fma(a.hi, b.hi, -product) + (a.hi * b.lo + a.lo * b.hi))


cdef inline DD divide(DD a, DD b) noexcept nogil:
    cdef double quotient = a.hi / b.hi
    return two_sum(quotient, add(a, multiply(b, dd(-quotient, 0))).hi / b.hi)


cdef inline DD square_root(DD a) noexcept nogil:
    cdef double root = sqrt(a.hi)
    return two_sum(root, (fma(-root, root, a.hi) + a.lo) / (2 * root))


cdef inline void accumulate(double* hi, double* lo, Py_ssize_t at, DD value) noexcept nogil:
    value = add(dd(hi[at], lo[at]), value)
    hi[at], lo[at] = value.hi, value.lo
