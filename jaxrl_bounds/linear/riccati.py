"""The optimal control of a known linear system at quadratic cost."""

from typing import Any

import jax
import jax.numpy as jnp
from flax import struct
from jax import lax

from jaxrl_bounds.linear import dense
from jaxrl_bounds.linear.calls import Task, evaluate
from jaxrl_bounds.linear.system import System, complete, is_definite, joint_cost, rules
from jaxrl_bounds.numerics.derivatives import implicit
from jaxrl_bounds.numerics.lanes import when
from jaxrl_bounds.numerics.status import InputError, Status, first_failure, flag

_DOUBLINGS = 40  # enough for a closed loop whose slowest mode has modulus 1 - 1e-10
_NEWTON_STEPS = 100
_TOLERANCE = 1e-7
_ROUNDING = 1e-13  # what is left of a sum that should be 0, as a share of its terms


@struct.dataclass
class Regulator:
    """The stabilising solution of the discrete algebraic Riccati equation."""

    cost_to_go: Any  # P: the bias of a state x is x'Px
    gain: Any  # the optimal input is gain @ x
    average_cost: Any  # the noise variance times the trace of P
    status: Any


def input_weight(system: System, cost_to_go: jax.Array) -> jax.Array:
    """R + B'PB: an input that is d away from the best one costs d' (this) d more."""
    return system.input_cost + system.inputs.T @ cost_to_go @ system.inputs


def best_gain(system: System, cost_to_go: jax.Array) -> jax.Array:
    """The feedback that is greedy for a cost to go."""
    coupling = system.inputs.T @ cost_to_go @ system.dynamics + system.cross_cost.T
    return -dense.solve(input_weight(system, cost_to_go), coupling, False)


def _has_one_gain(system: System, cost_to_go: jax.Array, margin: jax.Array) -> jax.Array:
    """Whether R + B'PB is definite, by more than this share of its terms."""
    inputs, sizes = jnp.abs(system.inputs), jnp.abs(cost_to_go) + jnp.abs(system.state_cost)
    terms = system.input_cost + inputs.T @ sizes @ inputs
    return is_definite(jnp, input_weight(system, cost_to_go) - margin * jnp.eye(len(terms)) * terms)


def doubled(system: System) -> tuple[jax.Array, jax.Array]:
    """The cost to go by doubling the horizon, and whether the closed loop decays.

    The state's cost is raised a little, so that no mode is free and any system that can be stabilised is.
    The horizon ends with a cost on every state, and inputs are measured from those that are greedy for it. That
    removes the cross term, and the matrix to invert is R + B'(that cost)B, so R may be singular.
    """
    identity = jnp.eye(len(system.dynamics))
    own = jnp.abs(system.state_cost).max()
    final = own * identity
    gain = best_gain(system, final)
    reach = system.inputs @ dense.solve(input_weight(system, final), system.inputs.T, False)
    raised = jnp.where(own > 0, 1e-9 * own, 1 / (1e-9 + jnp.abs(reach).max()))
    cost = _excess(system, gain, final) + raised * identity

    def double(carry: tuple[jax.Array, ...]) -> tuple[jax.Array, ...]:
        power, reach, cost, rounds = carry
        damped, spread = jnp.hsplit(dense.solve(identity + reach @ cost, jnp.hstack([power, reach])), 2)
        reach, cost = reach + power @ spread @ power.T, cost + power.T @ cost @ damped
        return power @ damped, dense.symmetric(reach), dense.symmetric(cost), rounds + 1

    def unfinished(carry: tuple[jax.Array, ...]) -> jax.Array:
        return (jnp.vdot(carry[0], carry[0]) > 1e-24) & (carry[3] < _DOUBLINGS)

    start: tuple[jax.Array, ...] = system.dynamics + system.inputs @ gain, reach, cost, jnp.int64(0)
    power, _, cost, _ = lax.while_loop(unfinished, double, start)
    return final + cost, (jnp.vdot(power, power) <= 1e-24) & (jnp.vdot(cost, cost) < jnp.inf)


def _summed(loop: jax.Array, cost: jax.Array) -> tuple[jax.Array, jax.Array]:
    """The sum of (loop^k)' cost loop^k over all k, and whether the powers vanish."""

    def double(carry: tuple[jax.Array, jax.Array], _: None) -> tuple[tuple[jax.Array, jax.Array], None]:
        power, total = carry
        lasting = ~(jnp.vdot(power, power) <= 1e-100)
        return when(lasting, lambda: (power @ power, total + power.T @ total @ power), carry), None

    power, total = lax.scan(double, (loop, cost), length=_DOUBLINGS)[0]
    return dense.symmetric(total), jnp.vdot(power, power) <= 1e-24


def _excess(system: System, gain: jax.Array, cost_to_go: jax.Array) -> jax.Array:
    """By how much one step under a gain, and then a cost to go, exceeds that cost to go."""
    loop, played = system.dynamics + system.inputs @ gain, jnp.vstack([jnp.eye(len(cost_to_go)), gain])
    return played.T @ joint_cost(jnp, system) @ played + loop.T @ cost_to_go @ loop - cost_to_go


