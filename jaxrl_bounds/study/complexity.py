"""From the runs of a discounted study to samples needed, with censored runs kept apart, and the bounds beside them."""

import dataclasses
import itertools
import math
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from jaxrl_bounds.bounds import identification_bounds, sample_guarantees
from jaxrl_bounds.numerics import failed
from jaxrl_bounds.study.proportions import binomial_interval, upper_quantile
from jaxrl_bounds.study.statistics import estimate, failures
from jaxrl_bounds.study.stored import stored_model

if TYPE_CHECKING:
    import xarray

LATE_SHARE = 0.01  # an online run is censored if more of its mistakes than this came in the budget's second half


class Needs(NamedTuple):
    """What each run needed lies from `least` to `most`. For a censored run only the first is known."""

    least: np.ndarray
    most: np.ndarray
    censored: np.ndarray
    wrong: np.ndarray | None = None  # for a learner that stops: whether it stopped with a wrong answer


def mistakes_needed(times: np.ndarray, mistakes: np.ndarray) -> Needs:
    """From (seeds, times) counts of mistakes."""
    early = np.pad(mistakes, ((0, 0), (1, 0)))[:, np.searchsorted(times, 0.51 * times[-1])]
    total = mistakes[:, -1]
    return Needs(total, total, (total - early > LATE_SHARE * total) | (times[-1] < 2))


def samples_needed(times: np.ndarray, errors: np.ndarray, epsilon: float, stopped: Any = math.inf) -> Needs:
    """The first checkpoint from which each run's error stays within epsilon.

    That counts once it has stayed there over the second half of the budget, or the learner has stopped.
    """
    after = np.where(errors <= epsilon, 0, np.arange(1, times.size + 1)).max(-1)
    ends = np.concatenate([[0], times, [np.inf]])
    return Needs(ends[after], ends[after + 1], ends[after + 1] > np.where(stopped < np.inf, 1, 0.51) * times[-1])


def summarise_needs(needs: Needs, delta: float, sound: bool = True) -> dict[str, Any]:
    """The samples that suffice for a share 1 - delta of the runs; NaN, with a figure `at_least`, if that is censored.

    >>> samples = np.array([10.0, 20.0, 50.0])
    >>> row = summarise_needs(Needs(samples, samples, samples == 50), delta=0.4)
    >>> row["samples"], row["censored"], row["mean"]
    (20.0, 1, nan)
    """
    void, most = 1 if sound else math.nan, np.where(needs.censored, np.inf, needs.most)
    (at_least, low, _), (samples, _, high) = (
        upper_quantile(np.sort(x)[::-1], delta, 0.95) for x in (needs.least, most)
    )
    mean = estimate(np.where(needs.censored, np.nan, needs.most) * void)
    row: dict[str, Any] = {
        "samples": samples * void if samples < math.inf else math.nan,
        "at_least": at_least * void,
        "interval": [max(low, 0) * void, high * void],
        "censored": int(needs.censored.sum()) * sound,
        "median": median * void if (median := float(np.median(most))) < math.inf else math.nan,
        "mean": float(mean.mean),
        "standard_error": float(mean.standard_error),
    }
    if needs.wrong is None or not sound:
        return row
    wrong, runs = int(needs.wrong.sum()), needs.wrong.size
    ends = binomial_interval(wrong, runs)[0], binomial_interval(wrong + row["censored"], runs)[1]
    return row | {"wrong": wrong, "wrong_interval": list(map(float, ends))}


def _criteria(runs: "xarray.Dataset", epsilon: float) -> Iterator[tuple[str, Needs]]:
    """For one learner, discount and epsilon."""
    runs = runs.sel(time=slice(int(runs["budget"])))
    times, stopped, loss, measure = (runs[name].values for name in ("time", "stopped", "loss", "measure"))
    if measure == "online":
        yield "mistakes", mistakes_needed(times, runs["mistakes"].values)
        return
    if measure == "simulator":
        yield "Q error", samples_needed(times, runs["error"].values, epsilon, stopped)
        yield "policy loss", samples_needed(times, loss, epsilon, stopped)
    if measure != "simulator" or (stopped < np.inf).any():
        wrong = (stopped < np.inf) & (loss[:, -1] > (epsilon if measure == "simulator" else 0))
        yield "stops", Needs(np.minimum(stopped, times[-1]), stopped, stopped == np.inf, wrong)


def summarise_samples(results: "xarray.Dataset") -> dict[str, Any]:
    """A row of `results` for each learner, discount, epsilon and criterion, and the `bounds` of the measures in use."""
    mdp, delta, measures = stored_model(results), float(results.attrs["delta"]), results["measure"].values.tolist()
    labels, rows, bounds = results["agent"].values.tolist(), [], []
    for discount, epsilon in itertools.product(*(results[axis].values.tolist() for axis in ("discount", "epsilon"))):
        goal, first = {"discount": discount, "epsilon": epsilon}, epsilon == results["epsilon"][0]
        for index, (label, measure) in enumerate(zip(labels, measures, strict=True)):
            runs, exact = results.isel(agent=index).sel(goal), measure.startswith("best")
            about = {"agent": label, "measure": measure, **goal, "budget": int(runs["budget"])} | (
                {"epsilon": 0.0} if exact else {}
            )
            for criterion, needs in _criteria(runs, epsilon) if first or not exact else ():
                sound = not failed(runs["status"].values).any()
                rows.append(about | {"criterion": criterion} | summarise_needs(needs, delta, sound))
        found = sample_guarantees(mdp, discount, epsilon, delta)
        for measure in {own for own in measures if own.startswith("best")} if first else ():
            found |= identification_bounds(mdp, discount, delta, trajectory=measure.endswith("trajectory"))
        bounds += [
            {"name": name, **goal}
            | ({"epsilon": 0.0} if bound.measure.startswith("best") else {})
            | dataclasses.asdict(bound)
            for name, bound in sorted(found.items(), key=lambda item: item[1].side)
            if bound.measure in measures
        ]
    statuses = {label: failures(results["status"][index].values) for index, label in enumerate(labels)}
    return {"delta": delta, "seeds": results.sizes["seed"], "agents": statuses, "results": rows, "bounds": bounds}
