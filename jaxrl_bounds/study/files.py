"""Reading a study file, and checking all of it before any work."""

import contextlib
import os
import tomllib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import tomli_w

from jaxrl_bounds.formats.table import text_lines
from jaxrl_bounds.numerics import InputError
from jaxrl_bounds.study.entries import Resolver
from jaxrl_bounds.study.keys import at, checked
from jaxrl_bounds.study.kinds import KINDS
from jaxrl_bounds.study.kinds.base import MAX_CASES, Study
from jaxrl_bounds.study.names import unknown
from jaxrl_bounds.study.running.jobs import Case, Plan

StudyLike = str | os.PathLike[str] | Mapping[str, Any]
_MOST_BYTES = 2**20


def study_of(keys: Mapping[str, Any]) -> Study:
    """The keys, with their types checked and their defaults filled in."""
    if (kind := keys.get("kind", "regret")) not in tuple(KINDS):
        raise InputError(f"kind: {unknown('kind', str(kind), KINDS)}")
    return checked(KINDS[kind], {**keys, "kind": kind})


def plan_of(keys: Mapping[str, Any], folder: Path = Path(), *, keyed: bool = True) -> Plan:
    """The work that a study's keys ask for. Its files and modules are looked for in the folder."""
    study, resolver = study_of(keys), Resolver(str(folder.resolve()), keyed=keyed)
    cases: dict[str, Case] = {}
    with contextlib.chdir(folder):
        for case in study.cases(resolver):
            if cases.setdefault(case.name, case) is not case:
                raise InputError(f"two cases are named {case.name}: give one another label")
            if len(cases) > MAX_CASES:
                other = ", or use instances, which share a case" * (study.kind == "regret")
                raise InputError(f"the study has over {MAX_CASES:,} cases, which is the limit: split it{other}")
    try:
        text = tomli_w.dumps(study.model_dump(exclude_none=True))
    except TypeError as error:
        raise InputError(f"a study holds only what a TOML file can: {error}") from None
    code = tuple(resolver.modules.items()), resolver.sources, resolver.definitions
    return Plan(list(cases.values()), text, *code, resolver.learners, resolver.sketches, resolver.folder)


def read_study(study: StudyLike) -> Plan:
    """From a TOML file, or from the same keys in a dictionary."""
    if isinstance(study, Mapping):
        return plan_of(study)
    with at(str(path := Path(study))):
        if not path.is_file():
            raise InputError("this is not a file" if path.exists() else "there is no such file")
        if path.stat().st_size > _MOST_BYTES:
            raise InputError(f"a study file has at most {_MOST_BYTES >> 20} MB")
        try:
            keys = tomllib.loads("".join(text_lines(path)))
        except (tomllib.TOMLDecodeError, RecursionError) as error:
            raise InputError(f"this is not valid TOML: {error}") from None
        return plan_of(keys, path.parent)
