"""The ceiling, driven from the host: the cost of balanced rates at which boxes rule out every confusing model."""

import itertools
from collections.abc import Iterator

import numpy as np

from jaxrl_bounds.bounds.flow.boxes import Box, saturating
from jaxrl_bounds.bounds.flow.floor import Floor
from jaxrl_bounds.bounds.flow.partition import Leaves, is_point, judged, roots, split
from jaxrl_bounds.bounds.flow.tours import Found
from jaxrl_bounds.bounds.flow.widths import Proposal, proposals
from jaxrl_bounds.numerics.trees import end_to_end, rows_of

_BRANCHING_WORK = 2e8  # in the units of `Steps.box_work`: a few seconds
_MOST_BRANCHED_NODES = 12  # with unknown transitions, the boxes needed grow exponentially in the nodes
_PATIENCE = 12  # proposals without progress


class Ceiling:
    """The state of the proof. Its generators pause whenever the bracket may have changed."""

    def __init__(self, floor: Floor, width: float) -> None:
        """`width` is that of the bracket to aim for, relative to the floor."""
        self.floor, self.steps, self.width = floor, floor.steps, width
        self.upper, self.work = np.inf, 0.0
        self.best: Proposal | None = None
        self.leaves: Leaves | None = None

    def within(self, width: float) -> bool:
        """Whether the bracket is no wider than this."""
        return self.upper <= self.floor.lower * (1 + width)

    def _judged(self, rates: np.ndarray, widths: np.ndarray, boxes: Box, enough: float) -> Leaves:
        self.work += len(boxes.node) * self.steps.box_work
        return judged(self.steps, rates, widths, boxes, enough, self.width / 2)[0]

    def _proved(self, rates: np.ndarray, leaves: Leaves) -> None:
        if (least := leaves.least.min(initial=np.inf)) > 0:
            self.upper = min(self.upper, self.steps.cost(rates) / float(least) * (1 + 1e-12))

    def at_floor(self) -> None:
        """Try the floor's own rates. That is enough for one class, one cycle, or where no model is confusing."""
        steps, floor = self.steps, self.floor
        if not floor.lower:
            widths = np.full(steps.free.size, saturating(steps.network))
            if self._judged(1e-30 * floor.centre, widths, roots(steps), 1.0).least.min() >= 1:
                self.upper = 0.0
                return
        rates = floor.positive(floor.centre)
        self._proved(rates, self._judged(rates, floor.widths(), roots(steps), 1.0))

    def tune(self, most: int) -> Iterator[None]:
        """Search for the rates that the root boxes suit best, in at most so many steps."""
        steps, floor, last, idle = self.steps, self.floor, np.inf, 0
        descent = proposals(steps, floor.positive(floor.centre), floor.widths(), floor.values())
        while idle < 1 and most > 0 and not self.within(self.width):
            batch, most = itertools.islice(descent, min(most, _PATIENCE)), most - _PATIENCE
            for proposal in filter(None, batch):
                if self.best is None or proposal.rates @ steps.gaps < self.best.rates @ steps.gaps:
                    self.best = proposal
                if self.best.rates @ steps.gaps <= floor.lower * (1 + 0.9 * self.width):
                    break
            if self.best is not None:
                leaves = self._judged(*self.best, 1.0)
                self._proved(self.best.rates, leaves)
                excess = self.best.rates @ steps.gaps - floor.lower
                last, idle = excess, idle + (excess > 0.85 * last)
                self.suggest(leaves)
                yield

    def suggest(self, leaves: Leaves) -> None:
        """Offer the floor the cheap models near the mixtures that limit these boxes."""
        floor, anchors = self.floor, 1.0 * (leaves.boxes.node[:, None] == np.arange(self.steps.size))
        starts = Found(leaves.tours, anchors, np.ones_like(anchors), np.ones(len(anchors)))
        found = floor.polished(starts, floor.positive(floor.centre))
        if found.cost.min() < (1 - floor.tolerance if floor.lower else np.inf):
            floor.add(found)

    def branch(self, width: float) -> Iterator[None]:
        """Split the weakest boxes until the bracket is this narrow, the work is spent, or the floor must move."""
        steps, floor, best = self.steps, self.floor, self.best
        if best is None or (steps.network.pairs.open.any() and steps.network.live.sum() > _MOST_BRANCHED_NODES):
            return
        if self.leaves is None:
            self.work, self.widths = 0.0, best.widths  # the boxes keep their meaning only while the widths stay
        # A little of the roots' best rates makes the proof far shorter.
        rates = floor.positive(floor.centre)
        spare, dearer = floor.lower * (1 + width / 2) - rates @ steps.gaps, (best.rates - rates) @ steps.gaps
        rates = rates + (best.rates - rates) * np.clip(spare / dearer, 0, 1) if dearer > 0 else rates
        enough = rates @ steps.gaps / (floor.lower * (1 + 0.99 * width))
        leaves = self._judged(rates, self.widths, roots(steps) if self.leaves is None else self.leaves.boxes, enough)
        while True:
            self.leaves, least = leaves, leaves.least.min(-1)
            self._proved(rates, leaves)
            yield
            least = np.where(is_point(steps, leaves.boxes), np.inf, least)
            order, count = np.argsort(least), min(int((least < enough).sum()), max(32, len(least) // 4))
            if not count or self.work > _BRANCHING_WORK:
                return
            self.suggest(rows_of(leaves, order[: min(count, 16)]))
            if not floor.converged:
                return
            parts, leaves = split(steps, rows_of(leaves, order[:count]), enough), rows_of(leaves, order[count:])
            if len(parts.node):
                leaves = end_to_end(leaves, self._judged(rates, self.widths, parts, enough))
