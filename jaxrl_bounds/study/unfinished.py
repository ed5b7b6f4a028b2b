"""The finished runs of a study that was cut short, whichever release began it.

The study's text is planned again, for the labels and the models, and its jobs are matched with the stored chunks.
Opening results runs no user's code, so something built in stands in for each import.
"""

import contextlib
import dataclasses
import itertools
import json
import tomllib
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from jaxrl_bounds import agents, concentration, linear, models, structures
from jaxrl_bounds.numerics import InputError
from jaxrl_bounds.study.entries import Build, Resolver, setting_text
from jaxrl_bounds.study.files import study_of
from jaxrl_bounds.study.running.assembly import stamped
from jaxrl_bounds.study.running.folder import CHUNKS, Manifest
from jaxrl_bounds.study.running.identity import LEARNER, Parts, environment, key_of, revisions_in, versions_of
from jaxrl_bounds.study.running.jobs import STAMP, Arrays, Case, Job
from jaxrl_bounds.study.running.pieces import Piece, boxes, tile
from jaxrl_bounds.study.running.store import OnDisk

if TYPE_CHECKING:
    import xarray

_UNKNOWN = "not recorded until the study has finished"


class Portion(NamedTuple):
    """A case, trimmed so that all its runs have finished."""

    case: Case
    store: OnDisk


class _Absent(agents.Uniform):
    """It asks for the structure, so that its job has every part that the user's learner's could."""

    structure: Any = None


_LEARNERS: dict[str, Callable[[], Any]] = {"samples": agents.VarianceReducedQVI, "control": linear.CertaintyEquivalence}
_OTHERS: dict[str, Build] = {
    "structure": lambda mdp: structures.Unstructured(),
    "adversary": models.ADVERSARIES["rotating"],
    "threshold": concentration.THRESHOLDS["mixture"],
    "event": concentration.EVENTS["likelier"],
}


@dataclasses.dataclass(kw_only=True)
class _WithoutCode(Resolver):
    kind: str
    labels: str  # all that the folder knows

    def imported(self, kind: str, path: str, table: dict[str, Any]) -> tuple[Build, dict[str, Any], None]:
        """A list was a grid if its last value stands alone in some label."""

        def make(_: dict[str, Any], *first: Any, structure: Any = None) -> Any:
            if kind != "learner":
                return _OTHERS[kind](*first)
            return _LEARNERS[self.kind]() if self.kind in _LEARNERS else _Absent(structure)

        lists = {key: own for key, own in table.items() if isinstance(own, list) and own}
        grids = [k for k, own in lists.items() if kind == "threshold" or f"{k}={setting_text(own[-1])}" in self.labels]
        return make, dict.fromkeys(grids, 0), None


def _planned(manifest: Manifest, folder: Path, faults: list[str]) -> Iterator[tuple[Case, set[str]]]:
    """The cases whose models are still what they were. One that cannot be planned does not hide the others.

    Each comes with its parts that are not now as they were: those of stand-ins, or of a learner with new defaults.
    """
    keys = tomllib.loads(manifest.study)
    labels = "\n".join([*manifest.parts, *manifest.cases])
    apart = [key for key in ("models", "systems", "structures") if key in keys and keys["kind"] != "adversarial"]
    homes = [home for home in map(Path, (manifest.home or folder.parent, folder.parent, folder, "")) if home.is_dir()]
    for entries in itertools.product(*(keys[key] for key in apart)):
        study, causes = study_of(keys | {key: [entry] for key, entry in zip(apart, entries, strict=True)}), []
        for home in dict.fromkeys(home.resolve() for home in homes):
            cases, resolver = list[Case](), _WithoutCode(str(home), keyed=False, kind=keys["kind"], labels=labels)
            try:
                with contextlib.chdir(home):
                    cases += study.cases(resolver)
            except (InputError, OSError) as error:
                causes.append(str(error))
            differing = [_differing(case, manifest) - {*manifest.redrawn(resolver.sketches)} for case in cases]
            changed = [name for own in differing for name in own if name.startswith(("the model ", "the system "))]
            causes[:0] = [f"{name} has changed" for name in changed[:1]]
            if cases and not changed:
                yield from zip(cases, differing, strict=True)
                break
        else:
            faults.append(
                f"some runs open only once their model's file is, as it was, in or beside that folder ({causes[0]})"
            )


