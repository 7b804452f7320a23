"""The worker threads, and the limit that holds BLAS to one thread. Both survive `fork`."""

import operator
import os
import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import cache
from typing import Any

MAX_THREADS = 256


def checked(threads: Any) -> int:
    """The `threads` argument as an int."""
    if not hasattr(threads, "__index__") or threads < 1:
        raise ValueError(f"threads must be a positive integer or None, not {threads!r}")
    return min(operator.index(threads), MAX_THREADS)


def available() -> int:
    """The cores that this process may use, given its CPU affinity and OMP_NUM_THREADS."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    limit = os.environ.get("OMP_NUM_THREADS", "").split(",")[0].strip()
    return min(cores, int(limit) or cores if limit.isdecimal() else cores, MAX_THREADS)


@cache
def _executor() -> ThreadPoolExecutor:
    return ThreadPoolExecutor(MAX_THREADS, "fastreg")


def start(function: Callable[..., None], *args: Any) -> None:
    """Call a function on the pool, if a thread can be had. The caller must be able to do without it."""
    with suppress(RuntimeError):  # The interpreter is exiting, or the system has no more threads.
        _executor().submit(function, *args)


@cache
def _blas() -> Any:
    import threadpoolctl

    return threadpoolctl.ThreadpoolController().select(user_api="blas")


class _SerialBlas:
    """Holds BLAS to one thread while any fit needs it: LAPACK's bits change with its thread count."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._users = 0
        self._limit: Any = None

    def __enter__(self) -> None:
        with self._lock:
            if not self._users:
                self._limit = _blas().limit(limits=1)
            self._users += 1

    def __exit__(self, *_: object) -> None:
        with self._lock:
            self._users -= 1
            if not self._users:
                self._limit.restore_original_limits()

    def after_fork(self) -> None:
        self._lock = threading.Lock()
        if self._users:
            self._users = 1
            self.__exit__()


serial_blas = _SerialBlas()

if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_executor.cache_clear)
    os.register_at_fork(after_in_child=serial_blas.after_fork)
