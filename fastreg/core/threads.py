"""How many threads a fit may use, and the limit that holds BLAS to one."""

import operator
import os
import threading
from functools import cache
from typing import Any

from fastreg.core.errors import is_whole

MAX_THREADS = 256


def checked(threads: Any) -> int:
    """The `threads` argument as an int."""
    if not is_whole(threads) or threads < 1:
        raise ValueError(f"threads must be a positive integer or None, not {threads!r}")
    return min(operator.index(threads), MAX_THREADS)


def available() -> int:
    """The cores that this process may use, given its CPU affinity and OMP_NUM_THREADS."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    limit = os.environ.get("OMP_NUM_THREADS", "").split(",")[0].strip()
    return min(cores, int(limit) or cores if limit.isdecimal() else cores, MAX_THREADS)


@cache
def _libraries() -> tuple[list[Any], list[Any]]:
    """The BLAS libraries with one thread count for the process, and those with one for each thread."""
    import threadpoolctl

    found = threadpoolctl.ThreadpoolController().select(user_api="blas").lib_controllers
    own = [
        lib for lib in found if lib.internal_api == "mkl" or getattr(lib, "threading_layer", "") == "openmp"
    ]
    return [lib for lib in found if lib not in own], own


def _set_counts(counts: list[tuple[Any, int]]) -> None:
    for library, count in counts:
        library.set_num_threads(count)
        if library.internal_api == "openblas":
            # threadpoolctl would now ignore every other thread, and another may have to restore it.
            library.clear_controlling_thread()


def _pin(libraries: list[Any]) -> list[tuple[Any, int]]:
    before = [(library, count) for library in libraries if (count := library.get_num_threads()) != 1]
    _set_counts([(library, 1) for library, _ in before])
    return before


class _SerialBlas:
    """Holds BLAS to one thread while any fit needs it: LAPACK's bits change with its thread count."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._users = 0
        self._before: list[tuple[Any, int]] = []

    def pin(self) -> list[tuple[Any, int]]:
        """Returns what the same thread must hand to `unpin`."""
        shared, own = _libraries()
        with self._lock:
            if not self._users:
                self._before = _pin(shared)
            self._users += 1
        return _pin(own)

    def unpin(self, own: list[tuple[Any, int]]) -> None:
        _set_counts(own)
        with self._lock:
            self._users -= 1
            if not self._users:
                _set_counts(self._before)

    def after_fork(self) -> None:
        self._lock = threading.Lock()
        if self._users:
            self._users = 1
            self.unpin([])


def pin_worker() -> None:
    """For the pool's threads, which stay that way."""
    _pin(_libraries()[1])


serial_blas = _SerialBlas()
os.register_at_fork(after_in_child=serial_blas.after_fork)