def _differing(case: Case, manifest: Manifest) -> set[str]:
    return {name for _, job in case.jobs for name, mark in job.parts.items() if manifest.parts.get(name, mark) != mark}


def _names(job: Job, manifest: Manifest) -> Iterator[tuple[str, list[str]]]:
    """Those that the job may have had, likeliest first, each with the changes of law that came later."""
    recorded = {name: manifest.parts[name] for name in job.parts if name in manifest.parts}
    own = revisions_in(job.parts)
    choices: list[Parts] = [recorded | own]
    if any(name.startswith(LEARNER) and mark != job.parts[name] for name, mark in recorded.items()):
        # What the true learner took of the study is not known, nor are its revisions.
        fewer = {k: v for k, v in recorded.items() if not k.startswith(("the structure ", "the epsilon "))}
        choices = [parts | manifest.revisions | own for parts in (recorded, fewer)]
    for choice in choices:
        for parts, _ in versions_of(choice):
            yield manifest.name_of(key_of(parts)), [change for name, change in own.items() if name not in parts]


class _Recalled(OnDisk):
    """The chunks of one case. Facts about its models that were not yet stored are kept in memory."""

    def __init__(self, folder: Path, names: Mapping[str, str], unstamped: Parts) -> None:
        super().__init__(folder, names, unstamped)
        self.facts: dict[tuple[str, Piece], Arrays] = {}

    def pieces(self, job: Job) -> list[Piece]:
        return super().pieces(job) + [piece for key, piece in self.facts if key == job.key]

    def read(self, job: Job, piece: Piece) -> Arrays:
        return self.facts.get((job.key, piece)) or super().read(job, piece)


def _matched(case: Case, folder: Path, manifest: Manifest, taken: set[str]) -> tuple[_Recalled, list[str]]:
    """The case's chunks, and the changes of law since they were run. `taken` has every job's likeliest name."""
    names, changes, store = {}, list[str](), manifest.store(folder)
    for _, job in case.jobs:
        first, *others = _names(job, manifest)
        if manifest.jobs:
            found = [own for own in (first, *others) if own[0] in manifest.jobs[case.name]]
        else:  # a learner's runs with no structure are not its runs in one
            found = [own for own in (first, *(x for x in others if x[0] not in taken)) if store.holds(own[0])]
        names[job.key], later = found[0] if found else first
        changes += later
    return _Recalled(folder / CHUNKS, names, manifest.unstamped), list(dict.fromkeys(changes))


def _finished(case: Case, store: _Recalled, axes: list[str], as_it_was: bool) -> np.ndarray:
    """Which runs have finished, along these axes. A run counts only if the facts of its instance are known."""
    done = np.zeros([case.frame.sizes.get(axis, 1) for axis in axes], bool)
    for place, job in sorted(case.jobs, key=lambda own: not own[1].seeds):
        used, missing = tile(job.whole, store.pieces(job))
        for piece in used if job.seeds else ():
            done[tuple(place.values())][np.ix_(*piece)] = True
        for piece in () if job.seeds else missing:
            rows = done[..., piece.instances.start : piece.instances.stop, :]
            if as_it_was and rows.any():
                last = piece.instances.start + np.flatnonzero(rows.any((*range(rows.ndim - 2), -1)))[-1]
                piece = piece._replace(instances=range(piece.instances.start, last + 1))
                store.facts[job.key, piece] = job.run(piece) | {STAMP: np.array(json.dumps(environment()))}
            else:
                rows[...] = False
    return done


