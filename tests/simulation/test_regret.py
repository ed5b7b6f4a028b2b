"""`regret` against the exact expected regret, and learners on models that once defeated them."""

import numpy as np
import pytest

import jaxrl_bounds as jb
from jaxrl_bounds import agents
from tests import references

TRAP = jb.load(references.CASES / "trap.csv")
DOUBLING = agents.PSRL(prior=1, growth=1, reward_prior=1, temperature=1)


@pytest.mark.parametrize("escape", [1e-2, 1e-4, 1e-6])
def test_the_mean_is_the_expected_regret_at_any_bias_span(escape):
    """Uniform play soon falls in the trap. Its expected rewards come from powers of its chain."""
    transitions = np.array(TRAP.transitions)
    transitions[1, 0] = escape, 1 - escape
    mdp, times = TRAP.replace(transitions=transitions), [1, 10, 100, 1000, 10_000]
    policy = mdp.mask / mdp.mask.sum(-1, keepdims=True)
    chain, law, losses = (policy[..., None] * transitions).sum(1), mdp.start, []
    for _ in range(times[-1]):
        losses.append(0.8 - law @ (policy * mdp.rewards).sum(-1))
        law = law @ chain
    runs = jb.simulate(agents.Uniform(), mdp, times[-1], 2000, times=times)
    exact, found = np.cumsum(losses)[np.array(times) - 1], jb.study.estimate(runs.regret)
    assert (np.abs(found.mean - exact) < 4 * found.standard_error).all()
    assert found.standard_error[-1] < 0.005 * exact[-1]
    by_gaps = jb.study.estimate((runs.visits * np.where(mdp.mask, jb.solve(mdp).gaps, 0)).sum((1, 2)))
    assert by_gaps.mean - exact[-1] > 4 * found.standard_error[-1]  # which visits times gaps alone would fail


def test_no_run_in_a_trap_loses_more_than_there_is():
    regret = jb.simulate(agents.UCRL2(), TRAP, 10**4).regret[:, -1]
    assert regret.max() <= 8000 and regret.mean() > 6000


def test_ucrl2_plans_on_a_periodic_model(optimised):
    regret = jb.simulate(agents.UCRL2(), jb.load(references.CASES / "periodic.csv"), 10**12, 4, times=[10**9]).regret
    assert (regret[:, 1] < 3 * regret[:, 0]).all()


@pytest.mark.parametrize("reward_model", ["known", "gaussian"])
@pytest.mark.parametrize("shift", [1e6, -1e12, 1e15])
def test_a_shift_of_the_rewards_leaves_k_or_gives_a_status(reward_model, shift):
    transitions, rewards = references.random_model(0, 3, 2, (300,))
    plain, shifted = (
        jb.lower_bound(jb.MDP.from_arrays(transitions, rewards + by, reward_model), throw=False) for by in (0, shift)
    )
    answered = ~jb.numerics.failed(shifted.status) & (np.ptp(rewards + shift, axis=(1, 2)) > 0)
    np.testing.assert_allclose(shifted.value[answered], plain.value[answered], rtol=1e-3)
    assert answered.all() or abs(shift) > 1e6


@pytest.mark.slow
def test_the_interval_of_psrl_covers_its_mean(optimised):
    def coverage(learner):
        finals = jb.simulate(learner, jb.models.three_state(), 10**6, 4000, times=[]).regret[:, -1]
        found = jb.study.estimate(np.random.default_rng(0).choice(finals, (100, 2000)))
        return np.mean((found.low <= finals.mean()) & (finals.mean() <= found.high))

    assert coverage(agents.PSRL()) >= 0.9 > 0.7 > coverage(DOUBLING)


@pytest.mark.slow
def test_psrl_learns_a_model_whose_best_rewards_are_near_the_top(optimised):
    """A machine wears by one level in five steps. Only its last two levels cost much, and so does a repair."""
    wear = 0.8 * np.eye(10) + 0.2 * np.eye(10)[np.minimum(np.arange(10) + 1, 9)]
    costs = np.stack([20.0 * (np.arange(10) >= 8), np.full(10, 2.0)], 1)
    mdp = jb.MDP.from_costs(np.stack([wear, np.eye(10)[[0] * 10]], 1), costs, reward_range=(0, 20))

    def growth(learner):
        earlier, later = jb.simulate(learner, mdp, 10**9, 100, times=[10**7]).regret.mean(0)
        return later / earlier

    assert growth(agents.PSRL()) < 2 < 20 < growth(DOUBLING)


@pytest.mark.slow
def test_optimism_does_not_look_for_a_lakes_holes(optimised):
    gymnasium = pytest.importorskip("gymnasium")
    lake = jb.from_gymnasium(gymnasium.make("FrozenLake-v1", desc=["SF", "HG"]), terminal="restart")
    small = jb.MDP.from_arrays(lake.transitions[:2, :, :2], lake.rewards[:2])
    ours, theirs = (jb.study.estimate(jb.simulate(agents.UCRL2(), mdp, 10**8).regret[:, -1]) for mdp in (lake, small))
    assert abs(ours.mean - theirs.mean) < 4 * np.hypot(ours.standard_error, theirs.standard_error) < 2000
