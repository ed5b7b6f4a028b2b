"""Rectangles of instances and seeds: which are done, which are missing, and how to cut the next."""

import itertools
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np


class Piece(NamedTuple):
    """Some seeds of some instances."""

    instances: range
    seeds: range

    @property
    def size(self) -> int:
        """The number of replicates."""
        return len(self.instances) * len(self.seeds)

    def holds(self, other: "Piece") -> bool:
        """Whether the other lies inside this one."""
        return all(own.start <= part.start and part.stop <= own.stop for own, part in zip(self, other, strict=True))

    def cut(self, most: int) -> tuple["Piece", list["Piece"]]:
        """The first piece of at most so many replicates, and the rest."""
        rows, width = max(most // len(self.seeds), 1), min(most, len(self.seeds))
        rest = Piece(self.instances[:rows], self.seeds[width:]), Piece(self.instances[rows:], self.seeds)
        return Piece(self.instances[:rows], self.seeds[:width]), [piece for piece in rest if piece.size]


def tile(whole: Piece, done: Iterable[Piece]) -> tuple[list[Piece], list[Piece]]:
    """Finished pieces and missing ones, which together cover the whole exactly once.

    A finished piece is not used if it reaches outside, or overlaps a larger one.
    """
    inside = sorted(filter(whole.holds, done), key=lambda piece: -piece.size)
    edges = [
        sorted({end for span in spans for end in (span.start, span.stop)}) for spans in zip(whole, *inside, strict=True)
    ]
    places = [{edge: index for index, edge in enumerate(own)} for own in edges]
    free, used = np.ones([len(own) - 1 for own in edges], bool), []
    for piece in inside:
        cells = tuple(slice(place[span.start], place[span.stop]) for place, span in zip(places, piece, strict=True))
        if free[cells].all():
            free[cells] = False
            used.append(piece)

    missing = []
    for _, band in itertools.groupby(range(len(free)), lambda row: free[row].tobytes()):
        rows = list(band)
        turns = np.flatnonzero(np.diff(free[rows[0]], prepend=False, append=False))
        instances = range(edges[0][rows[0]], edges[0][rows[-1] + 1])
        missing += [Piece(instances, range(edges[1][start], edges[1][stop])) for start, stop in turns.reshape(-1, 2)]
    return used, missing


def _box(marked: np.ndarray) -> list[np.ndarray]:
    """Indices along each axis, all of whose combinations are marked. The emptiest slices are dropped first."""
    chosen = [np.arange(size) for size in marked.shape]
    while not marked.all():
        shares = [np.moveaxis(marked, axis, 0).reshape(size, -1).mean(1) for axis, size in enumerate(marked.shape)]
        axis = min((axis for axis, own in enumerate(shares) if own.size > 1), key=lambda axis: shares[axis].min())
        kept = shares[axis] > shares[axis].min()
        kept[0] |= not kept.any()
        chosen[axis], marked = chosen[axis][kept], marked.compress(kept, axis)
    return chosen


def boxes(marked: np.ndarray) -> Iterator[list[list[int]]]:
    """Boxes, as indices along each axis, that hold each marked entry once and no other.

    Each spans all that is left of the first axis if it can, so that learners stay side by side.
    """
    marked = marked.copy()
    while marked.any():
        begun = marked.reshape(len(marked), -1).any(1)
        common = marked & marked[begun].all(0)
        chosen = _box(common if common.any() else marked)
        marked[np.ix_(*chosen)] = False
        yield [own.tolist() for own in chosen]
