# The worker threads. They hold no Python state, and callers share out work without the GIL.

# `worker` is below the team's size, and no two running tasks share one. The caller is worker 0.
ctypedef void (*Task)(void* context, Py_ssize_t item, Py_ssize_t worker) noexcept nogil
# Asked between items, on the caller's thread: should the rest be left undone?
ctypedef bint (*Stop)(void* owner) noexcept nogil

cdef struct Share:
    Task task
    void* context
    Py_ssize_t count, threads
    bint worth_waking  # if not, only workers that are still spinning take part
    bint uses_blas
    Stop stop
    void* owner

# Run the items, and return when no worker is in one.
cdef void share(const Share*) noexcept nogil
cdef double seconds() noexcept nogil
