"""Learners against an adversary, whose transitions and rewards change in every round."""

import functools
import warnings
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from flax import struct
from jaxtyping import Float, Int

from jaxrl_bounds.agents import FullInformation, Learner, Stepwise
from jaxrl_bounds.agents.adapter import as_stepwise
from jaxrl_bounds.mdp import Spec, step
from jaxrl_bounds.models import Adversary
from jaxrl_bounds.numerics import AssumptionWarning, InputError, Status, failed, streams
from jaxrl_bounds.numerics.arguments import whole_number
from jaxrl_bounds.numerics.batching import map_first
from jaxrl_bounds.numerics.kernels import compile_whole
from jaxrl_bounds.numerics.lanes import on_cpu
from jaxrl_bounds.numerics.status import first_failure, flag
from jaxrl_bounds.numerics.variates import categorical
from jaxrl_bounds.numerics.workers import Progress, default_workers
from jaxrl_bounds.simulation import request
from jaxrl_bounds.simulation.replicate import key_of
from jaxrl_bounds.simulation.settings import one_learner
from jaxrl_bounds.simulation.survey import Survey, first_round, model_at, over_rounds, survey

_MOST_LANES = 4096
MAX_ROUNDS = 10**9  # every one is played


class AdversarialRuns(struct.PyTreeNode):
    """Replicates that faced the same sequence of models."""

    times: Int[np.ndarray, " times"]
    regret: Float[np.ndarray, "seeds times"]  # `best_reward` less the mean rewards of the pairs played, or NaN
    realised_regret: Float[np.ndarray, "seeds times"]  # the same, with the rewards received
    episodes: Int[np.ndarray, " seeds"]  # plans, or draws of a policy; otherwise steps
    status: Int[np.ndarray, " seeds"]
    best_reward: Float[np.ndarray, " times"]  # the expected total of the best policy up to then, on its own path
    best_policy: Float[np.ndarray, "S A"]  # at the horizon
    mixing_time: float  # the greatest over the rounds
    guarantee: float  # the learner's published bound on its mean regret at the horizon; NaN if none applies


class _Player(NamedTuple):
    memory: Any
    state: jax.Array
    expected: jax.Array
    received: jax.Array
    status: jax.Array


def _replicate(
    learner: Stepwise | FullInformation, adversary: Adversary, seed: jax.Array, times: jax.Array, index: jax.Array
) -> tuple[jax.Array, ...]:
    first = model_at(adversary, seed, jnp.int64(0))
    spec = Spec.of(first).with_all_states().replace(horizon=times[-1])
    for_start, origin = streams.words(streams.origin(key_of(seed, index, jnp.int64(0))), (2,))

    def play(time: jax.Array, now: _Player) -> _Player:
        model, position = model_at(adversary, seed, time), streams.advance(origin, 2 * time)
        memory, action = learner.act(now.memory, now.state, streams.key_at(position))
        move = step(model, now.state, action, streams.key_at(streams.advance(position, 1)))
        memory = (
            learner.observe(memory, model) if isinstance(learner, FullInformation) else learner.update(memory, move)
        )
        refused = flag(jnp.isnan(move.reward), Status.INVALID_PLAN)
        status = first_failure(now.status, getattr(memory, "status", 0), refused)
        expected = now.expected + model.rewards[now.state, action]
        return _Player(memory, move.next_state, expected, now.received + move.reward, status)

    memory = learner.init(spec, first.start) if isinstance(learner, FullInformation) else learner.init(spec)
    zero = jnp.float64(0)
    start = _Player(jax.tree.map(jnp.asarray, memory), categorical(for_start, first.start), zero, zero, jnp.int32(0))
    last, totals = over_rounds(play, start, times, lambda now: (now.expected, now.received))
    return *totals, getattr(last.memory, "episodes", times[-1]), last.status * failed(last.status)


def _chunk(
    learner: Any, adversary: Adversary, seed: jax.Array, times: jax.Array, indices: jax.Array, count: Any
) -> Any:
    times = times * (count > 0)  # so that compiling plays no round
    one = functools.partial(_replicate, learner, adversary, seed, times)
    # Under vmap, what a learner computes from the models alone is computed once for all the lanes.
    return jax.vmap(one)(indices) if isinstance(learner, FullInformation) else map_first(one, indices, count)


