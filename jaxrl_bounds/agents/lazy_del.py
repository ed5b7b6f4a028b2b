"""Directed Exploration Learning, in a lazy form that works at finite horizons."""

import functools
from collections.abc import Mapping
from typing import ClassVar

import jax
import jax.numpy as jnp
from flax import struct
from jaxtyping import Array, Float, Int

from jaxrl_bounds.agents.base import NO_LIMIT, Episodic, Plan, setting
from jaxrl_bounds.agents.kl_ucrl import ACCURACY
from jaxrl_bounds.agents.structured import Structured
from jaxrl_bounds.agents.units import unit_means, unit_rewards
from jaxrl_bounds.bounds import Itinerary, Tracker, exploration_rates, shared_rates
from jaxrl_bounds.bounds.lifting import separable_rates
from jaxrl_bounds.mdp import MDP, Counts, Spec
from jaxrl_bounds.numerics import KLBall, failed, max_kl, when
from jaxrl_bounds.numerics.indexing import chosen, one_hot
from jaxrl_bounds.planning import covers_all_states, extended_value_iteration
from jaxrl_bounds.planning.present import solve_present

_FIRST_STEPS = 100  # for each pair. An earlier estimate mostly leaves states unvisited for want of data


class _Memory(struct.PyTreeNode):
    spec: Spec
    best: Int[Array, " S"]  # the action to exploit
    goals: Float[Array, "S A"]  # the counts to reach before the next solve
    next_solve: Int[Array, ""]  # the earliest time for it
    status: Int[Array, ""]
    tracker: Tracker | None
    itinerary: Itinerary | None


def estimation_floor(state_visits: jax.Array) -> jax.Array:
    """log N(x) / (1 + log log N(x)): the visits that every action gets, so that all estimates converge."""
    level = jnp.log(jnp.maximum(state_visits, 1))
    return level / (1 + jnp.log(jnp.maximum(level, 1)))


