"""K where the constraints do not decouple: one interior-point solve, its certificates and its derivative."""

import functools
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import lax

from jaxrl_bounds.bounds.result import TIGHT
from jaxrl_bounds.mdp import MDP
from jaxrl_bounds.mdp.reach import every_policy_ends
from jaxrl_bounds.mdp.rewards import highest_reward
from jaxrl_bounds.numerics.derivatives import no_derivative, unknown_tangent
from jaxrl_bounds.numerics.indexing import chosen
from jaxrl_bounds.numerics.interior import Iterate
from jaxrl_bounds.numerics.lanes import in_turn
from jaxrl_bounds.numerics.simplex import cheapest_cover
from jaxrl_bounds.numerics.status import Status, failed, first_failure, flag
from jaxrl_bounds.planning import covers_all_states
from jaxrl_bounds.planning.howard import expected
from jaxrl_bounds.structures import Structure, operations
from jaxrl_bounds.structures.certificates import lagrangian, witness
from jaxrl_bounds.structures.latent import split_latent
from jaxrl_bounds.structures.phases import PROBE_STEPS, RESOLUTION
from jaxrl_bounds.structures.search import Searches
from jaxrl_bounds.structures.targets import Targets, direct_targets, touring_targets


class Problem(NamedTuple):
    """What the solver reads."""

    structure: Structure
    mdp: MDP
    bias: jax.Array
    gaps: jax.Array
    policy: jax.Array
    headroom: jax.Array
    tolerance: jax.Array
    max_steps: jax.Array


class Solution(NamedTuple):
    """What it finds."""

    lower: jax.Array
    upper: jax.Array  # inf unless the searches are convex
    rates: jax.Array
    status: jax.Array  # a failure voids everything
    shortfall: jax.Array  # a status that leaves the certificates valid
    confusing: MDP
    weights: jax.Array


def _lower(searches: Searches, divergences: jax.Array, usable: jax.Array) -> jax.Array:
    """The value of the linear program whose only constraints are these models, from a checked dual solution."""
    mdp, targets = searches.space.mdp, searches.targets
    gaps, balance = searches.on_slots(targets.free * targets.gaps), searches.on_slots(targets.balance(mdp))
    matrix = jnp.concatenate([jnp.where(usable[:, None], divergences, 0.0), balance])
    demands = jnp.concatenate([1.0 * usable, jnp.zeros(len(balance))])
    units = searches.on_slots(targets.typical_rates(mdp))
    amounts, prices = cheapest_cover(gaps, matrix, demands, units)
    overuse = jnp.maximum(prices @ matrix - gaps, 0)
    # A pair that is only travelled through has no gap to scale by, so its rounding is allowed for to first order.
    rounding = 2 * jnp.where(gaps > 0, 0.0, overuse) @ (amounts + units)
    return jnp.maximum(
        prices @ demands * (1 - 1e-10) / (1 + jnp.where(gaps > 0, overuse / gaps, 0.0).max()) - rounding, 0
    )


def _targets(touring: bool, problem: Problem) -> tuple[Targets, jax.Array]:
    if touring:
        return touring_targets(problem.mdp, problem.bias, problem.gaps)
    return direct_targets(problem.bias, problem.gaps, problem.policy), covers_all_states(problem.mdp, problem.gaps == 0)


def _by_pair(searches: Searches, values: jax.Array, otherwise: Any) -> jax.Array:
    """From an entry for each slot and branch to one for each pair and branch."""
    place, rest = searches.space.place, values.shape[1:]
    values = values.reshape(searches.targets.slots.size, -1, *rest)[place]
    return jnp.where((place >= 0).reshape(-1, 1, *[1] * len(rest)), values, otherwise).reshape(-1, *rest)


