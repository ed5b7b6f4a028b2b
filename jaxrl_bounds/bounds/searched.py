"""From a solved model to the search with flow balance, and from its solution to a bound with a gradient."""

import functools
from collections.abc import Callable

import jax
import jax.numpy as jnp
from flax import struct
from jax import lax

from jaxrl_bounds.bounds.flow import traced
from jaxrl_bounds.bounds.flow.boxes import RESOLUTION
from jaxrl_bounds.bounds.flow.network import Layout, Network
from jaxrl_bounds.bounds.flow.rounds import MAX_ROUNDS
from jaxrl_bounds.bounds.flow.solution import Bracket, Solution, lagrangian
from jaxrl_bounds.bounds.result import TIGHT, Bound, Limits, Outcome
from jaxrl_bounds.bounds.solved import Solved, compact_models, solve_closed
from jaxrl_bounds.mdp import MDP
from jaxrl_bounds.mdp.reach import every_policy_ends, without_absent
from jaxrl_bounds.numerics.derivatives import with_slope, without_slope
from jaxrl_bounds.numerics.indexing import chosen
from jaxrl_bounds.numerics.lanes import rarely
from jaxrl_bounds.numerics.precision import float64_call
from jaxrl_bounds.numerics.status import Status, failed, first_failure, flag, void_on_failure
from jaxrl_bounds.planning.components import end_components
from jaxrl_bounds.planning.howard import expected
from jaxrl_bounds.structures import Structure, Unstructured, operations
from jaxrl_bounds.structures.latent import split_latent


class Contracted(struct.PyTreeNode):
    """A model's network, and whether K is defined for it in the structure."""

    network: Network
    lingers: jax.Array  # a run can stay among the states that it then leaves for good, so K may be more than the rest's
    status: jax.Array


def contract(whole: MDP, structure: Structure, solved: Solved) -> Contracted:
    """Contract one solved model."""
    mdp, gaps = without_absent(whole, solved.present), solved.closed.gaps
    network = Network.of(mdp, solved.bias, gaps, solved.noise, structure.known(mdp))
    lost = flag(~network.present.any() & ~every_policy_ends(mdp), Status.SEVERAL_CLASSES)
    status = first_failure(solved.status, operations.membership(structure, mdp, structure.fit(mdp)), lost)
    loops, _ = end_components(mdp, mdp.mask & ~network.present[:, None])
    return Contracted(network, (loops & (gaps > 0)).any(), status)


def _crude(closed: Bound) -> tuple[jax.Array, jax.Array]:
    """Travel can cost more than the bounds that leave it out."""
    covered = closed.status != Status.UNVISITED_STATES
    return jnp.where(covered, closed.simplified, jnp.inf), jnp.where(covered, closed.closed_form, jnp.inf)


@float64_call
@jax.jit
def outcome_of(
    solved: Solved, found: Bracket, scale: jax.Array, lingers: jax.Array, status: jax.Array, capped: jax.Array
) -> Outcome:
    """The bound that a search gives, without its models. If it was `capped`, it has to have converged."""
    closed, (lower, upper, converged, rates, hopeless) = solved.closed, found
    # That a pair cannot lead is only known to a resolution, which must be far below its gap and its headroom.
    margins = jnp.stack([closed.gaps, solved.headroom]).reshape(2, -1)
    narrow, crossed = ((margins > 0) & (margins < 100 * RESOLUTION * scale)).any(0), ~(upper >= lower * (1 - 1e-6))
    blurred = (narrow & (hopeless | crossed)).any()
    status = first_failure(status, flag(crossed & ~blurred, Status.ILL_CONDITIONED))
    upper = jnp.where(blurred | lingers, jnp.inf, jnp.where(upper < lower, lower, upper))
    tight, rates = upper - lower <= TIGHT * lower, rates.reshape(closed.gaps.shape)
    bound = Bound(lower, rates, lower, upper, tight, converged | tight, *_crude(closed), closed.gaps, status)
    unfinished = flag(capped & ~bound.converged, Status.ITERATION_CAP)
    return Outcome(
        void_on_failure(status, bound), status, first_failure(unfinished, flag(blurred, Status.ILL_CONDITIONED))
    )


