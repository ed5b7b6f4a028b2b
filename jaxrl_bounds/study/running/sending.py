"""Pickling a job for another process, with any code that a notebook or a script defines."""

import dataclasses
import io
from typing import Any

import cloudpickle  # which comes with Dask
from flax import struct


def _declared(name: str, bases: tuple[type, ...], fields: dict[str, dict[str, Any]]) -> type:
    members = {own: dataclasses.field(kw_only=True, metadata=metadata) for own, metadata in fields.items()}
    return type(name, bases, members | {"__annotations__": dict.fromkeys(fields, Any)})


class _Pickler(cloudpickle.Pickler):
    def reducer_override(self, obj: Any) -> Any:
        """A pytree's fields are registered when its class is made.

        cloudpickle makes an empty class and then fills it, so every setting would fall back to its default.
        """
        recipe = super().reducer_override(obj)
        if recipe is NotImplemented or not (isinstance(obj, type) and issubclass(obj, struct.PyTreeNode)):
            return recipe
        fields = {field.name: dict(field.metadata) for field in dataclasses.fields(obj)}  # type: ignore[arg-type]
        return _declared, (obj.__name__, obj.__bases__, fields), *recipe[2:]


def pickled(value: Any) -> bytes:
    """What `pickle.loads` reads."""
    _Pickler(data := io.BytesIO()).dump(value)
    return data.getvalue()
