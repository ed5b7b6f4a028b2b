"""The study of learners against adversaries, each of which uses all the study's models."""

import functools
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import pydantic

from jaxrl_bounds.models import ADVERSARIES
from jaxrl_bounds.numerics import InputError
from jaxrl_bounds.simulation.adversarial import MAX_ROUNDS, Contest
from jaxrl_bounds.study.entries import Entries, Resolver, build_all
from jaxrl_bounds.study.keys import at
from jaxrl_bounds.study.kinds.base import ModelStudy, learner_parts, run_parts
from jaxrl_bounds.study.kinds.frames import model_frame, recorded
from jaxrl_bounds.study.running.identity import digest
from jaxrl_bounds.study.running.jobs import Case, Job, SeedJob
from jaxrl_bounds.study.sources import Models
from jaxrl_bounds.study.statistics import summarise_runs

if TYPE_CHECKING:
    import xarray

_AXES = {"regret": ("time",), "realised_regret": ("time",), "episodes": (), "status": ()}
_LANES = 256


def _summary(adversary: str, contests: dict[str, Contest], results: "xarray.Dataset") -> dict[str, Any]:
    rows = {
        label: summarise_runs(results["regret"][index, :, -1].values, results["status"][index].values, signed=True)
        | {"guarantee": contests[label].guarantee}
        for index, label in enumerate(results["agent"].values.tolist())
    }
    rounds, horizon = next(iter(contests.values())).rounds, int(results["time"][-1])
    about = {
        "adversary": adversary,
        "horizon": horizon,
        "seeds": results.sizes["seed"],
        "policy": rounds.best_policy.argmax(-1),
    }
    return about | {"best_reward": rounds.best_reward[-1], "mixing_time": rounds.mixing_time, "agents": rows}


class AdversarialStudy(ModelStudy):
    """Each adversary is a case."""

    adversaries: Entries = pydantic.Field(["rotating"])
    horizon: float = 10**5
    times: list[float] | None = None

    def cases(self, resolver: Resolver) -> Iterator[Case]:
        sizes, learners = self.sizes(resolver, self.horizon, self.times, most=MAX_ROUNDS), self.named_learners(resolver)
        sources, built = [models for _, models in self.single_models(resolver)], build_all(learners)
        mdps = [models.first for models in sources]
        if len({(mdp.state_labels, mdp.action_labels, mdp.description.costs) for mdp in mdps}) > 1:
            with at(resolver.place("models")):
                raise InputError("give one or more models, with the same states and actions in the same order")
        shared = run_parts("adversarial", sizes) | {name: mark for one in sources for name, mark in one.parts.items()}
        named = resolver.named("adversary", "adversaries", self.adversaries, ADVERSARIES)
        for label, adversary in build_all(named, mdps).items():
            contests, jobs = {}, list[tuple[dict[str, int], Job]]()
            for index, one in enumerate(learners):
                with at(one.key):
                    contest = Contest(built[one.label], adversary, sizes.times[-1], None, sizes.seed, sizes.times)
                job = SeedJob(
                    title=f"{one.label} against {label}",
                    parts=shared
                    | learner_parts(one.label, built[one.label])
                    | {f"the adversary {label}": digest(adversary)},
                    seeds=sizes.seeds,
                    numbers=4 * sizes.times.size,
                    entries=mdps[0].transitions.size,
                    least=_LANES if contest.informed else 1,
                    call=functools.partial(contest.run, lanes=_LANES),
                    names=tuple(_AXES),
                )
                contests[one.label], jobs = contest, [*jobs, ({"agent": index}, job)]
            first = Models.of(" ".join(models.name for models in sources), mdps[0])
            frame = model_frame("adversarial", first, built, sizes)
            yield Case(label, jobs, _AXES, frame, recorded(functools.partial(_summary, label, contests)))
