"""A model as named arrays, which is how .npz and .mat files hold it."""

import dataclasses
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from jaxrl_bounds.formats.layouts import axes_of, from_layout, from_pairs
from jaxrl_bounds.formats.options import Options, check_entries, users_units
from jaxrl_bounds.mdp import MDP, Description
from jaxrl_bounds.mdp.description import listing
from jaxrl_bounds.mdp.validation import MAX_ACTIONS, MAX_ENTRIES, MAX_REWARD_VALUES
from jaxrl_bounds.numerics.status import InputError

FORMAT_VERSION = 1
MAX_UNPACKED_BYTES = 3 * 8 * MAX_ENTRIES
_VERSION = "jaxrl_bounds_format_version"
_TRANSITIONS = ("transitions", "transition", "probabilities", "p", "t", "q")
_REWARDS, _COSTS = ("rewards", "reward", "r"), ("costs", "cost", "c")
_NUMBERS = ("mask", "start", "reward_range", "reward_variance", "reward_values", "reward_probabilities")
_EXTRAS = (*_NUMBERS, "s_indices", "a_indices", "reward_model", "layout", "states", "actions", _VERSION)
_OURS = ("objective", "notes")  # read only from a file that `save` wrote

Source = Mapping[str, Callable[[], Any]]  # arrays by name, each read only if it is needed


def real(name: str, array: np.ndarray) -> np.ndarray:
    """The array as float64, if it holds real numbers."""
    if array.dtype.kind not in "biuf":
        raise InputError(f"{name} must be a rectangular array of real numbers")
    with np.errstate(all="ignore"):
        return array.astype(np.float64, copy=False)


def _key(names: dict[str, str], what: str, given: str | None, usual: tuple[str, ...]) -> str:
    if given in names:
        return given
    matches = [key for key, name in names.items() if (name == given if given else name.lower() in usual)]
    if len(matches) != 1:
        cause = f"there is no array {given}" if given and not matches else f"cannot tell which array holds the {what}"
        raise InputError(f"{cause}: name one of {listing(names) or 'its arrays'} with {what}_key= (--{what}-key)")
    return matches[0]


def _used_keys(names: dict[str, str], options: Options) -> dict[str, str]:
    """The key of each array that the model needs. `names` gives each key without the struct that it is in."""
    transitions = _key(names, "transitions", options.transitions_key, _TRANSITIONS)
    # Several structs may hold a model each, and their fields must not be mixed.
    struct = transitions.removesuffix(names[transitions])
    near = {key: name for key, name in names.items() if key in (struct + name, options.rewards_key, options.start_key)}
    keys = {name.lower(): key for key, name in near.items()}
    used = {name: key for name, key in keys.items() if name in _EXTRAS or (name in _OURS and _VERSION in keys)}
    used["transitions"] = transitions
    if options.start_key is not None:
        used["start"] = _key(near, "start", options.start_key, ())
    if "reward_probabilities" not in used or options.rewards_key or keys.keys() & {*_REWARDS, *_COSTS}:
        used["rewards"] = _key(near, "rewards", options.rewards_key, _REWARDS + _COSTS)
        if "reward_values" not in used:
            used.pop("reward_probabilities", None)
    return used


