"""The best split of samples among pairs, when each of a few groups of pairs has needs of its own.

    minimise over shares w, which sum to 1:   the sum over groups of  max over the group's pairs of  need / w

With a simulator that has a closed form. Along one trajectory the shares must also balance the flows between states.
Then w = spare + the sum of level times need, and the objective is the sum of weight / level: a convex program with
linear constraints, for a primal-dual interior-point method.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Bool, Float

from jaxrl_bounds.numerics.derivatives import implicit, unknown_tangent
from jaxrl_bounds.numerics.indexing import entry, one_hot
from jaxrl_bounds.numerics.lanes import in_turn
from jaxrl_bounds.planning.chains import stationary_law
from jaxrl_bounds.planning.howard import expected

Needs = Float[Array, "groups S A"]  # a pair is in one group at most
_MAX_STEPS = 200
_REFINEMENTS = 3  # of a step, as an explicit inverse leaves a large residual
_ACCURACY = 1e-8  # any finer, and rounding spoils the derivative of the shares


class Allocation(NamedTuple):
    """Shares, and a bracket on the least objective."""

    shares: Float[Array, "S A"]
    value: Float[Array, ""]  # that of these shares
    least: Float[Array, ""]  # no shares do better


def objective(needs: Needs, shares: Float[Array, "S A"]) -> jax.Array:
    """The objective at any shares."""
    return jnp.where(needs > 0, needs / shares, 0.0).max((1, 2)).sum()


def _roots(totals: jax.Array) -> jax.Array:
    return jnp.where(totals > 0, jnp.sqrt(jnp.where(totals > 0, totals, 1.0)), 0.0)


def free_allocation(needs: Needs) -> Allocation:
    """With a simulator: each group gets the root of its total need."""
    roots = _roots(needs.sum((1, 2)))
    shares = (needs / jnp.where(roots > 0, roots, 1.0)[:, None, None]).sum(0) / roots.sum()
    return Allocation(shares, roots.sum() ** 2, roots.sum() ** 2)


class _Problem(NamedTuple):
    transitions: Float[Array, "S A S"]
    mask: Bool[Array, "S A"]
    needs: Needs

    def first(self) -> Bool[Array, " S"]:
        """The first state that has an action."""
        return one_hot(jnp.argmax(self.mask.any(-1)), len(self.mask))

    def program(self) -> tuple[jax.Array, jax.Array, jax.Array]:
        """The constraints on (spare, levels), the map from those to shares, and the levels' weights.

        The flows sum to 0, so the first state's row is used to make the shares sum to 1.
        """
        states, actions = self.mask.shape
        flows = (self.transitions - jnp.eye(states)[:, None]).reshape(-1, states).T
        rows = jnp.where(self.first()[:, None], 1.0, flows) * self.mask.ravel()
        totals = self.needs.sum((1, 2))
        patterns = self.needs.reshape(-1, states * actions) / totals[:, None]
        return jnp.concatenate([rows, rows @ patterns.T], 1), patterns, totals / lax.stop_gradient(totals.sum())


class _Point(NamedTuple):
    amounts: jax.Array  # each pair's spare share, then each group's level
    prices: jax.Array  # of the amounts: the constraints' columns times the potentials
    potentials: jax.Array
    inverse: jax.Array  # of the last normal matrix


class _Search(NamedTuple):
    now: _Point
    best: _Point  # near the end, rounding can spoil a step
    flaw: jax.Array  # how far the best is from meeting the conditions; a NaN ends the search
    steps: jax.Array


def _inverse(matrix: jax.Array) -> jax.Array:
    """Of a positive definite matrix, by Gauss-Jordan elimination. A direction that rounding has lost is dropped."""
    order = jnp.arange(len(matrix))
    diagonal = jnp.where(order == order[:, None], matrix, 0.0).sum(0)

    def eliminate(index: jax.Array, table: jax.Array) -> jax.Array:
        here, row = order == index, entry(table, index)
        scale = jnp.where(entry(row, index) > 1e-15 * entry(diagonal, index), 1 / entry(row, index), 0.0)
        swept = jnp.where(here, -1.0, row)
        return jnp.where(here | here[:, None], 0.0, table) - swept[:, None] * (swept * scale)

    return -lax.fori_loop(0, len(matrix), eliminate, matrix)


def _newton(matrix: jax.Array, now: _Point, give: jax.Array, pull: jax.Array, miss: jax.Array) -> tuple[jax.Array, ...]:
    """The step in which amounts move by pull - give times the prices' move, and the constraints make up `miss`."""
    amounts, potentials = pull, jnp.zeros_like(miss)
    for _ in range(_REFINEMENTS):
        correction = now.inverse @ (matrix @ amounts - miss)
        amounts, potentials = amounts - give * (correction @ matrix), potentials + correction
    return amounts, potentials @ matrix, potentials


def _give(now: _Point, pairs: int) -> jax.Array:
    """A spare share times its price goes to 0, and a level squared times its price to its weight."""
    return now.amounts / (now.prices * jnp.where(jnp.arange(now.amounts.size) < pairs, 1, 2))


