"""The entries of a study file's lists, as objects. An entry is a text as on the command line, or a table."""

import dataclasses
import functools
import inspect
import itertools
import math
import operator
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Annotated, Any, NamedTuple

import jax
import numpy as np
import pydantic

from jaxrl_bounds.formats import Options
from jaxrl_bounds.mdp import MDP
from jaxrl_bounds.models import FAMILIES
from jaxrl_bounds.numerics import InputError
from jaxrl_bounds.structures import Structure
from jaxrl_bounds.study.imports import import_object
from jaxrl_bounds.study.keys import at, checked
from jaxrl_bounds.study.named_models import find_model
from jaxrl_bounds.study.named_structures import STRUCTURES
from jaxrl_bounds.study.names import build_named, builder, parameters, unknown
from jaxrl_bounds.study.running.definitions import Definition, definition_of
from jaxrl_bounds.study.running.identity import Parts, digest, sketch
from jaxrl_bounds.study.sources import Models

Entry = str | dict[str, Any]
Entries = Annotated[list[Entry], pydantic.Field(min_length=1)]
Build = Callable[..., Any]
Known = Mapping[str, Build]
MAX_GRID = 10_000
_COMPARED_INSTANCES = 16
_OPTIONS = [field.name for field in dataclasses.fields(Options)]
_last_seen: dict[str, tuple[Any, Definition]] = {}  # what each import path last gave in this process


class Named(NamedTuple):
    """One point of an entry's grid."""

    label: str
    key: str  # where it stands in the file
    build: Callable[..., Any]


def setting_text(value: Any, separators: str = ", ") -> str:
    """A value as it stands in a label."""
    if isinstance(value, list):
        return separators[0].join(setting_text(item, separators[::-1]) for item in value)
    return str(value).lower() if isinstance(value, bool) else str(value)


def _points(values: Mapping[str, Any], defaults: Mapping[str, Any]) -> Iterator[dict[str, Any]]:
    """A list is a grid, unless it is what the parameter takes."""

    def choices(value: Any, default: Any) -> list[Any]:
        if not isinstance(value, list) or not value:
            return [value]
        item = list if isinstance(default, tuple) else str if isinstance(default, str) else object
        return value if isinstance(default, int | float | str | tuple) and isinstance(value[0], item) else [value]

    axes = [choices(value, defaults.get(name)) for name, value in values.items()]
    if math.prod(map(len, axes)) > MAX_GRID:
        raise InputError(f"this grid has {math.prod(map(len, axes)):,} points, past the limit of {MAX_GRID:,}")
    return (dict(zip(values, point, strict=True)) for point in itertools.product(*axes))


def _joined(name: str, values: Mapping[str, Any]) -> str:
    settings = ",".join(f"{key}={setting_text(value)}" for key, value in values.items())
    return name + ("," if ":" in name else ":") + settings if settings else name


def _pop_text(table: dict[str, Any], key: str) -> str:
    if not isinstance(text := table.pop(key, ""), str):
        raise InputError(f"{key} must be text, not {text!r}")
    return text


def _call_users(found: Any, values: dict[str, Any], *first: Any, **given: Any) -> Any:
    """A class gets its settings, and a function also gets what a built-in one would. Anything else is ready."""
    if not (isinstance(found, type) or inspect.isroutine(found)):
        if values:
            raise InputError("this is not a class or a function, so it takes no settings")
        return found
    signature, values = (
        inspect.signature(found),
        {k: np.array(v) if isinstance(v, list) else v for k, v in values.items()},
    )
    if "structure" in signature.parameters:
        values["structure"] = given.get("structure") if values.get("structure", True) else None
    arguments = () if isinstance(found, type) else first
    try:
        signature.bind(*arguments, **values)
    except TypeError as error:
        raise InputError(f"{found.__name__}: {error}") from None
    return found(*arguments, **values)


def _distinct(named: list[Named]) -> list[Named]:
    seen: dict[str, str] = {}
    for one in named:
        if one.label in seen and not one.key:  # flags have no labels
            raise InputError(f"{one.label} is named twice")
        if one.label in seen:
            raise InputError(f"{one.key}: {one.label!r} is already the label of {seen[one.label]}: give another label")
        seen[one.label] = one.key
    return named


