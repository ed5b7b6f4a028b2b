"""Finished chunks, in memory or as files. A file appears whole or not at all, and carries its own checksums."""

import json
import re
import warnings
import zipfile
from collections import defaultdict
from collections.abc import Mapping
from pathlib import Path
from typing import Any, Protocol

import numpy as np

from jaxrl_bounds.formats.writing import atomic
from jaxrl_bounds.study.running.identity import Parts
from jaxrl_bounds.study.running.jobs import STAMP, Arrays, Job
from jaxrl_bounds.study.running.pieces import Piece

_NAME = re.compile(r"(\d+)-(\d+)_(\d+)-(\d+)\.npz")


class Store(Protocol):
    """Somewhere to keep chunks."""

    def pieces(self, job: Job) -> list[Piece]:
        """Those that are there, and sound."""

    def write(self, job: Job, piece: Piece, arrays: Arrays, place: str) -> None:
        """Keep one, with where it ran."""

    def read(self, job: Job, piece: Piece) -> Arrays:
        """Get one back."""


class InMemory:
    """For a study that is returned, not saved."""

    def __init__(self) -> None:
        self._chunks: dict[str, dict[Piece, Arrays]] = defaultdict(dict)

    def pieces(self, job: Job) -> list[Piece]:
        return list(self._chunks[job.key])

    def write(self, job: Job, piece: Piece, arrays: Arrays, place: str) -> None:
        self._chunks[job.key][piece] = arrays

    def read(self, job: Job, piece: Piece) -> Arrays:
        return self._chunks[job.key][piece]


class OnDisk:
    """A folder for each job, with an archive for each chunk, named after its instances and seeds.

    `aliases` names the folders that are not named by their jobs' keys. A chunk that does not say what ran it was run
    in the environment `unstamped`.
    """

    def __init__(self, folder: Path, aliases: Mapping[str, str], unstamped: Parts) -> None:
        self._folder, self._aliases, self._unstamped = folder, aliases, np.array(json.dumps(unstamped))
        self._sound: set[Path] = set()

    def _place(self, key: str) -> Path:
        return self._folder / self._aliases.get(key, key)

    def _path(self, job: Job, piece: Piece) -> Path:
        return self._place(job.key) / ("_".join(f"{span.start}-{span.stop}" for span in piece) + ".npz")

    def holds(self, key: str) -> bool:
        """Whether any chunk has this key."""
        return any(self._place(key).glob("*.npz"))

    def _is_sound(self, path: Path) -> bool:
        if path not in self._sound:
            try:
                with zipfile.ZipFile(path) as archive:
                    whole = archive.testzip() is None and "place.npy" in archive.namelist()
            except (zipfile.BadZipFile, EOFError, ValueError, NotImplementedError, RuntimeError):
                whole = False
            if not whole:
                warnings.warn(f"{path} is damaged, so its runs count as not yet done", stacklevel=2)
                return False
            self._sound.add(path)
        return True

    def pieces(self, job: Job) -> list[Piece]:
        named = ((path, _NAME.fullmatch(path.name)) for path in sorted(self._place(job.key).glob("*.npz")))
        ends = [list(map(int, name.groups())) for path, name in named if name and self._is_sound(path)]
        return [Piece(range(*own[:2]), range(*own[2:])) for own in ends]

    def write(self, job: Job, piece: Piece, arrays: Arrays, place: str) -> None:
        path, named = self._path(job, piece), dict[str, Any](arrays, place=place)
        path.parent.mkdir(parents=True, exist_ok=True)
        with atomic(path) as draft:
            np.savez(draft, **named)
        self._sound.add(path)

    def read(self, job: Job, piece: Piece) -> Arrays:
        with np.load(self._path(job, piece)) as archive:
            return {STAMP: self._unstamped} | {name: archive[name] for name in archive.files if name != "place"}
