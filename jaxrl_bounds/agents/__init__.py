"""Learners, and the parts to write one's own."""

from jaxrl_bounds.agents.adapter import StepByStep
from jaxrl_bounds.agents.base import NO_LIMIT, Episodic, Learner, Plan, Stepwise, doubling_quotas, setting
from jaxrl_bounds.agents.lazy_del import DEL
from jaxrl_bounds.agents.psrl import PSRL
from jaxrl_bounds.agents.published_del import PublishedDEL
from jaxrl_bounds.agents.ucrl2 import UCRL2
from jaxrl_bounds.agents.units import unit_means, unit_scale

LEARNERS: dict[str, type[Learner]] = {"ucrl2": UCRL2, "psrl": PSRL, "del": DEL, "del-published": PublishedDEL}

__all__ = [
    "DEL",
    "LEARNERS",
    "NO_LIMIT",
    "PSRL",
    "UCRL2",
    "Episodic",
    "Learner",
    "Plan",
    "PublishedDEL",
    "StepByStep",
    "Stepwise",
    "doubling_quotas",
    "setting",
    "unit_means",
    "unit_scale",
]
