"""K with flow balance for small communicating models, by a search of every policy. Nothing here calls the package.

A node is a class of pinned pairs, or a state in no class. A model is confusing when some closed set of nodes, with one
free pair each, has values under which each of those pairs earns more than the gain. Mass that leaves a row's support
does best in the state of greatest value. So each policy is searched once for each such target, on the nodes that the
target reaches: these are all the recurrent classes that a cheapest model can give it. Each search is local, from
several starts. Each cut is a verified confusing model, so the result is a floor under K even if a search falls short.
"""

import itertools

import numpy as np
from scipy import optimize, special
from scipy.sparse.csgraph import connected_components

from tests.references import kl, limit_matrix

MARGIN = 2e-8  # by which each pair of a confusing class beats the gain


def optimal_classes(transitions, rewards, mask):
    """The gain, a bias, the gaps, the pinned pairs and each state's node."""
    states = len(rewards)
    slopes = np.dstack([np.ones(rewards.shape), np.eye(states)[:, None] - transitions])
    bounds = [(None, None), (0, 0)] + [(None, None)] * (states - 1)
    tight = {"primal_feasibility_tolerance": 1e-10, "dual_feasibility_tolerance": 1e-10}
    solution = optimize.linprog(np.eye(states + 1)[0], -slopes[mask], -rewards[mask], bounds=bounds, options=tight).x
    gaps = slopes @ solution - rewards
    pinned = mask & (gaps < 1e-9)
    while True:
        nodes = connected_components((transitions * pinned[..., None]).any(1), connection="strong")[1]
        leaving = pinned & ((transitions > 0) & (nodes[:, None, None] != nodes)).any(-1)
        if not leaving.any():
            return solution[0], solution[1:], np.maximum(gaps, 0), pinned, nodes
        pinned &= ~leaving


class Rival:
    """A free pair for each node of a closed set, the first at the target, and the cheapest model found for them.

    A point holds, for each pair: the tilts of its row, the leak to the target, the lift of its mean, its node's value.
    """

    def __init__(self, pairs, rows, means, needs, members, bias, reward_model, known):
        """`needs` is the gain plus the bias of each pair's state; `members` marks the states of each pair's node."""
        self.pairs, self.rows, self.means, self.needs = pairs, rows, means, needs
        self.members, self.bias, self.reward_model = members, bias, reward_model
        self.target = np.argmax(np.where(members[:, 0], bias, -np.inf))
        self.point = self.cut = None
        tilts = (rows > 0) & (rows < 1) & (known != "transitions")
        leaks = (rows[:, self.target] == 0) & (known is None)
        lifts = means < {"bernoulli": 1, "gaussian": np.inf, "known": -np.inf}[reward_model]
        self.moving = np.column_stack([tilts, leaks, lifts, np.arange(len(pairs)) > 0])
        best = np.where(lifts, 1e9 if reward_model == "gaussian" else 1, means) - needs
        if known == "transitions":
            self.possible = limit_matrix(rows @ members)[0] @ (best + rows @ bias) > MARGIN
        else:  # rows can be made almost certain, so look for a cycle that gains
            allowed = (rows > 0) | np.outer(leaks, np.arange(len(bias)) == self.target)
            steps = np.where(allowed[..., None] & members, bias[:, None], -np.inf).max(1) + best[:, None] - MARGIN
            walks = itertools.accumulate([steps] * len(pairs), lambda walk, step: (walk[..., None] + step).max(1))
            self.possible = any(walk.diagonal().max() > 0 for walk in walks)

    def evaluate(self, point):
        """Each pair's row, mean, divergence and lead over the gain; then the derivatives of the last two."""
        tilts, (leaks, lifts, values) = point[:, :-3], point[:, -3:].T
        tilted, kept, worth = self.rows * np.exp(tilts), np.exp(-leaks), self.bias + self.members @ values
        totals = tilted.sum(1)
        tilted /= totals[:, None]
        rows, average = kept[:, None] * tilted, tilted @ worth
        by_cost, by_lead = np.zeros((2, *point.shape))
        by_cost[:, :-3], by_lead[:, :-3] = tilted - self.rows, rows * (worth - average[:, None])
        by_cost[:, -3], by_lead[:, -3] = 1, kept * (worth[self.target] - average)
        rows[:, self.target] += 1 - kept
        if self.reward_model == "bernoulli":
            means = self.means - (1 - self.means) * np.expm1(-lifts)
            costs = (1 - self.means) * lifts + special.rel_entr(self.means, means)
            by_cost[:, -2], by_lead[:, -2] = 1 - self.means / np.maximum(means, 1e-300), 1 - means
        else:
            means, costs, by_cost[:, -2], by_lead[:, -2] = self.means + lifts, lifts**2 / 2, lifts, 1
        identity = np.eye(len(rows))
        by_lead = identity[..., None] * by_lead
        by_lead[..., -1] = rows @ self.members - identity
        costs += leaks + np.log(totals) - (self.rows * tilts).sum(1)
        return rows, means, costs, means + rows @ worth - values - self.needs, by_cost, by_lead

    def start(self, rng, attempt):
        """The truth; the first pair, then all, pulled to the target; then random models. Each has its own values."""
        point = np.zeros(self.moving.shape)
        if attempt < 3:
            point[: [0, 1, None][attempt], [self.target, -3, -2]] = 4, 3, 2
        else:
            point = rng.choice([1, 2, 4]) * rng.normal(size=point.shape) * (rng.random((len(point), 1)) < 0.7)
        point[:, -3:] = abs(point[:, -3:]) * [1, 1, 0]
        point *= self.moving
        *_, leads, _, by_lead = self.evaluate(point)
        point[1:, -1] = np.linalg.lstsq(np.c_[np.ones(len(point)), by_lead[:, 1:, -1]], -leads, rcond=1e-3)[0][1:]
        return point

    def descend(self, point, rates):
        """SLSQP, in units where the cost's curvature is near 1."""
        rates, moving, point, last = rates[self.pairs], self.moving, point.copy(), {}
        units = np.c_[self.rows + 0.02, np.ones((len(rates), 3))] * rates[:, None]
        units[:, -1] = rates.min()
        units, low, high = np.sqrt(units[moving]), np.full(point.shape, -25.0), np.full(point.shape, 25.0)
        low[:, -3:], high[:, -1] = [0, 0, -np.inf], np.inf
        high[:, -2] = 25 if self.reward_model == "bernoulli" else np.inf

        def at(x):
            if last.get("x") != x.tobytes():
                point[moving] = x / units
                last.update(x=x.tobytes(), parts=self.evaluate(point))
            return last["parts"]

        found = optimize.minimize(
            lambda x: rates @ at(x)[2],
            point[moving] * units,
            jac=lambda x: (rates[:, None] * at(x)[4])[moving] / units,
            method="SLSQP",
            bounds=optimize.Bounds(low[moving] * units, high[moving] * units),
            constraints={
                "type": "ineq",
                "fun": lambda x: 1e2 * (at(x)[3] - MARGIN),
                "jac": lambda x: 1e2 * at(x)[5][:, moving] / units,
            },
            options={"ftol": 3e-7, "maxiter": 100},
        )
        return point, *at(found.x)[:2]


