"""How often the intervals of a study of 100 seeds hold the mean, and how often its cautions are given.

python -m experiments.intervals
"""

import numpy as np
from scipy import stats

import jaxrl_bounds as jb
from experiments.output import heading, row
from jaxrl_bounds.study.cautions import cautions

DOUBLING = "psrl:prior=1,growth=1,reward_prior=1,temperature=1"
CASES = [
    ("riverswim", "ucrl2", 10**9, 1000),
    ("riverswim", "del", 10**6, 1000),
    ("queue", "uniform", 10**6, 1000),
    ("three-state", "psrl", 10**6, 20_000),
    ("queue", "psrl", 10**9, 2000),
    ("queue", DOUBLING, 10**6, 2000),
    ("three-state", DOUBLING, 10**4, 10_000),
    ("three-state", DOUBLING, 10**6, 20_000),
]
STUDIES, SEEDS = 4000, 100

if __name__ == "__main__":
    heading("Model", "Learner", "T", "Pool", "Student's", "With Hall's", "`few_runs`", "`still_linear`")
    for model, name, horizon, pool in CASES:
        (learner,) = jb.study.find_learners(name).values()
        runs = jb.simulate(learner, jb.study.find_model(model), horizon, pool)
        drawn, finals = np.random.default_rng(0).integers(pool, size=(SEEDS, STUDIES)), runs.regret[:, -1]
        intervals = stats.ttest_1samp(finals[drawn], 0).confidence_interval(), jb.study.estimate(finals[drawn])[2:]
        shares = [np.mean((low <= finals.mean()) & (finals.mean() <= high)) for low, high in intervals]
        verdicts = [cautions(runs.times, runs.regret[seeds]) for seeds in drawn.T]
        shares += [np.mean([own[key] for own in verdicts]) for key in ("few_runs", "still_linear")]
        row(f"`{model}`", f"`{name}`", f"1e{np.log10(horizon):.0f}", f"{pool:,}", *(f"{x:.0%}" for x in shares))