def _solve(touring: bool, problem: Problem) -> tuple[Solution, Searches, Iterate]:
    structure, mdp, _, _, _, headroom, tolerance, max_steps = problem
    (targets, navigable), latent, ends = _targets(touring, problem), structure.fit(mdp), every_policy_ends(mdp)
    lost = Status.SEVERAL_CLASSES if touring else Status.UNVISITED_STATES
    status = first_failure(operations.membership(structure, mdp, latent), flag(~navigable & ~ends, lost))
    unbeatable = ends | touring & jnp.where(targets.pinned, mdp.rewards >= highest_reward(mdp), True).all()
    searches = Searches.of(structure, mdp, latent, targets)
    outcome = searches.run(tolerance, jnp.where(failed(status) | unbeatable, 0, max_steps))
    progress, possible, excluded = outcome[:3]
    at, settled = progress.iterate, (possible | excluded).all() | unbeatable
    rates, spare, _ = jax.tree.map(lambda x: x[0], at.shared)
    found = searches.each(witness, at)
    usable = possible & found.confusing
    lower = _lower(searches, found.divergences * (1 + found.doubt[:, None]), usable)

    gaps, tour_gaps = searches.on_slots(targets.free * targets.gaps), searches.on_slots(targets.tour_gaps)
    least = jnp.where(possible, outcome.least, jnp.inf).min() * (1 - 1e-10) - 1e-15 * jnp.sqrt(rates.sum())
    proven = unbeatable | searches.certifiable & settled & (least > 0)
    rates = jnp.where(possible.any(), rates / jnp.where(proven, least, 1.0), 0.0)
    estimate = rates @ gaps
    met = jnp.abs(estimate - lower) <= jnp.maximum(tolerance, TIGHT) * lower
    met &= jnp.where(searches.certifiable, proven, settled | (max_steps >= PROBE_STEPS))
    capped = (progress.steps[0] >= max_steps) | (~settled & (max_steps <= PROBE_STEPS))
    # That a pair cannot lead is only known to a resolution, which must be far below its gap and its headroom.
    margins = jnp.minimum(targets.tour_gaps, jnp.where(headroom > 0, headroom, jnp.inf))
    narrow = searches.on_slots(targets.free & (margins < 100 * RESOLUTION * targets.scale(mdp)))
    blurred = searches.certifiable & (narrow & ~possible.reshape(gaps.size, -1).any(-1)).any() & ~unbeatable

    # The method only approaches 0. Of two complementary values, the relatively smaller is taken to be 0.
    idle = (rates * tour_gaps < 1e-3 * spare * searches.on_slots(targets.typical_rates(mdp))) & (
        rates * tour_gaps <= tolerance * estimate
    )
    binding = usable & (at.weight > jnp.minimum(at.surplus, tolerance**0.5) * 1e-2 * estimate / len(usable))
    tables = _by_pair(searches, jnp.where(usable[:, None, None], found.table, searches.space.base), searches.space.base)
    solution = Solution(
        lower=lower,
        upper=jnp.where(proven & ~blurred, estimate, jnp.inf),
        rates=searches.on_pairs(jnp.where(idle, 0.0, rates)),
        status=status,
        shortfall=first_failure(
            flag(~met & capped, Status.ITERATION_CAP), flag(~met | blurred, Status.ILL_CONDITIONED)
        ),
        confusing=jax.vmap(searches.space.model)(tables),
        weights=_by_pair(searches, jnp.where(binding, at.weight, 0.0), 0.0),
    )
    return solution, searches, at._replace(weight=jnp.where(possible, at.weight, 0.0))


def _differentiable(problem: Problem) -> tuple[jax.Array, Any]:
    return split_latent(problem[:4])


def _solve_with_gradient(touring: bool, problem: Problem) -> tuple[Solution, jax.Array]:
    """The envelope theorem: differentiate the Lagrangian with the models and all multipliers frozen."""
    solution, searches, at = _solve(touring, problem)
    floats, restore = _differentiable(problem)
    rates, _, potentials = jax.tree.map(lambda x: x[0], at.shared)

    def total(floats: jax.Array) -> jax.Array:
        structure, mdp, bias, gaps = restore(floats)
        # A tied action that a tour plays has a gap of 0, which still moves.
        totals = mdp.rewards + expected(mdp.transitions, bias)
        behind = chosen(totals, problem.policy)[:, None] - totals
        gaps = jnp.where(gaps == 0, behind - lax.stop_gradient(behind), gaps)
        targets = searches.targets._replace(bias=bias, gaps=jnp.where(mdp.mask, gaps, 0.0))
        moved = Searches.of(structure, mdp, jax.tree.map(lambda x: x[0], searches.latents), targets)
        costs = moved._replace(latents=searches.latents).each(lagrangian, at)
        paid = moved.on_slots(targets.free * targets.gaps + jnp.tensordot(potentials, targets.balance(mdp), 1)) @ rates
        return paid * (solution.lower > 0) - at.weight @ costs

    return solution, jax.grad(total)(floats)


@functools.partial(jax.custom_jvp, nondiff_argnums=(0,))
def solve_coupled(touring: bool, problem: Problem) -> Solution:
    """The certificates have the derivative of K. The rates and the models have none.

    `touring` allows for an optimal policy that leaves states unvisited.
    """
    return in_turn(lambda problem: _solve(touring, problem)[0])(problem)


@solve_coupled.defjvp
def _tangent(touring: bool, primals: Any, tangents: Any) -> tuple[Solution, Solution]:
    problem = no_derivative(primals[0], "a derivative: it gives first derivatives only")
    solution, gradient = in_turn(functools.partial(_solve_with_gradient, touring))(problem)
    changes = [change for change in jax.tree.leaves(tangents[0][:4]) if jnp.issubdtype(change.dtype, jnp.floating)]
    slope = gradient @ jnp.concatenate([change.ravel() for change in changes])
    name = "the rates or the confusing models in a structure: it can the value"
    others = jax.tree.map(lambda x: unknown_tangent(x, slope, jnp.bool_(True), name), solution)
    return solution, others._replace(lower=slope, upper=slope)
