"""Independent answers, in plain NumPy, SciPy and CVXPY. Nothing here calls the package."""

import itertools
import json
from pathlib import Path

import numpy as np
from scipy import special

CASES = Path(__file__).parent / "data/cases"
MODELS = {model["name"]: model for model in json.loads((Path(__file__).parent / "data/reference.json").read_text())}


def kl(p, q):
    return special.rel_entr(p, q) + special.rel_entr(1 - p, 1 - q)


def random_model(seed, states, actions, instances=(), density=1.0):
    rng = np.random.default_rng(seed)
    rows = rng.dirichlet(np.ones(states), (*instances, states, actions))
    rows *= (rng.random(rows.shape) < density) | (rows == rows.max(-1, keepdims=True))
    return rows / rows.sum(-1, keepdims=True), rng.random(rows.shape[:-1])


def limit_matrix(chain):
    """The Cesaro limit, by squaring the lazy chain."""
    power = (chain + np.eye(len(chain))) / 2
    for _ in range(50):
        power = power @ power
        power /= power.sum(-1, keepdims=True)
    return power


def policy_gains(transitions, rewards, policy):
    states = np.arange(len(policy))
    return limit_matrix(transitions[states, policy]) @ rewards[states, policy]


def best_gains(transitions, rewards):
    """By trying every policy."""
    policies = itertools.product(range(rewards.shape[1]), repeat=len(rewards))
    return np.max([policy_gains(transitions, rewards, np.array(policy)) for policy in policies], 0)


def relative_values(transitions, rewards):
    """Bias and gaps of a unichain model, by value iteration."""
    bias = np.zeros(len(rewards))
    for _ in range(100_000):
        totals = rewards + transitions @ bias
        change = totals.max(-1) - bias
        if np.ptp(change) < 1e-13:
            return bias, totals.max(-1, keepdims=True) - totals
        bias += 0.8 * (change - change[0])
    raise AssertionError("value iteration did not converge")


def cvxpy_constant(transitions, rewards, reward_model, values=None, probabilities=None):
    """K as the sum of gap / I, with one convex program for each suboptimal pair."""
    import cvxpy as cp

    bias, gaps = relative_values(transitions, rewards)
    total = 0.0
    for s, a in np.argwhere(gaps > 1e-9):
        row = cp.Variable(len(bias), nonneg=True)
        cost, constraints = cp.sum(cp.rel_entr(transitions[s, a], row)), [cp.sum(row) == 1]
        if reward_model == "known":
            mean, most = rewards[s, a], rewards[s, a]
        elif reward_model == "gaussian":
            mean, most = cp.Variable(), np.inf
            cost += cp.square(mean - rewards[s, a]) / 2
        else:
            finite = reward_model == "finite"
            support, own = (
                (values, probabilities[s, a]) if finite else (np.arange(2), [1 - rewards[s, a], rewards[s, a]])
            )
            law = cp.Variable(len(support), nonneg=True)
            mean, most = law @ support, max(support)
            cost += cp.sum(cp.rel_entr(np.array(own), law))
            constraints.append(cp.sum(law) == 1)
        target = rewards[s, a] + transitions[s, a] @ bias + gaps[s, a]
        if most + bias.max() > target + 1e-9:
            problem = cp.Problem(cp.Minimize(cost), [*constraints, mean + row @ bias >= target])
            total += gaps[s, a] / problem.solve(cp.CLARABEL, tol_gap_abs=1e-10, tol_gap_rel=1e-10, tol_feas=1e-10)
    return total


def max_l1(row, values, radius):
    """Figure 2 of Jaksch, Ortner and Auer."""
    order = np.argsort(values)
    row = np.array(row, float)
    row[order[-1]] = min(1, row[order[-1]] + radius / 2)
    for state in order[:-1]:
        row[state] = max(0, row[state] - (row.sum() - 1))
    return row @ values


def ucrl2_policy(visits, moves, reward_sums, time, delta=0.05):
    states, actions = visits.shape
    n = np.maximum(visits, 1)
    rewards = np.minimum(1, reward_sums / n + np.sqrt(7 * np.log(2 * states * actions * time / delta) / (2 * n)))
    radii = np.sqrt(14 * states * np.log(2 * actions * time / delta) / n)
    values = np.zeros(states)
    while True:
        best = [[max_l1(moves[s, a] / n[s, a], values, radii[s, a]) for a in range(actions)] for s in range(states)]
        totals = rewards + best
        change, values = totals.max(-1) - values, totals.max(-1)
        if np.ptp(change) < 1 / np.sqrt(time):
            return np.argmax(totals >= totals.max(-1, keepdims=True) - 1e-11, -1)


def tangent(rng, rows):
    """A direction that keeps row sums, and zero probabilities, fixed."""
    direction = rng.normal(size=rows.shape) * rows
    return direction - rows * direction.sum(-1, keepdims=True)


def central_difference(function, step=1e-6):
    return (np.asarray(function(step)) - np.asarray(function(-step))) / (2 * step)
