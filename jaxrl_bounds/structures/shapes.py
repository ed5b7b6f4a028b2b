"""Models with a shape along the states or along the actions: smooth, convex, concave, monotone or unimodal.

A line is the available pairs that share an action (along the states) or a state (along the actions), in their
order. For transitions, a shape other than smoothness is that of P(next state >= y), for every y.
"""

from typing import Any, Literal

import jax
import jax.numpy as jnp
import numpy as np
from flax import struct
from jax import lax

from jaxrl_bounds.mdp import MDP
from jaxrl_bounds.structures.base import Structure, reward_unit
from jaxrl_bounds.structures.constraints import Constraints, Differences
from jaxrl_bounds.structures.naming import Axis, Part, check_choice, check_shape, listed_pairs, rounded_up

Direction = Literal["increasing", "decreasing"]


class _Shape(Structure):
    along: Axis = struct.field(pytree_node=False, default="actions", kw_only=True)
    on: Part = struct.field(pytree_node=False, default="rewards", kw_only=True)

    @property
    def convex(self) -> bool:
        return True

    @property
    def _axis(self) -> int:
        return int(self.along == "actions")

    def check(self, mdp: MDP) -> None:
        check_choice(self, "along", Axis)
        check_choice(self, "on", Part)

    def _places(self, mdp: MDP) -> np.ndarray:
        """Each pair's position on its line."""
        return np.indices(mdp.mask.shape)[self._axis]

    def _neighbours(self, mdp: MDP) -> tuple[jax.Array, jax.Array]:
        """How many positions lie between each pair and the available ones before and after it; 0 if there is none."""
        axis, places = self._axis, self._places(mdp)
        size = places.shape[axis]
        before = lax.cummax(jnp.roll(jnp.where(mdp.mask & (places < size - 1), places, -1), 1, axis), axis)
        after = lax.cummin(jnp.roll(jnp.where(mdp.mask & (places > 0), places, size), -1, axis), axis, reverse=True)
        return (places - before) * (mdp.mask & (before >= 0)), (after - places) * (mdp.mask & (after < size))

    def _numbers(self, mdp: MDP, *shifts: Any) -> jax.Array:
        """For every pair, the numbers of those at these shifts along its line."""
        own, stride = jnp.arange(mdp.mask.size), 1 if self._axis else mdp.actions
        return jnp.stack([own + stride * jnp.ravel(shift) for shift in shifts], -1)

    def _rises(self, mdp: MDP) -> Differences:
        back = self._neighbours(mdp)[0].ravel()
        return Differences(self._numbers(mdp, -back, 0), (back > 0)[:, None] * jnp.array([-1.0, 1.0]), 0.0 * back)

    def _stencil(self, mdp: MDP, latent: Any) -> Differences:
        """The combinations that must not be positive."""
        raise NotImplementedError

    def _combined(self, mdp: MDP, stencil: Differences) -> jax.Array:
        """A row for each pair: the combination of the rewards, then of each tail, as far as `on` asks."""
        columns = [] if self.on == "transitions" else [mdp.rewards[..., None] / reward_unit(mdp)]
        if self.on != "rewards":
            columns.append(mdp.transitions @ np.tri(mdp.states)[:, 1:])
        values = stencil.of(jnp.concatenate(columns, -1).reshape(mdp.mask.size, -1))
        return jnp.where((stencil.weights != 0).any(-1, keepdims=True), values, -1.0)

    def constraints(self, mdp: MDP, latent: Any) -> Constraints:
        return Constraints(self._combined(mdp, self._stencil(mdp, latent)))

    def explain(self, mdp: MDP) -> str:
        stencil = self._stencil(mdp, self.latent(mdp))
        values = np.asarray(self._combined(mdp, stencil))
        row, column = np.unravel_index(values.argmax(), values.shape)
        rewards = column == 0 and self.on != "transitions"
        return (
            f"the {'rewards' if rewards else 'transitions'} of {listed_pairs(mdp, stencil.pairs[row])} are not "
            f"{self._adjective} along the {self.along}"
        )

    @property
    def _adjective(self) -> str:
        return type(self).__name__.lower()


class Monotone(_Shape):
    """Rewards, or the next state in law, never fall (or never rise) along a line."""

    direction: Direction = struct.field(pytree_node=False, default="increasing")

    def check(self, mdp: MDP) -> None:
        super().check(mdp)
        check_choice(self, "direction", Direction)

    def _stencil(self, mdp: MDP, latent: Any) -> Differences:
        rises = self._rises(mdp)
        return rises._replace(weights=rises.weights * (-1 if self.direction == "increasing" else 1))

    @property
    def _adjective(self) -> str:
        return self.direction


