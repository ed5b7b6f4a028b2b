"""UCRL3."""

import functools
import math
from typing import ClassVar, NamedTuple

import jax
import jax.numpy as jnp
from flax import struct
from jax import lax
from jaxtyping import Array, Float, Int

from jaxrl_bounds.agents.base import setting
from jaxrl_bounds.agents.optimistic import Optimistic, OptimisticMemory, sample_sizes
from jaxrl_bounds.agents.units import unit_variances
from jaxrl_bounds.mdp import Counts, Spec
from jaxrl_bounds.numerics import Box
from jaxrl_bounds.numerics.indexing import chosen, descending, entry, one_hot
from jaxrl_bounds.numerics.intervals import bernstein_top, sub_gaussian_top
from jaxrl_bounds.planning import Optimism

_PEELING = 1.12
Carry = tuple[jax.Array, ...]


class _Intervals(NamedTuple):
    """With the next state first and the state last, so that renewing one action of each state vectorises."""

    visits: Int[Array, "A S"]  # at which they were found
    lows: Float[Array, "S A S"]
    widths: Float[Array, "S A S"]


class UCRL3(Optimistic):
    """Optimism over time-uniform intervals, on a small support (Bourel, Maillard and Talebi 2020).

    An entry must meet both a Bernstein and a sub-Gaussian inequality. The planner lets a row use the states that it
    has reached, the best state, and as many of the next best as leave out less than a threshold of value.

    Args:
        delta, radius_scale, max_iterations: as in `Optimistic`.
        support_threshold: the paper's gamma, the factor of that threshold. 0 allows every state.
        support_sweeps: the supports can cycle, so after this many sweeps for each state, all states are allowed.
        narrow_rewards: take the less of a reward's two radii, as the authors' code does. The paper has the greater.
        repeat_chance: if all n moves of a pair led to one state, its probability is taken to be at least this^(1/n).
            The authors' code has 0.5, which the paper does not: it lowers the regret, and voids the guarantee.
    """

    support_threshold: float = setting(10.0, least=0)
    support_sweeps: int = setting(20, least=0)
    narrow_rewards: bool = struct.field(pytree_node=False, default=False)
    repeat_chance: float = setting(0.0, least=0, below=1)

    damping: ClassVar[float] = 0.9

    def _levels(self, spec: Spec, visits: jax.Array) -> tuple[jax.Array, jax.Array]:
        """beta_n and l_n / n. One sample or none gives an interval that holds everything."""
        n = jnp.maximum(visits, 2).astype(jnp.float64)
        surprise = jnp.log((3 + 3 * spec.present_states) * spec.present_states * spec.actions / self.delta)
        width = jnp.sqrt((1 + 1 / n) * (jnp.log1p(n) + 2 * surprise) / n)
        level = _PEELING * (jnp.log(jnp.log(n) * jnp.log(_PEELING * n) / math.log(_PEELING) ** 2) + surprise) / n
        scale = self.radius_scale
        return jnp.where(visits > 1, scale * width, 1e6), jnp.where(visits > 1, scale**2 * level, 1e6)

    def reward_radius(self, spec: Spec, counts: Counts) -> jax.Array:
        width, level = self._levels(spec, counts.visits)
        bernstein = jnp.sqrt(2 * unit_variances(spec, counts) * level) + 7 / 3 * level
        return (jnp.minimum if self.narrow_rewards else jnp.maximum)(width / 2, bernstein)

    def _ends(self, spec: Spec, visits: jax.Array, moves: jax.Array) -> jax.Array:
        """Both ends of some rows' intervals. The lower end of p mirrors the upper end of 1 - p."""
        width, level = (x[..., None] for x in self._levels(spec, visits))
        rows = moves / jnp.maximum(visits, 1)[..., None]
        means, mirrored = jnp.stack([1 - rows, rows]), jnp.array([True, False]).reshape(2, *[1] * rows.ndim)
        tops = sub_gaussian_top(means, width, bernstein_top(means, level), mirrored)
        least = jnp.where(visits > 0, self.repeat_chance ** (1 / visits), 0.0)[..., None] * (moves == visits[..., None])
        return jnp.where(mirrored, jnp.maximum(1 - tops, least), tops)

    def row_sets(self, spec: Spec, counts: Counts) -> Box:
        return Box.between(*self._ends(spec, counts.visits, counts.transitions))

    def init(self, spec: Spec) -> OptimisticMemory:
        zeros = jnp.zeros((spec.states, spec.actions, spec.states))
        return super().init(spec)._replace(notes=_Intervals(zeros[0].astype(jnp.int64), zeros, zeros + 1))

    def solve(self, memory: OptimisticMemory, counts: Counts) -> tuple[OptimisticMemory, Optimism]:
        spec, visits = memory.spec, counts.visits.T

        def renew(old: _Intervals) -> _Intervals:
            """One row of each state, which is all that an episode changes."""
            actions = jnp.argmax(old.visits != visits, 0)
            lows, highs = self._ends(spec, chosen(counts.visits, actions), chosen(counts.transitions, actions))
            new = _Intervals(visits, lows.T[:, None], (highs - lows).T[:, None])
            return jax.tree.map(functools.partial(jnp.where, one_hot(actions, spec.actions).T), new, old)

        intervals = lax.while_loop(lambda old: (old.visits != visits).any(), renew, memory.notes)
        lows, widths, moves = (x.reshape(spec.states, -1) for x in (*intervals[1:], counts.transitions.T))
        ones, reached = jnp.ones(spec.states), jnp.where(moves > 0, 1.0, 0.0)
        box = Box(lows, widths, 1 - ones @ lows)
        threshold = self.support_threshold * (ones @ reached) / sample_sizes(counts).max() ** (2 / 3)

        def best_next(values: jax.Array, sweeps: jax.Array) -> tuple[jax.Array, jax.Array]:
            patient = sweeps < self.support_sweeps * spec.present_states
            return _best_on_support(box, reached, threshold * patient, values).reshape(visits.shape).T, sweeps + 1

        return memory._replace(notes=intervals), self.iterate(memory, counts, best_next, jnp.int64(0))