def _corrected(case: Case, store: OnDisk, differing: set[str]) -> Case:
    """Without what was worked out from a stand-in, or from a learner's new defaults."""
    frame, kind = case.frame.copy(deep=True), case.frame.attrs["kind"]
    labels = frame["agent"].values.tolist() if "agent" in frame.sizes else []
    unknown = np.array([LEARNER + label in differing for label in labels], bool)
    others = {name for name in differing if not name.startswith((LEARNER, "the event"))}
    if "settings" in frame:
        frame["settings"] = "agent", np.where(unknown, _UNKNOWN, frame["settings"].values)
    if any(name.startswith("the structure ") for name in others):
        frame.attrs["structure"] = case.name.removeprefix(f"{frame.attrs['model']} in ")
    if kind == "samples" and unknown.any():
        frame["measure"] = "agent", np.where(unknown, _UNKNOWN, frame["measure"].values)
        for place, job in case.jobs:
            for piece in store.pieces(job)[:1]:
                frame["budget"].values[place["agent"]] = frame["time"][store.read(job, piece)["loss"].shape[-1] - 1]
        frame = frame.sel(time=slice(frame["budget"].values.max()))
    blind = (others and kind != "regret") or (kind == "samples" and unknown.any())
    return case._replace(frame=frame, findings=(lambda _: {}) if blind else case.findings)


def _trimmed(case: Case, chosen: dict[str, list[int]], note: str) -> Case:
    jobs = [
        ({axis: chosen[axis].index(index) for axis, index in place.items()}, job)
        for place, job in case.jobs
        if all(index in chosen[axis] for axis, index in place.items())
    ]
    frame, sizes = case.frame.isel(chosen, missing_dims="ignore"), case.frame.sizes
    counts = [
        f"{len(own):,} of {sizes[axis]:,} {axis}s" for axis, own in chosen.items() if len(own) < sizes.get(axis, 0)
    ]
    held = ", ".join(counts).replace("agents", "learners") or "all the runs of this case"
    return case._replace(
        jobs=jobs, frame=frame.assign_attrs(unfinished=f"The study has not finished: here are {held}.{note}")
    )


def _portions(
    case: Case, store: _Recalled, differing: set[str], changes: list[str], held: "xarray.Coordinates | None"
) -> Iterator[Portion]:
    """Boxes of finished runs, which hold each once, but for those that are `held` in earlier results."""
    axes = [*case.jobs[-1][0], "instance", "seed"]
    done = _finished(case, store, axes, all(name.startswith(LEARNER) for name in differing))
    if held is not None:
        done[np.ix_(*(np.isin(case.frame[axis], held[axis]) if axis in held else [0] for axis in axes))] = False
    note = f" They were made before this change: {'; '.join(changes)}." * bool(changes)
    for box in boxes(done):
        trimmed = _trimmed(case, dict(zip(axes, box, strict=True)), note)
        yield Portion(_corrected(trimmed, store, differing), store)
    if held is None and len(case.jobs) == 1 and not (job := case.jobs[0][1]).seeds:  # bounds alone
        instances = sorted(index for piece in tile(job.whole, store.pieces(job))[0] for index in piece.instances)
        if instances:
            yield Portion(_corrected(_trimmed(case, {"instance": instances}, note), store, differing), store)


def finished_portions(
    folder: Path, manifest: Manifest, wanted: "Mapping[str, xarray.Coordinates | None]"
) -> tuple[dict[str, list[Portion]], list[str]]:
    """The finished runs of the `wanted` cases, and why any cannot be opened.

    Each comes with the coordinates of its earlier results, whose runs are left out, or with None.
    """
    faults: list[str] = []
    cases = [own for own in _planned(manifest, folder, faults) if own[0].name in manifest.cases]
    taken, portions = {next(_names(job, manifest))[0] for case, _ in cases for _, job in case.jobs}, {}
    for case, differing in cases:
        if case.name in wanted:
            store, changes = _matched(case, folder, manifest, taken)
            case = stamped(case, manifest.study, manifest.device)
            portions[case.name] = list(_portions(case, store, differing, changes, wanted[case.name]))
    return portions, list(dict.fromkeys(faults))
