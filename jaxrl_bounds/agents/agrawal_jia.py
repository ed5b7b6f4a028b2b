"""Optimistic posterior sampling."""

from typing import ClassVar, NamedTuple

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Bool, Float, Int

from jaxrl_bounds.agents.base import Episodic, Plan, doubling_quotas, setting
from jaxrl_bounds.agents.units import unit_means
from jaxrl_bounds.mdp import Counts, Spec
from jaxrl_bounds.numerics import Status, dirichlet, failed, streams, when
from jaxrl_bounds.numerics.indexing import descending, entry, one_hot, put
from jaxrl_bounds.numerics.status import first_failure, flag
from jaxrl_bounds.numerics.variates import drawn_outcomes, variety_tails
from jaxrl_bounds.planning import policy_iteration
from jaxrl_bounds.planning.howard import expected

_BATCH = 8  # Dirichlet rows drawn at a time
_MAX_ROUNDS = 1000
_GAIN_WEIGHT = 1e6  # where gains differ between states, they count before the bias
Carry = tuple[jax.Array, ...]


class _Memory(NamedTuple):
    spec: Spec
    values: Float[Array, " S"]  # the last episode's, to start from
    variety: Float[Array, " S"]  # the chance that psi uniform draws hit more than so many states


class _Round(NamedTuple):
    rows: Float[Array, "S A S"]
    values: Float[Array, " S"]
    policy: Int[Array, " S"]
    status: Int[Array, ""]
    changed: Bool[Array, ""]
    rounds: Int[Array, ""]


