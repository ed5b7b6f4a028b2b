"""What a round of cutting planes decides, whichever method solves its linear program. Arrays are NumPy's or JAX's."""

from typing import TypeVar

import jax
import numpy as np

from jaxrl_bounds.bounds.flow.network import Network
from jaxrl_bounds.bounds.flow.routes import Routes

Numbers = TypeVar("Numbers", np.ndarray, jax.Array)
THOROUGH = 4  # every search also starts afresh in one round of so many
MAX_ROUNDS = 200


def query(vertex: Numbers, centre: Numbers, least: Numbers) -> Numbers:
    """The rates at which to search. The program's own are 0 on some pairs, so the best feasible ones are mixed in.

    `least` was the least cost of a confusing model at the last query. The nearer it was to 1, the bolder this one.
    """
    return vertex + (centre - vertex) * (0.4 - 0.3 * (least > 0.99) - 0.09 * (least > 0.9999))


def certified(weights: Numbers, overuse: Numbers, regrets: Numbers) -> Numbers:
    """A floor under the program's value from any dual solution, which charges each pair `overuse` more than its gap.

    Balanced rates that cost K visit a pair at most K / regret times, where regret is that of its cheapest tour.
    """
    return weights.sum() * (1 - 1e-12) / (1 + (overuse * (overuse > 0) / regrets).sum())


def accuracies(network: Network, tolerance: float | jax.Array | None) -> tuple[jax.Array, jax.Array]:
    """The width of the bracket to aim for, and the accuracy of the searches.

    By default one class is solved to 1e-6 and other models until they are tight, with further digits where cheap.
    """
    single, few = network.live.sum() == 1, network.free.sum() <= 32
    width = 8e-4 - (8e-4 - 1e-6) * single if tolerance is None else tolerance + 0 * single
    return width, width / (2 + 6 * few + 72 * (few & ~single & (tolerance is None)))


def balanced_cost(cost: Numbers, inflows: Numbers, outflows: Numbers, routes: Routes, live: Numbers) -> Numbers:
    """At most the cost of rates once the error in their flows has been mended, by routes through the best node.

    A linear program overlooks a flow below its tolerance, which across a bottleneck can still cost much.
    """
    xp, regrets = cost.__array_namespace__(), -routes.potentials  # to each row's node, from each column's
    doubt = 4e-16 * (inflows + outflows)
    surplus, lack = (xp.maximum(sign * (inflows - outflows), 0) + doubt for sign in (1, -1))
    return cost + xp.where(live, regrets @ surplus + lack @ regrets, xp.inf).min()
