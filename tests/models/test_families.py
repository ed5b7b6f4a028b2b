import jax
import numpy as np
import pytest
from scipy import stats

import jaxrl_bounds as jb
from jaxrl_bounds import models
from tests import references


@pytest.mark.parametrize(("name", "build"), [("riverswim-6", models.riverswim), ("three-state", models.three_state)])
def test_reference_arrays(name, build):
    np.testing.assert_allclose(build().transitions, references.MODELS[name]["transitions"], atol=1e-15)
    np.testing.assert_allclose(build().rewards, references.MODELS[name]["rewards"])


@pytest.mark.parametrize(
    ("mdp", "gain", "span"),
    [
        (models.riverswim(variant="strehl-littman"), 0.066881, 1.505505),
        (models.riverswim(variant="bourel"), 0.428622, 6.310324),
        (models.riverswim(variant="maillard"), 0.875003, 12.142914),
        (models.ergodic_riverswim(), 0.427910, 6.310731),
        (models.queue(), 0.804782, 5.694797),
        (models.four_room(), 0.075626, 0.924374),
        (models.inventory(), 97 / 44, 10),
        (models.two_cluster(6), 0.5, 5 / 9),
        (models.jao(switch=0.1, advantage=0.05), 0.15 / 0.25, 1 / 0.25),
    ],
)
def test_known_gains_and_spans(mdp, gain, span):
    plan = jb.solve(mdp)
    assert (plan.gain, plan.bias_span) == pytest.approx((gain, span), abs=1e-6)


def test_known_policies_and_sizes():
    assert jb.solve(models.queue()).policy[:5].tolist() == [1, 1, 1, 1, 0]
    assert jb.solve(models.inventory()).policy.tolist() == [3, 0, 0, 0]
    assert jb.solve(models.six_arms()).gain == pytest.approx(1)
    assert (models.four_room().states, models.two_room().states) == (20, 55)


def test_random_families_are_functions_of_a_key(x64):
    keys = jax.random.split(jax.random.key(0), 2000)
    batch = jax.vmap(lambda key: models.garnet(key, 5, 2, branching=2, mixing=0.0))(keys)
    batch.validate()
    np.testing.assert_allclose(batch.transitions[7], models.garnet(keys[7], 5, 2, 2, 0.0).transitions, atol=1e-15)
    support = np.asarray(batch.transitions) > 0
    assert (support.sum(-1) == 2).all() and stats.chisquare(support.sum((0, 1, 2))).pvalue > 1e-3
    assert stats.kstest(np.ravel(batch.rewards), "uniform").pvalue > 1e-3


def test_dense_rows_are_dirichlet():
    batch = models.dense(jax.random.split(jax.random.key(1), 2000), 4, 2)
    assert batch.transitions.dtype == np.float64
    assert stats.kstest(batch.transitions[..., 0].ravel(), stats.beta(1, 3).cdf).pvalue > 1e-3
