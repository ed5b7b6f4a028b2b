"""Each command by the clock: its first run, and a second that finds its compilations kept."""

import os
import resource
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
from scipy import stats

import jaxrl_bounds as jb
from experiments.benchmarks.timing import against, fresh, model_named, peak_megabytes, seconds
from experiments.output import heading, row

QUICK = ["--help", "solve model.csv", "bound model.csv", "bound queue.csv"]
UNVISITED = ["bound two-room", "bound queue:capacity=50", "bound inventory.npz", "bound sparse.npz"]
OTHERS = [
    "convert model.csv out/model.mat",
    "compare model.csv --out out/study",
    "samples model.csv --agents speedy-q-learning,empirical-planning --budget 1e6 --out out/study",
    "adversarial three-state",
    "coverage model.csv",
    "change-of-measure model.csv",
    "identify plant.txt --seeds 1000",
    "regulate plant.txt --agents thompson",
]
HEADLINE = "compare riverswim --agents ucrl2,kl-ucrl,psrl,del --horizon 1e12 --seeds 1000 --out out/study"


def inventory(levels, orders, demand):
    """Poisson demand, sold at 8, with costs of 0.3 for holding and of 4 + 2 a unit for an order."""
    transitions, rewards = np.zeros((levels, orders, levels)), np.full((levels, orders), -np.inf)
    chances = stats.poisson.pmf(np.arange(200), demand)
    for stock, order in np.argwhere(np.add.outer(range(levels), range(orders)) < levels):
        sold = np.minimum(np.arange(200), stock + order)
        np.add.at(transitions[stock, order], stock + order - sold, chances)
        rewards[stock, order] = 8 * chances @ sold - 0.3 * (stock + order) - (4 + 2 * order) * (order > 0)
    return jb.MDP.from_arrays(transitions, rewards, reward_range=(-0.3 * levels - 4 - 2 * orders, 24 * demand))


def write_inputs(folder):
    jb.save(inventory(30, 10, 4), Path(folder, "inventory.npz"))
    jb.save(model_named("garnet:states=50,actions=20,branching=2,seed=0"), Path(folder, "sparse.npz"))
    jb.save(model_named("garnet:states=8,actions=3,branching=6,seed=7"), Path(folder, "model.csv"))
    jb.save(jb.models.queue(), Path(folder, "queue.csv"))  # whose K takes the search with flow balance
    Path(folder, "plant.txt").write_text("A\n0.9 0.2\n0 0.5\nB\n0\n1\n")


def time_command(line, runs, inputs=None):
    """The first run's seconds, the best of the others, and the peak memory.

    A child's peak starts from its parent's memory, so this process must not load JAX.
    """
    with tempfile.TemporaryDirectory() as folder:
        if inputs:
            shutil.copytree(inputs, folder, dirs_exist_ok=True)
        command, times = [sys.executable, "-m", "jaxrl_bounds", *line.split()], []
        options = {"cwd": folder, "env": os.environ | {"JAX_COMPILATION_CACHE_DIR": f"{folder}/cache"}}
        for _ in range(runs):
            Path(folder, "out").mkdir()
            times.append(seconds(lambda: subprocess.run(command, check=True, capture_output=True, **options)))
            shutil.rmtree(Path(folder, "out"))
    return times[0], min(times[1:], default=None), peak_megabytes(resource.RUSAGE_CHILDREN)


def _table(lines, runs):
    heading("Command", "First run", "Second run", "Peak memory")
    with tempfile.TemporaryDirectory() as inputs:
        fresh(write_inputs, inputs)
        for line in lines:
            first, second, memory = fresh(time_command, line, runs, inputs)
            later = against(f"`{line}`", second, most=0.3, unit=" s") if line == "--help" else f"{second:.1f} s"
            row(f"`{line.removesuffix(' --out out/study')}`", f"{first:.1f} s", later, f"{memory:.0f} MB")


def quick():
    _table(QUICK, 4)


def unvisited():
    _table(UNVISITED, 2)


def others():
    _table([*OTHERS, HEADLINE], 2)


SECTIONS = quick, unvisited, others
