"""What the plots share: panels, legends of plain text, and means with their bands."""

import textwrap
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import numpy as np

from jaxrl_bounds.study.cautions import caution_names, cautions
from jaxrl_bounds.study.statistics import estimate
from jaxrl_bounds.study.wording import counted, describe_rewards, printable

if TYPE_CHECKING:
    import xarray
    from matplotlib.artist import Artist
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

_MOST_ENTRIES_INSIDE = 5  # a longer legend goes under its plot
_WIDEST_CAUTION = 40  # characters of learners' names; past it, they are counted
MOST_VECTOR_MARKS = 2000  # more are drawn as pixels, which keeps a PDF small and quick


def plain_legend(axes: "Axes", entries: "list[tuple[Artist, str]]", below: bool = False) -> None:
    """A legend whose labels stay plain text, whatever they hold."""
    place: Any = {"fontsize": "small"}
    if below or len(entries) > _MOST_ENTRIES_INSIDE:
        place = {"fontsize": "x-small", "loc": "upper center", "bbox_to_anchor": (0.5, -0.17), "ncols": 2}
    legend = axes.legend([artist for artist, _ in entries], [" "] * len(entries), **place)
    for text, (_, label) in zip(legend.get_texts(), entries, strict=True):
        text.set(text=printable(label), parse_math=False)


def by_learner(results: "xarray.Dataset") -> dict[str, np.ndarray]:
    """Each learner's (samples, times) regrets."""
    return dict(zip(results["agent"].values.tolist(), results["regret"].values, strict=True))


def line_style(index: int) -> dict[str, Any]:
    """A learner's colour and dashes, which are the same in every plot."""
    return {"color": f"C{index}", "linestyle": ("-", "-.")[index // 10 % 2]}


def draw_means(
    times: np.ndarray,
    regrets: Mapping[str, np.ndarray],
    axes: "Axes",
    unit: str = "seed",
    *,
    signed: bool = False,
    over: np.ndarray | float = 1.0,
    failure: str = "failed",
) -> "list[tuple[Artist, str]]":
    """The mean, its 95% band and the median of each learner's regrets, divided by `over`.

    The entries for a legend are one for each learner, and then the cautions that apply.
    """
    from matplotlib.lines import Line2D  # slow to import

    entries: list[tuple[Artist, str]] = []
    for index, (name, runs) in enumerate(regrets.items()):
        mean, _, low, high = estimate(runs / over, nonnegative=not signed)
        axes.fill_between(times, low, high, color=f"C{index}", alpha=0.25, linewidth=0)
        label = f"{name} ({failure})" if np.isnan(mean[-1]) else name
        entries.append((axes.plot(times, mean, **line_style(index))[0], label))
    count = max(map(len, regrets.values()))
    for index, runs in enumerate(regrets.values() if count > 2 else ()):
        axes.plot(times, np.median(runs, 0) / over, ":", color=f"C{index}")
    medians = "; medians dotted" * (count > 2)
    axes.set_title(f"Mean of {count:,} {unit}s, with 95% bands{medians}" if count > 1 else "One seed", size="medium")
    verdicts = {name: cautions(times, runs) for name, runs in regrets.items()}
    for key, words in caution_names(unit).items():
        if names := [name for name, own in verdicts.items() if own[key]]:
            listed = ", ".join(names) if len(", ".join(names)) <= _WIDEST_CAUTION else counted(len(names), "learner")
            entries.append((Line2D([], [], color="k", linestyle="", marker="*"), f"{words}: {listed}"))
    return entries


def fit_log_scale(axes: "Axes") -> None:
    """Fit a logarithmic y axis to the lines. If any is negative, the axis is linear near 0 and goes on below it."""
    drawn = np.concatenate([np.asarray(line.get_ydata(), float) for line in axes.lines])
    drawn = drawn[np.isfinite(drawn) & (drawn != 0)]
    if (drawn < 0).any():
        linear = 10 ** np.floor(np.log10(-drawn.min()))
        axes.set_yscale("symlog", linthresh=linear)
        axes.set_ylim(1.5 * drawn.min(), 2 * max(drawn.max(), linear))
        axes.axhline(0, color="0.5", linewidth=0.5)
    elif drawn.size:
        axes.set(yscale="log", ylim=(drawn.min() / 1.5, drawn.max() * 2))
    # If every learner failed, nothing else would give the logarithmic x axis its range.
    axes.update_datalim([(time, 0) for time in np.asarray(axes.lines[0].get_xdata())], updatey=False)
    axes.autoscale_view(scaley=False)


def panels(count: int, columns: int = 3) -> "tuple[Figure, list[Axes]]":
    """A figure with so many empty plots, in rows."""
    from matplotlib.figure import Figure  # slow to import

    columns, rows = min(count, columns), -(-count // columns)
    figure = Figure(figsize=(6 * columns, 4.6 * rows), dpi=130, layout="constrained")
    plots = [figure.add_subplot(rows, columns, index + 1) for index in range(count)]
    for axes in plots:
        axes.grid(alpha=0.25)
    return figure, plots


def figure_of(results: "xarray.Dataset", plots: list[Any]) -> "Figure":
    """Plots side by side, under a title that says what the model is."""
    figure, places = panels(len(plots))
    for plot, axes in zip(plots, places, strict=True):
        plot(results, axes)
    first = results.isel(instance=0, missing_dims="ignore")
    rewards = describe_rewards(
        results.attrs["reward_model"],
        first["reward_range"].values,
        float(first["reward_variance"]),
        results.attrs["objective"] == "costs",
    )
    title = f"{counted(results.sizes['state'], 'state')}, {counted(results.sizes['action'], 'action')}, {rewards}"
    structure = textwrap.shorten(printable(results.attrs["structure"]), 75 * len(plots) - 10, placeholder=" ...")
    figure.suptitle(f"{title}\n{structure}".strip(), parse_math=False, fontsize="small" if structure else None)
    return figure
