"""The study of discounted sample complexity."""

import itertools
import json
import math
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import pydantic

from jaxrl_bounds.agents import Bulk, Episodic, Generative
from jaxrl_bounds.bounds import Goal
from jaxrl_bounds.mdp.reach import with_absent_noted
from jaxrl_bounds.numerics import InputError
from jaxrl_bounds.numerics.arguments import whole_number
from jaxrl_bounds.simulation import request
from jaxrl_bounds.simulation.batches import build_worlds
from jaxrl_bounds.simulation.generative import Sampling
from jaxrl_bounds.simulation.online import Online, aimed
from jaxrl_bounds.study.complexity import summarise_samples
from jaxrl_bounds.study.entries import Entries, Named, Resolver, build_all
from jaxrl_bounds.study.keys import at
from jaxrl_bounds.study.kinds.base import ModelStudy, learner_parts, reach_parts
from jaxrl_bounds.study.kinds.batch_job import BatchJob
from jaxrl_bounds.study.kinds.frames import model_frame, recorded
from jaxrl_bounds.study.running.jobs import Case, Job
from jaxrl_bounds.study.sources import Models

DEFAULT_LEARNERS = "mbie-eb,q-learning,synchronous-q-learning,speedy-q-learning,variance-reduced-qvi,empirical-planning"
_PER_DECADE = 20
_CURVES = dict.fromkeys(("mistakes", "loss", "error", "reward"), ("time",))
_ENDS = dict.fromkeys(("stopped", "episodes", "status"), ())


def measure_of(learner: Any) -> str:
    """Which of `bounds.sample_guarantees.MEASURES` applies to a learner."""
    if getattr(learner, "identifies", False):
        return "best policy, simulator" if isinstance(learner, Generative) else "best policy, trajectory"
    return "simulator" if isinstance(learner, Generative) else "online"


def _budget(learner: Any, given: int | None) -> int:
    """By default, the more the less that a sample costs."""
    if isinstance(learner, Bulk):
        return given or request.MAX_SAMPLES
    if isinstance(learner, Episodic):
        return given or (request.MAX_HORIZON if getattr(learner, "identifies", False) else 10**9)
    return given or 10**7


def _checkpoints(budget: int) -> np.ndarray:
    """One grid for all budgets, so that a smaller default's checkpoints are the first of a greater one's."""
    grid = (10 ** (np.arange(math.floor(_PER_DECADE * math.log10(budget)) + 1) / _PER_DECADE)).round().astype(np.int64)
    return np.unique([*grid[grid < budget], budget])


def grid_of(name: str, values: Any) -> list[Any]:
    """One number or several, in increasing order."""
    chosen = np.ravel(values)
    if not chosen.size or chosen.dtype.kind not in "iuf" or np.unique(chosen).size < chosen.size:
        raise InputError(f"{name} must be one or more different numbers, not {values!r}")
    return sorted(chosen.tolist())


def samples_case(
    models: Models, learners: Sequence[Named], goals: Goal, budget: int | None, sizes: request.Sizes
) -> Case:
    """`goals` has lists of discounts and epsilons. A learner that takes no epsilon runs once for all of them."""
    mdp, built, jobs = models.first, build_all(learners), list[tuple[dict[str, int], Job]]()
    grid = itertools.product(enumerate(learners), enumerate(goals.discount), enumerate(goals.epsilon))
    for (agent, one), (row, discount), (column, epsilon) in grid:
        learner, goal = built[one.label], Goal(discount, epsilon, goals.delta)
        with at(one.key):
            own = sizes._replace(times=_checkpoints(_budget(learner, budget)))
            if isinstance(learner, Generative):
                task: Any = Sampling.of(learner, goal)
            else:
                horizon = whole_number("the budget along a trajectory", own.times[-1], 1, request.MAX_HORIZON)
                task = Online.of(learner, mdp, horizon, goal)
            parts = {
                "the kind": "samples",
                "the seed": str(sizes.seed),
                "the budget": f"{budget:,}" if budget else "the default",
            }
            parts |= learner_parts(one.label, learner) | {
                "the delta": repr(goal.delta),
                f"the discount {discount!r}": "",
            }
            parts |= {} if isinstance(learner, Generative) else reach_parts(models)
            if hasattr(learner, "epsilon") or not isinstance(learner, Generative):
                parts[f"the epsilon {epsilon!r}"] = ""
            label, names = (
                f"{one.label} at discount {discount:g}",
                tuple(name for name in (*task.curves, *_ENDS) if name != "records"),
            )
            job = BatchJob.of(label, parts, task, aimed(learner, task.goal), models, own, names=names)
        jobs.append(({"agent": agent, "discount": row, "epsilon": column}, job))
    budgets = [_budget(learner, budget) for learner in built.values()]
    frame = model_frame("samples", models, built, sizes._replace(times=_checkpoints(max(budgets))), delta=goals.delta)
    if not all(isinstance(learner, Generative) for learner in built.values()):
        frame.attrs["notes"] = json.dumps(with_absent_noted(mdp).description.notes)
    frame = frame.assign_coords(discount=np.array(goals.discount, float), epsilon=np.array(goals.epsilon, float))
    frame = frame.assign(measure=("agent", list(map(measure_of, built.values()))), budget=("agent", budgets))
    return Case(models.name, jobs, _CURVES | _ENDS, frame, recorded(summarise_samples))


def check_discounted(models: Models, goals: Goal) -> None:
    """Raise if the model cannot be solved or sampled at some discount."""
    for discount in goals.discount:
        build_worlds(Sampling.of(None, Goal(discount, 1, goals.delta)), models.first)


def checked_goals(resolver: Resolver, discount: Any, epsilon: Any, delta: Any) -> Goal:
    """Lists of discounts and epsilons, and a delta."""
    fine, lists = Goal(0.5, 1, 0.5), []
    for name, given in ("discount", discount), ("epsilon", epsilon), ("delta", delta):
        with at(resolver.place(name)):
            values = [given] if name == "delta" else grid_of(name, given)
            lists.append([getattr(fine._replace(**{name: value}).checked(), name) for value in values])
    return Goal(lists[0], lists[1], lists[2][0])


class SamplesStudy(ModelStudy):
    """Discounts and epsilons form a grid."""

    learners: Entries = pydantic.Field([*DEFAULT_LEARNERS.split(",")])
    discount: float | list[float] = 0.9
    epsilon: float | list[float] = 0.1
    delta: float = 0.05
    budget: float | None = None

    def cases(self, resolver: Resolver) -> Iterator[Case]:
        goals, learners = (
            checked_goals(resolver, self.discount, self.epsilon, self.delta),
            self.named_learners(resolver),
        )
        sizes = self.sizes(resolver, 1)
        with at(resolver.place("budget")):
            budget = checked_budget(self.budget)
        for key, models in self.single_models(resolver):
            yield samples_case(models, learners, goals, budget, sizes)
            with at(key or models.name):
                check_discounted(models, goals)


def checked_budget(budget: Any) -> int | None:
    """None leaves it to each learner's kind."""
    return None if budget is None else whole_number("the budget", budget, 1, request.MAX_SAMPLES)
