"""Models that change slowly from pair to pair."""

import dataclasses
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from flax import struct

from jaxrl_bounds.mdp import MDP
from jaxrl_bounds.mdp.calls import one_model
from jaxrl_bounds.mdp.reach import present_states, without_absent
from jaxrl_bounds.numerics.precision import known_value
from jaxrl_bounds.numerics.status import InputError, Status, flag
from jaxrl_bounds.structures import operations
from jaxrl_bounds.structures.base import Structure, reward_unit
from jaxrl_bounds.structures.constraints import Constraints, Differences, Radii
from jaxrl_bounds.structures.geometry import cells, check_points, distances, points_valid
from jaxrl_bounds.structures.naming import Part, check_choice, check_shape, listed_pairs, rounded_up

_MOST_PRUNED = 400  # pairs


class Lipschitz(Structure):
    """|r - r'| and |p - p'|_1 are each at most L d(x, x')^alpha + L' d(a, a')^alpha', for any two available pairs.

    Args:
        states, actions: coordinates as (n,) or (n, d), with Euclidean distances, or `Distances`. By default they
            are 0, 1, 2 and so on.
        state_constant, action_constant: L and L', in the units of the rewards.
        state_exponent, action_exponent: alpha and alpha'.
        on: "both", "rewards" or "transitions".

    Reference: Ok, Proutiere and Tranos (2018), section 4.
    """

    states: Any = None
    actions: Any = None
    state_constant: Any = 1.0
    action_constant: Any = 1.0
    state_exponent: Any = 1.0
    action_exponent: Any = 1.0
    on: Part = struct.field(pytree_node=False, default="both")
    _edges: Any = dataclasses.field(default=None, repr=False, kw_only=True)  # the bounds that imply the others

    @property
    def convex(self) -> bool:
        return True

    def check(self, mdp: MDP) -> None:
        check_choice(self, "on", Part)
        check_points("states", self.states, mdp.states)
        check_points("actions", self.actions, mdp.actions)
        for name in "state_constant", "action_constant", "state_exponent", "action_exponent":
            check_shape(self, name, ())

    def valid(self) -> jax.Array:
        constants = jnp.array([self.state_constant, self.action_constant])
        exponents = jnp.array([self.state_exponent, self.action_exponent])
        numbers = (constants >= 0).all() & ((exponents > 0) & (exponents < jnp.inf)).all()
        return numbers & points_valid(self.states) & points_valid(self.actions)

    requirements = "constants must be at least 0, exponents positive, coordinates finite, and distances symmetric"

    def _powers(self, mdp: MDP) -> tuple[jax.Array, jax.Array]:
        """The distances between states and between actions, raised to their exponents."""
        return (
            distances(self.states, mdp.states, self.state_exponent),
            distances(self.actions, mdp.actions, self.action_exponent),
        )

    def _limits(self, mdp: MDP) -> jax.Array:
        """The bound for every two pairs. An infinite constant becomes one that nothing reaches."""
        by_state, by_action = self._powers(mdp)
        by_state = jnp.minimum(self.state_constant, 1e100) * by_state
        by_action = jnp.minimum(self.action_constant, 1e100) * by_action
        return (by_state[:, None, :, None] + by_action[:, None]).reshape(mdp.mask.size, -1)

    def _bounds(self, mdp: MDP) -> Differences:
        edges = np.stack(np.triu_indices(mdp.mask.size, 1), -1) if self._edges is None else self._edges
        available = mdp.mask.ravel()[edges].all(-1)
        limits = jnp.where(available, self._limits(mdp)[edges[:, 0], edges[:, 1]], 1.0)
        return Differences(jnp.asarray(edges), available[:, None] * jnp.array([1.0, -1.0]), limits)

    def constraints(self, mdp: MDP, latent: Any) -> Constraints:
        if self.on == "transitions":
            return Constraints()
        return self._bounds(mdp).on_values(mdp.rewards, reward_unit(mdp))

    def differences(self, mdp: MDP) -> Differences | None:
        return None if self.on == "rewards" or mdp.states == 1 else self._bounds(mdp)

    def radii(self, mdp: MDP) -> Radii:
        limits = self._limits(mdp)
        return Radii(jnp.inf if self.on == "rewards" else limits, jnp.inf if self.on == "transitions" else limits)

    def pruned(self, mask: Any) -> "Lipschitz":
        """Drop each bound that follows from two others, through an available pair in between."""
        axes = known_value(((self.states, self.state_exponent), (self.actions, self.action_exponent)))
        mask = known_value(mask)
        if axes is None or mask is None or np.prod(mask.shape[-2:]) > _MOST_PRUNED:
            return self
        with np.errstate(all="ignore"):  # values that make no sense are reported later
            sides = zip(axes, mask.shape[-2:], strict=True)
            lengths = [distances(points, size, exponent, np) for (points, exponent), size in sides]
            between = [each[:, :, None] + each <= each[:, None] * (1 + 1e-13) for each in lengths]
            totals = (lengths[0][:, None, :, None] + lengths[1][:, None]).reshape(-1, np.prod(mask.shape[-2:]))
        masks = mask.reshape(-1, len(totals)).astype(bool)
        # Both legs must be clearly shorter than the whole, or two bounds could each be dropped for the other.
        shorter = np.maximum(totals[:, :, None], totals) < totals[:, None] * (1 - 1e-9)
        implied = (np.kron(*between) & shorter & masks.all(0)[:, None]).any(1)
        return self.replace(_edges=np.argwhere(np.triu(~implied & masks.any(0) & masks.any(0)[:, None], 1)))

    def cells(self, mdp: MDP, limit: jax.Array) -> jax.Array:
        """How many groups of pairs cover the model, with no bound inside a group above `limit`."""
        by_state = cells(self.states, mdp.states, (limit / (2 * self.state_constant)) ** (1 / self.state_exponent))
        return by_state * cells(
            self.actions, mdp.actions, (limit / (2 * self.action_constant)) ** (1 / self.action_exponent)
        )

    def tightest(self, mdp: MDP) -> "Lipschitz":
        """The same structure with the least constants that fit one model's present states. They have a gradient."""
        structure = operations.as_arrays(self).replace(_edges=None)
        structure.check(one_model(mdp))
        if mdp.batch_shape:
            raise InputError("tightest takes one model: use vmap for a batch")
        constants = operations.call(_least_for_present, structure, mdp, throw=True).value
        return self.replace(state_constant=constants[0], action_constant=constants[1])

    def explain(self, mdp: MDP) -> str:
        bounds = self.replace(_edges=None)._bounds(mdp)
        sizes = bounds.sizes(mdp, self.on)
        part = max(sizes, key=lambda part: float((sizes[part] - bounds.radii).max()))
        worst, least = np.argmax(sizes[part] - bounds.radii), _least_constants(mdp, self.replace(_edges=None)).value
        constants = f"state_constant={rounded_up(least[0])}, action_constant={rounded_up(least[1])}"
        return (
            f"the {part} of {listed_pairs(mdp, bounds.pairs[worst])} differ by {sizes[part][worst]:.7g}, where it "
            f"allows {bounds.radii[worst]:.7g}. "
            + (
                f"The least constants that fit are {constants}"
                if np.isfinite(least.sum())
                else "No constants fit, because pairs that differ have the same coordinates"
            )
        )


