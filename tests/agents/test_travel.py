"""DEL where the optimal policy leaves states unvisited. The models share their sizes, and so their compilations."""

import jax
import numpy as np
import pytest

import jaxrl_bounds as jb
from experiments import del_travel
from experiments.learners import outside
from jaxrl_bounds import agents
from jaxrl_bounds.bounds.detours import Estimate, cheapest_models
from jaxrl_bounds.bounds.lifting import separable_rates
from jaxrl_bounds.structures.constraints import Known
from tests.references import kl

HORIZON = 10**5
LEVEL = np.log(HORIZON)


def moving(successors, rewards, slip=0.0):
    """Each pair leads to one state, or with the chance `slip` stays where it is."""
    rows = (1 - slip) * np.eye(6)[successors] + slip * np.eye(6)[:, None]
    return jb.MDP.from_arrays(rows, np.array(rewards))


def two_loops(far_reward):
    """A loop at each end of a corridor that pays little. The first action goes left, and the second right."""
    return moving(
        [[0, 1], [0, 2], [1, 3], [2, 4], [3, 5], [4, 5]], [[0.6, 0.1], *[[0.1, 0.1]] * 4, [0.1, far_reward]], 0.2
    )


# A loop in state 0, and a cycle through all six states that pays 0.03 less.
CYCLE = moving([[0, 1], [2, 2], [3, 3], [4, 4], [5, 5], [0, 0]], [[0.5, 0.47], *[[0.47, 0.1]] * 5])
ON_CYCLE = CYCLE.rewards == 0.47


def simulated(mdp, seeds=40, learner=None):
    return jb.simulate(learner or agents.DEL(), mdp, HORIZON, seeds, times=[])


def test_a_cycle_is_ruled_out_as_a_whole_and_at_little_more_than_that_costs():
    """Raising all six rewards is cheaper than any change of one pair."""
    runs = simulated(CYCLE)
    assert np.median(runs.visits[:, ON_CYCLE].sum(-1)) * kl(0.47, 0.5) > LEVEL
    assert runs.regret.mean() < 2.5 * 0.03 / kl(0.47, 0.5) * LEVEL


def test_a_far_loop_is_gone_to():
    assert 1 < simulated(two_loops(0.5)).visits[:, 5, 1].mean() * kl(0.5, 0.6) / LEVEL < 1.6


def test_a_trip_ends_on_arrival_for_the_last_visit(x64):
    owed = np.arange(12.0).reshape(6, 2) // 11
    itinerary = jb.bounds.Itinerary.start(6, 2)._replace(goals=owed, sought=owed > 0, costs=1 + 0 * owed)
    rows, at_rest = jax.device_put(two_loops(0.5).transitions), np.array([0, 0, 0, 0, 0, 1])
    followed = jax.jit(lambda state: itinerary.followed(lambda: rows, state, owed, at_rest, 9 + 0 * owed)[1:])
    policy, quotas = followed(0)
    assert (policy == 1).all() and quotas[5, 1] == 0
    policy, quotas = followed(5)
    assert (policy == at_rest).all() and quotas[5, 1] == 1


def test_tied_classes_are_both_kept_well_visited():
    runs = simulated(two_loops(0.6))
    assert np.minimum(runs.visits[:, 0, 0], runs.visits[:, 5, 1]).min() > HORIZON / 50
    assert runs.regret.mean() < 30 * LEVEL


def test_del_leaves_a_bank_that_its_estimate_prefers():
    mdp = jb.models.riverswim(variant="strehl-littman")
    regret = simulated(mdp, 500).regret
    assert regret.mean() < 2 * jb.lower_bound(mdp).value * LEVEL
    assert regret.max() < 0.15 * 0.0669 * HORIZON  # staying at the bank would lose the whole gain


@pytest.mark.parametrize("mdp", [jb.models.riverswim(), jb.models.queue()], ids=["riverswim", "queue"])
def test_a_users_copy_takes_the_same_paths(mdp):
    assert (simulated(mdp, 10, outside.MyDEL()).visits == simulated(mdp, 10).visits).all()


def test_the_search_shares_a_cycles_lift_by_the_visits(x64):
    """With Gaussian rewards of variance v, the least evidence is deficit^2 / (2 v sum 1 / visits)."""
    mdp = jax.device_put(CYCLE.replace(reward_model="gaussian"))
    visits = 1.0 + np.arange(12).reshape(6, 2) ** 2
    visits[0, 0], solution = 1e12, jb.solve(CYCLE)

    @jax.jit
    def evidence(fixed, turn):
        estimate = Estimate.of(mdp, solution.bias, solution.gaps, solution.policy, Known(mdp.transitions), visits)
        return (cheapest_models(estimate, fixed, turn) @ estimate.visits).reshape(6, 2)[ON_CYCLE]

    whole = 0.18**2 / (2 * mdp.reward_variance)
    for turn in 0, 1:
        np.testing.assert_allclose(evidence(np.zeros(12, bool), turn), whole / (1 / visits[ON_CYCLE]).sum(), rtol=0.01)
    np.testing.assert_allclose(evidence(np.ones(12, bool), 0), whole * visits[ON_CYCLE], rtol=0.01)


def test_known_entries_lower_a_pairs_rate(x64):
    mdp = jb.models.three_state()
    solution, rates = jb.solve(mdp), jax.jit(separable_rates)
    gaps, nothing = solution.gaps, np.full_like(mdp.transitions, np.nan)
    np.testing.assert_allclose(rates(mdp, solution.bias, gaps, Known(nothing)), jb.lower_bound(mdp).rates, rtol=1e-3)
    critical = (gaps > 0) & (mdp.rewards + gaps < 1)
    found = np.asarray(rates(mdp, solution.bias, gaps, Known(mdp.transitions)))
    np.testing.assert_allclose(
        1 / found[critical], kl(mdp.rewards[critical], (mdp.rewards + gaps)[critical]), rtol=1e-3
    )
    assert critical.any() and not found[~critical].any()


@pytest.mark.slow
def test_the_slope_is_near_the_floor_and_the_confusing_models_are_ruled_out():
    mdp, times = jb.models.queue(), 10 ** np.arange(9, 13)
    bound, runs = jb.lower_bound(mdp), jb.simulate(agents.DEL(), mdp, times[-1], 100, times=times)
    assert 0.85 < jb.study.log_slope(times, runs.regret).mean() / bound.value < 1.3
    for other in del_travel.binding(bound):
        assert (runs.visits.mean(0) * del_travel.divergences(mdp, other)).sum() > np.log(times[-1])
        regret = jb.simulate(agents.DEL(), del_travel.pushed(mdp, other), times[-1], 10, times=times).regret
        assert (regret[:, -1] < 3 * regret[:, 0]).all()


@pytest.mark.slow
def test_known_transitions_are_used_and_a_state_that_they_cut_off_is_given_up():
    learner = agents.DEL(jb.structures.KnownTransitions(jb.models.queue().transitions))
    regret = jb.simulate(learner, jb.models.queue(), 9 * HORIZON, 20, times=[]).regret
    assert regret.mean() < 1.6 * 29.6 * np.log(9 * HORIZON)  # without them, the floor is 271.6

    entered = moving([[1, 1], [1, 2], [1, 3], [2, 4], [3, 5], [4, 5]], two_loops(0.5).rewards[[1, 0, 2, 3, 4, 5]])
    learner = agents.DEL(jb.structures.KnownTransitions(entered.transitions))
    assert jb.simulate(learner, entered, 9 * HORIZON, 20, times=[]).regret.mean() < 50 * LEVEL
