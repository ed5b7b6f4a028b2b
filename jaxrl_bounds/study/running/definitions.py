"""The fingerprint of a user's code as it stands in memory, with the helpers, globals and closures that it reaches.

A notebook's code has no file, and a file need not be what was imported. Line numbers, comments and docstrings do not
count. Installed libraries count by their names alone.
"""

import dataclasses
import dis
import functools
import hashlib
import importlib
import importlib.util
import inspect
import pickle
import sys
import types
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, NamedTuple

import jax
import numpy as np

from jaxrl_bounds.study.running.identity import PACKAGE, fields_of

PYTHON = sys.implementation.cache_tag  # another version compiles the same source to other instructions
_PLAIN = type(None), bool, int, float, complex, str, bytes, range, type(...)
_KINDS_OF_CALL = inspect.CO_VARARGS | inspect.CO_VARKEYWORDS | inspect.CO_GENERATOR
_BOOKKEEPING = frozenset(
    """
    __module__ __doc__ __dict__ __weakref__ __firstlineno__ __static_attributes__ __annotations__ __annotate_func__
    __annotations_cache__ __dataclass_fields__ __dataclass_params__ __match_args__ __orig_bases__ __slotnames__
    _abc_impl
    """.split()  # noqa: SIM905
)


class Definition(NamedTuple):
    """What an imported class, function or object does."""

    fingerprint: str
    interactive: bool  # whether some of it is in a notebook, in the running script, or in no file


def _in_library(module: Any) -> bool:
    """Whether the module of this name is Python's, ours, or installed from a package."""
    top = module.partition(".")[0] if isinstance(module, str) else "__main__"
    if top == PACKAGE or top in sys.stdlib_module_names or top == "__main__":
        return top != "__main__"
    spec = getattr(sys.modules[top], "__spec__", None) if top in sys.modules else importlib.util.find_spec(top)
    places = [spec.origin or "", *(spec.submodule_search_locations or ())] if spec else []
    return any({"site-packages", "dist-packages"} & set(Path(place).parts) for place in places)


def _library_name(value: Any) -> str | None:
    """The name under which a library holds this very thing."""
    module, name = getattr(value, "__module__", None), getattr(value, "__name__", None)
    named = isinstance(module, str) and isinstance(name, str) and getattr(sys.modules.get(module), name, None) is value
    return name if named and _in_library(module) else None


def _nested(code: types.CodeType) -> Iterator[types.CodeType]:
    yield code
    for constant in code.co_consts:
        yield from _nested(constant) if isinstance(constant, types.CodeType) else ()


def _instructions(code: types.CodeType) -> list[Any]:
    """With constants in place of their numbers, which a docstring would shift."""
    steps = [step for step in dis.get_instructions(code) if step.opname != "EXTENDED_ARG"]
    signature = code.co_argcount, code.co_posonlyargcount, code.co_kwonlyargcount, code.co_flags & _KINDS_OF_CALL
    operations = [(step.opname, step.argval if step.opcode in dis.hasconst else step.arg) for step in steps]
    keywords = [code.co_consts[step.arg or 0] for step in steps if step.opname == "KW_NAMES"]  # which dis leaves unread
    operations = [operation for operation in operations if operation[0] != "KW_NAMES"]
    return [signature, code.co_names, code.co_varnames, code.co_exceptiontable, operations, keywords]


def _imported(function: types.FunctionType, steps: list[dis.Instruction]) -> Iterator[types.ModuleType]:
    """The user's modules that a function imports when it is called."""
    for level, step in zip(steps, steps[2:], strict=False):
        if step.opname == "IMPORT_NAME" and (level.argval or not _in_library(step.argval)):
            try:
                yield importlib.import_module("." * level.argval + step.argval, function.__globals__.get("__package__"))
            except ImportError:  # which the function will meet too, if it gets there
                continue


