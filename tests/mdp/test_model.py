import jax
import numpy as np
import pytest
from scipy import stats

import jaxrl_bounds as jb
from tests import references

BANDIT = np.ones((1, 3, 1))
P, R = references.random_model(0, 3, 2)


def changed(array, index, value):
    array = array.copy()
    array[index] = value
    return array


@pytest.mark.parametrize(
    "rows",
    [
        np.full((9, 1, 9), 1 / 9),
        np.float32(references.random_model(1, 9, 1)[0]),
        references.random_model(1, 9, 1)[0].round(6),
    ],
)
def test_rounded_rows_are_accepted(rows):
    transitions = jb.MDP.from_arrays(rows, np.zeros(9)).transitions
    np.testing.assert_allclose(transitions.sum(-1), 1, atol=1e-15, rtol=0)
    np.testing.assert_allclose(transitions, rows, atol=5e-6)


@pytest.mark.parametrize(("row", "total"), [([0.33] * 3, "0.99"), ([0.45, 0.9, 0.45], "1.8")])
def test_wrong_rows_are_refused_unless_rescaling_is_asked_for(row, total):
    with pytest.raises(jb.InputError, match=f"state 2, action 1: .* sum to {total}, not 1"):
        jb.MDP.from_arrays(changed(P, (2, 1), row), R)
    mdp = jb.MDP.from_arrays(changed(P, (2, 1), row), R, normalise=True)
    np.testing.assert_allclose(mdp.transitions[2, 1], np.divide(row, sum(row)))


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"transitions": changed(P, (1, 0), [1.5, -0.5, 0])}, "state 1, action 0: .* negative number -0.5"),
        ({"transitions": changed(P, (1, 0, 2), np.nan)}, "state 1, action 0: .* not all finite"),
        ({"transitions": P[..., :2]}, r"must be \(S, A, S\)"),
        ({"transitions": [[[1.0]], [[0.5, 0.5]]]}, "rectangular"),
        ({"rewards": changed(R, (0, 1), np.nan)}, "state 0, action 1: the reward is nan"),
        ({"rewards": R.T}, "rewards have shape"),
        ({"rewards": R + 0j}, "real numbers"),
        ({"rewards": R + 1, "reward_range": (0, 1)}, r"outside the range \[0, 1\]"),
        ({"reward_range": (1, 0)}, "the lower one first"),
        ({"reward_range": (0, np.inf)}, "two finite numbers"),
        ({"reward_range": 5}, r"must be \(low, high\)"),
        ({"mask": np.zeros((3, 2))}, "no state has an action"),
        ({"mask": np.full((3, 2), 0.5)}, "only true and false"),
        ({"description": jb.Description(("a", "a", "b"))}, "3 different labels"),
        ({"description": jb.Description(actions=("a\0", "b"))}, "null or invalid character"),
        ({"transitions": np.full((2, 2, 2, 2), 0.5), "rewards": np.eye(2)}, "rewards have shape"),
        ({"start": 3}, "start must be"),
        ({"start": [0.5, 0.2, 0.2]}, "start probabilities sum to 0.9"),
        ({"reward_model": "normal"}, "unknown reward model"),
        ({"reward_model": "finite"}, "reward_values"),
        ({"reward_variance": 2}, "needs reward_model"),
        ({"reward_model": "gaussian", "reward_variance": 0}, "must be positive"),
        ({"transitions": np.broadcast_to(1.0, (3000, 1, 3000))}, "limit of 2,000 states"),
        ({"transitions": np.stack([P, 2 * P]), "rewards": np.stack([R, R])}, "instance 1, state 0, action 0"),
    ],
)
def test_bad_arrays_get_the_place_and_the_cause(changes, message):
    with pytest.raises(jb.InputError, match=message):
        jb.MDP.from_arrays(**{"transitions": P, "rewards": R} | changes)


def test_the_range_is_never_guessed_from_means():
    assert jb.MDP.from_arrays(BANDIT, [[0.2, 0.5, 0.9]]).reward_range.tolist() == [0, 1]
    assert np.isnan(jb.MDP.from_arrays(BANDIT, [[[2], [5], [9]]]).reward_range).all()
    mdp = jb.MDP.from_arrays(BANDIT, [[2, 5, 9]])
    assert jb.solve(mdp).gain == 9
    for call in jb.lower_bound, lambda mdp: jb.simulate(jb.agents.UCRL2(), mdp, 10):
        with pytest.raises(jb.SolverError, match=r"reward_range.*gaussian"):
            call(mdp)


