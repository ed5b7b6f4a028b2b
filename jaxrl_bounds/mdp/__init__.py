"""Models, their reward laws, one transition, and the counts that learners keep."""

from jaxrl_bounds.mdp.counts import Counts, Spec
from jaxrl_bounds.mdp.description import Description
from jaxrl_bounds.mdp.model import MDP
from jaxrl_bounds.mdp.transition import Transition, step

__all__ = ["MDP", "Counts", "Description", "Spec", "Transition", "step"]
