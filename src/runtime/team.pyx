"""A pool of threads that spin briefly before they sleep, so that the passes of one fit find them awake."""
import os

from cpython.pythread cimport (
    WAIT_LOCK,
    PyThread_acquire_lock,
    PyThread_allocate_lock,
    PyThread_release_lock,
    PyThread_type_lock,
)
from libc.string cimport memset
from posix.time cimport CLOCK_MONOTONIC, clock_gettime, timespec
from posix.unistd cimport usleep

from fastreg.core import threads as settings


cdef extern from "<sched.h>" nogil:
    int sched_yield()

cdef extern from "pythread.h" nogil:
    unsigned long PyThread_start_new_thread(void (*function)(void*) noexcept nogil, void* argument)

cdef extern from "<stdatomic.h>" nogil:
    ctypedef Py_ssize_t Atomic "atomic_ptrdiff_t"
    Py_ssize_t atomic_load(Atomic*)
    void atomic_store(Atomic*, Py_ssize_t)
    Py_ssize_t atomic_exchange(Atomic*, Py_ssize_t)
    Py_ssize_t atomic_fetch_add(Atomic*, Py_ssize_t)

cdef enum:
    BOARDS = 8  # callers that can share work at once; any other works alone
    MAX_WORKERS = 255

cdef double SPIN_SECONDS = 1e-4

# The boards are static, so a worker may look at one at any time. It reads `work` only while it is counted in
# `present` and has then seen the board open.
cdef struct Board:
    Atomic taken, open, present, free_seats, claimed, from_back
    const Share* work
    char apart[72]

cdef struct Worker:
    Atomic asleep
    PyThread_type_lock alarm

cdef struct Pool:
    Board boards[BOARDS]
    Worker workers[MAX_WORKERS]
    Atomic started, starting, sleepers
    Atomic last_share  # when one last ended, in microseconds

cdef Pool pool


cdef double seconds() noexcept nogil:
    cdef timespec now
    clock_gettime(CLOCK_MONOTONIC, &now)
    return now.tv_sec + 1e-9 * now.tv_nsec


cdef bint assist(Board* board, bint* pinned) noexcept nogil:
    """Workers take items from the back and the caller from the front, so each tends to keep its cache."""
    cdef Py_ssize_t seat = 0
    cdef const Share* work
    if not (atomic_load(&board.open) and atomic_load(&board.free_seats) > 0):
        return False
    atomic_fetch_add(&board.present, 1)
    if atomic_load(&board.open):
        work, seat = board.work, atomic_fetch_add(&board.free_seats, -1)
        if seat > 0 and work.uses_blas and not pinned[0]:
            pinned[0] = True
            with gil:
                settings.pin_worker()
        while seat > 0 and atomic_load(&board.open) and atomic_fetch_add(&board.claimed, 1) < work.count:
            work.task(work.context, work.count - 1 - atomic_fetch_add(&board.from_back, 1), seat)
    atomic_fetch_add(&board.present, -1)
    return seat > 0


cdef void serve(void* argument) noexcept nogil:
    cdef Worker* worker = <Worker*>argument
    cdef double idle_since = seconds()
    cdef bint pinned = False
    cdef Py_ssize_t b, turns = 0
    while True:
        for b in range(BOARDS):
            if assist(&pool.boards[b], &pinned):
                idle_since = seconds()
        turns += 1
        if turns % 256 == 0:
            sched_yield()  # in case there are more threads than cores
        if seconds() - idle_since > SPIN_SECONDS:
            atomic_fetch_add(&pool.sleepers, 1)
            atomic_store(&worker.asleep, True)
            PyThread_acquire_lock(worker.alarm, WAIT_LOCK)
            idle_since = seconds()


cdef void start_workers(Py_ssize_t wanted) noexcept with gil:
    cdef Py_ssize_t i
    cdef Worker* worker
    for i in range(atomic_load(&pool.started), wanted):
        worker = &pool.workers[i]
        if worker.alarm == NULL:
            worker.alarm = PyThread_allocate_lock()
            if worker.alarm == NULL:
                return
            PyThread_acquire_lock(worker.alarm, WAIT_LOCK)
        if PyThread_start_new_thread(serve, worker) == <unsigned long>-1:
            return
        atomic_store(&pool.started, i + 1)


cdef void rouse(Py_ssize_t wanted) noexcept nogil:
    """Start or wake workers, as far as the system allows. The caller can do without them."""
    cdef Py_ssize_t i, started = atomic_load(&pool.started)
    if started < wanted and not atomic_exchange(&pool.starting, True):
        start_workers(wanted)
        atomic_store(&pool.starting, False)
    if atomic_load(&pool.sleepers):
        for i in range(min(started, wanted)):
            if atomic_exchange(&pool.workers[i].asleep, False):
                atomic_fetch_add(&pool.sleepers, -1)
                PyThread_release_lock(pool.workers[i].alarm)


cdef Board* take_board(const Share* work) noexcept nogil:
    cdef Py_ssize_t b
    cdef Board* board
    if work.threads > 1:
        for b in range(BOARDS):
            board = &pool.boards[b]
            if not atomic_exchange(&board.taken, True):
                board.work = work
                atomic_store(&board.claimed, 0)
                atomic_store(&board.from_back, 0)
                atomic_store(&board.free_seats, work.threads - 1)
                atomic_store(&board.open, True)
                return board
    return NULL


cdef void share(const Share* work) noexcept nogil:
    cdef Board* board = take_board(work)
    cdef Py_ssize_t item = 0, wanted = min(work.threads - 1, <Py_ssize_t>MAX_WORKERS)
    # Waking is slow, but in a loop of small fits the next one gains by it.
    cdef bint eager = board != NULL and (work.worth_waking
                                         or seconds() - 1e-6 * atomic_load(&pool.last_share) < SPIN_SECONDS)
    while (item if board == NULL else atomic_fetch_add(&board.claimed, 1)) < work.count:
        if eager and atomic_load(&board.free_seats) > 0:
            rouse(wanted)
        work.task(work.context, item, 0)
        item += 1
        if work.stop(work.owner):
            break
    if board == NULL:
        return
    atomic_store(&board.open, False)
    cdef double waiting_since = seconds()
    while atomic_load(&board.present):
        if seconds() - waiting_since > 10 * SPIN_SECONDS:
            work.stop(work.owner)
            usleep(50)
    atomic_store(&board.taken, False)
    atomic_store(&pool.last_share, <Py_ssize_t>(1e6 * seconds()))


def forget_workers():
    """A forked child has none of its parent's threads."""
    memset(&pool, 0, sizeof(Pool))


os.register_at_fork(after_in_child=forget_workers)
