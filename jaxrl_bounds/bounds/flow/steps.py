"""The compiled steps of a search that the host drives: on all cores, and in slices short enough to stop between."""

import dataclasses
import time
from collections.abc import Callable, Iterator
from typing import TypeVar

import jax
import numpy as np
from scipy import sparse

from jaxrl_bounds.bounds.flow.boxes import Box, Verdict, certify
from jaxrl_bounds.bounds.flow.network import Network
from jaxrl_bounds.bounds.flow.rounds import balanced_cost
from jaxrl_bounds.bounds.flow.routes import Route, Routes, route
from jaxrl_bounds.bounds.flow.tours import Found, explore
from jaxrl_bounds.numerics.batching import over_batch
from jaxrl_bounds.numerics.trees import end_to_end, rows_of
from jaxrl_bounds.numerics.workers import awaited, default_workers, in_background

T = TypeVar("T")
_SLICE = 2**22  # work for each core between two looks at the clock: a fraction of a second


class OutOfTime(Exception):
    """The search has passed its time limit."""


def _rounded(size: int, least: int, most: int) -> int:
    """Sizes are rounded up, so that similar models share their compiled steps."""
    return min(most, max(least, 1 << (size - 1).bit_length()))


def packed(network: Network) -> Network:
    """A network of NumPy arrays, with few more places for nodes and for next states than it needs."""
    pairs, states, nodes = network.pairs, network.nodes.size, int(network.live.sum())
    listed = (pairs.chances > 0) | pairs.open & ~pairs.anywhere[:, None]
    order = np.argsort(~listed, -1, kind="stable")[:, : _rounded(int(listed.sum(-1).max()), 4, states)]
    rows = {name: np.take_along_axis(getattr(pairs, name), order, -1) for name in ("successors", "chances", "open")}
    size = 1 if nodes == 1 and states > 16 else _rounded(nodes, 8, states)
    return network._replace(pairs=pairs._replace(**rows), live=network.live[:size])


def _route(node: jax.Array, network: Network) -> Route:
    return route(network, node)


def _explore(item: tuple[jax.Array, Found, jax.Array], network: Network, routes: Routes, *given: jax.Array) -> Found:
    (anchor, last, turn), (rates, tolerance) = item, given
    return explore(network, routes, rates, anchor, last, turn, tolerance)


def _certify(box: Box, network: Network, *given: jax.Array) -> Verdict:
    return certify(network, given[0], given[1], box, *given[2:])


@dataclasses.dataclass
class Steps:
    """The steps for one packed network of NumPy arrays. Vectors of rates run along its free pairs, `free`."""

    network: Network
    deadline: float  # by `time.monotonic`

    def __post_init__(self) -> None:
        network, pairs = self.network, self.network.pairs
        self.free, self.size = np.flatnonzero(network.free).astype(np.int32), network.live.size
        self.homes, self.gaps = np.asarray(network.nodes)[pairs.states], np.asarray(pairs.gaps)[self.free]
        self.shared, self.moves = jax.device_put(network), self._moves()
        # Roughly the operations in one step of a search, and of a certificate.
        self.search_work = 2000 + self.size * (15 * self.size + 50 * pairs.chances.shape[1])
        self.box_work = self.search_work + 30 * pairs.chances.size
        self._verdict_work = self.box_work + self.homes.size * self.size

        self._compile_certificates()
        each = self._mapped(_route, np.flatnonzero(network.live).astype(np.int32), self.box_work, self.shared)
        each = jax.tree.map(lambda x: np.pad(x, ((0, self.size - len(x)), (0, 0))), each)
        self.routes = Routes.of(network, each, np)
        self.regrets, self.typical, self.everywhere = (np.asarray(x)[self.free] for x in self.routes[2:])

    def _compile_certificates(self) -> None:
        """In another thread, while the search compiles: on a box that holds no tour."""
        ones = np.ones((1, self.size))
        box = Box(np.zeros(1, np.int32), np.zeros((1, self.homes.size), bool), ones, ones, ones[:, 0], ones)
        given = self._given(self.gaps + 1, self.gaps + 1, 1.0, 1.0)
        self._compiled = in_background(lambda: self._mapped(_certify, box, self._verdict_work, *given))

    def seconds_left(self) -> float:
        """The time that is left. If there is none, it raises."""
        if (left := self.deadline - time.monotonic()) <= 0:
            raise OutOfTime
        return left

    def _slices(self, function: Callable[..., T], batch: object, work: int, *given: object) -> Iterator[T]:
        work = max(work // 8, 2**13)
        items, size = len(jax.tree.leaves(batch)[0]), default_workers() * max(_SLICE // work, 1)
        for start in range(0, items, size):
            self.seconds_left()
            yield over_batch(function, (), rows_of(batch, slice(start, start + size)), *given, work=work)

    def _mapped(self, function: Callable[..., T], batch: object, work: int, *given: object) -> T:
        return end_to_end(*self._slices(function, batch, work, *given))

    def on_pairs(self, values: np.ndarray, otherwise: float) -> np.ndarray:
        """From an entry for each free pair to one for every pair."""
        whole = np.full(self.homes.size, otherwise)
        whole[self.free] = values
        return whole

    def _moves(self) -> sparse.csr_array:
        """What a visit to each free pair adds to each node's inflow, less its outflow."""
        pairs, columns = self.network.pairs, np.arange(self.free.size)
        targets, chances = np.asarray(self.network.nodes)[pairs.successors[self.free]], pairs.chances[self.free]
        chances = chances * (targets != self.homes[self.free, None])  # a loop would only cancel
        places = np.r_[targets.ravel(), self.homes[self.free]], np.r_[np.repeat(columns, targets.shape[1]), columns]
        return sparse.csr_array((np.r_[chances.ravel(), -chances.sum(-1)], places), (self.size, self.free.size))

    def cost(self, rates: np.ndarray) -> float:
        """At most the cost of exactly balanced rates that are no lower than these."""
        flows = self.moves.maximum(0) @ rates, -self.moves.minimum(0) @ rates
        return float(balanced_cost(self.gaps @ rates, *flows, self.routes, self.network.live))

    def cuts(self, pairs: np.ndarray, divergences: np.ndarray) -> sparse.csr_array:
        """A row for each model, from its pair and its divergence at each node."""
        rows, nodes = np.nonzero(divergences)
        places = rows, pairs[rows, nodes]
        return sparse.csr_array((divergences[rows, nodes], places), (len(pairs), self.homes.size))[:, self.free]

    def explore(self, rates: np.ndarray, anchors: np.ndarray, last: Found, turn: int, tolerance: float) -> Found:
        """`tours.explore` for each of these anchors."""
        if not anchors.size:
            return last
        batch = anchors, last, np.full(len(anchors), turn)
        work = self.search_work + self.network.pairs.chances.size // 4
        return self._mapped(_explore, batch, work, self.shared, self.routes, self.on_pairs(rates, 1.0), tolerance)

    def certify(
        self,
        rates: np.ndarray,
        widths: np.ndarray,
        boxes: Box,
        enough: float,
        tolerance: float,
        keep: Callable[[Verdict], T],
    ) -> T:
        """`keep` of `boxes.certify`, for each box."""
        awaited(self._compiled)
        given = self._given(rates, widths, enough, tolerance)
        return end_to_end(*map(keep, self._slices(_certify, boxes, self._verdict_work, *given)))

    def _given(self, rates: np.ndarray, widths: np.ndarray, enough: float, tolerance: float) -> tuple[object, ...]:
        return self.shared, self.on_pairs(rates, 1.0), self.on_pairs(widths, 1.0), float(enough), float(tolerance)
