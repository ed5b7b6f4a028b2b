"""Where a run can go: the states that it can reach from the start, and whether it must end in a terminal one.

Learners and bounds treat the other states as absent. Arrays keep their shapes, and inside the package a model marks an
absent state by leaving it no action.
"""

import dataclasses
import functools

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, Bool, Float

from jaxrl_bounds.mdp.calls import bare
from jaxrl_bounds.mdp.model import MDP
from jaxrl_bounds.mdp.terminal import named, terminal_states
from jaxrl_bounds.numerics.graphs import reachable
from jaxrl_bounds.numerics.precision import float64_call, is_traced

States = Bool[Array, " S"]


def moves_of(transitions: Float[Array, "S A S"], pairs: Bool[Array, "S A"]) -> Bool[Array, "S S"]:
    """Whether one of these pairs can lead from each state to each other."""
    return jnp.where(pairs[..., None], lax.stop_gradient(transitions), 0.0).sum(1) > 0


@float64_call
@jax.jit
@functools.partial(jnp.vectorize, signature="(s,a,s),(s,a),(s)->(s)")
def _reached(transitions: jax.Array, mask: jax.Array, start: jax.Array) -> States:
    return reachable(moves_of(transitions, mask), start > 0)


def present_states(mdp: MDP) -> Bool[Array, "*batch S"]:
    """Whether some policy can reach each state from the start law, for a model or a batch.

    >>> present_states(MDP.from_arrays([[[1.0, 0.0]], [[1.0, 0.0]]], [0.5, 1.0]))
    array([ True, False])
    """
    return _reached(mdp.transitions, mdp.mask, mdp.start)


def without_absent(mdp: MDP, present: States) -> MDP:
    """The model with no action in the other states."""
    return dataclasses.replace(mdp, mask=mdp.mask & present[..., None])


def both_masks(mdp: MDP) -> Bool[Array, "2 *batch S A"]:
    """The mask with and without the absent states, for what must hold under both."""
    model = bare(mdp)
    present = without_absent(model, present_states(model)).mask
    return (jnp if is_traced(present) else np).stack([model.mask, present])


def _terminal(mdp: MDP) -> States:
    frozen = lax.stop_gradient(mdp)
    return mdp.mask.any(-1) & terminal_states(frozen.transitions, frozen.rewards, mdp.mask)


def several_ends(mdp: MDP) -> jax.Array:
    """Whether more than one terminal state is present. Each is a closed class."""
    return _terminal(mdp).sum() > 1


def every_policy_ends(mdp: MDP) -> jax.Array:
    """Whether no policy can keep away from the terminal states for ever."""
    terminal, rows = _terminal(mdp), lax.stop_gradient(mdp.transitions).reshape(-1, mdp.states)

    def shrink(carry: tuple[States, jax.Array]) -> tuple[States, jax.Array]:
        stays = (rows @ jnp.where(carry[0], 0.0, 1.0)).reshape(mdp.mask.shape) == 0
        safe = carry[0] & (mdp.mask & stays).any(-1)
        return safe, (safe != carry[0]).any()

    return ~lax.while_loop(lambda carry: carry[1], shrink, (mdp.mask.any(-1) & ~terminal, terminal.any()))[0].any()


@float64_call
@jax.jit
def _ends(mdp: MDP) -> tuple[States, jax.Array]:
    mdp = without_absent(mdp, present_states(mdp))
    return _terminal(mdp), every_policy_ends(mdp)


def with_absent_noted(mdp: MDP) -> MDP:
    """One concrete model, with a note that names its absent states, if it has any."""
    if not (absent := ~present_states(mdp)).any():
        return mdp
    which = f"({absent.sum():,} of {mdp.states:,}): {named(absent, mdp.state_labels)}"
    note = f"States that nothing reaches from the start are treated as absent {which}."
    return mdp.replace(description=mdp.description.noting(note))


def with_notes(mdp: MDP) -> MDP:
    """One concrete model, with notes on what a study of its regret would otherwise leave unsaid."""
    mdp = with_absent_noted(mdp)
    if mdp.states == 1 or not terminal_states(mdp.transitions, mdp.rewards, mdp.mask).any():
        return mdp
    terminal, certain = _ends(bare(mdp))
    fate = "Every policy ends, so regret is bounded" if certain else "A run can end, and then learns nothing more"
    note = (
        f"{fate}. Terminal: {named(terminal, mdp.state_labels)}. To go on from the start after each end, use "
        'terminal="restart" (--terminal restart).'
    )
    return mdp.replace(description=mdp.description.noting(note)) if terminal.any() else mdp
