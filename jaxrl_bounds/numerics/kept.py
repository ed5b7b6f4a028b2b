"""Compiled programs that outlive the command, so that a later one need not even trace them.

JAX's own cache is found by a program's text, which takes as long to make as a small job takes to run. These are
found by the function, its arguments' types and the package's source. So only the package's own code is kept.
"""

import contextlib
import functools
import hashlib
import io
import os
import pickle
import platform
import sys
import tempfile
import types
import uuid
import zlib
from collections.abc import Callable
from pathlib import Path
from typing import Any

import jax
import jaxlib
import numpy as np

_MOST_BYTES = 2**28
_TRUSTED = {"jaxrl_bounds", "jax", "jaxlib", "numpy", "builtins", "copyreg", "functools"}


def _folder() -> Path | None:
    """Beside JAX's cache, if this process is the command's and has one CPU device."""
    place, wanted = jax.config.values["jax_compilation_cache_dir"], jax.config.values["jax_enable_compilation_cache"]
    if os.environ.get("JAXRL_BOUNDS_COMMAND") != str(os.getpid()) or not (wanted and place and os.path.isdir(place)):
        return None
    return Path(place, "programs") if [device.platform for device in jax.devices()] == ["cpu"] else None


class _OwnCode(pickle.Pickler):
    def reducer_override(self, value: Any) -> Any:
        if isinstance(value, type | types.FunctionType) and str(value.__module__).partition(".")[0] not in _TRUSTED:
            raise pickle.PicklingError("a user's code can change under the same name")
        return NotImplemented


@functools.cache
def _surroundings() -> bytes:
    """All that a program depends on, beside its function and arguments."""
    sources = [path.read_bytes() for path in sorted(Path(__file__).parents[1].rglob("*.py"))]
    flags = sorted(item for item in os.environ.items() if item[0].startswith(("JAX_", "XLA_")))
    versions = sys.version, jax.__version__, jaxlib.__version__, np.__version__
    machine = platform.node()  # the machines of a cluster may share the folder, and lack each other's instructions
    return hashlib.sha256(pickle.dumps((sources, flags, versions, machine))).digest()


def _name(identity: Any) -> str | None:
    """None if it holds code that is not the package's, or has no name of its own."""
    pickler = _OwnCode(text := io.BytesIO())
    pickler.fast = True  # equal values then give equal bytes, whether or not they are one object
    try:
        pickler.dump(identity)
    except (pickle.PicklingError, AttributeError, TypeError, ValueError):
        return None
    return hashlib.sha256(_surroundings() + text.getvalue()).hexdigest()


def _load(path: Path) -> Callable[..., Any] | None:
    from jax.experimental.serialize_executable import deserialize_and_load

    try:
        stored, needs_lapack = pickle.loads(zlib.decompress(path.read_bytes()))
        path.touch()
    except (OSError, zlib.error):
        return None
    if needs_lapack:  # which JAX links only when it lowers a call to it
        jax.jit(jax.lax.linalg.cholesky).lower(np.eye(1))
    return deserialize_and_load(*stored)


def _store(path: Path, compiled: Any) -> None:
    from jax.experimental.serialize_executable import serialize

    with contextlib.suppress(OSError, NotImplementedError):
        data = zlib.compress(pickle.dumps((serialize(compiled), "lapack" in compiled.as_text())), 1)
        path.parent.mkdir(mode=0o700, exist_ok=True)
        with tempfile.NamedTemporaryFile(dir=path.parent, delete=False) as draft:
            draft.write(data)
        os.replace(draft.name, path)
        total = 0
        for file in sorted(path.parent.iterdir(), key=os.path.getmtime, reverse=True):
            if (total := total + file.stat().st_size) > _MOST_BYTES:
                file.unlink()


def jit(function: Callable[..., Any], identity: Any, **options: Any) -> Callable[..., Any]:
    """`jax.jit`, whose compilations the command keeps. `identity` must tell the function from all others."""
    program, found = jax.jit(function, **options), dict[Any, Callable[..., Any]]()
    if (place := _folder()) is None:
        return program

    def afresh(*args: Any) -> Any:
        return function(*args)

    afresh.__name__ = f"kept_{uuid.uuid4().hex}"  # so that JAX's cache misses: what it loads cannot be stored again

    def fetch(signature: Any, args: Any) -> Callable[..., Any]:
        if (name := _name((identity, signature))) is None:
            return program
        if (compiled := _load(place / name)) is None:
            _store(place / name, compiled := jax.jit(afresh, **options).lower(*args).compile())
        return compiled

    def call(*args: Any) -> Any:
        leaves, structure = jax.tree.flatten(args)
        signature = structure, tuple((x.shape, x.dtype, x.weak_type) for x in map(jax.typeof, leaves))
        if signature not in found:
            found[signature] = fetch(signature, args)
        return found[signature](*args)

    return call
