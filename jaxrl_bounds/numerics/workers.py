"""Spread independent jobs over the cores, in chunks."""

import contextlib
import functools
import os
import threading
import time
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor, wait
from typing import TypeVar

import jax
from threadpoolctl import ThreadpoolController

from jaxrl_bounds.numerics.lanes import on_cpu
from jaxrl_bounds.numerics.precision import plain_call

T = TypeVar("T")
Progress = Callable[[int], None] | None  # called with the number of jobs that have just finished
_CHUNK_SECONDS = 0.2  # short enough for a progress bar and for Ctrl-C


def default_workers() -> int:
    """One thread for each core that this process may use; one for an accelerator."""
    if not on_cpu():
        return 1
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


@functools.cache
def _thread_pools() -> ThreadpoolController:
    import scipy.linalg  # noqa: F401  # JAX's LAPACK, which must be loaded to be found

    return ThreadpoolController()


def lapack_on_one_thread(wanted: bool) -> contextlib.AbstractContextManager[object]:
    """For small matrices, or while every core is taken, LAPACK's own threads only get in the way."""
    return _thread_pools().limit(limits=1, user_api="blas") if wanted else contextlib.nullcontext()


def in_background(work: Callable[[], T]) -> Future[T]:
    """Start some work in a thread that nobody waits for unless they ask for its result."""
    pool = ThreadPoolExecutor(1)
    try:
        return pool.submit(work)
    finally:
        pool.shutdown(wait=False)


def awaited(future: Future[T]) -> T:
    """Its result. A signal that another thread receives does not end a wait, so this one wakes to look."""
    while not future.done():
        wait([future], _CHUNK_SECONDS)
    return future.result()


def run_chunks(
    work: Callable[[int, int], None], jobs: int, *, least: int, most: int, workers: int | None = None
) -> None:
    """Call `work(start, stop)` on ranges that cover `range(jobs)`, from several threads, in float64.

    A range holds from `least` to `most` jobs (the last may hold fewer), as many as take about 0.2 s.
    """
    threads = min(workers or default_workers(), -(-jobs // least))
    lock, cancelled = threading.Lock(), threading.Event()
    taken, device = 0, jax.default_device.value  # which each thread has its own of

    def serve() -> None:
        nonlocal taken
        size = least
        try:
            while not cancelled.is_set():
                with lock:
                    start = taken
                    share = (jobs - start) // (2 * threads)  # shrink near the end, to finish together
                    stop = taken = min(jobs, start + max(least, min(size, share, most)))
                if start == stop:
                    return
                began = time.perf_counter()
                with plain_call(), jax.default_device(device):
                    work(start, stop)
                size = int((stop - start) * _CHUNK_SECONDS / (time.perf_counter() - began))
        except BaseException:
            cancelled.set()
            raise

    pool = ThreadPoolExecutor(threads)  # even for one thread: the caller stays free to take Ctrl-C
    try:
        with lapack_on_one_thread(threads > 1):
            for future in [pool.submit(serve) for _ in range(threads)]:
                awaited(future)
    finally:
        cancelled.set()
        pool.shutdown(wait=False)  # after Ctrl-C, a long job in flight must not hold the caller
