"""K with flow balance on random models, with every returned model checked in NumPy.

python -m experiments.flow_balance small [FIRST LAST]     500 models of up to 12 pairs, against all policies
python -m experiments.flow_balance sparse [FIRST LAST]    2,000 models of up to 60 pairs
python -m experiments.flow_balance FILE ...               the bracket of each model file
"""

import sys
import time

import numpy as np

import jaxrl_bounds as jb
from tests.bounds import all_policies
from tests.bounds.checking import assert_floor, random_case


def random_models(most_pairs: int, seeds: range, reference=all_policies.constant) -> None:
    ratios, shortfalls, seconds, failures, converged = [], [], [], [], 0
    for seed in seeds:
        (transitions, rewards, mask), known, mdp, structure = random_case(seed, most_pairs)
        began = time.perf_counter()
        try:
            bound = jb.lower_bound(mdp, structure)
            seconds.append(time.perf_counter() - began)
            assert_floor(mdp, bound, structure, rel=1e-3)
            assert bound.upper < np.inf and (bound.lower > 0 or bound.upper == 0)
            if most_pairs <= 12:
                exact = reference(transitions, rewards, mdp.reward_model, mask, known)
                assert bound.upper >= exact * (1 - 1e-7)
                shortfalls.append(1 - bound.lower / exact if exact else 0)
        except (AssertionError, jb.SolverError) as error:
            failures.append(seed)
            print(f"seed {seed}: {error!r}", flush=True)
            continue
        ratios.append(bound.upper / bound.lower if bound.lower else 1)
        converged += bound.converged
    tight = np.less_equal(ratios, 1.001).sum()
    print(f"{len(seeds)} models, {len(failures)} failed, {converged} converged, {tight} tight")
    for name, values in ("ceiling / floor", ratios), ("1 - floor / reference", shortfalls), ("seconds", seconds):
        if values:
            print(f"{name}: median, 90%, 99%, greatest", np.quantile(values, [0.5, 0.9, 0.99, 1]).round(5))


def files(paths: list[str]) -> None:
    for path in paths:
        mdp, began = jb.load(path), time.perf_counter()
        bound = jb.lower_bound(mdp, throw=False)
        print(
            f"{path}: {np.isfinite(bound.gaps).sum()} pairs, {bound.lower:.7g} <= K <= {bound.upper:.7g}, "
            f"converged {bound.converged}, {jb.Status(bound.status).label}, {time.perf_counter() - began:.1f} s",
            flush=True,
        )


if __name__ == "__main__":
    if sys.argv[1] in ("small", "sparse"):
        most, count = (12, 500) if sys.argv[1] == "small" else (60, 2000)
        random_models(most, range(*map(int, sys.argv[2:4] or [count])))
    else:
        files(sys.argv[1:])
