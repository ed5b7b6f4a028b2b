"""The characteristic time T* of finding the best discounted policy, bounded from both sides.

A method that is right with probability 1 - delta on every model takes at least T* kl(delta, 1 - delta) samples on
average. T* itself is the value of a program that is not convex.

Reference: Al Marjani and Proutiere (2021); Al Marjani, Garivier and Proutiere (2021).
"""

import dataclasses
import functools
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from flax import struct
from jaxtyping import Array, Bool, Float, Int

from jaxrl_bounds.bounds.allocation import balanced_allocation, free_allocation
from jaxrl_bounds.bounds.information import pair_information
from jaxrl_bounds.mdp import MDP, Spec
from jaxrl_bounds.mdp.calls import bare, evaluate
from jaxrl_bounds.mdp.reach import present_states, without_absent
from jaxrl_bounds.mdp.rewards import range_status
from jaxrl_bounds.numerics import InputError, Status, elementary
from jaxrl_bounds.numerics.derivatives import implicit, with_slope
from jaxrl_bounds.numerics.indexing import chosen, one_hot
from jaxrl_bounds.numerics.status import first_failure, flag
from jaxrl_bounds.planning import covers_all_states
from jaxrl_bounds.planning.discounted import checked_discount, safe_discount
from jaxrl_bounds.planning.evaluation import discounted_visits
from jaxrl_bounds.planning.howard import MAX_ITERATIONS, expected
from jaxrl_bounds.planning.present import solve_present

Pairs = Float[Array, "S A"]
_WIDEST_BRACKET = 1e-3


class CharacteristicTime(struct.PyTreeNode):
    """lower <= T* <= upper."""

    lower: Float[Array, "*batch"]  # from the confusing models that differ in one pair
    upper: Float[Array, "*batch"]  # U, which the learners that track `allocation` reach up to a constant
    allocation: Float[Array, "*batch S A"]  # the shares of the samples that give U
    status: Int[Array, "*batch"]


class Hardness(NamedTuple):
    """What U asks of each pair, for its reward (the paper's T1 and T3) and for its row (T2 and T4)."""

    rewards: Pairs
    rows: Pairs
    optimal: Bool[Array, "S A"]

    def groups(self, amounts: Pairs) -> Float[Array, "2 S A"]:
        """Amounts, split between the suboptimal and the optimal pairs."""
        return jnp.stack([jnp.where(self.optimal, 0.0, amounts), jnp.where(self.optimal, amounts, 0.0)])

    @property
    def needs(self) -> Float[Array, "2 S A"]:
        """U is the least `allocation.objective` of these."""
        return self.groups(self.rewards + self.rows)


def hardness(transitions: jax.Array, values: jax.Array, gaps: Pairs, policy: jax.Array, discount: Any) -> Hardness:
    """The terms of U, from a solution in units in which rewards span 1. Ties with the policy are left out."""
    optimal, rivals, steps = (
        one_hot(policy, gaps.shape[1]) & (gaps == 0),
        (gaps > 0) & (gaps < jnp.inf),
        1 / (1 - discount),
    )
    values = values - values.min()
    means = expected(transitions, values)
    variances = (transitions * (values - means[..., None]) ** 2).sum(-1)
    deviations = jnp.maximum(values.max() - means, means)

    def terms(sharpness: jax.Array, variance: jax.Array, deviation: jax.Array) -> tuple[jax.Array, ...]:
        ratio = deviation * sharpness
        power = ratio * jnp.exp(elementary.log(jnp.where(ratio > 1e-300, ratio, 1.0)) / 3)
        return 2 * sharpness**2, jnp.maximum(16 * variance * sharpness**2, 6 * power), power

    sharpness = jnp.where(rivals, 1 / jnp.where(rivals, gaps, 1.0), 0.0)
    first, second, _ = terms(sharpness, variances, deviations)
    sharpest = sharpness.max()
    third, fourth, power = terms(steps * sharpest, *((x * optimal).max() for x in (variances, deviations)))
    # The last two matter only if the least gap is above 1, as it can be where some actions are unavailable.
    cap = jnp.maximum(27 * steps**3 * sharpest**2, jnp.maximum(8 * steps**2.5 * sharpest, 14 * power))
    return Hardness(jnp.where(optimal, third, first), jnp.where(optimal, jnp.minimum(fourth, cap), second), optimal)


def _needed(mdp: MDP, values: jax.Array, gaps: Pairs, tolerance: Pairs) -> Pairs:
    """1 / KL for an explicit model in which a pair gains its gap, or 0 if none was found."""
    information, evidence = pair_information(mdp, values, gaps, tolerance)
    return jnp.where(evidence.critical, with_slope(1 / evidence.most, 1 / information), 0.0)


def _visits_tangent(
    problem: tuple[jax.Array, jax.Array], change: tuple[jax.Array, jax.Array], found: tuple
) -> jax.Array:
    return found[0] @ (problem[1] * change[0] + change[1] * problem[0]) @ found[0]


