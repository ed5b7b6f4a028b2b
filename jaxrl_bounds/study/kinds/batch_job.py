"""The job of one learner on a model or its instances."""

import dataclasses
from collections.abc import Sequence
from typing import Any

import numpy as np

from jaxrl_bounds.agents import Learner
from jaxrl_bounds.mdp.calls import bare
from jaxrl_bounds.numerics import InputError
from jaxrl_bounds.numerics.workers import Progress
from jaxrl_bounds.simulation import request
from jaxrl_bounds.simulation.batches import Batch, Part, Task
from jaxrl_bounds.simulation.settings import warn_of_assumptions
from jaxrl_bounds.study.running.identity import Parts
from jaxrl_bounds.study.running.jobs import Arrays, Job
from jaxrl_bounds.study.running.pieces import Piece
from jaxrl_bounds.study.sources import Models


def joined(parts: Sequence[Arrays]) -> Arrays:
    """Along the axis of instances."""
    return {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}


@dataclasses.dataclass(frozen=True, eq=False, kw_only=True)
class BatchJob(Job):
    """One learner's replicates of a task."""

    task: Task
    learner: Learner
    models: Models
    sizes: request.Sizes
    names: tuple[str, ...]  # the fields to keep
    mean: str = ""  # the name under which to keep the records' mean over the seeds

    @classmethod
    def of(
        cls, label: str, parts: Parts, task: Task, learner: Learner, models: Models, sizes: request.Sizes, **own: Any
    ) -> "BatchJob":
        """Checked, as far as that takes no compilation."""
        pairs, count = models.first.mask.size, request.padded(sizes.times).size
        summed = pairs * count * bool(own.get("mean"))
        job = cls(
            title=f"{label} on {models.name}",
            parts=parts | models.parts,
            seeds=sizes.seeds,
            instances=models.count or 1,
            numbers=len(set(task.curves) & set(own["names"])) * count + pairs + summed,
            summed=summed,
            entries=models.first.transitions.size + count,
            task=task,
            learner=learner,
            models=models,
            sizes=sizes,
            **own,
        )
        if len(Batch(task, learner, models.first, sizes).shape) > 1:
            raise InputError(
                "give each setting of a learner one value: use simulate, or a study file's grid, for a sweep"
            )
        return job

    def _batch(self, instances: range, seeds: range, workers: int = 1) -> Batch:
        sizes, part = (
            self.sizes._replace(seeds=len(seeds), workers=workers),
            Part(instances.start, seeds.start, self.models.room),
        )
        return Batch(self.task, self.learner, self.models.take(instances), sizes, part)

    def run(self, piece: Piece, progress: Progress = None) -> Arrays:
        def block(instances: range) -> Arrays:
            runs = self._batch(instances, piece.seeds).run(progress)
            arrays = {name: getattr(runs, name) for name in self.names}
            arrays |= {self.mean: runs.records.sum(0, keepdims=True)} if self.mean else {}
            return {name: values if self.models.count else values[None] for name, values in arrays.items()}

        return joined([block(instances) for instances in self.models.blocks(piece.instances)])

    def warn(self, slots: int | None) -> None:
        first = next(self.models.blocks(self.whole.instances))
        warn_of_assumptions(self.learner, bare(self.models.take(first)))
        if slots:
            some = self._batch(first[:1], self.whole.seeds[:1024], slots)
            some.warn_if_long(self.whole.size / some.jobs)

    def seconds_each(self) -> float:
        """A replicate that would take long is forecast from shorter ones."""
        forecast = self._batch(range(1), range(1)).forecast()
        return forecast if forecast and forecast > 1 else super().seconds_each()
