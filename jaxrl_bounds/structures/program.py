"""The search for one model in a structure, as a block of the interior-point method.

The variables are a table with a row for each slot (its next-state law, then its reward law, or a Gaussian mean in
standard deviations), the structure's continuous latent values, and the positive parts of its `Differences`.
"""

import dataclasses
from typing import TYPE_CHECKING, Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from jaxrl_bounds.mdp import MDP
from jaxrl_bounds.mdp.rewards import reward_outcomes
from jaxrl_bounds.numerics import elementary
from jaxrl_bounds.numerics.indexing import one_hot
from jaxrl_bounds.numerics.interior import Linear
from jaxrl_bounds.structures.latent import split_latent
from jaxrl_bounds.structures.normal import Layout, Rows, System, Variables, factorise
from jaxrl_bounds.structures.targets import Targets

if TYPE_CHECKING:
    from jaxrl_bounds.structures.base import Structure

_RELAXATION = 1e-11  # so that a constraint which holds with equality still leaves an interior


def model_table(mdp: MDP) -> tuple[jax.Array, jax.Array]:
    """A row for each pair, and what each of its reward columns adds to the mean."""
    values, laws = reward_outcomes(mdp)
    if mdp.reward_model == "gaussian":
        values = jnp.sqrt(mdp.reward_variance)[None]
        laws = mdp.rewards[..., None] / values
    return jnp.concatenate([mdp.transitions, laws], -1).reshape(mdp.mask.size, -1), values


def _uses(function: Any, *arguments: Any) -> list[bool]:
    """Whether a function reads each of its array arguments."""
    jaxpr = jax.make_jaxpr(function)(*arguments).jaxpr
    read = {id(variable) for equation in jaxpr.eqns for variable in equation.invars} | set(map(id, jaxpr.outvars))
    return [id(variable) in read for variable in jaxpr.invars]


def layout_of(structure: "Structure", mdp: MDP, latent: Any, slots: int) -> Layout:
    """The sizes of a search. They depend on shapes alone."""

    def constraints(transitions: jax.Array) -> tuple[jax.Array, jax.Array]:
        return structure.constraints(dataclasses.replace(mdp, transitions=transitions), latent).flat()

    at_most_zero, zero = (part.size for part in jax.eval_shape(constraints, mdp.transitions))
    differences = jax.eval_shape(lambda: structure.differences(mdp))
    balls, columns = 0 if differences is None else differences.radii.size, jax.eval_shape(model_table, mdp)[0].shape[1]
    reads_rows = bool(at_most_zero + zero) and _uses(constraints, mdp.transitions)[0]
    return Layout(
        slots=slots,
        states=mdp.states,
        columns=columns,
        gaussian=mdp.reward_model == "gaussian",
        first_read=0 if reads_rows else mdp.states if at_most_zero + zero else columns,
        latent=split_latent(latent)[0].size,
        balls=balls,
        at_most_zero=at_most_zero,
        zero=zero,
    )


