"""Regret and visits as multiples of log T, beside K and the rates."""

from typing import TYPE_CHECKING, Any

import numpy as np

from jaxrl_bounds.numerics import InputError
from jaxrl_bounds.study.floors import Floors, averaged, one_model, unit_of
from jaxrl_bounds.study.statistics import estimate

if TYPE_CHECKING:
    import pandas
    import xarray

DECADES = 3


def log_slope(times: Any, values: Any, decades: float = DECADES) -> np.ndarray:
    """The least-squares slope in log T along the last axis, over the last decades. It is free of any constant term.

    It is NaN if they hold only one checkpoint.

    >>> times = np.array([1, 10, 100, 1000])
    >>> float(log_slope(times, 7 + 2 * np.log(times)).round(9))
    2.0
    """
    if not decades > 0:
        raise InputError(f"the number of decades must be positive, not {decades}")
    times = np.asarray(times)
    late = times >= max(times[-1] / 10.0**decades * (1 - 1e-9), 1)
    logs = np.log(times[late]) - np.log(times[late]).mean()
    values = np.asarray(values)[..., late]
    return (values - values[..., :1]) @ logs / (logs @ logs or np.nan)


def regret_slopes(results: "xarray.Dataset", decades: float = DECADES) -> "pandas.DataFrame":
    """A row for each learner: its mean regret `over_log` T at the horizon, and its `slope` in log T.

    The `standard_error` and the `median_slope` are over the seeds of one model, or over the instances. On one model,
    `slope_over_floor` divides by the floor's constant, and `slope_over_K` does so only if that is K itself. Over
    instances both are NaN, and `median_slope_over_floor` divides each instance's slope by its own constant.
    """
    import pandas  # slow to import

    results = averaged(results)
    times, regret, floors = results["time"].values, results["regret"].values, Floors.of(results)
    slopes, several = log_slope(times, regret, decades), unit_of(results) == "instance"
    mean, error, _, _ = estimate(slopes.T)
    over_floor = mean / (np.nan if several else float(floors.values) or np.nan)
    columns = {
        "agent": results["agent"].values,
        "over_log": regret[..., -1].mean(-1) / (np.log(times[-1]) or np.nan),
        "slope": mean,
        "median_slope": np.median(slopes, -1),
        "standard_error": error,
        "slope_over_K": over_floor if floors.tight else np.nan,
        "slope_over_floor": over_floor,
    }
    if several:
        columns["median_slope_over_floor"] = [floors.compared(own)["median"] for own in slopes]
    return pandas.DataFrame(columns)


def visit_slopes(results: "xarray.Dataset", decades: float = DECADES) -> "pandas.DataFrame":
    """A row for each learner and suboptimal pair of one model: the bound's `rate`, and the mean visits as above.

    The `slope` is NaN if the results have no `mean_visits`.
    """
    import pandas  # slow to import

    results = one_model(results)
    times, gaps = results["time"].values, results["gaps"].values
    complete = np.isfinite(results["regret"].values[..., -1]).all(1)[:, None, None]
    visits = np.where(complete, results["visits"].values.mean(1), np.nan)
    slopes = np.nan * visits
    if "mean_visits" in results:
        slopes = log_slope(times, np.moveaxis(results["mean_visits"].values, 1, -1), decades)
    agents, states, actions = index = np.nonzero(np.broadcast_to((gaps > 0) & np.isfinite(gaps), visits.shape))
    columns = {
        "agent": results["agent"].values[agents],
        "state": results["state"].values[states],
        "action": results["action"].values[actions],
        "rate": results["rates"].values[states, actions],
        "over_log": visits[index] / (np.log(times[-1]) or np.nan),
        "slope": slopes[index],
    }
    return pandas.DataFrame(columns)
