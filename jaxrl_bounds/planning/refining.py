"""Plain calls compile the refinement of gaps only for the few models that need it."""

import functools
from collections.abc import Callable
from typing import Protocol, TypeVar

import jax
import numpy as np

from jaxrl_bounds.mdp.calls import evaluate
from jaxrl_bounds.mdp.model import MDP
from jaxrl_bounds.numerics.precision import is_traced
from jaxrl_bounds.numerics.status import Status, failed


class _Result(Protocol):
    @property
    def status(self) -> jax.Array: ...


T = TypeVar("T", bound=_Result)


@functools.cache
def _variant(core: Callable[..., T], refine: bool) -> Callable[..., T]:
    return functools.partial(core, refine)  # one object, so that it is compiled once


def evaluate_refining(core: Callable[..., T], mdp: MDP, *args: float | jax.Array, throw: bool) -> T:
    """`evaluate` for `core(refine, mdp, *args)`, where `refine` is that of `policy_iteration`."""
    refine = is_traced(mdp, args)
    if not refine:
        result = evaluate(_variant(core, False), mdp, *args, throw=False)
        refine = bool(np.any(result.status == Status.ILL_CONDITIONED))
        if not refine and not (throw and np.any(failed(result.status))):
            return result
    return evaluate(_variant(core, refine), mdp, *args, throw=throw)
