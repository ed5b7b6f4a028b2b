import jax
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import special

import jaxrl_bounds as jb
from tests import references

REWARD_MODELS = ["bernoulli", "gaussian", "known"]
VALUES = np.array([0.0, 0.3, 1.0])


def random_mdp(seed, reward_model, density=1.0):
    """A 4 x 3 model."""
    transitions, rewards = references.random_model(seed, 4, 3, density=density)
    if reward_model != "finite":
        return jb.MDP.from_arrays(transitions, rewards, reward_model)
    laws = references.random_model(seed + 1, 3, 4, density=density)[0].transpose(1, 0, 2)
    return jb.MDP.from_arrays(transitions, None, "finite", reward_values=VALUES, reward_probabilities=laws)


@pytest.mark.parametrize("reward_model", REWARD_MODELS)
@pytest.mark.parametrize("model", references.MODELS.values(), ids=references.MODELS)
def test_reference_constants(model, reward_model):
    bound = jb.lower_bound(jb.MDP.from_arrays(model["transitions"], model["rewards"], reward_model))
    assert bound.value == pytest.approx(model["K"][reward_model], rel=1e-6)
    assert bound.lower <= bound.value <= bound.upper <= bound.lower * (1 + 1e-8)


@pytest.mark.filterwarnings("ignore:Solution may be inaccurate")
@pytest.mark.parametrize("reward_model", [*REWARD_MODELS, "finite"])
@pytest.mark.parametrize(("seed", "density"), [(0, 1.0), (1, 1.0), (2, 0.6), (4, 0.6), (5, 0.6)])
def test_random_models_agree_with_cvxpy(seed, density, reward_model):
    mdp = random_mdp(seed, reward_model, density)
    expected = references.cvxpy_constant(mdp.transitions, mdp.rewards, reward_model, VALUES, mdp.reward_probabilities)
    assert jb.lower_bound(mdp).value == pytest.approx(expected, rel=1e-5)


@given(st.lists(st.integers(0, 1000), min_size=6, max_size=6))
def test_bandits_give_lai_and_robbins(thousandths):
    means = np.array(thousandths) / 1000
    worse = means[means < means.max()]
    expected = ((means.max() - worse) / references.kl(worse, means.max())).sum()
    bound = jb.lower_bound(jb.models.bandit(tuple(means)))
    assert bound.value == pytest.approx(expected, rel=1e-9)
    assert bound.lower <= expected <= bound.upper


@pytest.mark.parametrize("gap", [2.0**-10, 2.0**-23, 2.0**-30])
def test_tiny_gaps(gap):
    bound = jb.lower_bound(jb.models.bandit((0.5, *[0.5 + gap] * 5)))
    expected = gap / (-np.log1p(-4 * gap**2) / 2)
    assert bound.value == pytest.approx(expected, rel=1e-6) and bound.lower <= expected <= bound.upper


def test_a_bias_far_larger_than_the_gaps():
    rare, gap = 1e-6, 1e-7
    bound = jb.lower_bound(
        jb.MDP.from_arrays([[[1 - rare, rare]] * 2, [[rare, 1 - rare]] * 2], [[0.1, 0.1 - gap], [0.9 - gap, 0.9]])
    )
    variance = 0.09 + rare * (1 - rare) * (0.4 / rare) ** 2  # of reward plus next bias; I is gap^2 / (2 variance)
    assert bound.value == pytest.approx(2 * 2 * variance / gap, rel=1e-3)
    assert bound.upper > 1.001 * bound.lower and not bound.tight


@pytest.mark.parametrize("means", [(0.0, 5e-9), (0.5, 1 - 1e-9), (0.5, 1 - 1e-13), (0.5, 1 - 2e-16), (0.3, 0.1 + 0.2)])
def test_near_a_discontinuity_the_bracket_holds_or_the_status_fails(means):
    bound = jb.lower_bound(jb.models.bandit(means), throw=False)
    low, high = means
    if high - low < 1e-15:
        assert (bound.status, bound.value) == (jb.Status.TIE, 0)
    elif 1 - high < 1e-12:
        assert bound.status == jb.Status.ILL_CONDITIONED
    else:
        divergence = special.rel_entr(low, high) + (1 - low) * (np.log1p(-low) - np.log1p(-high))
        assert bound.lower <= (high - low) / divergence <= bound.upper


@pytest.mark.filterwarnings("ignore:Solution may be inaccurate")
@pytest.mark.parametrize("offset", [0, 1e8])
def test_finite_rewards_whose_top_value_never_comes(offset):
    laws = np.array([[[0.9, 0.1, 0], [0.8, 0.2, 0]]])
    values = np.array([0, 0.5, 1])
    expected = references.cvxpy_constant(np.ones((1, 2, 1)), laws @ values, "finite", values, laws)
    bound = jb.lower_bound(
        jb.MDP.from_arrays(np.ones((1, 2, 1)), None, "finite", reward_values=values + offset, reward_probabilities=laws)
    )
    assert bound.lower - 1e-7 <= expected <= bound.upper + 1e-7 and bound.upper - bound.lower < 1e-4


def test_rates_and_the_simplified_bounds():
    bound = jb.lower_bound(jb.models.three_state())
    np.testing.assert_allclose(bound.rates, [[0, 1 / 0.046547], [1 / 0.609399, 0], [0, 1 / 0.703050]], rtol=1e-5)
    assert bound.simplified == pytest.approx(67.752, abs=1e-3)
    assert bound.closed_form == pytest.approx(2 * 1.855541**2 * 6 / 0.151920, rel=1e-5)
    assert jb.lower_bound(jb.models.two_cluster(6)).simplified == pytest.approx(9.8 * 6)


