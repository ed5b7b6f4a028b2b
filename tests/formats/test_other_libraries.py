"""Models as other libraries hold them."""

import gymnasium
import numpy as np
import pytest
from scipy import stats

import jaxrl_bounds as jb
from tests import references
from tests.formats.test_terminal import CASES


def test_a_row_of_zeros_is_an_unavailable_action():
    mdp = jb.load(CASES / "zero_rows.npz")
    assert mdp.mask.tolist() == [[True, False], [False, True], [True, True]]
    assert jb.solve(mdp).gain == pytest.approx(4 / 11) and "action 1 in state 0" in mdp.description.notes[0]


def test_rows_of_zeros_that_the_rewards_explain_settle_the_layout(tmp_path):
    transitions = np.array([[[0.5, 0.5], [0, 0]], [[0.2, 0.8], [1, 0]]])
    np.savez(tmp_path / "m.npz", Q=transitions, R=[[0.5, -np.inf], [0, 1]])
    np.testing.assert_allclose(jb.load(tmp_path / "m.npz").transitions, transitions)


@pytest.mark.parametrize("actions", [2, 3])
def test_a_toolbox_solver_holds_a_vector_of_rewards_for_each_action(actions):
    transitions, rewards = references.random_model(0, 3, actions)
    matrices = tuple(transitions.swapaxes(0, 1))
    for given in tuple(rewards.T), rewards, rewards.tolist():
        assert (jb.from_mdptoolbox(matrices, given).rewards == rewards).all()
    if actions == 3:
        with pytest.raises(jb.InputError, match="one for each of either"):
            jb.from_mdptoolbox(matrices, list(rewards.T))


class Coarse(gymnasium.ObservationWrapper):
    def __init__(self, env):
        super().__init__(env)
        self.observation_space = gymnasium.spaces.Discrete(2)
        self.P = {0: {0: [(1.0, 1, 0.25, False)]}, 1: {0: [(1.0, 0, 0.75, False)]}}


@pytest.mark.parametrize("name", ["Blackjack-v1", "FrozenLake-v1"])
def test_the_table_on_a_wrapper_is_the_model(name):
    env = Coarse(gymnasium.wrappers.TransformReward(gymnasium.make(name), lambda reward: -reward))
    mdp = jb.from_gymnasium(gymnasium.wrappers.TimeLimit(env, 9))
    assert mdp.rewards.tolist() == [[0.25], [0.75]] and mdp.start.tolist() == [1, 0]
    assert mdp.description.notes == ("These wrappers are not part of the model: TimeLimit.",)
    with pytest.raises(jb.InputError, match="pass the Coarse within it"):
        jb.from_gymnasium(gymnasium.wrappers.TransformReward(env, abs))


def test_entries_of_three_parts_take_their_rewards_from_the_laws():
    class River(gymnasium.Env):
        def __init__(self):
            self.P = {0: {0: [(0.4, 0, False), (0.6, 1, False)]}, 1: {0: [(1.0, 0, False)]}}
            self.R, self.isd = {0: {0: stats.bernoulli(0.1)}, 1: {0: stats.beta(3, 1)}}, np.array([0.0, 1.0])

    mdp = jb.from_gymnasium(River())
    assert mdp.transitions[:, 0].tolist() == [[0.4, 0.6], [1, 0]] and mdp.start.tolist() == [0, 1]
    assert mdp.rewards[:, 0] == pytest.approx([0.1, 0.75])
    with pytest.raises(jb.InputError, match="three parts, with no reward"):
        jb.from_gymnasium(River().P)
