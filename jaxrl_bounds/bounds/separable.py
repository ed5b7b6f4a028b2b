"""K where the pairs are unknown one by one: with no structure, or with known entries.

The closed form serves where it applies. Otherwise `bounds.flow` searches, from the host or inside a trace.
"""

import functools
import math
import time
from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from flax import struct
from jax import lax

from jaxrl_bounds.bounds.confusing import ConfusingModels
from jaxrl_bounds.bounds.decoupled import decoupled_bound, headroom
from jaxrl_bounds.bounds.flow import hosted, traced
from jaxrl_bounds.bounds.flow.boxes import RESOLUTION
from jaxrl_bounds.bounds.flow.network import Layout, Network
from jaxrl_bounds.bounds.flow.rounds import MAX_ROUNDS
from jaxrl_bounds.bounds.flow.solution import Solution, lagrangian
from jaxrl_bounds.bounds.flow.tours import Found, Tour
from jaxrl_bounds.bounds.result import TIGHT, Bound, Limits, Outcome
from jaxrl_bounds.mdp import MDP
from jaxrl_bounds.mdp.calls import bare, evaluate
from jaxrl_bounds.mdp.reach import every_policy_ends, without_absent
from jaxrl_bounds.numerics.derivatives import with_slope, without_slope
from jaxrl_bounds.numerics.indexing import chosen
from jaxrl_bounds.numerics.lanes import rarely
from jaxrl_bounds.numerics.precision import float64_call, is_traced, known_value, plain_call
from jaxrl_bounds.numerics.status import Status, failed, first_failure, flag, void_on_failure
from jaxrl_bounds.planning.components import recurring_states
from jaxrl_bounds.planning.howard import expected
from jaxrl_bounds.planning.present import solve_for_regret
from jaxrl_bounds.structures import Structure, Unstructured, operations
from jaxrl_bounds.structures.latent import split_latent


class Watch(NamedTuple):
    """How a search from the host is kept in check."""

    seconds: float | None
    report: hosted.Report | None


class _Solved(struct.PyTreeNode):
    """A model's solution, with the closed form whether or not it applies."""

    closed: Bound
    prices: jax.Array
    present: jax.Array
    bias: jax.Array
    noise: jax.Array
    policy: jax.Array
    headroom: jax.Array
    status: jax.Array  # of planning


def _solved(whole: MDP, limits: Limits) -> _Solved:
    mdp, values, choice, status = solve_for_regret(whole, limits.planning)
    room = jnp.broadcast_to(headroom(*lax.stop_gradient((mdp, values.bias)), choice), mdp.mask.shape)
    closed, prices = decoupled_bound(mdp, values, choice, status)
    return _Solved(closed, prices, mdp.mask.any(-1), values.bias, choice.tolerance, choice.policy, room, status)


def _closed(mdp: MDP, limits: Limits) -> Bound:
    return _solved(mdp, limits).closed


def _contracted(whole: MDP, structure: Structure, solved: _Solved) -> operations.Value:
    mdp = without_absent(whole, solved.present)
    lost = flag(~recurring_states(mdp).any() & ~every_policy_ends(mdp), Status.SEVERAL_CLASSES)
    status = first_failure(solved.status, operations.membership(structure, mdp, structure.fit(mdp)), lost)
    return operations.Value(
        Network.of(mdp, solved.bias, solved.closed.gaps, solved.noise, structure.known(mdp)), status
    )


@float64_call
@jax.jit
def _outcome(solved: _Solved, found: Solution, scale: jax.Array, status: jax.Array, capped: jax.Array) -> Outcome:
    """The bound that a search gives, without its models."""
    closed, (lower, upper, converged, rates, *_) = solved.closed, found
    # That a pair cannot lead is only known to a resolution, which must be far below its gap and its headroom.
    margins = jnp.stack([closed.gaps, solved.headroom]).reshape(2, -1)
    blurred = (found.hopeless & (margins > 0) & (margins < 100 * RESOLUTION * scale)).any()
    status = first_failure(status, flag(~(upper >= lower * (1 - 1e-6)), Status.ILL_CONDITIONED))
    upper = jnp.where(blurred, jnp.inf, jnp.where(upper < lower, lower, upper))
    # Travel can cost more than the bounds that leave it out.
    crude = (
        jnp.where(closed.status == Status.UNVISITED_STATES, jnp.inf, x) for x in (closed.simplified, closed.closed_form)
    )
    tight, rates = upper - lower <= TIGHT * lower, rates.reshape(closed.gaps.shape)
    bound = Bound(lower, rates, lower, upper, tight, converged | tight, *crude, closed.gaps, status)
    shortfall = first_failure(
        flag(capped & ~bound.converged, Status.ITERATION_CAP), flag(blurred, Status.ILL_CONDITIONED)
    )
    return Outcome(void_on_failure(status, bound), status, shortfall)


