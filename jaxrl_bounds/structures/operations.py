"""A structure's public calls, for a model or a batch: checks, float64, statuses and errors."""

import dataclasses
import functools
import numbers
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from flax import struct
from jax import lax
from jaxtyping import Array, Float, Int

from jaxrl_bounds.mdp import MDP
from jaxrl_bounds.mdp.calls import bare, evaluate, one_model
from jaxrl_bounds.mdp.reach import both_masks, present_states, without_absent
from jaxrl_bounds.mdp.rewards import range_status
from jaxrl_bounds.numerics.derivatives import no_derivative
from jaxrl_bounds.numerics.precision import is_traced, plain_call
from jaxrl_bounds.numerics.status import InputError, SolverError, Status, failed, first_failure, flag, raise_on_failure
from jaxrl_bounds.planning.present import solve_for_regret
from jaxrl_bounds.structures.base import Structure
from jaxrl_bounds.structures.certificates import witness
from jaxrl_bounds.structures.phases import MAX_STEPS
from jaxrl_bounds.structures.program import layout_of
from jaxrl_bounds.structures.projection import projection
from jaxrl_bounds.structures.search import Searches
from jaxrl_bounds.structures.targets import touring_targets

INSIDE = 1e-9  # the violation that is put down to rounding
MAX_FOOTPRINT = 2**28  # numbers held at once by the searches of one model


def as_arrays(structure: Structure) -> Structure:
    """The structure with its lists as arrays, and its floats as float64."""
    if not isinstance(structure, Structure):
        raise InputError(f"expected a structure, such as structures.Lipschitz(...), not {structure!r}")

    def is_list(node: Any) -> bool:
        leaves = jax.tree.leaves(node) if isinstance(node, list | tuple) else []
        scalars = all(isinstance(x, numbers.Real) or getattr(x, "shape", None) == () for x in leaves)
        return bool(leaves) and scalars and not any(isinstance(x, Structure | dict) for x in node)

    def convert(leaf: Any) -> Any:
        try:
            array = jnp.asarray(leaf) if is_traced(leaf) else np.asarray(leaf)
        except ValueError:
            raise InputError(f"{type(structure).__name__} has a list whose rows differ in length") from None
        if not isinstance(array, jax.Array) and array.dtype.kind not in "biuf":
            raise InputError(
                f"{type(structure).__name__} has the field {leaf!r}, which is not numeric: "
                "declare such a field with flax.struct.field(pytree_node=False)"
            )
        if not jnp.issubdtype(array.dtype, jnp.floating):
            return array
        return array.astype(np.float64) if is_traced(array) else np.asarray(array, np.float64)

    return jax.tree.map(convert, structure, is_leaf=is_list)


def check_values(structure: Structure) -> None:
    """Raise if a concrete field has a value that makes no sense."""
    with plain_call():
        for member in structure.members():
            if not member.valid():
                raise InputError(f"{type(member).__name__}: {member.requirements}") from None


def fitted(structure: Structure, mdp: MDP) -> Structure:
    """The structure as arrays, checked against the model's sizes, without constraints that are known to be idle."""
    structure = as_arrays(structure)
    structure.check(one_model(mdp))
    return structure.pruned(both_masks(mdp))


def footprint(structure: Structure, mdp: MDP, slots: int, searches: int) -> int:
    """Roughly how many numbers these searches hold at once."""
    with jax.enable_x64(True):
        return searches * _one_footprint.eval_shape(structure, one_model(mdp), slots).size


@functools.partial(jax.jit, static_argnums=2)
def _one_footprint(structure: Structure, mdp: MDP, slots: int) -> jax.Array:
    """The number is given as a shape, which `jit` remembers from call to call."""
    return jnp.empty(layout_of(structure, mdp, structure.latent(mdp), slots).footprint)


def search_footprint(structure: Structure, mdp: MDP, touring: bool) -> int:
    """That of the searches for confusing models. Unless they allow for travel, a policy's pairs have no slot."""
    slots = mdp.states * (mdp.actions if touring else max(mdp.actions - 1, 1))
    return footprint(structure, mdp, slots, slots * structure.branches)


