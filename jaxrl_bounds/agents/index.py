"""What index policies share: the estimate's exact bias at every step, and a proof that a choice still stands.

The bias follows the counts by pivots. Indices cost far more, so each state keeps its last choice, with the lead that it
had. No index moves against another by more than the span of the bias's change, so while the lead covers that, the
choice is repeated. The actions are those of solving everything afresh at every step.
"""

from typing import ClassVar, NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int

from jaxrl_bounds.agents.base import Stepwise
from jaxrl_bounds.agents.units import unit_means, unit_rewards
from jaxrl_bounds.mdp import Counts, Spec, Transition
from jaxrl_bounds.numerics import Status, elementary, when
from jaxrl_bounds.numerics.indexing import entry, increment, one_hot, put
from jaxrl_bounds.numerics.status import flag
from jaxrl_bounds.planning import Basis, Table

_MOST_GROWTH = 0.25


class View(NamedTuple):
    """The estimate, seen from the present state. Rewards lie in [0, 1]."""

    visits: Float[Array, " A"]
    rows: Float[Array, "A S"]
    rewards: Float[Array, " A"]
    reward_laws: Float[Array, "A K"]  # K is 0 for known rewards
    reward_values: Float[Array, " K"]
    available: Bool[Array, " A"]
    trusted: Bool[Array, " A"]  # played often enough for the planner
    bias: Float[Array, " S"]
    values: Float[Array, " A"]  # reward + row . bias; -inf if unavailable
    log_time: Float[Array, ""]
    tolerance: Float[Array, ""]  # smaller differences of value are ties

    def first_best(self, scores: jax.Array, among: jax.Array, tolerance: jax.Array | float = 1e-9) -> jax.Array:
        """The lowest action with the greatest score."""
        scores = jnp.where(among, scores, -jnp.inf)
        return jnp.argmax(among & (scores >= scores.max() - tolerance))


class Verdict(NamedTuple):
    """An action, and how long it would stay the choice if only it were played in this state.

    It stays while, against every rival, the fall of its value plus fade * growth is below the lead. The growth is the
    share by which the time or its count has grown, whichever is more.
    """

    action: Int[Array, ""]
    leads: Float[Array, " A"]
    fades: Float[Array, " A"]


class _Standing(NamedTuple):
    """A state's last choice."""

    action: jax.Array
    bias: jax.Array
    limits: jax.Array  # the least value under that bias, and the greatest time and count, at which it stands


class _Memory(NamedTuple):
    spec: Spec
    table: Table  # its mask holds the trusted actions
    visits: Float[Array, "S A"]
    tallies: Float[Array, "S A K"]
    time: Float[Array, ""]  # the number of the coming step, from 1
    basis: Basis
    standing: _Standing
    status: Int[Array, ""]


def log_squared(count: jax.Array) -> jax.Array:
    """log^2 of a count, and 0 for none."""
    return elementary.log(jnp.maximum(count, 1.0)) ** 2