class AgrawalJia(Episodic):
    """Draw many rows for each pair, and plan as if the best could be chosen. Rewards must be known.

    A pair gets psi = ceil(samples_scale S log(S A / delta)) rows. With at least eta = sqrt(T S / A) + 12 omega S^power
    visits they are Dirichlet((counts + omega) / kappa). With fewer, each is a lower confidence limit with the rest of
    its mass on a random state. An episode ends when a count has doubled.

    Args:
        delta: the paper's rho.
        samples_scale, omega_scale, kappa_scale: the constants that the paper leaves open, of psi and of
            omega and kappa, which are multiples of log(T / delta).
        power: 2 in the first version of the paper, and 4 in the corrected one.
        threshold_scale: multiplies eta.
        max_iterations: a cap on planning.

    Reference: Agrawal and Jia (2017).
    """

    delta: float = setting(0.1, above=0, below=1)
    samples_scale: float = setting(1.0, above=0)
    omega_scale: float = setting(1.0, above=0)
    kappa_scale: float = setting(1.0, above=0)
    power: float = setting(2.0, least=0)
    threshold_scale: float = setting(1.0, least=0)
    max_iterations: int = setting(100_000, least=1)

    reward_models: ClassVar[tuple[str, ...]] = ("known",)
    stops_after_quota: ClassVar[bool] = True

    def _samples(self, spec: Spec) -> jax.Array:
        level = jnp.log(spec.present_states * spec.actions / self.delta)
        return jnp.ceil(self.samples_scale * spec.present_states * level).astype(jnp.int64)

    def init(self, spec: Spec) -> _Memory:
        return _Memory(spec, jnp.zeros(spec.states), variety_tails(self._samples(spec), spec.present))

    def plan(self, memory: _Memory, counts: Counts, key: jax.Array) -> tuple[_Memory, Plan]:
        """Policy iteration over the draws. They are drawn again from their keys in each round, never stored."""
        spec, states = memory.spec, memory.spec.states
        horizon, size = spec.horizon_at(counts.time), spec.present_states
        omega, kappa = (scale * jnp.log(horizon / self.delta) for scale in (self.omega_scale, self.kappa_scale))
        enough = jnp.sqrt(horizon * size / spec.actions) + 12 * omega * size**self.power
        familiar = spec.mask & (counts.visits >= self.threshold_scale * enough)
        for_states, for_rows = streams.words(streams.origin(key), (2,))

        share = 1 / jnp.maximum(counts.visits, 1)[..., None]
        means, level = counts.transitions * share, 3 * jnp.log(4 * size) * share
        lows = jnp.maximum(means - jnp.sqrt(means * level) - level, 0)
        missing = 1 - expected(lows, jnp.ones(states))[..., None]
        offered = drawn_outcomes(for_states, memory.variety, spec.present, (spec.mask.size,))

        def best_rows(values: jax.Array) -> jax.Array:
            def redraw(carry: Carry) -> Carry:
                rows, left = carry
                pair = jnp.argmax(left)
                weights = (entry(counts.transitions.reshape(-1, states), pair) + omega * spec.present) / kappa
                row = _best_draw(streams.word(streams.advance(for_rows, pair)), weights, values, self._samples(spec))
                return put(rows, pair, row), left & ~one_hot(pair, left.size)

            rows = lows + missing * one_hot(_best_offer(offered, values).reshape(spec.mask.shape), states)
            start: Carry = rows.reshape(-1, states), familiar.ravel()
            return lax.while_loop(lambda carry: carry[1].any(), redraw, start)[0].reshape(rows.shape)

        def improve(last: _Round) -> _Round:
            rows = best_rows(last.values)
            rise = expected(rows, last.values) - expected(last.rows, last.values)
            better = (rise > 1e-10 * (1 + jnp.ptp(last.values))) | (last.rounds == 0)
            rows = jnp.where(better[..., None], rows, last.rows)

            def solve() -> tuple[jax.Array, jax.Array, jax.Array]:
                (gains, bias, _), choice = policy_iteration(rows, rewards, spec.mask, self.max_iterations)
                return bias - bias[0] + _GAIN_WEIGHT * (gains - gains[0]), choice.policy, choice.policy_status

            changed = (better & spec.mask).any()
            values, policy, status = when(changed, solve, (last.values, last.policy, last.status))
            return _Round(rows, values, policy, status, changed, last.rounds + 1)

        rewards = unit_means(spec, counts)
        first = _Round(lows, memory.values, jnp.zeros(states, jnp.int64), jnp.int32(0), jnp.bool_(True), jnp.int64(0))
        last = lax.while_loop(lambda c: c.changed & ~failed(c.status) & (c.rounds < _MAX_ROUNDS), improve, first)
        status = first_failure(last.status, flag(last.changed, Status.ITERATION_CAP))
        return memory._replace(values=last.values), Plan(last.policy, doubling_quotas(counts), status=status)


def _best_offer(offered: Bool[Array, "S pairs"], values: jax.Array) -> jax.Array:
    """The best state that each pair was offered. Most were offered the best of all."""
    order = descending(values)

    def look(carry: Carry) -> Carry:
        place, found = carry
        state = entry(order, place)
        return place + 1, jnp.where((found < 0) & entry(offered, state), state, found)

    start: Carry = jnp.int64(0), jnp.full(offered.shape[1], -1, jnp.int64)
    return lax.while_loop(lambda carry: (carry[0] < values.size) & (carry[1].min() < 0), look, start)[1]


def _best_draw(position: jax.Array, weights: jax.Array, values: jax.Array, samples: jax.Array) -> jax.Array:
    """Of so many Dirichlet rows, the one with the greatest mean value."""

    def draw(batch: jax.Array, best: Carry) -> Carry:
        rows = dirichlet(streams.key_at(streams.advance(position, batch)), jnp.tile(weights, (_BATCH, 1)))
        means = jnp.where(batch * _BATCH + jnp.arange(_BATCH) < samples, rows @ values, -jnp.inf)
        return jnp.where(means.max() > best[1], entry(rows, jnp.argmax(means)), best[0]), jnp.fmax(means.max(), best[1])

    return lax.fori_loop(0, -(-samples // _BATCH), draw, (weights, jnp.float64(-jnp.inf)))[0]
