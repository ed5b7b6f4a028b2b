"""The linear program over balanced rates, with a row for each confusing model, solved by HiGHS on the host."""

import highspy
import numpy as np
from scipy import sparse

_PATIENCE = 3  # the solves for which a row may be slack before it is dropped
_BASIC = highspy.HighsBasisStatus.kBasic


class Program:
    """min gaps . rates, such that balance @ rates = 0 and cuts @ rates >= 1.

    Each solve scales the columns afresh, as rates span many orders of magnitude, and starts from the last basis.
    """

    def __init__(self, gaps: np.ndarray, balance: sparse.csr_array, regrets: np.ndarray, tolerance: float) -> None:
        self.gaps, self.balance, self.regrets, self.tolerance = gaps, balance, regrets, tolerance
        self.cuts = sparse.csr_array((0, gaps.size))
        self.names = np.zeros(0, np.int64)  # the caller's number for each cut
        self.idle = np.zeros(0, np.int64)
        self.columns: list[highspy.HighsBasisStatus] = []
        self.rows = np.full(balance.shape[0], _BASIC, object)
        self.rates, self.weights, self.potentials = np.zeros(gaps.size), np.zeros(0), np.zeros(balance.shape[0])

    def add(self, cuts: sparse.csr_array, names: np.ndarray) -> None:
        """Add rows, and drop those that have long been slack."""
        self.keep((self.idle < _PATIENCE) | (self.rows[self.balance.shape[0] :] != _BASIC))
        self.cuts, self.names = sparse.vstack([self.cuts, cuts], "csr"), np.r_[self.names, names]
        self.idle, self.weights = (np.pad(x, (0, len(names))) for x in (self.idle, self.weights))
        self.rows = np.r_[self.rows, np.full(len(names), _BASIC, object)]

    def keep(self, kept: np.ndarray) -> None:
        """Drop the other cuts."""
        self.cuts, self.names, self.idle, self.weights = (
            x[np.flatnonzero(kept)] for x in (self.cuts, self.names, self.idle, self.weights)
        )
        self.rows = self.rows[np.r_[np.ones(self.balance.shape[0], bool), kept]]

    def solve(self, units: np.ndarray, seconds: float) -> bool:
        """Update the solution, unless HiGHS fails or runs out of time. `units` are typical sizes of the rates."""
        balance, size = self.balance.multiply(units).tocsr(), units @ self.gaps
        largest = np.maximum(abs(balance).max(1).toarray().ravel(), 1e-300)
        cuts = self.cuts.copy()
        # An entry is left out if it cannot matter even when all regret goes to its pair. The certificate counts it.
        cuts.data[cuts.data * size < 1e-3 * self.tolerance * self.regrets[cuts.indices]] = 0
        cuts.eliminate_zeros()
        matrix = sparse.vstack([balance.multiply(1 / largest[:, None]), cuts.multiply(units)], "csr")
        nodes, cost_unit = len(largest), size / len(units)

        solver, lp = highspy.Highs(), highspy.HighsLp()
        for name, value in (_OPTIONS | {"time_limit": max(seconds, 1e-3)}).items():
            solver.setOptionValue(name, value)
        lp.num_row_, lp.num_col_ = matrix.shape
        lp.col_cost_ = self.gaps * units / cost_unit
        lp.col_lower_, lp.col_upper_ = np.zeros(len(units)), np.full(len(units), np.inf)
        lp.row_lower_ = np.r_[np.zeros(nodes), np.ones(len(self.names))]
        lp.row_upper_ = np.r_[np.zeros(nodes), np.full(len(self.names), np.inf)]
        lp.a_matrix_.format_ = highspy.MatrixFormat.kRowwise
        lp.a_matrix_.start_, lp.a_matrix_.index_, lp.a_matrix_.value_ = matrix.indptr, matrix.indices, matrix.data
        solver.passModel(lp)
        if self.columns:
            basis = highspy.HighsBasis()
            basis.col_status, basis.row_status = self.columns, list(self.rows)
            solver.setBasis(basis)
        solver.run()
        if solver.getModelStatus() != highspy.HighsModelStatus.kOptimal:
            self.columns = []
            return False
        solution, basis = solver.getSolution(), solver.getBasis()
        self.columns, self.rows = basis.col_status, np.array(basis.row_status, object)
        prices = np.array(solution.row_dual) * cost_unit
        self.rates = np.maximum(solution.col_value, 0) * units
        self.potentials, self.weights = prices[:nodes] / largest, np.maximum(prices[nodes:], 0)
        self.idle = np.where(self.weights > 0, 0, self.idle + 1)
        return True

    def overuse(self) -> np.ndarray:
        """By how much the dual solution charges each pair more than its gap."""
        return self.weights @ self.cuts + self.potentials @ self.balance - self.gaps


_OPTIONS: dict[str, bool | int | float | str] = {
    "output_flag": False,
    "threads": 1,
    "solver": "simplex",
    "simplex_dual_edge_weight_strategy": 1,  # Devex, which costs nothing to start from a given basis
    "small_matrix_value": 1e-12,
    "primal_feasibility_tolerance": 1e-9,
    "dual_feasibility_tolerance": 1e-9,
}
