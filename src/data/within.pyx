from libc.math cimport sqrt

from fastreg.kernels.data.products cimport add_rows
from fastreg.kernels.data.subsets cimport data_row, keep_rows, own_codes, read_column
from fastreg.kernels.data.tiles cimport EXPAND, INT32, Layer, Tile, load, open_tile
from fastreg.kernels.runtime.work cimport Mark, doubles, release, take, zeros


cdef void drop_singletons(Columns* design, const Values* labels, Work* work) noexcept nogil:
    cdef Codes levels = own_codes(design, labels, work)
    cdef const double* counts = read_column(design, &design.counts, work) if design.counts.data != NULL else NULL
    cdef double* observations = zeros(work, levels.count)
    cdef double* wanted = doubles(work, design.nrows)
    cdef Py_ssize_t i
    if work.failed:
        return
    for i in range(design.nrows):
        observations[levels.codes[i]] += 1 if counts == NULL else counts[i]
    for i in range(design.nrows):
        wanted[i] = observations[levels.codes[i]] != 1
    keep_rows(design, wanted, work)


cdef void add_means(const Columns* design, Codes levels, double* means, double* weights, double* squares,
                    Work* work) noexcept nogil:
    """Add each level's means of the columns, as the design loads them. Sets the levels' weights too, and the sum
    of squares of each column."""
    cdef Mark mark = work.top
    cdef Py_ssize_t i, j, level, start = 0, side = design.ncols + 2
    cdef double* sums = zeros(work, levels.count * side)
    cdef const double* column
    cdef double total
    cdef Tile tile
    open_tile(&tile, design, NULL, EXPAND, work)
    while start < design.nrows and not work.failed:
        load(&tile, start, min(tile.capacity, design.nrows - start))
        add_rows(&tile, levels.codes + start, tile.weight, True, sums)
        for j in range(1, side if squares != NULL else 0):
            column, total = tile.z + j * tile.ld, 0
            for i in range(tile.count):
                total += tile.weight[i] * column[i] * column[i]
            squares[j] += total
        start += tile.count
    for level in range(0 if work.failed else levels.count):
        weights[level] = sums[level * side]
        for j in range(1, side):
            means[level * (side - 1) + j - 1] += sums[level * side + j] / weights[level]
    release(work, mark)


cdef double between_squares(const double* means, Py_ssize_t stride, const double* weights,
                            Py_ssize_t count) noexcept nogil:
    """Exactly 0 if the means are equal."""
    cdef Py_ssize_t level
    cdef double total = 0, weight = 0, squares = 0
    for level in range(count):
        total, weight = total + weights[level] * (means[level * stride] - means[0]), weight + weights[level]
    for level in range(count):
        squares += weights[level] * (means[level * stride] - means[0] - total / weight) ** 2
    return squares


cdef double absorb_levels(Columns* design, Codes levels, int32_t* by_row, Work* work) noexcept nogil:
    cdef Py_ssize_t i, j, level, width = design.ncols + 1
    cdef Layer* layer = <Layer*>take(work, sizeof(Layer))
    cdef double* means = zeros(work, levels.count * width)
    cdef double* weights = doubles(work, levels.count)
    cdef double* squares = zeros(work, width + 1)
    cdef double* sizes = zeros(work, width + 1)
    cdef double weight = 0
    if work.failed:
        return 0
    for i in range(design.nrows):
        by_row[data_row(design, i)] = <int32_t>levels.codes[i]
    add_means(design, levels, means, weights, NULL, work)
    layer.codes, layer.values.data = Values(<const char*>by_row, sizeof(int32_t), 0, INT32), NULL
    layer.nlevels, layer.table = levels.count, means
    design.centres, design.nlayers, design.centre_sizes = layer, 1, sizes
    # What the first pass lost to rounding.
    add_means(design, levels, means, weights, squares, work)
    for level in range(levels.count):
        weight += weights[level]
        for j in range(width):
            sizes[j + 1] += weights[level] * means[level * width + j] ** 2
    for j in range(1, width + 1):
        # A mean is rounded once, and the sum that corrects it once for each row.
        sizes[j] = 2 * sqrt(sizes[j] / weight) + sqrt((design.nrows - levels.count + 1) * squares[j] / weight)
    return between_squares(means + width - 1, width, weights, levels.count)
