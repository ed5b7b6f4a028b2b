"""The terms in which a structure describes its models."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int

from jaxrl_bounds.mdp import MDP


class Differences(NamedTuple):
    """Bounds |sum_i weights[e, i] p(. | pairs[e, i])|_1 <= radii[e], where the weights of each sum to 0.

    The pair (x, a) has the number x A + a.
    """

    pairs: Int[Array, "E width"]
    weights: Float[Array, "E width"]
    radii: Float[Array, " E"]

    def of(self, table: Float[Array, "pairs *outcomes"]) -> Float[Array, "E *outcomes"]:
        """The weighted sums of a table's rows."""
        weights = self.weights.reshape(self.weights.shape + (1,) * (table.ndim - 1))
        return sum(
            (weights[:, i] * table[self.pairs[:, i]] for i in range(1, self.pairs.shape[1])),
            weights[:, 0] * table[self.pairs[:, 0]],
        )

    def excess(self, transitions: Float[Array, "S A S"]) -> Float[Array, " E"]:
        """By how much each bound is broken."""
        return self._norms(transitions) - self.radii

    def _norms(self, transitions: Float[Array, "S A S"]) -> Float[Array, " E"]:
        return jnp.abs(self.of(transitions.reshape(-1, len(transitions)))).sum(-1)

    def sizes(self, mdp: MDP, on: str) -> dict[str, Float[Array, " E"]]:
        """The size of each difference, for the parts that `on` names."""
        sizes = {"rewards": jnp.abs(self.of(mdp.rewards.ravel())), "transitions": self._norms(mdp.transitions)}
        return sizes if on == "both" else {on: sizes[on]}

    def on_values(self, values: Float[Array, "S A"], unit: jax.Array) -> "Constraints":
        """The same bounds on a number for each pair, such as its reward."""
        sums, radii = self.of(values.ravel()) / unit, jnp.minimum(self.radii / unit, 1e6)
        return Constraints(at_most_zero=(sums - radii, -sums - radii))

    @classmethod
    def join(cls, parts: Sequence["Differences"]) -> "Differences | None":
        """All the bounds of several parts."""
        if not parts:
            return None
        width = max(part.pairs.shape[1] for part in parts)

        def widened(array: jax.Array) -> jax.Array:
            return jnp.pad(array, ((0, 0), (0, width - array.shape[1])))

        padded = [cls(widened(part.pairs), widened(part.weights), part.radii) for part in parts]
        return cls(*map(jnp.concatenate, zip(*padded, strict=True)))


class Constraints(NamedTuple):
    """Smooth conditions on a model, as arrays or pytrees of arrays on a scale of about 1."""

    at_most_zero: Any = ()
    zero: Any = ()

    def flat(self) -> tuple[jax.Array, jax.Array]:
        """Each kind as one vector."""
        return _flat(self.at_most_zero), _flat(self.zero)

    def excess(self) -> jax.Array:
        """By how much each condition is broken."""
        at_most_zero, zero = self.flat()
        return jnp.concatenate([jnp.maximum(at_most_zero, 0), zero])


class Known(NamedTuple):
    """Entries whose values are given. NaN marks the others."""

    transitions: Float[Array, "S A S"] | float = float("nan")
    rewards: Float[Array, "S A"] | float = float("nan")


class Radii(NamedTuple):
    """For every two pairs, half the most by which two models' differences there can differ."""

    transitions: Float[Array, "pairs pairs"] | float = float("inf")
    rewards: Float[Array, "pairs pairs"] | float = float("inf")


def _flat(tree: Any) -> jax.Array:
    return jnp.concatenate([jnp.zeros(0), *(jnp.ravel(leaf) for leaf in jax.tree.leaves(tree))])