def _moving(whole: MDP, solved: Solved) -> tuple[jax.Array, Callable[[jax.Array], tuple[MDP, jax.Array, jax.Array]]]:
    """All that the floor depends on, as one vector, and the way back from it."""
    mdp, gaps = without_absent(whole, solved.present), solved.closed.gaps
    # A tied action that a tour plays has a gap of 0, which still moves.
    totals = mdp.rewards + expected(mdp.transitions, solved.bias)
    behind = chosen(totals, solved.policy)[:, None] - totals
    gaps = jnp.where(gaps == 0, behind - lax.stop_gradient(behind), jnp.where(mdp.mask, gaps, 0.0))
    return split_latent((mdp, solved.bias, gaps))


def _gradient(whole: MDP, structure: Structure, solved: Solved, layout: Layout, found: Solution) -> jax.Array:
    floats, restore = _moving(whole, solved)

    def envelope(floats: jax.Array) -> jax.Array:
        mdp, bias, gaps = restore(floats)
        return lagrangian(Network.on(mdp, bias, gaps, solved.noise, structure.known(mdp), layout), found)

    return jax.grad(envelope)(floats)


def search_in_trace(whole: MDP, structure: Structure | None, limits: Limits) -> Outcome:
    """The closed form, and the search where there is a structure or the closed form does not apply."""
    solved, known = solve_closed(whole, limits), structure or Unstructured()
    needed = ~failed(solved.status) & ((structure is not None) | (solved.closed.status == Status.UNVISITED_STATES))

    def search(given: tuple[MDP, Structure, Solved, Limits]) -> tuple[Outcome, jax.Array]:
        whole, known, solved, limits = given
        contracted = contract(whole, known, solved)
        network, status = contracted.network, contracted.status
        rounds = MAX_ROUNDS if limits.solving is None else limits.solving
        found = traced.solve(network, limits.tolerance, rounds * ~failed(status))
        outcome = outcome_of(
            solved, found.bracket, network.scale, contracted.lingers, status, jnp.bool_(limits.solving is not None)
        )
        if structure is not None:
            models = compact_models(whole, known, solved, network.layout(), *found.binding[:2])
            outcome = outcome.replace(bound=outcome.bound.replace(confusing=models, weights=found.weights))
        return outcome, _gradient(whole, known, solved, network.layout(), found)

    searched, gradient = rarely(search, needed, lax.stop_gradient((whole, known, solved, limits)))
    return _joined(whole, solved, searched, gradient, needed)


def _joined(whole: MDP, solved: Solved, searched: Outcome, gradient: jax.Array, needed: jax.Array) -> Outcome:
    """The outcome of a search where it is needed, with the derivatives of a traced solution."""
    found, closed, slope = searched.bound, solved.closed, gradient @ _moving(whole, solved)[0]
    simplified, closed_form = _crude(closed)
    found = found.replace(
        **{name: with_slope(getattr(found, name), slope) for name in ("value", "lower", "upper")},
        simplified=simplified,
        closed_form=closed_form,
        rates=without_slope(found.rates, slope, None, needed),
        gaps=closed.gaps,
    )
    models, weights = jax.tree.map(lambda x: without_slope(x, slope, None, needed), (found.confusing, found.weights))
    bound = jax.tree.map(functools.partial(jnp.where, needed), found.replace(confusing=None, weights=None), closed)
    return Outcome(bound.replace(confusing=models, weights=weights), bound.status, searched.shortfall)


def with_gradient(whole: MDP, structure: Structure, limits: Limits, found: tuple[Outcome, Layout, Solution]) -> Outcome:
    """A search that the host has made, for a model that is being differentiated."""
    solved, (outcome, layout, solution) = solve_closed(whole, limits), found
    gradient = _gradient(*lax.stop_gradient((whole, structure, solved)), layout, solution)
    return _joined(whole, solved, outcome, gradient, jnp.bool_(True))
