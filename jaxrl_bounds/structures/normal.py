"""The Newton system of one search, factorised in the pattern that its constraints leave.

Columns of the table that no constraint couples are solved in closed form, and so are the positive parts of the
differences. The rest is one Cholesky factorisation.

On the CPU, LAPACK gets one matrix at a time. A batched call blocks a thread of XLA's pool while it waits for the
others, so two at once can wait for ever.
"""

import dataclasses
import functools
import math
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from jaxrl_bounds.numerics.lanes import in_turn

_LARGE = 150  # from this order on, the CPU builds one matrix at a time, and factors are not worth inverting


class Variables(NamedTuple):
    """The parts of a point."""

    table: Any
    latent: Any
    parts: Any  # at least the positive part of each difference


class Rows(NamedTuple):
    """The parts of the constraints."""

    signs: Any  # probabilities are positive
    sums: Any  # and each law's sum stays
    above: Any  # parts are at least the differences
    parts: Any  # and positive
    balls: Any  # and sum to at most half the radius
    own: Any  # the structure's inequalities, then its equalities
    goal: Any


@jax.tree_util.register_static
@dataclasses.dataclass(frozen=True)
class Layout:
    """The sizes of a search."""

    slots: int
    states: int
    columns: int
    gaussian: bool
    first_read: int  # the structure's constraints read the columns from this one on
    latent: int
    balls: int
    at_most_zero: int
    zero: int

    @property
    def first_dense(self) -> int:
        """The first column that is coupled between slots."""
        return 0 if self.balls else self.first_read

    @property
    def order(self) -> int:
        """The size of the dense system."""
        return self.slots * (self.columns - self.first_dense) + self.latent

    @property
    def laws(self) -> np.ndarray:
        """Which columns are probabilities."""
        return (np.arange(self.columns) < self.states) | (not self.gaussian)

    @property
    def groups(self) -> np.ndarray:
        """The columns of each law."""
        rows = np.arange(self.columns) < self.states
        return 1.0 * np.stack([rows, self.laws & ~rows])

    @property
    def equalities(self) -> np.ndarray:
        """Which constraints are equalities."""
        own = np.arange(self.at_most_zero + self.zero) >= self.at_most_zero
        return self._marked(Rows(False, True, False, False, False, own, False))

    @property
    def domain(self) -> np.ndarray:
        """Which constraints must hold at every iterate."""
        return self._marked(Rows(True, False, False, False, False, False, False))

    def _marked(self, kinds: Rows) -> np.ndarray:
        return np.concatenate([np.broadcast_to(*both).ravel() for both in zip(kinds, self._row_shapes, strict=True)])

    @property
    def _row_shapes(self) -> Rows:
        parts = self.balls, self.states
        own = (self.at_most_zero + self.zero,)
        return Rows((self.slots, self.columns), (self.slots, 2), parts, parts, (self.balls,), own, ())

    @property
    def footprint(self) -> int:
        """Roughly how many numbers one search holds at once."""
        own = (self.at_most_zero + self.zero) * (self.slots * (self.columns - self.first_read) + self.latent)
        return 2 * self.order**2 + 2 * own + 3 * self.slots**2 + 30 * sum(map(math.prod, self._row_shapes))

    def pack(self, parts: Variables | Rows) -> jax.Array:
        """One vector."""
        return jnp.concatenate([jnp.ravel(part) for part in parts])

    def unpack(self, point: jax.Array) -> Variables:
        """The parts of a point."""
        return Variables(*_cut(point, ((self.slots, self.columns), (self.latent,), (self.balls, self.states))))

    def rows(self, vector: jax.Array) -> Rows:
        """The parts of a vector over the constraints."""
        return Rows(*_cut(vector, self._row_shapes))

    def read(self, table: jax.Array, latent: jax.Array) -> jax.Array:
        """The variables that the structure's constraints read."""
        return jnp.concatenate([table[:, self.first_read :].ravel(), latent])


def _cut(vector: jax.Array, shapes: tuple[tuple[int, ...], ...]) -> list[jax.Array]:
    pieces = lax.split(vector, [math.prod(shape) for shape in shapes])
    return [piece.reshape(shape) for piece, shape in zip(pieces, shapes, strict=True)]


class System(NamedTuple):
    """The terms of the matrix."""

    free: jax.Array
    diagonal: jax.Array  # of the table
    drag: jax.Array  # the diagonal of the latent values
    springs: Rows  # each constraint's stiffness
    coupling: jax.Array  # from the structure's constraints, on the variables that they read
    differences: jax.Array | None  # their weights on the slots
    slopes: jax.Array  # of each slot's divergence


def _ball_blocks(layout: Layout, springs: Rows, differences: jax.Array) -> jax.Array:
    """What the differences add between every two entries of the table, once their parts are eliminated."""
    soft, rest = 1 / (springs.above + springs.parts), ((0, 0), (0, layout.columns - layout.states))
    shares = springs.above * soft
    together = jnp.pad(shares * (1 / springs.balls + soft.sum(-1))[:, None] ** -0.5, rest)
    together = (differences[:, :, None] * together[:, None]).reshape(layout.balls, -1)
    alone = jnp.tensordot(differences[:, :, None] * jnp.pad(shares * springs.parts, rest)[:, None], differences, (0, 0))
    blocks = (together.T @ together).reshape(2 * (layout.slots, layout.columns))
    return blocks + alone[..., None] * np.eye(layout.columns)[:, None]


