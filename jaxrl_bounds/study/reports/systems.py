"""Showing the studies of linear systems."""

import math
from collections.abc import Iterator
from typing import TYPE_CHECKING

from jaxrl_bounds.study.plots.drawing import by_learner, panels
from jaxrl_bounds.study.plots.linear import plot_control, plot_identification
from jaxrl_bounds.study.reports.blocks import Block, Summary, Table, show
from jaxrl_bounds.study.reports.learners import learner_blocks, learner_rows
from jaxrl_bounds.study.stored import findings
from jaxrl_bounds.study.wording import counted

if TYPE_CHECKING:
    import xarray
    from matplotlib.figure import Figure


def _heading(summary: Summary) -> Iterator[str]:
    sizes = f"{counted(summary['states'], 'state')}, {counted(summary['inputs'], 'input')}"
    radius = show(summary["spectral_radius"]) + " under u = K x" * summary["feedback"]
    yield f"{summary['system']}: {sizes}, spectral radius {radius}"
    yield ""


def identification_blocks(results: "xarray.Dataset | None", summary: Summary) -> Iterator[Block]:
    """The lower bound and, if it was simulated, least squares."""
    yield from _heading(summary)
    unknown = "[A B]" if summary["inputs"] else "A"
    goal = f"Identifying {unknown} within {summary['epsilon']:g}, at a risk of {summary['delta']:g},"
    finite = summary["bound"] < math.inf
    yield f"{goal} takes " + (
        f"at least {counted(int(summary['bound']), 'step')}" if finite else "for ever without input noise"
    )
    if "measured" not in summary:
        return
    subject, (low, high) = f"Least squares, over {counted(summary['seeds'], 'seed')},", summary["interval"]
    if summary["censored"]:
        yield f"{subject} needs more than the horizon of {summary['horizon']:,} steps: raise the horizon"
    elif math.isnan(summary["measured"]):
        yield f"{subject} cannot be measured, as {counted(summary['failed'], 'run')} failed"
    else:
        yield f"{subject} needs {summary['measured']:,.0f} steps, or {summary['ratio']:.3g} times the bound"
        top = f"at most {high:,.0f}" if high < math.inf else "with no upper end: raise the seeds or the horizon"
        yield f"95% interval: more than {low:,.0f}, {top}"


def identification_figures(results: "xarray.Dataset", summary: Summary) -> "dict[str, Figure]":
    """The error against time."""
    figure, (axes,) = panels(1)
    plot_identification(results["time"].values, results["errors"].values, summary, axes)
    return {"errors": figure}


def control_summary(results: "xarray.Dataset") -> Summary:
    """The findings, with each learner's figures made from its runs. The median counts a diverged run as infinite."""
    found, rows = findings(results), learner_rows(results)
    agents = {name: own | rows[name] | {"median": own["median"]} for name, own in found["agents"].items()}
    return found | {"agents": agents}


def control_blocks(results: "xarray.Dataset | None", summary: Summary) -> Iterator[Block]:
    """The optimal control and, if any were simulated, the learners."""
    yield from _heading(summary)
    yield f"Optimal average cost {show(summary['average_cost'])}, at spectral radius {show(summary['optimal_radius'])}"
    states = [f"x{index + 1}" for index in range(summary["states"])]
    for title, letter, key in ("gain (u = gain x)", "u", "gain"), ("cost to go P", "x", "cost_to_go"):
        rows = [(f"{letter}{index + 1}", *row) for index, row in enumerate(summary[key])]
        yield Table(key.replace("_", "-"), "", [title, *states], rows)
    if "agents" in summary:
        yield from learner_blocks(summary, over_root="mean over root T")


def control_figures(results: "xarray.Dataset", summary: Summary) -> "dict[str, Figure]":
    """Mean regret, with bands."""
    figure, (axes,) = panels(1)
    plot_control(results["time"].values, by_learner(results), axes)
    return {"regret": figure}
