"""The study of regret: learners against the floor K log T."""

import dataclasses
import json
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any, Literal

import jax
import numpy as np
import pydantic

from jaxrl_bounds.bounds import Bound, lower_bound
from jaxrl_bounds.mdp import MDP, Counts
from jaxrl_bounds.mdp.reach import with_notes
from jaxrl_bounds.numerics import SolverError, Status
from jaxrl_bounds.numerics.status import raise_on_failure
from jaxrl_bounds.numerics.workers import Progress
from jaxrl_bounds.simulation import request
from jaxrl_bounds.simulation.batches import build_worlds
from jaxrl_bounds.simulation.regret import Regret
from jaxrl_bounds.structures import Structure, operations
from jaxrl_bounds.study.entries import Entry, Named, Resolver, build_all
from jaxrl_bounds.study.keys import at
from jaxrl_bounds.study.kinds.base import ModelStudy, learner_parts, reach_parts, run_parts, structure_parts
from jaxrl_bounds.study.kinds.batch_job import BatchJob, joined
from jaxrl_bounds.study.kinds.frames import model_arrays, model_frame
from jaxrl_bounds.study.running.identity import Parts, revised
from jaxrl_bounds.study.running.jobs import Arrays, Case, Job
from jaxrl_bounds.study.running.pieces import Piece
from jaxrl_bounds.study.sources import Models
from jaxrl_bounds.study.stored import LONG_HORIZON, MODEL_AXES, PAIR
from jaxrl_bounds.study.wording import describe_structure

if TYPE_CHECKING:
    import xarray

_MOST_RECORDS = 2**20  # checkpoints times pairs
_RUNS = {"regret": ("time",), "realised_regret": ("time",), "visits": PAIR, "episodes": (), "status": ()}
_FACTS = {"gain": (), "policy": ("state",), "gaps": PAIR, "rates": PAIR}
_FACTS |= dict.fromkeys(("K", "K_lower", "K_upper", "K_tight", "K_status"), ())
_NEW_FLOORS = revised("0.7.0 flow", "from release 0.7.0, every communicating model has a floor and a ceiling")
_WORLD = Regret("step", None)


def _visits(mdp: MDP, counts: Counts, memory: Any) -> Any:
    return counts.visits


def _floor(mdp: MDP, structure: Structure | None) -> Arrays:
    """A model that is too large for the exact search can still be simulated."""
    try:
        bound = lower_bound(mdp, structure, throw=False)
    except SolverError as error:
        unknown: Any = np.full(mdp.batch_shape, np.nan)
        pairs, status = np.full(mdp.mask.shape, np.nan), np.full(mdp.batch_shape, error.status, np.int32)
        bound = Bound(unknown, pairs, unknown, unknown, unknown == 0, unknown == 0, unknown, unknown, pairs, status)  # type: ignore[arg-type]
    fields = {
        "K": "value",
        "K_lower": "lower",
        "K_upper": "upper",
        "K_tight": "tight",
        "K_status": "status",
        "rates": "rates",
    }
    return {name: np.asarray(getattr(bound, field))[() if mdp.batch_shape else None] for name, field in fields.items()}


@dataclasses.dataclass(frozen=True, eq=False, kw_only=True)
class _Floors(Job):
    """Each instance's solution and its K."""

    models: Models
    structure: Structure | None

    def _block(self, instances: range) -> Arrays:
        mdp = self.models.take(instances)
        worlds = jax.tree.map(lambda x: np.asarray(x)[: len(instances)], build_worlds(_WORLD, mdp, self.models.room))
        playable = mdp.mask & worlds.spec.present[..., None]
        gaps, void = np.where(playable, worlds.gaps, np.inf), np.where(worlds.status, np.nan, 1)
        facts = {"gain": void * worlds.gain, "policy": gaps.argmin(-1), "gaps": void[:, None, None] * gaps}
        # A search in a batch takes the form that its hardest model needs, so each is searched alone.
        apart = mdp.batch_shape and self.structure is not None
        floors = [_floor(one, self.structure) for one in (map(mdp.instance, range(len(instances))) if apart else [mdp])]
        return facts | joined(floors) | (model_arrays(mdp) if mdp.batch_shape else {})

    def run(self, piece: Piece, progress: Progress = None) -> Arrays:
        arrays = joined([self._block(instances) for instances in self.models.blocks(piece.instances)])
        return {name: values[:, None] for name, values in arrays.items()}


