"""Results as tidy CSV: a row for each run and checkpoint, and a column for each quantity."""

import csv
import itertools
import math
import os
from typing import TYPE_CHECKING, TextIO

import numpy as np

from jaxrl_bounds.formats.writing import as_text
from jaxrl_bounds.numerics import Status
from jaxrl_bounds.study.floors import exact_constant
from jaxrl_bounds.study.storage import open_results, result_files

if TYPE_CHECKING:
    import pandas
    import xarray

_ROW_AXES = ("agent", "discount", "epsilon", "instance", "seed", "threshold", "time")
_ROWS_AT_ONCE = 2**16


def _table(results: "xarray.Dataset") -> "xarray.Dataset":
    """The variables of the runs, and K with its bracket. Those with an entry for each state are left out."""
    names = [
        name
        for name, values in results.data_vars.items()
        if "seed" in values.dims and set(values.dims) <= set(_ROW_AXES)
    ]
    if "K" not in results:
        return results[names]
    table = results[[*names, "gain", "K", "K_lower", "K_upper"]].assign(K=exact_constant(results))
    return table if "instance" in table.sizes else table.expand_dims(instance=[0])


def _rows(name: str, block: "xarray.Dataset", axes: list[str]) -> "pandas.DataFrame":
    texts = {
        axis: [as_text(label) for label in block[axis].values.tolist()]
        for axis in axes
        if block[axis].dtype.kind in "OU"
    }
    rows = block.assign_coords(texts).to_dataframe(axes).reset_index()
    if "budget" in block.coords:
        rows = rows[rows["time"] <= rows.pop("budget")]
    if "status" in rows:
        rows["status"] = np.array([status.label for status in Status])[rows["status"]]
    rows.insert(0, "case", as_text(name))
    return rows


def export_csv(folder: str | os.PathLike[str], file: TextIO, *, final: bool = False) -> None:
    """Write all of a study's cases, a block of rows at a time. `final` keeps only each run's last checkpoint.

    `K` is empty where it is only known to lie between `K_lower` and `K_upper`.
    Text that a spreadsheet would take for a formula starts with an apostrophe.
    """
    header = True
    for name, path in result_files(folder).items():
        with open_results(path) as results:
            table = _table(results)
            axes = [axis for axis in _ROW_AXES if axis in table.sizes]
            budgets = results["budget"].values if "budget" in results else None
            table = table if budgets is None else table.assign_coords(budget=("agent", budgets))
            steps = {
                axis: max(_ROWS_AT_ONCE // math.prod(table.sizes[later] for later in axes[index + 1 :]), 1)
                for index, axis in enumerate(axes)
            }
            steps |= {"agent": 1} if "agent" in steps else {}
            for starts in itertools.product(*(range(0, table.sizes[axis], step) for axis, step in steps.items())):
                block = table.isel(
                    {axis: slice(start, start + steps[axis]) for axis, start in zip(axes, starts, strict=True)}
                )
                rows = _rows(name, block, axes)
                if final and "time" in rows:
                    rows = rows[rows["time"] == (results["time"].values[-1] if budgets is None else budgets[starts[0]])]
                rows.to_csv(file, header=header, index=False, lineterminator="\n", quoting=csv.QUOTE_NONNUMERIC)
                header = False
