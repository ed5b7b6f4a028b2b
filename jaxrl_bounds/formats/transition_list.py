"""Models given as a table with one transition in each row."""

from pathlib import Path
from typing import Any
from unicodedata import normalize

import numpy as np

from jaxrl_bounds.formats.cells import decimal_marks, index_labels, number, plain_numbers
from jaxrl_bounds.formats.options import KEYS, Options, check_entries
from jaxrl_bounds.formats.rows import Index, pair_rewards, summed
from jaxrl_bounds.formats.table import SETTINGS, Table, read_table
from jaxrl_bounds.mdp import MDP, Description
from jaxrl_bounds.mdp.description import listing
from jaxrl_bounds.mdp.validation import REWARD_MODELS, check_size
from jaxrl_bounds.numerics.status import InputError


def _check_filled(table: Table, *names: str) -> None:
    for name in names:
        if "" in table.columns[name]:
            raise InputError(f"line {table.lines[table.columns[name].index('')]}, {name}: the cell is empty")


def _outcomes(table: Table, outcome: str | int | None) -> tuple[Table, tuple[str, ...], Index]:
    """The rows to use; and if an `idoutcome` column makes them a batch, its labels and each row's instance."""
    labels, indices = index_labels(table.columns.get("outcome", []))
    if len(labels) > 1:
        _check_filled(table, "outcome")
    if outcome is None:
        return (table, labels, (indices,)) if len(labels) > 1 else (table, (), ())
    if not labels:
        raise InputError("an outcome was asked for, but the file has no idoutcome column")
    if str(outcome) not in labels:
        raise InputError(
            f"the idoutcome column holds {len(labels)} models ({listing(labels)}): choose one with outcome= (--outcome)"
        )
    rows = np.flatnonzero(indices == labels.index(str(outcome)))
    columns = {name: [cells[row] for row in rows] for name, cells in table.columns.items()}
    return table._replace(columns=columns, lines=[table.lines[row] for row in rows]), (), ()


def _numbers(table: Table, *names: str) -> dict[str, np.ndarray]:
    """Those of these columns that the table has, with NaN for an empty cell."""
    plain: dict[str, Any] = {name: plain_numbers(table.columns[name]) for name in names if name in table.columns}
    if table.delimiter != ";" and all(column is not None for column in plain.values()):
        return plain
    distinct: dict[str, Any] = {name: dict.fromkeys(table.columns[name]) for name in plain}
    marks = decimal_marks(cell for cells in distinct.values() for cell in cells)
    if not marks and table.delimiter != ";" and not any("," in cell for cells in distinct.values() for cell in cells):
        marks = {"."}
    mark = marks.pop() if len(marks) == 1 else None
    for name, values in distinct.items():
        never_thousands = name.endswith("probability")
        for cell in values:
            try:
                values[cell] = (
                    number(cell, ("," if "," in cell else ".") if never_thousands else mark) if cell else np.nan
                )
            except InputError as error:
                raise InputError(f"line {table.lines[table.columns[name].index(cell)]}, {name}: {error}") from None
    return {name: np.array([values[cell] for cell in table.columns[name]]) for name, values in distinct.items()}


def _settings(table: Table, numbers: dict[str, np.ndarray], pairs: tuple[int, ...], pair: Index) -> dict[str, Any]:
    """What the optional columns say about each model, as arguments of `MDP.from_arrays`."""

    def agreed(name: str, axes: int, missing: float) -> np.ndarray:
        given = np.flatnonzero(~np.isnan(numbers[name]))
        place, values = (np.zeros_like(given), *(axis[given] for axis in pair[:axes])), numbers[name][given]
        result = np.full((1, *pairs[:axes]), missing)
        result[tuple(axis[::-1] for axis in place)] = values[::-1]
        if len(other := given[result[place] != values]):
            whose = "state" if axes == len(pairs) - 1 else "model"
            raise InputError(f"line {table.lines[other[0]]}, {name}: another row of this {whose} has a different value")
        return result[0]

    found: dict[str, Any] = {}
    if laws := {cell.lower() for cell in table.columns.get("reward_model", ())} - {""}:
        if len(laws) > 1 or not laws <= {*REWARD_MODELS}:
            shown = listing(map(repr, sorted(laws)))
            raise InputError(f"the reward_model column must hold just one of {listing(REWARD_MODELS)}, not {shown}")
        found["reward_model"] = laws.pop()
    if ("range_low" in numbers) != ("range_high" in numbers):
        raise InputError("a range needs both of the columns range_low and range_high")
    if "range_low" in numbers:
        found["reward_range"] = np.stack(
            [agreed(end, len(pairs) - 2, np.nan) for end in ("range_low", "range_high")], -1
        )
    if "reward_variance" in numbers:
        found["reward_variance"] = agreed("reward_variance", len(pairs) - 2, 1.0)
    if "start_probability" in numbers:
        found["start"] = agreed("start_probability", len(pairs) - 1, 0.0)
    return found


