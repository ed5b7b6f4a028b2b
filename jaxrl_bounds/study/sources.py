"""The models of a study: one, those of a file, or random instances that are drawn when they are needed."""

import dataclasses
import functools
from collections.abc import Callable, Iterator
from typing import Any

import jax
import numpy as np

from jaxrl_bounds.mdp import MDP
from jaxrl_bounds.mdp.calls import bare
from jaxrl_bounds.models import FAMILIES
from jaxrl_bounds.models.random import as_key
from jaxrl_bounds.numerics import InputError
from jaxrl_bounds.numerics.arguments import whole_number
from jaxrl_bounds.numerics.lanes import on_cpu
from jaxrl_bounds.study.named_models import family_model
from jaxrl_bounds.study.names import builder, parameters
from jaxrl_bounds.study.running.identity import Parts, digest

MAX_INSTANCES = 10**7


@dataclasses.dataclass(frozen=True, eq=False)
class Models:
    """Instance i does not depend on how many there are."""

    name: str
    first: MDP
    parts: Parts
    count: int | None = None  # None for one model, whose results have no axis of instances
    draw: Callable[[range, int], MDP] | None = None

    @classmethod
    def of(cls, name: str, mdp: MDP) -> "Models":
        """A model, or a batch."""
        contents = [bare(mdp), mdp.state_labels, mdp.action_labels, mdp.description.costs]
        parts = {f"the model {name}": digest(contents)}
        if not mdp.batch_shape:
            return cls(name, mdp, parts)
        return cls(name, mdp.instance(0), parts, mdp.batch_shape[0], functools.partial(_sliced, mdp))

    @classmethod
    def random(cls, name: str, text: str, count: Any, options: dict[str, Any]) -> "Models":
        """Instance i of a random family has the key `fold_in(key(seed), i)`."""
        if "seed" not in parameters(builder("random family", text, FAMILIES)):
            raise InputError(f"{text} is not random, so it has no instances")
        draw, count = functools.partial(_drawn, text, options), whole_number("instances", count, 1, MAX_INSTANCES)
        one = cls.of(name, family_model(text, options))
        return cls(
            name,
            draw(range(1), one._block).instance(0),
            {f"the model {name}": digest([one.parts, "drawn"])},
            count,
            draw,
        )

    @property
    def _block(self) -> int:
        return min(max((2**18 if on_cpu() else 2**23) // self.first.transitions.size, 1), 2**10 if on_cpu() else 2**16)

    @property
    def room(self) -> int:
        """The most instances that are taken at once."""
        return 1 if self.count is None else self._block

    def take(self, instances: range) -> MDP:
        """A batch of these, or the one model."""
        return self.first if self.draw is None else self.draw(instances, self.room)

    @functools.cached_property
    def sample(self) -> MDP:
        """A batch that stands for all: the one model, or the first block, however many instances are asked for."""
        return self.take(range(self.room)) if self.count else jax.tree.map(lambda x: x[None], bare(self.first))

    def blocks(self, instances: range) -> Iterator[range]:
        """These instances, as many at a time as there is room for."""
        return (instances[start : start + self.room] for start in range(0, len(instances), self.room))

    def singles(self) -> Iterator["Models"]:
        """Each instance as a model of its own."""
        if self.count is None:
            yield self
        for block in self.blocks(range(self.count or 0)):
            batch = self.take(block)
            yield from (Models.of(f"{self.name} #{number}", batch.instance(i)) for i, number in enumerate(block))


def _sliced(batch: MDP, instances: range, room: int) -> MDP:
    return batch.instance(slice(instances.start, instances.stop))


def _drawn(text: str, options: dict[str, Any], instances: range, room: int) -> MDP:
    """A whole block is drawn, so that all share one compilation."""

    def keys(seed: int) -> jax.Array:
        return jax.vmap(jax.random.fold_in, (None, 0))(as_key(seed), np.arange(room, dtype=np.uint32) + instances.start)

    return family_model(text, options, keys=keys).instance(slice(len(instances)))
