"""What the kinds of study share: their common keys, and what their results depend on."""

import dataclasses
from collections.abc import Iterator
from typing import Any

import pydantic

from jaxrl_bounds.agents import LEARNERS, Learner
from jaxrl_bounds.mdp.reach import present_states
from jaxrl_bounds.numerics import InputError
from jaxrl_bounds.simulation import request
from jaxrl_bounds.structures import Structure
from jaxrl_bounds.study.entries import Entries, Named, Resolver
from jaxrl_bounds.study.keys import at
from jaxrl_bounds.study.running.identity import LEARNER, Parts, digest, revised
from jaxrl_bounds.study.running.jobs import Case
from jaxrl_bounds.study.sources import Models

MAX_CASES = 1000


class Study(pydantic.BaseModel):
    """A study file's keys."""

    model_config = pydantic.ConfigDict(extra="forbid", strict=True, allow_inf_nan=False)

    kind: str
    seeds: float = 100
    seed: int = 0

    def cases(self, resolver: Resolver) -> Iterator[Case]:
        """Each dataset's work, checked."""
        raise NotImplementedError

    def sizes(
        self, resolver: Resolver, horizon: Any, times: Any = None, most: int = request.MAX_HORIZON
    ) -> request.Sizes:
        """The numbers, checked one at a time so that an error can name its key."""
        given: dict[str, Any] = {"horizon": 1, "times": None, "seeds": 1, "seed": 0}
        for name, value in zip(given, (horizon, times, self.seeds, self.seed), strict=True):
            given[name] = value
            with at(resolver.place(name)):
                sizes = request.sizes(**given, workers=None, most=most)
        return sizes


class ModelStudy(Study):
    """Learners on Markov decision processes."""

    models: Entries
    learners: Entries

    def named_learners(self, resolver: Resolver) -> list[Named]:
        """Each point of the learners' grids."""
        return resolver.named("learner", "learners", self.learners, LEARNERS)

    def single_models(self, resolver: Resolver) -> Iterator[tuple[str, Models]]:
        """With their keys. Each instance is a case of its own."""
        for key, models in resolver.models(self.models):
            if (models.count or 0) > MAX_CASES:
                raise InputError(
                    f"{key}: in this kind of study each instance is a case, and the limit is {MAX_CASES:,}"
                )
            yield from ((key, one) for one in models.singles())


def run_parts(kind: str, sizes: request.Sizes, **settings: Any) -> Parts:
    """The settings that every replicate depends on."""
    parts = {"the kind": kind, "the seed": str(sizes.seed), "the horizon": f"{sizes.times[-1]:,}"}
    parts["the list of times"] = digest(sizes.times)
    return parts | {f"the {name}": str(value) for name, value in settings.items()}


def structure_parts(label: str, models: Models, structure: Structure | None) -> Parts:
    """Empty for no structure."""
    return {} if structure is None else {f"the structure {label} of {models.name}": digest(structure)}


def _revisions(learner: Any) -> Parts:
    """Its own, and those of the learners inside it."""
    parts: Parts = {}
    for release, change in getattr(learner, "revisions", {}).items():
        parts |= revised(f"{release} {type(learner).__name__}", f"from release {release}, {change}")
    for field in dataclasses.fields(learner):
        parts |= _revisions(inner) if isinstance(inner := getattr(learner, field.name), Learner) else {}
    return parts


def reach_parts(models: Models) -> Parts:
    """For runs along a trajectory, on models with absent states."""
    absent = not present_states(models.sample).all()
    return revised("0.6.0 absent", "from release 0.6.0, states that nothing reaches are left out") if absent else {}


def learner_parts(label: str, learner: Any, shared: Structure | None = None, parts: Parts | None = None) -> Parts:
    """A learner that uses the study's structure takes that structure's parts. Others share their runs among cases."""
    revisions = _revisions(learner) if dataclasses.is_dataclass(learner) else {}
    if hasattr(learner, "structure") and (learner.structure is None or learner.structure is shared):
        own = {LEARNER + label: digest(learner.replace(structure=None))} | revisions
        return own | (parts or {} if learner.structure is not None else {})
    return {LEARNER + label: digest(learner)} | revisions
