"""Reading and writing users' models: files, other libraries' arrays, and Gymnasium environments."""

import contextlib
import os
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

from jaxrl_bounds.formats.archive import read_archive, write_archive
from jaxrl_bounds.formats.gymnasium_names import gymnasium_model, import_gymnasium
from jaxrl_bounds.formats.gymnasium_tables import from_gymnasium
from jaxrl_bounds.formats.matlab import read_matlab, write_matlab
from jaxrl_bounds.formats.options import Options
from jaxrl_bounds.formats.toolboxes import from_mdptoolbox, from_quantecon
from jaxrl_bounds.formats.transition_export import write_transition_list
from jaxrl_bounds.formats.transition_list import read_transition_list
from jaxrl_bounds.formats.writing import atomic
from jaxrl_bounds.mdp import MDP
from jaxrl_bounds.mdp.calls import bare
from jaxrl_bounds.numerics.status import InputError

if TYPE_CHECKING:
    from jaxrl_bounds.formats.environment import ModelEnv

__all__ = [
    "Options",
    "from_gymnasium",
    "from_mdptoolbox",
    "from_quantecon",
    "gymnasium_model",
    "load",
    "save",
    "to_gymnasium",
]

_TABLES = (".csv", ".tsv", ".tab", ".txt")
_READERS = {".npz": read_archive, ".mat": read_matlab} | dict.fromkeys((*_TABLES, ""), read_transition_list)
_WRITERS = {".npz": write_archive, ".mat": write_matlab} | dict.fromkeys(_TABLES, write_transition_list)
_USUAL = ".csv, .tsv, .npz or .mat"


@contextlib.contextmanager
def _naming(file: Path) -> Iterator[None]:
    try:
        yield
    except InputError as error:
        raise InputError(f"{file}: {error}") from None
    except OSError as error:
        raise InputError(f"{file}: {error.strerror or error}") from None


def load(path: str | os.PathLike[str], **options: Any) -> MDP:
    """Read a transition list (.csv, .tsv, .txt) or arrays (.npz, .mat). A file of several models gives a batch.

    Args:
        path: the file.
        reward_model, reward_range, reward_variance, terminal, normalise: as in `MDP.from_arrays`.
        start: the label of the first state, or a law on the states; by default the lowest number, or the first name.
        outcome: which one of several models to take: a value of the `idoutcome` column, or an index in arrays.
        layout: the arrays' axes: "sas", "ass" or "ssa", with "n" before or after it for a batch.
        transitions_key, rewards_key, start_key: the names of the arrays, the last that of the start law.
    """
    file, chosen = Path(path), Options(**options)
    with _naming(file):
        if not file.is_file():
            raise InputError("this is not a file" if file.exists() else "there is no such file")
        if file.suffix.lower() not in _READERS:
            raise InputError(f"cannot read {file.suffix} files: save the model as {_USUAL}")
        return _READERS[file.suffix.lower()](file, chosen)


def save(mdp: MDP, path: str | os.PathLike[str]) -> None:
    """Write a model or a batch, in the format that the suffix names. The file is replaced whole, or not at all.

    An .npz or .mat file holds everything, to the last bit. A .csv or .tsv file holds all but the notes, up to rounding.
    """
    model = bare(mdp).replace(description=mdp.description)
    model.validate()
    with _naming(file := Path(path)):
        if file.suffix.lower() not in _WRITERS:
            raise InputError(f"the name must end in {_USUAL}")
        with atomic(file) as draft:
            _WRITERS[file.suffix.lower()](model, draft)


def to_gymnasium(mdp: MDP, horizon: int | None = None, *, strict: bool = False) -> "ModelEnv":
    """The model as a Gymnasium environment, whose `info["action_mask"]` shows the available actions.

    Args:
        mdp: one model.
        horizon: the number of steps after which an episode is truncated; by default it never is.
        strict: raise on an unavailable action. Otherwise the state's first available action is played,
            which leaves the optimal values as they are, and `info["action"]` says so.
    """
    import_gymnasium()
    from jaxrl_bounds.formats.environment import ModelEnv

    return ModelEnv(mdp, horizon, strict)
