"""Tasks that end, from every source of models."""

import json
from pathlib import Path

import gymnasium
import jax
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import jaxrl_bounds as jb
from jaxrl_bounds.cli import main
from jaxrl_bounds.study import find_model
from jaxrl_bounds.study.files import read_study

CASES = Path(__file__).parents[1] / "data" / "cases"
# State 2 has no action, and state 3 stays put and pays nothing.
P = np.zeros((4, 2, 4))
P[0], P[1, 0], P[3, :, 3] = [[0, 0.5, 0.5, 0], [0.2, 0.2, 0, 0.6]], [0.25, 0, 0.25, 0.5], 1
R = np.array([[0.1, 0.3], [0.8, 0], [0, 0], [0, 0]])
START = np.array([0.75, 0.25, 0, 0])
ABSORBING = P.copy()
ABSORBING[2, 0, 2] = 1
RESTARTING = ABSORBING * [1, 1, 0, 0] + ABSORBING[..., 2:].sum(-1, keepdims=True) * START


def sources(folder):
    state, action = np.nonzero(P.any(-1))
    rows = [f"{s},{a},{y},{P[s, a, y]},{R[s, a]},{START[s]}\n" for s, a, y in np.argwhere(P)]
    (folder / "m.csv").write_text("state,action,next_state,probability,reward,start_probability\n" + "".join(rows))
    np.savez(folder / "m.npz", P=P, R=R, d_0=START)
    jb.save(jb.MDP.from_arrays(P, R, start=START), folder / "m.mat")
    table = [[[(p, y, R[s, a], False) for y, p in enumerate(P[s, a]) if p] for a in range(2)] for s in range(4)]
    return {
        "arrays": lambda **given: jb.MDP.from_arrays(P, R, start=START, **given),
        "costs": lambda **given: jb.MDP.from_costs(P, -R, start=START, **given),
        "csv": lambda **given: jb.load(folder / "m.csv", **given),
        "finite": lambda **given: jb.load(folder / "m.csv", reward_model="finite", **given),
        "npz": lambda **given: jb.load(folder / "m.npz", start_key="d_0", **given),
        "mat": lambda **given: jb.load(folder / "m.mat", **given),
        "toolbox": lambda **given: jb.from_mdptoolbox(P.swapaxes(0, 1), R, start=START, **given),
        "pairs": lambda **given: jb.from_quantecon(
            R[state, action], P[state, action], s_indices=state, a_indices=action, start=START, **given
        ),
        "table": lambda **given: jb.from_gymnasium(table, start=START, **given),
    }


@pytest.mark.parametrize(("terminal", "expected"), [("absorb", ABSORBING), ("restart", RESTARTING)])
def test_every_source_means_the_same(tmp_path, terminal, expected):
    for name, source in sources(tmp_path).items():
        mdp = source(terminal=terminal)
        np.testing.assert_allclose(mdp.transitions, expected, err_msg=name)
        np.testing.assert_allclose(mdp.rewards, R, err_msg=name)
        assert (mdp.mask == expected.any(-1)).all() and (mdp.start == START).all()
        with pytest.raises(jb.InputError, match='"restart" or "absorb"'):
            source(terminal="stop")


@pytest.mark.parametrize("suffix", [".csv", ".npz", ".mat"])
def test_a_saved_task_comes_back_and_can_restart_later(tmp_path, suffix):
    file = tmp_path / f"saved{suffix}"
    for saved, loaded in ("restart", None), ("restart", "restart"), ("absorb", "restart"):
        jb.save(jb.MDP.from_arrays(P, R, start=START, terminal=saved), file)
        np.testing.assert_allclose(jb.load(file, terminal=loaded).transitions, RESTARTING)


def test_a_saved_lake_restarts_as_gymnasiums_does(tmp_path):
    env = gymnasium.make("FrozenLake-v1")
    jb.save(jb.from_gymnasium(env, "absorb"), tmp_path / "lake.npz")
    mdp = jb.load(tmp_path / "lake.npz", terminal="restart")
    np.testing.assert_allclose(mdp.transitions, jb.from_gymnasium(env).transitions)
    assert not any("stays put" in note for note in mdp.description.notes)
    assert "terminal states (5, 7, 11, 12, 15)" in mdp.description.notes[-1]


