"""Gymnasium as an optional extra, and its tabular environments by name."""

import inspect
import re
from types import ModuleType
from typing import Any

from jaxrl_bounds.formats.gymnasium_tables import from_gymnasium
from jaxrl_bounds.mdp import MDP
from jaxrl_bounds.mdp.validation import check_size
from jaxrl_bounds.numerics.status import InputError

# `gymnasium.make` imports any module that a name mentions, so a name only ever selects from these.
_TABULAR = tuple(f"gymnasium.envs.toy_text.{module}:" for module in ("frozen_lake", "cliffwalking", "taxi"))


class MissingExtra(InputError, ImportError):
    """An optional package is not installed."""


def import_gymnasium() -> ModuleType:
    """The package, or advice on how to get it."""
    try:
        import gymnasium
    except ImportError:
        raise MissingExtra('this needs Gymnasium: pip install "jaxrl_bounds[gymnasium]"') from None
    return gymnasium


def _setting(key: str, text: str, default: Any) -> Any:
    if key == "desc":
        rows = text.upper().split("/")
        check_size(len("".join(rows)), 4)
        if len({*map(len, rows)}) > 1 or "S" not in "".join(rows) or {*"".join(rows)} - {*"SFHG"}:
            raise InputError("desc takes rows of S, F, H and G of one length, with an S, such as SFF/FHF/FFG")
        return rows
    try:
        if isinstance(default, tuple):
            return tuple(float(part) for part, _ in zip(text.split(","), default, strict=True))
        return {"true": True, "false": False}[text.lower()] if isinstance(default, bool) else type(default)(text)
    except (KeyError, ValueError):
        example = ",".join(map(str, default)) if isinstance(default, tuple) else str(default).lower()
        raise InputError(f"{key} takes a value like {example}, not {text!r}") from None


def _named(text: str, options: dict[str, Any]) -> MDP:
    gymnasium = import_gymnasium()
    specs = {name: spec for name, spec in gymnasium.registry.items() if str(spec.entry_point).startswith(_TABULAR)}
    name, *parts = re.split(r"[,:](?=[^,:]*=)", text.partition(":")[2])
    spec = {known.lower(): spec for known, spec in specs.items()}.get(name.strip().lower())
    if spec is None:
        raise InputError(f"choose one of {', '.join(specs)}, or pass another environment to from_gymnasium")
    create = gymnasium.envs.registration.load_env_creator(spec.entry_point)
    defaults = {key: given.default for key, given in inspect.signature(create).parameters.items()}
    defaults = {"terminal": "restart"} | {key: value for key, value in defaults.items() if key != "render_mode"}
    settings = {}
    for part in parts:
        key, _, value = (piece.strip() for piece in part.partition("="))
        if (key := key.replace("-", "_")) not in defaults:
            raise InputError(f"unknown parameter {key!r} (there are: {', '.join(defaults)})")
        settings[key] = _setting(key, value, defaults[key])
    given = options.pop("terminal", None)
    terminal = settings.pop("terminal", given)
    if given not in (None, terminal):
        raise InputError(f"terminal is {terminal} in the name and {given} as an option: give it once")
    try:
        env = create(**spec.kwargs | settings)
    except (LookupError, ValueError) as error:
        raise InputError(f"Gymnasium does not accept the value {error}") from None
    return from_gymnasium(env, terminal, **options)


def gymnasium_model(text: str, **options: Any) -> MDP:
    """The model of a name such as `gymnasium:FrozenLake-v1,terminal=absorb`. The options are those of `load`."""
    try:
        return _named(text, options)
    except InputError as error:
        raise type(error)(f"{text}: {error}") from None
