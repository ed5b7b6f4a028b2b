"""States that nothing reaches change no bound and no learner. The reference is the model without them."""

import warnings

import jax
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.sparse import csgraph

import jaxrl_bounds as jb
from jaxrl_bounds import agents, structures
from jaxrl_bounds.mdp.reach import every_policy_ends, present_states, with_notes
from jaxrl_bounds.simulation.request import sizes
from jaxrl_bounds.simulation.settings import one_learner, warn_of_assumptions
from jaxrl_bounds.structures import operations
from jaxrl_bounds.study.entries import ready
from jaxrl_bounds.study.kinds.regret import regret_case
from jaxrl_bounds.study.running.identity import revisions_in
from jaxrl_bounds.study.sources import Models
from tests import references

PRESENT = np.array([False, True, True, False, True])
slow = pytest.mark.slow


def padded(small, reward_model="bernoulli"):
    """With two more states, which pay the most: one for ever, and one that leads to the others."""
    transitions, rewards = np.zeros((5, 2, 5)), np.ones((5, 2))
    transitions[0, :, 0] = transitions[3, :, 1] = 1
    transitions[np.ix_(PRESENT, [0, 1], PRESENT)], rewards[PRESENT] = small.transitions, small.rewards
    return jb.MDP.from_arrays(transitions, rewards, reward_model, start=1, reward_range=(0, 1))


SMALL = jb.MDP.from_arrays(*references.random_model(3, 3, 2))
RING = jb.MDP.from_arrays(np.eye(3)[[[1, 2], [2, 0], [0, 1]]], [[0.7, 0.2], [0.6, 0.3], [0.8, 0.4]])
DETOUR = jb.MDP.from_arrays(np.eye(3)[[[0, 1], [2, 0], [0, 1]]], [[0.7, 0.2], [0.6, 0.3], [0.5, 0.4]])


@given(st.integers(0, 10**6))
def test_reach_and_ends_agree_with_a_search_of_every_policy(seed):
    transitions, rewards = references.random_model(seed, 4, 2, density=0.15)
    transitions[3], rewards[3] = np.eye(4)[3], 0
    mdp = jb.MDP.from_arrays(transitions, rewards)
    assert (present_states(mdp) == np.isfinite(csgraph.shortest_path(transitions.sum(1))[0])).all()
    chains = [transitions[range(4), policy] for policy in np.ndindex(2, 2, 2, 2)]
    ends = all(np.isfinite(csgraph.shortest_path(chain)[:, 3]).all() for chain in chains)
    with jax.enable_x64(True):
        assert jax.jit(every_policy_ends)(mdp) == ends


@pytest.mark.parametrize("reward_model", ["bernoulli", pytest.param("known", marks=slow)])
def test_k_is_that_of_the_smaller_model(reward_model):
    ours, theirs = jb.lower_bound(padded(SMALL, reward_model)), jb.lower_bound(SMALL.replace(reward_model=reward_model))
    assert ours.tight and np.isinf(ours.gaps[~PRESENT]).all() and not ours.rates[~PRESENT].any()
    for field in "value", "simplified", "closed_form":
        assert getattr(ours, field) == pytest.approx(getattr(theirs, field), rel=1e-9)
    np.testing.assert_allclose(ours.rates[PRESENT], theirs.rates, rtol=1e-9)


@slow
def test_under_jit_in_a_batch_and_in_a_gradient(x64):
    def floor(mdp, rewards):
        return jb.lower_bound(mdp.replace(rewards=rewards)).value

    whole, mdp = jb.MDP.from_arrays(*references.random_model(0, 5, 2)), padded(SMALL)
    values = jax.jit(lambda batch: jb.lower_bound(batch).value)(jb.MDP.stack([mdp, whole]))
    np.testing.assert_allclose(values, [jb.lower_bound(SMALL).value, jb.lower_bound(whole).value], rtol=1e-9)
    slopes = jax.grad(floor, 1)(mdp, mdp.rewards)
    np.testing.assert_allclose(slopes[PRESENT], jax.grad(floor, 1)(SMALL, SMALL.rewards), rtol=1e-8)
    assert not slopes[~PRESENT].any()


