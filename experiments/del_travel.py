"""DEL on models whose optimal policy leaves states unvisited: its slope, and whether it explores enough for it.

python -m experiments.del_travel [FOLDER]

FrozenLake needs Gymnasium.
"""

import time

import numpy as np
from scipy.special import rel_entr

import jaxrl_bounds as jb
from experiments.del_slope import TIMES
from experiments.output import curve, heading, plot, row

PUSH = 1.3  # a confusing model's changes are multiplied by this, so that another policy is clearly better
BINDING = 3  # how many of them are simulated, the heaviest first


def replacement(levels=8):
    """A machine earns less as it wears, and wears by a level in three steps of ten. A new one costs a step's output."""
    wear = np.arange(levels)
    keep = 0.7 * np.eye(levels) + 0.3 * np.eye(levels)[np.minimum(wear + 1, levels - 1)]
    transitions = np.stack([keep, np.eye(levels)[0 * wear]], 1)
    rewards = np.stack([0.9 - 0.7 * wear / levels, 0.05 + 0 * wear], 1)
    return jb.MDP.from_arrays(transitions, rewards)


def cases():
    """A name, a model, a structure, the seeds on the model, and those on each pushed one."""
    queue = jb.models.queue()
    yield "`queue`", queue, None, 400, 100
    yield "`queue`, known transitions", queue, jb.structures.KnownTransitions(queue.transitions), 400, 100
    yield "`queue:capacity=20`", jb.models.queue(20), None, 40, 10
    yield "Replacement", replacement(), None, 400, 100
    yield "FrozenLake 4x4", jb.study.find_model("gymnasium:FrozenLake-v1,terminal=restart"), None, 100, 12
    yield "`two-room`", jb.models.two_room(), None, 20, 2


def divergences(mdp, other):
    """Of each pair, between models with Bernoulli rewards."""
    wins, others = ((model.rewards - mdp.reward_range[0]) / np.ptp(mdp.reward_range) for model in (mdp, other))
    rewards = rel_entr(wins, others) + rel_entr(1 - wins, 1 - others)
    return np.where(mdp.mask, rewards + rel_entr(mdp.transitions, other.transitions).sum(-1), 0)


def pushed(mdp, other):
    """Further from the model than the other is, as far as the laws allow."""
    rows = np.maximum(mdp.transitions + PUSH * (other.transitions - mdp.transitions), other.transitions / 2)
    rewards = np.clip(mdp.rewards + PUSH * (other.rewards - mdp.rewards), *mdp.reward_range)
    return mdp.replace(transitions=rows / rows.sum(-1, keepdims=True), rewards=rewards)


def binding(bound):
    """The confusing models that make up the floor, the heaviest first."""
    return [bound.confusing.instance(int(index)) for index in np.argsort(-bound.weights)[: (bound.weights > 0).sum()]]


def measure(name, mdp, structure, seeds, pushed_seeds):
    """A row of the table, and the regret over the floor."""
    bound, learner = jb.lower_bound(mdp, structure), jb.agents.DEL(structure)
    jb.simulate(learner, mdp, TIMES[-1], 1, times=TIMES)
    began = time.process_time()
    runs = jb.simulate(learner, mdp, TIMES[-1], seeds, times=TIMES)
    seconds, regret, log = (time.process_time() - began) / seeds, runs.regret / bound.value, np.log(TIMES[-1])
    slope, others = jb.study.estimate(jb.study.log_slope(TIMES, regret)), binding(bound)
    evidence = min((runs.visits.mean(0) * divergences(mdp, other)).sum() for other in others) / log
    harder = [pushed(mdp, other) for other in others[:BINDING]]
    later = np.array([jb.simulate(learner, model, TIMES[-1], pushed_seeds, times=TIMES).regret for model in harder])
    growth = later[..., -1] / later[..., -5]  # over the last decade
    row(
        name,
        str(seeds),
        f"{bound.value:.1f}",
        f"{slope.mean:.2f} ± {slope.standard_error:.2f}",
        f"{regret[:, -1].mean() / log:.2f}",
        f"{evidence:.2f}",
        f"{growth.mean():.2f}, {growth.max():.2f}",
        f"{seconds:.2g}",
    )
    return regret


if __name__ == "__main__":
    heading(
        "Model",
        "Seeds",
        "Floor",
        "Slope / floor",
        "Regret / floor log T",
        "Least evidence / log T",
        "Pushed",
        "s a seed",
    )
    with plot("del-travel", xscale="log", xlabel="steps T", ylabel="mean regret / floor") as axes:
        for name, *case in cases():
            curve(axes, TIMES, jb.study.estimate(measure(name, *case)), name.replace("`", ""))
        axes.plot(TIMES, np.log(TIMES), "k--", label="log T")
