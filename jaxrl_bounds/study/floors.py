"""What stored results know of K, on one model or on each instance, and figures compared with it."""

from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from jaxrl_bounds.numerics import InputError
from jaxrl_bounds.study.statistics import spread

if TYPE_CHECKING:
    import xarray

_NUMBERS_AT_ONCE = 2**20


def averaged(results: "xarray.Dataset") -> "xarray.Dataset":
    """Results whose `regret` has one axis of independent samples: the seeds of one model, or else the instances.

    Seeds of one instance are not independent draws of a model, so each instance gives its mean.
    """
    if results.sizes.get("instance", 1) == 1 and "seed" in results.sizes:
        return results.isel(instance=0, missing_dims="ignore")
    if "regret" not in results or "seed" not in results.sizes:
        return results
    regret, step = results["regret"], max(_NUMBERS_AT_ONCE // (results.sizes["seed"] * results.sizes["time"]), 1)
    starts = range(0, results.sizes["instance"], step)
    means = [np.concatenate([own[start : start + step].values.mean(1) for start in starts]) for own in regret]
    return results.drop_dims("seed").assign(regret=(("agent", "instance", "time"), np.stack(means)))


def unit_of(results: "xarray.Dataset") -> str:
    """What one independent sample is."""
    return "instance" if results.sizes.get("instance", 1) > 1 else "seed"


def one_model(results: "xarray.Dataset") -> "xarray.Dataset":
    """For figures of single pairs, which mean nothing across instances."""
    if unit_of(results) == "instance":
        raise InputError("each instance has its own pairs and rates: choose one, as in results.isel(instance=0)")
    return averaged(results)


def exact_constant(results: "xarray.Dataset") -> "xarray.DataArray":
    """K itself, which is NaN where only a floor under it is known."""
    return results["K"].where(results["K_tight"])


class Floors(NamedTuple):
    """The constant of the regret floor, as a scalar or for each instance. It is NaN where the bound failed."""

    values: np.ndarray
    tight: bool  # whether every known value is K itself

    @classmethod
    def of(cls, results: "xarray.Dataset") -> "Floors":
        """Those of some results."""
        values = results["K"].values
        return cls(values, bool((results["K_tight"].values | np.isnan(values)).all()))

    @property
    def name(self) -> str:
        """What the values may be called."""
        return "K" if self.tight else "floor under K"

    @property
    def symbol(self) -> str:
        """The name, inside a formula."""
        return "K" if self.tight else f"({self.name})"

    def ratios(self, figures: np.ndarray) -> np.ndarray:
        """Each instance's figures, along the first axis, over its own constant. Those with none above 0 are dropped."""
        usable = self.values > 0
        return (figures[usable].T / self.values[usable]).T

    def compared(self, figures: np.ndarray) -> dict[str, Any]:
        """The spread of the ratios of one figure for each instance, and the share of them above 1."""
        ratios = self.ratios(figures)
        known = ratios.size and not np.isnan(ratios).any()
        return spread(ratios) | {"share_above": float((ratios > 1).mean()) if known else np.nan}
