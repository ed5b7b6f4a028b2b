"""Where pieces run: on this machine's cores and devices, or on the workers of a Dask cluster."""

import contextlib
import functools
import pickle
import threading
import time
from collections.abc import Iterator
from concurrent.futures import CancelledError, Future, ThreadPoolExecutor
from typing import Any, NamedTuple, Protocol

import jax

from jaxrl_bounds.numerics import InputError
from jaxrl_bounds.numerics.workers import default_workers, lapack_on_one_thread
from jaxrl_bounds.study.imports import import_module
from jaxrl_bounds.study.running.identity import Parts, differences, environment
from jaxrl_bounds.study.running.jobs import Arrays, Job, Plan, Progress
from jaxrl_bounds.study.running.pieces import Piece


class Finished(NamedTuple):
    """A piece's results."""

    arrays: Arrays
    seconds: float
    place: str  # the device or the worker


class Machine(NamedTuple):
    """What the workers are."""

    environment: Parts
    device: str
    memory: int | None  # of an accelerator, in bytes

    @classmethod
    def here(cls) -> "Machine":
        """This process."""
        device = jax.local_devices()[0]
        return cls(environment(), device.device_kind, (device.memory_stats() or {}).get("bytes_limit"))


class Workers(Protocol):
    """Somewhere to run pieces."""

    machine: Machine

    def slots(self) -> int:
        """How many can run at once, now."""

    def submit(self, job: Job, piece: Piece) -> "Future[Finished]":
        """Start one."""

    def warn(self, jobs: list[Job]) -> None:
        """Give the warnings that are due before these are run."""


def _timed(job: Job, piece: Piece, place: str, progress: Progress = None) -> Finished:
    began = time.perf_counter()
    return Finished(job.run(piece, progress), time.perf_counter() - began, place)


class _Local:
    def __init__(self, threads: int | None) -> None:
        self.machine, self._stopped = Machine.here(), threading.Event()
        self._given: dict[Any, list[Future[Finished]]] = {device: [] for device in jax.local_devices()}
        self._threads = threads or max(default_workers(), len(self._given))
        self._pool = ThreadPoolExecutor(self._threads)

    def slots(self) -> int:
        return self._threads

    def submit(self, job: Job, piece: Piece) -> "Future[Finished]":
        """To the device that has least to do, and of those the one that has waited longest."""
        self._given = {device: [one for one in own if not one.done()] for device, own in self._given.items()}
        device = min(self._given, key=lambda device: len(self._given[device]))
        future = self._pool.submit(self._run, job, piece, device)
        self._given[device] = [*self._given.pop(device), future]
        return future

    def warn(self, jobs: list[Job]) -> None:
        list(self._pool.map(lambda job: job.warn(min(self._threads, default_workers())), jobs))  # a forecast compiles

    def _run(self, job: Job, piece: Piece, device: Any) -> Finished:
        def check(_: int) -> None:
            if self._stopped.is_set():
                raise CancelledError

        with jax.default_device(device) if len(self._given) > 1 else contextlib.nullcontext():
            return _timed(job, piece, str(device), check)

    def close(self) -> None:
        self._stopped.set()
        self._pool.shutdown(wait=False)  # after Ctrl-C, a long replicate must not hold the caller


_unpickled = functools.lru_cache(maxsize=16)(pickle.loads)  # so that a job keeps what it has worked out


def _on_worker(code: tuple[tuple[str, str], ...], expected: Parts, job: bytes, piece: Piece) -> Finished:
    """Users' modules are imported before the job, which names their classes, is unpickled."""
    import distributed

    address, found = distributed.get_worker().address, environment()
    for name, folder in code:
        found |= import_module(name, folder)[1]
    if changes := differences(expected, found):
        raise InputError(f"the worker {address} does not match the study: there, {'; '.join(changes)}")
    return _timed(_unpickled(job), piece, address)


class _Cluster:
    def __init__(self, client: Any, plan: Plan) -> None:
        self._client, self._pool, self._plan = client, client.get_executor(pure=False), plan
        self.machine: Machine = self._pool.submit(Machine.here).result()

    def slots(self) -> int:
        return max(sum(self._client.nthreads().values()), 1)

    def submit(self, job: Job, piece: Piece) -> "Future[Finished]":
        from jaxrl_bounds.study.running.sending import pickled  # which needs Dask's cloudpickle

        expected = self.machine.environment | self._plan.sources
        return self._pool.submit(_on_worker, self._plan.code, expected, pickled(job), piece)

    def warn(self, jobs: list[Job]) -> None:
        for job in jobs:
            job.warn(None)

    def close(self) -> None:
        self._pool.shutdown(wait=False)


@contextlib.contextmanager
def workers_for(plan: Plan, threads: int | None, scheduler: Any = None) -> Iterator[Workers]:
    """Local threads; or, given a scheduler's address or a client, its workers. No server is started."""
    with contextlib.ExitStack() as stack:
        if scheduler is None:
            local = stack.enter_context(contextlib.closing(_Local(threads)))
            stack.enter_context(lapack_on_one_thread(local.slots() > 1))
            yield local
            return
        if isinstance(scheduler, str):
            try:
                import distributed
            except ImportError:
                raise InputError('a scheduler needs Dask: pip install "jaxrl_bounds[dask]"') from None
            try:
                scheduler = stack.enter_context(distributed.Client(scheduler, timeout=10, set_as_default=False))
            except (OSError, ValueError) as error:
                raise InputError(f"cannot reach the scheduler {scheduler}: {error}") from None
        yield stack.enter_context(contextlib.closing(_Cluster(scheduler, plan)))
