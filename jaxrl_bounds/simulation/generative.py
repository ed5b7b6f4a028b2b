"""Learning from a simulator: the error of the learner's answer against the samples that it has drawn."""

from collections.abc import Callable, Sequence
from typing import Any, ClassVar, NamedTuple

import jax
import jax.numpy as jnp
from flax import struct
from jax import lax
from jaxtyping import Array, Float, Int

from jaxrl_bounds.agents import Bulk, Generative, Synchronous
from jaxrl_bounds.bounds import Goal
from jaxrl_bounds.mdp import MDP, Counts
from jaxrl_bounds.mdp.rewards import reward_outcomes
from jaxrl_bounds.numerics import InputError, Status, failed, streams
from jaxrl_bounds.numerics.counting import multinomial
from jaxrl_bounds.numerics.indexing import lookup, one_hot
from jaxrl_bounds.numerics.status import first_failure, flag, void_on_failure
from jaxrl_bounds.simulation import request
from jaxrl_bounds.simulation.batches import Batch, Task
from jaxrl_bounds.simulation.judge import DiscountedWorld, Verdict
from jaxrl_bounds.simulation.online import aimed
from jaxrl_bounds.simulation.settings import specimen
from jaxrl_bounds.simulation.world import World


class GenerativeRuns(struct.PyTreeNode):
    """Replicates with a simulator. The leading axes are those of `Runs`, and a failed replicate has NaN."""

    times: Int[Array, " times"]  # in samples: a round or a batch counts at the first checkpoint that holds it whole
    error: Float[Array, "*runs times"]  # the greatest |Q - Q*|
    loss: Float[Array, "*runs times"]  # the greatest V* - V of its policy
    stopped: Float[Array, "*runs"]  # the samples at which it gave its final answer; inf if it did not
    episodes: Int[Array, "*runs"]  # rounds or batches
    status: Int[Array, "*runs"]
    records: Any  # what `record` returned, with the axes (*runs, times) in front


class _Run(NamedTuple):
    memory: Any
    samples: jax.Array
    turns: jax.Array
    status: jax.Array


class Laws(NamedTuple):
    """Each pair's law, with its likeliest outcomes first. Draws then end early for all pairs of a sparse model."""

    chances: Float[Array, "outcomes pairs"]
    places: Int[Array, "S A outcomes"]  # where each outcome went, in the flat chances

    @classmethod
    def of(cls, laws: Float[Array, "S A outcomes"]) -> "Laws":
        """From the laws along the last axis."""
        pairs, order = laws.shape[0] * laws.shape[1], jnp.argsort(-laws, -1)
        places = jnp.argsort(order, -1) * pairs + jnp.arange(pairs).reshape(*laws.shape[:2], 1)
        return cls(jnp.take_along_axis(laws, order, -1).reshape(pairs, laws.shape[2]).T, places)

    def counts(self, position: jax.Array, samples: Int[Array, "S A"]) -> Int[Array, "S A outcomes"]:
        """How so many samples of each pair fall."""
        if not self.places.size:
            return self.places
        drawn = multinomial(position, samples.ravel().astype(jnp.float64), self.chances)
        return lookup(drawn.ravel(), self.places).astype(jnp.int64)


class Simulator(DiscountedWorld):
    """A world that can be sampled in bulk."""

    moves: Laws
    payouts: Laws

    def counts(self, position: jax.Array, samples: Int[Array, "S A"]) -> Counts:
        """The counts of so many samples of each pair, in a time that does not depend on how many."""
        for_moves, for_rewards, noise = streams.words(position, (3,))
        moves, tallies = self.moves.counts(for_moves, samples), self.payouts.counts(for_rewards, samples)
        return self.counted(Counts.zeros(self.spec), samples, moves, tallies, jnp.int64(0), noise)