class Contest:
    """A checked request, whose replicates can be run in parts. The arguments are those of `simulate_adversarial`."""

    def __init__(
        self,
        learner: Learner,
        adversary: Adversary,
        horizon: int | float,
        policies: Any = None,
        seed: int = 0,
        times: Any = None,
    ) -> None:
        if not isinstance(adversary, Adversary):
            raise InputError(f"expected an Adversary, such as models.Rotating(mdp), not {type(adversary).__name__}")
        whole_number("the horizon", horizon, 1, MAX_ROUNDS)
        self.times, _, self.seed, _ = request.sizes(horizon, times, 1, seed, None)
        self.adversary = adversary.checked()
        self.first = first_round(self.adversary, self.seed)
        if getattr(learner, "policies", ()) is None:
            learner = learner.replace(policies=policies)
        self.learner = one_learner(learner, self.first)
        self.rivals = getattr(self.learner, "policies", None) if policies is None else policies
        self.informed = isinstance(self.learner, FullInformation)

    @functools.cached_property
    def rounds(self) -> Survey:
        """Every round's model, checked."""
        rounds = survey(self.adversary, self.first.mask, self.rivals, self.seed, request.padded(self.times))
        title = self.learner.title
        if not self.informed and self.first.reward_model == "known" and rounds.rewards_vary:
            raise InputError(f'the rewards change, so {title} cannot know them: use reward_model="bernoulli"')
        if self.learner.assumes_mixing and rounds.mixing_time == np.inf:
            message = (
                f"{title} assumes that every two rows of each round's transitions overlap, and in round "
                f"{rounds.slowest:,} two do not. It will run, but without its guarantee"
            )
            warnings.warn(message, AssumptionWarning, stacklevel=5)
        return rounds

    @property
    def guarantee(self) -> float:
        """The learner's published bound on its mean regret at the horizon; NaN if none applies."""
        if not isinstance(self.learner, FullInformation):
            return np.nan
        scale = np.ptp(Spec.of(self.first).reward_range)
        return self.learner.guarantee(self.rounds.policies, self.rounds.mixing_time, self.times[-1], scale)

    def run(
        self,
        seeds: int | float,
        *,
        first: int = 0,
        lanes: int | None = None,
        workers: int | None = None,
        progress: Progress = None,
    ) -> AdversarialRuns:
        """Run so many replicates, from number `first`. Those of a `FullInformation` learner run in `lanes`."""
        _, seeds, _, workers = request.sizes(1, None, seeds, 0, workers)
        request.check_output(2 * seeds * self.times.size)
        rounds, together, padded = self.rounds, self.informed or not on_cpu(), request.padded(self.times)
        size = 1 << (-(-seeds // (workers or default_workers())) - 1).bit_length()
        size = lanes or (max(64, min(size, _MOST_LANES)) if together else 64)
        compiled = functools.partial(
            compile_whole(_chunk), as_stepwise(self.learner), self.adversary, self.seed, padded
        )

        def program(start: int, stop: int) -> Any:
            return compiled(first + np.arange(start, start + size), stop - start)

        options: Any = {"least": size if together else 1, "most": size, "workers": workers, "progress": progress}
        expected, received, episodes, status = request.collect(program, seeds, **options)
        best = rounds.best_reward[: self.times.size]
        regret, realised = (
            np.where(failed(status)[:, None], np.nan, best - x[:, : best.size]) for x in (expected, received)
        )
        return AdversarialRuns(
            self.times, regret, realised, episodes, status, best, rounds.best_policy, rounds.mixing_time, self.guarantee
        )


def simulate_adversarial(
    learner: Learner,
    adversary: Adversary,
    horizon: int | float,
    seeds: int | float = 100,
    *,
    policies: Any = None,
    seed: int = 0,
    times: Any = None,
    workers: int | None = None,
    progress: Callable[[int], None] | None = None,
) -> AdversarialRuns:
    """Run a learner against an adversary, and measure its regret against the best policy of a class.

    Args:
        learner: any learner. One that is not `FullInformation` sees only its own rewards and moves.
        adversary: see `models.adversaries`. `seed` selects its one sequence of models, which all replicates face.
        policies: the class, as (policies, S) actions or (policies, S, A) probabilities. By default the learner's own,
            or else all deterministic policies. A learner that takes a class and was given none gets this one.
        horizon, seeds, seed, times, workers, progress: as in `simulate`.

    Every round's model is checked before the learner runs.
    """
    contest = Contest(learner, adversary, horizon, policies, seed, times)
    runs = contest.run(seeds, workers=workers, progress=progress)
    request.warn_of_failures(runs.status)
    return runs
