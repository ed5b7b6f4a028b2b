"""Change of measure: the mean log-likelihood ratio is the sum of visits times KL, and at least any event's kl."""

import math
from collections.abc import Callable, Mapping
from typing import Any, ClassVar

import jax
import numpy as np

from jaxrl_bounds.agents import Learner
from jaxrl_bounds.concentration import Event, log_likelihood_ratio, pair_divergences
from jaxrl_bounds.concentration.events import OfCounts
from jaxrl_bounds.concentration.likelihood import check_comparable
from jaxrl_bounds.mdp import MDP, Counts
from jaxrl_bounds.mdp.calls import bare
from jaxrl_bounds.numerics.arguments import probability
from jaxrl_bounds.numerics.status import InputError, failed
from jaxrl_bounds.numerics.workers import Progress
from jaxrl_bounds.simulation import request
from jaxrl_bounds.simulation.batches import Batch
from jaxrl_bounds.simulation.counting import Counting, world_for_counting
from jaxrl_bounds.simulation.replicate import Engine, Runs, check_kind, engine_for, replicate
from jaxrl_bounds.simulation.settings import one_learner
from jaxrl_bounds.simulation.world import World
from jaxrl_bounds.structures import Structure
from jaxrl_bounds.study.confusing import confusing_model
from jaxrl_bounds.study.named_parts import find_event
from jaxrl_bounds.study.proportions import binomial_interval
from jaxrl_bounds.study.statistics import estimate, failures


class _Evidence(Counting):
    """A run whose records are the log-likelihood ratio, visits times KL, and the event."""

    models: tuple[MDP, MDP]
    divergences: jax.Array
    happened: Callable[[Counts, jax.Array], jax.Array]

    curves: ClassVar[tuple[str, ...]] = ("records",)

    def replicate(self, block: int | None, learner: Any, world: World, origin: jax.Array, times: jax.Array) -> Runs:
        def record(_: MDP, counts: Counts, memory: Any) -> tuple[jax.Array, ...]:
            log_ratio = log_likelihood_ratio(*self.models, counts)
            return log_ratio, (counts.visits * self.divergences).sum(), 1.0 * self.happened(counts, log_ratio)

        runs = replicate(record, block, self.engine, learner, world, origin, times)
        return runs.replace(regret=None, realised_regret=None, visits=None)


def _divergence(first: Any, second: Any) -> float:
    from scipy import special  # slow to import

    return float(np.maximum(special.rel_entr(first, second).sum(), 0))


def _kl(chance: float, other: float) -> float:
    return _divergence([chance, 1 - chance], [other, 1 - other])


