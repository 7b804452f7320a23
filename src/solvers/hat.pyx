"""The leverage that absorbed effects give each row."""
from libc.stdint cimport int32_t

from fastreg.kernels.linalg.simd cimport MAX_WIDTH, Entry, Layout
from fastreg.kernels.runtime.work cimport Job, interrupted, zeros
from fastreg.kernels.solvers.panel cimport Panel, basis, value_of
from fastreg.kernels.solvers.schur cimport Support, add_level_sums, find_support

import numpy as np


# One level's part in the rows of (I − P)·B, which are b − Σ qᵣ·mᵣ.
cdef struct Level:
    Support support
    const double* inverse  # S⁻
    double* means  # mᵣ = BᵀWqᵣ/‖qᵣ‖², for each r, on the support
    double* images  # S⁻·mᵣ, likewise
    double products[MAX_WIDTH][MAX_WIDTH]  # mᵣᵀ·S⁻·mₛ


cdef inline double dot_on(const Support* support, const double* a, const double* b) noexcept nogil:
    cdef double total = 0
    cdef Py_ssize_t t
    for t in range(support.count):
        total += a[support.columns[t]] * b[support.columns[t]]
    return total


cdef void open_level(const Layout* layout, Py_ssize_t g, Level* level) noexcept nogil:
    cdef Py_ssize_t r, s, t, size = layout.size
    cdef const int32_t* columns = level.support.columns
    cdef double* mean
    find_support(layout, g, &level.support)
    for r in range(layout.width):
        mean = level.means + r * size
        for t in range(level.support.count):
            mean[columns[t]] = 0
        add_level_sums(layout, g, r, mean)
        for t in range(level.support.count):
            mean[columns[t]] *= layout.precisions[g * layout.width + r]
        for t in range(level.support.count):
            level.images[r * size + columns[t]] = dot_on(&level.support, level.inverse + columns[t] * size, mean)
        for s in range(r + 1):
            level.products[r][s] = level.products[s][r] = dot_on(&level.support, mean, level.images + s * size)


cdef double row_variance(const Layout* layout, Py_ssize_t g, const Level* level, Py_ssize_t i) noexcept nogil:
    cdef Py_ssize_t r, s, e, f, column, size = layout.size
    cdef double q[MAX_WIDTH]
    cdef double part, total = 0
    cdef const Entry* entries = layout.entries
    for r in range(layout.width):
        q[r] = basis(layout, g, r, i)
    for r in range(layout.width):
        total += q[r] * q[r] * layout.precisions[g * layout.width + r]
        for s in range(layout.width):
            total += q[r] * q[s] * level.products[r][s]
    for e in range(layout.nentries):
        column, part = entries[e].first + entries[e].codes[i], 0
        for f in range(layout.nentries):
            part += value_of(entries + f, i) * level.inverse[column * size + entries[f].first + entries[f].codes[i]]
        for r in range(layout.width):
            part -= 2 * q[r] * level.images[r * size + column]
        total += value_of(entries + e, i) * part
    return total


def variances(Panel panel not None, const double[:, ::1] inverse not None):
    """dᵀ(DᵀWD)⁻d for each row d of D = [A, B], given a generalised inverse of S."""
    cdef const Layout* layout = &panel.c
    cdef Py_ssize_t g, i, size = layout.size
    if not inverse.shape[0] == inverse.shape[1] == size:
        raise ValueError("the inverse does not fit the panel")
    result = np.empty(panel.nrows)
    cdef double[::1] out = result
    cdef Level level
    cdef Job job = Job(1, panel.nrows, 1)
    with job, nogil:
        level.inverse = &inverse[0, 0] if size else NULL
        level.means = zeros(&job.work, (2 * layout.width + 1) * size + 1)
        level.images = level.means + layout.width * size
        level.support.visit = <int32_t*>(level.images + layout.width * size)
        level.support.columns = level.support.visit + size
        for g in range(0 if job.work.failed else layout.nlevels):
            if g % 64 == 0 and interrupted(&job.work, 0):
                break
            open_level(layout, g, &level)
            for i in range(layout.starts[g], layout.starts[g + 1]):
                out[i] = row_variance(layout, g, &level, i)
    return result