@given(st.integers(0, 2**32), st.sampled_from(["bernoulli", "gaussian"]), st.sampled_from([1e-6, 1, 1e7]))
def test_order_units_and_relabelling(seed, reward_model, scale):
    mdp = random_mdp(seed, reward_model)
    bound = jb.lower_bound(mdp)
    assert (
        jb.lower_bound(mdp.replace(reward_model="known")).value <= bound.value <= bound.simplified <= bound.closed_form
    )
    order = np.random.default_rng(seed).permutation(4)
    other = mdp.replace(
        transitions=mdp.transitions[order, ::-1][..., order],
        rewards=scale * (mdp.rewards[order, ::-1] - 3),
        reward_range=scale * (mdp.reward_range - 3),
        reward_variance=np.float64(scale**2),
    )
    scaled = jb.lower_bound(other)
    assert (scaled.value, scaled.simplified) == pytest.approx((scale * bound.value, scale * bound.simplified), rel=1e-7)


def test_a_duplicated_optimal_action_and_a_masked_one_change_nothing():
    mdp = jb.models.three_state()
    rows = np.arange(3), jb.solve(mdp).policy
    transitions = np.concatenate([mdp.transitions, mdp.transitions[rows][:, None]], 1)
    for extra, status in (mdp.rewards[rows], jb.Status.TIE), (np.full(3, -np.inf), jb.Status.OK):
        bound = jb.lower_bound(jb.MDP.from_arrays(transitions, np.column_stack([mdp.rewards, extra])))
        assert bound.status == status and bound.value == pytest.approx(5.16441, rel=1e-6)


def test_a_failure_spoils_no_other_model():
    river = jb.models.riverswim()
    apart = river.replace(transitions=np.broadcast_to(np.eye(6)[:, None], (6, 2, 6)), start=np.full(6, 1 / 6))
    with pytest.raises(jb.SolverError, match="instance 1"):
        jb.lower_bound(batch := jb.MDP.stack([river, apart]))
    bounds = jb.lower_bound(batch, throw=False)
    assert bounds.status.tolist() == [jb.Status.OK, jb.Status.UNEQUAL_GAINS]
    assert bounds.value[0] == pytest.approx(22.16485) and np.isnan([bounds.value[1], bounds.upper[1]]).all()


@pytest.mark.parametrize("reward_model", [*REWARD_MODELS, "finite"])
def test_gradients_agree_with_finite_differences(x64, reward_model):
    def outputs(t, mdp, directions):
        bound = jb.lower_bound(mdp.replace(**{name: getattr(mdp, name) + t * d for name, d in directions.items()}))
        return jax.numpy.append(bound.rates, jax.numpy.array([bound.value, bound.lower, bound.simplified]))

    jacobian, rng = jax.jacrev(outputs), np.random.default_rng(0)
    if reward_model == "known":  # jit also compiles the search with flow balance, so once is enough
        jacobian = jax.jit(jacobian)
    for seed in 2, 4, 5:
        mdp = random_mdp(seed, reward_model, 0.6)
        directions = {"transitions": references.tangent(rng, mdp.transitions), "reward_variance": 1.0}
        if reward_model == "finite":
            directions["reward_probabilities"] = references.tangent(rng, mdp.reward_probabilities)
        else:
            # K_un has a kink where the standard deviation equals the width of the range.
            mdp = mdp.replace(rewards=np.where(mdp.rewards < 0.15, 0.0, mdp.rewards), reward_variance=np.float64(2))
            directions["rewards"] = rng.normal(size=(4, 3)) * (mdp.rewards > 0)
        expected = references.central_difference(lambda t, m=mdp, d=directions: outputs(t, m, d), 1e-7)
        np.testing.assert_allclose(jacobian(0.0, mdp, directions), expected, rtol=1e-5, atol=1e-6)


@pytest.mark.parametrize(
    "mdp",
    [
        jb.models.riverswim(),
        jb.models.riverswim().replace(rewards=np.full((6, 2), 0.5)),
        jb.models.bandit((0.0, 1.0)),
        jb.models.bandit((0.0, 0.5)),
        jb.models.bandit((1.0,)),
    ],
)
def test_gradients_at_the_edges_are_finite_and_tangent(x64, mdp):
    rows, rewards = edge_gradient(mdp.transitions, mdp.rewards, mdp)
    assert np.isfinite(rows).all() and np.isfinite(rewards).all()
    assert not rows[mdp.transitions == 0].any() and np.abs(rows.sum(-1)).max() < 1e-9


def edge_gradient(rows, rewards, mdp):
    return jax.grad(lambda p, r: jb.lower_bound(mdp.replace(transitions=p, rewards=r)).value, (0, 1))(rows, rewards)


def test_a_failure_has_no_plausible_gradient(x64):
    mdp = jb.models.riverswim()
    mdp = mdp.replace(transitions=np.broadcast_to(np.eye(6)[:, None], (6, 2, 6)), start=np.full(6, 1 / 6))
    assert np.isnan(edge_gradient(mdp.transitions, mdp.rewards, mdp)[1]).any()


def test_a_second_derivative_raises(x64):
    mdp = jb.models.three_state()
    with pytest.raises(NotImplementedError, match="first derivatives only"):
        jax.eval_shape(jax.hessian(lambda r: jb.lower_bound(mdp.replace(rewards=r)).value), mdp.rewards)
