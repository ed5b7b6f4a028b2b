"""Plots that compare each instance with its own floor. Each takes and returns Matplotlib axes."""

from typing import TYPE_CHECKING, Any

import numpy as np

from jaxrl_bounds.numerics import InputError
from jaxrl_bounds.study.asymptotics import DECADES, log_slope
from jaxrl_bounds.study.floors import Floors, averaged, unit_of
from jaxrl_bounds.study.plots.drawing import MOST_VECTOR_MARKS, by_learner, fit_log_scale, line_style, plain_legend
from jaxrl_bounds.study.wording import counted

if TYPE_CHECKING:
    import xarray
    from matplotlib.artist import Artist
    from matplotlib.axes import Axes


def _floors(results: "xarray.Dataset") -> Floors:
    if unit_of(results) != "instance":
        raise InputError("these results are of one model: plot_regret_over_log compares it with its floor")
    if not ((floors := Floors.of(results)).values > 0).any():
        raise InputError("no instance has a floor above 0 to compare with: plot_regret shows the regret alone")
    return floors


def _label(name: str, floors: Floors, figures: np.ndarray) -> str:
    share = floors.compared(figures)["share_above"]
    return f"{name} (failed)" if np.isnan(share) else f"{name}, above the line in {100 * share:.3g}%"


def plot_ratios(results: "xarray.Dataset", axes: "Axes") -> "Axes":
    """Each instance's mean regret over its own K log T: the median over instances, in a band between the quartiles.

    Instances whose K is 0 or unknown are left out. The legend gives the share that are above 1 at the horizon.
    """
    floors, times = _floors(results), results["time"].values
    late = averaged(results).isel(time=times >= min(max(times[-1] / 100, 2), 10, times[-1]))
    times = late["time"].values
    entries: list[tuple[Artist, str]] = []
    for index, (name, regret) in enumerate(by_learner(late).items()):
        over_log = regret / np.where(times > 1, np.log(times), np.nan)
        low, median, high = np.quantile(floors.ratios(over_log), [0.25, 0.5, 0.75], axis=0)
        axes.fill_between(times, low, high, color=f"C{index}", alpha=0.25, linewidth=0)
        entries.append((axes.plot(times, median, **line_style(index))[0], _label(name, floors, over_log[:, -1])))
    entries.append((axes.axhline(1, color="k", linestyle="--"), f"regret = {floors.symbol} log T"))
    axes.set(xscale="log", xlabel="steps T", ylabel=f"regret / ({floors.symbol} log T), within each instance")
    axes.set_title(f"Median and quartiles of {counted(int((floors.values > 0).sum()), 'instance')}", size="medium")
    fit_log_scale(axes)
    plain_legend(axes, entries)
    return axes


def plot_slopes(results: "xarray.Dataset", axes: "Axes", decades: float = DECADES) -> "Axes":
    """A mark for each instance whose K is above 0: its regret's slope in log T over the last decades, against K."""
    floors, results = _floors(results), averaged(results)
    usable = floors.values > 0
    constants = floors.values[usable]
    style: Any = {"alpha": 0.5, "markersize": 3, "rasterized": constants.size > MOST_VECTOR_MARKS}
    entries: list[tuple[Artist, str]] = []
    for index, (name, regret) in enumerate(by_learner(results).items()):
        slopes = log_slope(results["time"].values, regret, decades)
        marks = axes.plot(constants, slopes[usable], "os^v"[index % 4], color=f"C{index}", **style)[0]
        entries.append((marks, _label(name, floors, slopes)))
    ends = np.geomspace(constants.min() / 1.5, constants.max() * 1.5, 50)
    entries.append((axes.plot(ends, ends, "k--")[0], f"slope = {floors.name}"))
    axes.set_yscale("symlog", linthresh=10 ** np.floor(np.log10(ends[0])))  # a slope can be 0
    axes.set(xscale="log", xlabel=f"the instance's {floors.name}", ylabel="slope of its mean regret in log T")
    axes.set_title(f"A mark for each of {counted(constants.size, 'instance')}", size="medium")
    plain_legend(axes, entries)
    return axes
