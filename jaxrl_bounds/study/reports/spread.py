"""What a mean hides: paired differences, quantiles, the worst seeds, and the runs that failed."""

import itertools
from collections.abc import Iterator
from typing import TYPE_CHECKING

import numpy as np

from jaxrl_bounds.numerics import Status, failed
from jaxrl_bounds.study.floors import unit_of
from jaxrl_bounds.study.reports.blocks import Block, Table
from jaxrl_bounds.study.statistics import estimate

if TYPE_CHECKING:
    import xarray

_ALL_PAIRS_UP_TO = 8  # learners; past it, each is compared with the best
_WORST_SHOWN = 5
_QUANTILES = (0, 0.05, 0.25, 0.5, 0.75, 0.95, 0.99, 1)


def paired_differences(results: "xarray.Dataset") -> Table:
    """Learners share their seeds and instances, so the error of a difference is found from the pairs of runs."""
    names, finals = results["agent"].values.tolist(), results["regret"].isel(time=-1).values
    unit = unit_of(results)
    finals = finals.mean(-1) if unit == "instance" else finals.reshape(len(names), -1)
    order = np.argsort(finals.mean(-1), kind="stable")
    pairs = (
        itertools.combinations(order, 2)
        if len(names) <= _ALL_PAIRS_UP_TO
        else [(order[0], other) for other in order[1:]]
    )
    rows = []
    for better, worse in pairs:
        differences = finals[worse] - finals[better]
        share = np.nan if np.isnan(differences).any() else (differences > 0).mean()
        rows.append((names[worse], names[better], *map(float, estimate(differences)), share))
    headings = ["learner", "minus", "mean difference", "standard error", "95% from", "to", f"share of {unit}s above 0"]
    return Table(
        "differences",
        f"Differences of regret at the horizon, paired by {unit}; each interval stands alone",
        headings,
        rows,
    )


def _place(runs: "xarray.DataArray", index: int | np.integer) -> str:
    """Where one of a learner's runs lies, on the axes after the learners'."""
    numbers = zip(runs.dims[1:], np.unravel_index(index, runs.shape[1:]), strict=True)
    return ", ".join(f"{axis} {runs[axis].values[number]}" for axis, number in numbers)


def regret_spread(results: "xarray.Dataset") -> Iterator[Table]:
    """Over single runs, at the horizon."""
    names, finals = results["agent"].values.tolist(), results["regret"].isel(time=-1)
    if len(names) > 1:
        yield paired_differences(results)
    quantiles, worst = [], []
    for name, own in zip(names, finals.values, strict=True):
        quantiles.append((name, *np.quantile(own, _QUANTILES, method="inverted_cdf")))
        order = np.argsort(-own, axis=None, kind="stable")[: min(_WORST_SHOWN, np.isfinite(own).sum())]
        worst += [(name, _place(finals, index), own.flat[index]) for index in order]
    headings = ["learner", "least", *(f"{level:.0%}" for level in _QUANTILES[1:-1]), "greatest"]
    yield Table("quantiles", "Quantiles of a run's regret at the horizon", headings, quantiles)
    yield from (
        [Table("worst", "The runs with the greatest regret", ["learner", "run", "regret"], worst)] if worst else []
    )


def failed_runs(results: "xarray.Dataset") -> Block:
    """How many of each learner's runs failed, why, and the first of them."""
    statuses = results["status"] if "agent" in results["status"].dims else results["status"].expand_dims(agent=["all"])
    rows = [
        (
            str(name),
            int((own == code).sum()),
            own.size,
            _place(statuses, np.argmax(own == code)),
            Status(code).advice,
        )
        for name, own in zip(statuses["agent"].values, statuses.values, strict=True)
        for code in np.unique(own[failed(own)]).tolist()
    ]
    caption = "Failed runs. A figure that they would bias is left out"
    return Table("failures", caption, ["learner", "failed", "of", "first", "cause"], rows) if rows else "No run failed."
