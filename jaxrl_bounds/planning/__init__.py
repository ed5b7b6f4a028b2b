"""Average-reward, discounted and optimistic planning; stationary laws and the diameter."""

from jaxrl_bounds.planning.average import Solution, solve
from jaxrl_bounds.planning.chains import stationary_law
from jaxrl_bounds.planning.discounted import DiscountedSolution, solve_discounted
from jaxrl_bounds.planning.howard import policy_iteration
from jaxrl_bounds.planning.optimistic import extended_value_iteration
from jaxrl_bounds.planning.travel import covers_all_states, diameter

__all__ = [
    "DiscountedSolution",
    "Solution",
    "covers_all_states",
    "diameter",
    "extended_value_iteration",
    "policy_iteration",
    "solve",
    "solve_discounted",
    "stationary_law",
]
