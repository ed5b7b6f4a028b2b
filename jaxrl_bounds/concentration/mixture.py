"""The time-uniform mixture bound on the sum of visits times KL, which is the default threshold."""

import math
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from jaxrl_bounds.concentration.base import KLStatistic, Threshold
from jaxrl_bounds.concentration.statistics import (
    categorical_rows,
    gaussian_divergence,
    has_gaussian_rows,
    kl_statistic,
    noise_sums,
)
from jaxrl_bounds.concentration.steps import Steps, Vector
from jaxrl_bounds.mdp import MDP, Counts
from jaxrl_bounds.numerics import elementary
from jaxrl_bounds.numerics.arguments import probability
from jaxrl_bounds.numerics.counting import stirling_series
from jaxrl_bounds.numerics.precision import float64_call, is_traced
from jaxrl_bounds.numerics.status import InputError


def _stirling(k: jax.Array) -> jax.Array:
    """`stirling_series` for any k >= 0, whole or not. Small ones are carried down from k + 7."""
    small = jnp.minimum(k, 7)
    rising = math.prod(small + step for step in range(2, 8))
    drop = (small + 7.5) * elementary.log(small + 8) - (small + 1.5) * elementary.log(small + 1) - 7
    return stirling_series(jnp.where(k < 7, k + 7, k)) + jnp.where(k < 7, drop - elementary.log(rising), 0.0)


def _log_types(visits: jax.Array, outcomes: Any) -> jax.Array:
    """log C(visits + outcomes - 1, visits), with no term much greater than the answer."""
    free = jnp.asarray(outcomes, jnp.float64) - 1
    few, lifted = jnp.minimum(visits, 7), jnp.where(visits < 7, visits + 7, visits)  # into the series' range
    lift = math.prod(few + free + step for step in range(1, 8)) / math.prod(few + step for step in range(1, 8))
    logs = (lifted + 0.5) * elementary.log1p(free / (lifted + 1)) + free * elementary.log1p(lifted / (free + 1))
    logs += stirling_series(lifted + free) - stirling_series(lifted) - elementary.log(jnp.where(visits < 7, lift, 1))
    constant = 1 - _stirling(free) - elementary.log(2 * math.pi * (free + 1)) / 2
    return jnp.where((visits > 0) & (free > 0), logs + constant, 0.0)


@jax.jit
def _mixture_threshold(visits: jax.Array, outcomes: jax.Array, delta: jax.Array) -> jax.Array:
    valid = ((visits >= 0) & (outcomes >= 1)).all() & (delta > 0) & (delta < 1)
    return jnp.where(valid, _log_types(visits, outcomes).sum() - jnp.log(delta), jnp.nan)


@float64_call
def kl_threshold(visits: Any, outcomes: Any, delta: Any) -> jax.Array:
    """log(1 / delta) + the sum over rows of log C(visits + outcomes - 1, outcomes - 1).

    Under any policy, the sum over these rows of visits times KL(estimate || truth) ever reaches it with a
    probability of at most delta. Bad arguments raise, or under a trace give NaN.

    Args:
        visits: any shape, with one entry for each row.
        outcomes: a row's length: one number, or one for each row. A Bernoulli reward is a row of 2.

    >>> round(float(kl_threshold([3, 0], 2, 0.05)), 6)  # log(20 * 4)
    4.382027

    Reference: Ville's inequality, for the product of the rows' uniform mixtures of likelihood ratios.
    """
    if not is_traced(delta):
        probability("delta", np.asarray(delta).tolist())
    for name, value, least in ("visits", visits, 0), ("outcomes", outcomes, 1):
        given = np.asarray(least if is_traced(value) else value)
        if given.dtype.kind not in "iuf" or not (np.isfinite(given) & (given >= least)).all():
            raise InputError(f"{name} must be finite numbers of at least {least}")
    visits, outcomes, delta = (jnp.asarray(x, jnp.float64) for x in (visits, outcomes, delta))
    try:
        np.broadcast_to(np.empty(outcomes.shape, bool), visits.shape)
    except ValueError:
        raise InputError(f"outcomes of shape {outcomes.shape} do not fit visits of shape {visits.shape}") from None
    return _mixture_threshold(visits, outcomes, delta)


class Mixture(KLStatistic, Threshold):
    """The time-uniform mixture bound on the sum of visits times KL, which is `kl_threshold`."""

    @property
    def proved(self) -> bool:
        return True

    @property
    def conditions(self) -> str:
        return f"{self.subject}; at all times, under any learner"

    def measure(self, mdp: MDP, counts: Counts) -> tuple[jax.Array, jax.Array]:
        visits, allowance = counts.visits.astype(jnp.float64), jnp.float64(0)
        for rows in categorical_rows(mdp, counts, self.of).values():
            allowance += _log_types(visits.ravel(), rows.chances.shape[-1]).sum()
        if has_gaussian_rows(mdp, self.of):
            allowance += _gaussian_allowance(mdp, visits, noise_sums(mdp, counts)).sum()
        return kl_statistic(mdp, counts, self.of), allowance

    def changes(self, steps: Steps) -> Vector:
        draws = steps.draws(self.of)
        lengths = [rows.chances.shape[-1] for rows in categorical_rows(steps.mdp, steps.counts, self.of).values()]
        growth = math.prod(draws.visits + length for length in lengths) / (draws.visits + 1) ** len(lengths)
        changes = self._changes(steps, draws._replace(chance=draws.chance * growth))  # which saves a logarithm
        if has_gaussian_rows(steps.mdp, self.of):
            changes -= steps.change(lambda visits, sums: _gaussian_allowance(steps.mdp, visits, sums))
        return changes


def _gaussian_allowance(mdp: MDP, visits: jax.Array, sums: jax.Array) -> jax.Array:
    """Visits times KL, less the log of the normal mixture of likelihood ratios that is as wide as the noise."""
    return elementary.log(visits + 1) / 2 + gaussian_divergence(mdp, visits, sums) / (visits + 1)
