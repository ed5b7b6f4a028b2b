"""Leaping against stepping, and against exact laws at horizons that stepping cannot reach."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy import stats

import jaxrl_bounds as jb
from jaxrl_bounds import agents
from jaxrl_bounds.simulation import Simulation, leap, replicate_key, run
from tests import references
from tests.simulation.test_laws import least_p_value

pytestmark = pytest.mark.usefixtures("optimised")


class Given(agents.Episodic):
    """The same plan in every episode. It remembers the counts at the end of the first."""

    policy: np.ndarray
    quotas: np.ndarray
    steps: int

    def init(self, spec):
        return jb.Counts.zeros(spec), 0

    def plan(self, memory, counts, key):
        first = jax.tree.map(lambda new, old: jnp.where(memory[1] == 1, new, old), counts, memory[0])
        return (first, memory[1] + 1), agents.Plan(self.policy, self.quotas, self.steps)


class GivenAndPrompt(Given):
    stops_after_quota = True


def chains():
    """Action 0 follows the chain, and action 1 mixes, so that the model as a whole has one gain."""
    dense, _rewards = references.random_model(0, 4, 2)
    tiny = 2e-4
    yield "dense", dense[:, 0]
    yield "banded", jb.models.riverswim(4).transitions[:, 1]
    yield "periodic", [[0, 0, 0.3, 0.7], [0, 0, 0.6, 0.4], [0.5, 0.5, 0, 0], [0.1, 0.9, 0, 0]]
    yield "nearly reducible", [[0.3, 0.7 - tiny, tiny, 0], [1, 0, 0, 0], [0, 0, 0.5, 0.5], [0, tiny, 0.9, 0.1 - tiny]]
    yield "multichain", [[1 - 10 * tiny, 5 * tiny, 5 * tiny, 0], [0, 1, 0, 0], [0, 0, 0.2, 0.8], [0, 0, 1, 0]]
    yield "rare state", [[0.4, 0.6 - 5 * tiny, 0, 5 * tiny], [0.2, 0.3, 0.5, 0], [1, 0, 0, 0], [0.5, 0, 0, 0.5]]


def model(chain, reward_model="bernoulli"):
    transitions, rewards = references.random_model(1, 4, 2)
    transitions[:, 0] = chain
    if reward_model != "finite":
        return jb.MDP.from_arrays(transitions, rewards, reward_model)
    laws = references.random_model(2, 4, 2, density=0.7)[0]
    return jb.MDP.from_arrays(transitions, None, "finite", reward_values=[2, -1, 0.5, 3], reward_probabilities=laws)


def both_counts(mdp, counts, memory):
    return counts, memory[0]


def samples(learner, mdp, engine, horizon=12_000, seeds=1200):
    """Every count, the end state and the length of the first episode; the same at two checkpoints; the regrets."""
    runs = jb.simulate(
        learner, mdp, horizon, seeds, seed=engine == "step", times=[5000], record=both_counts, engine=engine
    )
    assert not runs.status.any() and (runs.records[0].time == runs.times).all()
    columns = [runs.episodes, runs.regret, runs.realised_regret]
    for counts in runs.records:
        assert (counts.transitions.sum(-1) == counts.visits).all() and (counts.visits.sum((2, 3)) == counts.time).all()
        flow = counts.transitions.sum((2, 3)) - counts.visits.sum(-1)
        assert (flow == np.eye(4)[counts.state] - np.eye(4)[0]).all()
        columns += [counts.transitions, counts.visits, counts.reward_sums, counts.state, counts.time]
    return np.column_stack([column.reshape(seeds, -1) for column in columns]).round(7)


QUOTAS = np.array([[1500, 900], [1400, 1], [2500, 700], [1200, 400]])
CHAINS = dict(chains())


@pytest.mark.parametrize("name", CHAINS)
@pytest.mark.parametrize(
    "kind", ["deterministic", "randomised", pytest.param("randomised, stopping after", marks=pytest.mark.slow)]
)
def test_leaping_agrees_in_law_with_stepping(name, kind):
    quotas = np.where(np.arange(4)[:, None] == 3, 1, QUOTAS) if name == "rare state" else QUOTAS
    mixed = (
        np.array([[0.7, 0.3], [0.9995, 0.0005], [1, 0], [0.5, 0.5]])
        if name in ("dense", "banded")
        else np.tile([1 - 2e-4, 2e-4], (4, 1))
    )
    learner, reward_model = {
        "deterministic": (Given(np.zeros(4, int), quotas, 5500), "bernoulli"),
        "randomised": (Given(mixed, quotas, 5500), "finite"),
        "randomised, stopping after": (GivenAndPrompt(mixed, quotas, 5500), "gaussian"),
    }[kind]
    mdp = model(CHAINS[name], reward_model)
    assert least_p_value(samples(learner, mdp, "leap"), samples(learner, mdp, "step")) > 1e-3


def test_the_comparison_catches_a_quota_that_is_off_by_one():
    mdp, learner = model(CHAINS["dense"]), Given(np.zeros(4, int), QUOTAS, 5500)
    planted = learner.replace(quotas=QUOTAS + 1)
    assert least_p_value(samples(planted, mdp, "leap"), samples(learner, mdp, "step")) < 1e-9


@pytest.mark.slow
def test_a_learner_has_the_same_final_regret():
    learner, mdp = agents.UCRL2(radius_scale=0.3), jb.models.riverswim()
    leapt, stepped = (jb.simulate(learner, mdp, 1.1e6, 300, engine=engine) for engine in ("auto", "step"))
    assert (leapt.regret[:, 10] == stepped.regret[:, 10]).all() and (leapt.visits != stepped.visits).any()
    columns = [np.column_stack([x.regret[:, -1], x.episodes, x.visits.reshape(300, -1)]) for x in (leapt, stepped)]
    assert least_p_value(*columns) > 1e-3


def test_rare_moves_at_a_horizon_of_1e13():
    """Two clusters, with a crossing in 1e12 steps: a telegraph process, whose first switch is exponential."""
    chain = [[0.5, 0.5 - 2e-12, 2e-12, 0], [0.5, 0.5, 0, 0], [0, 0, 0.5, 0.5], [0, 2e-12, 0.5, 0.5 - 2e-12]]
    learner = Given(np.zeros(4, int), np.where(np.arange(4)[:, None] == 2, 1, 2**62) + 0 * QUOTAS, 2**62)

    def counts(learner, horizon, seeds):
        runs = jb.simulate(learner, model(chain), horizon, seeds, times=[], record=both_counts)
        assert not runs.status.any() and (runs.visits.sum((1, 2)) == horizon).all()
        return jax.tree.map(lambda x: x[:, -1], runs.records[0])

    last = counts(learner.replace(quotas=0 * QUOTAS + 2**62), 10**13, 600)
    crossings = last.transitions[:, 0, 0, 2] + last.transitions[:, 3, 0, 1]
    assert abs(crossings.mean() - 10) < 4 * np.sqrt(10 / 600) and crossings.var() == pytest.approx(10, rel=0.25)
    visits, mean = last.visits[:, 0, 0], model(chain).rewards[0, 0]
    for hits, chance in (last.transitions[:, 0, 0, 0], 0.5), (last.reward_tallies[:, 0, 0, 1], mean):
        assert stats.kstest((hits - visits * chance) / np.sqrt(visits * chance * (1 - chance)), "norm").pvalue > 1e-3


def test_passing_a_quota_is_reported(monkeypatch):
    class Reckless(Given):
        """A new class, so that it compiles with the patch."""

    monkeypatch.setattr(leap, "SURPRISE", -1.5)
    with pytest.warns(RuntimeWarning, match="a leap passed a quota"):
        runs = jb.simulate(Reckless(np.zeros(4, int), QUOTAS, 5500), model(CHAINS["dense"]), 10**4, 50, engine="leap")
    assert (np.isnan(runs.regret[:, -1]) == (runs.status == jb.Status.QUOTA_PASSED)).all()


@pytest.mark.parametrize("name", ["ucrl2", "psrl", "del"])
def test_a_gap_of_1e_7_is_found(name):
    """With so little noise, K log T is 0.06. A learner that took the gap for a tie would lose up to 1e6."""
    mdp = jb.MDP.from_arrays([[[1.0], [1.0]]], [[0.5, 0.5 + 1e-7]], "gaussian", reward_variance=1e-10)
    runs = jb.simulate(agents.LEARNERS[name](), mdp, 10**13, 20)
    assert 0 < np.median(runs.regret[:, -1]) < 20


@pytest.mark.slow
def test_del_has_the_slope_k_up_to_1e12():
    mdp = jb.models.three_state()
    results = jb.compare(mdp, "del", 10**12, 100)
    assert jb.study.regret_slopes(results)["slope_over_K"][0] == pytest.approx(1, abs=0.15)
    pairs = jb.study.visit_slopes(results)
    assert (pairs["slope"] * jb.solve(mdp).gaps[[0, 1, 2], [1, 0, 1]]).sum() == pytest.approx(
        jb.study.regret_slopes(results)["slope"][0]
    )
    assert pairs["over_log"].values == pytest.approx(
        results["visits"].values.mean((0, 1))[[0, 1, 2], [1, 0, 1]] / np.log(1e12)
    )
    assert len(jb.study.asymptotics_figure(results).axes[1].lines) == 4


@pytest.mark.slow
def test_lanes_in_lockstep_leap_with_the_same_law(x64):
    jax.config.update("jax_disable_most_optimizations", True)
    learner, mdp = Given(np.zeros(4, int), 10**6 * QUOTAS, 2**62), model(CHAINS["dense"])
    keys = jnp.stack([replicate_key(0, index) for index in range(100)])
    lanes = jax.jit(jax.vmap(lambda key: run(learner, mdp, key, np.array([10**10]), block=64)))(keys)
    alone = jb.simulate(learner, mdp, 10**10, 600, seed=1, times=[], record=both_counts)
    assert (lanes.visits.sum((1, 2)) == 10**10).all() and not lanes.status.any()
    assert least_p_value(np.asarray(lanes.visits[..., 0]), alone.visits[..., 0]) > 1e-3


@pytest.mark.parametrize(
    ("learner", "cause"),
    [(agents.RelativeQLearning(), "every step"), pytest.param(agents.TSDE(), "stay short", marks=pytest.mark.slow)],
)
def test_a_learner_that_cannot_leap_gets_a_forecast(learner, cause):
    with pytest.warns(jb.LongRunWarning, match=f"{cause}: this will take about .* (hours|days|years)"):
        Simulation(learner, jb.models.three_state(), 10**13, 10**4).warn_if_long()


@pytest.mark.slow
def test_slow_planning_gets_a_warning_at_any_horizon():
    with pytest.warns(jb.LongRunWarning, match="plans slowly on a model of this size"):
        Simulation(agents.PSRL(), jb.study.find_model("dense:states=200,actions=8"), 1000, 10**5).warn_if_long()


def test_a_learner_that_leaps_needs_none_and_a_stepwise_one_cannot():
    assert Simulation(agents.UCRL2(), jb.models.riverswim(), 10**13, 10**4).forecast() is None
    with pytest.raises(jb.InputError, match="cannot leap"):
        jb.simulate(agents.RelativeQLearning(), jb.models.riverswim(), 10, engine="leap")


@pytest.mark.slow
@pytest.mark.parametrize(
    ("learner", "mdp"),
    [
        (agents.Uniform(), jb.models.bandit()),  # one episode, cut by the default checkpoints
        (agents.EpsilonGreedy(epsilon=1.0, decay=1.0), jb.models.bandit()),  # rare actions with small quotas
        (agents.DEL(), jb.models.bandit((0.5, 0.5, 0.4))),  # a tie
        (agents.UCRL2B(), jb.models.jao(2, 1e-9, 5e-10)),  # planning on a model that hardly mixes
    ],
    ids=lambda value: getattr(value, "title", ""),
)
def test_awkward_runs_reach_1e13(learner, mdp):
    """Each would take hours if its leaps, or its planner's jumps, stalled."""
    runs = jb.simulate(learner, mdp, 10**13, 4)
    assert not runs.status.any() and runs.episodes.max() < 2000
