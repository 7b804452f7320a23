"""Memory and threads for the kernels."""
cimport cython
from cpython.exc cimport PyErr_CheckSignals
from cpython.pythread cimport (
    WAIT_LOCK,
    PyThread_acquire_lock,
    PyThread_allocate_lock,
    PyThread_free_lock,
    PyThread_release_lock,
)
from libc.stdint cimport uintptr_t
from libc.stdlib cimport free, malloc
from libc.string cimport memset

from fastreg.kernels.blas cimport LIBRARY_WIDTH

from fastreg import threads as pool

# With fewer values than this, waking a thread costs more than it saves.
cdef double THREADED_VALUES = 2e4
# All that a small fit needs, in one allocation.
cdef size_t FIRST_BYTES = 48 << 10, PRIVATE_BYTES = 120 << 10


cdef inline char* aligned(const void* at) noexcept nogil:
    return <char*>((<uintptr_t>at + 63) & ~<uintptr_t>63)


cdef void open_work(Work* work, void* buffer, size_t size) noexcept nogil:
    work.top.next, work.top.heap = <char*>buffer, NULL
    work.end = <char*>buffer + size if buffer != NULL else NULL
    work.failed, work.threads, work.job = False, 1, NULL
    work.stopped, work.unanswered = False, 0


cdef void* open_private(Work* work) noexcept nogil:
    cdef void* buffer = malloc(PRIVATE_BYTES)
    open_work(work, buffer, PRIVATE_BYTES)
    return buffer


cdef void close_private(Work* work, void* buffer) noexcept nogil:
    release(work, Mark(NULL, NULL))
    free(buffer)


cdef void* take(Work* work, size_t size) noexcept nogil:
    cdef char* start = aligned(work.top.next)
    if work.end != NULL and <uintptr_t>start + size <= <uintptr_t>work.end:
        work.top.next = start + size
        return start
    cdef void** block = <void**>malloc(size + 64 + sizeof(void*))
    if block == NULL:
        work.failed = True
        return NULL
    block[0], work.top.heap = work.top.heap, block
    return aligned(block + 1)


cdef double* doubles(Work* work, Py_ssize_t count) noexcept nogil:
    return <double*>take(work, count * sizeof(double))


cdef double* zeros(Work* work, Py_ssize_t count) noexcept nogil:
    cdef double* values = doubles(work, count)
    if values != NULL:
        memset(values, 0, count * sizeof(double))
    return values


cdef void release(Work* work, Mark mark) noexcept nogil:
    cdef void** block
    while work.top.heap != mark.heap:
        block = <void**>work.top.heap
        work.top.heap = block[0]
        free(block)
    work.top.next = mark.next


cdef Status run(Work* work, Py_ssize_t threads, Task task, void* context, Py_ssize_t count) noexcept nogil:
    cdef Py_ssize_t item
    if work.job == NULL:
        for item in range(count):
            task(context, item, 0)
        return OK
    with gil:
        job = <Job>work.job
        job.task, job.context, job.count, job.claimed = task, context, count, 0
        return job.share(min(threads, work.threads, count))


cdef bint interrupted(Work* work, Py_ssize_t worker, double cycles) noexcept nogil:
    if work.job == NULL:
        return False
    if worker == 0:
        work.unanswered += cycles
        if work.unanswered > 2e8:
            with gil:
                (<Job>work.job).answer_signals()
    return work.stopped


@cython.final
cdef class Job:
    def __cinit__(self, threads, Py_ssize_t rows, Py_ssize_t width):
        self.buffer = malloc(FIRST_BYTES)
        open_work(&self.work, self.buffer, FIRST_BYTES)
        self.pins_blas = width >= LIBRARY_WIDTH
        if threads is not None:
            threads = pool.checked(threads)
        if <double>rows * width >= THREADED_VALUES:
            self.work.threads = threads or pool.available()
            self.work.job = <void*>self
            self.lock, self.finished = PyThread_allocate_lock(), PyThread_allocate_lock()
            if self.lock == NULL or self.finished == NULL:
                raise MemoryError
            PyThread_acquire_lock(self.finished, WAIT_LOCK)

    def __dealloc__(self):
        free(self.buffer)
        if self.lock != NULL:
            PyThread_free_lock(self.lock)
        if self.finished != NULL:
            PyThread_free_lock(self.finished)

    def __enter__(self):
        if self.pins_blas:
            self.pinned = pool.serial_blas.pin()
        return self

    def __exit__(self, kind, value, traceback):
        release(&self.work, Mark(<char*>self.buffer, NULL))
        if self.pins_blas:
            pool.serial_blas.unpin(self.pinned)
        if self.error is not None:
            raise self.error
        if self.work.failed:
            raise MemoryError("fastreg could not allocate its workspace")

    def assist(self, Py_ssize_t worker, Py_ssize_t round):
        if self.pins_blas:
            pool.pin_worker()
        with nogil:
            self.drain(worker, round)

    cdef void drain(self, Py_ssize_t worker, Py_ssize_t round) noexcept nogil:
        """Run items until none is left. A thread that wakes after its round has closed runs none."""
        cdef Py_ssize_t item
        PyThread_acquire_lock(self.lock, WAIT_LOCK)
        while self.round == round and self.claimed < self.count and not self.work.stopped:
            item = self.claimed
            self.claimed += 1
            self.assisting += 1
            PyThread_release_lock(self.lock)
            self.task(self.context, item, worker)
            PyThread_acquire_lock(self.lock, WAIT_LOCK)
            self.assisting -= 1
            if self.round != round and self.assisting == 0:
                PyThread_release_lock(self.finished)
        PyThread_release_lock(self.lock)

    cdef Status share(self, Py_ssize_t threads) noexcept:
        cdef bint waiting
        try:
            try:
                for worker in range(1, threads):
                    pool.start(self.assist, worker, self.round)
            finally:
                # Nothing may interrupt this: the assistants are using the caller's memory.
                with nogil:
                    self.drain(0, self.round)
                    PyThread_acquire_lock(self.lock, WAIT_LOCK)
                    self.round += 1
                    waiting = self.assisting
                    PyThread_release_lock(self.lock)
                    if waiting:
                        PyThread_acquire_lock(self.finished, WAIT_LOCK)
        except BaseException as error:
            self.error, self.work.stopped = error, True
        self.answer_signals()
        return INTERRUPTED if self.work.stopped else OK

    cdef void answer_signals(self) noexcept:
        self.work.unanswered = 0
        try:
            PyErr_CheckSignals()
        except BaseException as error:
            self.error, self.work.stopped = error, True