def _least_for_present(mdp: MDP, structure: Lipschitz) -> operations.Value:
    return _least_constants(without_absent(mdp, present_states(mdp)), structure)


def _least_constants(mdp: MDP, structure: Lipschitz) -> operations.Value:
    """Pairs on a common line set each constant. If a mask leaves others unmet, both rise by the same amount."""
    bounds = structure._bounds(mdp)
    sizes = jnp.stack(list(bounds.sizes(mdp, structure.on).values())).max(0)
    (first, second), (by_state, by_action) = jnp.divmod(bounds.pairs, mdp.actions), structure._powers(mdp)
    lengths = jnp.stack([by_state[first[:, 0], first[:, 1]], by_action[second[:, 0], second[:, 1]]])

    def ratio(rise: jax.Array, length: jax.Array, counts: jax.Array) -> jax.Array:
        return jnp.where(counts, rise / jnp.where(counts, length, 1.0), 0.0).max(-1, initial=0)

    constants = ratio(sizes, lengths, (lengths > 0) & (lengths[::-1] == 0))
    unmet = sizes - constants @ lengths
    constants += ratio(unmet, lengths.sum(0), (lengths > 0).all(0) & (unmet > 1e-13 * sizes))
    impossible = ((lengths == 0).all(0) & (sizes > operations.INSIDE * reward_unit(mdp))).any()
    return operations.Value(
        jnp.where(impossible, jnp.inf, constants), flag(~structure.valid(), Status.INVALID_ARGUMENT)
    )
