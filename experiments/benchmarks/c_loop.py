"""Building and running ucrl2.c, the yardstick for speed and a cross-check of regret."""

import json
import subprocess
from pathlib import Path

import jaxrl_bounds as jb


def build(folder):
    binary = Path(folder) / "ucrl2"
    subprocess.run(["cc", "-O3", "-march=native", Path(__file__).with_name("ucrl2.c"), "-o", binary, "-lm"], check=True)
    return binary


def run(binary, mdp, horizon, seeds):
    """Steps a second on one thread, and the mean regret with its standard error."""
    numbers = [mdp.states, mdp.actions, *mdp.transitions.flat, *mdp.rewards.flat, *jb.solve(mdp).gaps.flat]
    text = " ".join(map(str, numbers))
    return json.loads(subprocess.check_output([binary, str(horizon), str(seeds)], input=text, text=True))
