"""Reading users' model files."""

import os
from pathlib import Path
from typing import Any

from jaxrl_bounds.formats.archive import read_archive
from jaxrl_bounds.formats.options import Options
from jaxrl_bounds.formats.transition_list import read_transition_list
from jaxrl_bounds.mdp import MDP
from jaxrl_bounds.numerics.status import InputError

__all__ = ["Options", "load"]

_READERS = {".npz": read_archive} | dict.fromkeys((".csv", ".tsv", ".tab", ".txt", ""), read_transition_list)


def load(path: str | os.PathLike[str], **options: Any) -> MDP:
    """Read a model from a transition list (.csv, .tsv, .txt) or from arrays (.npz).

    Args:
        path: the file.
        reward_model, reward_range, reward_variance, normalise: as in `MDP.from_arrays`.
        start: the label of the first state; by default the lowest number, or the first name.
        outcome: which model to take from a table with an `idoutcome` column.
        layout: an archive's axes: "sas", "ass" or "ssa".
        transitions_key, rewards_key: the names of an archive's arrays.
    """
    file, chosen = Path(path), Options(**options)
    try:
        if not file.is_file():
            raise InputError("this is not a file" if file.exists() else "there is no such file")
        if file.suffix.lower() not in _READERS:
            raise InputError(f"cannot read {file.suffix} files: save the model as .csv, .tsv or .npz")
        return _READERS[file.suffix.lower()](file, chosen)
    except InputError as error:
        raise InputError(f"{file}: {error}") from None
    except OSError as error:
        raise InputError(f"{file}: {error.strerror or error}") from None
