"""A model from a file's name, a family's or a Gymnasium environment's."""

import re
from pathlib import Path
from typing import Any

from jaxrl_bounds.formats import Options, gymnasium_model, load
from jaxrl_bounds.formats.options import KEYS
from jaxrl_bounds.mdp import MDP
from jaxrl_bounds.models import FAMILIES
from jaxrl_bounds.numerics.status import InputError
from jaxrl_bounds.study.names import build_named


def find_model(text: str, **options: Any) -> MDP:
    """The model in a file, or of a named family. The options are those of `load`."""
    name = text.partition(":")[0]
    if name.strip().lower() == "gymnasium":
        return gymnasium_model(text, **options)
    if re.search(r"[./\\]", name) or len(name) == 1 or (len(text) < 250 and Path(text).is_file()):
        return load(text, **options)
    return family_model(text, options)


def family_model(text: str, options: dict[str, Any], **given: Any) -> MDP:
    """A named family's model, with the options of `load`."""
    mdp: MDP = build_named("model", text, FAMILIES, **given)
    chosen = Options(**options)
    if all(value is None or value is False for value in options.values()):
        return mdp
    chosen.refuse("a named model", "outcome", "layout", *KEYS)
    if chosen.reward_model == "finite":
        raise InputError(f"{text}: finite rewards need a file that gives their values")
    found = {"mask": mdp.mask, "start": mdp.start, "reward_range": mdp.reward_range}
    return chosen.build(mdp.transitions, mdp.rewards, mdp.description, **found)