def test_rewards_for_each_transition_are_averaged_and_give_the_range():
    mdp = jb.MDP.from_arrays([[[0.25, 0.75]], [[1.0, 0.0]]], [[[8, -4]], [[3, 100]]])
    assert mdp.rewards.tolist() == [[-1], [3]] and mdp.reward_range.tolist() == [-4, 8]
    assert "averaged" in mdp.description.notes[0]


def test_costs_are_negated_rewards():
    costs = jb.MDP.from_costs(BANDIT, [[0.3, np.inf, 0.6]])
    assert costs.reward_range.tolist() == [-1, 0] and costs.mask.tolist() == [[True, False, True]]
    assert jb.solve(costs).gain == -0.3
    assert jb.lower_bound(costs).value == pytest.approx(0.3 / references.kl(0.6, 0.3))
    assert jb.MDP.from_costs(BANDIT, [[2, 5, 9]], reward_range=(1, 10)).reward_range.tolist() == [-10, -1]


def test_a_replaced_field_is_checked_when_it_is_used():
    mdp = jb.MDP.from_arrays(P, R)
    for broken in mdp.replace(transitions=2 * P), mdp.replace(transitions=changed(P, (0, 0), [2, -1, 0])):
        with pytest.raises(jb.InputError, match="state 0, action 0"):
            jb.solve(broken)
        result = jb.solve(broken, throw=False)
        assert result.status == jb.Status.INVALID_MODEL and np.isnan(result.gain)
    with pytest.raises(jb.InputError, match="rewards has shape"):
        jb.solve(mdp.replace(rewards=R[0]))
    assert jb.solve(mdp.replace(transitions=P * (1 + 1e-6))).gain == pytest.approx(jb.solve(mdp).gain, rel=1e-14)


def test_an_action_that_was_masked_has_no_row_to_bring_back():
    mdp = jb.MDP.from_costs(P, R, mask=changed(np.ones((3, 2)), (1, 1), 0))
    with pytest.raises(jb.InputError, match=r"state 1, action 1: .* sum to 0"):
        jb.solve(mdp.replace(mask=np.ones((3, 2), bool)))


def test_finite_rewards_keep_their_means_in_step():
    mdp = jb.MDP.from_arrays(BANDIT, None, "finite", reward_values=[0, 4], reward_probabilities=[0.5, 0.5])
    assert mdp.replace(reward_probabilities=np.tile([0.25, 0.75], (1, 3, 1))).rewards.tolist() == [[3, 3, 3]]
    with pytest.raises(jb.InputError, match="replace those"):
        mdp.replace(rewards=np.ones((1, 3)))


@pytest.mark.parametrize(
    ("options", "law"),
    [
        ({"rewards": R, "reward_range": (-1, 3)}, (R[1, 0], (R[1, 0] + 1) * (3 - R[1, 0]))),
        ({"rewards": R, "reward_model": "gaussian", "reward_variance": 4}, (R[1, 0], 4)),
        ({"rewards": R, "reward_model": "known"}, (R[1, 0], 0)),
        (
            {"reward_model": "finite", "reward_values": [0, 1, 4], "reward_probabilities": [0.5, 0.25, 0.25]},
            (1.25, 2.6875),
        ),
    ],
)
def test_a_step_has_the_models_law(x64, options, law):
    mdp, size = jb.MDP.from_arrays(P, **options), 100_000
    steps = jax.vmap(lambda key: jb.step(mdp, 1, 0, key))(jax.random.split(jax.random.key(0), size))
    assert stats.chisquare(np.bincount(steps.next_state), size * P[1, 0]).pvalue > 1e-3
    assert np.mean(steps.reward) == pytest.approx(law[0], abs=4 * np.sqrt(law[1] / size) + 1e-12)
    assert np.var(steps.reward) == pytest.approx(law[1], rel=0.02)


def test_a_step_refuses_an_unavailable_action():
    with pytest.raises(jb.InputError, match="action 3 is not available in state 1"):
        jb.step(jb.models.inventory(), 1, 3, jax.random.key(0))