@slow
def test_with_flow_balance():
    ours, theirs = (jb.lower_bound(mdp, structures.Unstructured()) for mdp in (padded(DETOUR), DETOUR))
    assert ours.value == pytest.approx(theirs.value, rel=1e-4) and theirs.value > 0
    (models := ours.confusing.instance(slice(None))).validate()
    assert not models.transitions[:, PRESENT][..., ~PRESENT].any()


@slow
def test_in_a_structure_that_the_absent_states_break():
    """The bound between the last two present states must not be dropped as following from those of the one between."""
    smooth = structures.Lipschitz([1, 2, 4], on="rewards").tightest(SMALL)
    smooth = smooth.replace(state_constant=1.05 * smooth.state_constant, action_constant=1.05 * smooth.action_constant)
    ours, theirs = jb.lower_bound(padded(SMALL), smooth.replace(states=None)), jb.lower_bound(SMALL, smooth)
    assert ours.tight and ours.value == pytest.approx(theirs.value, rel=1e-5)
    assert ours.simplified == pytest.approx(theirs.simplified) and theirs.value < jb.lower_bound(SMALL).value


def test_guarantees_notes_and_confusing_models():
    mdp = padded(SMALL)
    assert jb.bounds.Guarantees(mdp).ucrl2_sqrt(1e6).value == jb.bounds.Guarantees(SMALL).ucrl2_sqrt(1e6).value
    with warnings.catch_warnings(action="error"):
        warn_of_assumptions(agents.IMEDRL(), mdp)
    assert not jb.planning.is_ergodic(mdp) and "(2 of 5): 0, 3." in with_notes(mdp).description.notes[-1]
    assert with_notes(SMALL).description.notes == ()
    other = jb.study.confusing_model(mdp).transitions[np.ix_(PRESENT, [0, 1], PRESENT)]
    np.testing.assert_allclose(other, jb.study.confusing_model(SMALL).transitions, atol=1e-9)


EXACT = """del ucrl2b kl-ucrl ucrl3 del-published burnetas-katehakis olp mdp-dmed imed-rl greedy mbie mbie-eb
relative-q-learning"""


@pytest.mark.filterwarnings("ignore::jaxrl_bounds.AssumptionWarning")
@pytest.mark.parametrize("name", ["ucrl2", *(pytest.param(name, marks=slow) for name in EXACT.split())])
def test_a_learner_takes_the_path_that_it_takes_without_them(name):
    """Moves are certain, and a reward's draw does not depend on the number of states."""
    learner = agents.LEARNERS[name]()
    kind = learner.reward_models[0]
    models = padded(RING, kind), RING.replace(reward_model=kind)
    ours, theirs = (jb.simulate(learner, mdp, 3000, seeds=4) for mdp in models)
    assert not ours.visits[:, ~PRESENT].any() and (ours.visits[:, PRESENT] == theirs.visits).all()
    np.testing.assert_allclose(ours.regret, theirs.regret, atol=1e-9)


@slow
@pytest.mark.parametrize("name", ["psrl", "tsde", "agrawal-jia"])
def test_a_sampler_has_the_regret_that_it_has_without_them(name):
    learner, models = agents.LEARNERS[name](), (padded(SMALL, "known"), SMALL.replace(reward_model="known"))
    ours, theirs = (jb.study.estimate(jb.simulate(learner, mdp, 300, seeds=1000).regret[:, -1]) for mdp in models)
    assert abs(ours.mean - theirs.mean) < 4 * np.hypot(ours.standard_error, theirs.standard_error)


