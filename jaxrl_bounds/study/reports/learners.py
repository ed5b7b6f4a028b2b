"""The table of learners' regrets that several kinds of study share, and the cautions under it."""

import math
from collections.abc import Iterator
from typing import TYPE_CHECKING

from jaxrl_bounds.study.cautions import caution_names, cautions
from jaxrl_bounds.study.reports.blocks import Block, Summary, Table, show
from jaxrl_bounds.study.statistics import summarise_runs
from jaxrl_bounds.study.wording import counted

if TYPE_CHECKING:
    import numpy as np
    import xarray


def learner_rows(
    results: "xarray.Dataset", samples: "xarray.Dataset | None" = None, *, signed: bool = False
) -> dict[str, Summary]:
    """Each learner's figures at the horizon. `samples` holds the regrets, if they are means over the runs."""
    rows, times = {}, results["time"].values
    for index, name in enumerate(results["agent"].values.tolist()):
        curves: np.ndarray = (results if samples is None else samples)["regret"][index].values
        figures = summarise_runs(curves[:, -1], results["status"][index].values, signed=signed)
        rows[name] = figures | cautions(times, curves)
    return rows


def _explained(name: str, row: Summary, count: int, unit: str) -> Iterator[str]:
    if row["few_runs"]:
        largest = "the largest" if row["largest_runs"] == 1 else f"the {row['largest_runs']} largest"
        yield (
            f"{name}: the mean rests on a few {unit}s. Without {largest} of {count:,} it would be "
            f"{show(row['mean_of_rest'], 4)}. Rarer ones may be missing, so the true mean can lie outside the interval."
        )
    if row["still_linear"]:
        growth = row["growth"]
        runs, share = growth["linear_runs"], f"{100 * growth['linear_share']:.3g}%"
        some = f" in {runs:,} of {count:,} {unit}s, with {share} of the total" * (0 < runs < count)
        power = f" Since T = {growth['since']:,} the mean has grown as T^{growth['exponent']:.2f}."
        yield f"{name}: regret still grows about linearly{some}." + power * math.isfinite(growth["exponent"])


def learner_blocks(summary: Summary, subject: str = "Regret", **further: str) -> Iterator[Block]:
    """The table of `learner_rows`, and what its cautions mean. `further` gives the headings of further keys."""
    agents, instances, seeds = summary["agents"], summary.get("instances", 1), counted(summary["seeds"], "seed")
    unit, count = ("instance", instances) if instances > 1 else ("seed", summary["seeds"])
    over = f"{instances:,} instances, each the mean of {seeds}" if instances > 1 else seeds
    centres = ["median over instances", "mean over instances"] if instances > 1 else ["median regret", "mean regret"]
    flags = [", ".join(words for key, words in caution_names(unit).items() if row[key]) for row in agents.values()]
    headings = ["learner", *centres, "standard error", "95% from", "to", *further.values(), *["caution"] * any(flags)]
    rows = [
        [name, row["median"], row["regret"], row["standard_error"], *row["interval"]]
        + [row[key] for key in further]
        + [flag] * any(flags)
        for (name, row), flag in zip(agents.items(), flags, strict=True)
    ]
    yield Table("regret", f"{subject} at T = {summary['horizon']:,}, over {over}", headings, rows)
    for name, row in agents.items():
        yield from _explained(name, row, count, unit)
    yield from [""] * any(flags)
