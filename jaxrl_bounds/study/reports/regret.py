"""Showing a study of regret."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

import numpy as np

from jaxrl_bounds.numerics import Status, failed
from jaxrl_bounds.study.asymptotics import DECADES, regret_slopes, visit_slopes
from jaxrl_bounds.study.floors import Floors, averaged, exact_constant, unit_of
from jaxrl_bounds.study.plots.asymptotics import asymptotics_figure
from jaxrl_bounds.study.plots.regret import comparison_figure
from jaxrl_bounds.study.reports.blocks import Block, Summary, Table, first_model, heading_of, policy_text, show
from jaxrl_bounds.study.reports.instances import constant_blocks, ratio_blocks, summarise_instances
from jaxrl_bounds.study.reports.learners import learner_blocks, learner_rows
from jaxrl_bounds.study.stored import LONG_HORIZON

if TYPE_CHECKING:
    import xarray
    from matplotlib.figure import Figure

_PAIRS_SHOWN = 12


def summary(results: "xarray.Dataset") -> Summary:
    """The figures at the horizon and, if that is long, the slopes. Over instances, those of one model are NaN."""
    means, horizon, several = averaged(results), int(results["time"][-1]), unit_of(results) == "instance"
    own = {"gain": means["gain"], "K": exact_constant(means), "K_lower": means["K_lower"], "K_upper": means["K_upper"]}
    floor = np.nan if several else float(Floors.of(means).values) * np.log(horizon)
    agents = {
        name: row | {"over_floor": row["regret"] / floor if floor > 0 else np.nan}
        for name, row in learner_rows(results, means).items()
    }
    figures: Summary = {"horizon": horizon, "seeds": results.sizes["seed"]}
    figures |= {"instances": results.sizes["instance"]} if "instance" in results.sizes else {}
    figures |= {name: np.nan if several else float(value) for name, value in own.items()}
    figures |= {"K_tight": bool(means["K_tight"].all()), "structure": results.attrs["structure"], "floor": floor}
    figures |= {"bound_status": results.attrs["bound_status"], "agents": agents}
    if several:
        figures["over_instances"] = summarise_instances(means, horizon > LONG_HORIZON)
    if horizon > LONG_HORIZON and agents:
        figures["regret_slopes"] = regret_slopes(means).to_dict("records")
        figures["visit_slopes"] = [] if several else visit_slopes(means).to_dict("records")
    return figures


def _filled(name: str, caption: str, headings: dict[str, str], rows: list[Summary]) -> Table:
    """The columns of these keys, without those in which no figure is known."""
    keys = [key for key in headings if any(isinstance(row[key], str) or not np.isnan(row[key]) for row in rows)]
    return Table(name, caption, [headings[key] for key in keys], [[row[key] for key in keys] for row in rows])


def _slopes(summary: Summary, floors: Floors) -> Iterator[Table]:
    over = " over instances" * ("over_instances" in summary)
    caption = f"Regret over log T, and its slope in log T over the last {DECADES} decades"
    headings = {"agent": "learner", "over_log": "mean regret / log T", "median_slope": f"median slope{over}"}
    headings |= {"slope": f"mean slope{over}", "standard_error": "standard error"}
    headings |= {"slope_over_floor": f"mean slope / {floors.symbol}"}
    if all(np.isnan(row["over_log"]) for row in summary["regret_slopes"]):
        return
    yield _filled("slopes", caption, headings, summary["regret_slopes"])
    if not (pairs := summary["visit_slopes"]):
        return
    key, ranking = ("rate", "greatest rates") if floors.values > 0 else ("over_log", "most visits")
    sizes = np.reshape([row[key] for row in pairs], (len(summary["agents"]), -1))
    chosen = np.sort(np.argsort(-np.nansum(sizes, 0), kind="stable")[:_PAIRS_SHOWN])
    caption = "The same for the mean visits of suboptimal pairs"
    caption += f" with the {ranking} (the JSON has all)" * (chosen.size < sizes.shape[1])
    headings = {"agent": "learner", "state": "state", "action": "action"}
    headings |= {"rate": "rate" if floors.tight else "rate (not tight)", "over_log": "visits / log T", "slope": "slope"}
    shown = np.arange(len(pairs)).reshape(sizes.shape)[:, chosen].ravel()
    yield _filled("visits", caption, headings, [pairs[index] for index in shown])


def no_floor(results: "xarray.Dataset", summary: Summary) -> str:
    """Why the summary has no `K`."""
    statuses, several = np.ravel(results["K_status"].values), "over_instances" in summary
    causes = [
        f"There is no floor{f' for {(statuses == code).sum():,} of the instances' * several}: {Status(code).advice}."
        for code in np.unique(statuses[failed(statuses)]).tolist()
    ]
    if several:
        return " ".join(causes) or "Each instance has its own K: over_instances has their spread."
    return " ".join(causes) or "Only a floor under K is known: K lies between K_lower and K_upper."


def _floor_line(summary: Summary, floors: Floors) -> str:
    constant, floor = show(float(floors.values)), show(summary["floor"])
    if floors.tight:
        return f"K = {constant}, so K log T = {floor}"
    ceiling = f", and K <= {show(summary['K_upper'])}" * bool(summary["K_upper"] < np.inf)
    return f"K >= {constant}, so K log T >= {floor}. Only this floor under K is known{ceiling}."


def blocks(results: "xarray.Dataset", summary: Summary) -> Iterator[Block]:
    """The floor, and each learner against it."""
    mdp, over = first_model(results), summary.get("over_instances")
    own = results if over else results.isel(instance=0, missing_dims="ignore")
    floors, gain = Floors.of(own), summary["gain"]
    yield from heading_of(results)
    if not np.isnan(gain):
        policy = policy_text(mdp, own["policy"].values, np.isfinite(own["gaps"].values).any(-1))
        yield f"Optimal policy (state: action)  {policy}"
        yield f"Average cost {show(0 - gain)}" if mdp.description.costs else f"Gain {show(gain)}"
    if np.isnan(floors.values).any():
        yield no_floor(results, summary)
    elif not over:
        yield _floor_line(summary, floors)
    yield from constant_blocks(over, floors, mdp.description.costs) if over else ()
    if not summary["agents"]:
        return
    ratio = {"over_floor": f"mean over {floors.symbol} log T"} if summary["floor"] > 0 else {}
    yield from learner_blocks(summary, **ratio)
    yield from _slopes(summary, floors) if "regret_slopes" in summary else ()
    yield from ratio_blocks(over, floors) if over else ()


def figures(results: "xarray.Dataset", summary: Summary, guarantees: bool = False) -> "dict[str, Figure]":
    """`guarantees` adds the published bounds, for one model."""
    if not summary["agents"]:
        return {}
    means = averaged(results)
    drawn = {"regret": comparison_figure(means, guarantees)}
    return drawn | ({"asymptotics": asymptotics_figure(means)} if "regret_slopes" in summary else {})
