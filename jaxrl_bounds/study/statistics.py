"""Means over seeds with their intervals, and the spread of a figure over instances."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from jaxrl_bounds.numerics.status import Status, failed


class Estimate(NamedTuple):
    """A mean, its standard error and its confidence interval."""

    mean: np.ndarray
    standard_error: np.ndarray
    low: np.ndarray
    high: np.ndarray


def _tail_reach(quantile: float, skewness: np.ndarray, count: int) -> np.ndarray:
    """How many standard errors Hall's interval reaches above the mean: his cubic, inverted at -quantile."""
    bend = skewness / (3 * np.sqrt(count))
    shifted = quantile + bend / 2
    root = np.cbrt(1 - 3 * bend * shifted)
    return 3 * shifted / (root**2 + root + 1)  # (1 - root) / bend, without the cancellation


def estimate(samples: ArrayLike, level: float = 0.95, *, nonnegative: bool = False) -> Estimate:
    """The mean over the first axis, with its standard error and an interval.

    The interval is Student's, lengthened on the side of the samples' long tail as far as Hall's correction for
    skewness reaches. Two samples have no skewness, and one gives no error and no interval (NaN). A failed replicate
    makes everything NaN, since the mean of the survivors would be biased.

    Args:
        samples: independent draws along the first axis.
        level: the chance with which the interval should hold the true mean.
        nonnegative: stop the interval at 0, except where a sample is negative.

    >>> estimate([1.0, 3.0]).high.round(2)
    np.float64(14.71)

    Reference: Hall (1992), On the removal of skewness by transformation.
    """
    from scipy import special  # slow to import

    samples = np.asarray(samples, np.float64)
    count, mean = len(samples), samples.mean(0)
    deviation = samples.std(0, ddof=1) if count > 1 else mean * np.nan
    error, quantile = deviation / np.sqrt(count), special.stdtrit(count - 1, (1 + level) / 2)
    skewness = np.zeros_like(mean)
    if count > 2:
        scores = (samples - mean) / np.where(deviation > 0, deviation, 1)
        skewness = (scores**2 * scores).sum(0) * count / ((count - 1) * (count - 2))
    down, up = (error * np.maximum(quantile, _tail_reach(quantile, side * skewness, count)) for side in (-1, 1))
    least = np.where(nonnegative & (samples >= 0).all(0), 0, -np.inf)
    return Estimate(mean, error, np.maximum(mean - down, least), mean + up)


def spread(values: np.ndarray) -> dict[str, Any]:
    """The median, quartiles and extremes of one figure for each instance. They are NaN if any figure is.

    >>> spread(np.array([1.0, 2.0, 900.0]))["median"]
    2.0
    """
    least, low, median, high, greatest = np.quantile(values if values.size else np.nan, np.linspace(0, 1, 5)).tolist()
    return {"instances": values.size, "median": median, "quartiles": [low, high], "range": [least, greatest]}


def failures(status: np.ndarray) -> dict[str, Any]:
    """How many runs failed, and why."""
    return {"failed": int(failed(status).sum()), "status": Status(status.max()).label}


def summarise_runs(regrets: np.ndarray, statuses: np.ndarray, *, signed: bool = False) -> dict[str, Any]:
    """One learner's figures at one time. `signed` is for a regret whose mean can be negative though no run is."""
    mean, error, low, high = estimate(regrets, nonnegative=not signed)
    figures = {"regret": mean, "median": np.median(regrets), "standard_error": error, "interval": [low, high]}
    return figures | failures(statuses)
