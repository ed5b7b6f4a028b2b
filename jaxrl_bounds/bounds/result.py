"""What `lower_bound` returns, and what it asks of its methods."""

import jax
from flax import struct
from jaxtyping import Array, Bool, Float, Int

from jaxrl_bounds.bounds.confusing import ConfusingModels
from jaxrl_bounds.mdp import MDP
from jaxrl_bounds.numerics.precision import float64_call
from jaxrl_bounds.numerics.status import failed, first_failure, void_on_failure

TIGHT = 1e-3  # the widest bracket, relative to K, that counts as closed


class Limits(struct.PyTreeNode):
    """The user's tolerance and caps. Each method has its own default for None."""

    tolerance: float | jax.Array | None
    planning: int | jax.Array
    solving: int | jax.Array | None


class Bound(struct.PyTreeNode):
    """K, with lower <= K <= upper, and two cruder upper bounds on K that are not regret floors."""

    value: Float[Array, "*batch"]  # K if `tight`; otherwise a lower bound on it
    rates: Float[Array, "*batch S A"]  # visits over log T that a pair needs; 0 for those that are played for ever
    lower: Float[Array, "*batch"]
    upper: Float[Array, "*batch"]
    tight: Bool[Array, "*batch"]  # whether the certificates meet, to 1e-3 of K
    converged: Bool[Array, "*batch"]  # whether the search ended because it found no cheaper confusing model
    simplified: Float[Array, "*batch"]  # K_un, or K_lip
    closed_form: Float[Array, "*batch"]  # 2 (H + 1)^2 S A / least gap, or the covering bound
    gaps: Float[Array, "*batch S A"]  # as in `solve`
    status: Int[Array, "*batch"]
    # Confusing models, of which `confusing.instance(i)` is one, and each one's share of `value`.
    confusing: MDP | ConfusingModels | None = None
    weights: Float[Array, "*batch models"] | None = None


class Outcome(struct.PyTreeNode):
    """A bound, and apart from its status, one that leaves its certificates standing."""

    bound: Bound
    status: jax.Array
    shortfall: jax.Array

    @float64_call
    @jax.jit
    def reported(self) -> Bound:
        """The bound with both."""
        bound, status = self.bound, first_failure(self.status, self.shortfall)
        value, rates = void_on_failure(status, (bound.value, bound.rates))
        tight, converged = (flags & ~failed(status) for flags in (bound.tight, bound.converged))
        return bound.replace(value=value, rates=rates, tight=tight, converged=converged, status=status)
