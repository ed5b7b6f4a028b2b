import jax
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import jaxrl_bounds as jb
from tests import references


@pytest.mark.parametrize("model", references.MODELS.values(), ids=references.MODELS)
def test_reference_models(model):
    plan = jb.solve(jb.MDP.from_arrays(model["transitions"], model["rewards"]))
    assert plan.status == jb.Status.OK
    assert plan.gain == pytest.approx(model["gain"], abs=1e-6)
    np.testing.assert_allclose(plan.bias, model["bias"], atol=1e-6)
    gaps = references.relative_values(np.array(model["transitions"]), np.array(model["rewards"]))[1]
    np.testing.assert_allclose(plan.gaps, gaps, atol=1e-10)
    assert (plan.least_gap, plan.bias_span) == pytest.approx((gaps[gaps > 0].min(), np.ptp(model["bias"])), abs=1e-6)


@given(st.integers(0, 2**32), st.sampled_from([0.0, 0.2, 1.0]), st.sampled_from([0, 1, 12]))
def test_any_class_structure_agrees_with_trying_every_policy(seed, density, decimals):
    transitions, rewards = references.random_model(seed, 4, 3, density=density)
    rewards = rewards.round(decimals)
    plan, best = jb.solve(jb.MDP.from_arrays(transitions, rewards)), references.best_gains(transitions, rewards)
    np.testing.assert_allclose(plan.state_gains, best, atol=1e-10)
    np.testing.assert_allclose(references.policy_gains(transitions, rewards, plan.policy), best, atol=1e-10)
    keeps_gain = np.isfinite(plan.gaps)
    residual = (best + plan.bias)[:, None] - rewards - transitions @ plan.bias
    np.testing.assert_allclose(plan.gaps[keeps_gain], residual[keeps_gain], atol=1e-9)


def test_two_states_that_swap():
    assert jb.solve(jb.MDP.from_arrays([[[0, 1]], [[1, 0]]], [0, 1])).gain == 0.5


def test_two_absorbing_states_have_a_gain_each_and_no_regret():
    mdp = jb.MDP.from_arrays([[[1, 0]], [[0, 1]]], [0, 1], start=[0.75, 0.25])
    assert (jb.solve(mdp).state_gains.tolist(), jb.solve(mdp).gain) == ([0, 1], 0.25)
    for call in jb.lower_bound, lambda mdp: jb.simulate(jb.agents.UCRL2(), mdp, 10):
        with pytest.raises(jb.SolverError, match="gain differs between states"):
            call(mdp)


def test_a_policy_with_two_closed_classes_on_the_way():
    stay_or_move = [[[1, 0], [0, 1]], [[0, 1], [1, 0]]]
    plan = jb.solve(jb.MDP.from_arrays(stay_or_move, [[0.5, 0], [0.51, 0]]))  # greedy play stays in both
    assert plan.policy.tolist() == [1, 0] and plan.state_gains == pytest.approx([0.51, 0.51])


def test_ties_set_a_status_and_keep_the_values():
    transitions, _ = references.random_model(0, 4, 3)
    plan = jb.solve(jb.MDP.from_arrays(transitions, np.full((4, 3), 0.3)))
    assert (plan.status, plan.gain, plan.least_gap) == (jb.Status.TIE, 0.3, np.inf) and not plan.gaps.any()


def test_tiny_gaps_large_offsets_and_rare_moves_are_resolved():
    leave = np.array([[1e-13, 2e-13], [3e-13, 3e-13]])
    transitions = np.where(np.eye(2, dtype=bool)[:, None], 1 - leave[..., None], leave[..., None])
    assert jb.solve(jb.MDP.from_arrays(transitions, [[0.1, 0], [1, 1]])).gain == pytest.approx(0.4, rel=1e-12)
    plan = jb.solve(jb.MDP.from_arrays(np.full((2, 2, 2), 0.5), 2.0**30 + np.array([[0, 2.0**-12], [1, 0]])))
    assert plan.gaps.tolist() == [[2.0**-12, 0], [0, 1]]


@pytest.mark.parametrize("density", [1.0, 0.0, 0.02])
def test_larger_models_meet_the_optimality_equations(density):
    transitions, rewards = references.random_model(3, 60, 2, density=density)
    plan = jb.solve(jb.MDP.from_arrays(transitions, rewards))
    np.testing.assert_allclose(references.policy_gains(transitions, rewards, plan.policy), plan.state_gains, atol=1e-11)
    drift = transitions @ plan.state_gains - plan.state_gains[:, None]
    totals = np.where(drift > -1e-12, rewards + transitions @ plan.bias, -np.inf)
    assert drift.max() < 1e-12
    np.testing.assert_allclose(totals.max(-1), plan.state_gains + plan.bias, atol=1e-10)


