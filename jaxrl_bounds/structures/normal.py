"""The Newton system of one search, factorised in the pattern that its constraints leave.

Columns of the table that no constraint couples are solved in closed form, and so are the positive parts of the
differences. The rest is one Cholesky factorisation.

On the CPU, LAPACK gets one matrix at a time. A batched call blocks a thread of XLA's pool while it waits for the
others, so two at once can wait for ever.
"""

import dataclasses
import math
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from jaxrl_bounds.numerics.lanes import in_turn
from jaxrl_bounds.structures.constraints import Differences

_IN_TURN = 150  # from this order on, the CPU builds one matrix at a time, within its cache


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
    differences: Differences | None
    slopes: jax.Array  # of each slot's divergence


def _ball_blocks(layout: Layout, springs: Rows, differences: Differences) -> jax.Array:
    """What the differences add between every two slots, once their parts are eliminated."""
    soft = 1 / (springs.above + springs.parts)
    shares = springs.above * soft
    outer = shares[:, :, None] * (shares / (1 / springs.balls + soft.sum(-1))[:, None])[:, None]
    blocks = outer + (shares * springs.parts)[..., None] * np.eye(layout.states)
    pairs, weights, _ = differences
    terms = (weights[:, :, None] * weights[:, None])[..., None] * blocks.reshape(layout.balls, 1, 1, -1)
    places = pairs[:, :, None] * layout.slots + pairs[:, None]
    total = jax.ops.segment_sum(terms.reshape(places.size, -1), places.ravel(), layout.slots**2)
    return total.reshape(layout.slots, layout.slots, layout.states, layout.states)


def _dense(layout: Layout, system: System) -> tuple[jax.Array, jax.Array]:
    """The transposed Cholesky factor of the coupled variables, and their part of the divergences' Gram matrix."""
    first, slots = layout.first_dense, layout.slots
    width, groups = layout.columns - first, layout.groups[:, first:]
    size, read = slots * width, layout.columns - layout.first_read

    def padded(blocks: jax.Array, before: int) -> jax.Array:
        sides = before, width - before - blocks.shape[1]
        return jnp.pad(blocks, ((0, 0), sides, (0, 0), sides))

    own = system.diagonal[:, first:, None] * np.eye(width)
    own += sum(system.springs.sums[:, i, None, None] * np.outer(group, group) for i, group in enumerate(groups))
    blocks = jnp.where(jnp.eye(slots, dtype=bool)[:, None, :, None], own[:, :, None], 0.0)
    blocks += padded(system.coupling[: slots * read, : slots * read].reshape(slots, read, slots, read), width - read)
    if system.differences is not None:
        blocks += padded(_ball_blocks(layout, system.springs, system.differences).transpose(0, 2, 1, 3), 0)
    matrix = blocks.reshape(size, size)
    if layout.latent:
        side = system.coupling[slots * read :, : slots * read].reshape(layout.latent, slots, read)
        side = jnp.pad(side, ((0, 0), (0, 0), (width - read, 0))).reshape(layout.latent, size)
        corner = system.coupling[slots * read :, slots * read :] + system.drag * jnp.eye(layout.latent)
        matrix = jnp.block([[matrix, side.T], [side, corner]])
    free = jnp.concatenate([system.free[:, first:].ravel(), jnp.ones(layout.latent, bool)])
    diagonal = jnp.eye(layout.order, dtype=bool)
    matrix = jnp.where(free & free[:, None], matrix * jnp.where(diagonal, 1 + 4e-15, 1.0), diagonal)
    slopes = jnp.where(jnp.eye(slots, dtype=bool)[..., None], system.slopes[:, first:], 0.0).reshape(slots, size)
    upper, half = in_turn(_factor)(matrix, jnp.pad(slopes, ((0, 0), (0, layout.latent))))
    return upper, half @ half.T


def _factor(matrix: jax.Array, rows: jax.Array) -> tuple[jax.Array, jax.Array]:
    # The matrix is symmetric, and LAPACK reads it by columns: the transpositions are free.
    lower = lax.linalg.cholesky(matrix.T, symmetrize_input=False)
    return lower.T, lax.linalg.triangular_solve(lower, rows.T, left_side=True, lower=True).T


def _substitute(upper: jax.Array, right: jax.Array) -> jax.Array:
    half = lax.linalg.triangular_solve(upper.T, right, left_side=True, lower=True)
    return lax.linalg.triangular_solve(upper.T, half, left_side=True, lower=True, transpose_a=True)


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

        def dense(system: System) -> tuple[jax.Array, jax.Array]:
            return _dense(layout, system)

        upper, dense_gram = (in_turn(dense) if layout.order >= _IN_TURN else dense)(system)
        gram += dense_gram

    def solve(vector: jax.Array) -> jax.Array:
        force, latent, parts = layout.unpack(vector)
        if differences is not None:
            (passed,) = jax.linear_transpose(differences.of, force[:, : layout.states])(
                springs.above * for_parts(parts)
            )
            force += jnp.pad(passed, ((0, 0), (0, layout.columns - layout.states)))
        force = system.free * force
        table = loose(force)
        if layout.order:
            whole = in_turn(_substitute)(upper, jnp.concatenate([force[:, first:].ravel(), latent]))
            coupled, latent = _cut(whole, ((layout.slots, layout.columns - first), (layout.latent,)))
            table = jnp.concatenate([table, coupled], -1)
        if differences is not None:
            parts = for_parts(parts + springs.above * differences.of(table[:, : layout.states]))
        return layout.pack(Variables(table, latent, parts))

    return solve, gram
