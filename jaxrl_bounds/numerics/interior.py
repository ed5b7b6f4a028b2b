"""A primal-dual interior-point method for many small programs that share their objective's rates.

Alone, block k finds F_k(rates) = min { rates . costs(x) : constraints_k(x) <= 0 }. Together they solve

    min rates . gaps    subject to    F_k(rates) >= 1 for every k,   balance @ rates = 0,   rates >= 0

through its dual, max sum_k weight_k subject to sum_k weight_k costs(x_k) <= gaps + potentials @ balance.
In the variables (weight_k x_k, weight_k) that is one convex program if each block is convex. Its Newton system
takes one factorisation for each block and a small one for the rates. Other blocks get damped Gauss-Newton steps.

The code is written for one block, and runs under `vmap` with the axis name `BLOCKS`.

Reference: Mehrotra (1992) for the predictor and the corrector.
"""

from collections.abc import Callable
from typing import Any, NamedTuple, Protocol, TypeVar

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.scipy.linalg import lu_factor, lu_solve
from jaxtyping import Array, Bool, Float, Int

BLOCKS = "blocks"
_HALVINGS = 12
# These are relative to a block's typical rate. They keep its system regular, and do not move the solution.
_LEAST_GIVE = 1e-9
_LEAST_CURVATURE = 1e-8

T = TypeVar("T")
Map = Callable[[jax.Array], jax.Array]


class Linear(NamedTuple):
    """A block near a point."""

    constraints: Map  # the Jacobian of the constraints
    costs: Map  # and of the costs
    # factor(rates, multipliers, stiffness, damping, anchor) gives the inverse of H as a function, and C H^-1 C' for
    # the costs' Jacobian C. H = (1 + damping) Hessian + anchor + J' diag(stiffness) J, without the last constraint.
    factor: Callable[..., tuple[Map, jax.Array]]


class Block(Protocol):
    """One program. Its last constraint may involve every variable."""

    @property
    def equalities(self) -> Bool[np.ndarray, " m"]:
        """Which constraints must be 0."""

    @property
    def domain(self) -> Bool[np.ndarray, " m"]:
        """Which constraints the costs need, so that they never give way."""

    def evaluate(self, point: jax.Array) -> tuple[jax.Array, jax.Array]:
        """The constraints and the costs."""

    def linearise(self, point: jax.Array) -> Linear:
        """Their derivatives."""


class Shared(NamedTuple):
    """The variables that all blocks share."""

    rates: Float[Array, " P"]
    spare: Float[Array, " P"]  # the part of each gap that no block uses
    potentials: Float[Array, " C"]


class Iterate(NamedTuple):
    """Where the method stands."""

    point: Float[Array, " n"]
    slacks: Float[Array, " m"]
    multipliers: Float[Array, " m"]
    weight: Float[Array, ""]
    surplus: Float[Array, ""]  # F_k - 1
    damping: Float[Array, ""]
    shared: Shared


class Task(NamedTuple):
    """What to solve. The flags may be traced, so that one compiled loop serves every use."""

    joint: Bool[Array, ""]  # otherwise the rates and weights are fixed, and each block takes its own steps
    probing: Bool[Array, ""]  # minimise the square of the last constraint, with rates that fade away
    gaps: Float[Array, " P"]
    balance: Float[Array, "C P"]
    sunk: Float[Array, " P"]  # rates that are already paid for
    pair_sizes: Float[Array, " P"]  # the typical rate times gap
    size: Float[Array, ""]  # this block's typical weight
    curvature: Float[Array, ""]  # the typical rate in this block


class Progress(NamedTuple):
    """An iterate, with what is known of its quality. Errors are in the units of rates . costs."""

    iterate: Iterate
    values: Float[Array, " m"]
    costs: Float[Array, " P"]
    error: Float[Array, ""]  # how far from optimal, to first order; for all blocks together if they are joint
    imbalance: Float[Array, ""]  # the size of the Lagrangian's gradient before the last step
    lag: Float[Array, ""]  # the part of the error that is not complementarity, over the part that is
    running: Bool[Array, ""]
    steps: Int[Array, ""]


class _Direction(NamedTuple):
    """A Newton step. Those of the weight and the slacks are for weight x slack, over the weight."""

    point: jax.Array
    slacks: jax.Array
    multipliers: jax.Array
    growth: jax.Array
    surplus: jax.Array
    shared: Shared
    bend: jax.Array  # the linear change of the constraints


def barrier_weight(constraints: int) -> float:
    """Slack times multiplier at the start."""
    return min(0.1, 60 / constraints)


