"""The whole search, driven from the host: the floor, the ceiling, and the floor again if that finds a model."""

from collections.abc import Callable, Iterator

import jax
import numpy as np

from jaxrl_bounds.bounds.flow.ceiling import Ceiling
from jaxrl_bounds.bounds.flow.floor import Floor
from jaxrl_bounds.bounds.flow.network import Network
from jaxrl_bounds.bounds.flow.rounds import accuracies
from jaxrl_bounds.bounds.flow.solution import Bracket, Solution
from jaxrl_bounds.bounds.flow.steps import OutOfTime, Steps, packed
from jaxrl_bounds.bounds.flow.tours import Found

Report = Callable[[float, float], None]  # called with the bracket so far
_LONG = 1e7  # the work of a round, past which a ceiling is found early
_EARLY = {1: 4, 9: 12}  # the rounds after which that is done, and in how many steps
_STAGES = 0.1, 0.03, 0.008  # the widths that branching reaches on its way
_MOST_PROPOSALS = 120


def _course(floor: Floor, ceiling: Ceiling, max_rounds: int) -> Iterator[None]:
    long = floor.steps.size > 1 and floor.steps.search_work * floor.steps.free.size > _LONG

    def converge() -> Iterator[None]:
        while not floor.converged and floor.rounds < max_rounds:
            floor.advance()
            yield
            if long and floor.rounds in _EARLY and not floor.converged:
                yield from ceiling.tune(_EARLY[floor.rounds])

    yield from converge()
    ceiling.at_floor()
    yield
    yield from ceiling.tune(_MOST_PROPOSALS)
    yield from converge()
    for width in [*(stage for stage in _STAGES if stage > ceiling.width), ceiling.width]:
        while floor.converged and floor.lower and not ceiling.within(width):
            yield from ceiling.branch(width)
            if floor.converged and not ceiling.within(width):
                return
            yield from converge()


def solve(
    network: Network, tolerance: float | jax.Array | None, max_rounds: int, deadline: float, report: Report
) -> Solution:
    """Solve a network of NumPy arrays. At the deadline, by `time.monotonic`, it gives the bracket so far."""
    network, empty = packed(network), not network.free.any()
    nodes, zeros = network.live.size, np.zeros(network.free.size)
    unknown = Bracket(0.0, 0.0 if empty else np.inf, empty, zeros, zeros > 0)
    blank = Solution(unknown, np.zeros(nodes), Found.none(nodes, 0), zeros[:0])
    if empty:
        return blank
    try:
        steps = Steps(network, deadline)
    except OutOfTime:
        return blank
    width, accuracy = accuracies(network, tolerance)
    floor = Floor(steps, float(accuracy))
    ceiling = Ceiling(floor, float(width))
    try:
        for _ in _course(floor, ceiling, max_rounds):
            report(floor.lower, ceiling.upper)
    except OutOfTime:
        pass
    hopeless = steps.on_pairs(np.isinf(floor.found.cost) * floor.converged, 0.0) > 0
    converged = floor.converged and floor.lower > 0  # a floor of 0 is only an answer if the ceiling is 0 too
    bracket = Bracket(floor.lower, ceiling.upper, converged, steps.on_pairs(floor.rates, 0.0), hopeless)
    return Solution(bracket, floor.potentials, floor.binding, floor.weights)
