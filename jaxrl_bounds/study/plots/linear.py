"""Plots of the studies of linear systems. Each takes and returns Matplotlib axes."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import numpy as np

from jaxrl_bounds.study.plots.drawing import draw_means, fit_log_scale, plain_legend
from jaxrl_bounds.study.wording import counted

if TYPE_CHECKING:
    from matplotlib.artist import Artist
    from matplotlib.axes import Axes


def plot_identification(times: np.ndarray, errors: np.ndarray, summary: Mapping[str, Any], axes: "Axes") -> "Axes":
    """The error of least squares against time, with the lower bound and the measured time of the summary."""
    epsilon, delta = summary["epsilon"], summary["delta"]
    upper, median = np.quantile(errors, [1 - delta, 0.5], axis=0, method="inverted_cdf")
    entries: list[tuple[Artist, str]] = [
        (axes.plot(times, upper, "C0")[0], f"{1 - delta:.6g} quantile"),
        (axes.plot(times, median, "C0", alpha=0.4)[0], "median"),
        (axes.axhline(epsilon, color="0.5", linewidth=1), f"epsilon = {epsilon:g}"),
    ]
    for key, label, colour in ("bound", "lower bound", "k"), ("measured", "least squares", "C1"):
        if np.isfinite(summary[key]):
            mark = axes.axvline(summary[key], color=colour, linestyle="--")
            entries.append((mark, f"{label}: {summary[key]:,.0f} steps"))
    axes.set(xscale="log", yscale="log", xlabel="steps t", ylabel="error of least squares")
    axes.set(title=f"Identification over {counted(len(errors), 'seed')}")
    axes.set_ylim(bottom=max(axes.get_ylim()[0], epsilon / 1000))  # under growing modes, errors fall without end
    plain_legend(axes, entries)
    return axes


def plot_control(times: np.ndarray, regrets: Mapping[str, np.ndarray], axes: "Axes") -> "Axes":
    """Each learner's mean regret, its 95% band and the median, up to the first time at which a run of it diverges."""
    shown = times >= min(10, times[-1] / 100)
    entries = draw_means(times[shown], {name: own[:, shown] for name, own in regrets.items()}, axes, failure="diverged")
    axes.set(xscale="log", xlabel="steps T", ylabel="regret (sum of gaps)")
    fit_log_scale(axes)
    plain_legend(axes, entries)
    return axes