def _optimal_needs(mdp: MDP, values: jax.Array, gaps: Pairs, policy: jax.Array, discount: jax.Array) -> jax.Array:
    """`_needed` for each state's best pair, which can also be changed until a rival overtakes the policy.

    A change of that pair alone moves the values by u times G, the discounted visits to its state, and each advantage
    by u times its `leverage`. The least u that closes a gap is reached once the pair gains u in V + u G.
    """
    solver = implicit(lambda problem: (discounted_visits(*problem), ()), _visits_tangent)
    visits = solver((chosen(mdp.transitions, policy), discount))[0]
    rivals = ((gaps > 0) & (gaps < jnp.inf))[..., None]
    leverage = jnp.where(rivals, (discount * mdp.transitions @ visits - visits[:, None]), 0.0)
    leverage /= jnp.where(rivals, gaps[..., None], 1.0)
    laws = None if mdp.reward_probabilities is None else chosen(mdp.reward_probabilities, policy)

    def one(sign: jax.Array, row: jax.Array, reward: jax.Array, law: Any, own: jax.Array, pulls: Pairs) -> jax.Array:
        """A fall is a rise in the model with all rewards negated."""
        pull = (sign * pulls).max()
        possible = pull * jnp.where(rivals[..., 0], gaps, 0.0).max() > 1e-12 * own.max()
        move = jnp.where(possible, 1 / jnp.where(possible, pull, 1.0), 0.0)
        pair = dataclasses.replace(
            mdp,
            transitions=row[None, None],
            rewards=sign * reward[None, None],
            reward_range=jnp.where(sign > 0, mdp.reward_range, -mdp.reward_range[::-1]),
            reward_values=None if mdp.reward_values is None else sign * mdp.reward_values,
            reward_probabilities=None if law is None else law[None, None],
        )
        return _needed(pair, discount * (sign * values + move * own), move[None, None], 1e-12 * move[None, None])[0, 0]

    pairs = chosen(mdp.transitions, policy), chosen(mdp.rewards, policy), laws, visits, leverage
    each_state = jax.vmap(one, (None, 0, 0, 0, 1, 2))
    return jax.vmap(lambda sign: each_state(sign, *pairs))(jnp.array([1.0, -1.0])).max(0)


def _characteristic_time(
    trajectory: bool, mdp: MDP, discount: jax.Array, max_iterations: jax.Array
) -> CharacteristicTime:
    discount, status = safe_discount(discount)
    width = jnp.ptp(Spec.of(mdp).reward_range)
    mdp = without_absent(mdp, present_states(mdp)) if trajectory else mdp
    (_, values, gaps), choice = solve_present(mdp, max_iterations, discount)
    tied = flag(choice.status == Status.TIE, Status.NOT_UNIQUE)
    status = first_failure(status, range_status(mdp), choice.status, tied)
    scale = jnp.where(width > 0, width, 1.0)
    terms = hardness(mdp.transitions, values / scale, gaps / scale, choice.policy, discount)
    best = _optimal_needs(mdp, values, gaps, choice.policy, discount)[:, None]
    evidence = jnp.where(terms.optimal, best, _needed(mdp, discount * values, gaps, choice.tolerance))

    def padded(needs: jax.Array) -> tuple[jax.Array, jax.Array]:
        """Whether anything is needed; if not, a problem that can be solved in its place."""
        wanted = needs.sum() > 0
        return wanted, jnp.where(wanted, needs, mdp.mask & (jnp.arange(len(needs)) == len(needs) - 1)[:, None, None])

    (contested, needs), (confusable, evidence) = padded(terms.needs), padded(evidence[None])
    if not trajectory:
        upper = free_allocation(needs)
        return CharacteristicTime(confusable * evidence.sum(), contested * upper.value, upper.shares, status)
    needs = jnp.where(contested, needs, needs[::-1] + needs)
    upper, lower = (balanced_allocation(mdp.transitions, mdp.mask, x) for x in (needs, evidence))
    unresolved = contested & ~(upper.value - upper.least <= _WIDEST_BRACKET * upper.least)
    status = first_failure(
        status,
        flag(~covers_all_states(mdp, mdp.mask), Status.NOT_COMMUNICATING),
        flag(unresolved | ~(lower.value - lower.least <= _WIDEST_BRACKET * lower.least), Status.ILL_CONDITIONED),
    )
    return CharacteristicTime(confusable * lower.least, contested * upper.value, upper.shares, status)


_CORES = {trajectory: functools.partial(_characteristic_time, trajectory) for trajectory in (False, True)}


def characteristic_time(
    mdp: MDP, discount: float, *, trajectory: bool = False, max_iterations: int = MAX_ITERATIONS, throw: bool = True
) -> CharacteristicTime:
    """Bounds on T*, and the allocation of samples that gives the upper one, for a model or a batch.

    Args:
        mdp: with bounded rewards, and one best policy.
        discount: in [0, 1).
        trajectory: samples come from one trajectory, not a simulator, so the allocation balances the flows.
            States that nothing reaches from the start are then treated as absent.
        max_iterations, throw: as in `solve`.

    >>> bandit = MDP.from_arrays([[[1.0], [1.0]]], [[0.25, 0.75]])
    >>> found = characteristic_time(bandit, 0.0)
    >>> round(float(found.lower), 3), round(float(found.upper), 3)
    (3.641, 32.0)
    """
    if bare(mdp).reward_model == "gaussian":
        raise InputError("the characteristic time's upper bound needs bounded rewards, and these are Gaussian")
    return evaluate(_CORES[bool(trajectory)], mdp, checked_discount(discount), max_iterations, throw=throw)
