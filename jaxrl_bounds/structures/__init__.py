"""Structures: what a learner knows about its model, as sets of models."""

from jaxrl_bounds.structures.base import Structure, Unstructured, reward_unit
from jaxrl_bounds.structures.conformance import check_structure
from jaxrl_bounds.structures.constraints import Constraints, Differences, Known, Radii
from jaxrl_bounds.structures.geometry import Distances
from jaxrl_bounds.structures.intersection import Intersection
from jaxrl_bounds.structures.known import KnownRewards, KnownSupport, KnownTransitions, Linear
from jaxrl_bounds.structures.lipschitz import Lipschitz
from jaxrl_bounds.structures.operations import Confusion
from jaxrl_bounds.structures.parametric import Parametric, QFunction
from jaxrl_bounds.structures.shapes import Concave, Convex, Monotone, Smooth, Unimodal

__all__ = [
    "Concave",
    "Confusion",
    "Constraints",
    "Convex",
    "Differences",
    "Distances",
    "Intersection",
    "Known",
    "KnownRewards",
    "KnownSupport",
    "KnownTransitions",
    "Linear",
    "Lipschitz",
    "Monotone",
    "Parametric",
    "QFunction",
    "Radii",
    "Smooth",
    "Structure",
    "Unimodal",
    "Unstructured",
    "check_structure",
    "reward_unit",
]
