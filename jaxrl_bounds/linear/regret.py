"""The regret of learning to control a linear system at quadratic cost."""

import warnings
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from flax import struct
from jax import lax

from jaxrl_bounds.linear import replicates, riccati
from jaxrl_bounds.linear.learners import LinearLearner
from jaxrl_bounds.linear.replicates import BLOCK
from jaxrl_bounds.linear.system import System, input_scale, joint_cost, one_system, spectral_radius
from jaxrl_bounds.numerics import streams
from jaxrl_bounds.numerics.indexing import entry
from jaxrl_bounds.numerics.lanes import when
from jaxrl_bounds.numerics.status import AssumptionWarning, InputError, Status, flag
from jaxrl_bounds.numerics.variates import stream_normal
from jaxrl_bounds.simulation import request


@struct.dataclass
class ControlRuns:
    """A learner's runs on one system. A run that diverges has NaN from then on."""

    times: np.ndarray  # (times,)
    regret: np.ndarray  # (seeds, times): the sum of the gaps of the inputs played
    realised_regret: np.ndarray  # (seeds, times): the cost paid, less the optimal average cost for each step
    gains: np.ndarray  # (seeds, inputs, states): the feedback in use at the horizon
    episodes: np.ndarray  # (seeds,)
    status: np.ndarray  # (seeds,)


class _Optimum(NamedTuple):
    """What a step needs to know of the true system, in units of the noise."""

    truth: Any  # [A B]
    cost: Any  # [Q N; N' R]
    gain: Any
    weight: Any  # of an input's distance from the best
    average: Any


class _Run(NamedTuple):
    time: jax.Array
    state: jax.Array
    mean: jax.Array  # the posterior's, of [A B]
    root: jax.Array  # S, where each row of [A B] has the posterior covariance S S'
    regrets: jax.Array  # both kinds
    gain: jax.Array
    began: jax.Array  # when the episode did
    ends: jax.Array  # when it will, at the latest
    shrinkage: jax.Array  # the determinant of S S' then, over that now
    episodes: jax.Array


def _optimum(system: System) -> _Optimum:
    best = riccati.solve_riccati(system)
    matrices = np.hstack([system.dynamics, system.inputs]), joint_cost(np, system)
    return _Optimum(*matrices, best.gain, riccati.input_weight(system, best.cost_to_go), np.trace(best.cost_to_go))


def _over(learner: LinearLearner, run: _Run) -> jax.Array:
    """Whether the episode is. The warm-up is cut short only once there are more steps than unknowns in a row."""
    escaped = (run.state @ run.state > learner.escape**2) & (run.time > len(run.root))
    return (run.time >= run.ends) | jnp.where(run.episodes > 0, run.shrinkage > 2, escaped)


def _plan(learner: LinearLearner, system: System, origin: jax.Array, run: _Run) -> _Run:
    """Start an episode. If the learner's model cannot be stabilised, the gain stays."""
    normals = stream_normal(streams.word(streams.advance(~origin, run.episodes)), run.mean.shape)
    dynamics, inputs = jnp.hsplit(learner.model(run.mean, normals @ run.root.T), np.array([len(run.state)]))
    model = system.replace(dynamics=dynamics, inputs=inputs)
    cost_to_go, stabilised = riccati.doubled(model)
    return run._replace(
        gain=jnp.where(stabilised, riccati.best_gain(model, cost_to_go), run.gain),
        began=run.time,
        ends=run.time + learner.episode_length(run.time, run.time - run.began),
        shrinkage=jnp.float64(1),
        episodes=run.episodes + 1,
    )


def _step(best: _Optimum, noise: jax.Array, run: _Run) -> _Run:
    """One step, with the posterior updated in Potter's square-root form, which stays definite."""
    state, drawn = run.state, entry(noise, run.time % BLOCK)
    action = run.gain @ state + drawn[len(state) :]
    regressors, miss = jnp.concatenate([state, action]), action - best.gain @ state
    following = best.truth @ regressors + drawn[: len(state)]
    gap, cost = miss @ (best.weight @ miss), regressors @ (best.cost @ regressors)
    whitened = regressors @ run.root
    surprise, direction = 1 + whitened @ whitened, run.root @ whitened
    return run._replace(
        time=run.time + 1,
        state=following,
        mean=run.mean + jnp.outer(following - run.mean @ regressors, direction / surprise),
        root=run.root - jnp.outer(direction / (surprise + jnp.sqrt(surprise)), whitened),
        regrets=run.regrets + jnp.stack([gap, cost - best.average]),
        shrinkage=run.shrinkage * surprise,
    )


