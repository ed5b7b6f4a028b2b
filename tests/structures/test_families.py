"""Families that are given by a network or by features, on cases with known answers."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from flax import nnx

import jaxrl_bounds as jb
from jaxrl_bounds import structures
from tests import programs, references
from tests.structures.examples import assert_confusing


class Network(nnx.Module):
    def __init__(self, inputs, outputs):
        options = {"rngs": nnx.Rngs(0), "param_dtype": jnp.float64}
        self.hidden, self.output = nnx.Linear(inputs, 6, **options), nnx.Linear(6, outputs, **options)

    def __call__(self, features):
        return self.output(jnp.tanh(self.hidden(features)))


class SharedArms(Network):
    """Arms with the same features have the same mean, and nothing else is ruled out."""

    def __call__(self, features):
        return None, jax.nn.sigmoid(2 * super().__call__(features)[..., 0])


def test_a_flax_family_pays_once_for_arms_that_share_their_features(x64):
    features, module = np.eye(3)[[[0, 1, 1, 2, 2]]], SharedArms(3, 1)
    means = np.asarray(module(features)[1])[0]
    distinct = np.unique(means)
    mdp, family = jb.models.bandit(means), structures.Parametric.from_module(module, features)
    bound = jb.lower_bound(mdp, family)
    assert bound.value == pytest.approx(
        ((distinct[-1] - distinct[:-1]) / references.kl(distinct[:-1], distinct[-1])).sum(), rel=1e-3
    )
    assert (
        not bound.tight and bound.upper == pytest.approx(jb.lower_bound(mdp).upper) and bound.upper > 1.2 * bound.value
    )
    assert_confusing(mdp, family, bound)
    with pytest.raises(jb.SolverError, match="outside the structure Parametric"):
        jb.lower_bound(jb.models.bandit(np.linspace(0.2, 0.8, 5)), family)


class Values(Network):
    def __call__(self, features):
        return super().__call__(features)[..., 0]


def test_a_network_that_can_give_any_q_function_saves_nothing(x64):
    mdp = jb.models.three_state()
    family = structures.QFunction.from_module(Values(6, 1), np.eye(6).reshape(3, 2, 6), restarts=0)
    bound = jb.lower_bound(mdp, family)
    assert bound.tight and bound.value == pytest.approx(5.16441, rel=1e-3)


def test_a_linear_q_function_on_a_bandit_gives_the_linear_bandits_constant():
    features = np.array([[[0.0, 0.0], [1.0, 0.0], [0.0, 1.0], [0.9, 0.4], [0.3, 1.5]]])
    rewards = 0.8 + features @ [-0.1, -0.3]
    table = np.column_stack([features[0], np.ones(5)])
    leftover = np.eye(5) - table @ np.linalg.pinv(table)
    expected = programs.convex_constant(np.ones((1, 5, 1)), rewards, lambda rows, means: [leftover @ means == 0])
    mdp, family = jb.models.bandit(rewards[0]), structures.QFunction.linear(features)
    bound = jb.lower_bound(mdp, family)
    assert bound.value == pytest.approx(expected, rel=1e-3) and expected < 0.8 * jb.lower_bound(mdp).value
    assert_confusing(mdp, family, bound)


def test_a_family_of_finite_laws_constrains_more_than_their_means(x64):
    def binomial(chances):
        laws = jnp.stack([(1 - chances) ** 2, 2 * chances * (1 - chances), chances**2], -1)[None]
        return jb.MDP.from_arrays(
            np.ones((1, 2, 1)), None, "finite", reward_values=[0, 0.5, 1], reward_probabilities=laws
        )

    mdp, family = binomial(np.array([0.2, 0.8])), structures.Parametric(binomial, np.array([0.2, 0.8]))
    assert family.violation(mdp) < 1e-9
    assert (
        family.violation(mdp.replace(reward_probabilities=mdp.reward_probabilities + np.array([1, -2, 1]) / 10)) > 0.1
    )
