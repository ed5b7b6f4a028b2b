import jax.numpy as jnp
import numpy as np
import pytest
from scipy import stats

import jaxrl_bounds as jb
from jaxrl_bounds.models import discretise


def gaussian(x, u, y):
    return -jnp.sum((y - 0.5 * x - u) ** 2) / (2 * 0.2**2)


def first(x, u):
    return jnp.ravel(x)[0]


def cell_masses(edges, means):
    masses = np.diff(stats.norm.cdf(edges, means[..., None], 0.2))
    return masses / masses.sum(-1, keepdims=True)


def test_rows_are_the_cells_masses():
    mdp, states, actions = discretise(gaussian, first, (0, 1), 5, [0.0, 0.3], points=64)
    np.testing.assert_allclose(
        mdp.transitions, cell_masses(np.linspace(0, 1, 6), 0.5 * states[:, None] + actions), atol=2e-5
    )
    np.testing.assert_allclose(mdp.rewards[:, 1], [0.1, 0.3, 0.5, 0.7, 0.9])


def test_two_dimensions_are_a_product():
    mdp, states, _ = discretise(
        gaussian, first, ([0, 0], [1, 2]), (2, 3), [[0.1, 0.6]], points=64, reward_model="known"
    )
    across, up = (
        cell_masses(np.linspace(0, 1, 3), 0.5 * states[:, 0] + 0.1),
        cell_masses(np.linspace(0, 2, 4), 0.5 * states[:, 1] + 0.6),
    )
    np.testing.assert_allclose(mdp.transitions[:, 0], (across[:, :, None] * up[:, None]).reshape(6, 6), atol=1e-4)
    assert mdp.reward_model == "known"


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((gaussian, first, (1, 0), 4, [0.0]), "lowest corner first"),
        ((gaussian, first, (0, 1), 2.5, [0.0]), "positive integers"),
        ((gaussian, first, (0, 1), (2, 3), [0.0]), "one for each axis"),
        ((gaussian, first, (0, 1), 10**6, [0.0]), "limit"),
        ((lambda x, u, y: jnp.log(0 * y), first, (0, 1), 2, [0.0]), "0 in all the box"),
        ((gaussian, lambda x, u: jnp.ones(2), (0, 1), 2, [0.0]), "reward must return one number"),
    ],
)
def test_bad_systems_are_named(arguments, message):
    with pytest.raises(jb.InputError, match=message):
        discretise(*arguments)
