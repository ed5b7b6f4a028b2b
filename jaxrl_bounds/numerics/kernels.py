"""Compile a whole program into one native CPU function.

XLA's CPU runtime dispatches each operation of a loop separately, unless the loop touches very few bytes.
On small models that costs several times the arithmetic. A call that carries the attributes below is
emitted as one function instead. That emitter lacks sorting, scattering and LAPACK, so a program gets the
hint only if all its primitives are known to work; any other program compiles in the usual way.
"""

import functools
import math
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.experimental.xla_metadata import set_xla_metadata
from jax.extend.core import Jaxpr, jaxprs_in_params

from jaxrl_bounds.numerics.lanes import on_cpu
from jaxrl_bounds.numerics.workers import default_workers

# The hint is not a documented part of XLA, so it is given only to releases that the tests have passed on.
_NEWEST_TESTED = (0, 12)

_OPTIONS: dict[str, Any] = {
    "xla_cpu_experimental_ynn_fusion_type": "",  # library fusions cannot be called from inside the one function
    "xla_cpu_prefer_vector_width": 512,  # where the CPU has them: plans at 50 states take a quarter less
}
if jax.__version_info__[:2] == (0, 10):
    _OPTIONS["xla_cpu_use_fusion_emitters"] = False  # saves a third on the largest programs
    # Or a loop copies each array that it both reads and updates. On JAX 0.12 this gives wrong results.
    _OPTIONS["xla_cpu_copy_insertion_use_region_analysis"] = True

_SUPPORTED = frozenset(
    """
    abs add add_any and argmax argmin bitcast_convert_type broadcast_in_dim ceil clamp closed_call concatenate
    cond convert_element_type copy cos cummax cummin cumsum custom_jvp_call custom_vmap_call div dot_general
    dynamic_slice dynamic_update_slice empty eq erf_inv exp expm1 floor gather ge gt integer_pow iota is_finite
    jit le le_to log log1p logistic lt lt_to max min mul ne neg not or pad pow random_bits random_fold_in
    random_split random_unwrap random_wrap reduce_and reduce_max reduce_min reduce_or reduce_sum rem reshape rev
    round rsqrt scan select_n shift_left shift_right_arithmetic shift_right_logical sign sin slice split sqrt
    square squeeze stack stop_gradient sub tanh tile transpose unstack while xor
    """.split()  # noqa: SIM905
)


def unsupported_primitives(jaxpr: Jaxpr) -> set[str]:
    """The primitives that keep a program from becoming one function."""
    found = {equation.primitive.name for equation in jaxpr.eqns} - _SUPPORTED
    for equation in jaxpr.eqns:
        for inner in jaxprs_in_params(equation.params):
            found |= unsupported_primitives(inner)
    return found


def compile_whole(function: Callable[..., Any], *static: Any) -> Callable[..., Any]:
    """Like `jit(partial(function, *static))`, for calls from the host only."""
    return _compiled(jax.config.read("jax_disable_most_optimizations"), function, *static)


@functools.lru_cache(maxsize=256)
def _compiled(hasty: bool, function: Callable[..., Any], *static: Any) -> Callable[..., Any]:
    program = jax.jit(functools.partial(function, *static))
    if not on_cpu() or jax.__version_info__[:2] > _NEWEST_TESTED:
        return program

    def hinted(*args: Any) -> Any:
        if unsupported_primitives(program.trace(*args).jaxpr.jaxpr):
            return program(*args), ()
        leaves, structure = jax.tree.flatten(args)

        @jax.jit
        def whole(arrays: dict[int, jax.Array]) -> Any:
            # XLA aborts if the one function has an unused argument, so leave out empty ones and touch the rest.
            full = [arrays[i] if i in arrays else jnp.zeros(x.shape, x.dtype) for i, x in enumerate(leaves)]
            touched = jnp.stack([x.ravel()[0] == 0 for x in arrays.values()])
            return program(*jax.tree.unflatten(structure, full)), touched

        result, touched = whole({i: x for i, x in enumerate(leaves) if x.size})
        return result, set_xla_metadata(touched, xla_cpu_small_call="true", inlineable="false")

    parts = {"xla_cpu_parallel_codegen_split_count": default_workers()}  # more parts than cores only add work
    # Level 2 without the expensive passes saves a quarter of the compile time, and costs no speed.
    level = {"xla_backend_optimization_level": 0 if hasty else 2, "xla_llvm_disable_expensive_passes": True}
    compiled = jax.jit(hinted, compiler_options=_OPTIONS | parts | level)
    return lambda *args: compiled(*args)[0]


def aligned_zeros(shape: tuple[int, ...], dtype: Any = np.float64) -> np.ndarray:
    """Zeros on a 64-byte boundary. A compiled program reads such an array in place, and copies any other."""
    size = math.prod(shape) * np.dtype(dtype).itemsize
    spare = np.zeros(size + 64, np.uint8)
    first = -spare.ctypes.data % 64
    return spare[first : first + size].view(dtype).reshape(shape)