class Space(NamedTuple):
    """The models of a structure that differ from a given one in some entries only."""

    structure: "Structure"
    mdp: MDP
    layout: Layout
    slots: jax.Array
    place: jax.Array  # each pair's slot, or -1
    free: jax.Array  # which entries of the slots' table may change
    base: jax.Array  # that table in the given model
    values: jax.Array
    differences: jax.Array | None  # their weights on the slots
    radii: jax.Array
    offsets: jax.Array  # the differences' values in the given model
    allowances: tuple[jax.Array, jax.Array]  # what the given model needs to meet the constraints

    @classmethod
    def of(
        cls, structure: "Structure", mdp: MDP, latent: Any, slots: jax.Array, pairs: jax.Array, inside: bool = True
    ) -> "Space":
        """`pairs` may change, and `slots` lists them. For a model that is `inside`, rounding is forgiven."""
        layout, states = layout_of(structure, mdp, latent, slots.size), mdp.states
        (table, values), known = model_table(mdp), structure.known(mdp)
        if values.size and not layout.gaussian:
            values -= values.mean()  # a law's changes sum to 0
        open_rows = jnp.isnan(known.transitions) & pairs[..., None] & mdp.mask.any(-1)  # none leads to an absent state
        open_rows &= (open_rows.sum(-1, keepdims=True) > 1) & (open_rows & (mdp.transitions > 0)).any(-1, keepdims=True)
        open_laws = jnp.repeat((jnp.isnan(known.rewards) & pairs)[..., None], values.size, -1)
        free = jnp.concatenate([open_rows, open_laws], -1).reshape(table.shape)[slots]
        matches = slots == jnp.arange(pairs.size)[:, None]
        place = jnp.where(matches.any(-1), jnp.argmax(matches, -1), -1)

        differences, matrix, radii, offsets = structure.differences(mdp), None, jnp.zeros(0), jnp.zeros((0, states))
        if differences is not None:
            offsets, where = differences.of(table[:, :states]), place[differences.pairs]
            weights = jnp.where((where >= 0) & free[where, :states].any(-1), differences.weights, 0.0)
            vacuous = lax.stop_gradient(jnp.abs(differences.weights).sum(-1)) + 1
            excess = lax.stop_gradient(inside * jnp.maximum(jnp.abs(offsets).sum(-1) - differences.radii, 0))
            radii = jnp.where((weights != 0).any(-1), jnp.minimum(differences.radii + excess, vacuous), vacuous)
            matrix, radii = (weights[..., None] * one_hot(where, slots.size)).sum(1), radii + _RELAXATION
        at_most_zero, zero = lax.stop_gradient(structure.constraints(mdp, latent).flat())
        allowances = inside * jnp.maximum(at_most_zero, 0) + _RELAXATION, inside * zero
        return cls(structure, mdp, layout, slots, place, free, table[slots], values, matrix, radii, offsets, allowances)

    def change(self, table: jax.Array) -> jax.Array:
        """How a table differs from the given model's."""
        return jnp.where(self.free, table - self.base, 0.0)

    @jax.jit
    def model(self, table: jax.Array) -> MDP:
        """The model with these free entries."""
        mdp, states = self.mdp, self.mdp.states

        def spread(part: jax.Array) -> jax.Array:
            return jnp.where(self.place[:, None] >= 0, part[self.place], 0.0).reshape(*mdp.mask.shape, -1)

        change = self.change(table)
        rows, means = change[:, :states], change[:, states:] @ self.values[:, None]
        other = dataclasses.replace(
            mdp, transitions=mdp.transitions + spread(rows), rewards=mdp.rewards + spread(means)[..., 0]
        )
        if mdp.reward_probabilities is None:
            return other
        return dataclasses.replace(other, reward_probabilities=mdp.reward_probabilities + spread(change[:, states:]))

    @jax.jit
    def divergences(self, table: jax.Array) -> jax.Array:
        """Each slot's KL divergence. The terms p log(p / q) - p + q are positive, so nothing cancels between them."""
        change, positive = self.change(table), self.base > 1e-200
        base = jnp.where(positive, self.base, 1.0)
        near = jnp.abs(change) < base / 2
        logs = jnp.where(
            near,
            elementary.log1p(jnp.where(near, change, 0.0) / base),
            elementary.log(jnp.where(near | (table <= 0), base, table) / base),
        )
        terms = jnp.where(positive, jnp.where(self.free & (table <= 0), jnp.inf, change - base * logs), change)
        return jnp.where(self.layout.laws, terms, change**2 / 2).sum(-1)

    def tidy(self, table: jax.Array) -> jax.Array:
        """The table with its laws summing to 1."""
        groups, laws = self.layout.groups, self.free & self.layout.laws
        have, want = (jnp.where(laws, jnp.maximum(part, 0), 0.0) @ groups.T for part in (table, self.base))
        return jnp.where(laws, jnp.maximum(table, 0) * ((want / jnp.where(have > 0, have, 1.0)) @ groups), table)


class Goal(NamedTuple):
    """A lead that a pair's tour must reach. The constraint is (level - lead) / unit <= 0."""

    targets: Targets
    pair: jax.Array
    level: jax.Array
    unit: jax.Array


