"""Regret on Jaksch, Ortner and Auer's hard instance, tuned to each horizon, over sqrt(D S A T).

The theorem is about the mean over the place of the good action, so every place is run.
"""

import numpy as np

import jaxrl_bounds as jb
from experiments.output import heading, plot, row

NAMES = (
    "ucrl2",
    "kl-ucrl",
    "ucrl2b",
    "ucrl3",
    "psrl:prior=1,growth=1,reward_prior=1,temperature=1",
    "tsde",
    "fixed-policy",
)
STATES, ACTIONS, DIAMETER, PLACES, SEEDS = 10, 10, 20, 20, 2
HORIZONS = 10 ** np.arange(4, 8)

roots = np.sqrt(DIAMETER * STATES * ACTIONS * HORIZONS)
heading("T", *(f"{horizon:.0e}" for horizon in HORIZONS))
with plot("hard-instance", xscale="log", yscale="log", xlabel="steps T", ylabel="mean regret") as axes:
    for name in NAMES:
        regrets = []
        for horizon in HORIZONS:
            batch = jb.MDP.stack(
                [jb.models.minimax(STATES, ACTIONS, DIAMETER, horizon, good) for good in range(PLACES)]
            )
            regrets.append(jb.simulate(jb.agents.LEARNERS[name](), batch, horizon, SEEDS, times=[]).regret.mean())
        row(f"`{name}`", *(f"{ratio:.3g}" for ratio in regrets / roots))
        axes.plot(HORIZONS, regrets, "o-", label=name)
    axes.plot(HORIZONS, 0.015 * roots, "k--", label="0.015 sqrt(D S A T)")