def test_a_state_with_no_action_is_terminal():
    mdp = jb.load(CASES / "terminal_without_action.csv")
    assert jb.solve_discounted(mdp, 0.9).values == pytest.approx([6.2 / 0.82, 10, 0])
    assert "A state with no action is terminal (end)." in mdp.description.notes


@given(st.integers(0, 2**32))
def test_the_gain_with_restarts_is_an_episodes_reward_over_its_length(seed):
    rng = np.random.default_rng(seed)
    rows, pay, start = rng.dirichlet(np.ones(3), 3), rng.random(3), rng.dirichlet(np.ones(3))
    live = np.arange(3) != rng.integers(3)
    mdp = jb.MDP.from_arrays((rows * live[:, None])[:, None], pay, start=start, terminal="restart")
    visits = np.linalg.solve(np.eye(2) - rows[live][:, live].T, start[live])
    assert jb.solve(mdp).gain == pytest.approx(visits @ pay[live] / visits.sum()) and not mdp.start[~live].any()


def test_restarts_in_a_batch_and_under_a_trace(x64):
    def build(transitions, start):
        return jb.MDP.from_arrays(transitions, R, start=start, terminal="restart")

    np.testing.assert_allclose(jax.jit(build)(P, START).transitions, RESTARTING)
    assert np.isnan(jax.jit(build)(P, 2).start).all()  # which is INVALID_MODEL wherever it is used
    batch = jb.MDP.from_arrays([P, RESTARTING], [R, R], start=START, terminal="restart")
    np.testing.assert_allclose(batch.transitions, [RESTARTING, RESTARTING])


def test_a_terminal_start_cannot_restart_and_the_advice_works(capsys):
    command = ["solve", str(CASES / "terminal_is_first.csv"), "--terminal", "restart", "--json"]
    assert main(command) == 1 and "the start (0) is terminal" in capsys.readouterr().err
    assert main([*command, "--start", "1"]) == 0 and json.loads(capsys.readouterr().out)["gain"] == pytest.approx(0.9)


def test_a_terminal_start_does_not_choose_another_layout(tmp_path):
    np.savez(tmp_path / "m.npz", P=[[[1, 0], [1, 0]], [[0, 1], [0.5, 0.5]]], R=[[0, 0], [1, 1]])
    with pytest.raises(jb.InputError, match="could be sas or ass"):
        jb.load(tmp_path / "m.npz", terminal="restart")


def test_names_and_study_files_take_it():
    restarting = jb.models.discounted_minimax(terminal="restart").transitions
    assert restarting[1, 0, 0] == pytest.approx(1 - 2.6 / 2.7)
    np.testing.assert_allclose(find_model("discounted-minimax", terminal="restart").transitions, restarting)
    assert find_model("gymnasium:FrozenLake-v1", terminal="absorb").transitions[5, 0, 5] == 1
    with pytest.raises(jb.InputError, match="give it once"):
        find_model("gymnasium:FrozenLake-v1,terminal=absorb", terminal="restart")
    entry = {"file": str(CASES / "terminal_is_first.csv"), "terminal": "restart"}
    with pytest.raises(jb.InputError, match=r"the start \(0\) is terminal"):
        read_study({"models": [entry], "learners": ["ucrl2"], "horizon": 10})


def test_the_range_includes_the_end_only_where_it_is_paid(tmp_path):
    (file := tmp_path / "m.csv").write_text("s,a,to,p,cost\nx,go,x,0.5,2\nx,go,end,0.5,4\n")
    assert jb.load(file).reward_range.tolist() == [-4, 0]
    assert sorted(jb.load(file, reward_model="finite").reward_values) == [-4, -2, 0]
    assert jb.load(file, reward_range=(2, 4), terminal="restart").reward_range.tolist() == [-4, -2]
    with pytest.raises(jb.InputError, match=r"state end.*terminal and pays 0, which the range \[2, 4\] must include"):
        jb.load(file, reward_range=(2, 4))


def test_restarts_do_not_hide_a_bad_row():
    with pytest.raises(jb.InputError, match="negative number"):
        jb.MDP.from_arrays([[[0.5, 0.7, -0.2]], [[0, 0, 0]], [[0, 0, 0]]], [1, 0, 0], terminal="restart")
