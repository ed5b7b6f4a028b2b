"""One replicate, from start to horizon: the engine's public core."""

import functools
from collections.abc import Callable
from typing import Any, Literal

import jax
import jax.numpy as jnp
import numpy as np
from flax import struct
from jax import lax
from jaxtyping import Array, Float, Int

from jaxrl_bounds.agents import NO_LIMIT, Episodic, FullInformation, Generative, Learner, Stepwise
from jaxrl_bounds.mdp import MDP, Counts
from jaxrl_bounds.mdp.calls import bare
from jaxrl_bounds.numerics import streams
from jaxrl_bounds.numerics.derivatives import no_derivative
from jaxrl_bounds.numerics.lanes import in_turn, on_cpu
from jaxrl_bounds.numerics.precision import float64_call, is_traced
from jaxrl_bounds.numerics.status import (
    InputError,
    Status,
    failed,
    first_failure,
    flag,
    raise_on_failure,
    void_on_failure,
)
from jaxrl_bounds.numerics.variates import categorical
from jaxrl_bounds.simulation.engines import EpisodicEngine, Run, StepwiseEngine, run_until
from jaxrl_bounds.simulation.leap import leap_cost
from jaxrl_bounds.simulation.world import World, build_world

Record = Callable[[MDP, Counts, Any], Any]
Engine = Literal["auto", "step", "leap"]
ACCELERATOR_BLOCK = 8


class Runs(struct.PyTreeNode):
    """Simulated replicates. The leading axes are (settings, instances, seeds), where those are present."""

    times: Int[Array, " times"]
    regret: Float[Array, "*runs times"]  # its mean is the expected regret; NaN for a failed replicate
    realised_regret: Float[Array, "*runs times"]  # time * gain - the rewards received
    visits: Int[Array, "*runs S A"]  # at the horizon
    episodes: Int[Array, "*runs"]  # the number of plans; for a stepwise learner, of steps
    status: Int[Array, "*runs"]
    records: Any  # what `record` returned, with the axes (*runs, times) in front


def check_kind(learner: Any) -> None:
    """Refuse anything that is not a learner."""
    if isinstance(learner, FullInformation):
        raise InputError(
            f"{learner.title} is shown each round's whole model, so it runs against an adversary: "
            "use simulate_adversarial (jaxrl-bounds adversarial)"
        )
    if isinstance(learner, Generative):
        raise InputError(
            f"{learner.title} draws from a simulator, so it follows no trajectory and has no regret: "
            "use sample_complexity or simulate_generative (jaxrl-bounds samples)"
        )
    if not isinstance(learner, Episodic | Stepwise):
        raise InputError(
            f"a learner is an instance of agents.Episodic or agents.Stepwise, such as UCRL2(), not {learner!r}"
        )


def leaps_pay(states: int, horizon: Any) -> Any:
    """Whether the horizon is long enough for leaps to repay their compilation, which is short for two states."""
    if states <= 12:
        return horizon >= (10**5 if states <= 2 else 10**6)
    return horizon > max(10**6, 20 * leap_cost(states))


def engine_for(engine: str, learner: Learner, states: int, horizon: Any) -> str:
    """The engine to compile. "auto" is "step" wherever the two are known to be the same."""
    if engine not in ("auto", "step", "leap"):
        raise InputError(f'the engine is "auto", "step" or "leap", not {engine!r}')
    if not isinstance(learner, Episodic):
        if engine == "leap" and isinstance(learner, Stepwise):
            raise InputError(f"{learner.title} decides at every step, so it cannot leap")
        return "step"
    return "step" if engine == "auto" and not is_traced(horizon) and not leaps_pay(states, horizon) else engine


