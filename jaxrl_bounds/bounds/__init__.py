"""Lower bounds on regret and on samples, and published guarantees."""

from jaxrl_bounds.bounds.characteristic import CharacteristicTime, characteristic_time
from jaxrl_bounds.bounds.confusing import ConfusingModels
from jaxrl_bounds.bounds.guarantees import Guarantee, Guarantees, adversarial_guarantee
from jaxrl_bounds.bounds.information import exploration_rates
from jaxrl_bounds.bounds.itinerary import Itinerary
from jaxrl_bounds.bounds.regret import lower_bound
from jaxrl_bounds.bounds.result import Bound
from jaxrl_bounds.bounds.sample_guarantees import Goal, SampleBound, identification_bounds, sample_guarantees
from jaxrl_bounds.bounds.simplified import SimplifiedBound, shared_rates, simplified_bound, simplified_rates
from jaxrl_bounds.bounds.tracking import Tracker

__all__ = [
    "Bound",
    "CharacteristicTime",
    "ConfusingModels",
    "Goal",
    "Guarantee",
    "Guarantees",
    "Itinerary",
    "SampleBound",
    "SimplifiedBound",
    "Tracker",
    "adversarial_guarantee",
    "characteristic_time",
    "exploration_rates",
    "identification_bounds",
    "lower_bound",
    "sample_guarantees",
    "shared_rates",
    "simplified_bound",
    "simplified_rates",
]