def _best_on_support(box: Box, reached: jax.Array, threshold: jax.Array, values: jax.Array) -> jax.Array:
    """The greatest mean on the reached states and the best few, which are as few as the paper's test allows."""
    heights, order = values - values.min(), descending(values)
    limit = threshold * heights.max()

    def attempt(few: jax.Array) -> tuple[jax.Array, jax.Array]:
        """Fill the support and, apart from it, the other states: `Box.best` twice, in one pass."""

        def fill(carry: Carry) -> Carry:
            place, spare, kept, unspent, left_out = carry
            state = entry(order, place)
            width, height = entry(box.widths, state), entry(heights, state)
            inside = jnp.where(place < few, width, width * entry(reached, state))
            given, other = jnp.minimum(spare, inside), jnp.minimum(unspent, width - inside)
            return place + 1, spare - given, kept + given * height, unspent - other, left_out + other * height

        start: Carry = jnp.int64(0), box.spare, heights @ box.lows, jnp.ones_like(limit), jnp.zeros_like(limit)
        _, _, kept, _, left_out = lax.while_loop(lambda carry: carry[0] < values.size - 1, fill, start)
        return kept, left_out < jnp.minimum(limit, kept)

    def bisect(carry: Carry) -> Carry:
        """Too few at `low`, and enough at `high`."""
        low, high, mean = carry
        middle = (low + high) // 2
        kept, enough = attempt(middle)
        enough &= middle > low
        return jnp.where(enough, low, middle), jnp.where(enough, middle, high), jnp.where(enough, kept, mean)

    whole = box.best(heights, order)
    least, enough = attempt(jnp.ones_like(threshold, jnp.int64))
    open_ = ~enough & (least < whole - 1e-12) & (limit > 0)
    high = jnp.where(open_, values.size, 1)
    start: Carry = jnp.ones_like(high), high, jnp.where(enough, least, whole)
    return values.min() + lax.while_loop(lambda c: (c[1] - c[0] > 1).any(), bisect, start)[2]
