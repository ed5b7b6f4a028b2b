"""Showing a study of learners against an adversary."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

from jaxrl_bounds.study.plots.drawing import by_learner, draw_means, figure_of, plain_legend
from jaxrl_bounds.study.reports.blocks import Block, Summary, first_model, heading_of, policy_text, show
from jaxrl_bounds.study.reports.learners import learner_blocks, learner_rows
from jaxrl_bounds.study.stored import findings

if TYPE_CHECKING:
    import xarray
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure


def summary(results: "xarray.Dataset") -> Summary:
    """The findings, with each learner's figures made from its runs. A learner can beat the best fixed policy."""
    found, rows = findings(results), learner_rows(results, signed=True)
    return found | {"agents": {name: found["agents"][name] | row for name, row in rows.items()}}


def blocks(results: "xarray.Dataset", summary: Summary) -> Iterator[Block]:
    """Each learner against the best policy."""
    yield from heading_of(results)
    policy = policy_text(first_model(results), summary["policy"])
    yield f"Best policy against {summary['adversary']} (state: action)  {policy}"
    yield f"Mixing time {show(summary['mixing_time'])}"
    yield from learner_blocks(summary, "Regret against that policy", guarantee="published upper bound")


def _plot(results: "xarray.Dataset", axes: "Axes") -> "Axes":
    """On linear axes, as this regret can be negative."""
    entries = draw_means(results["time"].values, by_learner(results), axes, signed=True)
    axes.set(xlabel="rounds T", ylabel="regret against the best policy")
    plain_legend(axes, entries)
    return axes


def figures(results: "xarray.Dataset", summary: Summary) -> "dict[str, Figure]":
    """Mean regret, with bands."""
    return {"regret": figure_of(results, [_plot])}