def _stacked(name: str, value: Any) -> np.ndarray:
    """An array; or the cells of a MATLAB list along a last axis, as MATLAB would lay them out."""
    if not isinstance(value, list):
        return value
    parts = [_stacked(name, part) for part in value]
    if len({(part.shape, part.dtype.kind == "U") for part in parts}) > 1:
        raise InputError(f"the cells of {name} differ in size or kind")
    if parts:
        check_entries(name, (*parts[0].shape, len(parts), max(part.itemsize for part in parts) // 8))
    return np.stack(parts, -1) if parts else np.zeros(0)


def _texts(name: str, array: np.ndarray, matlab: bool) -> tuple[str, ...]:
    """Labels or notes. Anything but a list, such as a count of the states or their coordinates, gives none."""
    is_list = array.ndim == 1
    if matlab:
        is_list = np.squeeze(array).ndim <= 1 and (array.size > 1 or array.dtype.kind == "U")
    if not is_list:
        return ()
    if array.size > MAX_ACTIONS:
        raise InputError(f"{name} has {array.size:,} entries, past the limit of {MAX_ACTIONS:,}")
    if (
        array.dtype.kind == "U"
        and (array.astype(array.dtype.newbyteorder("=")).ravel().view(np.uint32) >> 16 > 16).any()
    ):
        raise InputError(f"{name} holds invalid characters")
    items = [item.decode(errors="replace") if isinstance(item, bytes) else item for item in array.ravel().tolist()]
    return tuple(f"{item:.15g}" if matlab and isinstance(item, float) else str(item) for item in items)


def _word(found: dict[str, Any], name: str) -> str | None:
    return " ".join(_texts(name, found.pop(name).ravel(), False))[:40] if name in found else None


def _read(source: Source, used: dict[str, str]) -> tuple[dict[str, Any], bool]:
    """The arrays, and whether the transitions came as a list of matrices."""
    found, listed = {}, False
    for name, key in sorted(used.items(), key=lambda item: item[0] != _VERSION):
        value = source[key]()
        found[name] = _stacked(key, value)
        listed |= name == "transitions" and isinstance(value, list) and found[name].ndim == 3
        if name == _VERSION and (version := real(key, found[name]).ravel()[:2].tolist()) != [FORMAT_VERSION]:
            shown = listing(f"{number:g}" for number in version)
            raise InputError(f"this has format version {shown}, and this release reads {FORMAT_VERSION}: upgrade it")
        if sum(max(array.nbytes, 8 * array.size) for array in found.values()) > MAX_UNPACKED_BYTES:
            raise InputError(f"the arrays are past the limit of {MAX_UNPACKED_BYTES >> 20} MB in all")
    return found, listed


def _unrounded(mdp: MDP, found: dict[str, Any], layout: str | None) -> MDP:
    """A saved model with the very bits that were saved, which rescaling its laws once more can move."""
    for name in {"transitions", "start", "reward_probabilities"} & found.keys():
        saved, rescaled = found[name], getattr(mdp, name)
        if name == "transitions" and layout and saved.ndim == len(layout):
            saved = saved.transpose(axes_of(layout.lower()))
        if rescaled is not None and saved.size == rescaled.size:
            saved = saved.reshape(rescaled.shape)
            blocks = zip(np.array_split(saved, 16), np.array_split(rescaled, 16), strict=True)
            if all(np.allclose(*block, rtol=1e-14, atol=0) for block in blocks):
                rescaled[...] = saved
    return mdp.replace()  # which derives the means of finite rewards again


def read_named(source: Source, options: Options, matlab: bool = False) -> MDP:
    """The model, or the batch, in a file's arrays."""
    names = {key: key.rpartition(".")[2] if matlab else key for key in source}
    used = _used_keys(names, options)
    found, listed = _read(source, used)
    saved = found.pop(_VERSION, None) is not None
    states, actions, notes = (
        _texts(key, found.pop(key, np.array(0)), matlab) for key in ("states", "actions", "notes")
    )
    stored, law, objective = (_word(found, name) for name in ("layout", "reward_model", "objective"))
    found = {name: real(used[name], array) for name, array in found.items()}
    found["reward_model"] = law or ("bernoulli" if "rewards" in used else "finite")
    if unused := [key for key in source if key not in used.values()]:
        notes += (f"These arrays were not used: {listing(unused)}.",)
    if matlab and not saved and not (states and actions) and "s_indices" not in found:
        notes += ("States and actions without labels are numbered from 0.",)
    if matlab and not saved and np.size(found.get("start", ())) == 1 and options.start is None:
        raise InputError(
            "start could count from 0 or from 1: give it as a law, or name the state with start= (--start)"
        )
    costs = objective == "costs" or ("rewards" in used and names[used["rewards"]].lower() in _COSTS)
    description, layout = Description(states, actions, costs, notes), options.layout or stored
    if listed and (layout or "ass").lower() not in ("ass", "ssa"):
        raise InputError(f"a cell array holds one matrix for each action, so the layout {layout} does not apply")

    if found.keys() & {"s_indices", "a_indices"}:
        mdp = from_pairs(found, description, options, matlab)
    else:
        mdp = from_layout(found, layout := "ssa" if listed else layout, description, options, matlab)
    return _chosen(_unrounded(mdp, found, layout) if saved else mdp, options.outcome)


def _chosen(mdp: MDP, outcome: str | int | None) -> MDP:
    if outcome is None:
        return mdp
    if not mdp.batch_shape:
        raise InputError("the option outcome does not apply to a file of one model")
    if not (str(outcome).isdecimal() and len(str(outcome)) < 20 and int(outcome) < mdp.batch_shape[0]):
        raise InputError(f"outcome must be the index of a model, from 0 to {mdp.batch_shape[0] - 1}, not {outcome}")
    return mdp.instance(int(outcome))


def arrays_of(mdp: MDP, layout: str) -> dict[str, np.ndarray]:
    """All that a model holds, in the user's units, as `read_named` takes it."""
    layout, costs = "n" * len(mdp.batch_shape) + layout, mdp.description.costs
    means, ends = users_units(mdp)
    arrays: dict[str, Any] = {_VERSION: FORMAT_VERSION, "layout": layout, "objective": "costs" if costs else "rewards"}
    arrays["transitions"] = mdp.transitions.transpose(np.argsort(axes_of(layout)))
    arrays |= {"mask": mdp.mask, "start": mdp.start, "reward_model": mdp.reward_model}
    if mdp.reward_values is None:
        arrays |= {arrays["objective"]: means, "reward_range": ends}
    elif (size := mdp.reward_values.shape[-1]) > MAX_REWARD_VALUES:
        raise InputError(f"a file holds up to {MAX_REWARD_VALUES} reward values, and with the range there are {size}")
    else:
        arrays["reward_values"] = 0.0 - mdp.reward_values if costs else mdp.reward_values
        arrays["reward_probabilities"] = mdp.reward_probabilities
    if mdp.reward_model == "gaussian":
        arrays["reward_variance"] = mdp.reward_variance
    arrays |= {name: text for name, text in dataclasses.asdict(mdp.description).items() if text and name != "costs"}
    for name, value in arrays.items():
        check_entries(name, np.shape(value))
    return {name: np.asarray(value) for name, value in arrays.items()}
