"""What the end of a search proves, whether or not it has converged."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import lax

from jaxrl_bounds.numerics.interior import Iterate
from jaxrl_bounds.numerics.roots import falling_root
from jaxrl_bounds.structures.latent import split_latent
from jaxrl_bounds.structures.program import Program

TOLERANCE = 1e-8  # the violation that counts as none


class Witness(NamedTuple):
    """An explicit model."""

    table: jax.Array
    divergences: jax.Array  # by slot
    confusing: jax.Array  # it lies in the structure, and has a higher gain
    doubt: jax.Array  # to first order, what its tiny violation saves of rates . divergences


def witness(program: Program, at: Iterate) -> Witness:
    """Check the model of an iterate from its own numbers."""
    assert program.goal is not None
    space, layout = program.space, program.space.layout
    table, latent, _ = layout.unpack(at.point)
    table, prices = space.tidy(table), layout.rows(jnp.abs(at.multipliers))
    other = space.model(table)
    excess = jnp.abs(space.structure.constraints(other, split_latent(program.latent)[1](latent)).excess())
    worst, doubt = excess.max(initial=0), prices.own @ excess
    if (differences := space.structure.differences(space.mdp)) is not None:
        excess = jnp.maximum(differences.excess(other.transitions), 0)
        worst, doubt = jnp.maximum(worst, excess.max()), doubt + prices.balls @ excess / 2
    lead, visits, values = program.lead(table)
    rounding = 1e-15 * visits @ (jnp.abs(space.change(table)) @ jnp.abs(values)) + 1e-14 * program.goal.unit
    divergences = space.divergences(table)
    confusing = (worst <= TOLERANCE) & (lead > rounding) & jnp.isfinite(divergences.sum())
    return Witness(table, divergences, confusing, 2 * doubt)


def _least_for_laws(base: jax.Array, free: jax.Array, rates: jax.Array, prices: jax.Array) -> jax.Array:
    """From below, the least rate KL(base || law) + prices . (law - base) for each slot, by its dual."""
    mass, tilts = jnp.where(free, base, 0.0), prices / rates[:, None]
    total, idle = mass.sum(-1), ~free.any(-1)
    tilts = jnp.where(free, tilts - (mass * tilts).sum(-1, keepdims=True) / (total + idle)[:, None], 0.0)
    lowest = tilts.min(-1)
    heights = jnp.where(free, tilts - lowest[:, None], 1.0)

    # The best law is mass / (height + floor), with any mass left over where the height is 0.
    def excess(floor: jax.Array) -> tuple[jax.Array, jax.Array, bool]:
        law = mass / (heights + floor[:, None])
        share = law.sum(-1) / total
        return (share - 1) * share, -(law / (heights + floor[:, None])).sum(-1) / total, True

    least = jnp.maximum((mass / (total + idle)[:, None] - heights).max(-1), 1e-100)
    floor, _ = falling_root(excess, least, least, jnp.ones_like(least), idle | ~(excess(least)[0] > 0))
    ratios = heights + floor[:, None]
    return rates * (mass * (jnp.log(ratios) - (ratios - 1))).sum(-1)


def least_cost(program: Program, at: Iterate, rates: jax.Array) -> jax.Array:
    """From below, the least rates . divergences of any model that meets the goal, if the program is convex.

    It is the minimum of the Lagrangian, with the constraints replaced by their tangents, over all laws.
    """
    space, layout = program.space, program.space.layout
    table, latent, _ = layout.unpack(at.point)
    prices = layout.rows(at.multipliers)

    def penalty(table: jax.Array) -> jax.Array:
        total = prices.own @ program.conditions(table, latent) + prices.goal * program.shortfall(table)
        if space.differences is None:
            return total
        # A difference sums to 0, so its product with the prices is at most half their spread times its norm.
        spreads = jnp.ptp(prices.above, axis=-1)
        return total + (prices.above * program.differences(table)).sum() - spreads @ space.radii / 2

    value, slopes = jax.value_and_grad(penalty)(table)
    value -= (slopes * space.change(table)).sum()
    value -= (jnp.where(layout.laws, 0.0, slopes**2).sum(-1) / (2 * rates)).sum()
    for group in filter(any, layout.groups > 0):
        value += _least_for_laws(space.base[:, group], space.free[:, group], rates, slopes[:, group]).sum()
    return value


def lagrangian(program: Program, at: Iterate) -> jax.Array:
    """A function of the model and the structure with the derivative of the block's least cost."""
    space, layout = program.space, program.space.layout
    table, latent, _ = layout.unpack(at.point)
    prices = layout.rows(at.multipliers)
    total = at.shared.rates @ space.divergences(table) + (prices.sums * (space.change(table) @ layout.groups.T)).sum()
    # A tight constraint that reads nothing free has an arbitrary price, where 0 is the one that holds just inside.
    frozen, way = lax.stop_gradient(program), layout.unpack(2 + jnp.sin(jnp.arange(at.point.size)))
    reads = jax.jvp(frozen.conditions, (table, latent), (way.table, way.latent))[1] != 0
    total += (reads * prices.own) @ program.conditions(table, latent) + prices.goal * program.shortfall(table)
    if space.differences is None:
        return total
    return total + (prices.above * program.differences(table)).sum() - prices.balls @ space.radii / 2
