"""A check that a structure keeps the promises on which the certificates rest."""

import dataclasses
import itertools
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from jaxrl_bounds.mdp import MDP
from jaxrl_bounds.mdp.calls import bare
from jaxrl_bounds.mdp.model import finite_means
from jaxrl_bounds.numerics.precision import plain_call
from jaxrl_bounds.numerics.status import InputError
from jaxrl_bounds.structures import operations
from jaxrl_bounds.structures.base import Structure, reward_unit

_SLACK = 1e-7


def _mixed(first: MDP, second: MDP, share: Any) -> MDP:
    """A mixture of two models, with a share of the second for each pair."""
    share = np.broadcast_to(share, first.mask.shape)
    changes = {
        name: old + share.reshape(share.shape + (1,) * (old.ndim - 2)) * (getattr(second, name) - old)
        for name in ("transitions", "rewards", "reward_probabilities")
        if (old := getattr(first, name)) is not None
    }
    return dataclasses.replace(first, **changes)


def _random_like(mdp: MDP, random: np.random.Generator) -> MDP:
    def laws(like: Any) -> Any:
        return random.dirichlet(np.ones(like.shape[-1]), like.shape[:-1])

    other = dataclasses.replace(mdp, transitions=laws(mdp.transitions))
    if mdp.reward_probabilities is not None:
        new = laws(mdp.reward_probabilities)
        return dataclasses.replace(other, reward_probabilities=new, rewards=finite_means(mdp.reward_values, new))
    if mdp.reward_model == "known":
        return other
    lowest = mdp.reward_range[0] if mdp.reward_model == "bernoulli" else mdp.rewards - reward_unit(mdp) / 2
    return dataclasses.replace(other, rewards=lowest + reward_unit(mdp) * random.random(mdp.mask.shape))


def _same(first: Any, second: Any) -> bool:
    leaves = zip(jax.tree.leaves(first), jax.tree.leaves(second), strict=True)
    return all(np.allclose(a, b, rtol=0, atol=_SLACK, equal_nan=True) for a, b in leaves)


def _faults_of_form(structure: Structure, mdp: MDP, others: list[MDP]) -> dict[str, Any]:
    """Each fault that needs no search, and whether it was found."""
    latent = structure.fit(mdp)

    def conditions(model: MDP) -> tuple[jax.Array, jax.Array]:
        return structure.constraints(model, latent).flat()

    def slopes(model: MDP) -> Any:
        def moved(transitions: jax.Array, rewards: jax.Array) -> Any:
            return conditions(dataclasses.replace(model, transitions=transitions, rewards=rewards))

        return jax.jacrev(moved, (0, 1))(model.transitions, model.rewards)

    def fixed(model: MDP) -> Any:
        return structure.known(model), structure.differences(model), structure.radii(model)

    def bends(first: MDP, second: MDP) -> bool:
        points = (conditions(model) for model in (first, _mixed(first, second, 0.5), second))
        at_most_zero, zero = (middle - (left + right) / 2 for left, middle, right in zip(*points, strict=True))
        return bool((at_most_zero > _SLACK).any() or (jnp.abs(zero) > _SLACK).any())

    numbers, differences = jax.tree.leaves([(conditions(x), slopes(x)) for x in (mdp, *others)]), fixed(mdp)[1]
    return {
        "its constraints or their derivatives are not finite": not all(np.isfinite(x).all() for x in numbers),
        "its constraints read unavailable pairs": not _same(
            conditions(mdp), conditions(_mixed(mdp, others[0], ~mdp.mask))
        ),
        "its known entries, differences or radii depend on the model": not _same(fixed(mdp), fixed(others[0])),
        "the weights of a difference do not sum to 0": differences is not None
        and (np.abs(differences.weights.sum(-1)) > _SLACK).any(),
        "it claims to be convex, but an inequality is not convex or an equality is not affine": structure.convex
        and any(itertools.starmap(bends, itertools.combinations([mdp, *others], 2))),
    }


def _breaks_radii(structure: Structure, mdp: MDP, member: MDP) -> bool:
    radii, both = structure.radii(mdp), np.outer(mdp.mask, mdp.mask)
    rows, means = (
        (member.transitions - mdp.transitions).reshape(mdp.mask.size, -1),
        (member.rewards - mdp.rewards).ravel(),
    )
    by_rows = np.abs(rows[:, None] - rows).sum(-1) - 2 * radii.transitions
    by_means = (np.abs(means[:, None] - means) - 2 * radii.rewards) / reward_unit(mdp)
    return bool((both & (np.maximum(by_rows, by_means) > _SLACK)).any())


def check_structure(structure: Structure, mdp: MDP, *, trials: int = 8, seed: int = 0) -> None:
    """Raise an `InputError` that names the first fault found in a structure, given a small model inside it.

    The structure is tried on random models, and on their projections. Passing is evidence, not proof.
    """
    name, random = type(structure).__name__, np.random.default_rng(seed)
    if mdp.batch_shape or trials < 1:
        raise InputError("check_structure takes one model, and at least one trial")
    try:
        operations.check_inside(structure, mdp)
    except (jax.errors.JAXTypeError, jax.errors.JAXIndexError) as error:
        raise InputError(f"{name}: its methods must use jax.numpy, and not branch on values ({error})") from error
    structure, mdp = operations.as_arrays(structure), bare(mdp)
    rewards: Any = np.where(mdp.mask, mdp.rewards, 0.0)
    mdp = dataclasses.replace(mdp, rewards=rewards)

    def report(faults: dict[str, Any]) -> None:
        for fault, found in faults.items():
            if found:
                raise InputError(f"{name}: {fault}")

    with plain_call():
        others = [_mixed(mdp, _random_like(mdp, random), share) for share in np.geomspace(1, 0.03, trials)]
        report(_faults_of_form(structure, mdp, others))
        members = [structure.project(other, throw=False) for other in others]
        members = [member for member in members if np.isfinite(member.transitions).all()]
        report(
            {
                "nearby models cannot be projected onto it: put its constraints on a scale of about 1": len(members)
                < (trials if structure.convex else 1),
                "two of its models differ by more than its radii allow": any(
                    _breaks_radii(structure, mdp, member) for member in members
                ),
            }
        )
