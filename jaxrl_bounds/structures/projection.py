"""The model of a structure that is nearest to a given one, in weighted KL divergence."""

import dataclasses
from typing import TYPE_CHECKING, Any

import jax
import jax.numpy as jnp

from jaxrl_bounds.mdp import MDP
from jaxrl_bounds.mdp.rewards import reward_outcomes
from jaxrl_bounds.numerics.interior import BLOCKS, Progress, Shared, Task, follow_path
from jaxrl_bounds.numerics.lanes import when
from jaxrl_bounds.structures.constraints import Known
from jaxrl_bounds.structures.latent import split_latent
from jaxrl_bounds.structures.phases import MAX_STEPS, blur, centred, violation
from jaxrl_bounds.structures.program import Program, Space

if TYPE_CHECKING:
    from jaxrl_bounds.structures.base import Structure


def with_known(mdp: MDP, known: Known) -> MDP:
    """The model with the known entries in place. The rest of a row keeps its proportions."""
    unknown, given = jnp.isnan(known.transitions), jnp.nan_to_num(known.transitions) * jnp.ones_like(mdp.transitions)
    rest = unknown * mdp.transitions
    rest = jnp.where(rest.sum(-1, keepdims=True) > 0, rest, 1.0 * unknown)
    rest *= jnp.maximum(1 - given.sum(-1, keepdims=True), 0) / jnp.maximum(rest.sum(-1, keepdims=True), 1e-300)
    rewards = jnp.where(jnp.isnan(known.rewards), mdp.rewards, known.rewards)
    model = dataclasses.replace(
        mdp, transitions=jnp.where(mdp.mask[..., None], given + rest, mdp.transitions), rewards=rewards
    )
    if mdp.reward_probabilities is None:
        return model
    # A finite law reaches its known mean by mixing with the greatest or the least value.
    values, laws = reward_outcomes(mdp)
    end = jnp.where(rewards > mdp.rewards, jnp.argmax(values), jnp.argmin(values))
    share = jnp.where(rewards == mdp.rewards, 0.0, (rewards - mdp.rewards) / (values[end] - mdp.rewards))[..., None]
    return dataclasses.replace(model, reward_probabilities=laws + share * (jax.nn.one_hot(end, values.size) - laws))


def projection(
    structure: "Structure", mdp: MDP, latent: Any, weights: jax.Array, tolerance: float, residual: float
) -> tuple[MDP, Any, jax.Array]:
    """The nearest model, its latent values, and whether they were found.

    `tolerance` bounds the error in the weighted divergence, or in its logarithm above 1, and `residual` the violation.
    """
    mdp = with_known(mdp, structure.known(mdp))
    outside = ~(jnp.abs(structure.excess(mdp, latent)).max() <= residual)
    if not structure.couples_pairs:
        return mdp, latent, ~outside

    def search() -> tuple[MDP, Any, jax.Array]:
        space = Space.of(structure, mdp, latent, jnp.arange(weights.size), mdp.mask, inside=False)
        program, rates, no = Program(space, latent, None), weights.ravel(), jnp.bool_(False)
        ones = jnp.ones_like(rates)
        task = Task(no, no, ones, jnp.zeros((0, rates.size)), 0 * ones, ones, ones[0], rates.max())

        def start() -> Progress:
            return centred(
                program, program.start(blur(program, rates)), Shared(rates, ones, jnp.zeros(0)), ones[0], ~no
            )

        def finished(now: Progress) -> jax.Array:
            close = now.error <= tolerance * jnp.maximum(rates @ now.costs, 1)
            return close & (violation(program, now.values) <= residual / 2)

        ends = jax.vmap(lambda _: follow_path(program, task, start(), finished, MAX_STEPS), axis_name=BLOCKS)
        table, floats, _ = space.layout.unpack(ends(jnp.zeros(1)).iterate.point[0])
        model, fitted = space.model(space.tidy(table)), split_latent(latent)[1](floats)
        return model, fitted, jnp.abs(structure.excess(model, fitted)).max() <= 10 * residual

    mdp, latent = jax.tree.map(jnp.asarray, (mdp, latent))
    return when(outside, search, (mdp, latent, jnp.bool_(True)))
