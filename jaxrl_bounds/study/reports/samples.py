"""Showing a study of sample complexity. Each measure has its own tables and its own figure."""

import functools
import math
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

from jaxrl_bounds.bounds.sample_guarantees import MEASURES
from jaxrl_bounds.study.plots.drawing import figure_of
from jaxrl_bounds.study.plots.samples import plot_progress, plot_samples
from jaxrl_bounds.study.reports.blocks import Block, Summary, Table, heading_of, show
from jaxrl_bounds.study.wording import counted

if TYPE_CHECKING:
    import xarray
    from matplotlib.figure import Figure


def _name(measure: str) -> str:
    return measure.replace(",", "").replace(" ", "-")


def _needed(row: dict[str, Any]) -> Any:
    if math.isnan(row["at_least"]):
        return "failed"
    return row["samples"] if not math.isnan(row["samples"]) else f"censored: at least {show(row['at_least'])}"


def _wrong(row: dict[str, Any]) -> str:
    return (
        f"{row['wrong']:,} (rate {row['wrong_interval'][0]:.3g} to {row['wrong_interval'][1]:.3g})"
        if "wrong" in row
        else ""
    )


def blocks(results: "xarray.Dataset", summary: Summary) -> Iterator[Block]:
    """What each learner needed, and then the bounds."""
    yield from heading_of(results)
    share = f"{100 * (1 - summary['delta']):g}%"
    for measure, meaning in MEASURES.items():
        if not (rows := [row for row in summary["results"] if row["measure"] == measure]):
            continue
        stops = any("wrong" in row for row in rows)
        headings = [
            "learner",
            "discount",
            "epsilon",
            "criterion",
            f"enough for {share} of runs",
            "95% from",
            "to",
            "median",
            "mean",
            "censored",
        ]
        cells = [
            [
                row["agent"],
                row["discount"],
                row["epsilon"],
                row["criterion"],
                _needed(row),
                *row["interval"],
                row.get("median", math.nan),  # release 0.5 stored none
                row["mean"],
                row["censored"],
                *[_wrong(row)] * stops,
            ]
            for row in rows
        ]
        caption = f"{meaning.capitalize()}, over {counted(summary['seeds'], 'seed')}"
        yield Table(_name(measure), caption, headings + ["wrong answers"] * stops, cells)
        cells = [
            [bound[key] for key in ("name", "discount", "epsilon", "side", "kind", "value", "formula")]
            + ["; ".join(bound["unmet"])]
            for bound in summary["bounds"]
            if bound["measure"] == measure
        ]
        headings = ["bound", "discount", "epsilon", "side", "kind", "value", "formula", "conditions not met"]
        yield Table(
            f"{_name(measure)}-bounds",
            "Bounds in this measure, for N pairs and b = 1 / (1 - discount)",
            headings,
            cells,
        )
    if any(row["censored"] for row in summary["results"]):
        yield "A censored run had not settled by half of its budget, or had not stopped. Raise the budget."


def figures(results: "xarray.Dataset", summary: Summary) -> "dict[str, Figure]":
    """Progress against samples, and samples against epsilon and the discount where there are several."""
    drawn = {}
    for measure in dict.fromkeys(results["measure"].values.tolist()):
        exact = measure.startswith("best")
        against = [
            axis for axis in ("epsilon", "discount") if results.sizes[axis] > 1 and not (exact and axis == "epsilon")
        ]
        plots = [functools.partial(plot_progress, measure=measure)]
        plots += [functools.partial(plot_samples, measure=measure, against=axis) for axis in against]
        drawn[_name(measure)] = figure_of(results, plots)
    return drawn
