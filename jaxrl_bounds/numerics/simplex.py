"""Covering linear programs, by the dual simplex method on a dense tableau."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Float

from jaxrl_bounds.numerics.indexing import entry

_FEASIBLE = 1e-11
_LEAST_PIVOT = 1e-9


class Cover(NamedTuple):
    """A solution, and the prices of the constraints. Neither is checked: the caller certifies them."""

    amounts: Float[Array, " n"]
    prices: Float[Array, " m"]


class _Tableau(NamedTuple):
    """Basic variables = levels + table @ nonbasic ones, each of which costs `reduced` a unit."""

    table: jax.Array
    levels: jax.Array
    reduced: jax.Array
    basic: jax.Array  # variables are numbered with the n amounts first, then the m surpluses
    nonbasic: jax.Array
    norms: jax.Array  # of the table's rows, squared
    pivots: jax.Array


def _pivot(now: _Tableau) -> _Tableau:
    """The steepest infeasible row leaves, and Harris's ratio test picks the column that enters."""
    table, levels, reduced, basic, nonbasic, norms, pivots = now
    leaving = jnp.argmax(jnp.where(levels < -_FEASIBLE, levels**2 / (1 + norms), -1.0))
    row = entry(table, leaving)
    usable = row > _LEAST_PIVOT * jnp.abs(row).max()
    longest = jnp.where(usable, (reduced * (1 + 1e-12) + 1e-14) / row, jnp.inf).min()
    entering = jnp.argmax(jnp.where(usable & (reduced <= longest * row), row, 0.0))
    is_row, is_column = jnp.arange(len(levels)) == leaving, jnp.arange(len(reduced)) == entering
    column, pivot = lax.dynamic_index_in_dim(table, entering, 1, keepdims=False), entry(row, entering)
    # A row with no usable entry cannot be met. Give it up, and let the caller's check find that.
    stuck = ~usable.any()
    is_column, inverse = is_column & ~stuck, jnp.where(stuck, 0.0, 1 / pivot)
    row, amount = jnp.where(is_column, 1.0, -row) * inverse, -entry(levels, leaving) * inverse
    column = jnp.where(is_row, 1.0, column)
    table = jnp.where(is_row[:, None] | is_column, 0.0, table) + column[:, None] * row
    return _Tableau(
        table,
        jnp.where(is_row, 0.0, levels) + column * amount,
        jnp.maximum(jnp.where(is_column, 0.0, reduced) + entry(reduced, entering) * row, 0),
        jnp.where(is_row & ~stuck, entry(nonbasic, entering), basic),
        jnp.where(is_column, entry(basic, leaving), nonbasic),
        (table * table) @ jnp.ones_like(row),
        pivots + 1,
    )


def cheapest_cover(
    costs: Float[Array, " n"], matrix: Float[Array, "m n"], demands: Float[Array, " m"], units: Float[Array, " n"]
) -> Cover:
    """Minimise costs . x over x >= 0 with matrix @ x >= demands, for costs >= 0.

    `units` are typical sizes of x. The prices stay feasible for the dual at every pivot.
    """
    rows, columns = matrix.shape
    largest = jnp.abs(matrix * units).max(-1)
    row_units = jnp.where(demands > 0, demands, jnp.where(largest > 0, largest, 1.0))
    table, cost_unit = matrix * units / row_units[:, None], jnp.maximum((costs * units).max(), 1e-300)
    names = jnp.arange(columns + rows)
    start = _Tableau(
        table,
        -demands / row_units,
        costs * units / cost_unit,
        names[columns:],
        names[:columns],
        (table * table).sum(-1),
        jnp.int32(0),
    )
    end = lax.while_loop(lambda now: (now.levels.min() < -_FEASIBLE) & (now.pivots < 10 * len(names)), _pivot, start)
    amounts = jnp.where(end.basic == names[:columns, None], jnp.maximum(end.levels, 0), 0.0).sum(-1)
    prices = jnp.where(end.nonbasic == names[columns:, None], end.reduced, 0.0).sum(-1)
    return Cover(amounts * units, prices * cost_unit / row_units)
