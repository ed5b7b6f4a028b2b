"""What `lower_bound` returns."""

from flax import struct
from jaxtyping import Array, Bool, Float, Int

from jaxrl_bounds.mdp import MDP

TIGHT = 1e-3  # the widest bracket, relative to K, that counts as closed


class Bound(struct.PyTreeNode):
    """K, with lower <= K <= upper, and two cruder upper bounds on K that are not regret floors."""

    value: Float[Array, "*batch"]  # K if `tight`; otherwise a lower bound on it
    rates: Float[Array, "*batch S A"]  # visits over log T that a pair needs; 0 for those that are played for ever
    lower: Float[Array, "*batch"]
    upper: Float[Array, "*batch"]
    tight: Bool[Array, "*batch"]  # whether the certificates meet, to 1e-3 of K
    simplified: Float[Array, "*batch"]  # K_un, or K_lip
    closed_form: Float[Array, "*batch"]  # 2 (H + 1)^2 S A / least gap, or the covering bound
    gaps: Float[Array, "*batch S A"]  # as in `solve`
    status: Int[Array, "*batch"]
    # With a structure: a model for each pair and branch, and its weight in K. Those with a positive weight bind.
    confusing: MDP | None = None
    weights: Float[Array, "*batch models"] | None = None
