"""Speed on a GPU beside that on its host's cores, and a check of each result against the host's.

One process uses the card. It compiles all the programs side by side, and then times them one at a time, by the clock,
from and to NumPy arrays on the host. A disagreement between the two devices is an error.
"""

import functools
import shutil
import tempfile
import warnings
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

import jax
import numpy as np

import jaxrl_bounds as jb
from experiments.benchmarks import c_loop
from experiments.benchmarks.linear import stable
from experiments.benchmarks.structured import family
from experiments.benchmarks.timing import fresh, model_named, seconds
from experiments.output import heading, row
from jaxrl_bounds.numerics.workers import default_workers
from jaxrl_bounds.simulation import Simulation
from tests import references

_COMPILING_THREADS = 12
_HOST_SHARE = 8  # the host does one item in so many


class Work(NamedTuple):
    """`prepare(count)` compiles, and gives a function that returns a number for each of the first `count` items."""

    title: str
    count: int
    steps: int  # in each item
    prepare: Callable[[int], Callable[[], np.ndarray]]
    tolerance: float | None = None  # None for runs, whose paths may part at a rounding


def learner(name, model, horizon, seeds):
    def prepare(count):
        simulation = Simulation(jb.agents.LEARNERS[name](), model_named(model), horizon, count)
        simulation.compile()
        return lambda: simulation.run().regret[:, -1]

    return Work(f"{name}, {model}, T = {horizon:.0e}", seeds, horizon, prepare)


def runs(title, seeds, horizon, run):
    """`run(horizon, seeds)` compiles once for all horizons."""

    def prepare(count):
        run(min(horizon, 100), count)
        return functools.partial(run, horizon, count)

    return Work(f"{title}, T = {horizon:.0e}", seeds, horizon, prepare)


def batch(title, instances, models, solve, tolerance=1e-6):
    def prepare(count):
        run = functools.partial(solve, models(instances).instance(slice(count)))
        run()
        return run

    return Work(title, instances, 1, prepare, tolerance)


def dense(states, actions):
    return lambda count: jb.MDP.from_arrays(*references.random_model(0, states, actions, (count,)))


def lipschitz(title, bound, states, actions, instances):
    structure = family(states, actions, 1)[1]
    return batch(title, instances, lambda n: family(states, actions, n)[0], lambda m: bound(m, structure).value, 1e-5)


@jax.jit
@jax.vmap
def _slopes(mdp):
    return abs(jax.grad(lambda rewards: jb.lower_bound(mdp.replace(rewards=rewards)).value)(mdp.rewards)).sum()


def slopes(models):
    with jax.enable_x64(True):
        return np.asarray(_slopes(models))


