"""Each command by the clock: its first run, and a second that finds its compilations kept."""

import os
import resource
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import jaxrl_bounds as jb
from experiments.benchmarks.timing import against, fresh, model_named, peak_megabytes, seconds
from experiments.output import heading, row

QUICK = ["--help", "solve model.csv", "bound model.csv", "bound queue.csv"]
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


def write_inputs(folder):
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


def others():
    _table([*OTHERS, HEADLINE], 2)


SECTIONS = quick, others