def constant(transitions, rewards, reward_model="bernoulli", mask=None, known=None, starts=8, seed=0):
    """K, to about 0.1% and from below. `known` is None, "support" or "transitions"; Gaussian variance is 1."""
    transitions, rewards = np.asarray(transitions, float), np.asarray(rewards, float)
    mask = np.ones(rewards.shape, bool) if mask is None else np.asarray(mask, bool)
    rewards = np.where(mask, rewards, 0)
    gain, bias, gaps, pinned, nodes = optimal_classes(transitions, rewards, mask)
    free, members, rng = mask & ~pinned, nodes[:, None] == np.arange(nodes.max() + 1), np.random.default_rng(seed)
    (origins, actions), rows, means, gaps = np.nonzero(free), transitions[free], rewards[free], gaps[free]
    moves, classes = rows @ members, {}
    for policy in map(np.array, itertools.product(*(np.flatnonzero(inside[origins]) for inside in members.T))):
        reach = np.linalg.matrix_power((moves[policy] > 0) | np.eye(len(policy), dtype=bool), len(policy))
        for target, reached in enumerate(reach):
            if known is None or (reach[reached, target].all() and (known == "support" or target == reached.argmax())):
                classes[policy[target], *(z for z in policy[reached] if z != policy[target])] = None
    rivals = [
        Rival(z, rows[z], means[z], gain + bias[origins[z]], members[:, nodes[origins[z]]], bias, reward_model, known)
        for z in map(list, classes)
    ]
    if not (rivals := [rival for rival in rivals if rival.possible]):
        return 0.0

    def cost(rival, rates):
        return np.inf if rival.cut is None else rival.cut @ rates

    def improve(rival, point, rates):
        """Keep the model that the descent finds, if it is cheaper and a policy of the whole model gains more in it."""
        point, new_rows, new_means = rival.descend(point, rates)
        z, cut = rival.pairs, np.zeros(len(gaps))
        cut[z] = kl(means[z], new_means) if reward_model == "bernoulli" else (new_means - means[z]) ** 2 / 2
        cut[z] = np.maximum(cut[z] + special.rel_entr(rows[z], new_rows).sum(1), 0)
        if cut @ rates < cost(rival, rates):
            other, pay, play, at = transitions.copy(), rewards.copy(), 1.0 * pinned, (origins[z], actions[z])
            other[at], pay[at], play[at] = new_rows, new_means, 1
            play = np.where(play.any(1, keepdims=True), play, mask)
            play /= play.sum(1, keepdims=True)
            if (limit_matrix((play[..., None] * other).sum(1)) @ (play * pay).sum(1)).max() > gain + 1e-13:
                rival.point, rival.cut = point, cut

    uniform = mask / mask.sum(1, keepdims=True)
    inner = (limit_matrix((uniform[..., None] * transitions).sum(1))[0, :, None] * uniform)[free]
    inner /= inner @ gaps  # balanced and positive rates, of cost 1
    balance, cuts, rates, best, sweep = (members[origins] - moves).T[1:], [], 10 * inner, inner, True
    for turn in range(500):
        for rival in rivals:
            if rival.cut is not None and (sweep or cost(rival, rates) < 1.3):
                improve(rival, rival.point, rates)
            for attempt in range(starts if sweep else 0):
                if attempt < 2 or cost(rival, rates) < (1.5 if turn else 0) or rival.cut is None:
                    improve(rival, rival.start(rng, attempt), rates)
        least = min(cost(rival, rates) for rival in rivals)
        cuts += [rival.cut for rival in rivals if cost(rival, rates) <= max(1.01 * least, 1) or turn == 0]
        table = np.array([cut for cut in cuts if cut is not None])
        best = min((each / (table @ each).min() for each in (best, rates)), key=lambda each: each @ gaps)
        scale = best @ gaps
        coefficients = np.where(table > 0, np.maximum(scale * table, 2e-9), 0)  # HiGHS would drop smaller ones
        relaxed = optimize.linprog(gaps, -coefficients, -np.ones(len(table)), balance, np.zeros(len(balance)))
        if sweep and turn > 0 and rates @ gaps <= (1 + 6e-4) * least * scale * relaxed.fun:
            return float(scale * relaxed.fun)
        sweep = relaxed.fun > 1 - 3e-4  # once the nearly binding rivals agree, search all of them afresh
        rates = (best if sweep else 0.7 * scale * np.maximum(relaxed.x, 0) + 0.3 * best) + 3e-5 * scale * inner
    raise AssertionError("the cutting planes did not converge")


