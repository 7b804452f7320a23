"""Columns in the order of their rows' codes, without a list of positions."""
cimport numpy as cnp
from libc.stdint cimport int32_t, int64_t
from libc.string cimport memcpy

from fastreg.kernels.runtime.platform cimport prefetch
from fastreg.kernels.runtime.work cimport Job, run, take

import numpy as np

cnp.import_array()

cdef enum:
    AHEAD = 24  # rows, which covers the wait for memory

ctypedef fused item:
    int32_t
    int64_t

cdef struct Column:
    const char* values
    char* out
    Py_ssize_t itemsize

cdef struct Sorting:
    const int32_t* codes
    const int64_t* rows  # the positions of those to sort, or NULL for all
    Py_ssize_t nrows, ncodes
    const int64_t* starts
    const Column* columns
    int64_t* next  # for each worker, the next free place of each code


cdef inline size_t code_at(const Sorting* task, Py_ssize_t i) noexcept nogil:
    return min(<size_t>task.codes[i if task.rows == NULL else task.rows[i]], <size_t>task.ncodes - 1)


cdef void distribute(const Sorting* task, int64_t* free, const item* values, item* out) noexcept nogil:
    cdef Sorting own = task[0]  # which the compiler then knows that no store changes
    cdef Py_ssize_t i
    cdef size_t code
    memcpy(free, own.starts, own.ncodes * sizeof(int64_t))
    for i in range(own.nrows):
        if i + 2 * AHEAD < own.nrows:
            prefetch(free + code_at(&own, i + 2 * AHEAD), 1, 3)
            prefetch(out + free[code_at(&own, i + AHEAD)], 1, 3)
        code = code_at(&own, i)
        out[min(free[code], own.nrows - 1)] = values[i if own.rows == NULL else own.rows[i]]
        free[code] += 1


cdef void sort_column(void* context, Py_ssize_t position, Py_ssize_t worker) noexcept nogil:
    cdef const Sorting* task = <const Sorting*>context
    cdef Column column = task.columns[position]
    cdef int64_t* free = task.next + worker * task.ncodes
    if column.itemsize == 4:
        distribute(task, free, <const int32_t*>column.values, <int32_t*>column.out)
    else:
        distribute(task, free, <const int64_t*>column.values, <int64_t*>column.out)


def rising(const int32_t[::1] codes not None):
    """Whether the codes are in order already."""
    cdef Py_ssize_t i, start
    cdef int descents = 0
    for start in range(1, codes.shape[0], 4096):
        for i in range(start, min(start + 4096, codes.shape[0])):
            descents |= codes[i] < codes[i - 1]
        if descents:
            return False
    return True


def by_code(const int32_t[::1] codes not None, const int64_t[::1] rows, const int64_t[::1] starts not None, columns,
            threads=None):
    """Columns of 4 or 8 bytes a value, on the positions `rows` (or all), stably sorted.

    `starts` are the running counts of those rows' codes, from 0."""
    cdef Py_ssize_t j, count = len(columns), ncodes = starts.shape[0] - 1
    cdef Py_ssize_t nrows = codes.shape[0] if rows is None else rows.shape[0]
    given = [np.ascontiguousarray(column) for column in columns]
    found = [np.empty(nrows, column.dtype) for column in given]
    fitting = all([column.shape == (codes.shape[0],) and column.itemsize in (4, 8) for column in given])
    if not (fitting and ncodes > 0 and 0 < nrows == starts[ncodes]):
        raise ValueError("the columns and the codes do not have the same rows")
    if rows is not None and np.asarray(rows).view(np.uint64).max() >= codes.shape[0]:
        raise ValueError("a position is out of range")
    cdef Job job = Job(threads, nrows, count, uses_blas=False)
    cdef Py_ssize_t workers = min(job.work.threads, count)
    cdef Column* described = NULL
    cdef Sorting task = Sorting(&codes[0], NULL, nrows, ncodes, &starts[0], NULL, NULL)
    if rows is not None:
        task.rows = &rows[0]
    with job:
        task.columns = described = <Column*>take(&job.work, count * sizeof(Column))
        task.next = <int64_t*>take(&job.work, workers * ncodes * sizeof(int64_t))
        if not job.work.failed:
            for j in range(count):
                described[j].values, described[j].out = cnp.PyArray_BYTES(given[j]), cnp.PyArray_BYTES(found[j])
                described[j].itemsize = given[j].itemsize
            with nogil:
                run(&job.work, workers, sort_column, &task, count, False)
    return found