def check_footprint(numbers: int) -> None:
    """Refuse a search that would not fit in memory."""
    if numbers > MAX_FOOTPRINT:
        raise SolverError(Status.TOO_LARGE, f"this needs about {8 * numbers / 2**30:,.1f} GB: ")


def membership(structure: Structure, mdp: MDP, latent: Any) -> jax.Array:
    """The status of a model that has to lie in the structure."""
    excess = lax.stop_gradient(structure.excess(mdp, latent))
    return first_failure(
        flag(~jnp.asarray(structure.valid()), Status.INVALID_ARGUMENT),
        flag(~(jnp.abs(excess).max() <= INSIDE), Status.OUTSIDE_STRUCTURE),
    )


def raise_with_cause(status: Any, structure: Structure, mdp: MDP) -> None:
    """Raise for the first failure of concrete statuses, naming what in the structure or the model is at fault."""
    try:
        raise_on_failure(status)
    except SolverError as error:
        if error.status == Status.INVALID_MODEL:
            mdp.validate()
        model = dataclasses.replace(bare(mdp), description=mdp.description)
        model = model.instance(int(np.argmax(failed(status)))) if mdp.batch_shape else model
        check_values(structure)
        with plain_call():
            if error.status == Status.OUTSIDE_STRUCTURE:
                model = without_absent(model, present_states(model))
            for member in structure.members():
                if error.status == Status.OUTSIDE_STRUCTURE and not member.misfit(model) <= INSIDE:
                    cause = f"the model is outside the structure {type(member).__name__}: {member.explain(model)}"
                    cause += ". Its rewards are its costs negated" * mdp.description.costs
                    raise SolverError(error.status, error.place, cause) from None
        raise


def check_inside(structure: Structure, mdp: MDP) -> None:
    """Raise, with the cause, unless the model lies in the structure. Absent states need not."""
    structure = as_arrays(structure)
    structure.check(one_model(mdp))
    call(_inside, structure, mdp, throw=True, work=mdp.states**3 * mdp.actions**2)


def call(core: Any, structure: Structure, mdp: MDP, *arguments: Any, throw: bool, work: int = 0) -> Any:
    """`evaluate` for a `core(mdp, structure, *arguments)`."""
    result = evaluate(core, mdp, structure, *arguments, throw=False, work=work)
    if throw and not is_traced(result):
        raise_with_cause(result.status, structure, mdp)
    return result


class Value(struct.PyTreeNode):
    """What a core returns when it has one result."""

    value: Any
    status: Int[Array, ""]


def _violation(mdp: MDP, structure: Structure) -> Value:
    square = (structure.excess(mdp, structure.fit(mdp)) ** 2).sum()
    norm = jnp.where(square == 0, 0.0, jnp.sqrt(jnp.where(square == 0, 1.0, square)))
    return Value(norm, flag(~jnp.asarray(structure.valid()), Status.INVALID_ARGUMENT))


def _inside(mdp: MDP, structure: Structure) -> Value:
    mdp = without_absent(mdp, present_states(mdp))
    return Value((), membership(structure, mdp, structure.fit(mdp)))


def violation(structure: Structure, mdp: MDP) -> Any:
    """`Structure.violation`."""
    structure = as_arrays(structure)
    structure.check(one_model(mdp))
    return call(_violation, structure, mdp, throw=True, work=mdp.states**3 * mdp.actions**2).value


def _on_pairs(name: str, values: Any, mdp: MDP) -> Any:
    """Non-negative numbers for each pair."""
    xp: Any = jnp if is_traced(values) else np
    try:
        values = xp.broadcast_to(xp.asarray(values, np.float64), (mdp.states, mdp.actions))
    except ValueError:
        raise InputError(f"{name} must be one number, or one for each pair: ({mdp.states}, {mdp.actions})") from None
    if xp is np and not ((values >= 0) & (values < np.inf)).all():
        raise InputError(f"{name} must be finite and at least 0")
    return values


