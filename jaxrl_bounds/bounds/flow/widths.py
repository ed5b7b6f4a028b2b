"""The rates and widths that give the least ceiling without branching.

At a price 1 / b(z) for each pair, let G(z) be the regret of z's cheapest tour when every pair on it may be tilted at
its price. The root boxes then prove any balanced rates of at least b / G feasible, with the widths 1 / G. So only the
prices remain to be chosen. A lower price spares the other pairs' tours, and costs the pair itself.
"""

import operator
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from scipy import sparse

from jaxrl_bounds.bounds.flow.boxes import Box
from jaxrl_bounds.bounds.flow.partition import judged, roots
from jaxrl_bounds.bounds.flow.program import Program
from jaxrl_bounds.bounds.flow.steps import Steps
from jaxrl_bounds.numerics.trees import rows_of

_MOST_DROP = 0.2  # the share by which one step may lower a tour's regret, to first order


class Proposal(NamedTuple):
    """Balanced rates that these boxes should prove feasible."""

    rates: np.ndarray
    widths: np.ndarray
    boxes: Box


def _cautious(moves: np.ndarray, elasticities: sparse.csr_array) -> np.ndarray:
    """The moves, with the falls shortened that would together take too much off some tour's regret."""
    drops = np.maximum(elasticities @ np.expm1(np.maximum(-moves, 0)) / _MOST_DROP, 1)
    blame = elasticities.multiply((drops / np.maximum(elasticities.max(1).toarray().ravel(), 1e-300))[:, None])
    return np.where(moves < 0, moves / np.maximum(blame.max(0).toarray().ravel(), 1), moves)


def proposals(steps: Steps, rates: np.ndarray, widths: np.ndarray, values: np.ndarray) -> Iterator[Proposal | None]:
    """A descent on the logarithms of b, from 1.5 rates / widths. It gives None for an infeasible step.

    `values` is a guess at what a further visit to each pair costs, travel included.
    """
    guess, inverse = rates, 1.5 * rates / widths
    boxes, feasible, best, distant = roots(steps), None, (np.inf, inverse), True
    gains, slopes, moves, failures = np.full(rates.size, 0.5), 0 * rates, 0 * rates, 0
    while (inverse * widths < 1e100).all():
        start = boxes._replace(factor=np.ones_like(boxes.factor))
        leaves, mixtures = judged(steps, inverse * widths, widths, start, -np.inf, 1e-2)
        mixtures = rows_of(mixtures, np.argsort(mixtures.anchors))
        if (leaves.boxes.factor != 1).any() or (mixtures.floors > 0).sum() < rates.size:
            failures, gains = failures + 1, np.where(moves < 0, gains / 2, gains)
            if feasible is None:
                inverse = inverse * 2**failures
            else:
                retreat = np.sqrt(inverse * feasible) if failures == 1 else feasible * 1.02**failures
                inverse, distant = np.maximum(inverse, retreat), False
            yield None
            continue
        elasticities = steps.cuts(mixtures.pairs, mixtures.divergences / mixtures.floors[:, None])
        elasticities = elasticities.multiply(inverse * widths).tocsr()  # of each G in each b
        boxes, feasible, failures, widths = leaves.boxes, inverse, 0, widths / mixtures.floors
        needed = np.maximum(inverse * widths, 1e-9 * (guess @ steps.gaps) / steps.regrets / rates.size)
        program = Program(steps, (), 0.0)
        program.add(sparse.diags_array(1 / needed, format="csr"), ())
        if not program.solve(np.maximum(needed, rates)):
            return
        rates, values = np.maximum(program.rates, needed), 0.8 * values + 0.2 * program.weights / needed
        best = min(best, (cost := rates @ steps.gaps, inverse), key=operator.itemgetter(0))
        yield Proposal(rates, widths, boxes)

        # Where the start overrated G by far, a lower b lowers the rate in proportion.
        moves = np.log(2 * guess / needed).clip(-2, 0) * (elasticities.diagonal() < 0.5)
        distant &= cost > 4 * guess @ steps.gaps and moves.min() < -0.3
        if cost > 1.2 * best[0]:
            inverse, gains, moves = best[1], gains / 3, 0 * moves
        elif not distant:
            # At the best prices, what a rise in b costs its own pair equals what it saves on all the tours.
            nearly = np.where(rates > 1.001 * needed, 0.03 * (needed / rates) ** 4, 0.0)  # it may bind after the step
            costs = (values + 0.01 * steps.gaps + (nearly + 1e-9) * steps.regrets) * needed
            last, slopes = slopes, np.log(np.maximum(costs @ elasticities / costs, 1e-3))
            gains = np.where(slopes * last < 0, gains / 2, np.minimum(1.2 * gains, 3))
            moves = np.clip(gains * slopes, -0.3 - gains / 4, np.minimum(np.log(rates / needed) / 2 + 0.1, 1))
            moves = _cautious(moves, elasticities)
        inverse = inverse * np.exp(moves)
