"""Default DEL's regret at T = 1e7, against K log T and UCRL2.

    python experiments/del_against_floor.py [SEEDS]

A seed with linear regret would multiply it by 10 over the last decade; the last column is the worst such factor.
"""

import sys

import jax
import numpy as np

import jaxrl_bounds as jb

HORIZON = 10**7


def main(seeds=500):
    models = {"three-state": (jb.models.three_state(), 1.5), "riverswim": (jb.models.riverswim(), 2)}
    for states, actions in (5, 3), (10, 4):
        for seed in range(4):
            name = f"dense:states={states},actions={actions},seed={seed}"
            models[name] = jb.models.dense(jax.random.key(seed), states, actions), 2
    print("| Model | K log T | DEL / K log T | Target | UCRL2 / K log T | Worst seed / K log T | Worst last decade |")
    print("|---|---|---|---|---|---|---|")
    for name, (mdp, target) in models.items():
        floor = jb.lower_bound(mdp).value * np.log(HORIZON)
        regret = jb.simulate(jb.agents.DEL(), mdp, HORIZON, seeds, times=[HORIZON // 10]).regret / floor
        optimist = jb.simulate(jb.agents.UCRL2(), mdp, HORIZON, max(2, seeds // 20)).regret[:, -1] / floor
        mean = jb.study.estimate(regret[:, -1])
        print(
            f"| `{name}` | {floor:,.0f} | {mean.mean:.2f} ± {mean.standard_error:.2f} | {target} "
            f"| {optimist.mean():.1f} | {regret[:, -1].max():.1f} | {(regret[:, 1] / regret[:, 0]).max():.1f} |",
            flush=True,
        )


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
