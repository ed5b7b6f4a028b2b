"""A study's folder: one process at a time, and the record of what it holds."""

import contextlib
import json
import os
import shutil
import tomllib
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Annotated

import filelock
import numpy as np
import pydantic

from jaxrl_bounds.formats.writing import DRAFT_PREFIX, atomic
from jaxrl_bounds.numerics import InputError
from jaxrl_bounds.study.running.identity import BACK_END, Parts
from jaxrl_bounds.study.running.store import OnDisk

MANIFEST, CHUNKS, LOCK = "study.json", "chunks", ".lock"
FORMAT_VERSION = 2
_Name = Annotated[str, pydantic.Field(pattern=r"^[\w-]*$")]  # of a folder inside the study's


class Code(pydantic.BaseModel):
    """A user's code, as it was when it ran."""

    fingerprint: str
    python: str  # only the same version gives the same fingerprint
    jobs: list[_Name]  # those that depend on it


class Manifest(pydantic.BaseModel):
    """What a folder holds. A job is named by its folder of chunks."""

    format_version: int = FORMAT_VERSION
    study: str = ""  # the last one run, as a study file
    home: str = ""  # where its files were looked for
    parts: Parts = {}
    sketches: dict[str, list[float]] = {}  # of the random models
    revisions: Parts = {}  # those among its jobs' parts
    code: dict[str, Code] = {}
    environment: Parts = {}  # of the last run
    device: str = ""
    unstamped: Parts = {}  # the environment of the chunks that do not name theirs
    cases: dict[str, _Name] = {}  # the folder of each one's results, relative to this
    jobs: dict[str, list[_Name]] = {}  # of each case
    aliases: dict[str, _Name] = {}  # the name of each job that is not named by its key
    finished: dict[str, tuple[str, int, int]] = {}  # the title, instances and seeds of each job in those results
    finished_study: str = ""  # the one that gave them

    @classmethod
    def read(cls, folder: Path) -> "Manifest | None":
        """In the present format. None if the folder has none."""
        if not (path := folder / MANIFEST).exists():
            return None
        try:
            fields = json.loads(path.read_bytes())
            if (version := fields["format_version"]) < 2:  # which one environment ran, and whose chunks did not name it
                ran, study = fields["environment"], fields["study"] if fields["finished"] else ""
                fields |= {"unstamped": ran, "device": ran[BACK_END], "finished_study": study}
            if version <= FORMAT_VERSION:
                tomllib.loads(fields["study"]), tomllib.loads(fields["finished_study"])
                return cls(**fields | {"format_version": FORMAT_VERSION})
        except (ValueError, KeyError, TypeError):
            raise InputError(f"{path} is not the record of a study, or is damaged") from None
        raise InputError(
            f"{path} has format version {version}, and this release reads up to {FORMAT_VERSION}: upgrade jaxrl_bounds"
        )

    def write(self, folder: Path) -> None:
        """Replace it in one step."""
        with atomic(folder / MANIFEST) as draft:
            draft.write_text(self.model_dump_json(indent=2), "utf-8")

    def name_of(self, key: str) -> str:
        """That of the job with this key."""
        return self.aliases.get(key, key)

    def redrawn(self, sketches: Mapping[str, list[float]]) -> Parts:
        """The stored parts of those of these random models, and of their instances, that differ by rounding at most.

        Their last bits depend on the processor and on how JAX compiles the draw. Each must have its stored recipe.
        """
        same = [name for name, own in sketches.items() if np.allclose(self.sketches.get(name, own), own, 0, 1e-9)]
        names = {f"the model {name}" for name in same}
        return {name: mark for name, mark in self.parts.items() if name in names or name.rpartition(" #")[0] in names}

    def store(self, folder: Path) -> OnDisk:
        """The folder's chunks."""
        return OnDisk(folder / CHUNKS, self.aliases, self.unstamped)


@contextlib.contextmanager
def locked(folder: Path) -> Iterator[None]:
    """Hold a folder, and clear what a killed run was writing. The system frees the lock when a process dies."""
    folder.mkdir(parents=True, exist_ok=True)
    lock = filelock.FileLock(folder / LOCK)
    try:
        lock.acquire(blocking=False)
    except filelock.Timeout:
        raise InputError(f"another process is running a study in {folder}: wait for it, or stop it") from None
    try:
        if os.path.lexists(folder / MANIFEST):
            for place in "", "*/", f"{CHUNKS}/*/":
                for draft in folder.glob(f"{place}{DRAFT_PREFIX}*"):
                    shutil.rmtree(draft, ignore_errors=True)
        yield
    finally:
        lock.release()
