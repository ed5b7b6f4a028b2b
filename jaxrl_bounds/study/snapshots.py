"""A controller's file: an `.npz` archive of named arrays, with a JSON header. Nothing in it is executed."""

import dataclasses
import json
import os
import zipfile
import zlib
from collections.abc import Iterator
from typing import Any, NamedTuple, TypeVar

import jax
import jax.numpy as jnp
import numpy as np

from jaxrl_bounds.agents import Learner
from jaxrl_bounds.formats.writing import atomic
from jaxrl_bounds.mdp import Spec
from jaxrl_bounds.numerics import InputError

FORMAT_VERSION = 3
# The part of the state that each version added, which starts blank, and the part that some learners no longer keep.
_CHANGES = {2: (".present", ""), 3: (".itinerary.", ".tracker.")}
T = TypeVar("T")


def _is_key(leaf: Any) -> bool:
    return isinstance(leaf, jax.Array) and jax.dtypes.issubdtype(leaf.dtype, jax.dtypes.prng_key)


def _named(prefix: str, tree: Any) -> dict[str, np.ndarray]:
    return {
        prefix + jax.tree_util.keystr(path): np.asarray(jax.random.key_data(leaf) if _is_key(leaf) else leaf)
        for path, leaf in jax.tree.leaves_with_path(tree)
    }


def _kinds(name: str, value: Any) -> Iterator[tuple[str, np.ndarray]]:
    """What a pytree's leaves leave out: the classes inside it, and their plain static fields."""
    if dataclasses.is_dataclass(value):
        yield f"{name}.class", np.asarray(type(value).__name__)
        for field in dataclasses.fields(value):
            if field.name != "_class":
                yield from _kinds(f"{name}.{field.name}", getattr(value, field.name))
    elif isinstance(value, tuple | list):
        for index, item in enumerate(value):
            yield from _kinds(f"{name}[{index}]", item)
    elif isinstance(value, int | float | str):
        yield name, np.asarray(value)


def _settings(learner: Learner) -> dict[str, np.ndarray]:
    return dict(_kinds("setting", learner)) | _named("setting", learner)


def _as_saved(name: str, value: T, arrays: dict[str, np.ndarray]) -> T:
    """With the former default of each setting that is left at its present one, if the file was saved with that."""
    if not isinstance(value, Learner):
        return value
    changes = {}
    for field in dataclasses.fields(value):
        place, given = f"{name}.{field.name}", getattr(value, field.name)
        if isinstance(given, Learner):
            changes[field.name] = _as_saved(place, given, arrays)
        elif "was" in field.metadata:
            if field.metadata.get("added"):
                arrays.setdefault(place, np.asarray(field.metadata["was"]))
            if np.all(given == field.default) and np.array_equal(arrays[place], field.metadata["was"]):
                changes[field.name] = field.metadata["was"]
    return value.replace(**changes) if changes else value


def write(path: str | os.PathLike[str], learner: Learner, spec: Spec, state: Any, progress: dict[str, Any]) -> None:
    """Save, and replace the file in one step."""
    header = {"format_version": FORMAT_VERSION, "learner": learner.title, "reward_model": spec.reward_model} | progress
    arrays: Any = _settings(learner) | _named("state", state)
    with atomic(path) as draft, draft.open("wb") as file:
        np.savez_compressed(file, controller=json.dumps(header), **arrays)


class Snapshot(NamedTuple):
    """A file's contents."""

    path: str
    learner: Learner
    progress: dict[str, Any]
    arrays: dict[str, np.ndarray]

    @property
    def spec(self) -> Spec:
        """What the learner was told."""
        fields: Any = {field.name: self.arrays.get(f"state.spec.{field.name}") for field in dataclasses.fields(Spec)}
        if self.progress["format_version"] < 2:  # which had no absent states
            fields["present"] = np.ones(len(fields["mask"]), bool)
        return Spec(**fields | {"reward_model": self.progress["reward_model"]})

    def filled(self, blank: T) -> T:
        """A state like this one, with the saved values."""
        wanted = _named("state", blank)
        for version, (added, dropped) in _CHANGES.items():
            if self.progress["format_version"] < version:
                self.arrays.update({name: wanted[name] for name in wanted.keys() - self.arrays if added in name})
                for name in self.arrays.keys() - wanted:
                    if dropped and dropped in name:
                        del self.arrays[name]
        for name in sorted(wanted.keys() | {name for name in self.arrays if name.startswith("state")}):
            if name not in wanted or name not in self.arrays or wanted[name].shape != self.arrays[name].shape:
                raise InputError(f"{self.path}: the learner's memory no longer has the form that was saved, at {name}")

        def restored(name: str, old: Any) -> jax.Array:
            new = jnp.asarray(self.arrays[name])
            return jax.random.wrap_key_data(new, impl=jax.random.key_impl(old)) if _is_key(old) else new

        leaves, structure = jax.tree.flatten(blank)
        return jax.tree.unflatten(structure, map(restored, wanted, leaves))


def read(path: str | os.PathLike[str], learner: Learner) -> Snapshot:
    """Open a file, and check that this learner wrote it."""
    try:
        with open(path, "rb") as file, np.lib.npyio.NpzFile(file) as archive:
            arrays = dict(archive)
        header = json.loads(str(arrays["controller"]))
        version = int(header["format_version"])
    except (ValueError, KeyError, TypeError, EOFError, zipfile.BadZipFile, zlib.error):
        raise InputError(f"{path} is not a saved controller, or is damaged") from None
    if version > FORMAT_VERSION:
        raise InputError(
            f"{path} has format version {version}, and this release reads {FORMAT_VERSION}: upgrade jaxrl_bounds"
        )
    if header["learner"] != getattr(learner, "title", None):
        raise InputError(f"{path} was saved by {header['learner']}: pass an instance of that learner")
    settings = _settings(learner := _as_saved("setting", learner, arrays))
    for name in sorted(settings.keys() | {name for name in arrays if name.startswith("setting")}):
        saved, given = arrays.get(name), settings.get(name)
        if saved is None or given is None or not np.array_equal(saved, given, saved.dtype.kind == "f"):
            raise InputError(f"{path} was saved with {name.removeprefix('setting.')} = {saved}, not {given}")
    return Snapshot(str(path), learner, header, arrays)
