"""A linear system with Gaussian noise, and the rules that make one valid."""

import dataclasses
import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from flax import struct

from jaxrl_bounds.formats.matrices import read_matrices
from jaxrl_bounds.numerics.precision import is_traced
from jaxrl_bounds.numerics.status import InputError

MAX_SIZE = 200  # of states, and of inputs
MATRICES = {"dynamics": "A", "inputs": "B", "feedback": "K", "state_cost": "Q", "input_cost": "R", "cross_cost": "N"}
# How far a cost, scaled to a unit diagonal, may be from symmetric, and from semidefinite. Rounding a singular
# matrix to float32 moves its least eigenvalue either way.
_ASYMMETRY, _INDEFINITENESS = 1e-10, 1e-6


class System(struct.PyTreeNode):
    """x' = A x + B u + w from x = 0, under the input u = K x + v, at the cost x'Qx + u'Ru + 2 x'Nu for each step.

    w and v are independent Gaussian noises. Leading axes on any field make a batch.
    """

    dynamics: Any  # A, (states, states)
    inputs: Any = None  # B, (states, inputs); by default there are no inputs
    state_cost: Any = None  # Q, (states, states); by default the identity
    input_cost: Any = None  # R, (inputs, inputs); by default the identity
    feedback: Any = None  # K, (inputs, states); by default 0
    noise_variance: Any = 1.0  # of each coordinate of w
    input_variance: Any = 1.0  # of each coordinate of v
    cross_cost: Any = struct.field(
        default=None, metadata={"added": True, "was": 0}
    )  # N, (states, inputs); by default 0


def closed_loop(system: System) -> Any:
    """A + B K."""
    return system.dynamics + system.inputs @ system.feedback


def joint_cost(xp: Any, system: System) -> Any:
    """[Q N; N' R], the cost of a step as a quadratic form in (x, u). `xp` is NumPy or its JAX twin."""
    return xp.block([[system.state_cost, system.cross_cost], [system.cross_cost.T, system.input_cost]])


def input_scale(system: System) -> Any:
    """The standard deviation of v, in units of that of w."""
    return (system.input_variance / system.noise_variance) ** 0.5


def real_array(name: str, value: Any) -> Any:
    """An argument in float64, or an error that names it."""
    xp: Any = jnp if is_traced(value) else np
    try:
        array = xp.asarray(value)
    except ValueError:
        raise InputError(f"{name} has rows of different lengths") from None
    if array.dtype.kind not in "biuf":
        raise InputError(f"{name} must hold real numbers, not values of type {array.dtype}")
    return array.astype(np.float64)


def _title(name: str) -> str:
    return f"{MATRICES[name]} ({name})" if name in MATRICES else name


def _matrix(name: str, value: Any, shape: tuple[int, int]) -> Any:
    """A field of a known shape. For Q or R a number is a multiple of the identity. A vector is a row or column."""
    array = real_array(_title(name), value)
    if array.ndim == 0 and name in ("state_cost", "input_cost"):
        array = array * np.eye(shape[0])
    elif array.ndim < 2 and min(shape) == 1 and array.size == max(shape):
        array = array.reshape(shape)
    if array.shape[-2:] != shape:
        raise InputError(f"{_title(name)} has shape {array.shape}, but needs {shape} to fit the other matrices")
    return array


def complete(system: Any) -> System:
    """A `System` or a matrix A, as float64 arrays of matching shapes, with the defaults filled in."""
    given = system if isinstance(system, System) else System(system)
    dynamics = real_array("A (dynamics)", given.dynamics)
    if dynamics.ndim < 2 and dynamics.size == 1:
        dynamics = dynamics.reshape(1, 1)
    if dynamics.ndim < 2 or dynamics.shape[-1] != dynamics.shape[-2] or not dynamics.shape[-1]:
        raise InputError(f"A (dynamics) must be a square matrix, but has shape {dynamics.shape}")
    states = dynamics.shape[-1]
    inputs = np.zeros((states, 0)) if given.inputs is None else real_array("B (inputs)", given.inputs)
    width = inputs.shape[-1] if inputs.ndim > 1 or (inputs.ndim and states == 1) else 1
    if max(states, width) > MAX_SIZE:
        raise InputError(f"{states:,} states and {width:,} inputs are past the limit of {MAX_SIZE} each")
    for name in "feedback", "cross_cost":
        if not width and (value := getattr(given, name)) is not None and real_array(_title(name), value).size:
            raise InputError(f"{_title(name)} needs inputs: give B too")
    defaults = {
        "state_cost": np.eye(states),
        "input_cost": np.eye(width),
        "feedback": np.zeros((width, states)),
        "cross_cost": np.zeros((states, width)),
    }
    others = {
        name: default if (value := getattr(given, name)) is None else _matrix(name, value, default.shape)
        for name, default in defaults.items()
    }
    variances = {name: real_array(name, getattr(given, name)) for name in ("noise_variance", "input_variance")}
    return System(dynamics, _matrix("inputs", inputs, (states, width)), **others, **variances)


