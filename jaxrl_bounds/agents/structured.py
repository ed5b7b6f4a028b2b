"""Learners that can be told a structure."""

from typing import Any, Self

import jax
import jax.numpy as jnp

from jaxrl_bounds.agents.base import Learner
from jaxrl_bounds.bounds import Tracker
from jaxrl_bounds.mdp import MDP, Counts, Spec
from jaxrl_bounds.mdp.reach import moves_of, without_absent
from jaxrl_bounds.numerics.graphs import reachable
from jaxrl_bounds.numerics.indexing import one_hot
from jaxrl_bounds.numerics.status import InputError, Status, first_failure, flag
from jaxrl_bounds.structures import Structure, Unstructured, operations


class Structured(Learner):
    """A first field `structure`, with its checks."""

    structure: Structure | None = None

    def known_structure(self) -> Structure:
        """The structure, which is `Unstructured` if none was given."""
        if self.structure is not None and not isinstance(self.structure, Structure):
            name = type(self).__name__
            raise InputError(f"{name}'s first argument is a structure: give settings by name, as in {name}(margin=0.2)")
        return operations.as_arrays(self.structure or Unstructured())

    def check(self) -> None:
        super().check()
        operations.check_values(self.known_structure())

    def settings_status(self) -> jax.Array:
        invalid = ~jnp.asarray(self.known_structure().valid())
        return first_failure(super().settings_status(), flag(invalid, Status.INVALID_ARGUMENT))

    def for_shapes(self, shapes: MDP, mask: Any) -> Self:
        if self.structure is None:
            return self
        (structure := self.known_structure()).check(shapes)
        return self.replace(structure=structure.pruned(mask))

    def informed_estimate(self, spec: Spec, counts: Counts) -> MDP:
        """The empirical model with the structure's known entries, and with no action in the states that are absent.

        So are those that the known entries cut off from the present state, unless the structure couples the pairs.
        """
        structure, model = self.known_structure(), without_absent(counts.empirical_model(spec), spec.present)
        known = structure.known(model)
        if jnp.ndim(known.rewards):
            model = model.replace(rewards=jnp.where(jnp.isnan(known.rewards), model.rewards, known.rewards))
        if not jnp.ndim(known.transitions):
            return model
        unknown, given = jnp.isnan(known.transitions) & spec.present, jnp.nan_to_num(known.transitions)
        seen, rest = model.transitions * unknown, 1 - given.sum(-1, keepdims=True)
        rest = jnp.where(rest > 1e-12, rest, 0.0)
        seen = jnp.where(seen.any(-1, keepdims=True), seen, unknown)
        rows = given + rest * seen / jnp.maximum(seen.sum(-1, keepdims=True), 1e-300)
        # A row that the structure leaves no mass in the present states is wrong, and the data stand.
        model = model.replace(
            transitions=jnp.where((rows @ spec.present > 1 - 1e-9)[..., None], rows, model.transitions)
        )
        if structure.couples_pairs:
            return model
        moves = moves_of(model.transitions + unknown * rest, model.mask)
        return without_absent(model, reachable(moves, one_hot(counts.state, spec.states)))

    def new_tracker(self, spec: Spec, wanted: bool = True) -> Tracker | None:
        """Check that the structure fits, and start its exact program if there is one."""
        structure, estimate = self.known_structure(), Counts.zeros(spec).empirical_model(spec)
        structure.check(estimate)
        if self.structure is None or not wanted:
            return None
        return Tracker.start(structure, jax.tree.map(jnp.asarray, estimate))