class Program(NamedTuple):
    """One branch of a structure, with or without a goal."""

    space: Space
    latent: Any  # its integers stay, and its floats are variables
    goal: Goal | None

    @property
    def equalities(self) -> np.ndarray:
        return self.space.layout.equalities

    @property
    def domain(self) -> np.ndarray:
        return self.space.layout.domain

    def start(self, blur: jax.Array, table: jax.Array | None = None) -> jax.Array:
        """A point near the given model, each slot mixed with a share `blur` of the uniform law."""
        space, layout = self.space, self.space.layout
        table = space.base if table is None else table
        table = space.tidy(table + blur[:, None] * layout.laws / layout.columns)
        parts = jnp.maximum(self.differences(table), 0)
        if space.differences is not None:
            parts += jnp.maximum(space.radii / 2 - parts.sum(-1), 1e-3)[:, None] / (layout.states + 1)
        return layout.pack(Variables(table, split_latent(self.latent)[0], parts))

    def differences(self, table: jax.Array) -> jax.Array:
        """The differences between rows that the structure bounds."""
        space = self.space
        if space.differences is None:
            return space.offsets
        return space.offsets + space.differences @ space.change(table)[:, : space.layout.states]

    def conditions(self, table: jax.Array, latent: jax.Array) -> jax.Array:
        """The structure's own constraints. A `jit` here makes JAX 0.10 lose its LAPACK calls on a single core."""
        space = self.space
        parts = space.structure.constraints(space.model(table), split_latent(self.latent)[1](latent)).flat()
        return jnp.concatenate([part - allowed for part, allowed in zip(parts, space.allowances, strict=True)])

    @jax.jit
    def lead(self, table: jax.Array) -> tuple[jax.Array, jax.Array, jax.Array]:
        """The mean advantage on the goal's tour, with each slot's share of it and the value of each column."""
        assert self.goal is not None
        space, targets = self.space, self.goal.targets
        other = space.model(table)
        visits, ahead = targets.tour(*lax.stop_gradient((space.mdp, other)), self.goal.pair)
        visits, ahead = lax.stop_gradient((visits, ahead))
        rerouted = (other.transitions - lax.stop_gradient(other.transitions)) @ ahead  # 0, but it has a derivative
        lead = (visits * (targets.advantages(space.mdp, other) + rerouted)).sum()
        values = jnp.concatenate([targets.bias - targets.bias.mean() + ahead, space.values])
        return lead, visits.ravel()[space.slots], values

    def shortfall(self, table: jax.Array) -> jax.Array:
        """The goal's constraint."""
        return -jnp.ones(()) if self.goal is None else (self.goal.level - self.lead(table)[0]) / self.goal.unit

    @jax.jit
    def evaluate(self, point: jax.Array) -> tuple[jax.Array, jax.Array]:
        space, layout = self.space, self.space.layout
        table, latent, parts = layout.unpack(point)
        rows = Rows(
            signs=jnp.where(space.free & layout.laws, -table, -1.0),
            sums=space.change(table) @ layout.groups.T,
            above=self.differences(table) - parts,
            parts=-parts,
            balls=parts.sum(-1) - space.radii / 2,
            own=self.conditions(table, latent),
            goal=self.shortfall(table),
        )
        return layout.pack(rows), space.divergences(table)

    def linearise(self, point: jax.Array) -> Linear:
        space, layout = self.space, self.space.layout
        table, latent, _ = layout.unpack(point)
        inverse = jnp.where(space.free & layout.laws, 1 / table, 1.0)
        slopes = space.change(table) * inverse
        curvatures = jnp.where(layout.laws, space.base * inverse**2, 1.0)
        steer = jnp.zeros_like(table)
        if self.goal is not None:
            _, visits, values = self.lead(table)
            steer = space.free * visits[:, None] * values / -self.goal.unit

        def conditions(read: jax.Array) -> jax.Array:
            columns = read[: read.size - latent.size].reshape(layout.slots, -1)
            whole = jnp.concatenate([table[:, : layout.first_read], columns], -1)
            return self.conditions(whole, read[read.size - latent.size :])

        read = layout.read(table, latent)
        jacobian = (jax.jacfwd if read.size <= layout.at_most_zero + layout.zero else jax.jacrev)(conditions)(read)

        def constraints(step: jax.Array) -> jax.Array:
            change, shift, parts = layout.unpack(step)
            change = space.free * change
            moved = parts if space.differences is None else space.differences @ change[:, : layout.states]
            own, goal = jacobian @ layout.read(change, shift), (steer * change).sum()
            rows = Rows(
                -change * layout.laws, change @ layout.groups.T, moved - parts, -parts, parts.sum(-1), own, goal
            )
            return layout.pack(rows)

        def factor(
            rates: jax.Array, multipliers: jax.Array, stiffness: jax.Array, damping: jax.Array, anchor: jax.Array
        ) -> Any:
            springs = layout.rows(stiffness)
            coupling = jacobian.T @ (springs.own[:, None] * jacobian)
            if space.structure.convex:
                coupling += jax.hessian(lambda read: layout.rows(multipliers).own @ conditions(read))(read)
            # A Gaussian mean has no barrier, so it borrows the stiffness of its idle sign constraint.
            diagonal = (
                rates[:, None] * (curvatures + damping * jnp.maximum(curvatures, inverse)) + springs.signs + anchor
            )
            drag = damping * (rates.max() + springs.signs.min()) + anchor
            return factorise(layout, System(space.free, diagonal, drag, springs, coupling, space.differences, slopes))

        return Linear(constraints, lambda step: (slopes * layout.unpack(step).table).sum(-1), factor)
