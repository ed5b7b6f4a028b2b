"""What the precision of given numbers determines: the span of features, and which misfits are only rounding."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import lax
from jax.typing import ArrayLike

FLOAT32, _FLOAT64 = 2.0**-21, 2.0**-50  # the relative error of a computed number: four units in its last place
_WORST_MISFIT = 1e-3  # that is ever put down to rounding, on a scale of about 1
_WORST_TILT = 4e-4  # the most by which such errors may be able to turn the span of features

UNDETERMINED = (
    "features must be finite, and not so nearly collinear that their rounding decides their span. Centre each "
    "variable before taking powers or products (t - 2020, not a year t), compute the features in float64, and "
    "leave out any that repeat the others"
)


def precision(*arrays: ArrayLike) -> jax.Array:
    """The relative error to allow some numbers: that of float32 if any array was rounded to it, else that of float64.

    This is read from the values, because their type is lost in files and conversions. Numbers with few digits,
    such as 2020 and 0.25, are exact in either.
    """
    rounded = jnp.bool_(False)
    for array in arrays:
        values = jnp.nan_to_num(lax.stop_gradient(jnp.asarray(array, jnp.float64)))
        exact = (lax.reduce_precision(values, 11, 12) == values) | (values % 1 == 0) & (jnp.abs(values) < 2**24)
        rounded |= (lax.reduce_precision(values, 11, 23) == values).all() & ~exact.all()
    return jnp.where(rounded, FLOAT32, _FLOAT64)


def if_within(misfit: jax.Array, limit: ArrayLike, otherwise: ArrayLike = 0.0) -> jax.Array:
    """The misfit, if none of it passes the limit of its rounding."""
    return jnp.where((jnp.abs(misfit) <= jnp.minimum(limit, _WORST_MISFIT)).all(), misfit, otherwise)


def pinned(values: jax.Array) -> jax.Array:
    """Floats as latent values that no search moves: their bits, as integers."""
    return lax.bitcast_convert_type(lax.stop_gradient(values), jnp.int64)


def unpinned(bits: jax.Array) -> jax.Array:
    """The floats that were `pinned`."""
    return lax.bitcast_convert_type(bits, jnp.float64)


def _orthonormal(basis: jax.Array) -> jax.Array:
    """From columns that nearly are, or are 0, by the series of (I + error)^(-1/2)."""
    gram = basis.T @ basis
    error = gram - jnp.diag(jnp.round(jnp.diag(gram)))
    return basis - basis @ (error / 2 - 3 / 8 * error @ error)


class Span(NamedTuple):
    """The span of the features, as vectors over the pairs."""

    basis: jax.Array  # orthonormal columns, and a column of zeros for each redundant feature
    determined: jax.Array  # by the features, at their precision
    errors: jax.Array  # that each feature may have, at each pair
    weights: jax.Array  # of the features, for each column of the basis

    def leftover(self, targets: jax.Array) -> jax.Array:
        """What least squares leaves of each column."""
        return targets - self.basis @ (self.basis.T @ targets)

    def rounding(self, targets: jax.Array) -> jax.Array:
        """The most that the features' rounding could leave of columns that were in their span."""
        return (self.errors @ jnp.abs(self.weights @ (self.basis.T @ targets))).max()

    def leak(self, pairs: jax.Array) -> jax.Array:
        """The part of the basis by which vectors that should be 0 on some pairs are not, through rounding alone."""
        part = self.basis * pairs[:, None]
        _, values, directions = jnp.linalg.svd(jnp.nan_to_num(lax.stop_gradient(part)), full_matrices=False)
        limits = jnp.linalg.norm(self.errors * pairs[:, None] @ jnp.abs(self.weights @ directions.T), axis=0)
        return (part @ directions.T * (values <= limits)) @ directions

    def without(self, leak: jax.Array) -> "Span":
        """The span with its `leak` removed."""
        return self._replace(basis=_orthonormal(self.basis - leak))


def _product(left: jax.Array, right: jax.Array) -> jax.Array:
    """For entries up to 1, with 22 more bits than a plain product: that of the leading bits is exact."""
    short_left, short_right = (jnp.round(x * 2.0**22) / 2.0**22 for x in (left, right))
    return short_left @ short_right + (short_left @ (right - short_right) + (left - short_left) @ right)


def span_of(features: jax.Array, mask: ArrayLike = True) -> Span:
    """That of (S, A, d) features on the available pairs. It is differentiable among features of the same rank."""
    table = jnp.where(jnp.expand_dims(jnp.asarray(mask), -1), features, 0.0).astype(jnp.float64)
    table = table.reshape(-1, table.shape[-1])
    frozen = lax.stop_gradient(table)
    scale = jnp.ldexp(1.0, -jnp.frexp(jnp.abs(frozen).max(0))[1])  # powers of 2, which round nothing
    error, scaled = jax.vmap(precision, 1)(frozen).max(), jnp.where(jnp.isfinite(frozen), frozen * scale, 0.0)
    _, values, directions = jnp.linalg.svd(scaled, full_matrices=False)
    kept = values > error * jnp.linalg.norm(values)
    stretch = kept / jnp.where(kept, values, 1.0)
    basis = _orthonormal(_product(table * scale, directions.T) * stretch)

    condition = values[0] * stretch.max()
    redundant = kept.sum() < jnp.minimum((frozen != 0).any(0).sum(), (frozen != 0).any(1).sum())
    # Beside a weak feature, one that seems redundant may be its square, which is lost in the rounding.
    determined = (error * condition <= _WORST_TILT) & ~(redundant & (error * condition**2 > 0.05))
    return Span(basis, determined & jnp.isfinite(frozen).all(), error * jnp.abs(scaled), directions.T * stretch)
