"""Two built-in learners, written as a user would, from public names alone. TSDE is the manual's example."""

import functools
import re
from pathlib import Path
from typing import NamedTuple

import jax
import jax.numpy as jnp

import jaxrl_bounds as jb

PAGE = Path(__file__).parents[2] / "docs/own-learner.md"


def manuals_tsde():
    names = {"__name__": __name__}
    exec(re.search(r"```python\n(.*?)```", PAGE.read_text(), re.DOTALL)[1], names)
    return names["MyTSDE"]()


class Schedule(NamedTuple):
    best: jax.Array
    goals: jax.Array
    due: jax.Array
    status: jax.Array
    itinerary: jb.bounds.Itinerary


class MyDEL(jb.agents.Episodic):
    """Lazy DEL with no structure, for Bernoulli rewards in [0, 1] and at most 100 states."""

    margin: float = jb.agents.setting(0.1, least=0)
    growth: float = jb.agents.setting(0.25, above=0)

    def init(self, spec):
        best, goals = jnp.zeros(spec.states, int), jnp.zeros(spec.mask.shape)
        return spec, Schedule(best, goals, jnp.int64(0), jnp.int32(0), jb.bounds.Itinerary.start(*goals.shape))

    def plan(self, memory, counts, key):
        spec, old = memory
        due = counts.time >= old.due
        new = jb.numerics.when(due, lambda: self.schedule(spec, counts, old.itinerary), old)
        owed = new.goals - counts.visits
        behind = (owed > 0).any(-1)
        policy = jnp.where(behind, jnp.where(owed > 0, counts.visits, jnp.inf).argmin(-1), new.best)
        quotas = jnp.where(behind[:, None], owed, jnp.where(due, self.allowance(counts), jnp.inf))
        itinerary, policy, quotas = new.itinerary.followed(
            lambda: counts.empirical_model(spec).transitions, counts.state, owed, policy, quotas
        )
        plan = jb.agents.Plan(policy, quotas, jnp.where(due, jnp.inf, new.due - counts.time), new.status)
        return (spec, new._replace(itinerary=itinerary)), plan

    def allowance(self, counts):
        return jnp.maximum(self.growth * counts.visits, 1)

    def schedule(self, spec, counts, itinerary):
        model, level = counts.empirical_model(spec), (1 + self.margin) * jnp.log(counts.time + 2.0)
        values, choice = jb.planning.policy_iteration(model.transitions, model.rewards, spec.mask)
        is_best = jax.nn.one_hot(choice.policy, spec.actions, dtype=bool)
        covered = jb.planning.covers_all_states(model, is_best)
        informed = (counts.time >= 100 * spec.mask.sum()) & (counts.visits > 0).all()
        travels = ~covered & informed & jb.planning.covers_all_states(model, spec.mask)
        step = jnp.log1p(self.growth)
        caps = jnp.exp(step * jnp.floor(jnp.log((counts.visits * is_best).sum(-1, keepdims=True) / 4) / step))
        itinerary = itinerary.updated(travels, model, values, choice.policy, 1.0 * counts.visits, level, caps)

        def demanded():
            rates = jb.bounds.exploration_rates(model, values.bias, values.gaps, choice.tolerance)
            return jnp.fmin(jnp.where(values.gaps == 0, jnp.inf, level * rates), caps) * ~is_best

        def hopeful():
            radius = level / counts.visits
            rewards = jb.numerics.max_kl(jnp.stack([1 - model.rewards, model.rewards], -1), jnp.arange(2.0), radius)
            ball, tolerance = jb.numerics.KLBall(model.transitions, radius), (counts.time + 1.0) ** -0.5
            best = functools.partial(ball.nearly_best, accuracy=1e-3 * tolerance)
            found = jb.planning.extended_value_iteration(
                rewards, best, spec.mask, tolerance, 10**7, damping=0.9, notes=jnp.zeros(spec.mask.shape)
            )
            return found.policy, found.status

        targets = jb.numerics.when(covered, demanded, jnp.zeros(spec.mask.shape))
        best, status = jb.numerics.when(~covered & ~travels, hopeful, (choice.policy, choice.policy_status))
        log_visits = jnp.log(jnp.maximum(counts.visits.sum(-1, keepdims=True), 1.0))
        least = jnp.maximum(log_visits / (1 + jnp.log(jnp.maximum(log_visits, 1))), 1)
        goals = spec.mask * jnp.minimum(jnp.maximum(targets, least), counts.visits + self.allowance(counts))
        wait = jnp.minimum(self.growth / 2 * counts.time, model.transitions.size).astype(int)
        return Schedule(best, jnp.maximum(goals, itinerary.goals), counts.time + wait, status, itinerary)


OUTSIDE = {"tsde": manuals_tsde, "del": MyDEL}
