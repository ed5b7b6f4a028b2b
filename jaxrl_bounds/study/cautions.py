"""Two ways in which a mean regret misleads: it rests on a few runs, or the learner has not learnt yet."""

import math
from typing import Any

import numpy as np

from jaxrl_bounds.study.statistics import estimate

LINEAR_EXPONENT = 0.8  # regret that grows as this power of T, or faster, counts as linear
_LINEAR_SHARE = 0.2  # of the mean, which linear runs must hold to be worth a caution
_MOST_LEFT_OUT, _KEPT_SHARE = 5, 0.75


def few_runs(finals: np.ndarray) -> dict[str, Any]:
    """Whether the mean loses a quarter of its size without its largest runs: one in 20, and at most five.

    Sizes are absolute values, so that a mean near 0 of runs with both signs raises no caution.
    """
    order, largest = np.argsort(np.abs(finals)), min(math.ceil(finals.size / 20), _MOST_LEFT_OUT)
    rest = finals[order[:-largest]]
    if finals.size < 3 or not np.isfinite(finals).all():
        return {"few_runs": None, "largest_runs": largest, "mean_of_rest": math.nan}
    rests = bool(np.abs(rest).mean() < _KEPT_SHARE * np.abs(finals).mean())
    return {"few_runs": rests, "largest_runs": largest, "mean_of_rest": float(rest.mean())}


def still_linear(times: np.ndarray, curves: np.ndarray) -> dict[str, Any]:
    """Whether (runs, times) regrets grew linearly in the last decade: their mean, or runs that hold a fifth of it.

    A learner that is stuck in one run of ten has a mean with no clear exponent, so each run is tested too.
    """
    earlier = np.flatnonzero((times > 0) & (times <= times[-1] / 2))
    if not earlier.size or not np.isfinite(curves).all():
        return {"still_linear": None, "growth": None}
    start = earlier[np.abs(np.log(10.0 * times[earlier] / times[-1])).argmin()]
    before, after, stretch = curves[:, start], curves[:, -1], times[-1] / times[start]
    exponent = math.log(after.mean() / before.mean(), stretch) if min(after.mean(), before.mean()) > 0 else math.nan
    noise = (np.maximum.accumulate(np.maximum(curves, 0), 1) - curves).max()  # the greatest fall of any run
    linear = (after >= stretch**LINEAR_EXPONENT * before) & (after - before > 2 * noise)
    share = float(after[linear].sum() / np.abs(after).sum()) if linear.any() else 0.0
    in_the_mean = exponent >= LINEAR_EXPONENT and estimate(after - before, 0.999).low > 0
    growth = {"since": int(times[start]), "exponent": exponent, "linear_runs": int(linear.sum()), "linear_share": share}
    return {"still_linear": bool(in_the_mean or share >= _LINEAR_SHARE), "growth": growth}


def cautions(times: np.ndarray, curves: np.ndarray) -> dict[str, Any]:
    """Both tests, with their evidence. A verdict is None if runs failed, or runs or checkpoints are too few."""
    return few_runs(curves[:, -1]) | still_linear(times, curves)


def caution_names(unit: str) -> dict[str, str]:
    """A few words for each verdict, where a sample is a "seed" or an "instance"."""
    return {"few_runs": f"mean rests on a few {unit}s", "still_linear": "still linear"}