def works():
    river, plant = model_named("RiverSwim"), jb.linear.System(stable(4), np.eye(4))

    def mistakes(*sizes):
        return jb.simulate_online(jb.agents.QLearning(), river, *sizes, discount=0.9, epsilon=0.5).mistakes[:, -1]

    def rounds(*sizes):
        return jb.simulate_generative(jb.agents.SpeedyQLearning(), river, *sizes, discount=0.9).error[:, -1]

    def deviations(*sizes):
        return jb.simulation.deviations(jb.agents.Uniform(), river, *sizes).maximum[:, -1]

    def least_squares(horizon, seeds):
        return jb.linear.simulate_identification(stable(4), horizon, seeds, times=[horizon]).errors[:, -1]

    def control(*sizes):
        return jb.linear.simulate_control(jb.linear.ThompsonSampling(), plant, *sizes).regret[:, -1]

    return [
        *(learner(name, "RiverSwim", 10**5, 2**16) for name in ("ucrl2", "psrl")),
        learner("ucrl2", "RiverSwim", 10**5, 1024),
        *(learner(name, "RiverSwim", 10**5, 2**14) for name in ("ucrl2b", "kl-ucrl", "tsde", "del", "ucrl3")),
        *(learner(name, "RiverSwim", 10**4, 2**16) for name in ("relative-q-learning", "imed-rl")),
        learner("ucrl2", "dense 50 x 4", 10**5, 3072),
        learner("ucrl2", "RiverSwim", 10**12, 2**14),
        runs("Mistakes of Q-learning, RiverSwim", 2**14, 10**4, mistakes),
        runs("Speedy Q-learning, RiverSwim", 2**14, 10**5, rounds),
        runs("Greatest KL deviation, RiverSwim", 2**16, 10**3, deviations),
        runs("Least squares, 4 states", 2**16, 10**4, least_squares),
        runs("Linear Thompson sampling, 4 states", 2**12, 10**4, control),
        batch("K, 10 x 4", 2**18, dense(10, 4), lambda models: jb.lower_bound(models, throw=False).value),
        batch("K's gradient, 10 x 4", 2**14, dense(10, 4), slopes),
        batch("solve, 10 x 4", 2**18, dense(10, 4), lambda models: jb.solve(models).gain),
        batch("solve, 200 x 8", 512, dense(200, 8), lambda models: jb.solve(models).gain),
        lipschitz("Lipschitz K, 4 x 3", jb.lower_bound, 4, 3, 4096),
        lipschitz("K_lip, 64 x 4", jb.bounds.simplified_bound, 64, 4, 1024),
    ]


def measured(share=1):
    """Each work's rate and results."""
    warnings.simplefilter("ignore", jb.AssumptionWarning)
    with ThreadPoolExecutor(_COMPILING_THREADS) as pool:
        ready = [pool.submit(work.prepare, max(work.count // share, 512)) for work in works()]
    for work, future in zip(works(), ready, strict=True):
        run, results = future.result(), []
        elapsed = seconds(lambda run=run, results=results: results.append(run()))
        yield work.steps * len(results[0]) / elapsed, results[0]


def on_host():
    jax.config.update("jax_platforms", "cpu")
    return list(measured(_HOST_SHARE))


def compare(hosts):
    """The host's items are the first of the card's, so equal numbers are expected wherever rounding allows."""
    heading("Work", "Seeds or instances", "Steps or instances a second", "The host's", "Ratio", "Equal results")
    wrong = []
    for work, (rate, ours), (host_rate, theirs) in zip(works(), measured(), hosts, strict=True):
        ours = ours[: len(theirs)]
        equal = np.isclose(ours, theirs, work.tolerance or 1e-6, 0, equal_nan=True).mean()
        row(work.title, f"{work.count:,}", f"{rate:.2e}", f"{host_rate:.2e}", f"{rate / host_rate:.2g}", f"{equal:.1%}")
        change = jb.study.estimate(ours - theirs)
        if equal < 1 and (work.tolerance or not abs(change.mean) <= 4 * change.standard_error):
            wrong.append(work.title)
    assert not wrong, wrong


def speeds():
    fresh(compare, fresh(on_host))


def baseline():
    """UCRL2 as a plain CUDA loop, with a thread for each seed."""
    if not shutil.which("nvcc"):
        return
    jax.config.update("jax_platforms", "cpu")  # the loop needs the card for itself
    heading("ucrl2.cu", "Seeds", "Steps a second", "Regret")
    for model, seeds in ("RiverSwim", 2**16), ("RiverSwim", 1024), ("dense 50 x 4", 3072):
        with tempfile.TemporaryDirectory() as folder:
            mdp = model_named(model)
            found = c_loop.run(c_loop.build_cuda(folder, mdp), mdp, 10**5, seeds)
        row(f"{model}, T = 1e+05", f"{seeds:,}", f"{found['steps_per_second']:.2e}", f"{found['regret']:,.0f}")


def describe():
    return jax.default_backend(), f"JAX {jax.__version__}, {jax.devices()[0].device_kind}, {default_workers()} threads"


SECTIONS = baseline, speeds