def _replicate(
    learner: LinearLearner, system: System, best: _Optimum, limit: jax.Array, times: jax.Array, origin: Any
) -> tuple[jax.Array, ...]:
    states, width = system.inputs.shape

    def going(until: jax.Array, run: _Run) -> jax.Array:
        return (run.time < until) & (run.state @ run.state <= limit**2)

    def stretch(until: jax.Array, run: _Run) -> _Run:
        """Plan if that is due, and walk to the end of the episode or of the block of noise."""
        run = when(_over(learner, run), partial(_plan, learner, system, origin, run), run)
        block = run.time // BLOCK
        noise = replicates.block_noise(origin[None], block, states + width)[..., 0]
        steps = block * BLOCK + jnp.arange(BLOCK)[:, None]
        spread = jnp.where(steps < learner.warm_up, input_scale(system), jnp.sqrt(learner.input_variance(steps)))
        noise *= jnp.where(jnp.arange(states + width) < states, 1.0, spread)
        until, step = jnp.minimum(until, (block + 1) * BLOCK), partial(_step, best, noise)
        first = run.time  # always take a step, whatever length the learner gave
        return lax.while_loop(lambda now: going(until, now) & (~_over(learner, now) | (now.time == first)), step, run)

    def record(run: _Run, time: jax.Array) -> tuple[_Run, jax.Array]:
        run = lax.while_loop(partial(going, time), partial(stretch, time), run)
        return run, jnp.where(going(time + 1, run), system.noise_variance * run.regrets, jnp.nan)

    zero, root = jnp.int64(0), jnp.sqrt(learner.prior_variance) * jnp.eye(states + width)
    posterior, episode = (jnp.zeros((states, states + width)), root), (zero, jnp.int64(learner.warm_up), jnp.float64(1))
    run = _Run(zero, jnp.zeros(states), *posterior, jnp.zeros(2), system.feedback, *episode, zero)
    run, curves = lax.scan(record, run, times)
    diverged = ~jnp.isfinite(curves[-1]).all()
    return curves, jnp.where(diverged, jnp.nan, run.gain), run.episodes, flag(diverged, Status.DIVERGED)


def _group(*arguments: Any) -> Any:
    """A group of one lane: runs plan at different times, so on the CPU they gain nothing from lockstep."""
    return jax.tree.map(lambda x: x[None], _replicate(*arguments[:-1], arguments[-1][0]))  # type: ignore[call-arg]


def check_control(learner: Any, state_limit: float) -> None:
    """Raise unless these can be run."""
    if not isinstance(learner, LinearLearner):
        raise InputError(f"expected a learner such as linear.ThompsonSampling(), not {learner!r}")
    learner.check()
    if not 0 < state_limit <= 1e12:
        raise InputError("state_limit must be positive and at most 1e12, past which float64 loses the noise")


def simulate_control(
    learner: LinearLearner,
    system: System,
    horizon: float,
    seeds: float = 100,
    *,
    seed: int = 0,
    first: int = 0,
    times: Sequence[int] | np.ndarray | None = None,
    state_limit: float = 1e8,
    workers: int | None = None,
    progress: Callable[[int], None] | None = None,
) -> ControlRuns:
    """Run a learner on a system whose A and B it does not know, many times over.

    Args:
        seeds, seed, first: runs replicates `first` to `first + seeds`. Replicate i depends on `seed` and i alone,
            and meets the same noise under every learner.
        state_limit: a run has diverged once its state's norm passes this many standard deviations of the noise.
        times, workers, progress: as in `jaxrl_bounds.simulate`.
    """
    check_control(learner, state_limit)
    system, chosen = one_system(system, costs=True), replicates.checkpoints(horizon, times)
    best, size = _optimum(system), sum(system.inputs.shape)
    if (radius := spectral_radius(system)) > 1 + 1e-9:
        message = f"the first feedback leaves a spectral radius of {radius:.4g}, so the warm-up may dominate the regret"
        warnings.warn(f"{message}: give a stabilising feedback K", AssumptionWarning, stacklevel=2)
    curves, gains, episodes, status = replicates.run_replicates(
        _group,
        (jax.tree.map(np.float64, learner), system, best, np.float64(state_limit), request.padded(chosen)),
        replicates.Request(seeds, seed, first, workers, progress),
        lanes=1,
        numbers=2 * len(request.padded(chosen)) + system.inputs.size,
        seconds=chosen[-1] * (size**2 + 30) * 2e-9,
    )
    request.warn_of_failures(status)
    return ControlRuns(chosen, curves[:, : len(chosen), 0], curves[:, : len(chosen), 1], gains, episodes, status)