def _interior_point(problem: _Problem) -> _Point:
    matrix, _, weights = problem.program()
    pairs, first = problem.mask.size, 1.0 * problem.first()
    live = jnp.concatenate([problem.mask.ravel(), jnp.ones(weights.shape, bool)])

    def slack(now: _Point) -> jax.Array:
        return (now.amounts * now.prices * live)[:pairs].sum()

    def reach(values: jax.Array, moves: jax.Array) -> jax.Array:
        return 1 / jnp.maximum((-moves / values).max() / 0.95, 1)

    def improve(search: _Search) -> _Search:
        now = search.now
        give, levels, miss = _give(now, pairs), now.amounts[pairs:], first - matrix @ now.amounts
        now = now._replace(inverse=_inverse((matrix * give) @ matrix.T))
        value = (weights / levels).sum()
        imbalances = jnp.abs(levels**2 * now.prices[pairs:] / weights - 1)
        missed = (jnp.abs(miss) / jnp.maximum(jnp.abs(matrix) @ now.amounts, 1e-300)).max()
        # The barrier must not vanish before the constraints and the levels' own conditions are met. A level counts
        # by its part of the objective: a slight one moves with the barrier, so the two would chase each other.
        error = jnp.maximum((imbalances * weights / levels).max() / value, missed)
        barrier = jnp.maximum(0.1 * slack(now), value * jnp.maximum(0.1 * jnp.minimum(error, 1) ** 2, _ACCURACY / 2))
        targets = jnp.concatenate([jnp.full(pairs, barrier / problem.mask.sum()), weights / levels])
        pull = give * (targets / now.amounts - now.prices) * live
        amounts, prices, potentials = _newton(matrix, now, give, pull, miss)
        size = jnp.minimum(reach(now.amounts, amounts), reach(now.prices, prices))
        moved = now.amounts + size * amounts, now.prices + size * prices, now.potentials + size * potentials
        flaw = jnp.maximum(slack(now) / value, jnp.maximum(imbalances.max(), missed) / 10)
        best = jax.tree.map(lambda new, old: jnp.where(flaw < search.flaw, new, old), now, search.best)
        return _Search(_Point(*moved, now.inverse), best, jnp.minimum(flaw, search.flaw), search.steps + 1)

    amounts = jnp.concatenate([jnp.full(pairs, 0.5 / problem.mask.sum()), jnp.sqrt(weights) / 2])
    start = _Point(amounts, jnp.ones_like(amounts), first, jnp.zeros((len(matrix),) * 2))
    search = _Search(start, start, jnp.float64(jnp.inf), jnp.int64(0))
    return lax.while_loop(lambda search: (search.flaw > _ACCURACY) & (search.steps < _MAX_STEPS), improve, search).best


def _shares(problem: _Problem, amounts: jax.Array) -> jax.Array:
    spare, levels = amounts[: problem.mask.size], amounts[problem.mask.size :]
    return jnp.where(problem.mask, (spare + levels @ problem.program()[1]).reshape(problem.mask.shape), 0.0)


def _certified(problem: _Problem) -> tuple[Allocation, _Point]:
    """Both ends of the bracket are computed afresh, so they hold whether or not the method converged."""
    point = _interior_point(problem)
    shares = _shares(problem, point.amounts)
    policy = shares / jnp.where(problem.mask.any(-1), shares.sum(-1), 1.0)[:, None]
    shares = stationary_law((policy[..., None] * problem.transitions).sum(1), shares.sum(-1))[:, None] * policy
    shares /= shares.sum()

    # Under balanced shares, any potential's mean drift is 0. So these costs have the mean `floor`.
    potentials = jnp.where(problem.first(), 0.0, point.potentials)
    drift = (problem.transitions * (potentials - potentials[:, None, None])).sum(-1)
    floor = -jnp.where(problem.mask, drift, 0.0).min()
    rounding = 1e-15 * expected(problem.transitions, jnp.abs(potentials)).max()
    floor = jnp.maximum(floor + rounding, point.potentials @ problem.first())
    least = free_allocation(problem.needs * (1 + drift / floor)).value
    return Allocation(shares, objective(problem.needs, shares), least), point


def _tangent(problem: _Problem, change: _Problem, solution: tuple[Allocation, _Point]) -> Allocation:
    """The value by the envelope theorem, and the shares by a Newton step of the conditions at the solution."""
    (_, value, _), point = solution
    pairs, levels = problem.mask.size, point.amounts[problem.mask.size :]
    (matrix, _, weights), (d_matrix, _, d_weights) = jax.jvp(_Problem.program, (problem,), (change,))
    d_miss, d_prices, give = -d_matrix @ point.amounts, point.potentials @ d_matrix, _give(point, pairs)
    d_value = ((d_weights / levels).sum() - point.potentials @ d_miss) * value / (weights / levels).sum()
    pull = give * (jnp.pad(d_weights / levels**2, (pairs, 0)) - d_prices)
    d_shares = jax.jvp(_shares, (problem, point.amounts), (change, _newton(matrix, point, give, pull, d_miss)[0]))[1]
    # With as many pairs free of charge as there are states, the shares are not unique.
    free = problem.mask.ravel() & (point.prices[:pairs] < 1e-5 * point.potentials @ problem.first())
    return Allocation(
        d_shares + unknown_tangent(d_shares, d_value, free.sum() >= problem.mask.any(-1).sum(), None), d_value, d_value
    )


def balanced_allocation(transitions: Float[Array, "S A S"], mask: Bool[Array, "S A"], needs: Needs) -> Allocation:
    """Along one trajectory of a model whose states with an action communicate. Every group must have some need."""
    return implicit(in_turn(_certified), _tangent)(_Problem(transitions, mask, needs))[0]