def _rounds(learner: Synchronous, world: World, origin: jax.Array, run: _Run, until: jax.Array) -> _Run:
    mask = world.spec.mask

    def play(turn: jax.Array, memory: Any) -> Any:
        rewards, next_states = world.sweep(streams.words(streams.advance(origin, turn * mask.size), mask.shape))
        return learner.update(memory, jnp.where(mask, rewards, -jnp.inf), next_states, turn)

    turns = jnp.where(failed(run.status), run.turns, until // mask.sum())
    memory = lax.fori_loop(run.turns, turns, play, run.memory)
    return _Run(memory, turns * mask.sum(), turns, first_failure(run.status, getattr(memory, "status", 0)))


def _batches(learner: Bulk, world: Simulator, origin: jax.Array, run: _Run, until: jax.Array) -> _Run:
    def asked(run: _Run) -> tuple[_Run, jax.Array]:
        wanted = jnp.asarray(learner.request(run.memory, until - run.samples), jnp.int64)
        improper = flag(((wanted < 0) | ((wanted > 0) & ~world.spec.mask)).any(), Status.INVALID_PLAN)
        return run._replace(status=first_failure(run.status, improper)), jnp.minimum(wanted, request.MAX_SAMPLES + 1)

    def fits(carry: tuple[_Run, jax.Array]) -> jax.Array:
        run, size = carry[0], carry[1].astype(jnp.float64).sum()
        return (size > 0) & (size <= until - run.samples) & ~failed(run.status)

    def serve(carry: tuple[_Run, jax.Array]) -> tuple[_Run, jax.Array]:
        run, wanted = carry
        memory = learner.update(run.memory, world.counts(streams.word(streams.advance(origin, run.turns)), wanted))
        status = first_failure(getattr(memory, "status", 0))
        return asked(_Run(memory, run.samples + wanted.sum(), run.turns + 1, status))

    return lax.while_loop(fits, serve, asked(run))[0]


class Sampling(Task):
    """A run of `simulate_generative`."""

    goal: Goal
    record: Callable[[MDP, Any], Any] | None = struct.field(pytree_node=False)

    curves: ClassVar[tuple[str, ...]] = ("error", "loss", "records")

    @classmethod
    def of(cls, learner: Any, goal: Goal, record: Any = None) -> "Sampling":
        """For a learner, or a list of them."""
        return cls("bulk" if isinstance(specimen(learner), Bulk) else "step", goal.checked(), record)

    def check_kind(self, learner: Any) -> None:
        if not isinstance(learner, Synchronous | Bulk):
            raise InputError(
                "a learner with a simulator is an instance of agents.Synchronous or agents.Bulk, such as "
                f"SpeedyQLearning(), not {learner!r}. For one that follows a trajectory, use simulate_online"
            )

    def world(self, mdp: MDP) -> DiscountedWorld:
        world = DiscountedWorld.of(mdp, self.goal.discount)
        world = world.replace(spec=world.spec.with_all_states())
        if self.engine != "bulk":
            return world
        moves, payouts = Laws.of(world.mdp.transitions), Laws.of(reward_outcomes(world.mdp)[1])
        return Simulator(**vars(world), moves=moves, payouts=payouts)

    def replicate(self, block: int | None, learner: Any, world: Any, origin: jax.Array, times: jax.Array) -> Any:
        spec, advance = world.spec, _rounds if isinstance(learner, Synchronous) else _batches

        def checkpoint(carry: tuple[_Run, Verdict], until: jax.Array) -> tuple[tuple[_Run, Verdict], Any]:
            run = advance(learner, world, origin, carry[0], until)
            answer = learner.answer(run.memory)
            error = jnp.where(spec.mask, jnp.abs(answer.values + world.gaps - world.values[:, None]), 0.0)
            proper = (spec.mask & one_hot(answer.policy, spec.actions)).any(-1).all() & ~jnp.isnan(error.sum())
            run = run._replace(status=first_failure(run.status, flag(~proper, Status.INVALID_PLAN)))
            verdict, records = carry[1].of(world, answer.policy), self.record and self.record(world.mdp, run.memory)
            return (run, verdict), (error.max(), verdict.losses.max(), records)

        memory, none = jax.tree.map(jnp.asarray, learner.init(spec)), jnp.int64(0)
        start = _Run(memory, none, none, first_failure(world.status, learner.settings_status()))
        (run, _), (error, loss, records) = lax.scan(checkpoint, (start, Verdict.start(world)), times)
        stopped, status = (
            jnp.where(learner.answer(run.memory).final, run.samples, jnp.inf),
            run.status * failed(run.status),
        )
        return void_on_failure(status, GenerativeRuns(times, error, loss, stopped, run.turns, status, records))


def simulate_generative(
    learner: Generative | Sequence[Generative],
    mdp: MDP,
    samples: int | float,
    seeds: int | float = 100,
    *,
    discount: float,
    epsilon: float = 0.1,
    delta: float = 0.05,
    seed: int = 0,
    times: Any = None,
    record: Callable[[MDP, Any], Any] | None = None,
    workers: int | None = None,
    progress: Callable[[int], None] | None = None,
) -> GenerativeRuns:
    """Run a learner that can sample any pair, and measure its answers exactly.

    `samples` is the budget, of at most 1e15. The learner is given the discount, and epsilon and delta if it takes
    them. `record(mdp, memory)` gives any pytree of arrays to keep at each checkpoint. The other arguments are those of
    `simulate`.

    >>> from jaxrl_bounds import agents, models
    >>> runs = simulate_generative(agents.EmpiricalPlanning(), models.three_state(), 1e12, 4, discount=0.9)
    >>> bool(runs.error[:, -1].max() < 1e-4)
    True
    """
    sizes = request.sizes(samples, times, seeds, seed, workers, request.MAX_SAMPLES)
    task = Sampling.of(learner, Goal(discount, epsilon, delta), record)
    return Batch(task, aimed(learner, task.goal), mdp, sizes).run_with_warnings(progress)
