"""Lower bounds on regret."""

from jaxrl_bounds.bounds.information import exploration_rates
from jaxrl_bounds.bounds.regret import Bound, lower_bound, simplified_rates

__all__ = ["Bound", "exploration_rates", "lower_bound", "simplified_rates"]