class DEL(Structured, Episodic):
    """Visit each pair as often as the estimated model's lower bound demands, and otherwise exploit.

    A pair's target is rate (1 + margin) log t, capped at a share of the count of its state's best action. Where the
    estimate's optimal policy leaves states unvisited, the targets are the cheapest further visits that balance their
    flows and rule out the confusing models, and the learner travels to the pairs that are behind (`Itinerary`). It is
    optimistic over KL sets instead for the first 100 steps a pair, until every pair is tried and the estimate is
    communicating, and on models of more than 100 states or 600 pairs. This form has no proof; `PublishedDEL` is the
    paper's.

    With a structure, the estimate is its most likely model, and only its models are confusing. A solve that fails
    falls back on the rates without the structure. While travelling, it uses the structure's known entries alone.

    Args:
        structure: what is known of the model; see `jaxrl_bounds.structures`.
        margin: the paper's gamma.
        growth: the share by which a count may grow before the estimate is solved again.
        max_iterations: a cap on planning.
        simplified: use the constraints of K_lip or K_un, with no projection. They are cheaper, and ask for more.
        cap: that share. At 1, the noise in the best action's estimate makes a pair with a tiny gap overshoot.

    Reference: Ok, Proutiere and Tranos (2018); Boone and Maillard (2025) for the flows.
    """

    margin: float = setting(0.1, least=0)
    growth: float = setting(0.25, above=0)
    max_iterations: int = setting(10_000_000, least=1)
    simplified: bool = struct.field(pytree_node=False, default=False)
    cap: float = setting(0.25, above=0)

    plans_seldom: ClassVar[bool] = True
    revisions: ClassVar[Mapping[str, str]] = {
        "0.7.0": "DEL travels to the pairs that are behind where its estimate leaves states unvisited"
    }

    def init(self, spec: Spec) -> _Memory:
        best, goals = jnp.zeros(spec.states, jnp.int64), jnp.zeros(spec.mask.shape)
        tracker = self.new_tracker(spec, self.known_structure().couples_pairs and not self.simplified)
        return _Memory(spec, best, goals, jnp.int64(0), jnp.int32(0), tracker, Itinerary.start(*spec.mask.shape))

    def plan(self, memory: _Memory, counts: Counts, key: jax.Array) -> tuple[_Memory, Plan]:
        due = counts.time >= memory.next_solve
        memory = when(due, lambda: self._solve(memory, counts), memory)
        visits = counts.visits.astype(jnp.float64)
        owed = memory.goals - visits
        explore = (owed > 0).any(-1)
        policy = jnp.where(explore, jnp.argmin(jnp.where(owed > 0, visits, jnp.inf), -1), memory.best)
        quotas = jnp.where(explore[:, None], owed, jnp.where(due, jnp.maximum(self.growth * visits, 1), NO_LIMIT))
        if memory.itinerary is not None:
            itinerary, policy, quotas = memory.itinerary.followed(
                lambda: self.informed_estimate(memory.spec, counts).transitions, counts.state, owed, policy, quotas
            )
            memory = memory.replace(itinerary=itinerary)
        steps = jnp.where(due, NO_LIMIT, memory.next_solve - counts.time)
        return memory, Plan(policy, quotas, steps, memory.status)

    def _solve(self, memory: _Memory, counts: Counts) -> _Memory:
        structure, model = self.known_structure(), self.informed_estimate(memory.spec, counts)
        spec, visits = memory.spec.replace(present=model.mask.any(-1)), counts.visits.astype(jnp.float64)
        level = (1 + self.margin) * jnp.log(counts.time + 2.0)
        values, choice = solve_present(model, self.max_iterations)
        _, bias, gaps = values
        # Ties in an estimate mostly mean that no reward has been found yet, so they do not count as cover.
        covered = covers_all_states(model, one_hot(choice.policy, spec.actions)) | failed(choice.policy_status)

        def directed() -> tuple[jax.Array, jax.Array, Tracker | None]:
            policy, tracker = choice.policy, memory.tracker
            if self.simplified:
                targets = visits + level * shared_rates(structure, model, bias, gaps, policy, visits / level)[0]
            elif self.structure is not None and tracker is None:
                targets = level * separable_rates(model, bias, gaps, structure.known(model))
            else:
                targets = level * exploration_rates(model, bias, gaps, choice.tolerance)
            targets = jnp.where(gaps == 0, jnp.inf, targets)
            if tracker is not None:
                tracker = tracker.updated(structure, model, visits, level)
                policy = jnp.where(tracker.found, tracker.policy, policy)
                targets = jnp.where(tracker.found, visits + tracker.owed, targets)
            targets = jnp.fmin(targets, self._caps(visits, policy))
            return policy, jnp.where(one_hot(policy, spec.actions), 0.0, targets), tracker

        policy, targets, tracker = when(covered, directed, (choice.policy, jnp.zeros_like(visits), memory.tracker))
        itinerary, hopeful = memory.itinerary, ~covered
        if itinerary is not None:
            ready = ~covered & (counts.time >= _FIRST_STEPS * model.mask.sum()) & ((visits > 0) | ~model.mask).all()
            travels = when(ready, lambda: covers_all_states(model, model.mask), ready)
            caps, known = self._caps(visits, choice.policy), structure.known(model)
            itinerary = itinerary.updated(travels, model, values, choice.policy, visits, level, caps, known)
            hopeful &= ~travels
        best, status = when(
            hopeful, lambda: self._optimistic(spec, counts, model, level), (policy, choice.policy_status)
        )
        targets = jnp.maximum(targets, jnp.maximum(estimation_floor(visits.sum(-1, keepdims=True)), 1))
        goals = spec.mask * jnp.minimum(targets, visits + jnp.maximum(self.growth * visits, 1))
        if itinerary is not None:
            goals = jnp.maximum(goals, itinerary.goals)
        # A solve costs a few times S^2 A steps, so waiting that long bounds the share of time spent on solving.
        wait = jnp.minimum(self.growth / 2 * counts.time, spec.present_states**2 * spec.actions).astype(jnp.int64)
        best = jnp.where(spec.present, best, jnp.argmax(spec.mask, -1))
        return _Memory(memory.spec, best, goals, counts.time + wait, status, tracker, itinerary)

    def _caps(self, visits: jax.Array, policy: jax.Array) -> jax.Array:
        """They rise in steps. A cap that crept up with every visit would end an episode every time."""
        step = jnp.log1p(self.growth)
        return jnp.exp(step * jnp.floor(jnp.log(self.cap * chosen(visits, policy)[:, None]) / step))

    def _optimistic(self, spec: Spec, counts: Counts, model: MDP, level: jax.Array) -> tuple[jax.Array, jax.Array]:
        totals = jnp.maximum(counts.visits, 1)
        radius = jnp.where(counts.visits > 0, level / totals, jnp.inf)
        rewards = unit_means(spec, counts)
        if spec.reward_model == "gaussian":
            rewards += jnp.sqrt(level / (2 * totals))
        elif spec.reward_model != "known":
            values = unit_rewards(spec, spec.reward_values)
            rewards = max_kl(counts.reward_tallies / totals[..., None], values, radius)
        tolerance = 1 / jnp.sqrt(counts.time + 1.0)
        optimism = extended_value_iteration(
            rewards,
            functools.partial(KLBall(model.transitions, radius).nearly_best, accuracy=ACCURACY * tolerance),
            spec.mask,
            tolerance,
            self.max_iterations,
            damping=0.9,
            notes=jnp.zeros(spec.mask.shape),
            present=spec.present,
        )
        return optimism.policy, optimism.status
