"""The floor by cutting planes, driven from the host: search at some rates, add the models found, and solve again."""

import jax
import numpy as np

from jaxrl_bounds.bounds.flow.boxes import likely_widths
from jaxrl_bounds.bounds.flow.program import Program
from jaxrl_bounds.bounds.flow.rounds import THOROUGH, certified, query
from jaxrl_bounds.bounds.flow.steps import Steps
from jaxrl_bounds.bounds.flow.tours import Found
from jaxrl_bounds.numerics.trees import end_to_end, rows_of

_STALL = 4 * THOROUGH  # a floor that has stood still for so many rounds has converged, even if the rates have not


class Floor:
    """The state of the search. `lower`, `rates`, `binding` and `weights` always belong together."""

    def __init__(self, steps: Steps, tolerance: float) -> None:
        self.steps, self.tolerance = steps, tolerance
        self.program: Program[Found] = Program(steps, Found.none(steps.size, 0), tolerance)
        self.centre = steps.everywhere  # the cheapest rates at which no model was found too cheap
        self.found = jax.tree.map(np.copy, Found.none(steps.size, steps.free.size))  # each free pair's model
        self.least, self.rounds, self.converged = np.zeros(()), 0, False
        self.history: list[float] = []
        self.lower, self.rates, self.potentials = 0.0, 0 * self.centre, np.zeros(steps.size)
        self.binding, self.weights = self.program.models, np.zeros(0)

    def widths(self) -> np.ndarray:
        """A first choice of the widths of boxes."""
        steps = self.steps
        return np.asarray(likely_widths(steps.network, steps.regrets, self.found, steps.homes[steps.free]))

    def values(self) -> np.ndarray:
        """What a further visit to each pair would add to the floor."""
        return np.maximum(self.steps.gaps - self.potentials[self.program.balanced] @ self.program.balance, 0)

    def met(self) -> bool:
        """Whether the floor has reached the cost of rates that no known model contradicts."""
        return bool(self.steps.gaps @ self.centre <= (1 + self.tolerance) * self.lower)

    def positive(self, rates: np.ndarray) -> np.ndarray:
        """Balanced rates with a trace of every pair's tour added, which keeps all prices within float64."""
        everywhere = self.steps.everywhere
        return rates + everywhere * self.tolerance / 100 * (self.steps.gaps @ rates) / (self.steps.gaps @ everywhere)

    def advance(self) -> None:
        """One round. Only one in which every search also starts afresh can end the search."""
        steps, turn = self.steps, 0 if self.met() else self.rounds % THOROUGH
        rates = self.positive(query(self.program.rates, self.centre, self.least)) if self.lower else self.centre
        if self.rounds and not self.lower:  # the models so far changed only pairs whose rates are next to nothing
            even = np.maximum(self.centre, steps.gaps @ self.centre / steps.regrets / steps.free.size)
            self.add(steps.explore(even, steps.free, self.found, 0, self.tolerance))
        stale = np.flatnonzero(self._moved(rates) | (turn == 0))
        found = steps.explore(rates, steps.free[stale], rows_of(self.found, stale), turn, self.tolerance)
        for whole, part in zip(*map(jax.tree.leaves, (self.found, found)), strict=True):
            whole[stale] = part
        found, self.rounds = self.found, self.rounds + 1
        if turn == 0 and self.lower and steps.size > 1:  # an anchor keeps one model, but several of its own may bind
            found = end_to_end(found, self.polished(self.binding, rates))
        if not self.lower and np.isinf(found.cost).all():
            self.converged = True
            return
        self.add(found, rates)
        self.history.append(self.lower)
        stalled = len(self.history) > _STALL and 0 < self.lower <= self.history[-_STALL - 1] * (1 + self.tolerance)
        self.converged = turn == 0 and (self.met() or stalled)

    def _moved(self, rates: np.ndarray) -> np.ndarray:
        """Whether a pair's search should find a new binding model at these rates, if all laws were Gaussian."""
        found, now = self.found, self.steps.on_pairs(rates, 1.0)[self.found.tour.pairs]
        paid, cost = found.rates * found.divergences, (now * found.divergences).sum(-1)
        hoped = paid.sum(-1) ** 2 / ((paid * found.rates / now).sum(-1) + 1e-300)
        matters = (found.cost < np.inf) & (hoped * self.lower < self.steps.gaps @ rates)
        return matters & (hoped < cost * (1 - self.tolerance / 8))

    def polished(self, starts: Found, rates: np.ndarray) -> Found:
        """Searches from given models, each anchored at the pair that costs it the most."""
        costs = self.steps.on_pairs(rates, 0.0)[starts.tour.pairs] * starts.divergences
        anchors = starts.tour.pairs[np.arange(len(costs)), costs.argmax(-1)]
        return self.steps.explore(rates, anchors, starts, 1, self.tolerance)

    def add(self, found: Found, rates: np.ndarray | None = None) -> None:
        """Take in some models: those of every pair's search, if the `rates` of these searches are given."""
        steps, program = self.steps, self.program
        found = rows_of(found, found.cost < np.inf)
        cuts = steps.cuts(found.tour.pairs, found.divergences)

        def least(rates: np.ndarray) -> float:
            return min((cuts @ rates).min(initial=np.inf), program.least(rates))

        self.centre = self.centre / (min(least(self.centre), 1) if self.lower else least(self.centre))
        if rates is not None:
            self.least = np.asarray(least(rates))
            self.centre = min(self.centre, rates / self.least, key=steps.gaps.dot)
        self.converged &= self.met()
        new = np.flatnonzero(cuts @ program.rates < 1 - self.tolerance / 8)
        program.add(cuts[new], rows_of(found, new))
        costs = program.cuts @ self.centre  # where one cut has set the centre's scale, the solution lies far below it
        if not costs.size or not program.solve(self.centre / max(np.sqrt(costs.min() * costs.max()) / 100, 1)):
            return
        lower = float(certified(program.weights, program.overuse(), steps.regrets))
        if lower > max([self.lower, *self.history]) * (1 - self.tolerance / 8):
            binds = program.weights > 0
            self.binding = rows_of(program.models, binds)
            self.lower, self.rates, self.weights = lower, program.rates, program.weights[binds]
            self.potentials = program.potentials