@dataclasses.dataclass
class Resolver:
    """Turns entries into objects, and notes the users' code that they come from."""

    folder: str
    modules: dict[str, str] = dataclasses.field(default_factory=dict)
    sources: Parts = dataclasses.field(default_factory=dict)
    keyed: bool = True  # false if the entries come from flags, which messages should not call keys
    definitions: dict[str, Definition] = dataclasses.field(default_factory=dict)
    recipes: dict[str, Any] = dataclasses.field(default_factory=dict)  # all that each random model is drawn from
    sketches: dict[str, list[float]] = dataclasses.field(default_factory=dict)  # of each of those
    learners: dict[str, Callable[[], Any]] = dataclasses.field(default_factory=dict)

    def place(self, key: str) -> str:
        """The key as messages name it."""
        return key if self.keyed else ""

    def imported(self, kind: str, path: str, table: dict[str, Any]) -> tuple[Build, dict[str, Any], Definition | None]:
        """For an entry with an import: what builds it from its settings, their defaults, and its code."""
        found, sources = import_object(path, self.folder)
        if (module := path.split(":")[0].removesuffix(".py")) != "__main__":  # whose code is sent to workers whole
            self.modules[module] = self.folder
        self.sources, definition = self.sources | sources, definition_of(found)
        if definition.interactive or (
            _last_seen.get(path, (None, None))[0] is found and _last_seen[path][1] != definition
        ):
            jax.clear_caches()  # a compiled program holds the helpers and globals that it was traced with
        _last_seen[path] = found, definition
        defaults = parameters(found) if isinstance(found, type) or inspect.isroutine(found) else {}
        return functools.partial(_call_users, found), defaults, definition

    def _grid(self, kind: str, key: str, entry: Entry, known: Known) -> list[Named]:
        with at(key):
            table = {"name": entry} if isinstance(entry, str) else dict(entry)
            name, path, label = (_pop_text(table, own) for own in ("name", "import", "label"))
            if bool(name) == bool(path):
                raise InputError("give either a name or an import")
            if path:
                make, defaults, definition = self.imported(kind, path, table)
            else:
                defaults, definition = parameters(builder(kind, name, known)), None
            points = list(_points(table, defaults))
            swept = [own for own in table if points[0][own] is not table[own]]

            def one(values: dict[str, Any]) -> Named:
                text = _joined(name or path.split(":")[1], values)
                build = functools.partial(make, values) if path else functools.partial(build_named, kind, text, known)
                return Named(_joined(label, {own: values[own] for own in swept}) if label else text, key, build)

            named = [one(values) for values in points]
        if definition:  # a study has one event, whatever its label
            self.definitions |= {"the event" if kind == "event" else f"the {kind} {x.label}": definition for x in named}
        self.learners |= {x.label: x.build for x in named if kind == "learner"}
        return named

    def named(self, kind: str, key: str, entries: Sequence[Entry], known: Known) -> list[Named]:
        """Each point of each entry."""
        grids = (self._grid(kind, self.place(f"{key}[{index}]"), entry, known) for index, entry in enumerate(entries))
        return _distinct(list(itertools.chain.from_iterable(grids)))

    def model(self, key: str, entry: Entry) -> list[Named]:
        """Those of one entry. Each builds `Models`."""
        with at(key := self.place(key)):
            table = {"name": entry} if isinstance(entry, str) else dict(entry)
            name, file, label = (_pop_text(table, own) for own in ("name", "file", "label"))
            named = {"terminal"} if name.lower().startswith("gymnasium:") else set()  # it is part of such a case's name
            given = {own: table.pop(own) for own in _OPTIONS if own in table and own not in named}
            options, count = vars(checked(Options, given)), table.pop("instances", None)
            if bool(name) == bool(file):
                raise InputError("give either a name or a file")
            if file and (table or count is not None):
                raise unknown("key of a file", next(iter(table), "instances"), dict.fromkeys([*_OPTIONS, "label"]))
            family = FAMILIES.get(name.partition(":")[0].strip().lower().replace("_", "-"))
            points = list(_points(table, parameters(family) if family else {}))
            swept = [own for own in table if points[0][own] is not table[own]]

        def one(values: dict[str, Any]) -> Named:
            text = file or _joined(name, values)
            title = _joined(label, {own: values[own] for own in swept}) if label else text
            if family and "seed" in parameters(family):
                self.recipes[title] = text, options, count is None
            if count is None:
                return Named(title, key, lambda: Models.of(title, find_model(text, **options)))
            return Named(title, key, lambda: Models.random(title, text, count, options))

        return [one(values) for values in points]

    def models(self, entries: Sequence[Entry]) -> list[tuple[str, Models]]:
        """Each, with its key."""
        named = _distinct([one for index, entry in enumerate(entries) for one in self.model(f"models[{index}]", entry)])
        built = build_all(named)
        self.sketches |= {
            name: sketch(models.first.transitions, models.first.rewards)
            for name, models in built.items()
            if name in self.recipes
        }
        return [(one.key, built[one.label]) for one in named]

    def structures(
        self, entries: Sequence[Entry | list[Entry]], models: Models
    ) -> list[tuple[str, str, Structure | None]]:
        """Labels, keys and structures. A list is an intersection, and "none" is no structure."""
        named = []
        for index, entry in enumerate(entries):
            key, members = self.place(f"structures[{index}]"), entry if isinstance(entry, list) else [entry]
            grids = [self._grid("structure", key, member, STRUCTURES) for member in members if member != "none"]
            for point in itertools.product(*grids):
                named.append(
                    Named(" & ".join(one.label for one in point), key, functools.partial(_shared, point, models))
                )
        return [
            (one.label, one.key, built) for one, built in zip(named, build_all(_distinct(named)).values(), strict=True)
        ]


def _shared(members: Sequence[Named], models: Models) -> Structure | None:
    def built(mdp: MDP) -> Any:
        parts = [member.build(mdp) for member in members]
        if not all(isinstance(part, Structure) for part in parts):
            raise InputError("this is not a structure: see jaxrl_bounds.structures")
        return functools.reduce(operator.and_, parts) if parts else None

    structure = built(models.first)
    if members and any(
        digest(built(one.first)) != digest(structure)
        for one in itertools.islice(models.singles(), 1, _COMPARED_INSTANCES)
    ):
        raise InputError(f"this structure is made from the model, so the instances of {models.name} cannot share it")
    return structure


def build_all(named: Sequence[Named], *first: Any, **given: Any) -> dict[str, Any]:
    """The objects, by their labels."""
    objects = {}
    for one in named:
        with at(one.key):
            objects[one.label] = one.build(*first, **given)
    return objects


def ready(objects: Mapping[str, Any]) -> list[Named]:
    """Objects that a Python call was given."""
    return [Named(label, "", functools.partial(lambda own, *_, **__: own, own)) for label, own in objects.items()]