def _matrix(layout: Layout, system: System) -> jax.Array:
    """The part of the matrix for the coupled variables."""
    first, slots = layout.first_dense, layout.slots
    width, groups = layout.columns - first, layout.groups[:, first:]
    size, read = slots * width, layout.columns - layout.first_read

    own = system.diagonal[:, first:, None] * np.eye(width)
    own += sum(system.springs.sums[:, i, None, None] * np.outer(group, group) for i, group in enumerate(groups))
    blocks = jnp.where(jnp.eye(slots, dtype=bool)[:, None, :, None], own[:, :, None], 0.0)
    unread = (0, 0), (width - read, 0)
    blocks += jnp.pad(system.coupling[: slots * read, : slots * read].reshape(slots, read, slots, read), 2 * unread)
    if system.differences is not None:
        blocks += _ball_blocks(layout, system.springs, system.differences)
    matrix = blocks.reshape(size, size)
    if layout.latent:
        side = system.coupling[slots * read :, : slots * read].reshape(layout.latent, slots, read)
        side = jnp.pad(side, ((0, 0), (0, 0), (width - read, 0))).reshape(layout.latent, size)
        corner = system.coupling[slots * read :, slots * read :] + system.drag * jnp.eye(layout.latent)
        matrix = jnp.block([[matrix, side.T], [side, corner]])
    free = jnp.concatenate([system.free[:, first:].ravel(), jnp.ones(layout.latent, bool)])
    diagonal = jnp.eye(layout.order, dtype=bool)
    return jnp.where(free & free[:, None], matrix * jnp.where(diagonal, 1 + 4e-15, 1.0), diagonal)


def _cholesky(matrix: jax.Array) -> jax.Array:
    # The matrix is symmetric, and LAPACK reads it by columns: transpositions are free.
    return lax.linalg.cholesky(lax.optimization_barrier(matrix).T, symmetrize_input=False)


def _dense(layout: Layout, system: System) -> tuple[Callable[[jax.Array], jax.Array], jax.Array]:
    """`factorise`, for the coupled variables."""
    slopes = jnp.where(jnp.eye(layout.slots, dtype=bool)[..., None], system.slopes[:, layout.first_dense :], 0.0)
    slopes = jnp.pad(slopes.reshape(layout.slots, -1), ((0, 0), (0, layout.latent)))
    divide = functools.partial(lax.linalg.triangular_solve, left_side=True, lower=True)
    if layout.order < _LARGE:
        inverse = in_turn(lambda matrix: divide(_cholesky(matrix), jnp.eye(layout.order)).T)(_matrix(layout, system))
        half = slopes @ inverse
        return lambda force: inverse @ (force @ inverse), half @ half.T

    def factor(system: System, slopes: jax.Array) -> tuple[jax.Array, jax.Array]:
        lower = _cholesky(_matrix(layout, system))
        return lower.T, divide(lower, slopes.T).T

    def substitute(upper: jax.Array, force: jax.Array) -> jax.Array:
        return divide(upper.T, divide(upper.T, force), transpose_a=True)

    upper, half = in_turn(factor)(system, slopes)
    return functools.partial(in_turn(substitute), upper), half @ half.T


def factorise(layout: Layout, system: System) -> tuple[Callable[[jax.Array], jax.Array], jax.Array]:
    """The matrix's inverse as a function, and slopes @ inverse @ slopes."""
    first, springs, differences = layout.first_dense, system.springs, system.differences
    groups, inverse = layout.groups[:, :first], jnp.where(system.free, 1 / system.diagonal, 0.0)[:, :first]

    def loose(force: jax.Array) -> jax.Array:
        softness = inverse @ groups.T + 1 / springs.sums
        pushed_back = (inverse * force[:, :first]) @ groups.T / softness
        moved = inverse * (force[:, :first] - pushed_back @ groups)
        # That difference cancels, and the stiff sums would amplify its rounding from step to step.
        return moved - inverse * ((moved @ groups.T - pushed_back / springs.sums) / softness @ groups)

    def for_parts(force: jax.Array) -> jax.Array:
        soft = 1 / (springs.above + springs.parts)
        return soft * (force - ((soft * force).sum(-1) / (soft.sum(-1) + 1 / springs.balls))[:, None])

    gram = jnp.diag((system.slopes[:, :first] * loose(system.slopes)).sum(-1))
    if layout.order:
        dense, dense_gram = _dense(layout, system)
        gram += dense_gram

    def solve(vector: jax.Array) -> jax.Array:
        force, latent, parts = layout.unpack(vector)
        if differences is not None:
            passed = differences.T @ (springs.above * for_parts(parts))
            force += jnp.pad(passed, ((0, 0), (0, layout.columns - layout.states)))
        force = system.free * force
        table = loose(force)
        if layout.order:
            whole = dense(jnp.concatenate([force[:, first:].ravel(), latent]))
            coupled, latent = _cut(whole, ((layout.slots, layout.columns - first), (layout.latent,)))
            table = jnp.concatenate([table, coupled], -1)
        if differences is not None:
            parts = for_parts(parts + springs.above * (differences @ table[:, : layout.states]))
        return layout.pack(Variables(table, latent, parts))

    return solve, gram
