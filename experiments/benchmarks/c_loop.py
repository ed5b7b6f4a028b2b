"""Building and running ucrl2.c and ucrl2.cu, the yardsticks for speed and a cross-check of regret."""

import json
import subprocess
import tempfile
from pathlib import Path

import jaxrl_bounds as jb
from experiments.benchmarks.timing import model_named


def build(folder):
    binary = Path(folder) / "ucrl2"
    subprocess.run(["cc", "-O3", "-march=native", Path(__file__).with_name("ucrl2.c"), "-o", binary, "-lm"], check=True)
    return binary


def build_cuda(folder, mdp):
    binary, sizes = Path(folder) / "ucrl2", [f"-DS={mdp.states}", f"-DA={mdp.actions}"]
    subprocess.run(
        ["nvcc", "-O3", "-arch=native", *sizes, Path(__file__).with_name("ucrl2.cu"), "-o", binary], check=True
    )
    return binary


def run(binary, mdp, horizon, seeds):
    """Steps a second on one thread or one card, and the mean regret with its standard error."""
    numbers = [mdp.states, mdp.actions, *mdp.transitions.flat, *mdp.rewards.flat, *jb.solve(mdp).gaps.flat]
    text = " ".join(map(str, numbers))
    return json.loads(subprocess.check_output([binary, str(horizon), str(seeds)], input=text, text=True))


def rate(model, horizon):
    """The best of three runs, each of a fifth of a second or so."""
    mdp = model_named(model)
    with tempfile.TemporaryDirectory() as folder:
        binary, seeds = build(folder), max(int(4e7 / (1 + mdp.transitions.size**0.5 / 30) / horizon), 1)
        return max(run(binary, mdp, horizon, seeds)["steps_per_second"] for _ in range(3))