def per_block(tree: T) -> T:
    """The same values, held once for each block. Loops whose state starts so are traced far faster under `vmap`."""
    always = lax.axis_index(BLOCKS) >= 0
    return jax.tree.map(lambda x: lax.select(always, x, x), tree)


def _total(running: jax.Array, value: jax.Array) -> jax.Array:
    return lax.psum(jnp.where(running, value, 0.0), BLOCKS)


def _longest(*pairs: tuple[jax.Array, jax.Array]) -> jax.Array:
    """The step at which the first of these positive values reaches 0."""
    return 1 / jnp.stack([(-change / value).max(initial=1e-9) for value, change in pairs]).max()


class _Step:
    """One iteration: the residuals and factorisations at an iterate, and the directions that they give."""

    def __init__(self, block: Block, task: Task, now: Progress) -> None:
        self.block, self.task, self.now, self.at = block, task, now, now.iterate
        at, values, joint = now.iterate, now.values, task.joint
        self.last = jnp.arange(values.size) == values.size - 1
        soft = self.last & task.probing
        self.bounded = ~block.equalities & ~soft
        self.unit = barrier_weight(values.size)
        self.gap = jnp.where(self.bounded, at.slacks * at.multipliers, 0.0).sum()
        level = self.gap / (self.unit * self.bounded.sum())
        self.rates = (at.shared.rates + task.sunk) * jnp.where(task.probing, level * jnp.minimum(level, 1), 1.0)
        self.residuals = values + jnp.where(self.bounded, at.slacks, jnp.where(soft, -at.multipliers, 0.0))

        # An equality gives way a little, and so does a very tight inequality: that keeps the system regular.
        give = jnp.where(self.bounded, at.slacks / at.multipliers, 1e-3 * jnp.minimum(level, 1) / task.curvature)
        self.give = jnp.where(soft, 1.0, give + ~block.domain * _LEAST_GIVE / task.curvature)
        self.stiffness = jnp.where(self.last, 0.0, 1 / self.give)

        self.linear = linear = block.linearise(at.point)
        self.pull_back = lambda y: jax.linear_transpose(linear.constraints, at.point)(y)[0]
        self.spread = lambda rates: jax.linear_transpose(linear.costs, at.point)(rates)[0]
        anchor = _LEAST_CURVATURE * task.curvature
        self.solve, gram = linear.factor(self.rates, at.multipliers, self.stiffness, at.damping, anchor)

        # The weight and the last multiplier border the block's system.
        pulled = jax.vmap(self.pull_back)(jnp.stack([joint * self.stiffness * values, 1.0 * self.last, at.multipliers]))
        border, self.gradient = pulled[:2], pulled[2] + self.spread(self.rates)
        self.border = jax.vmap(self.solve)(border)
        (first, mixed), (_, second) = border @ self.border.T
        first = jnp.where(joint, (self.stiffness * values) @ values + at.surplus - first, 1.0)
        mixed, second = joint * values[-1] - mixed, -self.give[-1] - second
        self.corner = jnp.array([[second, -mixed], [-mixed, first]]) / (first * second - mixed**2)
        self.reach = jnp.stack([joint * now.costs, 0 * now.costs]) - jax.vmap(linear.costs)(self.border)

        own = at.weight * (gram + self.reach.T @ self.corner @ self.reach)
        self.sound = now.running & jnp.isfinite(own).all()
        rates, spare, potentials = at.shared
        system = _total(self.sound & joint, own) + jnp.diag(spare / rates)
        self.scaling = jnp.diag(system) ** -0.5
        balance = task.balance * self.scaling
        norms = (balance**2).sum(-1)
        system = system * self.scaling * self.scaling[:, None]
        self.system = lu_factor(jnp.block([[system, balance.T], [balance, -jnp.diag(1e-13 * norms + (norms == 0))]]))
        self.overuse = _total(self.sound, at.weight * now.costs) + spare - task.gaps - potentials @ task.balance
        self.excess = self.rates @ now.costs + at.multipliers @ values - 1 - at.surplus

    def direction(self, level: jax.Array, last: _Direction) -> _Direction:
        """Aim at this point of the central path, allowing for the products of an earlier direction."""
        task, at, values = self.task, self.at, self.now.values
        rates, spare, _ = at.shared
        aim = level * jnp.where(task.joint, task.size / at.weight, 1.0)
        centring = self.unit * aim - at.slacks * at.multipliers - last.slacks * last.multipliers
        wanted = self.residuals + jnp.where(self.bounded, centring / at.multipliers, 0.0)
        for_surplus = aim - at.surplus - last.growth * last.surplus
        for_spare = lax.pmax(level * task.pair_sizes - last.shared.rates * last.shared.spare, BLOCKS) / rates - spare

        force = -self.gradient - self.pull_back(self.stiffness * wanted)
        on_weight = task.joint * (for_surplus - self.excess - values @ (self.stiffness * wanted))
        sides = jnp.stack([on_weight, -wanted[-1]]) - self.border @ force
        free = self.solve(force)
        usage = _total(self.sound, at.weight * (self.linear.costs(free) + sides @ self.corner @ self.reach))
        right = jnp.concatenate([(usage + self.overuse + for_spare) * self.scaling, -task.balance @ rates])
        change = jnp.where(task.joint, lu_solve(self.system, right), 0.0)
        d_rates, d_potentials = change[: rates.size] * self.scaling, change[rates.size :]

        growth, d_last = sides = self.corner @ (sides - self.reach @ d_rates)
        d_point = free - self.solve(self.spread(d_rates)) - sides @ self.border
        bend = self.linear.constraints(d_point)
        d_multipliers = jnp.where(self.last, d_last, self.stiffness * (bend + values * growth + wanted))
        return _Direction(
            d_point,
            jnp.where(self.bounded, (centring - at.slacks * d_multipliers) / at.multipliers, 0.0),
            d_multipliers,
            growth,
            task.joint * (for_surplus - at.surplus * growth),
            Shared(d_rates, task.joint * (for_spare - spare / rates * d_rates), d_potentials),
            bend,
        )

    def together(self, length: jax.Array) -> jax.Array:
        """Joint blocks take the shortest of their steps."""
        shortest = lax.pmin(jnp.where(self.sound & jnp.isfinite(length), length, 1e9), BLOCKS)
        return jnp.where(self.task.joint, shortest, length)

    def room(self, way: _Direction) -> tuple[jax.Array, jax.Array]:
        """The longest step that keeps everything positive: for the shared variables, and for this block."""
        at = self.at
        shared = _longest((at.shared.rates, way.shared.rates), (at.shared.spare, way.shared.spare))
        own = _longest(
            (at.slacks, way.slacks),
            (jnp.where(self.bounded, at.multipliers, jnp.inf), way.multipliers),
            (jnp.ones(()), way.growth),
            (at.surplus, way.surplus),
        )
        return shared, own

    def level(self, way: _Direction, length: jax.Array) -> jax.Array:
        """The mean of the complementary products after a step, in units of their typical sizes."""
        task, at = self.task, self.at
        products = (at.slacks + length * way.slacks) * (at.multipliers + length * way.multipliers)
        gap, count = jnp.where(self.bounded, products, 0.0).sum(), self.unit * self.bounded.sum()
        own = at.weight / task.size * (gap + (1 + length * way.growth) * (at.surplus + length * way.surplus))
        shared = (at.shared.rates + length * way.shared.rates) * (at.shared.spare + length * way.shared.spare)
        whole = _total(self.sound, own) + (shared / task.pair_sizes).sum()
        return jnp.where(task.joint, whole / (_total(self.sound, count + 1) + shared.size), gap / count)

    def moved(self, way: _Direction, length: jax.Array, shared_length: jax.Array) -> Iterate:
        at, grown = self.at, 1 + length * way.growth
        return Iterate(
            at.point + length / grown * way.point,
            jnp.where(self.bounded, (at.slacks + length * way.slacks) / grown, 1.0),
            at.multipliers + length * way.multipliers,
            at.weight * grown,
            at.surplus + length * way.surplus,
            at.damping,
            jax.tree.map(lambda value, change: value + shared_length * change, at.shared, way.shared),
        )


