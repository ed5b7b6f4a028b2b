"""Models given as a table with one transition in each row."""

from pathlib import Path
from typing import Any

import numpy as np

from jaxrl_bounds.formats.cells import decimal_marks, index_labels, number
from jaxrl_bounds.formats.options import Options, listing
from jaxrl_bounds.formats.table import Table, read_table
from jaxrl_bounds.mdp import MDP, Description
from jaxrl_bounds.mdp.building import AVERAGED_NOTE, default_range
from jaxrl_bounds.mdp.validation import MAX_REWARD_VALUES, check_size
from jaxrl_bounds.numerics.status import InputError


def _one_outcome(table: Table, outcome: str | int | None) -> Table:
    """The rows of one model, where an `idoutcome` column holds several."""
    labels, indices = index_labels(table.columns.get("outcome", []))
    if outcome is None and len(labels) <= 1:
        return table
    if not labels:
        raise InputError("an outcome was asked for, but the file has no idoutcome column")
    if str(outcome) not in labels:
        raise InputError(
            f"the idoutcome column holds {len(labels)} models ({listing(labels)}): choose one with outcome= (--outcome)"
        )
    rows = np.flatnonzero(indices == labels.index(str(outcome)))
    columns = {name: [cells[row] for row in rows] for name, cells in table.columns.items()}
    return table._replace(columns=columns, lines=[table.lines[row] for row in rows])


def _numbers(table: Table, *names: str) -> list[np.ndarray]:
    distinct = [dict.fromkeys(table.columns[name]) for name in names]
    marks = decimal_marks(cell for cells in distinct for cell in cells)
    if not marks and table.delimiter != ";" and not any("," in cell for cells in distinct for cell in cells):
        marks = {"."}
    mark = marks.pop() if len(marks) == 1 else None
    for name, values in zip(names, distinct, strict=True):
        for cell in values:
            try:
                # A probability is never in the thousands.
                values[cell] = number(cell, ("," if "," in cell else ".") if name == "probability" else mark)
            except InputError as error:
                raise InputError(f"line {table.lines[table.columns[name].index(cell)]}, {name}: {error}") from None
    return [
        np.array([values[cell] for cell in table.columns[name]]) for name, values in zip(names, distinct, strict=True)
    ]


def _summed(shape: tuple[int, ...], index: tuple[np.ndarray, ...], amounts: np.ndarray) -> np.ndarray:
    totals = np.zeros(shape)
    np.add.at(totals, index, amounts)
    return totals


def _lookalikes(labels: tuple[str, ...]) -> list[str]:
    """A remark on the first two labels that may be one name, typed in two ways."""
    seen: dict[str, str] = {}
    for label in labels:
        if (other := seen.setdefault("".join(label.casefold().split()).rstrip("."), label)) != label:
            return [f"{other!r} and {label!r} were read as different labels."]
    return []


def read_transition_list(path: Path, options: Options) -> MDP:
    """Read a CSV or TSV file. Repeated transitions add up, and a pair with no rows is unavailable."""
    options.refuse("a transition list", "layout", "transitions_key", "rewards_key")
    table = _one_outcome(read_table(path), options.outcome)
    for name in "state", "action", "next_state":
        if "" in table.columns[name]:
            raise InputError(f"line {table.lines[table.columns[name].index('')]}, {name}: the cell is empty")
    states, both = index_labels(table.columns["state"] + table.columns["next_state"])
    actions, action = index_labels(table.columns["action"])
    check_size(len(states), len(actions))
    state, following = np.split(both, 2)
    pair, pairs, costs = (state, action), (len(states), len(actions)), "cost" in table.columns
    chances, pay = _numbers(table, "probability", "cost" if costs else "reward")
    if (chances < 0).any():
        raise InputError(f"line {table.lines[chances.argmin()]}: the probability {chances.min():g} is negative")

    transitions = _summed((*pairs, len(states)), (*pair, following), chances)
    found: dict[str, Any] = {"mask": _summed(pairs, pair, np.ones_like(chances)) > 0}
    notes = [f"These columns were not used: {listing(table.ignored)}."] if table.ignored else []
    possible = chances > 0
    pair, chances, pay = (state[possible], action[possible]), chances[possible], pay[possible]
    shares = chances / transitions.sum(-1)[pair]
    means = None
    if options.reward_model == "finite":
        values, which = np.unique(pay, return_inverse=True)
        if not 1 <= values.size <= MAX_REWARD_VALUES:
            raise InputError(f"finite rewards take 1 to {MAX_REWARD_VALUES} values, and the file has {values.size:,}")
        found |= {
            "reward_values": values,
            "reward_probabilities": _summed((*pairs, values.size), (*pair, which), shares),
        }
        notes.append("Each pair's rewards are drawn from those of its rows, independently of the next state.")
    else:
        # Averaging differences from one of the pair's rewards leaves a constant reward exactly as it was.
        means = np.zeros(pairs)
        means[pair] = pay
        differences = pay - means[pair]
        means += _summed(pairs, pair, shares * differences)
        if differences.any():
            notes.append(AVERAGED_NOTE)
            found["reward_range"] = default_range(np, pay.min(), pay.max(), True)
    alike = _lookalikes(states) + _lookalikes(actions)
    try:
        return options.build(transitions, means, Description(states, actions, costs, (*notes, *alike)), **found)
    except InputError as error:
        raise InputError("\n".join([str(error), *alike])) from None