class ChangeOfMeasure:
    """A checked request, whose replicates can be run in parts. The arguments are those of `change_of_measure`."""

    def __init__(
        self,
        learner: Learner,
        mdp: MDP,
        horizon: int | float,
        other: MDP | None = None,
        event: Any = "likelier",
        structure: Structure | None = None,
        engine: Engine = "auto",
    ) -> None:
        check_kind(learner)
        self._times, world = request.checkpoints(horizon, ()), world_for_counting(mdp)
        self.horizon, self._learner = int(self._times[-1]), one_learner(learner, bare(mdp))
        self._engine = engine_for(engine, learner, mdp.states, self.horizon)
        event = find_event(event) if isinstance(event, str) else event
        if isinstance(event, type) or not (isinstance(event, Event) or callable(event)):
            raise InputError(f"an event is a name, an instance such as Likelier(), or a function, not {event!r}")
        self._test = (event if isinstance(event, Event) else OfCounts(event)).test(mdp, self.horizon)
        self.other = confusing_model(mdp, structure) if other is None else other
        self._models = world.mdp, world_for_counting(self.other).mdp
        check_comparable(mdp, self.other)
        self.divergences = pair_divergences(*self._models)

    def _batch(self, index: int, seeds: int | float, **options: Any) -> Batch:
        task = _Evidence(self._engine, self._models, self.divergences, self._test)
        return task.batch(self._learner, self._models[index], self._times, seeds, instance=index, **options)

    def warn_if_long(self, seeds: int | float, workers: int | None = None) -> None:
        """Give the forecast for so many replicates, if it is over half a minute."""
        self._batch(0, seeds, workers=workers).warn_if_long(2)

    def run(self, seeds: int | float, *, progress: Progress = None, **options: Any) -> dict[str, np.ndarray]:
        """Arrays with an entry for each replicate. The options are `first`, `seed` and `workers`.

        A replicate is a run in each model, and `progress` counts both. The first gives the `log_ratio`, the
        `information` (visits times KL) and the `event` as 0 or 1. The second gives the `other_event`.
        """
        first, second = (self._batch(index, seeds, **options).run(progress) for index in (0, 1))
        (log_ratio, information, event), status = (values[:, -1] for values in first.records), first.status
        other_event, other_status = second.records[2][:, -1], second.status
        return {
            "log_ratio": log_ratio,
            "information": information + _divergence(*(model.start for model in self._models)),
            "event": event,
            "other_event": other_event,
            "status": np.where(failed(status), status, other_status),
        }

    def summarise(self, runs: Mapping[str, Any], confidence: float = 0.95) -> dict[str, Any]:
        """The figures of `change_of_measure`, from the entries of one or more calls of `run`."""
        confidence, status = probability("the confidence", confidence), np.asarray(runs["status"])
        log_ratio, information = np.asarray(runs["log_ratio"]), np.asarray(runs["information"])
        result: dict[str, Any] = {"horizon": self.horizon, "confidence": confidence, "seeds": status.size}
        result |= failures(status)
        means = {"log_ratio": log_ratio, "information": information, "difference": log_ratio - information}
        for name, samples in means.items():
            mean, error, low, high = map(float, estimate(samples, confidence, nonnegative=name == "information"))
            result[name] = {"mean": mean, "standard_error": error, "interval": [low, high]}
        result |= _event_figures(
            float(np.sum(runs["event"])), float(np.sum(runs["other_event"])), status.size, confidence
        )
        least, most = result["kl"]["interval"][0], result["information"]["interval"][1]
        verdict = "violated" if least > most else "consistent" if least <= most else "too few runs"
        return result | {"verdict": verdict}


def _event_figures(happened: float, other_happened: float, count: int, confidence: float) -> dict[str, Any]:
    """The event's two chances, and their kl. Its interval spans those of the chances, made to hold together."""
    figures: dict[str, Any] = {}
    for name, seen in ("event", happened), ("other_event", other_happened):
        ends = (math.nan,) * 2 if math.isnan(seen) else binomial_interval(seen, count, confidence)
        figures[name] = {"rate": seen / count, "interval": list(map(float, ends))}
    ends = math.nan, math.nan
    if not math.isnan(happened + other_happened):
        first, second = (binomial_interval(seen, count, confidence**0.5) for seen in (happened, other_happened))
        corners = [_kl(chance, other) for chance in first for other in second]
        ends = (min(corners) if first[0] > second[1] or second[0] > first[1] else 0.0), max(corners)
    return figures | {"kl": {"estimate": _kl(happened / count, other_happened / count), "interval": list(ends)}}


def change_of_measure(
    learner: Learner,
    mdp: MDP,
    horizon: int | float,
    seeds: int | float = 1000,
    *,
    other: MDP | None = None,
    event: Any = "likelier",
    structure: Structure | None = None,
    confidence: float = 0.95,
    seed: int = 0,
    workers: int | None = None,
    progress: Callable[[int], None] | None = None,
    engine: Engine = "auto",
) -> dict[str, Any]:
    """Run a learner in two models, and measure both sides of the data-processing inequality.

    Args:
        learner, mdp, horizon, seeds, seed, workers, progress, engine: as in `simulate`, for one learner and model.
        other: the second model. By default, `confusing_model(mdp, structure)`.
        event: a name such as "optimal:share=0.9", an `Event`, or a JAX function from the `Counts` to a truth value.
        confidence: the level of the intervals.

    The result holds the mean `log_ratio` and `information` (visits times KL) in the first model, their paired
    `difference`, the chances `event` and `other_event`, and their `kl`. The `verdict` is "violated" only if the
    kl's interval lies above the information's.
    """
    probability("the confidence", confidence)
    request.sizes(horizon, (), seeds, seed, workers)
    change = ChangeOfMeasure(learner, mdp, horizon, other, event, structure, engine)
    change.warn_if_long(seeds, workers)
    runs = change.run(seeds, seed=seed, workers=workers, progress=progress)
    request.warn_of_failures(runs["status"])
    return change.summarise(runs, confidence)
