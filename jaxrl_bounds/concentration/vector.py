"""The self-normalised bound for a vector of sums, as in least squares on features of the pairs."""

from typing import Any, ClassVar, Self

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from jaxrl_bounds.concentration.base import Threshold
from jaxrl_bounds.concentration.statistics import noise_proxy, noise_sums
from jaxrl_bounds.concentration.steps import Steps
from jaxrl_bounds.mdp import MDP, Counts
from jaxrl_bounds.numerics import elementary
from jaxrl_bounds.numerics.indexing import entry
from jaxrl_bounds.numerics.status import InputError

MAX_FEATURES = 256
_WIDEST_SCALE = 1e8  # of a squared feature over the ridge. Past it, updates of the inverse lose too many digits


def _inverted(matrix: jax.Array) -> tuple[jax.Array, jax.Array]:
    """The inverse and log determinant of a positive definite matrix, by sweeps. LAPACK would not compile whole."""

    def sweep(index: jax.Array, carry: tuple[jax.Array, jax.Array]) -> tuple[jax.Array, jax.Array]:
        row, here = entry(carry[0], index), jnp.arange(len(matrix)) == index
        pivot, edge = entry(row, index), jnp.where(here, -1.0, row)
        rest = jnp.where(here[:, None] | here, 0.0, carry[0])
        return rest - edge[:, None] * edge / pivot, carry[1] + jnp.log(pivot)

    swept, log_determinant = lax.fori_loop(0, len(matrix), sweep, (matrix, jnp.float64(0)))
    return -swept, log_determinant


class SelfNormalised(Threshold):
    """The time-uniform self-normalised bound on the rewards' noise, as a vector.

    With V = ridge I + the sum of x x^T, and Z = the sum of noise times x, the statistic Z^T V^-1 Z / (2 R^2) stays
    below log(1 / delta) + log det(V / ridge) / 2. R is half the range, or the Gaussian deviation.

    Args:
        ridge: the regulariser.
        features: (S, A, d), each pair's x, for which a step takes O(d^2). By default each pair has an axis of its own.

    Reference: Abbasi-Yadkori, Pal and Szepesvari (2011), Theorem 1.
    """

    reward_models: ClassVar[tuple[str, ...]] = ("bernoulli", "gaussian", "finite")

    ridge: float = 1.0
    features: Any = None

    @property
    def proved(self) -> bool:
        return True

    @property
    def conditions(self) -> str:
        return "the vector of sums of sub-Gaussian reward noise; at all times, under any learner"

    def at(self, delta: float) -> Self:
        return self if self.features is None else self.replace(features=np.asarray(self.features))

    def check_problem(self, mdp: MDP, horizon: int) -> None:
        super().check_problem(mdp, horizon)
        if not self.ridge > 0:
            raise InputError(f"{self.title}: the ridge must be positive, not {self.ridge}")
        if self.features is None:
            return
        if (shape := np.shape(self.features))[:-1] != mdp.mask.shape or not 1 <= shape[-1] <= MAX_FEATURES:
            raise InputError(
                f"features must be ({mdp.states}, {mdp.actions}, d) for d up to {MAX_FEATURES}, not {shape}"
            )
        if np.square(self.features, dtype=float).sum(-1).max() > _WIDEST_SCALE * self.ridge:
            raise InputError(
                f"the squared norm of a pair's features is over {_WIDEST_SCALE:g} times the ridge: "
                "rescale the features, or raise the ridge"
            )

    def _own_axis(self, mdp: MDP, visits: jax.Array, sums: jax.Array) -> tuple[jax.Array, jax.Array]:
        return sums**2 / (2 * noise_proxy(mdp) * (self.ridge + visits)), elementary.log1p(visits / self.ridge) / 2

    def _scaled_features(self) -> jax.Array:
        """A row for each pair, in units that make the ridge 1."""
        return self.features.reshape(-1, self.features.shape[-1]).astype(jnp.float64) / jnp.sqrt(1.0 * self.ridge)

    def _regression(self, mdp: MDP, counts: Counts) -> tuple[jax.Array, jax.Array, jax.Array]:
        """V^-1, log det V, and Z."""
        features = self._scaled_features()
        gram = jnp.eye(features.shape[-1]) + (features.T * counts.visits.ravel()) @ features
        return *_inverted(gram), noise_sums(mdp, counts).ravel() @ features

    def measure(self, mdp: MDP, counts: Counts) -> tuple[jax.Array, jax.Array]:
        if self.features is None:
            statistics, allowances = self._own_axis(mdp, 1.0 * counts.visits, noise_sums(mdp, counts))
            return statistics.sum(), allowances.sum()
        inverse, log_determinant, sums = self._regression(mdp, counts)
        return sums @ inverse @ sums / (2 * noise_proxy(mdp)), log_determinant / 2

    def changes(self, steps: Steps) -> jax.Array:
        return steps.change(lambda visits, sums: jnp.subtract(*self._own_axis(steps.mdp, visits, sums)))

    def peak(self, steps: Steps) -> jax.Array:
        if self.features is None:
            return super().peak(steps)
        features, noise, proxy = self._scaled_features(), steps.noise, noise_proxy(steps.mdp)

        def advance(state: tuple[jax.Array, ...], step: jax.Array) -> tuple[tuple[jax.Array, ...], jax.Array]:
            inverse, log_determinant, sums = state
            feature = entry(features, entry(steps.pairs, step))
            gain = (inverse * feature).sum(-1)
            leverage = (gain * feature).sum()
            inverse -= gain[:, None] * (gain / (1 + leverage))
            log_determinant, sums = log_determinant + elementary.log1p(leverage), sums + entry(noise, step) * feature
            excess = ((inverse * sums).sum(-1) * sums).sum() / (2 * proxy) - log_determinant / 2
            return (inverse, log_determinant, sums), excess

        return steps.greatest(advance, self._regression(steps.mdp, steps.counts))
