"""Cut the missing work into chunks that fit in memory and last a few seconds, and keep every worker busy."""

import concurrent.futures
import dataclasses
import json
import time
from collections import deque
from typing import NamedTuple

import numpy as np

from jaxrl_bounds.numerics.lanes import BYTES_PER_ENTRY
from jaxrl_bounds.study.running.jobs import STAMP, Job, Progress
from jaxrl_bounds.study.running.pieces import Piece
from jaxrl_bounds.study.running.store import Store
from jaxrl_bounds.study.running.workers import Finished, Machine, Workers

# A chunk lasts a hundredth of the run so far, within these limits. That bounds both the files and what a kill loses.
_SHORTEST, _LONGEST = 2.0, 300.0
_TAIL_SECONDS = 0.1  # near a job's end, chunks shrink down to this, so that the workers finish together
_MOST_REPLICATES = 2**16
COPIES = 4  # of a chunk's results: two as it runs, and two as it is sent and stored


class Budget(NamedTuple):
    """Limits on the chunks in flight. No result depends on them."""

    memory: float = 2**30  # bytes of the host, over all workers
    device_memory: float | None = None  # bytes of each accelerator; by default, all that JAX may use
    chunk: int = _MOST_REPLICATES  # replicates

    def most(self, job: Job, slots: int, machine: Machine) -> int:
        """The most replicates in one of a job's chunks."""
        limits = [self.chunk, _MOST_REPLICATES, self.memory / (slots * COPIES * 8 * job.numbers)]
        if machine.memory:
            limits.append((self.device_memory or machine.memory) / (BYTES_PER_ENTRY * job.entries))
        return max(int(min(limits)), 1)


@dataclasses.dataclass
class _Queue:
    job: Job
    missing: deque[Piece]
    left: int
    running: int = 0
    rate: float | None = None  # replicates a second, in its last chunk

    def take(self, seconds: float, slots: int, most: int, lockstep: bool) -> Piece:
        """Lanes in lockstep take the same time however few they are, so they get all that fit."""
        if lockstep:
            size = -(-self.job.whole.size // slots)
        else:
            rate = self.rate or 0
            size = max(self.job.least, int(min(rate * seconds, max(self.left / slots, rate * _TAIL_SECONDS))))
        piece, rest = self.missing.popleft().cut(min(size, most))
        self.missing.extendleft(reversed(rest))
        self.left, self.running = self.left - piece.size, self.running + 1
        return piece


def run_missing(
    missing: dict[Job, list[Piece]], workers: Workers, store: Store, budget: Budget, progress: Progress
) -> None:
    """Run these pieces, and store each chunk as it ends. Only the calling thread writes."""
    queues = [_Queue(job, deque(pieces), sum(piece.size for piece in pieces)) for job, pieces in missing.items()]
    running: dict[concurrent.futures.Future[Finished], tuple[_Queue, Piece]] = {}
    finished: list[tuple[Job, Piece, Finished]] = []
    began, stamp = time.monotonic(), {STAMP: np.array(json.dumps(workers.machine.environment))}
    while (queues := [queue for queue in queues if queue.left]) or running or finished:
        slots, seconds = workers.slots(), min(max((time.monotonic() - began) / 100, _SHORTEST), _LONGEST)
        while len(running) < slots and (ready := [queue for queue in queues if queue.left]):
            queue = min(ready, key=lambda queue: queue.running)  # different jobs compile side by side
            most = budget.most(queue.job, slots, workers.machine)
            piece = queue.take(seconds, slots, most, lockstep=bool(workers.machine.memory))
            running[workers.submit(queue.job, piece)] = queue, piece
        while finished:
            job, piece, result = finished.pop()
            store.write(job, piece, result.arrays | stamp, result.place)
            if progress and job.seeds:
                progress(piece.size)
        for future in concurrent.futures.wait(running, 1, concurrent.futures.FIRST_COMPLETED).done:
            (queue, piece), result = running.pop(future), future.result()
            queue.running, queue.rate = queue.running - 1, piece.size / result.seconds
            finished.append((queue.job, piece, result))