def random_model(seed, most_pairs=12):
    """Transitions, rewards and mask of a communicating model in which no optimal class covers every state."""
    rng = np.random.default_rng(seed)
    states = rng.integers(2, min(most_pairs // 2, max(6, most_pairs // 3)) + 1)
    actions, widest = rng.integers(2, min(4, most_pairs // states) + 1), rng.choice([1, 2, 3, 3])
    masked, rounded, tied = rng.random(2)[[0, 1, 1]] < [0.25, 0.35, 0.15]
    while True:
        transitions, tour = np.zeros((states, actions, states)), rng.permutation(states)
        for pair in np.ndindex(states, actions):
            support = rng.choice(states, rng.integers(1, min(widest, states) + 1), replace=False)
            transitions[pair][support] = rng.dirichlet(np.ones(len(support)))
        kept = rng.integers(actions, size=states)
        mask = (rng.random((states, actions)) >= 0.25 * masked) | (np.arange(actions) == kept[:, None])
        if states > 6:  # a large sparse model seldom communicates by chance, so lay a cycle through it
            for state, following in zip(tour, np.roll(tour, 1), strict=True):
                row = transitions[state, kept[state]]
                row[:] = np.roll(row, following - row.argmax())
        rewards = rng.random((states, actions)).round(1 if rounded else 16)
        if tied:  # two loops of one mean, since several optimal classes are rare by chance
            loops = tour[:2], (kept[tour[:2]] + 1) % actions
            transitions[loops], rewards[loops], mask[loops] = np.eye(states)[tour[:2]], rng.integers(6, 10) / 10, True
        communicates = connected_components((transitions * mask[..., None]).any(1), connection="strong")[0] == 1
        if communicates and optimal_classes(transitions, rewards, mask)[-1].any():
            return transitions, rewards, mask
