"""How K depends on each number of a model and of its structure: a table, and a plot of it."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.flatten_util import ravel_pytree

from jaxrl_bounds.bounds import lower_bound
from jaxrl_bounds.bounds.regret import raise_with_bracket
from jaxrl_bounds.mdp import MDP
from jaxrl_bounds.mdp.reach import present_states, without_absent
from jaxrl_bounds.numerics.precision import plain_call, to_numpy
from jaxrl_bounds.numerics.status import InputError
from jaxrl_bounds.structures import Structure, operations
from jaxrl_bounds.structures.latent import split_latent
from jaxrl_bounds.study.wording import printable

if TYPE_CHECKING:
    import pandas
    from matplotlib.axes import Axes

_NUDGE = 1e-6


def _numbers(mdp: MDP, structure: Structure | None) -> Iterator[tuple[str, str, float]]:
    """The part, name and value of every number that may vary, in the order of their vector. NaN marks the others."""
    pairs = [f"state {state}, action {action}" for state in mdp.state_labels for action in mdp.action_labels]
    word = "cost" if mdp.description.costs else "reward"

    def laws(part: str, table: Any, outcomes: Any) -> Iterator[tuple[str, str, float]]:
        table = np.where(mdp.mask[..., None] & (table > 0) & (table < 1), table, np.nan).reshape(len(pairs), -1)
        return ((part, f"{pairs[i]}, to {outcomes[j]}", value) for (i, j), value in np.ndenumerate(table))

    yield from laws("transition", mdp.transitions, mdp.state_labels)
    if mdp.reward_values is None:
        at_end = np.isin(mdp.rewards, mdp.reward_range) & (mdp.reward_model == "bernoulli")
        yield from (
            (word, *both) for both in zip(pairs, np.where(mdp.mask & ~at_end, mdp.rewards, np.nan).flat, strict=True)
        )
    else:
        values = 0 - mdp.reward_values if mdp.description.costs else mdp.reward_values
        yield from laws(f"chance of a {word}", mdp.reward_probabilities, [f"{value:g}" for value in values])
    for path, leaf in jax.tree.leaves_with_path(structure):
        if jnp.issubdtype(leaf.dtype, jnp.floating):
            name = jax.tree_util.keystr(path).lstrip(".")
            yield from (("structure", f"{name}{list(place) or ''}", value) for place, value in np.ndenumerate(leaf))


def sensitivity(mdp: MDP, structure: Structure | None = None) -> "pandas.DataFrame":
    """K's derivative in each number, the steepest first, and its elasticity: the derivative of log K in log value.

    A probability takes its rise evenly from all those of its row that are positive, itself included. Numbers that
    cannot move both ways, inside their range and the structure, have no derivative and are left out. If the bound is
    not tight, these are derivatives of the floor `attrs["K_lower"]`, and `attrs["K"]` is NaN.
    """
    import pandas  # slow to import

    if mdp.batch_shape:
        raise InputError("sensitivity takes one model: choose one with mdp.instance(index)")
    structure = structure and operations.as_arrays(structure)
    rewards = "rewards" if mdp.reward_values is None else "reward_probabilities"
    with plain_call():
        (floats, restore), present = split_latent(structure), present_states(mdp)
        start, unravel = ravel_pytree((mdp.transitions, getattr(mdp, rewards), floats))

        def at(vector: jax.Array) -> tuple[MDP, Any]:
            transitions, laws, floats = unravel(vector)

            def kept(new: jax.Array, old: Any) -> jax.Array:
                change, positive = (old > 0) * (new - old), (old > 0).sum(-1, keepdims=True)
                return old + change - (old > 0) * change.sum(-1, keepdims=True) / np.maximum(positive, 1)

            laws = laws if mdp.reward_values is None else kept(laws, mdp.reward_probabilities)
            return mdp.replace(transitions=kept(transitions, mdp.transitions), **{rewards: laws}), restore(floats)

        def constant(vector: jax.Array) -> tuple[jax.Array, Any]:
            bound = lower_bound(*at(vector), throw=False)
            return bound.value, bound

        def movable(index: jax.Array) -> jax.Array:
            def inside(sign: jax.Array) -> jax.Array:
                model, moved = at(start.at[index].add(sign * _NUDGE))
                model = without_absent(model, present)
                excess = moved.excess(model, refitted(split_latent(moved.fit(model))[0]))
                return moved.valid() & (jnp.abs(excess).max() <= operations.INSIDE)

            return lax.map(inside, jnp.array([-1, 1])).all()

        slopes, bound = to_numpy(jax.grad(constant, has_aux=True)(start))
        raise_with_bracket(bound, structure, mdp)
        # Only the latent floats follow a nudge, which could otherwise pass for rounding.
        refitted = split_latent(structure and structure.fit(without_absent(at(start)[0], present)))[1]
        shown = np.array(True) if structure is None else np.asarray(lax.map(movable, jnp.arange(start.size)))

    numbers = _numbers(without_absent(mdp, present), structure)
    table = pandas.DataFrame(numbers, columns=["part", "number", "value"]).assign(derivative=slopes)
    table.loc[table["part"] == "cost", ["value", "derivative"]] *= -1
    table = table[shown & np.isfinite(table["value"])]
    table = table.assign(elasticity=table["value"] * table["derivative"] / bound.value)
    table.attrs = {"K": float(bound.value) if bound.tight else np.nan, "K_lower": float(bound.lower)}
    return table.sort_values("derivative", key=abs, ascending=False, kind="stable", ignore_index=True)


def plot_sensitivity(table: "pandas.DataFrame", axes: "Axes", rows: int = 15) -> "Axes":
    """The first rows of a `sensitivity` table, as bars coloured by part."""
    top = table.head(rows).reset_index(drop=True)
    for part, own in top.groupby("part"):
        axes.barh(own.index, own["derivative"], label=part)
    axes.set_yticks(top.index, [printable(name[:60]) for name in top["number"]], parse_math=False, fontsize="small")
    axes.axvline(0, color="black", linewidth=0.8)
    name, key = ("the floor under K", "K_lower") if np.isnan(table.attrs["K"]) else ("K", "K")
    axes.set(xlabel=f"derivative of {name}", title=f"What moves {name} ({table.attrs[key]:.4g})", ylim=(len(top), -1))
    if len(top):
        axes.legend(fontsize="small")
    return axes
