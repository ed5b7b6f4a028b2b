"""The total reward, at a discount of 1."""

import itertools
import json

import jax
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import jaxrl_bounds as jb
from jaxrl_bounds.cli import main
from tests import references
from tests.formats.test_terminal import CASES

STATES, ACTIONS = 3, 3  # those of undiscounted.csv, so that one compilation serves all


def best_totals(transitions, rewards):
    """Each policy's totals, and the best; or None if play that never stops paying earns more, or cannot be avoided."""
    here, totals, gains, limits = np.arange(STATES), {}, [], []
    for policy in itertools.product(range(ACTIONS), repeat=STATES):
        chain, pay = transitions[here, policy], rewards[here, policy]
        limit = references.limit_matrix(chain)
        bias = np.linalg.solve(np.eye(STATES) - chain + limit, pay - limit @ pay)
        gains.append(limit @ pay)
        limits.append(np.where(abs(gains[-1]) < 1e-9, bias, -np.inf))
        totals[policy] = np.where(limit @ abs(pay) < 1e-9, bias, -np.inf)
    best = np.max([*totals.values()], 0)
    finite = abs(np.max(gains, 0)).max() < 1e-9 and (best > np.max(limits, 0) - 1e-7).all()
    return totals, best if finite else None


@pytest.mark.parametrize("kind", ["costs", "prizes", "both signs", "cycles that break even"])
@given(st.integers(0, 2**32))
def test_values_and_policy_agree_with_trying_every_policy(kind, seed):
    rng, pairs = np.random.default_rng(seed), (STATES, ACTIONS)
    first, second = np.eye(STATES)[rng.integers(STATES, size=(2, *pairs))]
    transitions = np.where(rng.random((*pairs, 1)) < 0.3, (first + second) / 2, first)
    potential = rng.integers(-2, 3, STATES)
    rewards = {
        "costs": rng.integers(-2, 1, pairs),
        "prizes": rng.choice([0, 0, 0, 0, 1], pairs),
        "both signs": rng.choice([-2, -1, 0, 0, 1], pairs),
        "cycles that break even": potential[:, None] - transitions @ potential - rng.choice([0, 0, 1, 3], pairs),
    }[kind]
    if rng.random() < 0.7:
        transitions[-1], rewards[-1] = np.eye(STATES)[-1], 0
    plan = jb.solve_discounted(jb.MDP.from_arrays(transitions, rewards), 1.0, throw=False)
    totals, best = best_totals(transitions, rewards)
    if best is None:
        assert plan.status == jb.Status.NO_TOTAL and np.isnan(plan.values).all()
    else:
        np.testing.assert_allclose([plan.values, totals[tuple(plan.policy)]], [best, best], atol=1e-9)
        np.testing.assert_allclose(plan.gaps, best[:, None] - rewards - transitions @ best, atol=1e-9)


def test_a_cycle_that_breaks_even_has_no_total_unless_ending_is_as_good():
    moves = np.eye(3)[[[1, 2, 2], [0, 2, 2], [2, 2, 2]]]
    poor, fair = (jb.MDP.from_arrays(moves, [[2, pay, -9], [-2, -9, -9], [0, 0, 0]]) for pay in (0.5, 1))
    with pytest.raises(jb.SolverError, match="rewards go on for ever"):
        jb.solve_discounted(poor, 1)
    plan = jb.solve_discounted(fair, 1)
    assert plan.values.tolist() == [1, -1, 0] and plan.policy[:2].tolist() == [1, 0]


def test_the_command_gives_the_total(capsys):
    command = ["solve", str(CASES / "undiscounted.csv"), "--discount", "1"]
    assert main([*command, "--json"]) == 0
    found = json.loads(capsys.readouterr().out)
    assert (found["values"], found["value"], found["policy"]) == ([-4, -3, 0], -4, ["walk", "walk", "stay"])
    assert main(command) == 0 and "(terminal)" in capsys.readouterr().out
    assert main([*command, "--terminal", "restart"]) == 1 and "omit --discount" in capsys.readouterr().err


def ending_model():
    transitions, rewards = references.random_model(1, STATES, ACTIONS)
    transitions[-1] = 0
    return jb.MDP.from_arrays(transitions, rewards - 0.5)


def test_gradients_agree_with_finite_differences(x64):
    mdp, rng = ending_model(), np.random.default_rng(0)
    rows, pay = np.zeros((STATES, ACTIONS, STATES)), np.zeros((STATES, ACTIONS))
    rows[:-1], pay[:-1] = references.tangent(rng, mdp.transitions[:-1]), rng.normal(size=pay[:-1].shape)

    def outputs(t):
        plan = jb.solve_discounted(
            mdp.replace(transitions=mdp.transitions + t * rows, rewards=mdp.rewards + t * pay), 1
        )
        return jax.numpy.concatenate([plan.value[None], plan.values, plan.gaps[:-1].ravel()])

    np.testing.assert_allclose(jax.jit(jax.jacrev(outputs))(0.0), references.central_difference(outputs), atol=1e-6)


@pytest.mark.slow
def test_a_traced_discount_may_be_1(x64):
    def value(discount, mdp):
        plan = jb.solve_discounted(mdp, discount)
        return plan.value, plan.status

    run, discounts = jax.jit(jax.vmap(jax.value_and_grad(value, has_aux=True), (0, None))), np.array([0.5, 1])
    (values, _), slopes = run(discounts, mdp := ending_model())
    for discount, found, slope in zip(discounts, values, slopes, strict=True):
        exact, before = (jb.solve_discounted(mdp, at).value for at in (discount, discount - 1e-7))
        assert (found, slope) == pytest.approx((exact, (exact - before) / 1e-7), rel=1e-5)
    (values, statuses), slopes = run(discounts, jb.MDP.from_arrays(*references.random_model(1, STATES, ACTIONS)))
    assert statuses.tolist() == [jb.Status.OK, jb.Status.NO_TOTAL]
    assert np.isnan([values, slopes]).tolist() == [[False, True]] * 2
