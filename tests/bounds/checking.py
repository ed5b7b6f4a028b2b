"""A bound's floor, worked out again in plain NumPy from the models that it returns."""

import numpy as np
from scipy import optimize, special

import jaxrl_bounds as jb
from tests import references
from tests.bounds.all_policies import optimal_classes, random_model

REWARD_MODELS = "bernoulli", "bernoulli", "gaussian", "known"
KNOWN = None, None, None, "support", "transitions"


def padded(transitions, rewards, mask=None, reward_model="bernoulli", states=6, actions=4):
    """With absent states and unavailable actions, so that many models share one compiled search."""
    mask = np.ones(np.shape(rewards), bool) if mask is None else mask
    more = (0, states - len(mask)), (0, actions - mask.shape[1])
    transitions, mask = np.pad(transitions, (*more, more[0])), np.pad(mask, more)
    transitions[..., 0] += transitions.sum(-1) == 0
    mask[:, 0] |= ~mask.any(-1)
    return jb.MDP.from_arrays(transitions, np.pad(rewards, more), reward_model, mask=mask)


def knowing(known, mdp):
    """One kind of structure for every kind of knowledge, which also shares the search."""
    given = {None: np.nan, "support": np.where(mdp.transitions > 0, np.nan, 0), "transitions": mdp.transitions}[known]
    return jb.structures.KnownTransitions(np.broadcast_to(given, mdp.transitions.shape))


def random_case(seed, most_pairs=12):
    arrays, reward_model, known = random_model(seed, most_pairs), REWARD_MODELS[seed % 4], KNOWN[seed % 5]
    mdp = padded(*arrays, reward_model, states=max(6, most_pairs // 3))
    return arrays, known, mdp, knowing(known, mdp)


def divergences(mdp, other):
    rows = special.rel_entr(mdp.transitions, other.transitions).sum(-1)
    if mdp.reward_model == "finite":
        return rows + special.rel_entr(mdp.reward_probabilities, other.reward_probabilities).sum(-1)
    if mdp.reward_model == "bernoulli":
        low, high = mdp.reward_range
        return rows + references.kl(*((np.clip(one.rewards, low, high) - low) / (high - low) for one in (mdp, other)))
    assert mdp.reward_model == "gaussian" or (mdp.rewards == other.rewards).all()
    return rows + (mdp.rewards - other.rewards) ** 2 / (2 * mdp.reward_variance)


def assert_floor(mdp, bound, structure=None, rel=1e-5):
    """Every model is confusing, the rates balance, and the floor is the value of the program of those models."""
    present = np.isfinite(bound.gaps).any(-1)
    transitions, rewards, mask = mdp.transitions[present][..., present], mdp.rewards[present], mdp.mask[present]
    gain, _, gaps, pinned, nodes = optimal_classes(transitions, rewards, mask)
    free, cuts = mask & ~pinned, []
    for index in np.flatnonzero(bound.weights > 0):
        other = bound.confusing.instance(index)
        rows = other.transitions[present][..., present]
        assert (rows >= 0).all() and np.allclose(rows.sum(-1)[mask], 1, rtol=0, atol=1e-12)
        assert np.allclose(rows[pinned], transitions[pinned], rtol=0, atol=1e-15)
        assert (other.rewards[present] == rewards)[pinned].all()
        if structure is not None:
            given = ~np.isnan(structure.transitions) & mdp.mask[..., None]
            assert np.allclose(other.transitions[given], mdp.transitions[given], rtol=0, atol=1e-15)
        assert _beats(gain, rows, other.rewards[present], mask, pinned, nodes, bound.confusing, index, present)
        cuts.append(divergences(mdp, other)[present][free])
    members = nodes[:, None] == np.unique(nodes)
    moves, rates = (transitions @ members - members[:, None])[free].T, bound.rates[present][free]
    assert np.allclose(moves @ rates, 0, atol=1e-7 * rates.sum()) and not bound.rates[present][pinned].any()
    if not cuts:
        assert bound.lower == 0
        return
    units = rates + 1e-6 * rates.max()
    balance = moves * units / np.maximum(np.abs(moves * units).max(-1, keepdims=True), 1e-300)
    program = optimize.linprog(
        gaps[free] * units, -np.array(cuts) * units, -np.ones(len(cuts)), balance[1:], np.zeros(len(balance) - 1)
    )
    assert bound.lower * (1 - 1e-6) <= program.fun <= bound.lower * (1 + rel)


def _beats(gain, transitions, rewards, mask, pinned, nodes, models, index, present):
    """Whether some values give every node a pair with a positive advantage, and no pinned pair a negative one.

    The pinned pairs lead to that pair within its class, so a policy then has a higher gain. The values are the model's.
    """
    values = (models.bias + models.tours.potentials[index][models.layout.nodes])[present]
    advantages = np.where(mask, rewards - gain + transitions @ values - values[:, None], -np.inf)
    leading = np.unique(nodes[(~pinned & (advantages > 0)).any(-1)])
    return leading.size == np.unique(nodes).size and (advantages[pinned] > -1e-9 * (1 + np.ptp(values))).all()
