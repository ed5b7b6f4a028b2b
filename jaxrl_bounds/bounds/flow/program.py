"""The linear program over balanced rates, with a row for each confusing model, solved by HiGHS on the host."""

from typing import Generic, TypeVar

import highspy
import numpy as np
from scipy import sparse

from jaxrl_bounds.bounds.flow.steps import Steps
from jaxrl_bounds.numerics.trees import end_to_end, rows_of
from jaxrl_bounds.numerics.workers import awaited, in_background

T = TypeVar("T")
_PATIENCE = 3  # the solves for which a row may be slack before it is dropped
_BRIEF = 10_000  # entries
_BASIC = highspy.HighsBasisStatus.kBasic
_OPTIONS: dict[str, bool | int | float | str] = {
    "output_flag": False,
    "solver": "simplex",
    "simplex_dual_edge_weight_strategy": 1,  # Devex, which costs nothing to start from a given basis
    "small_matrix_value": 1e-12,
    "primal_feasibility_tolerance": 1e-9,
    "dual_feasibility_tolerance": 1e-9,
}


class Program(Generic[T]):
    """min gaps . rates, such that the flows balance and cuts @ rates >= 1.

    `models` is a pytree of arrays with a row for each cut. Each solve scales the columns afresh, as rates span many
    orders of magnitude, and starts from the last basis.
    """

    def __init__(self, steps: Steps, models: T, tolerance: float) -> None:
        self.steps, self.models, self.tolerance = steps, models, tolerance
        self.balanced = np.flatnonzero(steps.network.live)[1:]  # the first node's balance follows from the others'
        self.balance = steps.moves[self.balanced]
        self.cuts, self.idle = sparse.csr_array((0, steps.free.size)), np.zeros(0, np.int64)
        self.columns: list[highspy.HighsBasisStatus] = []
        self.rows = np.full(self.balanced.size, _BASIC, object)
        self.rates, self.weights, self.potentials = np.zeros(steps.free.size), np.zeros(0), np.zeros(steps.size)

    def least(self, rates: np.ndarray) -> float:
        """The least cost of a cut at these rates."""
        return (self.cuts @ rates).min(initial=np.inf)

    def add(self, cuts: sparse.csr_array, models: T) -> None:
        """Add rows, and drop those that have long been slack."""
        nodes, count = self.balanced.size, cuts.shape[0]
        kept = np.flatnonzero((self.idle < _PATIENCE) | (self.rows[nodes:] != _BASIC))
        self.cuts = sparse.vstack([self.cuts[kept], cuts], "csr")
        self.models = end_to_end(rows_of(self.models, kept), models)
        self.idle, self.weights = np.pad(self.idle[kept], (0, count)), np.pad(self.weights[kept], (0, count))
        self.rows = np.r_[self.rows[:nodes], self.rows[nodes + kept], np.full(count, _BASIC, object)]

    def solve(self, near: np.ndarray) -> bool:
        """Update the solution, unless HiGHS fails. It should lie `near` these positive rates."""
        steps, size = self.steps, near @ self.steps.gaps
        units = np.maximum(near, np.minimum(1e-3 * steps.typical, 1e-6 * size / steps.regrets))
        balance = self.balance.multiply(units).tocsr()
        largest = abs(balance).max(1).toarray().ravel() if self.balanced.size else np.zeros(0)
        cuts = self.cuts.copy()
        # An entry is left out if it cannot matter even when all regret goes to its pair. The certificate counts it.
        cuts.data[cuts.data * size < 1e-3 * self.tolerance * steps.regrets[cuts.indices]] = 0
        cuts.eliminate_zeros()
        matrix = sparse.vstack([balance.multiply(1 / largest[:, None]), cuts.multiply(units)], "csr")
        nodes, cost_unit = len(largest), size / len(units)

        solver, lp = highspy.Highs(), highspy.HighsLp()
        for name, value in (_OPTIONS | {"time_limit": steps.seconds_left()}).items():
            solver.setOptionValue(name, value)
        lp.num_row_, lp.num_col_ = matrix.shape
        lp.col_cost_ = steps.gaps * units / cost_unit
        lp.col_lower_, lp.col_upper_ = np.zeros(len(units)), np.full(len(units), np.inf)
        lp.row_lower_ = np.r_[np.zeros(nodes), np.ones(len(self.idle))]
        lp.row_upper_ = np.r_[np.zeros(nodes), np.full(len(self.idle), np.inf)]
        lp.a_matrix_.format_ = highspy.MatrixFormat.kRowwise
        lp.a_matrix_.start_, lp.a_matrix_.index_, lp.a_matrix_.value_ = matrix.indptr, matrix.indices, matrix.data
        solver.passModel(lp)
        if self.columns:
            basis = highspy.HighsBasis()
            basis.col_status, basis.row_status = self.columns, list(self.rows)
            solver.setBasis(basis)
        if matrix.nnz > _BRIEF:
            awaited(in_background(solver.run))  # so that this thread can take Ctrl-C
        else:
            solver.run()
        if solver.getModelStatus() != highspy.HighsModelStatus.kOptimal:
            self.columns = []
            return False
        solution, basis = solver.getSolution(), solver.getBasis()
        self.columns, self.rows = basis.col_status, np.array(basis.row_status, object)
        prices = np.array(solution.row_dual) * cost_unit
        self.rates = np.maximum(solution.col_value, 0) * units
        self.potentials, self.weights = np.zeros(steps.size), np.maximum(prices[nodes:], 0)
        self.potentials[self.balanced] = prices[:nodes] / largest
        self.idle = np.where(self.weights > 0, 0, self.idle + 1)
        return True

    def overuse(self) -> np.ndarray:
        """By how much the dual solution charges each pair more than its gap."""
        return self.weights @ self.cuts + self.potentials[self.balanced] @ self.balance - self.steps.gaps
