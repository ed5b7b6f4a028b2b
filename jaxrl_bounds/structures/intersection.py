"""The models that lie in several structures."""

import functools
import math
from collections.abc import Iterator
from typing import Any

import jax
import jax.numpy as jnp

from jaxrl_bounds.mdp import MDP
from jaxrl_bounds.numerics.status import InputError
from jaxrl_bounds.structures.base import Structure
from jaxrl_bounds.structures.constraints import Constraints, Differences, Known, Radii


class Intersection(Structure):
    """All of its `parts` at once. Write it as `first & second`."""

    parts: tuple[Structure, ...]

    def members(self) -> Iterator[Structure]:
        for part in self.parts:
            yield from part.members()

    @property
    def convex(self) -> bool:
        """A part's branches are only known to be enough if no other part couples the pairs."""
        coupling = [part for part in self.members() if part.couples_pairs]
        return all(part.convex for part in self.parts) and (self.branches == 1 or len(coupling) == 1)

    @property
    def couples_pairs(self) -> bool:
        return any(part.couples_pairs for part in self.parts)

    @property
    def branches(self) -> int:
        return math.prod(part.branches for part in self.parts)

    def constraints(self, mdp: MDP, latent: Any) -> Constraints:
        each = [part.constraints(mdp, own) for part, own in zip(self.parts, latent, strict=True)]
        return Constraints(*zip(*each, strict=True))

    def differences(self, mdp: MDP) -> Differences | None:
        return Differences.join([own for part in self.parts if (own := part.differences(mdp)) is not None])

    def known(self, mdp: MDP) -> Known:
        each = zip(*(part.known(mdp) for part in self.parts), strict=True)
        return Known(*(functools.reduce(jnp.fmax, values) for values in each))

    def radii(self, mdp: MDP) -> Radii:
        each = zip(*(part.radii(mdp) for part in self.parts), strict=True)
        return Radii(*(functools.reduce(jnp.minimum, values) for values in each))

    def excess(self, mdp: MDP, latent: Any) -> jax.Array:
        return jnp.concatenate([part.excess(mdp, own) for part, own in zip(self.parts, latent, strict=True)])

    def latent(self, mdp: MDP) -> Any:
        return tuple(part.latent(mdp) for part in self.parts)

    def fit(self, mdp: MDP) -> Any:
        return tuple(part.fit(mdp) for part in self.parts)

    def branch(
        self, mdp: MDP, latent: Any, state: jax.Array, action: jax.Array, index: jax.Array, fixed: jax.Array
    ) -> Any:
        indices = jnp.unravel_index(index, [part.branches for part in self.parts])
        each = zip(self.parts, latent, indices, strict=True)
        return tuple(part.branch(mdp, own, state, action, number, fixed) for part, own, number in each)

    def check(self, mdp: MDP) -> None:
        if not isinstance(self.parts, tuple | list) or {isinstance(part, Structure) for part in self.parts} != {True}:
            raise InputError("an Intersection takes a tuple of one or more structures")
        for part in self.parts:
            part.check(mdp)

    def valid(self) -> jax.Array:
        return jnp.array([part.valid() for part in self.parts]).all()

    def pruned(self, mask: Any) -> "Intersection":
        return self.replace(parts=tuple(part.pruned(mask) for part in self.parts))
