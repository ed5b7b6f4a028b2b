"""A model made ready for simulation: solved once, with its sampling tables."""

import jax
import jax.numpy as jnp
import numpy as np
from flax import struct
from jaxtyping import Array, Float, Int, UInt

from jaxrl_bounds.mdp import MDP, Counts, Spec, Transition
from jaxrl_bounds.mdp.calls import prepared
from jaxrl_bounds.mdp.reach import without_absent
from jaxrl_bounds.mdp.rewards import range_status, reward_outcomes, reward_spread
from jaxrl_bounds.numerics.alias import alias_draw, alias_rows, column_bits, tail_thresholds, thresholds_passed
from jaxrl_bounds.numerics.indexing import entry, joined
from jaxrl_bounds.numerics.status import failed, first_failure
from jaxrl_bounds.numerics.variates import stream_normal
from jaxrl_bounds.planning.present import solve_for_regret

# A word times this is the reward's coin. The two form a lattice that is even down to 2^-32 in each, as in a
# congruential generator with this multiplier (Steele and Vigna 2022).
_COIN = np.uint64(0xD1342543DE82EF95)
_LARGE_SPAN = 10  # of the bias, in spreads of the mean rewards
_EARLY = 8  # in the times that such rewards take to make up the span


class World(struct.PyTreeNode):
    """The engine's view of one model. Learners get the spec alone."""

    mdp: MDP
    spec: Spec
    gain: Float[Array, ""]
    gaps: Float[Array, "S A"]  # 0 where unavailable, and in absent states
    bias: Float[Array, " S"]  # less its mean at the start, where it counts in `regret`; otherwise 0
    # Each pair's alias row, then each pair's reward thresholds. One array keeps the inner loop's state small.
    table: UInt[Array, " entries"]
    status: Int[Array, ""]

    def regret(self, counts: Counts) -> jax.Array:
        """An estimate of the expected regret, time * gain - the mean of the rewards, from one run.

        Visits times gaps misses it by the change of bias from the start, which is added where it can be large. Until
        a run is long enough to pay off such a change, the sum of gain - mean reward has the same mean, and less noise.
        """
        by_gaps = (counts.visits * self.gaps).sum() + entry(self.bias, counts.state)
        early = counts.time * reward_spread(without_absent(self.mdp, self.spec.present)) < _EARLY * jnp.ptp(self.bias)
        return jnp.where(early, (counts.visits * (self.gain - self.mdp.rewards)).sum(), by_gaps)

    def next_state(self, pair: jax.Array, word: jax.Array) -> jax.Array:
        """Where a pair leads. All three are uint64."""
        return alias_draw(self.table, pair, word, column_bits(self.spec.states))

    def reward_passes(self, pair: jax.Array, word: jax.Array) -> jax.Array:
        """1 for each of the reward values that the same word's draw passes."""
        outcomes, first = self.spec.reward_values.size, padded_pairs(self.spec) << column_bits(self.spec.states)
        return thresholds_passed(self.table, np.uint64(first) + pair * np.uint64(outcomes - 1), word * _COIN, outcomes)

    def counted(
        self,
        counts: Counts,
        played: jax.Array,
        moves: jax.Array,
        tallies: jax.Array,
        state: jax.Array,
        noise: jax.Array,
    ) -> Counts:
        """The counts after a stretch with these further plays and tallies. `moves` are the new totals."""
        tallies += counts.reward_tallies
        if self.spec.reward_values.size:
            sums = (tallies * self.spec.reward_values).sum(-1)
        else:
            sums = counts.reward_sums + played * self.mdp.rewards
        if self.spec.reward_model == "gaussian":  # a sum of Gaussians is drawn in one go
            sums += jnp.sqrt(played * self.spec.reward_variance) * stream_normal(noise, played.shape)
        return Counts(counts.visits + played, moves, sums, tallies, counts.time + played.sum(), state)

    def step(self, state: jax.Array, action: jax.Array, word: jax.Array) -> Transition:
        """As `mdp.step`, in a time that does not grow with the model."""
        spec, action = self.spec, jnp.asarray(action, jnp.int64)
        pair = (state * spec.actions + jnp.clip(action, 0, spec.actions - 1)).astype(jnp.uint64)
        if spec.reward_values.size:
            reward = entry(spec.reward_values, self.reward_passes(pair, word).sum())
        else:
            reward = entry(self.mdp.rewards.ravel(), pair)
        if spec.reward_model == "gaussian":
            reward += jnp.sqrt(spec.reward_variance) * stream_normal(word, ())
        allowed = (action >= 0) & (action < spec.actions) & entry(spec.mask.ravel(), pair)
        following = self.next_state(pair, word).astype(jnp.int64)
        return Transition(state, action, jnp.where(allowed, reward, jnp.nan), following)

    def sweep(self, words: UInt[Array, "S A"]) -> tuple[Float[Array, "S A"], Int[Array, "S A"]]:
        """A reward and a next state for every pair, as `step` gives them from the same words."""
        spec, flat = self.spec, words.ravel()
        outcomes, first = spec.reward_values.size, padded_pairs(spec) << column_bits(spec.states)
        rewards = self.mdp.rewards.ravel() if not outcomes else jnp.full(flat.shape, spec.reward_values[0])
        for passed in range(1, outcomes):
            thresholds = self.table[first + passed - 1 :: outcomes - 1][: flat.size]
            rewards = jnp.where(flat * _COIN >> np.uint64(1) < thresholds, spec.reward_values[passed], rewards)
        if spec.reward_model == "gaussian":
            rewards += jnp.sqrt(spec.reward_variance) * jax.vmap(lambda word: stream_normal(word, ()))(flat)
        following = jax.vmap(self.next_state)(jnp.arange(flat.size, dtype=jnp.uint64), flat)
        return rewards.reshape(words.shape), following.astype(jnp.int64).reshape(words.shape)


def padded_pairs(spec: Spec) -> int:
    """Pairs are padded to a power of two, so that a bit mask replaces the bounds checks."""
    return 1 << column_bits(spec.mask.size)


def build_world(mdp: MDP, solved: bool = True) -> World:
    """Check, solve and tabulate one model. Where regret is not wanted, it need not be `solved`, nor have one gain."""
    mdp, status = prepared(mdp)
    spec, gains, bias, gaps = Spec.of(mdp), jnp.zeros(1), jnp.zeros(mdp.states), jnp.zeros(mdp.mask.shape)
    if solved:
        reached, (gains, bias, gaps), _, defined = solve_for_regret(mdp)
        status = first_failure(status, defined)
        large = jnp.ptp(bias) > _LARGE_SPAN * reward_spread(reached)
        bias = jnp.where(large, bias - mdp.start @ bias, 0.0)
    status = first_failure(status, range_status(mdp))
    pairs, probabilities = mdp.mask.size, reward_outcomes(mdp)[1]
    parts = [alias_rows(mdp.transitions.reshape(pairs, -1)), tail_thresholds(probabilities).reshape(pairs, -1)]
    table = joined(*((part, padded_pairs(spec) * part.shape[1]) for part in parts))
    return World(mdp, spec, gains[0], jnp.where(spec.present_mask, gaps, 0.0), bias, table, status * failed(status))