def _misfit(step: _Step, at: Iterate, values: jax.Array) -> jax.Array:
    """What the violated equations are worth, beyond the products of slack and multiplier."""
    unmet = jnp.abs(values - jnp.where(step.last & step.task.probing, at.multipliers, 0.0))
    return jnp.abs(at.multipliers) @ jnp.where(step.bounded & (values < 0), jnp.maximum(unmet - at.slacks, 0), unmet)


def _iterate(block: Block, task: Task, now: Progress) -> Progress:
    step, at = _Step(block, task, now), now.iterate
    zero = jnp.zeros(())
    still = jax.tree.map(jnp.zeros_like, at)
    none = _Direction(still.point, still.slacks, still.multipliers, zero, zero, still.shared, still.slacks)
    level = step.level(none, zero)

    def refine(index: jax.Array, carry: Any) -> Any:
        """First the predictor, which aims at the optimum and tells how far to aim the corrector."""
        last, length = carry[0], jnp.minimum(jnp.minimum(carry[1], step.together(carry[2])), 1)
        shrink = jnp.clip(step.level(last, length) / level, 0.1, 1) ** 3
        shrink = jnp.maximum(shrink, jnp.minimum(now.lag, 0.9))  # wait for the other errors
        last = jax.tree.map(lambda change: change * jnp.sqrt(length), last)
        way = step.direction(jnp.where(index == 0, 0.0, shrink * level), last)
        return way, *step.room(way)

    way, shared_room, room = lax.fori_loop(
        0, 2, refine, (per_block(none)._replace(shared=none.shared), zero, per_block(zero))
    )
    sound = step.sound & jnp.isfinite(way.point.sum() + way.multipliers.sum())
    length = jnp.minimum(0.99 * jnp.minimum(shared_room, step.together(room)), 1)
    allowed = step.gap + task.joint * at.surplus + _misfit(step, at, now.values)

    def attempt(carry: Any) -> Any:
        """Halve the step until the linear model of the constraints and the costs holds well enough."""
        length, tries, blamed = carry[0], carry[1], carry[2]
        common = lax.pmin(jnp.where(sound, length, 1.0), BLOCKS)
        new = step.moved(way, length, common)
        values, costs = block.evaluate(new.point)
        stride = length * at.weight / new.weight
        bent = jnp.abs(values - now.values - stride * way.bend)
        error = jnp.maximum(jnp.abs(at.multipliers), jnp.abs(new.multipliers)) @ bent
        curved = ~(error * new.weight / at.weight <= allowed) | ~(bent <= 0.2 * (1 + jnp.abs(now.values))).all()
        bad = sound & curved
        shorter = step.together(jnp.where(bad, length / 2, length))
        return shorter, tries + 1, blamed | curved, lax.pmax(bad, BLOCKS), length, new, values, costs

    first = length, 0, per_block(jnp.bool_(False)), jnp.bool_(True), length, at, now.values, now.costs
    _, _, blamed, _, length, new, values, costs = lax.while_loop(lambda c: c[3] & (c[1] < _HALVINGS), attempt, first)
    new = new._replace(damping=jnp.clip(at.damping * jnp.where(blamed, 5.0, 0.4), 1e-8, 1e6))
    sound &= jnp.isfinite(values.sum() + costs.sum())

    gap = jnp.where(step.bounded, new.slacks * new.multipliers, 0.0).sum()
    drift = jnp.abs(step.gradient @ way.point)
    error = gap + _misfit(step, new, values) + drift
    rates, spare, potentials = new.shared
    overuse = _total(sound, new.weight * costs) + spare - task.gaps - potentials @ task.balance
    excess = jnp.abs((rates + task.sunk) @ costs + new.multipliers @ values - 1 - new.surplus)
    whole = _total(sound, new.weight * (error + new.surplus + excess)) + rates @ (spare + jnp.abs(overuse))
    whole_gap = _total(sound, new.weight * (gap + new.surplus)) + rates @ spare
    lag = jnp.where(task.probing, 0, jnp.where(task.joint, whole / whole_gap, error / gap) - 1)
    # Near the optimum, a step that makes things far worse is rounding: stop before it.
    sound &= ~(task.joint & (now.error < 1e-3 * rates @ task.gaps) & ~(whole < 100 * now.error))
    error, imbalance = jnp.where(task.joint, whole, error), jnp.abs(step.gradient).sum()
    after = Progress(new, values, costs, error, imbalance, lag, sound, now.steps)
    kept = jax.tree.map(lambda fresh, old: jnp.where(sound, fresh, old), after, now)
    shared = jax.tree.map(lambda fresh, old: jnp.where(lax.pmax(sound, BLOCKS), fresh, old), new.shared, at.shared)
    shared = lax.pmax(shared, BLOCKS)
    return kept._replace(iterate=kept.iterate._replace(shared=shared), running=sound, steps=now.steps + 1)


def follow_path(
    block: Block, task: Task, start: Progress, finished: Callable[[Progress], jax.Array], max_steps: jax.Array | int
) -> Progress:
    """Iterate until every block has `finished` or broken down. Those still `running` at the end hit the cap."""

    def advance(now: Progress) -> Progress:
        now = _iterate(block, task, now)
        done = finished(now) | ~now.running
        return now._replace(running=now.running & ~jnp.where(task.joint, lax.pmin(done, BLOCKS), done))

    return lax.while_loop(lambda now: lax.pmax(now.running, BLOCKS) & (now.steps < max_steps), advance, start)
