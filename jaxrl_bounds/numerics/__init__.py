"""Statuses, root finding, random variates, divergences and confidence sets."""

from jaxrl_bounds.numerics.confidence import max_kl, max_l1
from jaxrl_bounds.numerics.lanes import when
from jaxrl_bounds.numerics.lifts import kinf
from jaxrl_bounds.numerics.status import InputError, SolverError, Status, failed
from jaxrl_bounds.numerics.variates import dirichlet, normal

__all__ = ["InputError", "SolverError", "Status", "dirichlet", "failed", "kinf", "max_kl", "max_l1", "normal", "when"]