class Unimodal(_Shape):
    """Each line rises to a peak and then falls. With `on="both"`, rewards and transitions share the peak.

    A pair's two searches keep its line's peak, and move it to the pair if the fixed rewards allow. For rewards
    one of them is the best.

    Reference: Combes and Proutiere (2014).
    """

    @property
    def convex(self) -> bool:
        return self.on == "rewards"

    @property
    def branches(self) -> int:
        return 2

    def latent(self, mdp: MDP) -> jax.Array:
        """Each line's peak: the position that fits best."""
        rises = self._combined(mdp, stencil := self._rises(mdp)) * (stencil.weights != 0).any(-1, keepdims=True)
        up, down = ((jnp.maximum(sign * rises, 0) ** 2).sum(-1).reshape(mdp.mask.shape) for sign in (1, -1))
        later_rises = lax.cumsum(jnp.roll(up, -1, self._axis), self._axis, reverse=True)
        return jnp.argmin(jnp.where(mdp.mask, jnp.cumsum(down, self._axis) + later_rises, jnp.inf), self._axis)

    def branch(
        self, mdp: MDP, latent: Any, state: jax.Array, action: jax.Array, index: jax.Array, fixed: jax.Array
    ) -> jax.Array:
        line, place = (state, action) if self._axis else (action, state)
        rewards, held = (jnp.take(x, line, 1 - self._axis) for x in (mdp.rewards / reward_unit(mdp), fixed & mdp.mask))
        away = jnp.arange(rewards.size) - place
        farther = (away[:, None] * away >= 0) & (jnp.abs(away[:, None]) > jnp.abs(away))
        barred = (held[:, None] & held & farther & (rewards[:, None] > rewards + 1e-11)).any() & (
            self.on != "transitions"
        )
        return jnp.where((jnp.arange(latent.size) == line) & (index == 1) & ~barred, place, latent)

    def _stencil(self, mdp: MDP, latent: Any) -> Differences:
        rises, falling = self._rises(mdp), self._places(mdp) > jnp.expand_dims(latent, self._axis)
        return rises._replace(weights=rises.weights * jnp.where(falling, 1, -1).reshape(-1, 1))


class _Curved(_Shape):
    coordinates: Any = struct.field(default=None, kw_only=True)
    requirements = "coordinates must increase, and a bound must be at least 0"

    def check(self, mdp: MDP) -> None:
        super().check(mdp)
        if self.coordinates is not None:
            check_shape(self, "coordinates", (mdp.mask.shape[self._axis],))

    def valid(self) -> jax.Array | bool:
        return self.coordinates is None or (jnp.diff(self.coordinates) > 0).all() & jnp.isfinite(self.coordinates).all()

    def _sags(self, mdp: MDP) -> Differences:
        """How far each pair lies below its neighbours' chord. The radii are those of a second derivative of 1."""
        (back, on), places = self._neighbours(mdp), self._places(mdp)
        points = jnp.arange(places.max() + 1.0) if self.coordinates is None else jnp.asarray(self.coordinates)
        inner = (back > 0) & (on > 0)
        left, right = (jnp.where(inner, jnp.abs(points[places + to] - points[places]), 1.0) for to in (-back, on))
        weights = inner[..., None] * jnp.stack([right, -left - right, left], -1) / (left + right)[..., None]
        return Differences(self._numbers(mdp, -back, 0, on), weights.reshape(-1, 3), (left * right / 2).ravel())


class Concave(_Curved):
    """Each line is concave in the `coordinates`, which are 0, 1, 2 and so on by default."""

    def _stencil(self, mdp: MDP, latent: Any) -> Differences:
        return self._sags(mdp)


class Convex(_Curved):
    """Each line is convex in the `coordinates`, which are 0, 1, 2 and so on by default."""

    def _stencil(self, mdp: MDP, latent: Any) -> Differences:
        sags = self._sags(mdp)
        return sags._replace(weights=-sags.weights)


class Smooth(_Curved):
    """Second differences along each line are at most `bound`: in size for rewards, in the L1 norm for rows.

    With `coordinates`, they are divided differences, which estimate the second derivative.
    """

    bound: Any = 1.0

    def valid(self) -> jax.Array | bool:
        return super().valid() & (jnp.asarray(self.bound) >= 0).all()

    def check(self, mdp: MDP) -> None:
        super().check(mdp)
        check_shape(self, "bound", ())

    def _bounds(self, mdp: MDP) -> Differences:
        sags = self._sags(mdp)
        radii = jnp.minimum(self.bound, 1e100) * sags.radii
        return sags._replace(radii=jnp.where((sags.weights != 0).any(-1), radii, 1.0))

    def constraints(self, mdp: MDP, latent: Any) -> Constraints:
        return Constraints() if self.on == "transitions" else self._bounds(mdp).on_values(mdp.rewards, reward_unit(mdp))

    def differences(self, mdp: MDP) -> Differences | None:
        return None if self.on == "rewards" else self._bounds(mdp)

    def explain(self, mdp: MDP) -> str:
        sags = self._sags(mdp)
        needed = {part: np.asarray(size / sags.radii) for part, size in sags.sizes(mdp, self.on).items()}
        part = max(needed, key=lambda part: needed[part].max())
        return (
            f"the {part} of {listed_pairs(mdp, sags.pairs[needed[part].argmax()])} have a second difference past "
            f"{float(self.bound):.7g}. The least bound that fits is {rounded_up(needed[part].max())}"
        )
