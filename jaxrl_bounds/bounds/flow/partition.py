"""Boxes that between them hold every tour, on the host: what their certificates found, and how to split them."""

from typing import NamedTuple

import numpy as np

from jaxrl_bounds.bounds.flow.boxes import Box, Verdict
from jaxrl_bounds.bounds.flow.steps import Steps
from jaxrl_bounds.bounds.flow.tours import Tour
from jaxrl_bounds.numerics.trees import end_to_end, rows_of


class Leaves(NamedTuple):
    """Boxes with their verdicts, along a first axis."""

    boxes: Box
    least: np.ndarray  # by pair
    tours: Tour
    visits: np.ndarray
    looseness: np.ndarray


class Mixtures(NamedTuple):
    """For each box and each allowed pair of its node, the mixture of models that limits the floor."""

    anchors: np.ndarray
    floors: np.ndarray
    pairs: np.ndarray
    divergences: np.ndarray


def roots(steps: Steps) -> Box:
    """A box for each node that has a free pair."""
    nodes = np.unique(steps.homes[steps.free]).astype(np.int32)
    low, allowed = 1.0 * (nodes[:, None] == np.arange(steps.size)), np.tile(steps.network.free, (nodes.size, 1))
    return Box(nodes, allowed, low, np.ones_like(low), np.ones(nodes.size), steps.routes.potentials[nodes])


def judged(
    steps: Steps, rates: np.ndarray, widths: np.ndarray, boxes: Box, enough: float, tolerance: float
) -> tuple[Leaves, Mixtures]:
    """Certify boxes. Each remembers its solution, for the next time."""

    def keep(verdict: Verdict) -> tuple[Verdict, Mixtures]:
        box, anchors = np.nonzero(np.asarray(verdict.least) < np.inf)
        pairs = np.where(np.arange(steps.size) == steps.homes[anchors, None], anchors[:, None], verdict.tour.pairs[box])
        mixtures = Mixtures(anchors, verdict.floors[box, anchors], pairs, verdict.divergences[box, anchors])
        return verdict._replace(divergences=None, floors=None), mixtures

    verdict, mixtures = steps.certify(rates, widths, boxes, enough, tolerance, keep)
    boxes = boxes._replace(factor=verdict.factor, potentials=verdict.tour.potentials)
    return Leaves(boxes, verdict.least, verdict.tour, verdict.visits, verdict.looseness), mixtures


def is_point(steps: Steps, boxes: Box) -> np.ndarray:
    """Whether each box has left nothing to split."""
    anchors = (boxes.allowed & (steps.homes == boxes.node[:, None])).sum(-1)
    return np.asarray(
        (anchors == 1) & ((boxes.high - boxes.low < 3e-6 * boxes.high + 2e-30) | ~steps.network.live).all(-1)
    )


def _recurrent(steps: Steps, boxes: Box) -> Box:
    """Without the pairs that risk a node with no way back to the box's own, and the boxes that then hold no tour."""
    pairs, nodes = steps.network.pairs, np.arange(steps.size)
    targets, members = steps.network.nodes[pairs.successors][..., None] == nodes, 1.0 * (steps.homes[:, None] == nodes)
    must = 1.0 * (targets & (pairs.chances > 0)[..., None]).any(1)
    may = must + (targets & pairs.open[..., None]).any(1) + pairs.anywhere[:, None]
    allowed, before = np.asarray(boxes.allowed), None
    while before is None or (allowed != before).any():
        returns, known = boxes.node[:, None] == nodes, None
        while known is None or (returns != known).any():
            known, returns = returns, returns | ((allowed & (returns @ may.T > 0)) @ members > 0)
        before, allowed = allowed, allowed & (~returns @ must.T == 0)
    idle = ~returns | (allowed @ members == 0)
    possible = ~(idle & (boxes.low > 0)).any(-1)
    # A node that is never visited still needs some pair, for its potential.
    allowed = np.where(idle @ members.T > 0, steps.network.free, allowed)
    boxes = boxes._replace(allowed=allowed, high=np.where(idle, 1e-30, boxes.high))
    return rows_of(boxes, possible)


def split(steps: Steps, leaves: Leaves, enough: float) -> Box:
    """Smaller boxes that hold the same tours.

    A box first gives a box of its own to each anchor that is short of `enough`. Then the node that loses the most is
    split: by its pair while it has a choice, and after that by its visits.
    """
    boxes, index = leaves.boxes, np.arange(len(leaves.least))
    members = steps.homes[:, None] == np.arange(steps.size)
    choices, there = boxes.allowed @ members.astype(np.int64), boxes.node[:, None] == np.arange(steps.size)
    places = (leaves.visits - boxes.low) / np.maximum(boxes.high - boxes.low, 1e-100)
    losses = leaves.looseness * (np.maximum(places * (1 - places), 0) + 0.002)
    # A floor may also be held down by a cycle that the worst tour does not take, so any wide node bears some blame.
    losses += 0.03 * (enough - leaves.least.min(-1, keepdims=True)) * (boxes.high - boxes.low) * np.minimum(choices, 2)
    crowded, exact = choices[there] > 1, np.zeros(index.size, bool)
    if not steps.network.pairs.open.any():
        # With known transitions, the pairs that a tour plays decide its visits.
        open_choice = (leaves.visits > 0) & (choices > 1)
        losses, exact = np.where(open_choice, losses, -1.0), ~open_choice.any(-1)
    nodes = np.where(there | ~steps.network.live, -np.inf, losses).argmax(-1)
    by_pair = ~crowded & ~exact & (choices[index, nodes] > 1)

    def some(chosen: np.ndarray, **changes: np.ndarray) -> Box:
        return rows_of(boxes._replace(**changes), chosen)

    short = (leaves.least < enough) & crowded[:, None]
    parents, anchors = np.nonzero(short)
    alone = some(parents)
    alone = alone._replace(
        allowed=alone.allowed & ~members.T[alone.node] | (anchors[:, None] == np.arange(len(members)))
    )
    rest = boxes.allowed & ~short
    played, elsewhere = leaves.tours.pairs[index, nodes, None] == np.arange(len(members)), ~members.T[nodes]
    here = nodes[:, None] == np.arange(steps.size)
    middle = boxes.low + np.clip(places, 0.1, 0.9) * (boxes.high - boxes.low)
    by_visits = ~crowded & ~exact & ~by_pair
    parts = [
        alone,
        some(crowded & (rest & members.T[boxes.node]).any(-1), allowed=rest),
        some(by_pair, allowed=boxes.allowed & (elsewhere | played)),
        some(by_pair, allowed=boxes.allowed & ~played),
        some(by_visits, high=np.where(here, middle, boxes.high)),
        some(by_visits, low=np.where(here, middle, boxes.low)),
        some(
            ~crowded & exact & (leaves.visits.max(-1) < 2),  # otherwise the tour belongs to another node's box
            low=np.where(there, 1.0, leaves.visits * (1 - 1e-6)),
            high=np.where(there, 1.0, leaves.visits * (1 + 1e-6) + 1e-30),
        ),
    ]
    return _recurrent(steps, end_to_end(*parts))
