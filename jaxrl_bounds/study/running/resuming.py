"""Whether a study may go on in a folder. Runs of different laws are never mixed, and results are never lost."""

import dataclasses
import itertools
import re
import tomllib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from jaxrl_bounds.numerics import InputError
from jaxrl_bounds.study.entries import Resolver
from jaxrl_bounds.study.running.definitions import PYTHON
from jaxrl_bounds.study.running.folder import Code, Manifest
from jaxrl_bounds.study.running.identity import (
    BACK_END,
    LEARNER,
    PACKAGE,
    Parts,
    differences,
    digest,
    key_of,
    revisions_in,
    versions_of,
)
from jaxrl_bounds.study.running.jobs import Job, Plan

_MOST_NAMED = 5
_SCRIPT = "the source of __main__"
_KEPT = "Nothing is lost: its finished runs still open, report and export"


def _some(texts: list[str]) -> str:
    return "; ".join(texts[:_MOST_NAMED]) + (f"; and {len(texts) - _MOST_NAMED:,} more" * (len(texts) > _MOST_NAMED))


def _slug(name: str) -> str:
    """Safe on any file system, and different for different names."""
    return "-".join([*re.findall(r"[a-z0-9]+", name.lower()[:60]), digest(name)[1:7]])


def _former_defaults(learner: Any) -> dict[str, Any]:
    return {field.name: field.metadata["was"] for field in dataclasses.fields(learner) if "was" in field.metadata}


def _recipes(study: str) -> dict[str, Any]:
    resolver = Resolver("")
    for entry in tomllib.loads(study).get("models", ()):
        resolver.model("", entry)
    return resolver.recipes


def _as_stored(manifest: Manifest, plan: Plan) -> Parts:
    """The plan's parts, with the stored fingerprint of each random model that is only rounded otherwise now."""
    before, now, parts = _recipes(manifest.study), _recipes(plan.text), plan.parts
    redrawn = manifest.redrawn({name: own for name, own in plan.sketches.items() if before.get(name) == now[name]})
    return {name: redrawn.get(name, mark) for name, mark in parts.items()}


def _versions(job: Job, parts: Parts) -> Iterator[tuple[Parts, Parts]]:
    """Its parts under each law that it has had, as they are and as the folder has them."""
    for own, _ in versions_of(job.parts):
        yield own, {name: parts.get(name, mark) for name, mark in own.items()}


def _follow_labels(manifest: Manifest, plan: Plan, parts: Parts) -> None:
    """A learner that spells out its former defaults has a new label. It takes over the runs under the old one."""
    left = {mark: name for name, mark in manifest.parts.items() if name.startswith(LEARNER) and parts.get(name) != mark}
    for label, build in plan.learners.items():
        name, old = LEARNER + label, left.get(parts.get(LEARNER + label, ""))
        if old is None or name in manifest.parts or name in plan.definitions or old in manifest.code:
            continue
        if _former_defaults(build()):
            for _, own in (version for job in plan.jobs if name in job.parts for version in _versions(job, parts)):
                before = key_of({old if part == name else part: mark for part, mark in own.items()})
                manifest.aliases[key_of(own)] = manifest.name_of(before)
            del manifest.parts[old], left[parts[name]]


def _check_defaults(manifest: Manifest, folder: Path, plan: Plan, parts: Parts) -> None:
    """Raise if a learner differs only because its defaults do."""
    for label, build in plan.learners.items():
        if manifest.parts.get(name := LEARNER + label, parts[name]) == parts[name]:
            continue
        former = _former_defaults(learner := build())
        former = {key: value for key, value in former.items() if not np.array_equal(getattr(learner, key), value)}
        for keys in (some for count in range(len(former)) for some in itertools.combinations(former, count + 1)):
            if digest(learner.replace(**{key: former[key] for key in keys})) == manifest.parts[name]:
                settings = ",".join(f"{key}={str(former[key]).lower()}" for key in keys)
                raise InputError(
                    f"the runs of {name} in {folder} follow another law: they have the former defaults {settings}. "
                    f"{_KEPT}. To go on with them, give that learner these settings"
                    + f", as in {label}{',' if ':' in label else ':'}{settings}" * (name not in plan.definitions)
                    + ". To start afresh, choose another folder"
                )


def _compare_code(manifest: Manifest, folder: Path, plan: Plan) -> tuple[list[str], list[str]]:
    """The changes in users' code that has run, and warnings of what cannot be compared. The new code is recorded."""
    store, jobs, changes, unknown = manifest.store(folder), plan.jobs, [], []
    for name, definition in plan.definitions.items():
        own = [manifest.name_of(job.key) for job in jobs if name in job.parts or not name.startswith(LEARNER)]
        old = manifest.code.get(name, Code(fingerprint="", python="", jobs=own if name.startswith(LEARNER) else []))
        if name not in manifest.code and manifest.study and not manifest.jobs:  # from before code was recorded
            old.jobs = own
        if old.fingerprint != definition.fingerprint and any(
            x in manifest.finished or store.holds(x) for x in old.jobs
        ):
            if old.python == PYTHON:
                changes.append(f"the code of {name}, or a helper or value that it uses, has changed")
            elif definition.interactive:  # a file's source has its own fingerprint
                unknown.append(name)
        manifest.code[name] = Code(fingerprint=definition.fingerprint, python=PYTHON, jobs=sorted({*old.jobs, *own}))
    note = (
        f"the runs in {folder} are from an earlier release or another Python, so an edit of {_some(unknown)} since "
        "then cannot be seen. If you did edit it, these results mix two versions: run it in another folder"
    )
    return changes, [note] if unknown else []


