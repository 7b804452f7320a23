# What a kernel is lent: memory, and perhaps threads.
from fastreg.kernels.runtime.team cimport Task


# fr.Status has the same values.
cdef enum Status:
    OK, COLLINEAR, TOO_FEW_ROWS, SEPARATED, NOT_CONVERGED, NONFINITE
    INVALID  # a negative weight, or a binary response outside [0, 1]
    NO_MEMORY, INTERRUPTED

cdef enum:
    # From this many columns on, a kernel may call BLAS, so that must be pinned to one thread.
    LIBRARY_WIDTH = 64

# Memory is a stack: the caller's buffer first, then the heap.
cdef struct Mark:
    char* next
    void* heap

cdef struct Work:
    Mark top
    char* end
    bint failed  # some `take` returned NULL: check once, after a run of them
    Py_ssize_t threads
    void* job  # the Job that lends threads and answers Ctrl-C, or NULL
    bint stopped  # by Ctrl-C
    double next_answer  # when to look for it again
    bint uses_blas

# Whether a problem of this width goes to BLAS and LAPACK.
cdef bint uses_library(Py_ssize_t width) noexcept nogil
# For FASTREG_ISA=blas: send them every width, and pin them for every Job.
cdef void always_use_library(bint) noexcept nogil

# One thread, and `buffer` (which may be NULL) as its memory.
cdef void open_work(Work*, void* buffer, size_t size) noexcept nogil
# For one task of a `run`: one thread, and memory of its own. End it with `close_private`.
cdef void* open_private(Work*) noexcept nogil
cdef void close_private(Work*, void* buffer) noexcept nogil
# Uninitialised memory, aligned to 64 bytes.
cdef void* take(Work*, size_t size) noexcept nogil
cdef double* doubles(Work*, Py_ssize_t count) noexcept nogil
cdef double* zeros(Work*, Py_ssize_t count) noexcept nogil
# Give back all that was taken since `mark` was copied from `work.top`.
cdef void release(Work*, Mark mark) noexcept nogil
# Run items 0 to count − 1 on up to `threads` threads. Returns OK, or INTERRUPTED if Ctrl-C came between two
# items. `brief` work is not worth waking a thread for.
cdef Status run(Work*, Py_ssize_t threads, Task, void* context, Py_ssize_t count, bint brief) noexcept nogil
# For an item that may run long: has Ctrl-C ended the run?
cdef bint interrupted(Work*, Py_ssize_t worker) noexcept nogil


# Lends a Work to kernels called from Python: `with Job(threads, rows, width) as job:`, or between `begin` and
# `end`. At the end it frees the memory, and raises MemoryError or whatever interrupted the kernel.
cdef class Job:
    cdef Work work
    cdef object error, pinned
    cdef void* buffer

    cdef int begin(self) except -1
    cdef int end(self) except -1
    cdef void answer_signals(self) noexcept