def _folded(label: str) -> str:
    """A label without what differs between two typings of one name."""
    return "".join(normalize("NFKC", label).casefold().split()).rstrip(".")


def _check_ends(table: Table, states: tuple[str, ...], state: np.ndarray, following: np.ndarray) -> None:
    """Refuse a state with no rows that is another typed differently, since it would silently be terminal."""
    acting = {_folded(states[index]): states[index] for index in np.unique(state)}
    for index in np.setdiff1d(following, state):
        if (other := acting.get(_folded(states[index]))) is not None:
            raise InputError(
                f"line {table.lines[(following == index).argmax()]}: the state {states[index]!r} has no rows, and "
                f"looks like {other!r}: spell them alike, or if it is terminal, give it a row that stays put and pays 0"
            )


def _lookalikes(labels: tuple[str, ...]) -> list[str]:
    """A remark on the first two labels that may be one name, typed in two ways."""
    seen: dict[str, str] = {}
    for label in labels:
        if (other := seen.setdefault(_folded(label), label)) != label:
            return [f"{other!r} and {label!r} were read as different labels."]
    return []


def read_transition_list(path: Path, options: Options) -> MDP:
    """Read a CSV or TSV file. Repeated transitions add up, and a pair with no rows is unavailable."""
    options.refuse("a transition list", "layout", *KEYS)
    table, outcomes, instance = _outcomes(read_table(path), options.outcome)
    _check_filled(table, "state", "action", "next_state", "probability")
    states, both = index_labels(table.columns["state"] + table.columns["next_state"])
    actions, action = index_labels(table.columns["action"])
    state, following = np.split(both, 2)
    pair, pairs = (*instance, state, action), (*[len(outcomes)] * len(instance), len(states), len(actions))
    check_size(*pairs[-2:])
    check_entries("the batch", (*pairs, len(states)))
    _check_ends(table, states, state, following)
    paid = "cost" if "cost" in table.columns else "reward"
    numbers = _numbers(table, "probability", paid, *SETTINGS[1:])
    chances, pay = numbers["probability"], numbers[paid]
    if (chances < 0).any():
        raise InputError(f"line {table.lines[chances.argmin()]}: the probability {chances.min():g} is negative")
    # A row with a probability of 0 and no reward only names an action, which gives the actions their order.
    used = ~np.isnan(pay)
    if len(gaps := np.flatnonzero(~used & (chances > 0))):
        raise InputError(f"line {table.lines[gaps[0]]}, {paid}: the cell is empty")

    settings = _settings(table, numbers, pairs, pair)
    stated_finite = settings.get("reward_model") == "finite"
    finite = stated_finite or options.reward_model == "finite"
    rows = tuple(axis[used] for axis in pair)
    found, remarks = pair_rewards(pairs, rows, chances[used], pay[used], finite, unpaid=stated_finite)
    notes = [f"These columns were not used: {listing(table.ignored)}."] if table.ignored else []
    notes += [] if stated_finite else remarks
    hints = _lookalikes(states) + _lookalikes(actions)
    if outcomes:
        hints.append(f"The instances, from 0, are the idoutcome values {listing(outcomes)}.")
        if (found["mask"] != found["mask"][0]).any():
            notes.append("Not all outcomes have rows for the same pairs: a pair without any is unavailable there.")
    with np.errstate(over="ignore"):
        transitions = summed((*pairs, len(states)), (*pair, following), chances)
    description = Description(states, actions, paid == "cost", (*notes, *hints))
    try:
        return options.build(transitions, description=description, **found | settings)
    except InputError as error:
        raise InputError("\n".join([str(error), *hints])) from None