def _check_revisions(manifest: Manifest, folder: Path, plan: Plan) -> None:
    """Raise if runs were made under an earlier law. Facts about the models are just worked out again."""
    store, titles, reasons = manifest.store(folder), list[str](), list[str]()
    for job in plan.jobs:
        for parts, changes in itertools.islice(versions_of(job.parts), 1, None):
            name = manifest.name_of(key_of(parts))
            if not job.seeds:
                manifest.finished.pop(name, None)
            elif name in manifest.finished or store.holds(name):
                titles, reasons = [*titles, job.title], reasons + changes
    if titles:
        raise InputError(
            f"the runs of {_some(titles)} in {folder} follow another law: {_some(list(dict.fromkeys(reasons)))}. "
            f"{_KEPT}. To go on with them, install release {manifest.environment[PACKAGE]}. To start afresh, choose "
            "another folder"
        )


def _changed_numbers(finished: str, asked: str) -> Iterator[str]:
    """A number such as the confidence enters results but no run. A list of numbers may grow."""
    old, new = tomllib.loads(finished), tomllib.loads(asked)
    for key in sorted(old.keys() & new.keys() - {"seeds"}):
        before, now = (own[key] if isinstance(own[key], list) else [own[key]] for own in (old, new))
        lost = [f"{value:.12g}" for value in before if isinstance(value, int | float) and value not in now]
        yield from [f"{key} = {', '.join(lost)}"] if lost else []


def _check_results(manifest: Manifest, folder: Path, plan: Plan, upgraded: bool) -> None:
    """Raise unless new results would hold all of the finished ones."""
    asked, store = {manifest.name_of(job.key): job.whole for job in plan.jobs}, manifest.store(folder)
    lost = list(_changed_numbers(manifest.finished_study, plan.text)) or [
        title if name not in asked else f"{title} with {seeds:,} seeds" + f" of {count:,} instances" * (count > 1)
        for name, (title, count, seeds) in manifest.finished.items()
        if name not in asked or len(asked[name].instances) < count or len(asked[name].seeds) < seeds
    ]
    if lost:
        raise InputError(
            f"{folder} holds finished results, which are never overwritten, of {_some(lost)}. "
            "Keep those in the study, or choose another folder"
        )
    if upgraded and not all(map(store.holds, manifest.finished)):
        raise InputError(
            f"{folder} holds finished results whose chunks were deleted. Other versions made them, so running them "
            "again could give other numbers: choose another folder"
        )


def continued(stored: Manifest, folder: Path, plan: Plan, environment: Parts) -> tuple[Manifest, list[str]]:
    """The folder's record once the plan has begun there, and warnings. Raise unless it resumes or extends the study."""
    manifest, parts = stored.model_copy(deep=True), _as_stored(stored, plan)
    _follow_labels(manifest, plan, parts)
    for own, kept in (version for job in plan.jobs for version in _versions(job, parts)):
        manifest.aliases |= {key_of(own): manifest.name_of(key_of(kept))} if own != kept else {}
    _check_defaults(manifest, folder, plan, parts)
    changes, notes = _compare_code(manifest, folder, plan)
    upgrades = differences(manifest.environment, environment)
    back_end = {name: own for name, own in environment.items() if name == BACK_END}
    if changes := differences(manifest.parts | manifest.environment, parts | back_end) or changes:
        numbers = _changed_numbers(manifest.finished_study, plan.text)  # which may be why, say, a horizon differs
        changes += [f"its results are for {own}" for own in numbers if own.split()[0] not in " ".join(changes)]
        raise InputError(
            f"{folder} holds another study: {_some(changes)}. Undo that, or choose another folder"
            + f". {_KEPT}"
            + f". If you changed nothing, the cause is that {_some(upgrades)}" * bool(upgrades)
        )
    _check_revisions(manifest, folder, plan)
    _check_results(manifest, folder, plan, bool(upgrades))
    if upgrades:
        notes.append(f"since the last run in {folder}, {_some(upgrades)}. The results name each run's release")

    alone = len(plan.cases) == 1 and not stored.finished  # a lone first case keeps its results at the top
    manifest.cases = {case.name: stored.cases.get(case.name, "" if alone else _slug(case.name)) for case in plan.cases}
    manifest.jobs = {case.name: [manifest.name_of(job.key) for _, job in case.jobs] for case in plan.cases}
    manifest.study, manifest.home, manifest.environment = plan.text, plan.home, environment
    manifest.sketches = {**plan.sketches, **stored.sketches}
    manifest.revisions = {name: text for job in plan.jobs for name, text in revisions_in(job.parts).items()}
    # A script also holds the study's own keys. Once its code is on record, the rest of it may change.
    manifest.parts = {name: mark for name, mark in (manifest.parts | parts).items() if name != _SCRIPT}
    return manifest, notes
