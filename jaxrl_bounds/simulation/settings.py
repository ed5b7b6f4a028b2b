"""Making learners ready for a model: their settings checked, and a sweep stacked along an axis."""

import dataclasses
import numbers
import warnings
from collections.abc import Callable, Sequence
from typing import Any

import jax
import numpy as np

from jaxrl_bounds.agents import FullInformation, Learner, StepByStep
from jaxrl_bounds.agents.structured import Structured
from jaxrl_bounds.mdp import MDP
from jaxrl_bounds.mdp.calls import one_model
from jaxrl_bounds.mdp.reach import both_masks, present_states, without_absent
from jaxrl_bounds.numerics.status import AssumptionWarning, InputError
from jaxrl_bounds.planning import is_ergodic
from jaxrl_bounds.simulation.replicate import check_kind


def _expand(learner: Learner) -> list[Learner]:
    """A learner for each position in its swept fields: those with a numeric default that hold a vector."""
    swept = {
        field.name: np.asarray(value)
        for field in dataclasses.fields(learner)
        if isinstance(field.default, numbers.Real) and np.ndim(value := getattr(learner, field.name))
    }
    shapes = {values.shape for values in swept.values()}
    if len(shapes) > 1 or any(len(shape) != 1 or not shape[0] for shape in shapes):
        raise InputError(f"swept settings must be vectors of one length: {', '.join(swept)}")
    return [learner.replace(**dict(zip(swept, row, strict=True))) for row in zip(*swept.values(), strict=True)]


def _alike(learners: list[Learner]) -> bool:
    return len({(jax.tree.structure(one), *map(np.shape, jax.tree.leaves(one))) for one in learners}) == 1


def _for_model(learner: Learner, mdp: MDP) -> Learner:
    """A structure must keep the constraints that only an absent state would imply."""
    inner = learner.learner if isinstance(learner, StepByStep) else learner
    structured = isinstance(inner, Structured) and inner.structure is not None
    return learner.for_shapes(one_model(mdp), both_masks(mdp) if structured else mdp.mask)


def specimen(learner: Any) -> Any:
    """The learner, or the first of a list, which are all of one kind."""
    return learner[0] if isinstance(learner, list | tuple) and learner else learner


def settings_of(
    learner: Learner | Sequence[Learner], mdp: MDP, check_kind: Callable[[Any], None]
) -> tuple[Learner, tuple[int, ...]]:
    """The learner with a leading settings axis on every leaf, and that axis's shape in the results."""
    listed = isinstance(learner, Sequence) and not isinstance(learner, str)
    given: list[Any] = list(learner) if isinstance(learner, Sequence) and listed else [learner]
    for each in given:
        check_kind(each)
        each.check_problem(mdp)
    sweeps = [_expand(each) for each in given]
    learners = [one for each, sweep in zip(given, sweeps, strict=True) for one in sweep or [each]]
    if _alike(ready := [_for_model(one, mdp) for one in learners]):
        learners = ready
    elif not _alike(learners):
        raise InputError("a sweep takes one or more learners of one kind that differ in numeric settings only")
    for one in learners:
        _check_settings(one)
    stacked = jax.tree.map(lambda *leaves: _widened(np.stack(leaves)), *learners)
    return stacked, (len(learners),) if listed or sweeps[0] else ()


def one_learner(learner: Learner, mdp: MDP) -> Learner:
    """A learner of any kind with no sweep, checked and made ready for a model."""
    if not isinstance(learner, FullInformation):
        check_kind(learner)
    if _expand(learner):
        raise InputError("only simulate takes a sweep: give each setting one value")
    learner.check_problem(mdp)
    learner = _for_model(learner, mdp)
    _check_settings(learner)
    return jax.tree.map(lambda leaf: _widened(np.asarray(leaf)), learner)


def _check_settings(learner: Learner) -> None:
    for leaf in jax.tree.leaves(learner):
        if np.asarray(leaf).dtype.kind not in "biuf":
            raise InputError(
                f"{learner.title} has the setting {leaf!r}, which is not a number: "
                "declare such a field with flax.struct.field(pytree_node=False)"
            )
    learner.check()


def _widened(array: np.ndarray) -> np.ndarray:
    return array.astype({"f": np.float64, "i": np.int64}.get(array.dtype.kind, array.dtype))


def warn_of_assumptions(learner: Learner, mdp: MDP) -> None:
    """Say so if the learner's guarantee does not cover the model."""
    if learner.assumes_ergodic and not (ergodic := is_ergodic(without_absent(mdp, present_states(mdp)))).all():
        which = f"{np.sum(~ergodic):,} of the {ergodic.size:,} instances are" if ergodic.ndim else "this model is"
        warnings.warn(
            f"{learner.title} assumes an ergodic model, in which every policy reaches every state, and {which} not. "
            "It will run, but its regret may be linear",
            AssumptionWarning,
            stacklevel=4,
        )
