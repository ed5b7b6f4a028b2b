"""The studies that check the theory: the coverage of thresholds, and the change of measure."""

import functools
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any

import pydantic

from jaxrl_bounds.concentration import EVENTS, THRESHOLDS
from jaxrl_bounds.numerics import InputError
from jaxrl_bounds.numerics.arguments import probability
from jaxrl_bounds.structures import Structure
from jaxrl_bounds.study.confusing import confusing_model
from jaxrl_bounds.study.coverage import Coverage
from jaxrl_bounds.study.entries import Entries, Entry, Resolver, build_all
from jaxrl_bounds.study.keys import at
from jaxrl_bounds.study.kinds.base import ModelStudy, learner_parts, reach_parts, run_parts, structure_parts
from jaxrl_bounds.study.kinds.frames import model_frame, recorded
from jaxrl_bounds.study.measure_change import ChangeOfMeasure
from jaxrl_bounds.study.running.identity import Parts, digest
from jaxrl_bounds.study.running.jobs import Case, Job, SeedJob
from jaxrl_bounds.study.sources import Models
from jaxrl_bounds.study.wording import describe_structure

if TYPE_CHECKING:
    import xarray

Setup = tuple[Callable[[Any], Any], Parts, dict[str, Any], dict[str, Any]]


class _CheckStudy(ModelStudy):
    """Each learner has a check, which runs replicates and summarises them."""

    structures: list[Entry | list[Entry]] = pydantic.Field(["none"], min_length=1)
    seeds: float = 1000
    horizon: float
    confidence: float = 0.95

    def axes(self) -> dict[str, tuple[str, ...]]:
        raise NotImplementedError

    def setup(self, resolver: Resolver, models: Models, structure: Structure | None) -> Setup:
        """A learner's check, what else it depends on, further coordinates, and facts for the summary."""
        raise NotImplementedError

    def _summary(self, checks: dict[str, Any], facts: dict[str, Any], results: "xarray.Dataset") -> dict[str, Any]:
        rows = {
            label: checks[label].summarise({name: results[name][index].values for name in self.axes()}, self.confidence)
            for index, label in enumerate(results["agent"].values.tolist())
        }
        divergences = getattr(next(iter(checks.values())), "divergences", None)
        return (
            facts
            | {"seeds": results.sizes["seed"], "agents": rows}
            | ({} if divergences is None else {"divergences": divergences})
        )

    def cases(self, resolver: Resolver) -> Iterator[Case]:
        sizes, learners = self.sizes(resolver, self.horizon, ()), self.named_learners(resolver)
        with at(resolver.place("confidence")):
            probability("the confidence", self.confidence)
        for key, models in self.single_models(resolver):
            for label, _, structure in resolver.structures(self.structures, models):
                with at(key or models.name):
                    check_of, parts, coordinates, facts = self.setup(resolver, models, structure)
                shared, built = structure_parts(label, models, structure), build_all(learners, structure=structure)
                parts |= run_parts(self.kind, sizes) | models.parts | shared
                checks, jobs = {}, list[tuple[dict[str, int], Job]]()
                for index, one in enumerate(learners):
                    with at(one.key):
                        checks[one.label] = check_of(built[one.label])
                    job = SeedJob(
                        title=f"{one.label} on {models.name}",
                        parts=parts
                        | learner_parts(one.label, built[one.label], structure, shared)
                        | reach_parts(models),
                        seeds=sizes.seeds,
                        numbers=100,
                        entries=models.first.transitions.size,
                        call=functools.partial(checks[one.label].run, seed=sizes.seed),
                        names=tuple(self.axes()),
                        warn_if_long=checks[one.label].warn_if_long,
                    )
                    jobs.append(({"agent": index}, job))
                frame = model_frame(self.kind, models, built, sizes, structure=describe_structure(structure))
                findings = recorded(functools.partial(self._summary, checks, facts))
                yield Case(
                    models.name + f" in {label}" * bool(label),
                    jobs,
                    self.axes(),
                    frame.assign_coords(coordinates),
                    findings,
                )


class CoverageStudy(_CheckStudy):
    """All thresholds are tested on the same runs."""

    horizon: float = 10_000
    thresholds: Entries = pydantic.Field(["mixture"])
    delta: float = 0.05

    def axes(self) -> dict[str, tuple[str, ...]]:
        return dict.fromkeys(("statistic", "allowance", "excess"), ("threshold",)) | {"status": ()}

    def setup(self, resolver: Resolver, models: Models, structure: Structure | None) -> Setup:
        thresholds = build_all(resolver.named("threshold", "thresholds", self.thresholds, THRESHOLDS))
        check = functools.partial(
            Coverage, mdp=models.first, horizon=self.horizon, thresholds=thresholds, delta=self.delta
        )
        parts = {"the list of thresholds": digest(list(thresholds.items())), "the delta": repr(self.delta)}
        return check, parts, {"threshold": list(thresholds)}, {}


class ChangeOfMeasureStudy(_CheckStudy):
    """The second model is `other`, or else the confusing model of this `rank`."""

    horizon: float = 1000
    other: Entry | None = None
    rank: int = 0
    event: Entry = "likelier"

    def axes(self) -> dict[str, tuple[str, ...]]:
        return dict.fromkeys(("log_ratio", "information", "event", "other_event", "status"), ())

    def setup(self, resolver: Resolver, models: Models, structure: Structure | None) -> Setup:
        events = build_all(resolver.named("event", "event", [self.event], EVENTS))
        others = {} if self.other is None else build_all(resolver.model("other", self.other))
        if len(events) > 1 or len(others) > 1 or any(one.count for one in others.values()):
            raise InputError("give one event, and at most one other model")
        if others and self.rank:
            raise InputError("the rank chooses among the confusing models, so it cannot go with a second model")
        ((label, event),), (name, source) = events.items(), next(iter(others.items()), (None, None))
        other = source.first if source else confusing_model(models.first, structure, self.rank)
        check = functools.partial(ChangeOfMeasure, mdp=models.first, horizon=self.horizon, other=other, event=event)
        parts = {"the event": digest(event), "the second model": digest(source.parts if source else self.rank)}
        return check, parts, {}, {"other": name, "rank": self.rank, "event": label}
