"""Confusing models, each held as a price for a few pairs rather than as a whole model."""

import dataclasses

import jax
import jax.numpy as jnp
import numpy as np
from flax import struct
from jaxtyping import Array, Float

from jaxrl_bounds.bounds.flow.network import Layout, Network
from jaxrl_bounds.bounds.flow.tilts import tilt
from jaxrl_bounds.bounds.flow.tours import Tour
from jaxrl_bounds.mdp import MDP
from jaxrl_bounds.mdp.calls import bare, prepared
from jaxrl_bounds.mdp.reach import without_absent
from jaxrl_bounds.mdp.rewards import Finite
from jaxrl_bounds.numerics.indexing import one_hot
from jaxrl_bounds.numerics.precision import float64_call
from jaxrl_bounds.structures import Structure


class ConfusingModels(struct.PyTreeNode):
    """Models that differ from `model` in a few pairs each. `instance` writes any of them out as an `MDP`.

    Those with a positive weight in the bound are confusing. The others only fill the arrays.
    """

    model: MDP
    structure: Structure
    bias: Float[Array, "*batch S"]
    layout: Layout
    tours: Tour  # with an axis for the models
    divergences: Float[Array, "*batch models changes"]  # the KL of each of `pairs`; 0 where it is not changed

    @property
    def pairs(self) -> jax.Array:
        """For each model, the pairs that it may change, of shape (models, changes). (x, a) has the number x A + a."""
        return self.tours.pairs

    def __len__(self) -> int:
        return len(self.divergences)

    def instance(self, index: int | slice | np.ndarray) -> "MDP | ConfusingModels":
        """One model, or a batch for a slice or an array. For the bound of a batch, it picks that batch's instances."""
        if self.model.batch_shape:
            return jax.tree.map(lambda x: x[index], self)
        tours = jax.tree.map(lambda x: x[index], self.tours)
        models = _written(self.replace(model=bare(self.model), tours=tours, divergences=self.divergences[index]))
        return dataclasses.replace(models, description=self.model.description)


@float64_call
@jax.jit
def _written(models: ConfusingModels) -> MDP:
    if models.divergences.ndim > 1:

        def one(tour: Tour, divergences: jax.Array) -> MDP:
            return _written(models.replace(tours=tour, divergences=divergences))

        return jax.vmap(one)(models.tours, models.divergences)
    whole, (numbers, potentials, prices) = prepared(models.model)[0], models.tours
    mdp, zeros = without_absent(whole, models.layout.present), jnp.zeros(whole.mask.shape)
    network = Network.on(mdp, models.bias, zeros, zeros, models.structure.known(mdp), models.layout)
    pairs = network.pairs.at(numbers)
    tilted, places = tilt(network, pairs, prices, potentials), jnp.where(models.divergences > 0, numbers, zeros.size)

    def changed(table: jax.Array, rows: jax.Array) -> jax.Array:
        return table.reshape(zeros.size, *table.shape[2:]).at[places].set(rows, mode="drop").reshape(table.shape)

    rows = tilted.row.listed + tilted.row.jump[:, None] * one_hot(tilted.row.best, mdp.states)
    laws = {"transitions": changed(whole.transitions, rows)}
    if isinstance(pairs.law, Finite) and whole.reward_probabilities is not None:
        lifted = jnp.where(
            pairs.unknown_reward[:, None], pairs.law.tilted(tilted.prices, tilted.reward_lifts), pairs.law.probabilities
        )
        return whole.replace(**laws, reward_probabilities=changed(whole.reward_probabilities, lifted))
    return whole.replace(**laws, rewards=changed(whole.rewards, whole.rewards.ravel()[numbers] + tilted.reward_lifts))
