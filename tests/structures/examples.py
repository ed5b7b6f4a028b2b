"""Models and structures that several test files share, so that they also share compiled programs."""

import jax.numpy as jnp
import numpy as np

import jaxrl_bounds as jb
from jaxrl_bounds import structures
from tests import references


def reference(name):
    """A model, its Lipschitz structure and the K that CVXPY gives."""
    model = references.MODELS[name]
    fields = dict(model["lipschitz"])
    constant = fields.pop("K_bernoulli")
    return jb.MDP.from_arrays(model["transitions"], model["rewards"]), structures.Lipschitz(**fields), constant


class Budget(structures.Structure):
    """A user's structure: the mean rewards lie within `radius` of `centre`, in the Euclidean norm."""

    centre: float
    radius: float

    @property
    def convex(self):
        return True

    def constraints(self, mdp, latent):
        square = jnp.where(mdp.mask, (mdp.rewards - self.centre) ** 2, 0).sum()
        return structures.Constraints(at_most_zero=square / self.radius**2 - 1)


def assert_confusing(mdp, structure, bound):
    """Each binding model is a model of the structure, agrees where play is free, and has a higher gain."""
    binding = np.flatnonzero(bound.weights > 0)
    assert binding.size
    rewards = np.where(mdp.mask, mdp.rewards, -1e3)
    gain = references.best_gains(mdp.transitions, rewards)[0]
    policy = jb.solve(mdp).policy
    for other in map(bound.confusing.instance, binding):
        other.validate()
        assert structure.violation(other) < 1e-7
        other_rewards = np.where(mdp.mask, other.rewards, -1e3)
        assert references.best_gains(other.transitions, other_rewards).max() > gain + 1e-13
        recurrent = references.limit_matrix(mdp.transitions[np.arange(mdp.states), policy]).sum(0) > 1e-9
        pairs = np.flatnonzero(recurrent), policy[recurrent]
        np.testing.assert_allclose(other.transitions[pairs], mdp.transitions[pairs], atol=1e-14)
        np.testing.assert_allclose(other.rewards[pairs], mdp.rewards[pairs], atol=1e-14)
