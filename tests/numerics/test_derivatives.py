import subprocess
import sys

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from jaxrl_bounds.numerics.derivatives import unknown_tangent, without_slope

VALUE = np.array([1.0, 2.0, 3.0])


@jax.custom_jvp
def squares(x, unknown):
    return x**2, x * VALUE


@squares.defjvp
def _tangent(primals, tangents):
    (x, unknown), slope = primals, 2 * primals[0] * tangents[0]
    return squares(x, unknown), (slope, unknown_tangent(x * VALUE, slope, unknown, None))


@pytest.mark.parametrize("axes", [(0, 0), (0, None), (None, 0), (None, None)])
@pytest.mark.parametrize("derivative", [jax.jacfwd, jax.jacrev])
def test_an_unknown_tangent_is_nan_only_where_it_is_used(axes, derivative):
    x, unknown = (both if axis == 0 else both[0] for both, axis in zip(np.array([[3.0, 5], [1, 0]]), axes, strict=True))

    def slopes(x, unknown):
        return [derivative(lambda x, k=k: squares(x, unknown > 0)[k].sum())(x) for k in (0, 1)]

    known, other = jax.jit(jax.vmap(slopes, axes, axis_size=2))(x, unknown)
    assert (known == 2 * x).all() and (np.isnan(other) == unknown).all() and not np.nansum(other)


def test_an_unknown_tangent_is_mapped_along_any_axis():
    where = np.array([[True, False], [False, False], [True, True]])
    found = jax.vmap(lambda where: unknown_tangent(VALUE, jnp.ones(()), where, None), 1, 1)(where)
    assert (np.isnan(found) == where).all()


def test_a_named_output_raises_only_if_its_gradient_is_used():
    def outputs(x):
        return jax.vmap(lambda x: (x**2, without_slope(x * VALUE, x, "the rates")))(x)

    assert (jax.grad(lambda x: outputs(x)[0].sum())(VALUE) == 2 * VALUE).all()
    with pytest.raises(NotImplementedError, match="the rates"):
        jax.grad(lambda x: outputs(x)[1].sum())(VALUE)


def test_the_tables_that_jax_will_remove_are_not_needed():
    program = (
        "from jax.interpreters import batching\n"
        "batching.primitive_batchers = batching.axis_primitive_batchers = None\n"
        "import jaxrl_bounds.numerics.derivatives"
    )
    subprocess.run([sys.executable, "-c", program], check=True)
