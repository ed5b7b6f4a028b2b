"""Users' own learners and structures, by an import path such as `mine:Cautious`, with fingerprints of their source."""

import functools
import importlib
import inspect
import modulefinder
import re
import sys
import threading
from pathlib import Path
from types import ModuleType
from typing import Any

from jaxrl_bounds.numerics import InputError
from jaxrl_bounds.study.running.identity import PACKAGE, Parts, digest

_imported: dict[str, tuple[str, str]] = {}  # the file and fingerprint of each module that came from a study's folder
_importing = threading.Lock()


def _fingerprint(file: str) -> str:
    data = Path(file).read_bytes()
    return digest(data.replace(b"\r\n", b"\n").hex())


def _local_files(name: str, folder: str) -> dict[str, str]:
    """The files of the module, and of all that it imports, that lie in a folder."""
    if name == "__main__":  # which is running, and is never imported again
        return {}
    finder = modulefinder.ModuleFinder([folder], excludes=[PACKAGE])
    try:
        finder.import_hook(name)
    except (ImportError, AttributeError):  # it is installed elsewhere, or is a package without an __init__.py
        return {}
    return {own: file for own, module in finder.modules.items() if (file := module.__file__)}  # type: ignore[attr-defined]


def import_module(name: str, folder: str) -> tuple[ModuleType, Parts]:
    """Import from the folder first. A module of that name from another folder, or since edited, is not reused."""
    with _importing:
        sys.path.insert(0, folder)
        try:
            local = {own: (file, _fingerprint(file)) for own, file in _local_files(name, folder).items()}
            if any(_imported.get(own) != stamp for own, stamp in local.items()):
                for own in local:
                    sys.modules.pop(own, None)
                importlib.invalidate_caches()
            module = importlib.import_module(name)
        except Exception as error:
            raise InputError(f"cannot import {name}: {type(error).__name__}: {error}") from error
        finally:
            sys.path.remove(folder)
        _imported.update(local)
    return module, {f"the source of {own}": mark for own, (_, mark) in local.items()} | _sources([module])


def _sources(modules: list[Any]) -> Parts:
    own = [module for module in modules if Path(getattr(module, "__file__", None) or "").is_file()]
    return {f"the source of {module.__name__}": _fingerprint(module.__file__) for module in own}


def import_object(path: str, folder: str) -> tuple[Any, Parts]:
    """What `module:name` names, and the fingerprints of its module, that module's neighbours, and its base classes."""
    if not re.fullmatch(r"\w+(\.\w+)*:\w+(\.\w+)*", path):
        raise InputError(f"an import path looks like module:Name, not {path!r}")
    name, attribute = path.split(":")
    module, sources = import_module(name.removesuffix(".py"), folder)
    try:
        found = functools.reduce(getattr, attribute.split("."), module)
    except AttributeError:
        raise InputError(f"the module {name} has no {attribute}") from None
    kinds = [found] if inspect.isroutine(found) else inspect.getmro(found if isinstance(found, type) else type(found))
    homes = {kind.__module__ for kind in kinds if kind.__module__.partition(".")[0] not in (PACKAGE, "flax")}
    return found, sources | _sources([sys.modules.get(home) for home in sorted(homes)])
