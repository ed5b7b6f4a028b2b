"""What every dataset of results holds beside its runs."""

import dataclasses
import json
from typing import TYPE_CHECKING, Any

from jaxrl_bounds.mdp import MDP, Description
from jaxrl_bounds.numerics import InputError

if TYPE_CHECKING:
    import xarray

RESULTS, RESULTS_VERSION = "results.nc", 3
RELEASE = "release"  # the variable that names the release of this package that made each run
LONG_HORIZON = 10**6  # past it, a study of regret also shows regret and visits over log T
PAIR = ("state", "action")
MODEL_AXES: dict[str, tuple[str, ...]] = {
    "transitions": (*PAIR, "next_state"),
    "rewards": PAIR,
    "mask": PAIR,
    "start": ("state",),
    "reward_range": ("end",),
    "reward_variance": (),
    "reward_values": ("outcome",),
    "reward_probabilities": (*PAIR, "outcome"),
}


def stored_model(results: "xarray.Dataset") -> MDP:
    """The model of some results, or the batch of their instances."""
    names = [field.name for field in dataclasses.fields(MDP) if not field.metadata]
    arrays: Any = {name: results[name].values if name in results else None for name in names}
    states, actions = (tuple(results[axis].values.tolist()) for axis in PAIR)
    notes, costs = tuple(json.loads(results.attrs["notes"])), results.attrs["objective"] == "costs"
    description = Description(states=states, actions=actions, costs=costs, notes=notes)
    return MDP(**arrays, reward_model=results.attrs["reward_model"], description=description)


def findings(results: "xarray.Dataset") -> dict[str, Any]:
    """The figures that were worked out when the study finished."""
    if "findings" not in results.attrs:
        raise InputError("these runs have no summary until their study has finished, as that needs the code that ran")
    return json.loads(results.attrs["findings"])
