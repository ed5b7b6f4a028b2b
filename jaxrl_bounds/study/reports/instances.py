"""Showing a study of regret over instances. K is heavy-tailed, so each instance is compared with its own."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

import numpy as np

from jaxrl_bounds.study.asymptotics import log_slope
from jaxrl_bounds.study.floors import Floors
from jaxrl_bounds.study.reports.blocks import Block, Summary, Table
from jaxrl_bounds.study.statistics import spread
from jaxrl_bounds.study.wording import counted

if TYPE_CHECKING:
    import xarray


def summarise_instances(means: "xarray.Dataset", with_slopes: bool) -> Summary:
    """The spread of K and of the gain, and of each learner's ratios, from `floors.averaged` results."""
    floors, gains, times = Floors.of(means), means["gain"].values, means["time"].values
    known, agents = np.isfinite(floors.values), {}
    for index, name in enumerate(means["agent"].values.tolist()):
        curves = means["regret"][index].values
        agents[name] = {"over_floor": floors.compared(curves[:, -1] / (np.log(times[-1]) or np.nan))}
        agents[name] |= {"slope_over_floor": floors.compared(log_slope(times, curves))} if with_slopes else {}
    return {
        "K": spread(floors.values[known]) if floors.tight else None,
        "K_lower": spread(floors.values[known]),
        "gain": spread(gains[np.isfinite(gains)]),
        "no_floor": int((~known).sum()),
        "zero_floor": int((floors.values == 0).sum()),
        "not_tight": int((known & ~means["K_tight"].values).sum()),
        "agents": agents,
    }


def _cells(own: Summary, negated: bool = False) -> list[float]:
    (least, greatest), (low, high) = own["range"], own["quartiles"]
    rising = [least, low, own["median"], high, greatest]
    return [0 - value for value in reversed(rising)] if negated else rising


def constant_blocks(over: Summary, floors: Floors, costs: bool) -> Iterator[Block]:
    """K and the gain over the instances."""
    if over["not_tight"]:
        yield (
            f"For {over['not_tight']:,} of the instances only a floor under K is known. "
            "K may be greater than the figures below, and ratios to K less."
        )
    spreads = {floors.name: over["K_lower"], "average cost" if costs else "gain": over["gain"]}
    rows = [
        [name, own["instances"], *_cells(own, negated=name == "average cost")]
        for name, own in spreads.items()
        if own["instances"]
    ]
    headings = ["quantity", "instances", "least", "25%", "median", "75%", "greatest"]
    yield from [Table("instances", "Spread over the instances", headings, rows)] * bool(rows)


def ratio_blocks(over: Summary, floors: Floors) -> Iterator[Block]:
    """Each learner against each instance's own floor."""
    if not (floors.values > 0).any():
        yield "No instance has a floor above 0 to compare with."
        return
    counts = {"zero_floor": f"whose {floors.name} is 0", "no_floor": "with no floor"}
    left_out = " and ".join(f"{over[key]:,} {words}" for key, words in counts.items() if over[key])
    share = f"share of {counted(int((floors.values > 0).sum()), 'instance')} above 1"
    for name, key, ratio in (
        ("ratios", "over_floor", f"regret over {floors.symbol} log T"),
        ("slope-ratios", "slope_over_floor", f"slope / {floors.symbol}"),
    ):
        agents = over["agents"].items()
        if rows := [[agent, *_cells(own[key]), own[key]["share_above"]] for agent, own in agents if key in own]:
            caption = f"Within each instance, {ratio}" + f", leaving out {left_out}" * bool(left_out)
            yield Table(name, caption, ["learner", "least", "25%", f"median {ratio}", "75%", "greatest", share], rows)