def _bound_status(results: "xarray.Dataset") -> dict[str, str]:
    return {"bound_status": Status(int(results["K_status"].max())).label}


def _span_parts(models: Models) -> Parts:
    """For models whose `regret` counts the change of bias."""
    worlds = jax.tree.map(np.asarray, build_worlds(_WORLD, models.sample, models.room))
    change = "from release 0.6.0, regret allows for this model's large bias span"
    return revised("0.6.0 bias span", change) if worlds.bias[worlds.status == 0].any() else {}


def _notes(models: Models, absent: bool, large_span: bool) -> str:
    """Instances differ, so none is named."""
    notes = list((models.first if models.count else with_notes(models.first)).description.notes)
    if models.count and absent:
        notes.append("In each instance, any states that nothing reaches from the start are treated as absent.")
    if large_span:
        notes.append(
            f"{'Where' if models.count else 'As'} the bias span is large, regret is T times the gain less the rewards, "
            "not visits times gaps. It can be negative from a good start."
        )
    return json.dumps(notes)


def regret_case(
    models: Models,
    learners: Sequence[Named],
    sizes: request.Sizes,
    engine: str,
    label: str,
    structure: Structure | None,
) -> Case:
    """Learners on one model or its instances, in the structure with this label."""
    mdp, horizon, shared = models.first, sizes.times[-1], structure_parts(label, models, structure)
    built = build_all(learners, structure=structure)
    kept = models.count is None and horizon > LONG_HORIZON and sizes.times.size * mdp.mask.size <= _MOST_RECORDS
    size, reach, span = mdp.transitions.size, reach_parts(models), _span_parts(models)
    floors = _Floors(
        title=f"the bound of {models.name}" + f" in {label}" * bool(label),
        parts={"the kind": "regret"} | models.parts | shared | reach | _NEW_FLOORS,
        seeds=None,
        instances=models.count or 1,
        numbers=size + 8 * mdp.mask.size,
        entries=size,
        models=models,
        structure=structure,
    )
    jobs: list[tuple[dict[str, int], Job]] = [({}, floors)]
    for index, (one, learner) in enumerate(zip(learners, built.values(), strict=True)):
        with at(one.key):
            task = Regret.of(learner, mdp, horizon, engine, _visits if kept else None)
            parts = run_parts("regret", sizes, engine=engine) | learner_parts(one.label, learner, structure, shared)
            parts |= reach | span
            job = BatchJob.of(
                one.label, parts, task, learner, models, sizes, names=tuple(_RUNS), mean="mean_visits" * int(kept)
            )
        jobs.append(({"agent": index}, job))
    frame = model_frame(
        "regret",
        models,
        built,
        sizes,
        structure=describe_structure(structure),
        notes=_notes(models, bool(reach), bool(span)),
    )
    axes = _RUNS | _FACTS | MODEL_AXES | {"mean_visits": ("time", *PAIR)}
    return Case(models.name + f" in {label}" * bool(label), jobs, axes, frame, _bound_status)


def check_regret(models: Models) -> None:
    """Raise if regret is not defined. Of many instances, one may fail alone, unless the fault is that of all."""
    status = np.asarray(build_worlds(_WORLD, models.take(range(1)), models.room).status)[0]
    raise_on_failure(status * (status == Status.NO_RANGE))


class RegretStudy(ModelStudy):
    """With no learners, it finds the bounds alone."""

    learners: list[Entry] = pydantic.Field([])
    structures: list[Entry | list[Entry]] = pydantic.Field(["none"], min_length=1)
    horizon: float = 10**6
    times: list[float] | None = None
    engine: Literal["auto", "step", "leap"] = "auto"

    def cases(self, resolver: Resolver) -> Iterator[Case]:
        sizes, learners = self.sizes(resolver, self.horizon, self.times), self.named_learners(resolver)
        for key, models in resolver.models(self.models):
            for label, place, structure in resolver.structures(self.structures, models):
                case = regret_case(models, learners, sizes, self.engine, label, structure)
                with at(place or models.name):
                    if structure is not None:
                        operations.check_inside(structure, models.first)
                yield case
            with at(key or models.name):
                check_regret(models)