def _positive(values: jax.Array) -> jax.Array:
    """The searches need every weight to be positive."""
    return jnp.maximum(values, 1e-9 * values.max() + (values.max() == 0))


def _project(mdp: MDP, structure: Structure, weights: jax.Array) -> Value:
    mdp, structure, weights = no_derivative((mdp, structure, weights), "a projection")
    weights = _positive(weights)
    model, _, found = projection(structure, mdp, structure.fit(mdp), weights / weights.max(), 1e-9, INSIDE / 10)
    invalid = flag(~jnp.asarray(structure.valid()), Status.INVALID_ARGUMENT)
    return Value(model, first_failure(invalid, range_status(mdp), flag(~found, Status.NO_PROJECTION)))


def project(structure: Structure, mdp: MDP, weights: Any, throw: bool) -> MDP:
    """`Structure.project`."""
    structure = fitted(structure, mdp)
    check_footprint(work := footprint(structure, mdp, mdp.states * mdp.actions, 1))
    model = call(_project, structure, mdp, _on_pairs("weights", weights, mdp), throw=throw, work=work).value
    return dataclasses.replace(model, description=mdp.description)


class Confusion(struct.PyTreeNode):
    """For each pair, the cheapest confusing model found."""

    models: MDP  # S A of them, in the order of the pairs; the true model where none was found
    costs: Float[Array, "*batch S A"]  # the sum of rates times KL; inf where none was found
    least: Float[Array, "*batch S A"]  # no such model costs less; 0 where the search is not convex
    status: Int[Array, "*batch"]


def _cheapest(whole: MDP, structure: Structure, rates: jax.Array) -> Confusion:
    whole, structure, rates = no_derivative((whole, structure, rates), "a search for confusing models")
    mdp, (_, bias, gaps), _, status = solve_for_regret(whole)
    (targets, recurring), latent = touring_targets(mdp, bias, gaps), structure.fit(mdp)
    searches, rates = Searches.of(structure, mdp, latent, targets), jnp.where(targets.free, rates, 0.0)
    # The searches are tuned to costs of about 1.
    unit = (_positive(rates) / targets.typical_rates(mdp) * targets.free).max() + ~targets.free.any()
    scaled = _positive(rates) / unit
    progress, possible, excluded, _, least, _ = searches.run(jnp.float64(1e-7), jnp.int64(MAX_STEPS), scaled)
    found = searches.each(witness, progress.iterate)
    costs = jnp.where(possible & found.confusing, found.divergences @ rates.ravel(), jnp.inf).reshape(rates.size, -1)
    least = jnp.where(searches.certifiable, jnp.where(excluded, jnp.inf, unit * least * possible), 0.0)
    best = jnp.arange(rates.size) * structure.branches + costs.argmin(-1)
    tables = jnp.where(costs.min(-1)[:, None, None] < jnp.inf, found.table[best], searches.space.base)
    status = first_failure(
        status,
        membership(structure, mdp, latent),
        flag(~recurring, Status.SEVERAL_CLASSES),
        flag(searches.certifiable & (possible & ~found.confusing).any(), Status.ILL_CONDITIONED),
    )
    least = jnp.minimum(least.reshape(costs.shape), costs)
    costs, least = (each.min(-1).reshape(rates.shape) for each in (costs, least))
    models = jax.vmap(searches.space.model)(tables)
    return Confusion(dataclasses.replace(models, mask=models.mask | whole.mask), costs, least, status)


def cheapest_confusing(structure: Structure, mdp: MDP, rates: Any, throw: bool) -> Confusion:
    """`Structure.cheapest_confusing`."""
    structure = fitted(structure, mdp)
    check_footprint(work := search_footprint(structure, mdp, True))
    found: Confusion = call(_cheapest, structure, mdp, _on_pairs("rates", rates, mdp), throw=throw, work=work)
    return found.replace(models=dataclasses.replace(found.models, description=mdp.description))