def _models(mdp: MDP, structure: Structure, solved: _Solved, layout: Layout, found: Found) -> ConfusingModels:
    return ConfusingModels(mdp, structure, solved.present, solved.bias, layout, found.tour, found.divergences)


def _moving(whole: MDP, solved: _Solved) -> tuple[jax.Array, Callable[[jax.Array], tuple[MDP, jax.Array, jax.Array]]]:
    """All that the floor depends on, as one vector, and the way back from it."""
    mdp, gaps = without_absent(whole, solved.present), solved.closed.gaps
    # A tied action that a tour plays has a gap of 0, which still moves.
    totals = mdp.rewards + expected(mdp.transitions, solved.bias)
    behind = chosen(totals, solved.policy)[:, None] - totals
    gaps = jnp.where(gaps == 0, behind - lax.stop_gradient(behind), jnp.where(mdp.mask, gaps, 0.0))
    return split_latent((mdp, solved.bias, gaps))


def _gradient(whole: MDP, structure: Structure, solved: _Solved, layout: Layout, found: Solution) -> jax.Array:
    floats, restore = _moving(whole, solved)

    def envelope(floats: jax.Array) -> jax.Array:
        mdp, bias, gaps = restore(floats)
        return lagrangian(Network.on(mdp, bias, gaps, solved.noise, structure.known(mdp), layout), found)

    return jax.grad(envelope)(floats)


def _traced(whole: MDP, structure: Structure | None, limits: Limits) -> Outcome:
    solved, known = _solved(whole, limits), structure or Unstructured()
    needed = ~failed(solved.status) & ((structure is not None) | (solved.closed.status == Status.UNVISITED_STATES))

    def search(given: tuple[MDP, Structure, _Solved, Limits]) -> tuple[Outcome, jax.Array]:
        whole, known, solved, limits = given
        contracted = _contracted(whole, known, solved)
        network, status = contracted.value, contracted.status
        rounds = MAX_ROUNDS if limits.solving is None else limits.solving
        found = traced.bracket(network, limits.tolerance, rounds * ~failed(status))
        outcome = _outcome(solved, found, network.scale, status, jnp.bool_(limits.solving is not None))
        if structure is not None:
            models = _models(whole, known, solved, network.layout(), found.binding)
            outcome = outcome.replace(bound=outcome.bound.replace(confusing=models, weights=found.weights))
        return outcome, _gradient(whole, known, solved, network.layout(), found)

    searched, gradient = rarely(search, needed, lax.stop_gradient((whole, known, solved, limits)))
    return _joined(whole, solved, searched, gradient, needed)


def _joined(whole: MDP, solved: _Solved, searched: Outcome, gradient: jax.Array, needed: jax.Array) -> Outcome:
    """The outcome of a search where it is needed, with the derivatives of a traced solution."""
    found, closed, slope = searched.bound, solved.closed, gradient @ _moving(whole, solved)[0]
    covered = closed.status != Status.UNVISITED_STATES
    found = found.replace(
        **{name: with_slope(getattr(found, name), slope) for name in ("value", "lower", "upper")},
        **{name: jnp.where(covered, getattr(closed, name), jnp.inf) for name in ("simplified", "closed_form")},
        rates=without_slope(found.rates, slope, None, needed),
        gaps=closed.gaps,
    )
    models, weights = jax.tree.map(lambda x: without_slope(x, slope, None, needed), (found.confusing, found.weights))
    bound = jax.tree.map(functools.partial(jnp.where, needed), found.replace(confusing=None, weights=None), closed)
    return Outcome(bound.replace(confusing=models, weights=weights), bound.status, searched.shortfall)


def _attached(whole: MDP, structure: Structure, limits: Limits, found: tuple[Outcome, Layout, Solution]) -> Outcome:
    """A search that the host has made, for a model that is being differentiated."""
    solved, (outcome, layout, solution) = _solved(whole, limits), found
    gradient = _gradient(*lax.stop_gradient((whole, structure, solved)), layout, solution)
    return _joined(whole, solved, outcome, gradient, jnp.bool_(True))


