"""The `bound` command."""

import dataclasses
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np

from jaxrl_bounds import bounds, study
from jaxrl_bounds.bounds.regret import raise_with_bracket
from jaxrl_bounds.cli.display import line, print_blocks, table
from jaxrl_bounds.cli.subject import iteration_cap, opened, print_json
from jaxrl_bounds.mdp import MDP
from jaxrl_bounds.mdp.reach import with_notes
from jaxrl_bounds.numerics import InputError, failed
from jaxrl_bounds.numerics.arguments import whole_number
from jaxrl_bounds.study.reports.blocks import heading, show
from jaxrl_bounds.study.wording import describe_structure

_PAIRS_SHOWN = 60
_SLOPES_SHOWN = 20
_STATES_UNASKED = 100  # the guarantees need the diameter, which takes a solve for each state


def bound(
    source: str,
    options: dict[str, Any],
    structures: Sequence[str],
    simplified: bool,
    sensitivity: bool,
    horizon: float | None,
    tolerance: float,
    max_iterations: float | None,
    json: bool,
) -> int:
    """A search that stops short still prints its bracket as JSON, and then fails."""
    cap = None if max_iterations is None else iteration_cap(max_iterations)
    if simplified and sensitivity:
        raise InputError("--sensitivity is that of the exact K: leave out --simplified")
    steps = whole_number("--horizon", 10**6 if horizon is None else horizon, 1, 10**18)
    with opened(source, options) as mdp, ThreadPoolExecutor(1) as pool:
        mdp = with_notes(mdp)
        wanted = horizon is not None or mdp.states <= _STATES_UNASKED
        published = pool.submit(_guarantees, mdp, steps) if wanted else None  # it compiles beside the bound
        structure = study.find_structure(structures, mdp) if structures else None
        result: dict[str, Any] = {"structure": describe_structure(structure)}
        if simplified:
            result |= dataclasses.asdict(bounds.simplified_bound(mdp, structure))
            result["simplified"] = result.pop("value")
        else:
            floor = bounds.lower_bound(mdp, structure, tolerance=tolerance, max_iterations=cap, throw=False)
            result |= _fields(floor, mdp)
            if json and failed(floor.status) and not np.isnan(floor.lower):
                print_json(source, mdp, result)
            raise_with_bracket(floor, structure, mdp)
            if structure is not None:
                result["unstructured"] = _unstructured(mdp)
        if sensitivity:
            result["sensitivity"] = study.sensitivity(mdp, structure).to_dict("records")
        result |= published.result() if published else {}
    if json:
        print_json(source, mdp, result)
    else:
        _print_bound(source, mdp, result)
    return 0


def _guarantees(mdp: MDP, horizon: int) -> dict[str, Any]:
    published = bounds.Guarantees(mdp)
    rows = {name: dataclasses.asdict(bound) for name, bound in published.all(horizon).items()}
    return {"horizon": horizon, "diameter": published.diameter, "guarantees": rows}


def _unstructured(mdp: MDP) -> float:
    """The K to measure the saving against, where it is known."""
    plain = bounds.lower_bound(mdp, throw=False)
    return float(plain.value) if plain.tight else np.nan


def _fields(floor: bounds.Bound, mdp: MDP) -> dict[str, Any]:
    """A bound with only its binding models, in the user's rewards or costs."""
    fields = {field.name: getattr(floor, field.name) for field in dataclasses.fields(floor)}
    models, weights = fields.pop("confusing"), fields.pop("weights")
    if models is None:
        return fields
    word, sign = ("costs", -1) if mdp.description.costs else ("rewards", 1)
    binding = []
    for index in np.flatnonzero(weights > 0):
        model, pair = models.instance(index), np.unravel_index(index * mdp.mask.size // weights.size, mdp.mask.shape)
        means = np.where(mdp.mask, sign * model.rewards, np.nan)
        binding.append({"pair": pair, "weight": weights[index], "transitions": model.transitions, word: means})
    return fields | {"confusing": binding}


def _print_bound(source: str, mdp: MDP, result: dict[str, Any]) -> None:
    print_blocks(heading(source, mdp, result["structure"]))
    if "value" in result:
        value = show(result["value"])
        if result["tight"]:
            line(f"K = {value}: no uniformly good learner's regret stays below K log T as T grows.")
        else:
            line(f"K >= {show(result['lower'])}: a valid regret floor, which is not known to be tight.")
        line(f"Certified: {result['lower']:.12g} <= K <= {result['upper']:.12g}")
    if (plain := result.get("unstructured", 0)) > 0:
        saving = f"{'' if result['tight'] else 'at most '}{max(1 - result['value'] / plain, 0):.1%}"
        line(f"Without the structure K = {show(plain)}, so it saves {saving}.")
    if np.isfinite(result["simplified"]):
        line("Upper bounds on K, which are not regret floors:")
        names = ("K_lip", "") if result["structure"] else ("K_un", "2(H+1)^2 SA/dmin")
        line(f"  simplified {names[0]:<18}{show(result['simplified'])}")
        line(f"  closed form {names[1]:<17}{show(result['closed_form'])}")
    gaps, rates = np.asarray(result["gaps"]), np.asarray(result["rates"])
    rows = [
        (mdp.state_labels[s], mdp.action_labels[a], gaps[s, a], rates[s, a], gaps[s, a] * rates[s, a])
        for s, a in np.argwhere(np.isfinite(gaps) & ((gaps > 0) | (rates > 0)))
    ]
    if len(rows) > _PAIRS_SHOWN:
        line(f"The {_PAIRS_SHOWN} pairs that cost the most, of {len(rows):,} (--json gives all):")
        rows = sorted(rows, key=lambda row: -row[-1])[:_PAIRS_SHOWN]
    if rows:
        table(["state", "action", "gap", "visits / log T", "regret / log T"], rows)
    if slopes := result.get("sensitivity"):
        of = "K" if result["tight"] else "the floor under K"
        line(
            f"The steepest derivatives of {of} ({min(len(slopes), _SLOPES_SHOWN)} of {len(slopes)}; --json gives all):"
        )
        table(list(slopes[0]), [list(row.values()) for row in slopes[:_SLOPES_SHOWN]])
    if "guarantees" not in result:
        line("Give --horizon to tabulate the published guarantees.")
        return
    line(f"Published guarantees on regret at T = {result['horizon']:,}, with D = {show(result['diameter'])}:")
    table(
        ["name", "side", "value", "kind", "formula", "unmet conditions", "what it bounds"],
        [
            (name, row["side"], row["value"], row["kind"], row["formula"], "; ".join(row["unmet"]), row["claim"])
            for name, row in result["guarantees"].items()
        ],
    )
