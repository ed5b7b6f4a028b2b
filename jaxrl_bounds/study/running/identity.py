"""Fingerprints of what results depend on, so that those of different studies are never mixed."""

import dataclasses
import hashlib
import itertools
from collections.abc import Iterator, Mapping
from typing import Any

import jax
import jaxlib
import numpy as np

import jaxrl_bounds

Parts = dict[str, str]  # a fingerprint for each named thing, such as "the horizon" or "the model river.csv"
PACKAGE, BACK_END = "jaxrl_bounds", "back end"  # in an environment
LEARNER = "the learner "  # before its label, in the name of its part
_REVISION = "revision "


def fields_of(value: Any) -> dict[str, Any]:
    """A dataclass's fields. One that was added is left out while it keeps the behaviour from before."""
    return {
        field.name: getattr(value, field.name)
        for field in dataclasses.fields(value)
        if field.name != "_class"
        and not (field.metadata.get("added") and np.all(getattr(value, field.name) == field.metadata["was"]))
    }


def _contents(value: Any) -> Iterator[bytes]:
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        yield from _contents([type(value), fields_of(value)])
    elif isinstance(value, Mapping):
        yield from _contents(sorted(value.items(), key=lambda item: str(item[0])))
    elif isinstance(value, list | tuple):
        yield b"%d" % len(value)
        for item in value:
            yield from _contents(item)
    elif isinstance(value, jax.Array) and jax.dtypes.issubdtype(value.dtype, jax.dtypes.prng_key):
        yield from _contents(jax.random.key_data(value))
    elif isinstance(value, np.ndarray | np.generic | jax.Array | int | float):
        yield repr(np.shape(value)).encode() + (np.asarray(value, np.float64) + 0.0).tobytes()
    elif isinstance(value, str | None):
        yield repr(value).encode()
    else:  # code, whose source is a part of its own, and any arrays that it holds
        yield getattr(value, "__qualname__", type(value).__qualname__).encode()
        yield from _contents([leaf for leaf in jax.tree.leaves(value) if leaf is not value])


def digest(value: Any) -> str:
    """A hash of numbers, text and the classes that hold them. It does not depend on the numbers' types.

    >>> digest({"delta": 1}) == digest({"delta": np.float32(1)}) != digest({"delta": 2})
    True
    """
    total = hashlib.sha256()
    for part in _contents(value):
        total.update(hashlib.sha256(part).digest())
    return "#" + total.hexdigest()[:20]


def sketch(*arrays: Any) -> list[float]:
    """A number for each array, which rounding hardly moves."""
    return [float(np.ravel(x) @ np.cos(np.arange(np.size(x)))) for x in map(np.asarray, arrays)]


def revised(name: str, change: str) -> Parts:
    """A part for the jobs whose numbers follow another law from some release on.

    The `name`, such as "0.6.0 rounding", enters their keys, so it stays for ever. `change` is a clause for messages.
    """
    return {_REVISION + name: change}


def revisions_in(parts: Parts) -> Parts:
    """Those that come from `revised`."""
    return {name: change for name, change in parts.items() if name.startswith(_REVISION)}


def key_of(parts: Parts) -> str:
    """The name of the runs that depend on these parts."""
    return digest(parts | dict.fromkeys(revisions_in(parts), ""))[1:]


def versions_of(parts: Parts) -> Iterator[tuple[Parts, list[str]]]:
    """These parts, and then as they were before some of their revisions, each with the changes that it lacks."""
    revisions = revisions_in(parts)
    for count in range(len(revisions) + 1):
        for later in itertools.combinations(revisions, count):
            yield {name: parts[name] for name in parts if name not in later}, [revisions[name] for name in later]


def environment() -> Parts:
    """What a seed's path depends on, beside the study. An install's metadata can lag behind the code that runs."""
    versions = {PACKAGE: jaxrl_bounds.__version__, "jax": jax.__version__, "jaxlib": jaxlib.__version__}
    return versions | {BACK_END: jax.default_backend()}


def differences(stored: Parts, given: Parts) -> list[str]:
    """In words, each part that both have, with different fingerprints."""
    changed = [name for name in given if stored.get(name, given[name]) != given[name]]
    return [
        f"{name} has changed" if given[name][:1] == "#" else f"{name} was {stored[name]} and is now {given[name]}"
        for name in changed
    ]