def begin(
    block: int | None, engine_name: str, learner: Learner, world: World, origin: jax.Array, times: jax.Array
) -> tuple[EpisodicEngine | StepwiseEngine, Run]:
    """A replicate's engine, and its run before the first step."""
    learner.check_problem(world.spec)
    world = world.replace(spec=world.spec.replace(horizon=times[-1]))
    for_start, for_engine = streams.words(origin, (2,))
    engine: EpisodicEngine | StepwiseEngine
    if isinstance(learner, Episodic):
        cost = {"step": None, "leap": jnp.int64(1)}.get(engine_name)
        if engine_name == "auto":
            cost = jnp.where(leaps_pay(world.spec.states, times[-1]), leap_cost(world.spec.states), NO_LIMIT)
        engine = EpisodicEngine(learner, world, for_engine, block, cost)
    else:
        assert isinstance(learner, Stepwise)
        engine = StepwiseEngine(learner, world, for_engine)
    counts = Counts.zeros(world.spec, categorical(for_start, world.mdp.start))
    disordered = flag((jnp.diff(times, prepend=0) < 0).any(), Status.INVALID_ARGUMENT)
    status = first_failure(world.status, learner.settings_status(), disordered)
    return engine, Run(counts, engine.start(counts), status, jnp.int64(0))


def replicate(
    record: Record | None,
    block: int | None,
    engine_name: str,
    learner: Learner,
    world: World,
    origin: jax.Array,
    times: jax.Array,
) -> Runs:
    """Run a learner in a built world."""
    engine, start = begin(block, engine_name, learner, world, origin, times)

    def checkpoint(run: Run, time: jax.Array) -> tuple[Run, Any]:
        run = run_until(engine, run, time)
        counts = run.counts
        records = record(world.mdp, counts, engine.report(run)[0]) if record else None
        return run, (world.regret(counts), time * world.gain - counts.reward_sums.sum(), records)

    run, (regret, realised, records) = lax.scan(checkpoint, start, times)
    status = run.status * failed(run.status)
    runs = Runs(times, regret, realised, run.counts.visits, engine.report(run)[1], status, records)
    return void_on_failure(status, runs)


def default_block() -> int | None:
    """Replicates run one after another on a CPU core, and in lockstep on an accelerator."""
    return None if on_cpu() else ACCELERATOR_BLOCK


@float64_call
@functools.partial(jax.jit, static_argnums=(0, 1, 2))
def _run(
    record: Record | None, block: int | None, engine: str, learner: Learner, mdp: MDP, key: jax.Array, times: Any
) -> Runs:
    learner, mdp = no_derivative((learner, mdp), "a simulation")
    one = functools.partial(replicate, record, block, engine)
    return (one if block else in_turn(one))(
        learner, build_world(mdp), streams.origin(key), jnp.asarray(times, jnp.int64)
    )


def run(
    learner: Learner,
    mdp: MDP,
    key: jax.Array,
    times: Any,
    *,
    record: Record | None = None,
    block: int | None = None,
    engine: Engine = "auto",
) -> Runs:
    """One replicate of one learner on one model: a pure function, for the caller's own `jit` and `vmap`.

    Args:
        learner, mdp, record, engine: as in `simulate`, without batch axes. Under a trace, a fault sets the status.
        key: `replicate_key(seed, i)` reproduces replicate i of `simulate`.
        times: the checkpoints, in increasing order. The last is the horizon.
        block: run lanes under `vmap` in lockstep, pausing for plans after sqrt(block * (block + time)) steps.
            Lockstep is the default on an accelerator; on the CPU, lanes run in turn.
    """
    check_kind(learner)
    model = bare(mdp)
    if model.batch_shape:
        raise InputError("run takes one model: use vmap or simulate for a batch")
    horizon = times if is_traced(times) else np.max(times)
    runs = _run(
        record, block or default_block(), engine_for(engine, learner, model.states, horizon), learner, model, key, times
    )
    if not is_traced(runs):
        raise_on_failure(runs.status)
    return runs


def key_of(seed: jax.Array, index: jax.Array, instance: jax.Array) -> jax.Array:
    """`replicate_key`, for use inside traced code."""
    position = jnp.uint64(0)
    for number in (seed, instance, index):
        position = streams.word(streams.advance(position, number) + streams.STRIDE)
    return streams.key_at(position)


def replicate_key(seed: int, index: int, instance: int = 0) -> jax.Array:
    """The key of one replicate. It depends on these three numbers alone."""
    data = float64_call(lambda *numbers: jax.random.key_data(key_of(*numbers)))(seed, index, instance)
    return jax.random.wrap_key_data(data, impl="threefry2x32")