def _first_gain(system: System) -> tuple[jax.Array, jax.Array]:
    """Some stabilising gain, and whether one was found. Costs of like sizes make that as easy as it can be."""
    states, width = system.inputs.shape
    reach = (system.inputs**2).sum(0)
    prices = jnp.eye(width) * jnp.where(reach > 0, reach, 1.0)
    even = system.replace(state_cost=jnp.eye(states), input_cost=prices, cross_cost=jnp.zeros((states, width)))
    cost_to_go, found = doubled(even)
    free = (system.state_cost == 0).all() & _summed(system.dynamics, system.state_cost)[1]  # then P is exactly 0
    return jnp.where(free, 0.0, best_gain(even, cost_to_go)), found


def _solve(system: System) -> tuple[jax.Array, jax.Array]:
    """Newton's method, which is policy iteration. Its last steps measure what rounding leaves."""

    def improve(carry: tuple[jax.Array, ...]) -> tuple[jax.Array, ...]:
        cost_to_go, gain, _, small, rounds = carry
        step, stable = _summed(system.dynamics + system.inputs @ gain, _excess(system, gain, cost_to_go))
        settled = (jnp.abs(step) <= _TOLERANCE * jnp.abs(cost_to_go).max() + floor).all()
        cost_to_go += jnp.where(stable, step, 0.0)
        return cost_to_go, best_gain(system, cost_to_go), stable, jnp.where(settled, small + 1, 0), rounds + 1

    def unfinished(carry: tuple[jax.Array, ...]) -> jax.Array:
        return carry[2] & (carry[3] < 4) & (carry[4] < _NEWTON_STEPS)

    floor, zero = _ROUNDING * jnp.abs(system.state_cost).max(), jnp.int64(0)  # a cross term can cancel Q
    start: tuple[jax.Array, ...] = 0 * system.state_cost, *_first_gain(system), zero, zero
    cost_to_go, _, stable, small, rounds = lax.while_loop(unfinished, improve, start)
    unresolved = ~stable | (small < 4)
    # On the way to a singular R + B'PB, the method may break down before it gets there.
    unique = _has_one_gain(system, cost_to_go, jnp.where(unresolved, _TOLERANCE, _ROUNDING))
    return cost_to_go, first_failure(
        flag(~stable & (rounds <= 1), Status.NOT_STABILISABLE),
        flag(~unique, Status.NOT_UNIQUE),
        flag(unresolved, Status.ILL_CONDITIONED),
    )


def _tangent(system: System, change: System, solved: tuple[jax.Array, jax.Array]) -> jax.Array:
    """The gain is optimal, so it may be held fixed."""
    gain = best_gain(system, solved[0])
    excess = jax.jvp(lambda moved: _excess(moved, gain, solved[0]), (system,), (change,))[1]
    return _summed(system.dynamics + system.inputs @ gain, excess)[0]


def _core(system: System) -> Regulator:
    cost_to_go, status = implicit(_solve, _tangent)(system)
    average = system.noise_variance * jnp.vdot(cost_to_go, jnp.eye(len(cost_to_go)))
    return Regulator(cost_to_go, best_gain(system, cost_to_go), average, status)


_UNRESOLVED = (
    "no stabilising solution of the Riccati equation can be resolved in float64: a mode of modulus 1 has no cost "
    "in Q, or can be kept up at no cost, or the system is nearly impossible to stabilise"
)
_NO_ONE_GAIN = (
    "the optimal gain is not unique in float64: some combination of inputs costs nothing, at once or later, so "
    "R + B'PB is singular. Remove a redundant input, or give it a cost in R"
)
_CAUSES = (Status.ILL_CONDITIONED, _UNRESOLVED), (Status.NOT_UNIQUE, _NO_ONE_GAIN)
_TASK = Task(_core, lambda xp, system: rules(xp, system, costs=True), _CAUSES)


def solve_riccati(system: Any, *matrices: Any, throw: bool = True) -> Regulator:
    """Solve P = Q + A'PA - (A'PB + N) (R + B'PB)^-1 (B'PA + N'), for a step that costs x'Qx + u'Ru + 2 x'Nu.

    Args:
        system: a `System`, or the matrix A.
        matrices: after A, the matrix B and optionally Q, R and N. R may be singular if R + B'PB is not.
        throw: if false, a failure gives its status and NaN, as it does under a trace.

    Returns:
        The solution P under which the state stays stable, its gain, and the least average cost.

    >>> solve_riccati(1.0, 1.0).cost_to_go.round(6)
    array([[1.618034]])
    """
    names = "inputs", "state_cost", "input_cost", "cross_cost"
    if len(matrices) > len(names) or (matrices and isinstance(system, System)):
        raise InputError("solve_riccati takes a System alone, or the matrices A, B, Q, R and N in that order")
    whole = complete(System(system, **dict(zip(names, matrices, strict=False))) if matrices else system)
    if not whole.inputs.shape[-1]:
        raise InputError("control needs inputs: give B")
    return evaluate(_TASK, whole, throw=throw)
