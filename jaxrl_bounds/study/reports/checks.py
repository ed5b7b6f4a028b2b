"""Showing the checks of coverage and of the change of measure."""

import math
from collections.abc import Iterator
from typing import TYPE_CHECKING

import numpy as np

from jaxrl_bounds.study.reports.blocks import Block, Summary, Table, first_model, heading_of
from jaxrl_bounds.study.stored import findings
from jaxrl_bounds.study.wording import counted

if TYPE_CHECKING:
    import xarray

_PAIRS_SHOWN = 5
_QUANTITIES = {
    "log-likelihood ratio": ("log_ratio", "mean"),
    "visits times KL": ("information", "mean"),
    "their difference": ("difference", "mean"),
    "event's chance, first model": ("event", "rate"),
    "event's chance, second model": ("other_event", "rate"),
    "event's kl": ("kl", "estimate"),
}


def _size(own: Summary) -> str:
    return f"{counted(own['seeds'], 'run')} of {counted(own['horizon'], 'step')}"


def _ends(own: Summary) -> list[str]:
    return [f"{100 * own['confidence']:g}% from", "to"]


def coverage_blocks(results: "xarray.Dataset", summary: Summary) -> Iterator[Block]:
    """Each threshold's conditions, and its crossings under each learner."""
    agents, first = summary["agents"], next(iter(summary["agents"].values()))
    yield from heading_of(results)
    for name, row in first["thresholds"].items():
        yield f"{name} ({'a theorem' if row['proved'] else 'only a claim'}): {row['conditions']}"
    yield ""
    rows = [(learner, name, row) for learner, own in agents.items() for name, row in own["thresholds"].items()]
    yield Table(
        "crossings",
        f"Crossings in {_size(first)}, against delta = {first['delta']:g}",
        ["learner", "threshold", "rate", *_ends(first), "verdict", "slack (nats)"],
        [(learner, name, row["rate"], *row["interval"], row["verdict"], row["slack"]) for learner, name, row in rows],
    )
    for learner, name, row in rows:
        if row["tested"] < first["seeds"] - agents[learner]["failed"]:
            yield f"Under {learner}, {name} was put to the test in only {counted(row['tested'], 'run')}."
    if first["seeds"] < (fewest := math.log((1 - first["confidence"]) / 2) / math.log1p(-first["delta"])):
        yield f"Even with no crossing, a verdict of consistent takes {fewest + 0.5:,.0f} runs."


def change_summary(results: "xarray.Dataset") -> Summary:
    """The findings. Those that release 0.5 stored can have an interval for visits times KL that starts below 0."""
    found = findings(results)
    for own in found["agents"].values():
        own["information"]["interval"] = np.maximum(own["information"]["interval"], 0).tolist()
    return found


def change_blocks(results: "xarray.Dataset", summary: Summary) -> Iterator[Block]:
    """Both sides of the inequality, for each learner."""
    mdp, agents, divergences = first_model(results), summary["agents"], np.array(summary["divergences"])
    order = np.unravel_index(np.argsort(-divergences, axis=None, kind="stable")[:_PAIRS_SHOWN], divergences.shape)
    pairs = [pair for pair in zip(*order, strict=True) if divergences[pair] >= 1e-9 * divergences.max() > 0]
    greatest = ", ".join(f"({mdp.state_labels[s]}, {mdp.action_labels[a]}): {divergences[s, a]:.4g}" for s, a in pairs)
    yield from heading_of(results)
    yield "Second model: " + (summary["other"] or f"the confusing model of rank {summary['rank']}")
    yield f"Greatest KL (state, action)  {greatest or 0}"
    yield f"Event: {summary['event']}"
    first = next(iter(agents.values()))
    rows = [
        (learner, title, own[key][centre], *own[key]["interval"])
        for learner, own in agents.items()
        for title, (key, centre) in _QUANTITIES.items()
    ]
    yield Table(
        "information", f"Over {_size(first)} in each model", ["learner", "quantity", "estimate", *_ends(first)], rows
    )
    for learner, own in agents.items():
        yield f"{learner}: visits times KL >= the event's kl: {own['verdict']}"
        if own["other_event"]["rate"] in (0, 1):
            yield "  The event went the same way in every run of the second model, so only the kl's lower end is known."
