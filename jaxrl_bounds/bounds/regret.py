"""The constant K of the regret floor K log T: choosing the method, and reporting its result."""

import dataclasses
import functools
import numbers
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from flax import struct
from jax import lax

from jaxrl_bounds.bounds.coupled import Mode, Problem, solve_coupled
from jaxrl_bounds.bounds.decoupled import decoupled_bound, headroom
from jaxrl_bounds.bounds.result import TIGHT, Bound
from jaxrl_bounds.bounds.simplified import closed_form, shared_rates
from jaxrl_bounds.mdp import MDP
from jaxrl_bounds.mdp.calls import bare, evaluate
from jaxrl_bounds.mdp.reach import every_policy_ends
from jaxrl_bounds.numerics.precision import float64_call, is_traced, known_value
from jaxrl_bounds.numerics.status import InputError, SolverError, Status, failed, first_failure, flag, void_on_failure
from jaxrl_bounds.planning import covers_all_states
from jaxrl_bounds.planning.howard import MAX_ITERATIONS
from jaxrl_bounds.planning.present import solve_for_regret
from jaxrl_bounds.structures import Structure, Unstructured, operations
from jaxrl_bounds.structures.phases import MAX_STEPS

_UNASKED_FOOTPRINT = 2**23  # about 90 pairs. A larger search with flow balance can take minutes, so it is asked for


class _Limits(struct.PyTreeNode):
    tolerance: Any
    planning: Any
    solving: Any


class _Result(struct.PyTreeNode):
    """A bound, and apart from its status, one that leaves its certificates standing."""

    bound: Bound
    status: jax.Array
    shortfall: jax.Array


def _closed(mdp: MDP, limits: _Limits) -> Bound:
    return decoupled_bound(*solve_for_regret(mdp, limits.planning))


def _coupled(mode: Mode, whole: MDP, structure: Structure, limits: _Limits) -> _Result:
    mdp, values, choice, status = solve_for_regret(whole, limits.planning)
    _, bias, gaps = values
    covered = covers_all_states(mdp, gaps == 0)
    needed = ~failed(status) & ~(mode.standby & (covered | every_policy_ends(mdp)))
    room = headroom(*lax.stop_gradient((mdp, bias)), choice)
    problem = Problem(
        structure, mdp, bias, gaps, choice.policy, room, limits.tolerance, limits.solving * needed, needed
    )
    found = solve_coupled(mode, problem)

    # Travel can cost more than the bounds that leave it out.
    crude: tuple[Any, Any] = jnp.inf, jnp.inf
    if not mode.standby:
        crude = shared_rates(structure, mdp, bias, gaps, choice.policy)[1], closed_form(structure, mdp, bias, gaps)
    simplified, closed = (jnp.where(covered, value, jnp.inf) for value in crude)
    upper = jnp.where(found.upper <= simplified, found.upper, simplified)
    if mode.standby or not structure.convex:
        plain = decoupled_bound(mdp, values, choice, status)
        upper = jnp.where(~failed(plain.status) & (plain.upper < upper), plain.upper, upper)
    crossed = flag(upper < found.lower * (1 - 1e-6), Status.ILL_CONDITIONED)
    upper = jnp.where(upper < found.lower, found.lower, upper)
    tight = upper - found.lower <= TIGHT * found.lower
    status = first_failure(status, found.status, crossed)
    bound = Bound(found.lower, found.rates, found.lower, upper, tight, simplified, closed, gaps, status)
    if mode.standby:
        bound = jax.tree.map(lambda searched, exact: jnp.where(needed, searched, exact), bound, plain)
    confusing = found.confusing and dataclasses.replace(found.confusing, mask=found.confusing.mask | whole.mask)
    return _Result(bound.replace(confusing=confusing, weights=found.weights), bound.status, found.shortfall)


_CORES = {mode: functools.partial(_coupled, mode) for mode in (Mode(False, False), Mode(True, False), Mode(True, True))}


@float64_call
@jax.jit
def _reported(result: _Result) -> Bound:
    bound, status = result.bound, first_failure(result.status, result.shortfall)
    value, rates = void_on_failure(status, (bound.value, bound.rates))
    return bound.replace(value=value, rates=rates, tight=bound.tight & ~failed(status), status=status)


