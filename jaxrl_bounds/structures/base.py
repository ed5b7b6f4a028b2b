"""A structure is a set of models. It states its constraints, and inherits the rest."""

from collections.abc import Iterator
from typing import Any, ClassVar

import jax
import jax.numpy as jnp
from jax import lax
from jax.typing import ArrayLike

from jaxrl_bounds.mdp import MDP
from jaxrl_bounds.mdp.rewards import reward_scale
from jaxrl_bounds.numerics.trees import Node
from jaxrl_bounds.structures.constraints import Constraints, Differences, Known, Radii
from jaxrl_bounds.structures.latent import fit_latent


def reward_unit(mdp: MDP) -> jax.Array:
    """Divide conditions on rewards by this, to put them on a scale of about 1."""
    scale = lax.stop_gradient(reward_scale(mdp))
    return jnp.where(scale > 0, scale, 1.0)


class Structure(Node):
    """What a learner knows about its model. Subclass it, and define `constraints`.

    Numeric fields are traced and differentiable. Every method here is written for one model, and must not
    depend on the values of unavailable pairs.
    """

    requirements: ClassVar[str] = "a field has a value that makes no sense"  # what `valid` checks

    @property
    def convex(self) -> bool:
        """Whether each branch is a convex set, and the branches hold the cheapest confusing model.

        Only then is the upper certificate computed. It must not depend on the values of numeric fields.
        """
        return False

    @property
    def branches(self) -> int:
        """How many searches each pair gets."""
        return 1

    @property
    def couples_pairs(self) -> bool:
        """Whether it says more than which entries are known."""
        return (
            type(self).constraints is not Structure.constraints or type(self).differences is not Structure.differences
        )

    def constraints(self, mdp: MDP, latent: Any) -> Constraints:
        """Smooth conditions that a model meets, for some latent values, exactly if it is in the set."""
        return Constraints()

    def differences(self, mdp: MDP) -> Differences | None:
        """Bounds in the L1 norm on differences between rows. They may depend on the model's mask alone."""
        return None

    def known(self, mdp: MDP) -> Known:
        """Entries that all models in the set share."""
        return Known()

    def radii(self, mdp: MDP) -> Radii:
        """What the simplified bound may assume."""
        return Radii()

    def latent(self, mdp: MDP) -> Any:
        """A guess at the model's latent values: a pytree, whose floats are searched over and whose integers are not."""
        return ()

    def branch(
        self, mdp: MDP, latent: Any, state: jax.Array, action: jax.Array, index: jax.Array, fixed: jax.Array
    ) -> Any:
        """The latent values with which one of a pair's searches starts, given the model's own.

        The rewards of the `fixed` pairs cannot change. The branch must hold a model that keeps them.
        """
        return latent

    def check(self, mdp: MDP) -> None:
        """Raise an `InputError` if the fields do not fit the model. Only shapes can be read here."""

    def valid(self) -> jax.Array | bool:
        """Whether the values of the fields make sense."""
        return True

    def pruned(self, mask: Any) -> "Structure":
        """The same set for models with this mask (or masks), with fewer constraints if known values allow."""
        return self

    def misfit(self, mdp: MDP) -> float:
        """`violation`, for `explain`, whose model leaves its absent states no action."""
        return float(jnp.linalg.norm(self.excess(mdp, self.fit(mdp))))

    def explain(self, mdp: MDP) -> str:
        """Why a concrete model is outside the set."""
        return f"it breaks the constraints of {type(self).__name__} by {self.misfit(mdp):.6g}"

    def members(self) -> Iterator["Structure"]:
        """The structures that this one is the intersection of."""
        yield self

    def fit(self, mdp: MDP) -> Any:
        """The latent values, near the guess, with which a model comes closest to meeting the constraints."""
        frozen, model = lax.stop_gradient((self, mdp))
        return fit_latent(lambda latent: frozen.constraints(model, latent).excess(), frozen.latent(model))

    def excess(self, mdp: MDP, latent: Any) -> jax.Array:
        """By how much a model breaks each condition of every kind."""
        known, differences = self.known(mdp), self.differences(mdp)

        def error(given: Any, actual: jax.Array, available: jax.Array) -> jax.Array:
            return jnp.where(available & ~jnp.isnan(given), actual - jnp.nan_to_num(given), 0.0).ravel()

        parts = [
            self.constraints(mdp, latent).excess(),
            error(known.transitions, mdp.transitions, mdp.mask[..., None]),
            error(known.rewards, mdp.rewards, mdp.mask) / reward_unit(mdp),
        ]
        if differences is not None:
            parts.append(jnp.maximum(differences.excess(mdp.transitions), 0))
        return jnp.concatenate(parts)

    def violation(self, mdp: MDP) -> Any:
        """The Euclidean norm of the excesses: 0 inside the set, and differentiable. Up to 1e-9 counts as inside."""
        from jaxrl_bounds.structures import operations  # which need this class

        return operations.violation(self, mdp)

    def project(self, mdp: MDP, weights: ArrayLike = 1.0, *, throw: bool = True) -> MDP:
        """The model in the set with the least sum over pairs of weight times KL(mdp || that model).

        With an empirical model and its visits, this is the most likely model in the set.
        """
        from jaxrl_bounds.structures import operations

        return operations.project(self, mdp, weights, throw)

    def cheapest_confusing(self, mdp: MDP, rates: ArrayLike, *, throw: bool = True) -> Any:
        """For each pair, the confusing model in the set with the least sum of rate times KL that makes it pay."""
        from jaxrl_bounds.structures import operations

        return operations.cheapest_confusing(self, mdp, rates, throw)

    def __and__(self, other: "Structure") -> "Structure":
        from jaxrl_bounds.structures.intersection import Intersection

        return Intersection((*self.members(), *other.members()))


class Unstructured(Structure):
    """Every model."""

    @property
    def convex(self) -> bool:
        return True
