"""Models whose optimal policy leaves states unvisited."""

import numpy as np
import pytest
from scipy import optimize, special

import jaxrl_bounds as jb
from jaxrl_bounds.structures import KnownTransitions, Unstructured
from tests import programs, references
from tests.structures.examples import assert_confusing


def test_a_cycle_costs_what_the_closed_form_says():
    """The first action stays in state 0, or returns there. The second goes round all four states."""
    transitions = np.eye(4)[[[0, 1], [0, 2], [0, 3], [0, 0]]]
    cycle = np.array([0.3, 0.6, 0.45, 0.5])
    rewards, mask = np.column_stack([[0.7, 0, 0, 0], cycle]), np.array([[1, 1], [0, 1], [0, 1], [0, 1]], bool)
    information = optimize.minimize(
        lambda raised: references.kl(cycle, raised).sum(),
        np.full(4, 0.7),
        bounds=[(0.01, 0.99)] * 4,
        constraints={"type": "eq", "fun": lambda raised: raised.mean() - 0.7},
        tol=1e-14,
    ).fun
    bound = jb.lower_bound(jb.MDP.from_arrays(transitions, rewards, mask=mask), KnownTransitions(transitions))
    assert bound.value == pytest.approx(4 * (0.7 - cycle.mean()) / information, rel=1e-5)
    np.testing.assert_allclose(bound.rates[:, 1], 1 / information, rtol=1e-4)


@pytest.mark.parametrize("seed", range(4))
def test_a_chain_with_known_transitions_against_all_its_policies(seed):
    rng = np.random.default_rng(seed)
    transitions = jb.models.riverswim(4).transitions
    rewards = rng.uniform(0.1, 0.5, (4, 2))
    rewards[0, 0] = 0.6
    mdp, structure = jb.MDP.from_arrays(transitions, rewards), KnownTransitions(transitions)
    bound, exact = jb.lower_bound(mdp, structure), programs.known_transitions_constant(transitions, rewards)
    print("XX", bound.value, exact)
    assert not bound.tight and bound.upper == np.inf
    assert 0.5 * exact < bound.value <= exact * (1 + 1e-4)
    assert_confusing(mdp, structure, bound)


def test_the_queue_gets_the_program_of_its_confusing_models():
    mdp = jb.models.queue()
    bound = jb.lower_bound(mdp, Unstructured())
    assert bound.value > 0 and not bound.tight
    assert_confusing(mdp, Unstructured(), bound)
    others = bound.confusing.instance(bound.weights > 0)
    cuts = special.rel_entr(mdp.transitions, others.transitions).sum(-1) + references.kl(mdp.rewards, others.rewards)
    cuts, balance = cuts.reshape(len(cuts), -1), programs.flow_balance(mdp.transitions)
    costs = (jb.solve(mdp).gain - mdp.rewards).ravel()
    program = optimize.linprog(costs, -cuts, -np.ones(len(cuts)), balance, np.zeros(mdp.states))
    assert bound.value == pytest.approx(program.fun, rel=1e-4)


def test_six_arms_has_no_confusing_model():
    bound = jb.lower_bound(jb.models.six_arms())
    assert bound.value == bound.upper == 0 and bound.tight