def batch_shapes(system: System) -> list[tuple[int, ...]]:
    """The leading axes of each field of a complete system, in the order of its leaves."""
    return [
        getattr(system, field.name).shape[: -2 if field.name in MATRICES else None]
        for field in dataclasses.fields(system)
    ]


def is_definite(xp: Any, matrix: Any) -> Any:
    """Whether every pivot of a symmetric matrix is positive."""

    def pivot(index: Any, carry: tuple[Any, Any]) -> tuple[Any, Any]:
        rest, holds = carry
        row = rest[index]
        return rest - row[:, None] * (row / row[index]), holds & (row[index] > 0)

    carry = matrix, xp.bool_(True)
    if xp is jnp:
        return jax.lax.fori_loop(0, len(matrix), pivot, carry)[1]
    for index in range(len(matrix)):
        carry = pivot(index, carry)
    return carry[1]


def _unit_diagonal(xp: Any, cost: Any) -> Any:
    scale = xp.sqrt(xp.abs(xp.where(xp.diag(cost) == 0, 1.0, xp.diag(cost))))
    return cost / scale / scale[:, None]


def _is_semidefinite(xp: Any, cost: Any) -> Any:
    """A zero on the diagonal has no scale of its own, so its row must be negligible beside the greatest entry."""
    empty = ((xp.diag(cost) != 0) | (xp.abs(cost) <= _ASYMMETRY * xp.abs(cost).max(initial=0))).all()
    return empty & is_definite(xp, _unit_diagonal(xp, cost) + _INDEFINITENESS * xp.eye(len(cost)))


def rules(xp: Any, system: System, *, costs: bool = False, noiseless: bool = False) -> Iterator[tuple[Any, str]]:
    """Whether each rule holds for one system, and what to say if not. `xp` is NumPy or its JAX twin."""
    for name in MATRICES:
        yield xp.isfinite(getattr(system, name)).all(), f"{_title(name)} has an entry that is NaN or infinite"
    noise, excitation = system.noise_variance, system.input_variance
    allowed, sign = (noise >= 0, "not negative") if noiseless else (noise > 0, "positive")
    yield allowed & (noise < np.inf), f"noise_variance must be finite and {sign}"
    yield (excitation >= 0) & (excitation < np.inf), "input_variance must be finite and not negative"
    if not costs:
        return
    for name in "state_cost", "input_cost":
        unit = _unit_diagonal(xp, cost := getattr(system, name))
        yield (xp.abs(unit - unit.T) <= _ASYMMETRY).all(), f"{_title(name)} must be symmetric"
        yield _is_semidefinite(xp, cost), f"{_title(name)} must be positive semidefinite"
    yield (
        _is_semidefinite(xp, joint_cost(xp, system)),
        "N (cross_cost) is too large for Q and R: a step's cost, x'Qx + u'Ru + 2 x'Nu, must never be negative",
    )


def require(checks: Iterator[tuple[Any, str]], place: str = "") -> None:
    """Raise for the first of some concrete rules that does not hold."""
    with np.errstate(all="ignore"):
        for holds, message in checks:
            if not holds:
                raise InputError(place + message)


def one_system(system: Any, *, costs: bool = False) -> System:
    """A complete, concrete and valid system that is not a batch."""
    if is_traced(system):
        raise InputError("this call runs on the host, and cannot be used under jit, grad or vmap")
    whole = complete(system)
    if any(batch_shapes(whole)):
        raise InputError("this call takes one system, not a batch")
    require(rules(np, whole, costs=costs))
    return whole


def spectral_radius(system: System) -> float:
    """That of A + B K, for one concrete system."""
    return float(np.abs(np.linalg.eigvals(closed_loop(system))).max())


def load(path: str | os.PathLike[str], **fields: Any) -> System:
    """Read A, and any of B, Q, R, N and K, from a text file or an .npz archive.

    `fields` of the `System` add to those or replace them.
    """
    names = {letter: name for name, letter in MATRICES.items()}
    try:
        found = {names[letter]: matrix for letter, matrix in read_matrices(Path(path), [*names]).items()}
        return one_system(System(**found | fields), costs=True)
    except InputError as error:
        raise InputError(f"{path}: {error}") from None
    except OSError as error:
        raise InputError(f"{path}: {error.strerror or error}") from None
