import jax
import numpy as np
import pytest

import jaxrl_bounds as jb
from tests import references


@pytest.mark.parametrize("discount", [0, 0.5, 0.99, 0.99999])
@pytest.mark.parametrize("density", [1.0, 0.0])
def test_discounted_values_are_exact(discount, density):
    transitions, rewards = references.random_model(2, 5, 3, density=density)
    plan = jb.solve_discounted(jb.MDP.from_arrays(transitions, rewards), discount)
    rows = np.arange(5), plan.policy
    values = np.linalg.solve(np.eye(5) - discount * transitions[rows], rewards[rows])
    np.testing.assert_allclose(plan.values, values, rtol=1e-9)
    np.testing.assert_allclose(plan.gaps, values[:, None] - rewards - discount * transitions @ values, atol=1e-5)
    assert plan.gaps.min() == 0


@pytest.mark.parametrize("penalty", [0, 1e20])
def test_a_huge_penalty_elsewhere_costs_no_digits(penalty):
    transitions, rewards = references.random_model(2, 20, 3)
    transitions[..., 0], transitions[0], transitions[1:, 0], rewards[0] = 0, np.eye(20)[0], np.eye(20)[0], -penalty
    for states in slice(None), slice(1, None):  # the second model, without the trap, mixes quickly
        model = transitions[states, states, states], rewards[states, states]
        mdp = jb.MDP.from_arrays(*model, normalise=True)
        plan = jb.solve_discounted(mdp, 0.9)
        np.testing.assert_allclose(plan.values, (mdp.rewards + 0.9 * mdp.transitions @ plan.values).max(-1), rtol=1e-12)


@pytest.mark.parametrize(("discount", "message"), [(1, "average-reward"), (1.5, "0 to 1"), (np.nan, "0 to 1")])
def test_bad_discounts(discount, message):
    with pytest.raises(jb.InputError, match=message):
        jb.solve_discounted(jb.models.three_state(), discount)


def test_a_traced_discount_gets_a_status(x64):
    plans = jax.vmap(lambda d: jb.solve_discounted(jb.models.three_state(), d))(np.array([0.5, 1.5]))
    assert plans.status.tolist() == [jb.Status.OK, jb.Status.INVALID_ARGUMENT]
    assert np.isnan(plans.values).tolist() == [[False] * 3, [True] * 3]


@pytest.mark.parametrize(("states", "published"), [(6, 14.72), (40, 128.06)])
def test_published_diameters_of_riverswim(states, published):
    assert jb.diameter(jb.models.riverswim(states)) == pytest.approx(published, abs=0.005)


def test_diameters_of_a_batch():
    batch = jb.MDP.stack([jb.models.jao(switch=0.25), jb.models.jao(switch=0.0), jb.models.jao(switch=1e-9)])
    assert jb.diameter(batch) == pytest.approx([4, np.inf, 1e9])


def test_gradients_agree_with_finite_differences(x64):
    mdp = jb.models.three_state()
    rows = references.tangent(np.random.default_rng(0), mdp.transitions)

    @jax.jit
    def outputs(t):
        moved = mdp.replace(transitions=mdp.transitions + t * rows, rewards=mdp.rewards + t)
        return jax.numpy.append(jb.solve_discounted(moved, 0.9 + t).values, jb.diameter(moved))

    np.testing.assert_allclose(jax.jit(jax.jacrev(outputs))(0.0), references.central_difference(outputs), rtol=1e-6)