class IndexPolicy(Stepwise):
    """A subclass has the settings `prior` and `max_iterations`, and states its rule in `choose`."""

    reward_models: ClassVar[tuple[str, ...]] = ("known",)
    assumes_ergodic: ClassVar[bool] = True

    def choose(self, view: View) -> Verdict:
        """The paper's rule."""
        raise NotImplementedError

    def pseudo_visits(self, states: jax.Array) -> jax.Array | float:
        """The weight of the uniform row that each estimate starts from."""
        return self.prior * states

    def trust_level(self, visits: jax.Array) -> jax.Array:
        """The visits that one of a state's actions needs for the planner to use it."""
        return jnp.minimum(log_squared(visits.sum()), visits.max())

    def may_force(self, visits: jax.Array, best: jax.Array) -> jax.Array | bool:
        """Whether a rule besides the indices could decide, given the planner's action in the state."""
        return False

    def init(self, spec: Spec) -> _Memory:
        states, zeros = spec.states, jnp.zeros(spec.mask.shape)
        totals, values = zeros + self.pseudo_visits(spec.present_states), unit_rewards(spec, spec.reward_values)
        means = values.mean() if values.size else unit_means(spec, Counts.zeros(spec))
        table = Table(totals[..., None] / spec.present_states * spec.present, means * totals, totals, spec.mask)
        tallies = jnp.repeat(totals[..., None] / max(values.size, 1), values.size, -1)
        standing = _Standing(jnp.zeros(states, jnp.int64), jnp.zeros((states, states)), jnp.zeros((states, 3)))
        return _Memory(spec, table, zeros, tallies, jnp.float64(1), Basis.start(states), standing, jnp.int32(0))

    def act(self, memory: _Memory, state: jax.Array, key: jax.Array) -> tuple[_Memory, jax.Array]:
        basis, solved = memory.basis.optimised(memory.table, self.max_iterations)
        memory = memory._replace(basis=basis, status=flag(~solved, Status.ITERATION_CAP))
        last, visits = jax.tree.map(lambda x: entry(x, state), memory.standing), entry(memory.visits, state)
        row, reward = memory.table.pair(state, last.action)
        value = reward + row @ last.bias - jnp.ptp(basis.bias - last.bias)
        stands = (
            (value > last.limits[0]) & (memory.time <= last.limits[1]) & (entry(visits, last.action) <= last.limits[2])
        )
        stands &= ~jnp.asarray(self.may_force(visits, entry(basis.policy, state)))
        last = when(~stands, lambda: self._decide(memory, state), last)
        standing = jax.tree.map(lambda all_, one: put(all_, state, one), memory.standing, last)
        return memory._replace(standing=standing), last.action

    def _decide(self, memory: _Memory, state: jax.Array) -> _Standing:
        spec, bias = memory.spec, memory.basis.bias
        hoped = jnp.where(spec.present, bias, bias.min())  # no index counts on getting to an absent state
        weights, earnings, totals, trusted = (entry(x, state) for x in memory.table)
        rows, rewards, available = weights / totals[:, None], earnings / totals, entry(spec.mask, state)
        view = View(
            visits=entry(memory.visits, state),
            rows=rows,
            rewards=rewards,
            reward_laws=entry(memory.tallies, state) / totals[:, None],
            reward_values=unit_rewards(spec, spec.reward_values),
            available=available,
            trusted=trusted,
            bias=hoped,
            values=jnp.where(available, rewards + rows @ bias, -jnp.inf),
            log_time=elementary.log(memory.time),
            tolerance=10 * memory.basis.tolerance,
        )
        action, leads, fades = self.choose(view)
        # Half of each lead is kept for the values to move, and half for the time and the count to grow.
        rivals = available & ~one_hot(action, spec.actions)
        halves = jnp.where(rivals, jnp.nan_to_num(leads, nan=0.0) / 2 - view.tolerance, jnp.inf)
        growth = jnp.where(rivals & (fades > 0), halves / fades, _MOST_GROWTH).min()
        growth = 1 + jnp.where(halves.min() > 0, jnp.minimum(growth, _MOST_GROWTH), -1)
        limits = entry(view.values, action) - halves.min(), memory.time * growth, entry(view.visits, action) * growth
        return _Standing(action, bias, jnp.stack(limits))

    def update(self, memory: _Memory, transition: Transition) -> _Memory:
        spec, table, basis, tallies = memory.spec, memory.table, memory.basis, memory.tallies
        state, action = pair = transition.state, transition.action
        reward = transition.reward if spec.known_rewards is None else entry(entry(spec.known_rewards, state), action)
        if spec.reward_values.size:
            tallies = increment(tallies, (*pair, jnp.argmin(jnp.abs(spec.reward_values - reward))), 1)
        visits = increment(memory.visits, pair, 1)
        here = entry(visits, state)
        trusted = entry(spec.mask, state) & (here >= self.trust_level(here))
        best = entry(basis.policy, state)
        surprising = (action != best) | (trusted != entry(table.mask, state)).any()
        table = Table(
            increment(table.weights, (*pair, transition.next_state), 1),
            increment(table.earnings, pair, unit_rewards(spec, reward)),
            increment(table.totals, pair, 1),
            put(table.mask, state, trusted),
        )
        basis = basis.pivoted(table, state, best)._replace(slack=jnp.where(surprising, -1.0, basis.slack))
        # A choice stands only while no other action is played.
        kept = entry(memory.standing.limits, state) * (action == entry(memory.standing.action, state))
        standing = memory.standing._replace(limits=put(memory.standing.limits, state, kept))
        return _Memory(spec, table, visits, tallies, memory.time + 1, basis, standing, memory.status)


def divergence_leads(view: View, surpluses: jax.Array, slopes: jax.Array, beyond: jax.Array) -> tuple[jax.Array, ...]:
    """Leads and fades, where visits * Kinf exceeds a logarithm by `surpluses`.

    Kinf is convex in its target, so it stays above its tangent. Where it is infinite, the target is `beyond` reach.
    """
    finite, rates = jnp.isfinite(surpluses), 1 / (view.visits * slopes)
    return jnp.where(finite, jnp.where(slopes > 0, surpluses * rates, 0.0), beyond), jnp.where(finite, rates, 0.0)
