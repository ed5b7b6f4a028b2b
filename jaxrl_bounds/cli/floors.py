"""The `bound` command."""

import dataclasses
import itertools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from jaxrl_bounds import bounds, study
from jaxrl_bounds.bounds.regret import raise_with_bracket
from jaxrl_bounds.cli.display import line, print_blocks, status_line, table
from jaxrl_bounds.cli.subject import iteration_cap, opened, print_json
from jaxrl_bounds.mdp import MDP
from jaxrl_bounds.mdp.reach import with_notes
from jaxrl_bounds.numerics import InputError, failed
from jaxrl_bounds.numerics.arguments import whole_number
from jaxrl_bounds.numerics.workers import awaited, in_background
from jaxrl_bounds.structures import Structure
from jaxrl_bounds.study.explanation import binding_models, supposition
from jaxrl_bounds.study.reports.blocks import heading, show
from jaxrl_bounds.study.wording import describe_structure

_PAIRS_SHOWN = 60
_SLOPES_SHOWN = 20
_MODELS_SHOWN = 5
_MODELS_LISTED = 20  # in JSON, on a model of more than `_SMALL` pairs
_SMALL = 256
_STATES_UNASKED = 100  # the guarantees need the diameter, which takes a solve for each state
_CONVERGED = "The search has converged: it finds no confusing model that would raise the floor."
_UNCONVERGED = "The search stopped before it converged, so more time or a greater --max-iterations may raise the floor."


class Limits(NamedTuple):
    """The options that limit a search."""

    tolerance: float | None
    max_iterations: float | None
    time_limit: float | None

    def bound(self, mdp: MDP, structure: Structure | None, progress: Callable[[float, float], None]) -> bounds.Bound:
        """`lower_bound` within them."""
        cap = None if self.max_iterations is None else iteration_cap(self.max_iterations)
        given = self._replace(max_iterations=cap)._asdict()
        return bounds.lower_bound(mdp, structure, **given, progress=progress, throw=False)


def bound(
    source: str,
    options: dict[str, Any],
    structures: Sequence[str],
    simplified: bool,
    sensitivity: bool,
    horizon: float | None,
    limits: Limits,
    json: bool,
) -> int:
    """A search that stops short still prints its bracket as JSON, and then fails. So does one that is interrupted."""
    if simplified and sensitivity:
        raise InputError("--sensitivity is that of the exact K: leave out --simplified")
    steps = whole_number("--horizon", 10**6 if horizon is None else horizon, 1, 10**18)
    result: dict[str, Any] = {}
    bracket = {"lower": 0.0, "upper": np.inf}

    def work(mdp: MDP, tell: Callable[[str], None]) -> None:
        def progress(lower: float, upper: float) -> None:
            bracket.update(lower=lower, upper=upper)
            tell(f"searching: {show(lower)} <= K <= {show(upper)}")

        structure = study.find_structure(structures, mdp) if structures else None
        result["structure"] = describe_structure(structure)
        if simplified:
            result.update(dataclasses.asdict(bounds.simplified_bound(mdp, structure)))
            result["simplified"] = result.pop("value")
            return
        floor = limits.bound(mdp, structure, progress)
        result.update(vars(floor), confusing=None)
        del result["weights"]
        if failed(floor.status) and np.isnan(floor.lower):
            result.clear()
        raise_with_bracket(floor, structure, mdp)
        progress(float(floor.lower), float(floor.upper))
        result["confusing"] = _listed(mdp, floor, structure is not None) if json else _explanation(mdp, floor)
        if structure is not None:
            plain = Limits(None, None, limits.time_limit).bound(mdp, None, lambda *_: tell("without the structure"))
            result["unstructured"] = float(plain.value) if plain.tight else np.nan
        if sensitivity:
            result["sensitivity"] = study.sensitivity(mdp, structure).to_dict("records")

    with opened(source, options) as mdp:
        mdp = with_notes(mdp)
        wanted = horizon is not None or mdp.states <= _STATES_UNASKED
        try:
            with status_line("compiling") as tell:
                published = in_background(lambda: _guarantees(mdp, steps)) if wanted else None  # they compile together
                awaited(in_background(lambda: work(mdp, tell)))  # this thread stays free to take a signal
                result |= awaited(published) if published else {}
        except KeyboardInterrupt:
            if json:
                print_json(source, mdp, bracket | {"status": "interrupted"})
            else:
                line(f"Certified so far: {bracket['lower']:.12g} <= K <= {bracket['upper']:.12g}")
            raise
        except InputError:
            if json and "lower" in result and failed(result["status"]):
                print_json(source, mdp, result)
            raise
    if json:
        print_json(source, mdp, result)
    else:
        _print_bound(source, mdp, result)
    return 0


def _guarantees(mdp: MDP, horizon: int) -> dict[str, Any]:
    published = bounds.Guarantees(mdp)
    rows = {name: dataclasses.asdict(bound) for name, bound in published.all(horizon).items()}
    return {"horizon": horizon, "diameter": published.diameter, "guarantees": rows}


def _listed(mdp: MDP, floor: bounds.Bound, whole: bool) -> list[dict[str, Any]]:
    """The binding models for JSON, in the user's rewards or costs."""
    (word, sign), small, listed = ("cost", -1) if mdp.description.costs else ("reward", 1), mdp.mask.size <= _SMALL, []
    for pair, weight, model, changes in itertools.islice(binding_models(mdp, floor), None if small else _MODELS_LISTED):
        rows = [
            {"pair": one.pair, "divergence": one.divergence, word: sign * one.reward, "transitions": one.transitions}
            for one in changes
        ]
        listed.append({"pair": pair, "weight": weight, "changes": rows})
        if whole and (small or isinstance(floor.confusing, MDP)):
            listed[-1] |= {
                "transitions": model.transitions,
                f"{word}s": np.where(mdp.mask, sign * model.rewards, np.nan),
            }
    return listed


def _explanation(mdp: MDP, floor: bounds.Bound) -> list[str]:
    models = itertools.islice(binding_models(mdp, floor, grouped=True), _MODELS_SHOWN)
    return [f"{model.weight / np.asarray(floor.weights).sum():>7.1%}  {supposition(mdp, model)}" for model in models]


def _print_bound(source: str, mdp: MDP, result: dict[str, Any]) -> None:
    print_blocks(heading(source, mdp, result["structure"]))
    if "value" in result:
        value = show(result["value"])
        if result["tight"]:
            line(f"K = {value}: no uniformly good learner's regret stays below K log T as T grows.")
        else:
            line(f"K >= {show(result['lower'])}: a valid regret floor, which is not known to be tight.")
        line(f"Certified: {result['lower']:.12g} <= K <= {result['upper']:.12g}")
        if not result["tight"]:
            line(_CONVERGED if result["converged"] else _UNCONVERGED)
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
    if result.get("confusing"):
        of = "K" if result["tight"] else "the floor"
        line(f"A learner must rule out each of these, as another policy would then be better. By their share of {of}:")
        for text in result["confusing"]:
            line(text)
        line()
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
