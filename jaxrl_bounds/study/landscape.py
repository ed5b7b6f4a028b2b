"""Following K's gradient with optax, to the models and the structures that are easiest or hardest."""

from collections.abc import Callable
from typing import Any, Literal, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from jaxrl_bounds.bounds import Bound, lower_bound
from jaxrl_bounds.mdp import MDP
from jaxrl_bounds.mdp.reach import present_states
from jaxrl_bounds.mdp.rewards import reward_outcomes
from jaxrl_bounds.numerics.arguments import whole_number
from jaxrl_bounds.numerics.precision import plain_call, to_numpy
from jaxrl_bounds.numerics.status import InputError
from jaxrl_bounds.structures import Structure, reward_unit
from jaxrl_bounds.structures.operations import as_arrays, raise_with_cause

Goal = Literal["hardest", "easiest"]
_HALVINGS = 8


class Search(NamedTuple):
    """The best point that a local search met."""

    best: Any  # a model, or a structure's parameters
    bound: Bound
    history: np.ndarray  # K at the start and after each step; fewer if no shorter step gave a K


def _descend(
    score: Callable[[Any], Any], settle: Callable[[Any], Any], start: Any, goal: Goal, steps: int, optimiser: Any
) -> Search:
    """`score` gives ((loss, (bound, allowed)), gradient), and `settle` mends a point after a step."""
    import optax  # slow to import

    optimiser = optimiser or optax.adam(optax.cosine_decay_schedule(0.05, steps, 0.02))
    point, memory, history, best = start, optimiser.init(start), [], None
    (loss, (bound, allowed)), gradient = score(point)
    for step in range(steps + 1):
        history.append(float(bound.value))
        if allowed and (best is None or _sign(goal) * (bound.value - best[1].value) < 0):
            best = point, bound
        if step == steps or bound.value == 0:
            break
        updates, memory = optimiser.update(gradient, memory, point)
        for halvings in range(_HALVINGS):
            trial = settle(optax.apply_updates(point, optax.tree.scale(0.5**halvings, updates)))
            (loss, (bound, allowed)), gradient = score(trial)
            if all(np.isfinite(x).all() for x in jax.tree.leaves((loss, gradient))):
                break
        else:
            break
        point = trial
    if best is None:
        raise InputError("the search met no model whose gaps reach the floor: lower least_gap, or take more steps")
    return Search(*to_numpy(best), np.array(history))


def _sign(goal: Goal) -> int:
    if goal not in ("hardest", "easiest"):
        raise InputError(f"the goal must be 'hardest' or 'easiest', not {goal!r}")
    return -1 if goal == "hardest" else 1


def _loss(bound: Bound, goal: Goal) -> jax.Array:
    return _sign(goal) * jnp.log(bound.value + 1e-30)


def _encoded(mdp: MDP) -> dict[str, jax.Array]:
    """Unbounded coordinates of a model: the logarithms of its laws, and Gaussian means."""
    laws = {"transitions": mdp.transitions, "rewards": reward_outcomes(mdp)[1]}
    point = {name: jnp.log(jnp.maximum(law, 1e-300)) for name, law in laws.items()}
    return point | ({"means": jnp.asarray(mdp.rewards) / reward_unit(mdp)} if mdp.reward_model == "gaussian" else {})


def _decoded(point: dict[str, jax.Array], like: MDP) -> MDP:
    """Probabilities that are 0 in `like` stay so."""
    values, laws = reward_outcomes(like)
    mdp = like.replace(
        transitions=jax.nn.softmax(point["transitions"], where=(like.transitions > 0) | ~like.mask[..., None])
    )
    if "means" in point:
        return mdp.replace(rewards=point["means"] * reward_unit(like))
    if not values.size:
        return mdp
    laws = jax.nn.softmax(point["rewards"], where=(laws > 0) | ~like.mask[..., None])
    return (
        mdp.replace(reward_probabilities=laws) if like.reward_model == "finite" else mdp.replace(rewards=laws @ values)
    )


def search_models(
    mdp: MDP,
    structure: Structure | None = None,
    *,
    least_gap: float,
    goal: Goal = "hardest",
    steps: int = 100,
    optimiser: Any = None,
) -> Search:
    """From a model, follow the gradient of log K through the models of a structure that have the same support.

    Args:
        least_gap: the floor on the gaps of all but one action in each state. Without one, K has no maximum.
        optimiser: any optax optimiser. By default Adam, with a rate that falls from 0.05. It moves the logarithms
            of probabilities, and Gaussian means in units of their scale.
    """
    steps = whole_number("steps", steps, 1, 10**6)
    if not 0 < least_gap < np.inf or mdp.batch_shape:
        raise InputError(f"search_models takes one model, and a positive least_gap, not {least_gap!r}")
    lower_bound(mdp, structure)  # for its errors

    def loss(point: Any) -> tuple[jax.Array, Any]:
        bound = lower_bound(_decoded(point, mdp), structure, throw=False)
        gaps = jnp.minimum(jnp.sort(bound.gaps, -1)[:, 1:], 2 * least_gap) / least_gap
        # K grows no faster than 1 / gap, so this penalty wins. It aims a little past the floor.
        penalty = 3 * jnp.maximum(0.01 - jnp.log(gaps + 1e-9), 0).sum()
        return _loss(bound, goal) + penalty, (bound, (gaps >= 1).all())

    def settle(point: Any) -> Any:
        if structure is None:
            return point
        # With no weight, an absent state gives way to the others.
        return _encoded(structure.project(_decoded(point, mdp), present_states(mdp)[:, None], throw=False))

    with plain_call():
        found = _descend(jax.value_and_grad(loss, has_aux=True), settle, _encoded(mdp), goal, steps, optimiser)
        return found._replace(best=to_numpy(_decoded(found.best, mdp)))


def search_structures(
    mdp: MDP,
    build: Callable[[Any], Structure],
    parameters: Any,
    *,
    goal: Goal = "easiest",
    steps: int = 100,
    optimiser: Any = None,
) -> Search:
    """Follow the gradient of log K through the structures `build(parameters)`, for any pytree of float arrays.

    A step that leaves the model outside is halved, so it is best if `build` always holds the model, as
    `Lipschitz(coordinates).tightest(mdp)` does. The optimiser is as in `search_models`.
    """
    steps = whole_number("steps", steps, 1, 10**6)
    if mdp.batch_shape:
        raise InputError("search_structures takes one model")

    def loss(parameters: Any) -> tuple[jax.Array, Any]:
        bound = lower_bound(mdp, build(parameters), throw=False)
        return _loss(bound, goal), (bound, True)

    with plain_call():
        start = jax.tree.map(lambda x: jnp.asarray(x, jnp.float64), parameters)
        score = jax.jit(jax.value_and_grad(loss, has_aux=True))
        raise_with_cause(np.asarray(score(start)[0][1][0].status), as_arrays(build(start)), mdp)
        return _descend(score, lambda point: point, start, goal, steps, optimiser)
