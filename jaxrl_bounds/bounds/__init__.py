"""Lower bounds on regret."""

from jaxrl_bounds.bounds.information import exploration_rates
from jaxrl_bounds.bounds.regret import Bound, covers_all_states, lower_bound, simplified_rates

__all__ = ["Bound", "covers_all_states", "exploration_rates", "lower_bound", "simplified_rates"]
