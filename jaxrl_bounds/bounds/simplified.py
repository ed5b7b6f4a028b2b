"""The simplified programs of Ok, Proutiere and Tranos (2018). Their values are upper bounds on K, not floors.

A confusing model moves some pair by gap / (H + 1), and so moves the pairs near it. Pinsker's inequality turns
each move into a divergence.
"""

import jax
import jax.numpy as jnp
from flax import struct
from jax import lax
from jaxtyping import Array, Float, Int

from jaxrl_bounds.mdp import MDP
from jaxrl_bounds.mdp.reach import every_policy_ends, several_ends
from jaxrl_bounds.mdp.rewards import reward_scale
from jaxrl_bounds.numerics.derivatives import with_slope, without_slope
from jaxrl_bounds.numerics.lanes import in_turn
from jaxrl_bounds.numerics.precision import float64_call
from jaxrl_bounds.numerics.simplex import cheapest_cover
from jaxrl_bounds.numerics.status import InputError, Status, first_failure, flag
from jaxrl_bounds.planning import covers_all_states
from jaxrl_bounds.planning.present import solve_for_regret
from jaxrl_bounds.structures import Lipschitz, Structure, Unstructured, operations, reward_unit
from jaxrl_bounds.structures.targets import direct_targets

MAX_PAIRS = 4096


class SimplifiedBound(struct.PyTreeNode):
    """K <= value <= closed_form."""

    value: Float[Array, "*batch"]  # K_lip, or K_un without a Lipschitz structure
    rates: Float[Array, "*batch S A"]
    closed_form: Float[Array, "*batch"]
    gaps: Float[Array, "*batch S A"]
    status: Int[Array, "*batch"]


@float64_call
def simplified_rates(mdp: MDP, bias: jax.Array, gaps: jax.Array) -> jax.Array:
    """2 ((H + 1) / gap)^2, for rewards in [0, 1], on suboptimal pairs: enough by Pinsker's inequality."""
    suboptimal = (gaps > 0) & (gaps < jnp.inf)
    return suboptimal * 2 * ((jnp.ptp(bias) + reward_scale(mdp)) / jnp.where(suboptimal, gaps, 1.0)) ** 2


def shared_rates(
    structure: Structure, mdp: MDP, bias: jax.Array, gaps: jax.Array, policy: jax.Array, sunk: jax.Array | float = 0.0
) -> tuple[jax.Array, jax.Array, jax.Array]:
    """The cheapest rates in F_lip beyond the `sunk` ones, their cost, and its excess over the dual's value.

    The rates are feasible in any case. Only the cost has a derivative.
    """
    targets = direct_targets(bias, gaps, policy)
    slots, radii = targets.slots, structure.radii(mdp)
    free, costs = targets.free.ravel()[slots], targets.gaps.ravel()[slots]

    def between(radii: jax.Array | float) -> jax.Array:
        return jnp.asarray(radii)[slots][:, slots] if jnp.ndim(radii) else jnp.minimum(radii, 1e100)

    rows = between(radii.transitions) if mdp.states > 1 else 0.0
    rewards = between(radii.rewards) / reward_unit(mdp) if mdp.reward_model != "known" else 0.0
    apart = jnp.where(rewards > rows, rewards, rows) * (slots != slots[:, None])
    moves = costs / (jnp.ptp(bias) + reward_unit(mdp))
    matrix = free * jnp.maximum(moves[:, None] - 2 * apart, 0) ** 2 / 2
    demands = free - matrix @ jnp.broadcast_to(sunk, gaps.shape).ravel()[slots]
    alone = lax.stop_gradient(2 / jnp.where(free, moves, 1.0) ** 2)
    amounts, prices = in_turn(cheapest_cover)(*lax.stop_gradient((costs, matrix, demands)), alone)
    amounts += lax.stop_gradient(jnp.maximum(demands - matrix @ amounts, 0)) * alone
    value = with_slope(costs @ amounts, costs @ amounts + prices @ (demands - matrix @ amounts))
    overuse = jnp.where(free, prices @ matrix / jnp.where(free, costs, 1.0), 1.0).max(initial=1)
    rates = jnp.where(slots == jnp.arange(gaps.size)[:, None], amounts, 0.0).sum(-1).reshape(gaps.shape)
    return rates, value, lax.stop_gradient(value - prices @ demands / overuse)


def closed_form(structure: Structure, mdp: MDP, bias: jax.Array, gaps: jax.Array) -> jax.Array:
    """The covering bound of a Lipschitz structure, and otherwise 2 (H + 1)^2 S A / least gap."""
    costs, span = jnp.where(gaps < jnp.inf, gaps, 0.0), jnp.ptp(bias) + reward_unit(mdp)
    least = jnp.where(costs > 0, costs, costs.max() + (costs.max() == 0)).min()
    limit = least / (4 * span) * jnp.minimum(reward_unit(mdp), 1)
    cells = [
        part.cells(mdp, limit) for part in structure.members() if isinstance(part, Lipschitz) and part.on == "both"
    ]
    if not cells:
        return (costs.max() > 0) * 2 * span**2 * mdp.mask.any(-1).sum() * mdp.actions / least
    return (costs.max() > 0) * 8 * (span / least) ** 2 * jnp.maximum(span, costs.max()) * jnp.stack(cells).min()


def _simplified(mdp: MDP, structure: Structure) -> SimplifiedBound:
    mdp, (_, bias, gaps), choice, status = solve_for_regret(mdp)
    rates, value, excess = shared_rates(structure, mdp, bias, gaps, choice.policy)
    status = first_failure(
        status,
        operations.membership(structure, mdp, structure.fit(mdp)),
        flag(several_ends(mdp) & ~every_policy_ends(mdp), Status.SEVERAL_CLASSES),
        flag(~covers_all_states(mdp, gaps == 0), Status.UNVISITED_STATES),
        flag(~(excess <= 1e-7 * value), Status.ILL_CONDITIONED),
    )
    rates = without_slope(rates, value, "the simplified rates")
    return SimplifiedBound(value, rates, closed_form(structure, mdp, bias, gaps), gaps, status)


def simplified_bound(mdp: MDP, structure: Structure | None = None, *, throw: bool = True) -> SimplifiedBound:
    """K_lip: the least sum of rate times gap such that, for each suboptimal pair (x', a'),

        sum over suboptimal (x, a) of rate(x, a) max(0, gap(x', a') / (H + 1) - 2 limit((x, a), (x', a')))^2 >= 2

    where the limit is the structure's bound on the difference of two pairs. It is far cheaper than `lower_bound`.

    >>> from jaxrl_bounds import models, structures
    >>> smooth = structures.Lipschitz([-0.1, 0, 1, 1.1], [0, 1], 2, 2)
    >>> round(float(simplified_bound(models.two_cluster(4), smooth).value), 6)
    39.2
    """
    structure = operations.fitted(structure or Unstructured(), mdp)
    if (pairs := mdp.states * mdp.actions) > MAX_PAIRS:
        raise InputError(f"the simplified program takes at most {MAX_PAIRS:,} pairs, not {pairs:,}")
    return operations.call(_simplified, structure, mdp, throw=throw, work=4 * pairs**2)
