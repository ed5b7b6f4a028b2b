"""A model made ready for simulation: solved once, with its sampling tables."""

import jax
import jax.numpy as jnp
from flax import struct
from jaxtyping import Array, Float, Int, UInt

from jaxrl_bounds.mdp import MDP, Spec
from jaxrl_bounds.mdp.calls import prepared
from jaxrl_bounds.mdp.rewards import range_status, reward_outcomes
from jaxrl_bounds.numerics.alias import alias_row, column_bits, tail_thresholds
from jaxrl_bounds.numerics.status import Status, failed, first_failure, flag
from jaxrl_bounds.planning import policy_iteration


class World(struct.PyTreeNode):
    """The engine's view of one model. Learners get the spec alone."""

    mdp: MDP
    spec: Spec
    gain: Float[Array, ""]
    gaps: Float[Array, "S A"]  # 0 where unavailable
    # Each pair's alias row, then each pair's reward thresholds. One array keeps the inner loop's state small.
    table: UInt[Array, " entries"]
    status: Int[Array, ""]


def padded_pairs(spec: Spec) -> int:
    """Pairs are padded to a power of two, so that a bit mask replaces the bounds checks."""
    return 1 << column_bits(spec.mask.size)


def build_world(mdp: MDP) -> World:
    """Check, solve and tabulate one model."""
    mdp, status = prepared(mdp)
    spec = Spec.of(mdp)
    (gains, _, gaps), choice = policy_iteration(mdp.transitions, mdp.rewards, mdp.mask)
    status = first_failure(status, choice.status, flag(choice.unequal_gains, Status.UNEQUAL_GAINS), range_status(mdp))
    pairs, probabilities = mdp.mask.size, reward_outcomes(mdp)[1]
    parts = [jax.vmap(alias_row)(mdp.transitions.reshape(pairs, -1)), tail_thresholds(probabilities).reshape(pairs, -1)]
    table = jnp.concatenate([jnp.pad(part, ((0, padded_pairs(spec) - pairs), (0, 0))).ravel() for part in parts])
    return World(mdp, spec, gains[0], jnp.where(mdp.mask, gaps, 0.0), table, status * failed(status))
