"""K in a structure, by cutting planes in CVXPY and SciPy. Nothing here calls the package."""

import itertools

import numpy as np
from scipy import optimize

from tests import references


def cutting_planes(gaps, oracles, balance=None, tolerance=1e-4):
    """Kelley's method. An oracle maps rates to the divergences of its cheapest confusing model."""
    cuts = [oracle(np.ones(gaps.size)) for oracle in oracles]
    equations = {} if balance is None else {"A_eq": balance, "b_eq": np.zeros(len(balance))}
    best = None
    for _ in range(300):
        if not cuts:
            return 0.0
        relaxed = optimize.linprog(gaps, -np.array(cuts), -np.ones(len(cuts)), **equations)
        rates = relaxed.x if best is None else (relaxed.x + best) / 2
        found = [oracle(np.maximum(rates, 1e-7 * rates.max())) for oracle in oracles]
        cuts += found
        feasible = rates / max(min(cut @ rates for cut in found), 1e-3)
        best = feasible if best is None or feasible @ gaps < best @ gaps else best
        if best @ gaps <= (1 + tolerance) * relaxed.fun:
            return relaxed.fun
    raise AssertionError("the cutting planes did not converge")


def lipschitz(states, actions, state_constant, action_constant, exponents=(1, 1), mask=None):
    """The constraints, for every two pairs. `scale` multiplies their constant terms."""
    import cvxpy as cp

    def apart(points, exponent):
        points = np.reshape(points, (len(points), -1))
        return np.linalg.norm(points[:, None] - points, axis=-1) ** exponent

    by_state, by_action = state_constant * apart(states, exponents[0]), action_constant * apart(actions, exponents[1])
    limits = (by_state[:, None, :, None] + by_action[:, None]).reshape(len(states) * len(actions), -1)
    first, second = np.array(
        list(itertools.combinations(range(len(limits)) if mask is None else np.flatnonzero(mask), 2))
    ).T

    def constraints(rows, means, scale=1):
        bounds = scale * limits[first, second]
        return [cp.abs(means[first] - means[second]) <= bounds, cp.norm1(rows[first] - rows[second], axis=1) <= bounds]

    return constraints


def convex_constant(transitions, rewards, constraints, reward_model="bernoulli", mask=None, tolerance=1e-4):
    """K, where `constraints(rows, means)` describes a convex set, with a row and a mean for each pair."""
    import cvxpy as cp

    mask = np.ones(rewards.shape, bool) if mask is None else mask
    bias, gaps = references.relative_values(transitions, np.where(mask, rewards, -1e3))
    own_rows, own_means, gaps = transitions.reshape(rewards.size, -1), rewards.ravel(), np.where(mask, gaps, 0).ravel()
    free = gaps > 1e-9
    rows, means, rates = (
        cp.Variable(own_rows.shape, nonneg=True),
        cp.Variable(gaps.size),
        cp.Parameter(free.sum(), nonneg=True),
    )
    inside = [cp.sum(rows, 1) == 1, rows[~free] == own_rows[~free], means[~free] == own_means[~free]]
    inside += constraints(rows, means)
    costs = cp.sum(cp.rel_entr(own_rows[free], rows[free]), 1)
    if reward_model == "gaussian":
        costs += cp.square(means[free] - own_means[free]) / 2
        inside.append(means <= 1e3)
    else:
        costs += cp.rel_entr(own_means[free], means[free]) + cp.rel_entr(1 - own_means[free], 1 - means[free])
        inside += [means >= 0, means <= 1]
    leads = means - own_means + (rows - own_rows) @ bias - gaps

    def oracle(pair):
        problem = cp.Problem(cp.Minimize(rates @ costs), [*inside, leads[pair] >= 0])

        def cheapest(values):
            rates.value = values / values.max()
            problem.solve(cp.CLARABEL)
            return costs.value

        return cheapest

    pairs = [k for k in np.flatnonzero(free) if cp.Problem(cp.Maximize(leads[k]), inside).solve(cp.CLARABEL) > 1e-6]
    return cutting_planes(gaps[free], [oracle(pair) for pair in pairs], tolerance=tolerance)


def flow_balance(transitions):
    """Each state's outflow less its inflow, as a matrix on the pairs."""
    states, actions, _ = transitions.shape
    return np.repeat(np.eye(states), actions, 1) - transitions.reshape(-1, states).T


def known_transitions_constant(transitions, rewards):
    """K with flow balance, for Bernoulli rewards and one optimal class, from every recurrent class of every policy."""
    states, actions = rewards.shape
    occupancies = []
    for policy in map(np.array, itertools.product(range(actions), repeat=states)):
        laws = references.limit_matrix(transitions[np.arange(states), policy])
        occupancies += [(law[:, None] * np.eye(actions)[policy]).ravel() for law in laws]
    occupancies, means = np.unique(np.round(occupancies, 12), axis=0), rewards.ravel()
    pinned, gain = occupancies[np.argmax(occupancies @ means)] > 0, (occupancies @ means).max()

    def oracle(shares):
        def cheapest(rates):
            def raised(log_price):
                """The roots of rate (q - p) = price share q (1 - q)."""
                pull = np.exp(log_price) * shares * ~pinned / rates
                root = np.sqrt((1 - pull) ** 2 + 4 * pull * means)
                return np.where(
                    pull > 1, (pull - 1 + root) / (2 * pull + (pull == 0)), 2 * means / (1 - np.minimum(pull, 1) + root)
                )

            return references.kl(
                means, raised(optimize.brentq(lambda x: shares @ raised(x) - gain, -60, 60, xtol=1e-13))
            )

        return cheapest

    rivals = [shares for shares in occupancies if shares @ np.where(pinned, means, 1) > gain + 1e-9]
    # Under flow balance, the cost of a pair may be the gain less its reward.
    return cutting_planes(gain - means, [oracle(shares) for shares in rivals], flow_balance(transitions), 1e-5)
