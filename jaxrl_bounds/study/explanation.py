"""Which confusing models make up a bound, in the user's labels and in rewards or costs."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from jaxrl_bounds.bounds import Bound, ConfusingModels
from jaxrl_bounds.concentration.likelihood import pair_divergences
from jaxrl_bounds.mdp import MDP

_CHANGES_TOLD = 3
_RISES_TOLD = 2
_LEAST_SHARE = 0.02  # of a model's cost, for a change to be told


class Change(NamedTuple):
    """A pair as it is in a confusing model."""

    pair: tuple[int, int]
    divergence: float
    share: float  # of the evidence against the model, at the bound's rates
    reward: float
    transitions: np.ndarray


class Binding(NamedTuple):
    """A confusing model that has a weight in the bound."""

    pair: tuple[int, int]  # the one that gives the most evidence against it, or whose search found it
    weight: float
    model: MDP
    changes: list[Change]  # the greatest share first


def model_of(bound: Bound, index: int) -> MDP:
    """One of the confusing models of one model's bound."""
    model = None if bound.confusing is None else bound.confusing.instance(index)
    assert isinstance(model, MDP)
    return model


def _leading_pairs(bound: Bound) -> np.ndarray:
    models, weights = bound.confusing, np.asarray(bound.weights)
    if not isinstance(models, ConfusingModels):
        return np.arange(weights.size) * bound.rates.size // weights.size
    evidence = np.ravel(bound.rates)[models.pairs] * models.divergences
    return np.take_along_axis(np.asarray(models.pairs), evidence.argmax(-1)[:, None], -1)[:, 0]


def binding_models(mdp: MDP, bound: Bound, grouped: bool = False) -> Iterator[Binding]:
    """From the greatest weight down. With `grouped`, the heaviest model of each pair stands for all of that pair's."""
    weights, pairs = np.asarray(bound.weights), _leading_pairs(bound)
    order = np.argsort(-weights, kind="stable")[: (weights > 0).sum()]
    if grouped:
        weights, order = np.bincount(pairs, weights)[pairs], order[np.unique(pairs[order], return_index=True)[1]]
        order = order[np.argsort(-weights[order], kind="stable")]
    for index in order:
        model = model_of(bound, index)
        if isinstance(models := bound.confusing, ConfusingModels):
            divergences = np.bincount(models.pairs[index], models.divergences[index], mdp.mask.size)
        else:
            divergences = np.ravel(pair_divergences(mdp, model))
        evidence = np.ravel(bound.rates) * divergences
        changes = []
        for number in np.lexsort((-divergences, -evidence))[: (divergences > 0).sum()]:
            pair, share = divmod(int(number), mdp.actions), evidence[number] / (evidence.sum() or 1)
            laws = float(model.rewards[pair]), np.array(model.transitions[pair])
            changes.append(Change(pair, divergences[number], share, *laws))
        yield Binding(divmod(int(pairs[index]), mdp.actions), weights[index], model, changes)


def _instead(new: float, old: float) -> str:
    """Both numbers, with the digits that show their difference to two places."""
    digits = int(np.clip(2 + np.ceil(np.log10(max(abs(new), abs(old)) / abs(new - old))), 2, 12))
    return f"{float(f'{new:.{digits}g}') + 0.0:.12g} rather than {float(f'{old:.{digits}g}') + 0.0:.12g}"


def _clause(mdp: MDP, change: Change) -> str:
    (state, action), effects = change.pair, []
    verb, sign = ("cost", -1) if mdp.description.costs else ("paid", 1)
    if change.reward != mdp.rewards[change.pair]:
        effects.append(f"{verb} {_instead(sign * change.reward, sign * float(mdp.rewards[change.pair]))}")
    rises = change.transitions - mdp.transitions[change.pair]
    if told := [
        to for to in np.argsort(-rises, kind="stable")[:_RISES_TOLD] if rises[to] > max(rises.max() / 5, 1e-12)
    ]:
        chances = (_instead(change.transitions[to], float(mdp.transitions[state, action, to])) for to in told)
        moves = (f"to {mdp.state_labels[to]} with chance {chance}" for to, chance in zip(told, chances, strict=True))
        effects.append("led " + " and ".join(moves))
    return f"action {mdp.action_labels[action]} in state {mdp.state_labels[state]} {', and '.join(effects)}"


def supposition(mdp: MDP, binding: Binding) -> str:
    """A model's main changes, as a clause that starts with "if"."""
    told = binding.changes[:1] + [change for change in binding.changes[1:_CHANGES_TOLD] if change.share >= _LEAST_SHARE]
    others = len(binding.changes) - len(told)
    rest = f"; with smaller changes to {others:,} more {'pair' if others == 1 else 'pairs'}" * (others > 0)
    return "if " + "; and ".join(_clause(mdp, change) for change in told) + rest
