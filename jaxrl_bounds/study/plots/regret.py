"""Plots of a comparison. Each takes and returns Matplotlib axes."""

import functools
import itertools
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import numpy as np

from jaxrl_bounds.bounds import Guarantee, Guarantees
from jaxrl_bounds.study.floors import Floors, averaged, one_model, unit_of
from jaxrl_bounds.study.plots.drawing import (
    MOST_VECTOR_MARKS,
    by_learner,
    draw_means,
    figure_of,
    fit_log_scale,
    plain_legend,
)
from jaxrl_bounds.study.plots.instances import plot_ratios
from jaxrl_bounds.study.stored import stored_model
from jaxrl_bounds.study.wording import printable

if TYPE_CHECKING:
    import xarray
    from matplotlib.artist import Artist
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

_MOST_LABELLED_PAIRS = 10


def _label_columns(axes: "Axes", positions: np.ndarray, labels: list[str]) -> None:
    """Plain upright labels along the foot of a logarithmic axis, pushed apart where they would overlap."""
    axes.margins(y=0.2)
    places, where = np.sort(positions), axes.get_xaxis_transform()
    spacing = (np.log1p(places[-1] * 1.5) - np.log1p(places[0] / 1.5)) / 40
    for index in range(1, places.size):
        places[index] = max(places[index], np.expm1(np.log1p(places[index - 1]) + spacing))
    for index, place in zip(np.argsort(positions), places, strict=True):
        label = printable(labels[index])
        axes.text(place, 0.02, label, transform=where, rotation=90, ha="center", fontsize=7, parse_math=False)


def _draw_guarantees(guarantees: Mapping[str, Guarantee], axes: "Axes") -> "list[tuple[Artist, str]]":
    entries: list[tuple[Artist, str]] = []
    for (name, bound), marker in zip(guarantees.items(), itertools.cycle("v^sDP"), strict=False):
        if np.isfinite(bound.value).any():
            style: Any = {"color": "0.35", "linewidth": 1, "marker": marker, "markersize": 4, "markevery": 0.2}
            dotted = axes.plot(bound.horizon, bound.value, ":", markerfacecolor="white", **style)[0]
            axes.plot(bound.horizon, np.where(bound.holds, bound.value, np.nan), **style | {"marker": ""})
            note = ", conditions not met" if bound.unmet else ""
            entries.append((dotted, f"{name} ({bound.side}, {bound.kind}{note})"))
    return entries


def plot_guarantees(guarantees: Mapping[str, Guarantee], axes: "Axes") -> "Axes":
    """Published bounds against their horizons: solid where their conditions are met, and dotted elsewhere."""
    plain_legend(axes, _draw_guarantees(guarantees, axes))
    axes.set(xscale="log", yscale="log", xlabel="steps T", ylabel="regret")
    return axes


def plot_regret(results: "xarray.Dataset", axes: "Axes", guarantees: bool = False) -> "Axes":
    """Each learner's mean regret, its 95% band and the median. For one model, the floor too, if known and not 0.

    `guarantees` adds the published bounds for one model, as in `plot_guarantees`.
    """
    times, unit = results["time"].values, unit_of(results)
    results = averaged(results).isel(time=times >= min(10, times[-1] / 100))  # the first steps only stretch the axes
    times, floors = results["time"].values, Floors.of(results)
    entries = draw_means(times, by_learner(results), axes, unit)
    if unit == "seed" and (constant := float(floors.values)) > 0:
        floor = axes.plot(times, constant * np.log(np.maximum(times, 1)), "k--")[0]
        exact = f"K log T, K = {constant:.4g} (a floor as T grows)"
        entries.append((floor, exact if floors.tight else f"a floor under K log T, as K ≥ {constant:.4g}"))
    if unit == "seed" and guarantees:
        entries += _draw_guarantees(Guarantees(stored_model(results)).all(np.maximum(times, 1)), axes)
    axes.set(xscale="log", xlabel="steps T", ylabel="regret")
    fit_log_scale(axes)
    plain_legend(axes, entries)
    return axes


def plot_visits(results: "xarray.Dataset", axes: "Axes") -> "Axes":
    """Each suboptimal pair's mean visits at the horizon, against the rate times log T that the bound asks."""
    results = one_model(results)
    gaps, horizon = results["gaps"].values, int(results["time"][-1])
    states, actions = np.nonzero((gaps > 0) & np.isfinite(gaps))
    needed = results["rates"].values[states, actions] * np.log(horizon)
    complete = np.isfinite(results["regret"].values[..., -1]).all(1)
    visits = np.where(complete[:, None], results["visits"].values.mean(1)[:, states, actions], np.nan)
    many = needed.size > MOST_VECTOR_MARKS
    style: Any = {"alpha": 0.3 if many else 0.7, "markersize": 2 if many else 5, "rasterized": many}
    entries: list[tuple[Artist, str]] = [
        (axes.plot(needed, own, "os^v"[index % 4], color=f"C{index}", **style)[0], str(name))
        for index, (name, own) in enumerate(zip(results["agent"].values, visits, strict=True))
    ]
    ends = (
        np.geomspace(1, 1 + 2 * needed.max(initial=1), 50) - 1
        if not needed.all()
        else np.array([needed.min() / 1.5, needed.max() * 1.5])
    )
    entries.append((axes.plot(ends, ends, "k--")[0], "visits = rate log T"))
    axes.set_xscale("symlog", linthresh=1)
    axes.set_yscale("symlog", linthresh=1)
    if needed.size <= _MOST_LABELLED_PAIRS:
        pairs = zip(results["state"].values[states], results["action"].values[actions], strict=True)
        _label_columns(axes, needed, [f"({state[:16]}, {action[:16]})" for state, action in pairs])
    loose = "" if Floors.of(results).tight else ", from a bound that is not tight"
    axes.set(xlabel=f"rate times log T{loose}", ylabel="mean visits", title=f"Suboptimal pairs at T = {horizon:,}")
    plain_legend(axes, entries)
    return axes


def comparison_figure(results: "xarray.Dataset", guarantees: bool = False) -> "Figure":
    """Regret and, if there is a floor above 0, the visits of one model or the ratios within instances."""
    results = averaged(results)
    plots: list[Any] = [functools.partial(plot_regret, guarantees=guarantees)]
    if (results["K"] > 0).any():
        plots += [plot_ratios] if unit_of(results) == "instance" else [plot_visits] * ("visits" in results)
    return figure_of(results, plots)
