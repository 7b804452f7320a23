"""Rows that are left out where they lie."""
cimport numpy as cnp
from libc.stdint cimport uint8_t

from fastreg.kernels.data.sweep cimport Pass, sweep
from fastreg.kernels.data.tiles cimport Tile
from fastreg.kernels.runtime.work cimport Job

cnp.import_array()


cdef uint8_t* bits_of(kept, Py_ssize_t nrows) except NULL:
    cdef cnp.ndarray mask = <cnp.ndarray?>kept
    if not (cnp.PyArray_TYPE(mask) == cnp.NPY_UINT8 and cnp.PyArray_ISCONTIGUOUS(mask)
            and cnp.PyArray_SIZE(mask) == (nrows + 7) // 8):
        raise ValueError(f"this is not a mask of {nrows} rows")
    return <uint8_t*>mask.data


cpdef int leave_out(Design design, kept) except -1:
    if design is None or design.c.rows != NULL or design.c.centres != NULL or design.c.nrows != design.length:
        raise ValueError("a mask is for a design of all the rows, with nothing absorbed")
    design.c.kept, design.c.finds_gaps = NULL if kept is None else bits_of(kept, design.length), False
    design.owners.append(kept)
    return 0


cpdef object seek_gaps(Design design):
    cdef cnp.npy_intp size = (design.nrows + 7) // 8
    kept = cnp.PyArray_EMPTY(1, &size, cnp.NPY_UINT8, 0)
    leave_out(design, kept)
    design.c.finds_gaps = True
    return kept


cdef void only_load(const void* args, Tile* tile, double* hi, double* lo) noexcept nogil:
    pass


def find_gaps(Design design not None, threads):
    """The mask of the rows without a NaN, from a pass of its own. The design then leaves out nothing."""
    kept = seek_gaps(design)
    cdef Pass task = Pass(only_load, NULL, NULL, 0, 0, 1)
    cdef Job job = Job(threads, design.c.nrows, design.c.ncols + 2, uses_blas=False)
    with job, nogil:
        sweep(&design.c, &task, NULL, NULL, &job.work)
    leave_out(design, None)
    return kept


cdef inline uint8_t count_clear(uint8_t byte) noexcept nogil:
    """By pairs of bits and then by fours, which vectorises on any processor."""
    byte = ~byte
    byte = (byte & 0x55) + (byte >> 1 & 0x55)
    byte = (byte & 0x33) + (byte >> 2 & 0x33)
    return (byte & 0x0F) + (byte >> 4)


cpdef Py_ssize_t count_gaps(kept, Py_ssize_t nrows) except -1:
    cdef const uint8_t* bits = bits_of(kept, nrows)
    cdef Py_ssize_t i, count = 0
    for i in range(nrows >> 3):
        count += count_clear(bits[i])
    return count + (count_clear(<uint8_t>(bits[nrows >> 3] | 0xFF << (nrows & 7))) if nrows & 7 else 0)
