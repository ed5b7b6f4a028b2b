"""The constant K of the regret floor K log T: choosing the method, and reporting its result."""

import dataclasses
import functools
import math
import numbers

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from jaxrl_bounds.bounds.coupled import Problem, solve_coupled
from jaxrl_bounds.bounds.decoupled import decoupled_bound, headroom
from jaxrl_bounds.bounds.flow.hosted import Report
from jaxrl_bounds.bounds.result import TIGHT, Bound, Limits, Outcome
from jaxrl_bounds.bounds.separable import Watch, separable_bound
from jaxrl_bounds.bounds.simplified import closed_form, shared_rates
from jaxrl_bounds.mdp import MDP
from jaxrl_bounds.mdp.calls import bare, evaluate
from jaxrl_bounds.numerics.precision import is_traced, known_value
from jaxrl_bounds.numerics.status import InputError, SolverError, Status, failed, first_failure, flag
from jaxrl_bounds.planning import covers_all_states
from jaxrl_bounds.planning.howard import MAX_ITERATIONS
from jaxrl_bounds.planning.present import solve_for_regret
from jaxrl_bounds.structures import Structure, Unstructured, operations
from jaxrl_bounds.structures.phases import MAX_STEPS


def _coupled(touring: bool, whole: MDP, structure: Structure, limits: Limits) -> Outcome:
    mdp, values, choice, status = solve_for_regret(whole, limits.planning)
    _, bias, gaps = values
    covered, room = covers_all_states(mdp, gaps == 0), headroom(*lax.stop_gradient((mdp, bias)), choice)
    tolerance, steps = jnp.asarray(limits.tolerance), jnp.asarray(limits.solving) * ~failed(status)
    found = solve_coupled(touring, Problem(structure, mdp, bias, gaps, choice.policy, room, tolerance, steps))

    # Travel can cost more than the bounds that leave it out.
    crude = shared_rates(structure, mdp, bias, gaps, choice.policy)[1], closed_form(structure, mdp, bias, gaps)
    simplified, closed = (jnp.where(covered, value, jnp.inf) for value in crude)
    upper = jnp.where(found.upper <= simplified, found.upper, simplified)
    if not structure.convex:
        plain, _ = decoupled_bound(mdp, values, choice, status)
        upper = jnp.where(~failed(plain.status) & (plain.upper < upper), plain.upper, upper)
    crossed = flag(upper < found.lower * (1 - 1e-6), Status.ILL_CONDITIONED)
    upper = jnp.where(upper < found.lower, found.lower, upper)
    tight = upper - found.lower <= TIGHT * found.lower
    status = first_failure(status, found.status, crossed)
    bound = Bound(
        found.lower, found.rates, found.lower, upper, tight, ~failed(status), simplified, closed, gaps, status
    )
    confusing = dataclasses.replace(found.confusing, mask=found.confusing.mask | whole.mask)
    return Outcome(bound.replace(confusing=confusing, weights=found.weights), status, found.shortfall)


_CORES = {touring: functools.partial(_coupled, touring) for touring in (False, True)}


def _coupled_bound(mdp: MDP, structure: Structure, limits: Limits) -> Bound:
    """Allowing for travel makes the search larger, so it is left out where it is known not to matter."""
    if (known := known_value((bare(mdp), limits.planning))) is None:
        touring = operations.search_footprint(structure, mdp, True) <= operations.MAX_FOOTPRINT
    else:
        operations.check_footprint(operations.search_footprint(structure, mdp, False))
        touring = bool(np.any(evaluate(_coverage, *known, throw=False).status == Status.UNVISITED_STATES))
    operations.check_footprint(work := operations.search_footprint(structure, mdp, touring))
    tolerance = 1e-6 if limits.tolerance is None else limits.tolerance
    limits = Limits(tolerance, limits.planning, MAX_STEPS if limits.solving is None else limits.solving)
    bound = evaluate(_CORES[touring], mdp, structure, limits, throw=False, work=work).reported()
    assert isinstance(bound.confusing, MDP)
    return bound.replace(confusing=dataclasses.replace(bound.confusing, description=mdp.description))


