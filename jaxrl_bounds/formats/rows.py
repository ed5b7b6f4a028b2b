"""Rewards that are given row by row, one row for each transition."""

from typing import Any

import numpy as np

from jaxrl_bounds.formats.options import check_entries
from jaxrl_bounds.mdp.building import AVERAGED_NOTE, default_range
from jaxrl_bounds.mdp.terminal import stand_ins
from jaxrl_bounds.mdp.validation import MAX_REWARD_VALUES
from jaxrl_bounds.numerics.status import InputError

Index = tuple[np.ndarray, ...]  # each row's state and action, after its instance in a batch


def summed(shape: tuple[int, ...], index: Index, amounts: np.ndarray) -> np.ndarray:
    """The total of the rows' amounts at each index."""
    totals = np.zeros(shape)
    np.add.at(totals, index, amounts)
    return totals


def _supports(instances: int, instance: np.ndarray, pay: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each instance's distinct rewards, padded with the greatest, and each row's place among them."""
    values, which = np.unique(pay, return_inverse=True)
    codes, which = np.unique(instance * values.size + which, return_inverse=True)
    owner, value = np.divmod(codes, max(values.size, 1))
    place = np.arange(len(codes)) - np.searchsorted(owner, owner)
    if not 1 <= (size := place.max(initial=-1) + 1) <= MAX_REWARD_VALUES:
        raise InputError(f"finite rewards take 1 to {MAX_REWARD_VALUES} values, and the table has {size:,}")
    check_entries("the table of reward values", (instances, size))
    table = np.full((instances, size), np.nan)
    table[owner, place] = values[value]
    return np.fmax.accumulate(table, -1), place[which]


def pair_rewards(
    pairs: tuple[int, ...], pair: Index, chances: np.ndarray, pay: np.ndarray, finite: bool, unpaid: bool = False
) -> tuple[dict[str, Any], list[str]]:
    """The arguments of `MDP.from_arrays` that describe the rewards, and notes on them.

    With `unpaid`, a row of probability 0 still adds its value to the support of finite rewards.
    """
    batch, mask = pairs[:-2], summed(pairs, pair, np.ones_like(chances)) > 0
    kept = (chances > 0) | (finite and unpaid)
    ends_unpaid = stand_ins(summed(pairs, pair, chances > 0) > 0).any((-2, -1)).reshape(-1)  # such a state pays 0
    pair, chances, pay = tuple(axis[kept] for axis in pair), chances[kept], pay[kept]
    instance, instances = (pair[0], batch[0]) if batch else (np.zeros_like(pair[0]), 1)
    with np.errstate(all="ignore"):  # what overflows is refused with the model
        shares = chances / summed(pairs, pair, chances)[pair]
        if finite:
            values, which = _supports(instances, instance, pay)
            check_entries("the table of reward probabilities", laws := (*pairs, values.shape[1]))
            found = {
                "reward_values": values.reshape(*batch, -1),
                "reward_probabilities": summed(laws, (*pair, which), shares),
            }
            note = "Each pair's rewards are drawn from those of its rows, independently of the next state."
            return found | {"rewards": None, "mask": mask}, [note]
        # Averaging differences from one of the pair's rewards leaves a constant reward exactly as it was.
        means = np.zeros(pairs)
        means[pair] = pay
        differences = pay - means[pair]
        means += summed(pairs, pair, shares * differences)
    low, high = np.where(ends_unpaid, 0.0, np.inf), np.where(ends_unpaid, 0.0, -np.inf)
    np.minimum.at(low, instance, pay)
    np.maximum.at(high, instance, pay)
    vary = np.bincount(instance[differences != 0], minlength=instances) > 0
    ends = default_range(np, low, high, vary).reshape(*batch, 2)
    return {"rewards": means, "mask": mask, "reward_range": ends}, [AVERAGED_NOTE] if vary.any() else []