def _explained(mdp: MDP, solved: _Solved) -> Bound:
    """The closed form of one model, with the model that changes each pair alone."""
    bound = Outcome(solved.closed, solved.status, solved.closed.status).reported()
    if failed(bound.status):
        return jax.tree.map(lambda x: x * np.nan if x.dtype.kind == "f" else x, bound)
    rates, critical = bound.rates.reshape(-1, 1), bound.rates > 0
    tours = Tour(np.arange(rates.size)[:, None], 0 * rates, solved.prices.reshape(-1, 1) * (1 + 1e-8))
    found = Found(tours, np.divide(1, rates, out=0 * rates, where=rates > 0), rates, rates)
    models = _models(mdp, Unstructured(), solved, Layout(np.zeros(mdp.states, np.int32), critical, critical), found)
    return bound.replace(confusing=models, weights=(bound.rates * np.where(critical, bound.gaps, 0.0)).ravel())


def _hosted(
    mdp: MDP, structure: Structure | None, limits: Limits, watch: Watch
) -> tuple[Bound, tuple[Outcome, Layout, Solution] | None]:
    """For one concrete model: its bound, and what the search found if there was one."""
    deadline = time.monotonic() + (math.inf if watch.seconds is None else watch.seconds)
    solved, known = evaluate(_solved, mdp, limits, throw=False), structure or Unstructured()
    if failed(solved.status) or (structure is None and solved.closed.status != Status.UNVISITED_STATES):
        return _explained(mdp, solved), None
    contracted = evaluate(_contracted, mdp, known, solved, throw=False)
    network, rounds = contracted.value, MAX_ROUNDS if limits.solving is None else int(limits.solving)
    network = network._replace(free=network.free & ~failed(contracted.status))
    with plain_call():
        found = hosted.bracket(network, limits.tolerance, rounds, deadline, watch.report or (lambda *_: None))
    capped = limits.solving is not None and time.monotonic() < deadline
    outcome = _outcome(
        solved, found._replace(potentials=None, binding=None, weights=None), network.scale, contracted.status, capped
    )
    models = _models(mdp, known, solved, network.layout(), found.binding)
    return outcome.reported().replace(confusing=models, weights=found.weights), (outcome, network.layout(), found)


def _whole(mdp: MDP, structure: Structure | None, limits: Limits) -> Bound:
    """As one program, which for a large model with no structure has the closed form alone."""
    pairs = mdp.states * mdp.actions
    if structure is None and pairs > traced.MAX_PAIRS:
        return evaluate(_closed, mdp, limits, throw=False)
    operations.check_footprint(work := 16 * pairs * (pairs + mdp.states**2))
    return evaluate(_traced, mdp, structure, limits, throw=False, work=work).reported()


def _each(mdp: MDP, structure: Structure | None, limits: Limits, watch: Watch) -> Bound:
    """A concrete batch. One program serves all its models, and the host takes up those that it leaves open."""
    if structure is not None and mdp.states * mdp.actions <= traced.MAX_PAIRS:
        bound = _whole(mdp, structure, limits)
        pending = ~bound.tight & ~failed(bound.status)
    else:
        bound = evaluate(_closed, mdp, limits, throw=False)
        pending = (bound.status == Status.UNVISITED_STATES) | (structure is not None)
    for index in np.flatnonzero(pending):
        own, _ = _hosted(bare(mdp).instance(index), structure, limits, watch)
        own = own if bound.confusing is not None else own.replace(confusing=None, weights=None)
        for whole, part in zip(*map(jax.tree.leaves, (bound, own)), strict=True):
            whole[index] = (
                np.pad(part, [(0, more) for more in np.subtract(whole.shape[1:], np.shape(part))])
                if np.ndim(part)
                else part
            )
    return bound


def separable_bound(mdp: MDP, structure: Structure | None, limits: Limits, watch: Watch) -> Bound:
    """`lower_bound`, with no structure or with one that does not couple pairs."""
    known = known_value((bare(mdp), structure, limits))
    if not is_traced(mdp, structure, limits):
        return _each(mdp, structure, limits, watch) if mdp.batch_shape else _hosted(mdp, structure, limits, watch)[0]
    if known is None:
        return _whole(mdp, structure, limits)
    # Under a plain `grad` the values are known.
    if structure is None and not np.any(evaluate(_closed, *known[::2], throw=False).status == Status.UNVISITED_STATES):
        return evaluate(_closed, mdp, limits, throw=False)
    if mdp.batch_shape:
        return _whole(mdp, structure, limits)
    bound, found = _hosted(*known, watch)
    if found is None:
        return evaluate(_closed, mdp, limits, throw=False)
    traced_bound = evaluate(_attached, mdp, structure or Unstructured(), limits, found, throw=False).reported()
    return traced_bound.replace(confusing=bound.confusing, weights=bound.weights)