def _coverage(mdp: MDP, max_iterations: jax.Array) -> operations.Value:
    mdp, (_, _, gaps), _, _ = solve_for_regret(mdp, max_iterations)
    return operations.Value((), flag(~covers_all_states(mdp, gaps == 0), Status.UNVISITED_STATES))


def _between(least: float, value: object, above: float) -> bool:
    return isinstance(value, numbers.Real) and least <= float(value) < above


def lower_bound(
    mdp: MDP,
    structure: Structure | None = None,
    *,
    tolerance: float | None = None,
    max_iterations: int | None = None,
    time_limit: float | None = None,
    progress: Report | None = None,
    throw: bool = True,
) -> Bound:
    """K = min sum of rate times gap, such that sum of rate times KL >= 1 for every confusing model in the structure.

    No uniformly good learner that knows the structure, the sizes, the mask, the reward model and the range has
    liminf regret / log T below K. Where the optimal policy leaves states unvisited, the rates must also balance
    the flows between them. States that nothing reaches from the start are treated as absent: their gaps are inf.

    Args:
        mdp: a model or a batch.
        structure: what else the learner knows; see `jaxrl_bounds.structures`.
        tolerance: the relative width of the bracket to aim for: by default 1e-6, or 8e-4 where flows must balance.
            One wider than 1e-3 is not `tight`. In a structure that couples pairs, it is then a failure if it is also
            wider than this.
        max_iterations: a cap on the solver's steps (300) or the search's rounds (200), and without a structure on the
            planner's steps too (100,000).
        time_limit: the seconds after which the search for each model ends, and gives the bracket so far. It is for
            plain calls, with no structure or with known entries only.
        progress: a function that such a search calls with its floor and its ceiling so far.
        throw: raise on failure. Otherwise, and under a trace, a failure gives its status and NaN. If only the
            bracket is too wide, `lower` and `upper` still hold.

    Returns:
        A `Bound`, with `lower` <= K <= `upper`. Its `value` is K if `tight`, and otherwise the floor.

    >>> bandit = MDP.from_arrays([[[1.0], [1.0]]], [[0.0, 0.5]], "gaussian")
    >>> round(float(lower_bound(bandit).value), 6)
    4.0

    Reference: Burnetas and Katehakis (1997); Ok, Proutiere and Tranos (2018), Theorem 1; Boone and Maillard (2025).
    """
    if not (tolerance is None or is_traced(tolerance) or _between(1e-9, tolerance, 1)):
        raise InputError(f"the tolerance must be at least 1e-9 and below 1, not {tolerance!r}")
    if not (time_limit is None or _between(0, time_limit, math.inf)):
        raise InputError(f"the time limit must be a finite number of seconds, at least 0, not {time_limit!r}")
    planning = MAX_ITERATIONS if max_iterations is None or structure is not None else max_iterations
    limits = Limits(tolerance, planning, max_iterations)
    structure = None if structure is None else operations.fitted(structure, mdp)
    if structure is None or not structure.couples_pairs:
        bound = separable_bound(mdp, structure, limits, Watch(time_limit, progress))
    elif time_limit is None:
        bound = _coupled_bound(mdp, structure, limits)
    else:
        raise InputError(
            "the search in a structure that couples pairs cannot stop at a time limit: give max_iterations "
            "(--max-iterations) instead"
        )
    if throw and not is_traced(bound):
        raise_with_bracket(bound, structure, mdp)
    return bound


def raise_with_bracket(bound: Bound, structure: Structure | None, mdp: MDP) -> None:
    """Raise for a failed bound, with the cause and with whatever certificates still hold."""
    try:
        operations.raise_with_cause(bound.status, operations.as_arrays(structure or Unstructured()), mdp)
    except SolverError as error:
        first = np.argmax(failed(bound.status))
        lower, upper = np.ravel(bound.lower)[first], np.ravel(bound.upper)[first]
        if np.isnan(lower):
            raise
        cause = f"{error.status.advice}. So far, {lower:.7g} <= K <= {upper:.7g}"
        raise SolverError(error.status, error.place, cause) from None