def test_a_long_river_whose_first_state_is_almost_never_seen():
    plan = jb.solve(jb.models.riverswim(60))
    assert plan.policy.all() and plan.gain == pytest.approx(3 / 7, abs=1e-14)
    assert plan.bias[1] == pytest.approx(plan.gain / 0.6, rel=1e-12)


@pytest.mark.parametrize("states", [20, 48])
def test_a_double_well_is_resolved(states):
    here, transitions = np.arange(states), np.zeros((states, 2, states))
    up = np.where(here < states // 2, 0.2, 0.8)[:, None] + [0, 0.01]
    transitions[here, :, np.minimum(here + 1, states - 1)] += up
    transitions[here, :, np.maximum(here - 1, 0)] += 1 - up
    rewards = 0.8 * (here >= states // 2)[:, None] + [0.1, 0.05]
    plan = jb.solve(jb.MDP.from_arrays(transitions, rewards))
    # The chain is reversible, so each policy's gain has a closed form.
    rivals = plan.policy ^ np.vstack([np.zeros(states, int), np.eye(states, dtype=int)])
    weights = np.cumprod(
        np.pad(up[here, rivals][:, :-1] / (1 - up[here, rivals][:, 1:]), ((0, 0), (1, 0)), constant_values=1), 1
    )
    gains = np.average(rewards[here, rivals], 1, weights)
    assert plan.gain == pytest.approx(gains[0], rel=1e-12) and gains.argmax() == 0


def test_gains_that_differ_by_rounding_do_not_make_it_cycle():
    rare, transitions = 1e-7, np.zeros((4, 3, 4))
    transitions[0, :, 0] = transitions[1, :, 1] = transitions[2, 0, 2] = 1
    transitions[2, 1:], transitions[3] = [0, 1 - rare, 0, rare], [rare, 1 - rare, 0, 0]
    plan = jb.solve(jb.MDP.from_arrays(transitions, [[0] * 3, [1] * 3, [0.5, 0, 0], [0] * 3]))
    assert plan.state_gains == pytest.approx([0, 1, 1, 1 - rare], abs=1e-13) and plan.gaps[2, 1:].tolist() == [0, 0]


def test_an_iteration_cap_raises_or_sets_a_status():
    with pytest.raises(jb.SolverError, match="max_iterations"):
        jb.solve(jb.models.riverswim(), max_iterations=1)
    plan = jb.solve(jb.models.riverswim(), max_iterations=1, throw=False)
    assert plan.status == jb.Status.ITERATION_CAP and np.isnan([plan.gain, *plan.bias]).all()


def test_batches_vmap_and_single_calls_agree(x64):
    batch = jb.MDP.from_arrays(*references.random_model(0, 4, 3, (1100,), density=0.3))
    plans, traced = jb.solve(batch), jax.jit(jax.vmap(jb.solve))(batch)
    np.testing.assert_allclose(plans.state_gains, traced.state_gains, atol=1e-13)
    for index in 0, 511, 512, 1099:
        np.testing.assert_allclose(plans.gaps[index], jb.solve(batch.instance(index)).gaps, atol=1e-12)


def test_gradients_agree_with_finite_differences(x64):
    @jax.jit
    def outputs(t, mdp, rows, pay):
        plan = jb.solve(mdp.replace(transitions=mdp.transitions + t * rows, rewards=mdp.rewards + t * pay))
        return jax.numpy.concatenate([plan.gain[None], plan.state_gains, plan.bias, plan.gaps[:, 0].clip(0, 99)])

    jacobian, rng = jax.jit(jax.jacrev(outputs)), np.random.default_rng(0)
    for seed in range(6):
        transitions, rewards = references.random_model(seed, 5, 2, density=0.7)
        if seed % 2:  # two absorbing states
            transitions[3:] = np.eye(5)[3:, None]
        mdp = jb.MDP.from_arrays(transitions, rewards)
        fixed = mdp, references.tangent(rng, transitions), rng.normal(size=rewards.shape)
        expected = references.central_difference(lambda t, fixed=fixed: outputs(t, *fixed))
        np.testing.assert_allclose(jacobian(0.0, *fixed), expected, rtol=1e-5, atol=1e-7)


def test_the_stationary_law_of_a_multichain_start():
    chain = references.random_model(5, 6, 1, density=0.1)[0][:, 0]
    start = np.full(6, 1 / 6)
    np.testing.assert_allclose(
        jb.planning.stationary_law(chain, start), start @ references.limit_matrix(chain), atol=1e-12
    )