def _search(mode: Mode, mdp: MDP, structure: Structure, limits: _Limits) -> Bound:
    operations.check_footprint(work := operations.search_footprint(structure, mdp, mode.touring))
    return _reported(evaluate(_CORES[mode], mdp, structure, limits, throw=False, work=work))


def _unstructured(mdp: MDP, limits: _Limits) -> Bound:
    """The closed form, and the search for those models that need it."""

    def searchable() -> bool:
        return operations.search_footprint(Unstructured(), mdp, True) <= _UNASKED_FOOTPRINT

    def search(models: MDP) -> Bound:
        return _search(Mode(touring=True, standby=True), models, Unstructured(), limits)

    if known_value((mdp, limits)) is None:
        return search(mdp) if searchable() else evaluate(_closed, mdp, limits, throw=False)
    bound = evaluate(_closed, mdp, limits, throw=False)
    unvisited: Any = known_value(bound.status) == Status.UNVISITED_STATES
    if not np.any(unvisited) or not searchable():
        return bound
    if is_traced(bound) or not mdp.batch_shape:
        return search(mdp)
    for whole, part in zip(*map(jax.tree.leaves, (bound, search(bare(mdp).instance(unvisited)))), strict=True):
        whole[unvisited] = part
    return bound


def _structured(mdp: MDP, structure: Structure, limits: _Limits) -> Bound:
    """Allowing for travel makes the search larger, so it is left out where it is known not to matter."""
    if (known := known_value((bare(mdp), limits.planning))) is None:
        touring = operations.search_footprint(structure, mdp, True) <= operations.MAX_FOOTPRINT
    else:
        operations.check_footprint(operations.search_footprint(structure, mdp, False))
        touring = bool(np.any(evaluate(_coverage, *known, throw=False).status == Status.UNVISITED_STATES))
    bound = _search(Mode(touring, standby=False), mdp, structure, limits)
    assert bound.confusing is not None
    return bound.replace(confusing=dataclasses.replace(bound.confusing, description=mdp.description))


def _coverage(mdp: MDP, max_iterations: jax.Array) -> operations.Value:
    mdp, (_, _, gaps), _, _ = solve_for_regret(mdp, max_iterations)
    return operations.Value((), flag(~covers_all_states(mdp, gaps == 0), Status.UNVISITED_STATES))


def lower_bound(
    mdp: MDP,
    structure: Structure | None = None,
    *,
    tolerance: float = 1e-6,
    max_iterations: int | None = None,
    throw: bool = True,
) -> Bound:
    """K = min sum of rate times gap, such that sum of rate times KL >= 1 for every confusing model in the structure.

    No uniformly good learner that knows the structure, the sizes, the mask, the reward model and the range has
    liminf regret / log T below K. Where the optimal policy leaves states unvisited, the rates must also balance
    the flows between them. States that nothing reaches from the start are treated as absent: their gaps are inf.

    Args:
        mdp: a model or a batch.
        structure: what else the learner knows; see `jaxrl_bounds.structures`.
        tolerance: the relative width of the bracket to aim for. One wider than 1e-3 is not `tight`, and is a failure
            if it is also wider than this.
        max_iterations: a cap on the solver's steps (300), and without a structure on the planner's too (100,000).
        throw: raise on failure. Otherwise, and under a trace, a failure gives its status and NaN. If only the
            bracket is too wide, `lower` and `upper` still hold.

    >>> bandit = MDP.from_arrays([[[1.0], [1.0]]], [[0.0, 0.5]], "gaussian")
    >>> round(float(lower_bound(bandit).value), 6)
    4.0

    Reference: Burnetas and Katehakis (1997); Ok, Proutiere and Tranos (2018), Theorem 1; Boone and Maillard (2025).
    """
    if not is_traced(tolerance) and not (isinstance(tolerance, numbers.Real) and 1e-9 <= float(tolerance) < 1):
        raise InputError(f"the tolerance must be at least 1e-9 and below 1, not {tolerance!r}")
    planning = MAX_ITERATIONS if max_iterations is None or structure is not None else max_iterations
    limits = _Limits(tolerance, planning, MAX_STEPS if max_iterations is None else max_iterations)
    if structure is None:
        bound = _unstructured(mdp, limits)
    else:
        bound = _structured(mdp, structure := operations.fitted(structure, mdp), limits)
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
