"""Chains that take so long to leave some states that the bias dwarfs the gaps."""

from fractions import Fraction

import jax
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import jaxrl_bounds as jb
from tests.formats.test_terminal import CASES

STATES = 5


def exact_gaps(transitions, rewards, policy, discount):
    """By Gauss-Jordan elimination in fractions. Without a discount, the last unknown is the gain."""
    rows, pay = (np.vectorize(Fraction, [object])(x) for x in (transitions, rewards))
    here, factor = np.arange(len(pay)), Fraction(discount or 1)
    rows[here, :, here] += 1 - rows.sum(-1)
    system = np.column_stack([np.eye(len(pay), dtype=int) - factor * rows[here, policy], pay[here, policy]])
    if discount is None:
        system[:, -2] = Fraction(1)
    for state in here:
        system[state] /= system[state, state]
        system -= np.outer(np.where(here == state, 0, system[:, state]), system[state])
    values, gain = system[:, -1], 0
    if discount is None:
        gain, values[-1] = values[-1], 0
    return (gain + values[:, None] - pay - factor * rows @ values).astype(float)


def test_slow_absorption():
    plan = jb.solve(jb.load(CASES / "slow_absorption.csv"))
    assert plan.gain == 0 and not plan.policy[:9].any()
    np.testing.assert_allclose(plan.bias, -(10.0 ** np.arange(10) - 1) / 0.9, rtol=1e-12)
    np.testing.assert_allclose(plan.gaps[:9, 1], 0.1 - 0.4 * plan.bias[1:], rtol=1e-12)


@pytest.mark.parametrize("discount", [None, 1 - 1e-13])
@settings(max_examples=25)
@given(st.integers(0, 2**32))
def test_gaps_in_wells_agree_with_exact_arithmetic(discount, seed):
    rng = np.random.default_rng(seed)
    well = rng.integers(3, size=STATES)
    weights = rng.random((STATES, 2, STATES)) * np.where(well[:, None, None] == well, 1, 10 ** -rng.uniform(8, 30))
    mdp = jb.MDP.from_arrays(weights, rng.random((STATES, 2)), normalise=True)
    plan = jb.solve(mdp) if discount is None else jb.solve_discounted(mdp, discount)
    expected = exact_gaps(mdp.transitions, mdp.rewards, plan.policy, discount)
    np.testing.assert_allclose(plan.gaps, expected, rtol=1e-7, atol=1e-7)


def two_wells(leave=1e-20):
    """The first two states are one well, and the next two another. Nothing leads to the last."""
    transitions = np.zeros((STATES, 2, STATES))
    transitions[:2, :, :2] = transitions[2:4, :, 2:4] = [[0.5, 0.5], [0.75, 0.25]]
    transitions[:2, :, 2] = transitions[2:4, :, 0] = leave
    transitions[4, :, 0] = 1
    return transitions, np.array([[0, 0], [0.2, 0.1], [0.6, 0.6], [1, 0.9], [0.5, 0]])


def test_a_gap_within_the_rounding_of_the_probabilities_is_still_refused():
    transitions, rewards = two_wells()
    transitions[4] = [[0.5, 0, 0.5, 0, 0], [0, 0.5, 0, 0.5, 0]]
    assert jb.solve(jb.MDP.from_arrays(transitions, rewards), throw=False).status == jb.Status.ILL_CONDITIONED


@pytest.mark.slow
def test_the_gain_keeps_its_gradient_and_the_gaps_give_no_false_one(x64):
    mdp, rows = jb.MDP.from_arrays(*two_wells()), np.zeros((STATES, 2, STATES))
    rows[2:4, 0, 2:4] = [-1, 1]  # the richer well holds half of the time, and its better state pays 0.4 more

    def outputs(t):
        plan = jb.solve(mdp.replace(transitions=mdp.transitions + t * rows))
        return jax.numpy.stack([plan.gain, plan.gaps[2, 1]])

    gain, gap = jax.jit(jax.jacfwd(outputs))(0.0)
    assert gain == pytest.approx(0.2) and np.isnan(gap)
