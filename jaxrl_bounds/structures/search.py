"""The searches for confusing models: one for each pair and branch, and the rates that they share."""

from typing import TYPE_CHECKING, Any, NamedTuple

import jax
import jax.numpy as jnp

from jaxrl_bounds.mdp import MDP
from jaxrl_bounds.numerics.interior import BLOCKS, Shared, Task
from jaxrl_bounds.structures.phases import Limits, Outcome, Phases
from jaxrl_bounds.structures.program import Goal, Program, Space
from jaxrl_bounds.structures.targets import Targets

if TYPE_CHECKING:
    from jaxrl_bounds.structures.base import Structure


class Searches(NamedTuple):
    """A block for every slot and every branch of a structure."""

    space: Space
    targets: Targets
    pairs: jax.Array
    latents: Any

    @classmethod
    def of(cls, structure: "Structure", mdp: MDP, latent: Any, targets: Targets) -> "Searches":
        """For a model inside the structure, with the latent values that show it."""
        pairs = jnp.repeat(targets.slots, structure.branches)
        branches = jnp.tile(jnp.arange(structure.branches), targets.slots.size)
        fixed = ~targets.free | ~jnp.isnan(structure.known(mdp).rewards) | (mdp.reward_model == "known")

        def start(pair: jax.Array, index: jax.Array) -> Any:
            return structure.branch(mdp, latent, pair // mdp.actions, pair % mdp.actions, index, fixed)

        space = Space.of(structure, mdp, latent, targets.slots, targets.free)
        return cls(space, targets, pairs, jax.vmap(start)(pairs, branches))

    @property
    def certifiable(self) -> jax.Array | bool:
        """Whether the searches are convex, so that their duals bound them."""
        if not self.space.structure.convex or self.space.layout.latent:
            return False
        return True if self.targets.tours is None else ~self.targets.tours.needed

    def each(self, function: Any, *arguments: Any) -> Any:
        """Call `function(program, *arguments)` for every block. The goal is a lead of 0."""

        def one(pair: jax.Array, latent: Any, *own: Any) -> Any:
            goal = Goal(self.targets, pair, jnp.zeros(()), self.targets.tour_gaps.ravel()[pair])
            return function(Program(self.space, latent, goal), *own)

        return jax.vmap(one, axis_name=BLOCKS)(self.pairs, self.latents, *arguments)

    def on_slots(self, table: jax.Array) -> jax.Array:
        """The slots' entries of an array whose last axes are (S, A)."""
        return table.reshape(*table.shape[:-2], self.targets.gaps.size)[..., self.targets.slots]

    def on_pairs(self, vector: jax.Array) -> jax.Array:
        """The reverse, with 0 where a pair is not free."""
        return jnp.where(self.targets.free, vector[self.space.place].reshape(self.targets.free.shape), 0.0)

    def task(self, program: Program, rates: jax.Array, sunk: jax.Array) -> tuple[Task, Shared]:
        """The joint problem, and where its shared variables start, given typical rates."""
        assert program.goal is not None
        targets, free = self.targets, self.on_slots(self.targets.free)
        typical, tour_gaps = self.on_slots(rates), self.on_slots(targets.tour_gaps)
        own = rates.ravel()[program.goal.pair]
        gaps = jnp.where(free, self.on_slots(targets.gaps), tour_gaps)
        balance = self.on_slots(targets.balance(self.space.mdp))
        sizes = typical * tour_gaps
        sizes = jnp.where(free, sizes, 1e-3 * jnp.where(free, sizes, sizes.max()).min())
        size = own * program.goal.unit / self.space.structure.branches
        task = Task(jnp.bool_(True), jnp.bool_(False), gaps, balance, self.on_slots(sunk), sizes, size, own)
        return task, Shared(sizes / tour_gaps, tour_gaps, jnp.zeros(len(balance)))

    def run(
        self,
        tolerance: jax.Array | float,
        max_steps: jax.Array | int,
        rates: jax.Array | None = None,
        sunk: jax.Array | None = None,
        earlier: Outcome | None = None,
    ) -> Outcome:
        """Find the best rates or, given `rates`, the cheapest models.

        With `sunk` rates, find what to add to them, and no certificate. An `earlier` outcome that is marked as
        `solved` gives a warm start.
        """
        limits = Limits(tolerance, max_steps, self.certifiable, self.certifiable is not False and sunk is None)
        typical = self.targets.typical_rates(self.space.mdp)
        sunk = 0 * typical if sunk is None else sunk

        def block(program: Program, earlier: Outcome | None) -> Outcome:
            task, shared = self.task(program, typical, sunk)
            given = None if rates is None else self.on_slots(rates)
            return Phases(program, task, shared, given, self.on_slots(self.targets.free), limits).run(earlier)

        return self.each(block, earlier)
