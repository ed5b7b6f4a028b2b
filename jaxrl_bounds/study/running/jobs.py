"""The work of a study. A job is a table of independent replicates, and a case is the jobs of one dataset."""

import dataclasses
import functools
import time
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from jaxrl_bounds.numerics.workers import Progress
from jaxrl_bounds.study.running.definitions import Definition
from jaxrl_bounds.study.running.identity import Parts, key_of, revisions_in
from jaxrl_bounds.study.running.pieces import Piece

if TYPE_CHECKING:
    import xarray

Arrays = dict[str, np.ndarray]
STAMP = "versions"  # the entry of a chunk that holds, as JSON, the environment that ran it
_PILOT_SECONDS = 0.2


@dataclasses.dataclass(frozen=True, eq=False, kw_only=True)
class Job:
    """Replicates whose results depend on the parts, and on their own numbers alone. It can be pickled."""

    title: str
    parts: Parts
    seeds: int | None  # None for facts about the models, which take no seed
    numbers: int  # that one replicate gives
    entries: int  # that one replicate holds while it runs
    summed: int = 0  # those of its numbers that are kept only as sums
    instances: int = 1
    least: int = 1  # fewer replicates take no less time

    @functools.cached_property
    def key(self) -> str:
        """The same for the same replicates, however many are asked for."""
        return key_of(self.parts)

    @property
    def kept(self) -> int:
        """The numbers that the results hold, in all."""
        return self.whole.size * (self.numbers - self.summed)

    @property
    def whole(self) -> Piece:
        """All its replicates."""
        return Piece(range(self.instances), range(self.seeds or 1))

    def run(self, piece: Piece, progress: Progress = None) -> Arrays:
        """On one thread. Arrays have the axes (instance, seed) in front; one named mean_x holds sums over the seeds."""
        raise NotImplementedError

    def warn(self, slots: int | None) -> None:
        """Give any warning that is due before the whole is run on so many of this machine's threads, or elsewhere."""

    def seconds_each(self) -> float:
        """The time of one replicate on one thread, from a few of them."""
        size, _ = self.least, self.run(self.whole.cut(1)[0])
        while True:
            piece, began = self.whole.cut(size)[0], time.perf_counter()
            self.run(piece)
            if (seconds := time.perf_counter() - began) > _PILOT_SECONDS or size >= self.whole.size:
                return seconds / piece.size
            size *= 4


@dataclasses.dataclass(frozen=True, eq=False, kw_only=True)
class SeedJob(Job):
    """Replicates on one model: `call(seeds, first=, workers=, progress=)` gives arrays, or a dataclass of them."""

    call: Callable[..., Any]
    names: tuple[str, ...]  # those to keep
    warn_if_long: Callable[[int, int], None] | None = None  # given the seeds and the threads

    def warn(self, slots: int | None) -> None:
        if slots and self.warn_if_long:
            self.warn_if_long(self.whole.size, slots)

    def run(self, piece: Piece, progress: Progress = None) -> Arrays:
        runs = self.call(len(piece.seeds), first=piece.seeds.start, workers=1, progress=progress)
        return {name: (runs[name] if isinstance(runs, Mapping) else getattr(runs, name))[None] for name in self.names}


class Case(NamedTuple):
    """A variable's axes are those of its jobs' places, then instance and seed where they apply, then its own."""

    name: str
    jobs: list[tuple[dict[str, int], Job]]  # each with its place, such as {"agent": 2}
    axes: Mapping[str, tuple[str, ...]]  # each variable's own
    frame: "xarray.Dataset"  # coordinates, attributes, and variables that no job gives
    findings: Callable[["xarray.Dataset"], dict[str, str]]  # further attributes, from the finished results


class Plan(NamedTuple):
    """A checked study."""

    cases: list[Case]
    text: str = ""  # as a study file
    code: tuple[tuple[str, str], ...] = ()  # users' modules, each with the folder to import it from
    sources: Parts = {}  # noqa: RUF012  # the fingerprints of their files
    definitions: Mapping[str, Definition] = {}  # of what was imported, under names such as "the learner Mine"
    learners: Mapping[str, Callable[[], Any]] = {}  # what builds each, by its label
    sketches: Mapping[str, list[float]] = {}  # of its random models, by their names
    home: str = ""  # the folder in which its files were looked for

    @property
    def jobs(self) -> list[Job]:
        """Each once, though cases may share them."""
        return list({job.key: job for case in self.cases for _, job in case.jobs}.values())

    @property
    def parts(self) -> Parts:
        """All that the results depend on, and that a later study in the same folder may not change."""
        parts = {name: mark for job in self.jobs for name, mark in job.parts.items()}
        revisions = revisions_in(parts)
        return {name: mark for name, mark in parts.items() if name not in revisions} | self.sources
