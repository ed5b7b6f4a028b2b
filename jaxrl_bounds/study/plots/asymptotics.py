"""Plots of regret and visits over log T. Each takes and returns Matplotlib axes."""

from typing import TYPE_CHECKING

import numpy as np

from jaxrl_bounds.numerics import InputError
from jaxrl_bounds.study.asymptotics import DECADES, regret_slopes
from jaxrl_bounds.study.floors import Floors, averaged, one_model, unit_of
from jaxrl_bounds.study.plots.drawing import by_learner, draw_means, figure_of, fit_log_scale, plain_legend
from jaxrl_bounds.study.plots.instances import plot_slopes

if TYPE_CHECKING:
    import xarray
    from matplotlib.artist import Artist
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

_MOST_PAIRS = 12
_FIRST_TIME = 100


def plot_regret_over_log(results: "xarray.Dataset", axes: "Axes", decades: float = DECADES) -> "Axes":
    """Each learner's regret over log T, against K for one model. The legend gives the slopes of the shaded decades."""
    results, unit, floors = averaged(results), unit_of(results), Floors.of(results)
    late = results.isel(time=results["time"].values >= min(_FIRST_TIME, results["time"].values[-1]))
    times = late["time"].values
    entries = draw_means(times, by_learner(late), axes, unit, over=np.log(np.maximum(times, 2)))
    for index, slope in enumerate(regret_slopes(results, decades)["slope"]):
        entries[index] = entries[index][0], entries[index][1] + f", mean slope {slope:,.4g}" * bool(np.isfinite(slope))
    if unit == "seed" and (constant := floors.values.item()) > 0:
        label = f"K = {constant:.4g}" if floors.tight else f"a floor under K: K ≥ {constant:.4g}"
        entries.append((axes.axhline(constant, color="k", linestyle="--"), label))
    axes.axvspan(max(times[-1] / 10.0**decades, times[0]), times[-1], color="0.93", zorder=0)
    axes.set(xscale="log", xlabel="steps T", ylabel="regret / log T")
    fit_log_scale(axes)
    plain_legend(axes, entries)
    return axes


def plot_visits_over_log(results: "xarray.Dataset", axes: "Axes") -> "Axes":
    """The mean visits of the pairs that add most to K, each over its rate times log T. It needs `mean_visits`."""
    results = one_model(results)
    if "mean_visits" not in results:
        raise InputError(
            "these results have no mean_visits, which are kept for one model past T = 1e6, while checkpoints times "
            "pairs is at most 2^20: plot_visits shows the visits at the horizon"
        )
    late = results.isel(time=results["time"].values >= min(_FIRST_TIME, results["time"].values[-1]))
    times, rates, gaps = late["time"].values, results["rates"].values.ravel(), results["gaps"].values.ravel()
    shares = np.where(np.isfinite(gaps), gaps, 0) * rates
    pairs = np.argsort(-shares)[: min(_MOST_PAIRS, np.count_nonzero(shares > 0))]
    entries: list[tuple[Artist, str]] = []
    for index, (name, visits) in enumerate(zip(results["agent"].values, late["mean_visits"].values, strict=True)):
        ratios = visits.reshape(times.size, -1)[:, pairs] / rates[pairs] / np.log(np.maximum(times, 2))[:, None]
        entries += [(line, str(name)) for line in axes.plot(times, ratios, color=f"C{index}", linewidth=0.8)[:1]]
    entries.append((axes.axhline(1, color="k", linestyle="--"), "visits = rate log T"))
    axes.set(xscale="log", yscale="log", xlabel="steps T", ylabel="mean visits / (rate log T)")
    axes.set_ylim(bottom=max(axes.get_ylim()[0], min(0.01, axes.get_ylim()[1] / 100)))  # not down to unvisited pairs
    bound = "K" if Floors.of(results).tight else "a bound that is not tight"
    axes.set_title(f"The {pairs.size} pairs that add most to {bound}")
    plain_legend(axes, entries)
    return axes


def asymptotics_figure(results: "xarray.Dataset") -> "Figure":
    """Regret over log T and, if there is a floor above 0, the visits of one model or the slopes of the instances."""
    results, plots = averaged(results), [plot_regret_over_log]
    if not (results["K"] > 0).any():
        return figure_of(results, plots)
    beside = [plot_slopes] if unit_of(results) == "instance" else [plot_visits_over_log] * ("mean_visits" in results)
    return figure_of(results, [*plots, *beside])