def test_a_terminal_start_is_refused_and_certain_ends_cost_nothing():
    cases = references.CASES
    for call in jb.lower_bound, lambda mdp: jb.simulate(agents.UCRL2(), mdp, 10):
        with pytest.raises(jb.SolverError, match="start is a terminal state"):
            call(jb.load(cases / "terminal_is_first.csv"))
    ending = jb.load(cases / "two_terminals.csv")
    bound = jb.lower_bound(ending)
    assert (bound.value, bound.upper, bound.tight) == (0, 0, True)
    assert "Every policy ends" in with_notes(ending).description.notes[-1]
    # With restarts it is a bandit whose arms win with chances 0.6 and 0.3.
    expected = 0.3 / (0.3 * np.log(0.3 / 0.6) + 0.7 * np.log(0.7 / 0.4))
    assert jb.lower_bound(jb.load(cases / "two_terminals.csv", terminal="restart")).value == pytest.approx(expected)


@slow
def test_the_best_policy_along_a_trajectory():
    ours, theirs = (jb.bounds.characteristic_time(mdp, 0.5, trajectory=True) for mdp in (padded(RING), RING))
    assert (ours.lower, ours.upper) == pytest.approx((theirs.lower, theirs.upper), rel=1e-5)
    options = {"discount": 0.5, "epsilon": 0.1}
    ours, theirs = (jb.simulate_online(agents.MDPNaS(), mdp, 10**6, 4, **options) for mdp in (padded(RING), RING))
    assert np.isfinite(theirs.stopped).all() and not ours.loss[:, -1].any()
    np.testing.assert_allclose(ours.stopped, theirs.stopped, rtol=0.3)


def test_a_controller_refuses_a_state_that_its_spec_rules_out():
    spec = jb.Spec.of(padded(RING))
    with pytest.raises(jb.InputError, match="with_all_states"):
        jb.Controller(agents.Uniform(), spec).act(0)
    assert jb.Controller(agents.Uniform(), spec.with_all_states()).act(0) in (0, 1)


@slow
def test_a_structure_is_fitted_and_explained_without_them():
    mdp, smooth = padded(SMALL), structures.Lipschitz(on="rewards")
    ours, theirs = smooth.tightest(mdp), smooth.replace(states=[1, 2, 4]).tightest(SMALL)
    assert (ours.state_constant, ours.action_constant) == pytest.approx((theirs.state_constant, theirs.action_constant))
    with pytest.raises(jb.SolverError, match=r"state [124], action \d\) and \(state [124], "):
        operations.check_inside(ours.replace(state_constant=0.0), mdp)
    # The bound between states 2 and 4 does not follow from those of state 3.
    edges = one_learner(agents.DEL(ours), mdp).structure._edges
    assert [4, 8] in edges.tolist()


@slow
def test_sensitivity_lists_the_numbers_of_the_smaller_model():
    ours = jb.study.sensitivity(padded(SMALL), structures.KnownRewards(np.where(PRESENT[:, None], np.nan, [[0, 0]])))
    theirs = jb.study.sensitivity(SMALL)
    np.testing.assert_allclose(*(np.sort(x[x["part"] == "reward"]["derivative"]) for x in (ours, theirs)), rtol=1e-3)


def test_several_ends_that_can_be_avoided_point_to_restarts():
    moves = np.eye(3)[[[0, 1, 2], [1, 1, 1], [2, 2, 2]]]
    with pytest.raises(jb.SolverError, match="--terminal restart"):
        jb.lower_bound(jb.MDP.from_arrays(moves, [[0, 0.5, 0.2], [0, 0, 0], [0, 0, 0]]))


@slow
def test_studies_mark_only_the_models_whose_runs_have_changed():
    def changes(mdp):
        case = regret_case(
            Models.of("m", mdp), ready({"u": agents.Uniform()}), sizes(9, None, 1, 0, 1), "step", "", None
        )
        return [name.split(maxsplit=2)[2] for name in revisions_in(case.jobs[1][1].parts)], case.frame.attrs["notes"]

    assert changes(SMALL) == ([], "[]") and changes(padded(SMALL))[0] == ["absent"]
    parts, notes = changes(jb.load(references.CASES / "trap.csv"))
    assert parts == ["bias span"] and "can be negative" in notes
