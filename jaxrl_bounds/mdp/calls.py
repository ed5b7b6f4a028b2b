"""Make a function of one model public: batches, float64, statuses and errors are handled here, once."""

import dataclasses
from collections.abc import Callable
from typing import Any, TypeVar

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from jaxrl_bounds.mdp import validation
from jaxrl_bounds.mdp.description import Description
from jaxrl_bounds.mdp.model import MDP
from jaxrl_bounds.numerics.derivatives import on_simplex
from jaxrl_bounds.numerics.indexing import entry
from jaxrl_bounds.numerics.kernels import aligned_zeros, compile_whole
from jaxrl_bounds.numerics.lanes import lane_count, on_cpu
from jaxrl_bounds.numerics.precision import is_traced, plain_call, to_numpy
from jaxrl_bounds.numerics.status import InputError, Status, first_failure, flag, raise_on_failure, void_on_failure
from jaxrl_bounds.numerics.workers import lapack_on_one_thread, run_chunks

T = TypeVar("T")

# An accelerator waits on copies from the host, so several threads feed it chunks of this many numbers.
_CHUNK_ENTRIES = 2**23
_FEEDERS = 8
_CHUNK_WORK = 2**27


def bare(mdp: MDP) -> MDP:
    """The model as float64 arrays without labels, so that all models of a size share one compilation."""
    if not isinstance(mdp, MDP):
        raise InputError(f"expected an MDP, not {type(mdp).__name__}: see MDP.from_arrays and load")
    xp: Any = jnp if is_traced(mdp) else np
    arrays = {
        field.name: xp.asarray(value, bool if field.name == "mask" else np.float64)
        for field in dataclasses.fields(mdp)
        if not field.metadata and (value := getattr(mdp, field.name)) is not None
    }
    mdp = dataclasses.replace(mdp, description=Description(), **arrays)
    validation.check_shapes(mdp)
    return mdp


def one_model(mdp: MDP) -> MDP:
    """The shapes of one model of a batch."""
    model = bare(mdp)
    return jax.tree.map(lambda x: jax.ShapeDtypeStruct(x.shape[len(model.batch_shape) :], x.dtype), model)


def _rescaled(rows: jax.Array) -> jax.Array:
    """Rows that sum to 1. A loop of at most one turn works in place, and is skipped when they already do."""
    flat = rows.reshape(-1, rows.shape[-1])  # the shape that validation sums, so XLA keeps one copy for both
    sums = validation.row_sums(jnp, flat)
    inexact = (jnp.abs(sums - 1) > 1e-14).any()
    flat, _ = lax.while_loop(lambda c: c[1], lambda c: (c[0] / sums[:, None], ~c[1]), (flat, inexact))
    return flat.reshape(rows.shape)


def prepared(mdp: MDP) -> tuple[MDP, jax.Array]:
    """One model with exact row sums and gradients along the simplex, and whether it is valid."""

    def cleaned(rows: jax.Array, needed: Any) -> jax.Array:
        return jnp.where(needed, jnp.where(rows < 0, jnp.nan, rows), jnp.arange(rows.shape[-1]) == 0)

    laws = {"transitions": cleaned(mdp.transitions, mdp.mask[..., None]), "start": cleaned(mdp.start, True)}
    if mdp.reward_probabilities is not None:
        laws["reward_probabilities"] = cleaned(mdp.reward_probabilities, mdp.mask[..., None])
    status = flag(~validation.is_valid(mdp.replace(**laws)), Status.INVALID_MODEL)
    mdp = mdp.replace(**{name: on_simplex(_rescaled, rows) for name, rows in laws.items()})
    return dataclasses.replace(mdp, rewards=jnp.where(mdp.mask, mdp.rewards, 0.0)), status


def _checked(core: Callable[..., T], mdp: MDP, args: tuple[Any, ...]) -> T:
    mdp, status = prepared(mdp)
    result: Any = core(mdp, *args)
    status = first_failure(status, result.status)
    return void_on_failure(status, result.replace(status=status))


_checked_jit = jax.jit(_checked, static_argnums=0)


def map_first(function: Callable[[Any], T], batch: Any, count: jax.Array) -> T:
    """Map over the first `count` items of a batch; the results for the others are arbitrary."""
    if not on_cpu():
        return jax.vmap(function)(batch)
    function = jax.jit(function)  # so that finding its shapes and calling it share one trace

    def one(index: jax.Array, results: T) -> T:
        result = function(jax.tree.map(lambda x: entry(x, index), batch))
        return jax.tree.map(lambda all_, new: lax.dynamic_update_index_in_dim(all_, new, index, 0), results, result)

    size = len(jax.tree.leaves(batch)[0])
    shapes = jax.eval_shape(function, jax.tree.map(lambda x: x[0], batch))
    return lax.fori_loop(0, count, one, jax.tree.map(lambda x: jnp.zeros((size, *x.shape), x.dtype), shapes))


def _chunk(core: Callable[..., T], batch: MDP, count: jax.Array, args: tuple[Any, ...]) -> T:
    return map_first(lambda mdp: _checked_jit(core, mdp, args), batch, count)


def over_batch(core: Callable[..., T], batch: MDP, args: tuple[Any, ...], work: int) -> T:
    """Run a checked `core` over a concrete batch on all cores, in chunks whose shape depends on the sizes alone."""
    (instances,), own = batch.batch_shape, batch.states**2 * batch.actions
    entries = max(own, work)
    most = min(_CHUNK_ENTRIES // own, _CHUNK_WORK // entries)
    size = max(1, min(512, 2**21 // entries) if on_cpu() else lane_count(instances, entries, most))
    program, parts = compile_whole(_chunk, core), {}

    def padded(array: np.ndarray) -> np.ndarray:
        whole = aligned_zeros((size, *array.shape[1:]), array.dtype)
        whole[: len(array)] = array
        return whole

    def run(start: int, stop: int) -> None:
        chunk = batch.instance(slice(start, stop))
        if stop - start < size:
            chunk = jax.tree.map(padded, chunk)
        parts[start] = jax.tree.map(lambda x: np.asarray(x)[: stop - start], program(chunk, stop - start, args))

    run_chunks(run, instances, least=size, most=size, workers=None if on_cpu() else _FEEDERS)
    return jax.tree.map(lambda *xs: np.concatenate(xs), *(parts[start] for start in sorted(parts)))


def evaluate(core: Callable[..., T], mdp: MDP, *args: Any, throw: bool, work: int = 0) -> T:
    """Apply `core(mdp, *args)`, which returns a dataclass with a `status`, to a model or a batch.

    Under a trace, or without `throw`, a failure gives its status and NaN. Otherwise it raises.
    `work` is how many numbers the core holds at once, if that is more than the model has.
    """
    model = bare(mdp)
    if is_traced(model, args):
        return _traced(core, model, args)
    if model.batch_shape:
        result: Any = over_batch(core, model, args, work)
    else:
        with plain_call(), lapack_on_one_thread(0 < work < _CHUNK_ENTRIES):
            result = to_numpy(compile_whole(_checked, core)(model, args))
    if throw:
        if np.any(result.status == Status.INVALID_MODEL):
            mdp.validate()
        raise_on_failure(result.status)
    return result


def _traced(core: Callable[..., T], mdp: MDP, args: tuple[Any, ...]) -> T:
    if mdp.batch_shape:
        return jax.vmap(lambda one: _traced(core, one, args))(mdp)
    return _checked_jit(core, mdp, args)
