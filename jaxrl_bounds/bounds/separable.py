"""K where the pairs are unknown one by one: with no structure, or with known entries.

The closed form serves where it applies. Otherwise `bounds.flow` searches, from the host or inside a trace.
"""

import math
import time
from typing import NamedTuple

import jax
import numpy as np

from jaxrl_bounds.bounds.flow import hosted, traced
from jaxrl_bounds.bounds.flow.network import Layout
from jaxrl_bounds.bounds.flow.rounds import MAX_ROUNDS
from jaxrl_bounds.bounds.flow.solution import Solution
from jaxrl_bounds.bounds.result import Bound, Limits, Outcome
from jaxrl_bounds.bounds.searched import contract, outcome_of, search_in_trace, with_gradient
from jaxrl_bounds.bounds.solved import closed_bound, compact_models, explained, solve_closed
from jaxrl_bounds.mdp import MDP
from jaxrl_bounds.mdp.calls import bare, evaluate
from jaxrl_bounds.numerics.precision import is_traced, known_value, plain_call
from jaxrl_bounds.numerics.status import Status, failed
from jaxrl_bounds.structures import Structure, Unstructured, operations


class Watch(NamedTuple):
    """How a search from the host is kept in check."""

    seconds: float | None
    report: hosted.Report | None


def _hosted(
    mdp: MDP, structure: Structure | None, limits: Limits, watch: Watch
) -> tuple[Bound, tuple[Outcome, Layout, Solution] | None]:
    """For one concrete model: its bound, and what the search found if there was one."""
    deadline = time.monotonic() + (math.inf if watch.seconds is None else watch.seconds)
    solved, known = evaluate(solve_closed, mdp, limits, throw=False), structure or Unstructured()
    if failed(solved.status) or (structure is None and solved.closed.status != Status.UNVISITED_STATES):
        return explained(mdp, solved), None
    contracted = evaluate(contract, mdp, known, solved, throw=False)
    network, rounds = contracted.network, MAX_ROUNDS if limits.solving is None else int(limits.solving)
    network = network._replace(free=network.free & ~failed(contracted.status))
    so_far = [0.0, math.inf]

    def report(lower: float, upper: float) -> None:
        so_far[:] = lower, math.inf if contracted.lingers else upper
        if watch.report is not None:
            watch.report(*so_far)

    with plain_call():
        try:
            found = hosted.solve(network, limits.tolerance, rounds, deadline, report)
        except KeyboardInterrupt as stop:
            stop.add_note("So far, {:.7g} <= K <= {:.7g}".format(*so_far))
            raise
    capped = limits.solving is not None and time.monotonic() < deadline
    outcome = outcome_of(solved, found.bracket, network.scale, contracted.lingers, contracted.status, capped)
    models = compact_models(mdp, known, solved, network.layout(), *found.binding[:2])
    return outcome.reported().replace(confusing=models, weights=found.weights), (outcome, network.layout(), found)


def _whole(mdp: MDP, structure: Structure | None, limits: Limits) -> Bound:
    """As one program, which for a large model with no structure has the closed form alone."""
    pairs = mdp.states * mdp.actions
    if structure is None and pairs > traced.MAX_PAIRS:
        return evaluate(closed_bound, mdp, limits, throw=False)
    operations.check_footprint(work := 16 * pairs * (pairs + mdp.states**2))
    return evaluate(search_in_trace, mdp, structure, limits, throw=False, work=work).reported()


def _each(mdp: MDP, structure: Structure | None, limits: Limits, watch: Watch) -> Bound:
    """A concrete batch. One program serves all its models, and the host takes up those that it leaves open."""
    if structure is not None and mdp.states * mdp.actions <= traced.MAX_PAIRS:
        bound = _whole(mdp, structure, limits)
        pending = ~bound.tight & ~failed(bound.status)
    else:
        bound = evaluate(closed_bound, mdp, limits, throw=False)
        pending = (bound.status == Status.UNVISITED_STATES) | (structure is not None)
    for index in np.flatnonzero(pending):
        own, _ = _hosted(bare(mdp).instance(int(index)), structure, limits, watch)
        own = own if bound.confusing is not None else own.replace(confusing=None, weights=None)
        for whole, part in zip(*map(jax.tree.leaves, (bound, own)), strict=True):
            whole[index] = 0  # the host lists fewer models and nodes
            whole[index, *map(slice, np.shape(part))] = part
    return bound


def separable_bound(mdp: MDP, structure: Structure | None, limits: Limits, watch: Watch) -> Bound:
    """`lower_bound`, with no structure or with one that does not couple pairs."""
    if not is_traced(mdp, structure, limits):
        return (
            _each(mdp, structure, limits, watch) if bare(mdp).batch_shape else _hosted(mdp, structure, limits, watch)[0]
        )
    if (known := known_value((bare(mdp), structure, limits))) is None:
        return _whole(mdp, structure, limits)
    # Under a plain `grad` the values are known.
    if structure is None:
        status = evaluate(closed_bound, known[0], known[2], throw=False).status
        if not np.any(status == Status.UNVISITED_STATES):
            return evaluate(closed_bound, mdp, limits, throw=False)
    if mdp.batch_shape:
        return _whole(mdp, structure, limits)
    bound, found = _hosted(*known, watch)
    if found is None:
        return evaluate(closed_bound, mdp, limits, throw=False)
    traced_bound = evaluate(with_gradient, mdp, structure or Unstructured(), limits, found, throw=False).reported()
    return traced_bound.replace(confusing=bound.confusing, weights=bound.weights)