class _Walk:
    def __init__(self) -> None:
        self.total, self.interactive = hashlib.sha256(), False
        self._seen: dict[int, tuple[int, Any]] = {}  # each is kept, so that its id is not used again

    def add(self, value: Any) -> None:
        if type(value) in _PLAIN:
            self.total.update(hashlib.sha256(ascii(value).encode()).digest())
            return
        if id(value) in self._seen:
            self.add(f"as number {self._seen[id(value)][0]}")
            return
        if not isinstance(value, tuple | frozenset):  # which are shared or not as the compiler pleases
            self._seen[id(value)] = len(self._seen), value
        contents = self._contents(value)
        self.add(f"{type(value).__name__} of {len(contents)}")
        for item in contents:
            self.add(item)

    def _contents(self, value: Any) -> list[Any]:
        if isinstance(value, types.ModuleType):
            return self._module(value, {name for name in vars(value) if not name.startswith("__")})
        if isinstance(value, np.ndarray | np.generic | jax.Array):
            is_key = isinstance(value, jax.Array) and jax.dtypes.issubdtype(value.dtype, jax.dtypes.prng_key)
            array = np.asarray(jax.random.key_data(value) if is_key else value)  # type: ignore[arg-type]
            data = array.tolist() if array.dtype.hasobject else hashlib.sha256(array.tobytes()).digest()
            return [str(array.dtype), array.shape, data]
        if type(value) in (list, tuple):
            return list(value)
        if type(value) in (dict, types.MappingProxyType):
            return list(value.items())
        if isinstance(value, set | frozenset):
            return sorted(definition_of(item).fingerprint for item in value)
        if isinstance(value, types.CodeType):
            return _instructions(value)
        if name := _library_name(value):
            return [name]
        if isinstance(value, types.FunctionType):
            return self._function(value)
        return self._class(value) if isinstance(value, type) else self._object(value)

    def _module(self, module: types.ModuleType, names: set[str], above: tuple[Any, ...] = ()) -> list[Any]:
        """Those of its attributes that have these names, and so on in any modules among them."""
        if module in above or _in_library(module.__name__):
            return [module.__name__]
        return [
            (name, self._used(vars(module)[name], names, (*above, module))) for name in sorted(names & {*vars(module)})
        ]

    def _used(self, value: Any, names: set[str], above: tuple[Any, ...] = ()) -> Any:
        return self._module(value, names, above) if isinstance(value, types.ModuleType) else value

    def _function(self, function: types.FunctionType) -> list[Any]:
        code, scope, cells = function.__code__, function.__globals__, []
        for cell in function.__closure__ or ():
            try:
                cells.append(cell.cell_contents)
            except ValueError:  # a variable that has no value yet
                cells.append(...)
        if scope.get("__name__") in sys.modules and _in_library(scope["__name__"]):  # it may wrap the user's
            return [code.co_name, cells]
        self.interactive |= scope.get("__name__") == "__main__" or not Path(code.co_filename).is_file()
        steps = [step for own in _nested(code) for step in dis.get_instructions(own) if step.opname != "EXTENDED_ARG"]
        texts = {step.argval for step in steps if step.opcode in dis.hasconst and isinstance(step.argval, str)}
        names = texts.union(*(own.co_names for own in _nested(code)))  # a text may be a name for getattr
        read = {step.argval for step in steps if step.opname in ("LOAD_GLOBAL", "LOAD_NAME")}
        read |= texts if "globals" in read else set()
        used = [(name, self._used(scope[name], names)) for name in sorted(read & scope.keys())]
        imported = [self._module(module, names) for module in _imported(function, steps)]
        return [code, function.__defaults__, function.__kwdefaults__, vars(function), cells, used, imported]

    def _class(self, kind: type) -> list[Any]:
        def generated(member: Any) -> bool:
            function = inspect.unwrap(member) if isinstance(member, types.FunctionType) else None
            return isinstance(function, types.FunctionType) and function.__code__.co_qualname.startswith(
                "__create_fn__"
            )

        self.interactive |= kind.__module__ == "__main__"
        members = [(name, own) for name, own in vars(kind).items() if name not in _BOOKKEEPING and not generated(own)]
        fields = dataclasses.fields(kind) if dataclasses.is_dataclass(kind) else ()
        factories = [field.default_factory for field in fields if field.default_factory is not dataclasses.MISSING]
        return [kind.__name__, kind.__bases__, sorted(members, key=lambda member: member[0]), factories]

    def _object(self, value: Any) -> list[Any]:
        if isinstance(value, property):
            return [value.fget]
        if isinstance(value, functools.cached_property):
            return [value.func]
        if isinstance(value, types.MethodType):
            return [value.__func__, value.__self__]
        attributes: Mapping[str, Any] = getattr(value, "__dict__", {})
        if hasattr(value, "__wrapped__") and _in_library(type(value).__module__):  # jit, custom_jvp, a cache
            return [value.__wrapped__, [own for own in attributes.values() if isinstance(own, types.FunctionType)]]
        if dataclasses.is_dataclass(value):
            declared = {field.name for field in dataclasses.fields(value)}
            cached = {
                name for name in attributes if isinstance(getattr(type(value), name, 0), functools.cached_property)
            }
            return [type(value), fields_of(value), {k: v for k, v in attributes.items() if k not in declared | cached}]
        try:  # its state, as pickle would take it
            state = value.__reduce_ex__(4)
        except (TypeError, RuntimeError, pickle.PicklingError):  # a lock, an open file
            return [type(value).__name__]
        return [type(value), *(list(part) if isinstance(part, Iterator) else part for part in state)]


def definition_of(value: Any) -> Definition:
    """The same in any process of this version of Python, unless the code or a value that it reads differs."""
    (walk := _Walk()).add(value)
    return Definition(walk.total.hexdigest()[:20], walk.interactive)
