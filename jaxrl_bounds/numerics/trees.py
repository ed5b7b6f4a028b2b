"""A base for pytrees that users subclass, and blank pytrees."""

import dataclasses
from typing import TYPE_CHECKING, Any, TypeVar

import jax
import jax.numpy as jnp
import numpy as np
from flax import struct

T = TypeVar("T")


class Node(struct.PyTreeNode):
    """An immutable dataclass and pytree, whose class is part of its static data.

    JAX can take two dataclasses with the same number of fields for the same structure, and would then run
    the program compiled for one on the other.
    """

    if not TYPE_CHECKING:  # which would take it for a positional field
        _class: Any = dataclasses.field(default=None, kw_only=True, repr=False, metadata={"pytree_node": False})

    def __getattribute__(self, name: str) -> Any:
        return type(self) if name == "_class" else object.__getattribute__(self, name)


def rows_of(tree: T, index: int | slice | np.ndarray) -> T:
    """The same entries of every leaf's first axis."""
    return jax.tree.map(lambda x: x[index], tree)


def end_to_end(*trees: T) -> T:
    """Pytrees of NumPy arrays, joined along every leaf's first axis."""
    return jax.tree.map(lambda *parts: np.concatenate(parts), *trees)


def zeros_of(shapes: Any) -> Any:
    """Zeros in place of each leaf of `jax.eval_shape`'s result."""
    return jax.tree.map(lambda x: jnp.zeros(x.shape, x.dtype), shapes)
